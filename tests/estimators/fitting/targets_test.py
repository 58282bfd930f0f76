"""`recall=R` and `precision=P` hold on new rows, or are refused with the best that can."""

import numpy as np
import pytest
from scipy import stats
from sklearn.exceptions import NotFittedError

from ucml_jax import InputError
from ucml_jax.estimators import (
    EMatMHKSClassifier,
    UnreachableTargetError,
    choose_threshold,
    load,
    save,
)

GAP = 2.5  # Positives score N(GAP, 1), and negatives N(0, 1).
DRAWS = 300


def scored(seed, positives=100, negatives=900):
    y = np.arange(positives + negatives) < positives
    return y, np.random.default_rng(seed).normal(size=len(y)) + GAP * y


def true_recall(threshold):
    return stats.norm.sf(threshold, GAP)


def true_precision(threshold, prevalence=0.1):
    caught = prevalence * true_recall(threshold)
    return caught / (caught + (1 - prevalence) * stats.norm.sf(threshold))


def is_often_enough(held, confidence=0.9):
    """Whether a one-sided test at 1% accepts that the target holds so often."""
    return stats.binom.cdf(np.sum(held), len(held), confidence) > 0.01


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.99])
@pytest.mark.parametrize(("positives", "recall"), [(25, 0.8), (60, 0.5), (400, 0.95)])
def test_the_recall_bound_is_the_order_statistic(positives, recall, confidence):
    """The k-th highest positive catches R unless k or more of them lie in the top R."""
    y, scores = scored(0, positives)
    ranks = np.arange(1, positives + 1)
    needed = ranks[stats.binom.sf(ranks - 1, positives, recall) <= 1 - confidence][0]
    threshold = choose_threshold(y, scores, f"recall={recall}", confidence=confidence).value
    assert np.array_equal(scores >= threshold, scores >= np.sort(scores[y])[-needed])


def test_recall_holds_as_often_as_promised_and_without_a_bound_half_of_the_time():
    def held(confidence):
        thresholds = [
            choose_threshold(*scored(seed), "recall=80%", confidence=confidence).value
            for seed in range(DRAWS)
        ]
        return true_recall(thresholds) >= 0.8

    bounded = held(0.9)
    assert is_often_enough(bounded)
    assert bounded.mean() < 0.97  # It spends no needless alerts.
    assert held(None).mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("precision", "least_accepted"), [(0.5, 0.95), (0.8, 0.5)])
def test_precision_holds_as_often_as_promised(precision, least_accepted):
    thresholds, plain = [], []
    for seed in range(DRAWS):
        rows = *scored(seed), f"precision={precision}"
        plain.append(choose_threshold(*rows, confidence=None).value)
        try:
            thresholds.append(choose_threshold(*rows).value)
        except UnreachableTargetError:
            continue
    assert len(thresholds) > least_accepted * DRAWS
    assert is_often_enough(true_precision(thresholds) >= precision)
    assert not is_often_enough(true_precision(plain) >= precision)
    assert np.median(true_precision(thresholds)) < precision + 0.15


def test_a_precision_that_no_threshold_has_is_seldom_promised():
    y, refused = np.arange(1000) < 400, []
    for seed in range(DRAWS):
        try:
            choose_threshold(y, np.random.default_rng(seed).random(1000), "precision=41%")
            refused.append(False)
        except UnreachableTargetError:
            refused.append(True)
    assert is_often_enough(refused)


def test_precision_holds_where_the_negatives_were_sampled_and_weighted_up():
    thresholds = []
    for seed in range(DRAWS):
        y, scores = scored(seed, 200, 600)
        weight = np.where(y, 1, 3)
        thresholds.append(choose_threshold(y, scores, "precision=50%", sample_weight=weight).value)
    assert is_often_enough(true_precision(thresholds) >= 0.5)


def test_recall_by_weight_holds_where_a_few_rows_weigh_most():
    thresholds = []
    for seed in range(DRAWS):
        weight = np.random.default_rng([seed, 1]).exponential(size=1000)
        thresholds.append(choose_threshold(*scored(seed), "recall=70%", sample_weight=weight).value)
    assert is_often_enough(true_recall(thresholds) >= 0.7)


@pytest.mark.parametrize("rule", ["recall=80%", "precision=50%"])
def test_copies_of_a_row_count_as_one_given_their_groups(rule):
    y, scores = scored(0)
    copies = np.tile(y, 5), np.tile(scores, 5), rule
    expected = choose_threshold(y, scores, rule)
    assert choose_threshold(*copies, groups=np.tile(np.arange(1000), 5).astype(str)) == expected
    assert choose_threshold(*copies) != expected


def test_a_recall_also_passes_the_t_test_over_periods():
    random = np.random.default_rng(0)
    y = np.arange(10_000) % 5 == 0
    periods = np.arange(len(y)) // 2500
    scores = random.normal(size=len(y)) + y * np.array([3, 2.5, 2, 1])[periods]
    pooled, value = (
        choose_threshold(y, scores, "recall=80%", periods=given).value for given in (None, periods)
    )

    def p_value(cut):
        recalls = [(scores[y & (periods == period)] >= cut).mean() for period in range(4)]
        return stats.ttest_1samp(recalls, 0.8, alternative="greater").pvalue

    assert p_value(value) <= 0.1 < p_value(value + 0.05) < p_value(pooled)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["recall", "precision"])
def test_a_refusal_names_the_most_that_is_accepted(name, seed):
    y, scores = scored(seed, 30)
    with pytest.raises(UnreachableTargetError, match="30 positive rows cannot show") as refusal:
        choose_threshold(y, scores, f"{name}=99%")
    best = refusal.value.best
    assert f"The most that they support is {best}." in str(refusal.value)
    assert choose_threshold(y, scores, best).shortfall is None
    with pytest.raises(UnreachableTargetError):
        choose_threshold(y, scores, f"{name}={int(best[-3:-1]) + 1}%")
    assert name != "recall" or best == "recall=92%"  # 0.1^(1/30) = 0.926


@pytest.mark.parametrize("confidence", [0.4, 1, 90, "high", np.nan])
def test_a_bad_confidence_is_refused(blobs, confidence):
    with pytest.raises(InputError, match=r"confidence must be from 0\.5 to below 1"):
        choose_threshold(*scored(0), "recall=80%", confidence=confidence)
    with pytest.raises(InputError, match=r"confidence must be from 0\.5 to below 1"):
        EMatMHKSClassifier(confidence=confidence).fit(*blobs())


def test_too_few_positives_are_refused_before_any_fit(blobs, monkeypatch):
    model = EMatMHKSClassifier(threshold="recall=95%")
    with monkeypatch.context() as patch:
        patch.setattr("ucml_jax.Method.train", lambda *_: pytest.fail("It was fitted."))
        with pytest.raises(UnreachableTargetError, match="20 positive rows") as refusal:
            model.fit(*blobs(gap=1))
    assert (refusal.value.best, refusal.value.model) == ("recall=89%", None)  # 0.1^(1/20) = 0.891
    with pytest.raises(NotFittedError):
        model.predict(blobs()[0])
    summary = model.set_params(threshold=refusal.value.best).fit(*blobs(gap=1)).summary()
    assert "the recall holds on new rows with 90% confidence" in summary
    assert model.set_params(threshold="recall=95%", confidence=None).fit(*blobs(gap=1))


def test_a_refusal_after_the_fit_keeps_the_fit(blobs, tmp_path):
    x, y = blobs(30, 270, gap=1)
    with pytest.raises(UnreachableTargetError) as refusal:
        EMatMHKSClassifier(threshold="precision=85%").fit(x, y)
    kept, best = refusal.value.model, refusal.value.best
    expected = EMatMHKSClassifier(threshold=best).fit(x, y)
    assert np.array_equal(kept.decision_function(x), expected.decision_function(x))
    assert kept.summary() == expected.summary()
    assert best in refusal.value.__notes__[0]
    save(kept, tmp_path / "model")
    assert load(tmp_path / "model").threshold == best


def test_a_refused_change_of_threshold_leaves_the_model_as_it_was(blobs):
    x, y = blobs(gap=1)
    model = EMatMHKSClassifier(threshold="f1").fit(x, y)
    before = model.decision_function(x)
    with pytest.raises(UnreachableTargetError):
        model.set_threshold("recall=99%")
    assert model.threshold == "f1"
    assert np.array_equal(model.decision_function(x), before)


def test_a_file_keeps_what_the_bound_needs(blobs, tmp_path):
    x, y = blobs(30, 270, gap=1)
    groups = np.where(y, np.arange(300) // 30, 10 + np.arange(300))
    model = EMatMHKSClassifier(confidence=0.8).fit(x, y, groups=groups)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model").set_threshold("recall=60%")
    assert loaded.threshold_ == model.set_threshold("recall=60%").threshold_
    assert loaded.fitted_.confidence == 0.8
    with pytest.raises(UnreachableTargetError, match=r"which count as \d independent ones"):
        loaded.set_threshold("recall=90%")
