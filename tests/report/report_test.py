import hashlib
import html.parser
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics
from sklearn.inspection import permutation_importance

from ucml_jax import report
from ucml_jax.estimators import EMatMHKSClassifier, load, save
from ucml_jax.report import _plots, _statistics

COLUMN, LABEL = "<script>alert(1)</script> $x^$ 名", "<b>&bad"


def sample(rows, seed):
    random, rare = np.random.default_rng(seed), np.arange(rows) % 10 == 0
    x = random.normal(size=(rows, 3)) + np.outer(rare, [0, 2.5, 1])
    return pd.DataFrame(x, columns=["noise", COLUMN, "weak"]), np.where(rare, LABEL, "ok")


@pytest.fixture(scope="module")
def model():
    return EMatMHKSClassifier().fit(*sample(300, 0))


class Page(html.parser.HTMLParser):
    """A page's tags, addresses and table rows."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.rows = [], [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        self.rows += [[]] * (tag == "tr")

    def handle_data(self, text):
        if self.tags and self.tags[-1] == "td" and text.strip():
            self.rows[-1].append(text)


def test_metrics_match_scikit_learn(model):
    x, labels = sample(1000, 1)
    y, probability = labels == LABEL, model.predict_proba(x)[:, 0]
    flagged, result = model.predict(x) == LABEL, report.evaluate(model, x, labels)
    expected = {
        "recall": metrics.recall_score(y, flagged),
        "precision": metrics.precision_score(y, flagged),
        "specificity": metrics.recall_score(~y, ~flagged),
        "flagged": flagged.mean(),
        "roc_auc": metrics.roc_auc_score(y, probability),
        "average_precision": metrics.average_precision_score(y, probability),
        "brier": metrics.brier_score_loss(y, probability),
    }
    assert {name: value for name, (value, _, _) in result.metrics.items()} == pytest.approx(
        expected
    )
    assert all(low < value < high for value, low, high in result.metrics.values())
    ratios = metrics.class_likelihood_ratios(y, flagged)
    youden = metrics.balanced_accuracy_score(y, flagged, adjusted=True)
    assert result.counts.diagnostics() == pytest.approx((youden, *ratios))


def test_ranking_intervals_match_a_plain_bootstrap_even_with_ties():
    y = np.arange(400) < 40
    scores = np.round(np.random.default_rng(0).normal(size=400) + 1.5 * y, 1)

    def auc(positives, negatives, axis):
        return (np.sign(positives[..., None] - negatives[..., None, :]).mean((-1, -2)) + 1) / 2

    random = np.random.default_rng(0)  # SciPy 1.14 has no `rng` argument.
    plain = stats.bootstrap(
        (scores[y], scores[~y]), auc, n_resamples=600, method="percentile", random_state=random
    )
    result = _statistics.ranking(y, scores, 0)
    assert result["roc_auc"][1:] == pytest.approx(plain.confidence_interval, abs=0.012)
    assert result["roc_auc"].value == pytest.approx(metrics.roc_auc_score(y, scores))
    assert result["average_precision"].value == pytest.approx(
        metrics.average_precision_score(y, scores)
    )


@pytest.mark.parametrize("rows", [1000, 6000], ids=["all rows", "sampled"])
def test_importances_match_scikit_learn(model, rows):
    x, labels = sample(rows, 1)

    def precision(model, x, y):
        return metrics.average_precision_score(y == LABEL, model.predict_proba(x)[:, 0])

    ours = report.evaluate(model, x, labels).importances()["mean"]
    theirs = permutation_importance(model, x, labels, scoring=precision, random_state=0)
    assert list(ours.index) == [COLUMN, "weak", "noise"]
    assert list(ours[x.columns]) == pytest.approx(theirs.importances_mean, abs=0.04)


def test_calibration_bins_hold_every_row_and_none_is_tiny():
    probability = np.r_[np.full(3, 0.0), np.full(97, 0.02), np.full(16, 0.5), np.full(4, 0.9)]
    predicted, observed, _, _ = _plots.calibration_bins(np.arange(120) >= 108, probability)
    assert list(predicted) == pytest.approx([0.0194, 0.58])
    assert list(observed) == pytest.approx([0, 0.6])


def test_the_page_stands_alone_keeps_text_as_text_and_its_thresholds_can_be_typed(model, tmp_path):
    x, labels = sample(1000, 1)
    report.write_html(report.evaluate(model, x, labels, cost=7), tmp_path / "report.html")
    page, probability = Page(tmp_path / "report.html"), model.predict_proba(x)[:, 0]
    assert "script" not in page.tags
    assert LABEL not in (tmp_path / "report.html").read_text("utf-8")
    assert [address[:5] for address in page.addresses] == ["data:"] * 5
    assert COLUMN in [row[0] for row in page.rows if row]
    others = [row for row in page.rows if len(row) == 11][1:]
    assert others[-1][0] == "Least cost, at 7 to 1"
    for _, threshold, *counts in others:
        _, fp, fn, tp = metrics.confusion_matrix(
            labels == LABEL, probability >= float(threshold)
        ).ravel()
        assert counts[:3] == [str(tp), str(fn), str(fp)]


def test_rows_without_positives_give_undefined_figures_and_a_count(model, tmp_path):
    x, labels = sample(100, 1)
    result = report.evaluate(model, x[labels == "ok"], labels[labels == "ok"])
    for name in ("recall", "precision", "roc_auc", "average_precision"):
        assert np.isnan(result.metrics[name].value)
    assert "0 of 90 rows are" in result.summary()
    report.write_html(result, tmp_path / "report.html")
    assert ["Recall", "undefined"] in Page(tmp_path / "report.html").rows


def test_paired_intervals_match_a_plain_bootstrap_of_scikit_learns_metrics():
    random, y = np.random.default_rng(0), np.arange(300) < 45
    first = special.expit(random.normal(size=300) + 2 * y - 2)
    second = np.round(special.expit(special.logit(first) + random.normal(0, 0.7, 300)), 2)

    def gaps(rows):
        scores = [
            [
                metrics.average_precision_score(y[rows], each[rows]),
                (each[rows] > 0.3)[y[rows]].mean(),
            ]
            for each in (first, second)
        ]
        return np.subtract(*scores)

    draws = [gaps(np.r_[random.choice(45, 45), 45 + random.choice(255, 255)]) for _ in range(400)]
    expected = np.vstack([gaps(np.arange(300)), np.quantile(draws, [0.025, 0.975], axis=0)])
    found = _statistics.differences(y, (first, first > 0.3), (second, second > 0.3), seed=0)
    assert found["average_precision"].value == pytest.approx(expected[0, 0])
    assert [found["average_precision"], found["recall"]] == pytest.approx(expected.T, abs=0.03)


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_shares_have_wilsons_interval(hits):
    expected = stats.binomtest(hits, 20).proportion_ci(method="wilson")
    assert _statistics.proportion(hits, 20)[1:] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("by", "names"),
    [
        (np.where(np.arange(900) < 600, "North", None), ["North", "(empty)"]),
        (pd.date_range("2024-01-01", periods=900, freq="2h"), ["week of 2024-01-01"]),
        (pd.date_range("2024-01-01", periods=900).astype(str), ["2024 Q1", "2024 Q2"]),
        (np.arange(900.0), ["0 to 179", "180 to 359"]),
    ],
)
def test_each_segment_has_the_figures_of_its_rows_alone(model, by, names):
    x, labels = sample(900, 1)
    table = report.evaluate(model, x, labels, by=by).segments
    assert list(table.index[: len(names)]) == names
    assert table["rows"].sum() == 900
    first = table.iloc[0]
    alone = report.evaluate(model, x[: first["rows"]], labels[: first["rows"]]).metrics
    assert all(first[name] == alone[name] for name in ("recall", "average_precision"))


def test_findings_say_what_is_wrong_and_only_that():
    model = EMatMHKSClassifier(threshold="budget=10%").fit(*sample(1000, 0))
    x, labels = sample(1000, 1)
    assert len(report.evaluate(model, x, labels).findings) == 1
    said = " ".join(report.evaluate(model, x + 3, labels).findings)
    for words in "worse than a constant's", "overshoots its alert budget", "too high", "Drift":
        assert words in said
    assert "falls well short" in " ".join(report.evaluate(model, x - 2, labels).findings)
    blind = x.assign(**{COLUMN: x[COLUMN].where(x.index < 800, -1)})
    found = report.evaluate(model, blind, labels, by=np.where(x.index < 800, "old", "new"))
    assert "where 'by' is 'new'." in found.findings[-1]
    worse = EMatMHKSClassifier().fit(sample(1000, 0)[0][["weak"]], sample(1000, 0)[1])
    assert "better than the other" in report.evaluate(model, x, labels, against=worse).findings[-1]


@pytest.fixture(scope="module")
def full_page(model, tmp_path_factory):
    folder, (x, labels) = tmp_path_factory.mktemp("page"), sample(1000, 1)
    segments = np.where(x["noise"] > 0, COLUMN, "a" * 90)
    table = x.assign(y=labels, cost=1e6 * abs(x["noise"]), **{'"><i>': segments})
    table.to_csv(folder / "rows.csv", index=False)
    save(model, folder / "model")
    options = {"target": "y", "by": '"><i>', "amount": "cost", "against": model}
    result = report.evaluate_file(load(folder / "model"), folder / "rows.csv", **options)
    report.write_html(result, folder / "report.html")
    return folder / "report.html"


def test_the_page_records_what_was_evaluated(full_page):
    page = Page(full_page)
    facts = {row[0]: row[1] for row in page.rows if len(row) == 2}
    for fact, name in ("Model", "model"), ("Other model", "model"), ("Data", "rows.csv"):
        digest = hashlib.sha256(full_page.with_name(name).read_bytes()).hexdigest()
        assert facts[f"{fact} SHA-256"] == digest
    assert abs(pd.Timestamp(facts["Written"]) - pd.Timestamp.now("UTC")) < pd.Timedelta(hours=1)
    assert not {"script", "i"} & set(page.tags)


# The page in a frame of each width. Nothing may reach past the frame, or past its own box.
PROBE = """<body><script>
function measure(frame) {
  const page = frame.contentDocument, width = page.documentElement.clientWidth;
  const cut = [...page.querySelectorAll("body, body *")].filter(each =>
    each.getBoundingClientRect().right > width + 1 || each.scrollWidth > each.clientWidth + 1);
  document.body.append(`[${frame.width}: ${cut.length} cut of ${page.all.length}]`);
}</script>"""


@pytest.mark.slow
def test_nothing_is_cut_off_on_a_phone_a_desktop_or_paper(full_page, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if browser is None:
        pytest.skip("Chromium is not installed.")
    text = full_page.read_text("utf-8")
    printed = text.replace("@media screen", "@media speech").replace("@media print", "@media all")
    frames = (
        f'<iframe width={width} onload="measure(this)" srcdoc="{html.escape(page)}"></iframe>'
        for width, page in [(360, text), (768, text), (1010, text), (1100, text), (700, printed)]
    )
    (tmp_path / "probe.html").write_text(PROBE + "".join(frames), "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/data",
    ]
    done = subprocess.run(
        [*command, (tmp_path / "probe.html").as_uri()], capture_output=True, timeout=120, check=True
    )
    found = re.findall(rb"\[(\d+): (\d+) cut of \d{3}", done.stdout)
    assert {int(width): int(cut) for width, cut in found} == dict.fromkeys(
        [360, 768, 1010, 1100, 700], 0
    )
