import html.parser

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.inspection import permutation_importance

from ucml_jax import report
from ucml_jax.estimators import EMatMHKSClassifier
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
