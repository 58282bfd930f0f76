"""The positive class, weights and indexes, where a silent guess would give a wrong result."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError, report
from ucml_jax.estimators import AutoClassifier, EMatMHKSClassifier, choose_threshold, load, save

WEIGHTED = pytest.mark.parametrize(
    "make",
    [
        EMatMHKSClassifier,
        lambda **params: AutoClassifier(effort="small", families="trees", **params),
    ],
    ids=["linear", "trees"],
)


@pytest.mark.parametrize(
    ("no", "yes"), [(0, 1), (0.0, 1.0), (-1, 1), (False, True), ("0", "1"), ("No", "Yes")]
)
def test_of_two_similar_classes_the_one_that_says_yes_is_positive(blobs, no, yes):
    x, y = blobs(201, 199, gap=1)
    model = EMatMHKSClassifier(prevalence=0.045).fit(x, np.where(y, yes, no))
    assert model.pos_label_ == yes
    new, _ = blobs(225, 4775, gap=1, seed=1)
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(0.045, rel=0.25)


def test_a_clearly_common_1_is_not_positive(blobs):
    x, y = blobs()
    assert EMatMHKSClassifier().fit(x, 1 - y).pos_label_ == 0


@pytest.mark.parametrize(
    "params", [{"prevalence": 0.05}, {"threshold": "recall=80%"}, {"threshold": 0.2}]
)
def test_other_similar_classes_need_pos_label_wherever_it_matters(blobs, params, tmp_path):
    x, y = blobs(201, 199, gap=1)
    labels = np.where(y, "left", "stayed")
    with pytest.raises(InputError, match=r"'left' and 'stayed' are of similar size.*pos_label"):
        EMatMHKSClassifier(**params).fit(x, labels)
    assert EMatMHKSClassifier(**params, pos_label="left").fit(x, labels).pos_label_ == "left"
    save(EMatMHKSClassifier().fit(x, labels), tmp_path / "model")
    ((name, value),) = params.items()
    with pytest.raises(InputError, match="of similar size"):
        getattr(load(tmp_path / "model"), f"set_{name}")(value)


def test_where_pos_label_is_not_needed_it_changes_nothing(blobs):
    x, y = blobs(201, 199, gap=1)
    labels = np.where(y, "left", "stayed")
    first, second = (EMatMHKSClassifier(pos_label=n).fit(x, labels) for n in ("left", "stayed"))
    assert first.predict_proba(x) == pytest.approx(second.predict_proba(x), abs=1e-6)
    assert np.array_equal(first.predict(x), second.predict(x))


@WEIGHTED
@pytest.mark.parametrize("threshold", ["f1", "precision=0.1%"])
def test_negatives_that_weigh_1000_are_another_prevalence(blobs, make, threshold):
    x, y = blobs(120, 380, gap=1.5)
    weighted = make(threshold=threshold).fit(x, y, np.where(y, 1, 1000))
    shifted = make(threshold=threshold, prevalence=120 / 380_120).fit(x, y)
    assert weighted.predict_proba(x) == pytest.approx(shifted.predict_proba(x), rel=1e-4)
    assert np.array_equal(weighted.predict(x), shifted.predict(x))


def test_a_weighted_summarys_counts_give_its_rates_and_it_says_what_they_count(blobs):
    x, y = blobs(120, 380, gap=1)
    weight = np.random.default_rng(0).lognormal(0, 1, 500) * np.where(y, 7, 50)
    model = EMatMHKSClassifier().fit(x, y, weight)
    summary = model.summary()
    caught, missed, alarms, passed, recall, precision, flagged = (
        float(re.search(rf"\n  {name} +([\d,.]+)", summary)[1].replace(",", ""))
        for name in (
            *("Caught", "Missed", "False alarms", "Rightly passed"),
            *("Recall", "Precision", "Rows flagged"),
        )
    )
    assert "Counts and rates are weighted" in summary
    assert caught + missed == pytest.approx(120, abs=1)
    assert alarms + passed == pytest.approx(weight[y == 0].sum() / weight[y == 1].mean(), abs=1)
    rates = caught / 120, caught / (caught + alarms), (caught + alarms) / (120 + alarms + passed)
    assert [recall, precision, flagged] == pytest.approx(100 * np.array(rates), abs=0.6)
    is_flagged = model.held_out_decision_function_ > 0
    assert recall == pytest.approx(100 * np.average(is_flagged, weights=weight * y), abs=2)
    assert "weighted" not in EMatMHKSClassifier().fit(x, y, np.full(500, 3)).summary()


@WEIGHTED
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unit", [1e308, 1e-308])
def test_the_unit_of_the_weights_never_matters(blobs, make, unit):
    x, y = blobs(gap=1.5)
    weight = np.random.default_rng(0).choice([0.5, 1], 200)
    plain, scaled = (make().fit(x, y, each).predict_proba(x) for each in (weight, weight * unit))
    assert scaled == pytest.approx(plain, abs=1e-5)
    thresholds = {choose_threshold(y, x[:, 0], "f1", sample_weight=weight * u) for u in (1, unit)}
    assert len(thresholds) == 1


def test_weights_too_far_apart_are_refused_by_name(blobs):
    x, y = blobs()
    with pytest.raises(InputError, match="sample weights are over 1e30 times others"):
        EMatMHKSClassifier().fit(x, y, np.where(np.arange(200) < 3, 1e308, 1))


@pytest.mark.parametrize("rule", ["budget=1", "budget=1.0"])
def test_a_budget_of_1_is_refused_and_100_percent_flags_every_row(blobs, rule):
    x, y = blobs()
    with pytest.raises(InputError, match=r"budget=100% for that, or budget=1%"):
        EMatMHKSClassifier(threshold=rule).fit(x, y)
    assert (x[:, 0] >= choose_threshold(y, x[:, 0], "budget=100%").value).all()


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups", "time"])
def test_one_index_in_two_orders_is_refused_with_a_remedy_that_works(blobs, name):
    x, y = blobs(gap=1)
    x = pd.DataFrame(x).sample(frac=1, random_state=0)
    rows = np.arange(200)
    columns = pd.DataFrame({"y": y, "sample_weight": 1 + rows % 2, "groups": rows, "time": rows})
    given = {"y": columns["y"].loc[x.index], name: columns[name]}
    with pytest.raises(InputError, match=rf"X and {name} .* different orders.*{name}\.loc\[X"):
        EMatMHKSClassifier(cv=2).fit(x, **given)
    assert EMatMHKSClassifier(cv=2).fit(x, **given | {name: columns[name].loc[x.index]})


def test_scoring_refuses_one_index_in_two_orders_too(blobs):
    x, y = blobs()
    x = pd.DataFrame(x)
    y = pd.Series(y)
    model, shuffled = EMatMHKSClassifier().fit(x, y), y.sample(frac=1, random_state=0)
    for call in (
        lambda: model.score(x, shuffled),
        lambda: model.score(x, y, shuffled + 1),
        lambda: report.evaluate(model, x, shuffled),
        lambda: report.evaluate(model, x, y, by=shuffled),
        lambda: report.evaluate(model, x, y, amount=shuffled + 1),
    ):
        with pytest.raises(InputError, match="same index in different orders"):
            call()


def test_a_perfect_leak_warns_at_the_callers_line(blobs, tmp_path):
    x, y = blobs(40, 360, gap=0.5)
    x = pd.DataFrame(x).add_prefix("x")
    with pytest.warns(UserWarning, match="Possible leak: 'refund'") as caught:
        model = EMatMHKSClassifier().fit(x.assign(refund=np.where(y, x["x0"], np.nan)), y)
    assert [each.filename for each in caught] == [__file__]
    save(model, tmp_path / "model")
    assert {notice.kind for notice in load(tmp_path / "model").notices_} == {"leak"}
    assert "a column may give the label away" in load(tmp_path / "model").summary()
    with warnings.catch_warnings(action="error"):
        EMatMHKSClassifier().fit(x, y)
