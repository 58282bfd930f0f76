import numpy as np
import pytest
from sklearn import metrics

from ucml_jax import InputError
from ucml_jax.estimators import choose_threshold


def merit(rule, y, flagged, w):
    """What each rule wants to be largest, from scikit-learn's confusion matrix."""
    tn, fp, fn, tp = metrics.confusion_matrix(y, flagged, sample_weight=w).ravel()
    recall, specificity, alerts = tp / (tp + fn), tn / (tn + fp), (tp + fp) / w.sum()
    return {
        "balanced_accuracy": recall + specificity,
        "gmean": recall * specificity,
        "f1": 2 * tp / (2 * tp + fp + fn),
        "fbeta=3": 10 * tp / (10 * tp + fp + 9 * fn),
        "cost=4": -(4 * fn + fp),
        "recall=80%": -alerts if recall >= 0.8 else -9,
        "precision=0.5": recall - alerts / 1000 if tp >= fp else -9,
        "budget=0.3": alerts if alerts <= 0.3 else -9,
    }[rule]


@pytest.mark.parametrize(
    "rule",
    [
        "balanced_accuracy",
        "gmean",
        "f1",
        "fbeta=3",
        "cost=4",
        "recall=80%",
        "precision=0.5",
        "budget=0.3",
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_no_other_threshold_is_better(rule, seed):
    random = np.random.default_rng(seed)
    y = np.arange(60) < 9
    scores = np.round(2 * (random.normal(size=60) + 2 * y)) / 2
    weight = random.uniform(0.5, 2, 60) if seed else np.ones(60)
    chosen = choose_threshold(y, scores, rule, sample_weight=weight, confidence=None)
    best = max(merit(rule, y, scores >= cut, weight) for cut in [*np.unique(scores), np.inf])
    assert merit(rule, y, scores >= chosen.value, weight) == pytest.approx(best)
    assert chosen.shortfall is None


def test_threshold_lies_midway_and_unscored_rows_are_left_out():
    assert choose_threshold([0, 0, 1, 1, 1], [0, 1, 5, 6, np.nan]).value == 3


def test_a_tie_goes_to_the_widest_gap_whichever_class_is_positive():
    y, scores = np.array([0, 1, 0, 1]), np.array([0.0, 1, 2, 6])
    assert choose_threshold(y, scores).value == 4 == -choose_threshold(1 - y, -scores).value


def test_neighbouring_floats_are_still_divided():
    scores = np.array([1.0, np.nextafter(1.0, 2)])
    assert list(scores >= choose_threshold([0, 1], scores).value) == [False, True]


def test_unreachable_precision_is_reported_with_the_best_there_is():
    chosen = choose_threshold([0, 0, 1, 1, 0], [1, 2, 3, 4, 5], "precision=0.9", confidence=None)
    assert chosen.value == 2.5
    assert "90.0%" in chosen.shortfall
    assert "66.7%" in chosen.shortfall


def test_a_budget_below_one_row_is_reported():
    chosen = choose_threshold([0, 0, 1], [1, 2, 3], "budget=1%")
    assert np.float32(chosen.value) > 3
    assert "no validation row is flagged" in chosen.shortfall


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("best", "balanced_accuracy, gmean"),
        ("recall", "recall=0.2"),
        ("recall=90", "at most 1"),
        ("cost=-1", "positive number"),
        ("cost=nan", "positive number"),
        ("gmean=2", "takes no number"),
        (0.5, "threshold already"),
    ],
)
def test_bad_rules_are_refused(rule, message):
    with pytest.raises(InputError, match=message):
        choose_threshold([0, 1], [0, 1], rule)


def test_one_class_is_refused_with_the_counts():
    with pytest.raises(InputError, match="0 positive and 2 negative"):
        choose_threshold([0, 0, 1], [1, 2, np.nan])
