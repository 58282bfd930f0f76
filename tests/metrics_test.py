import jax
import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from sklearn import metrics as sk

from ucml_jax import metrics

pytestmark = pytest.mark.usefixtures("strict")


def expected_metrics(y, scores, threshold):
    called = scores >= threshold
    even = np.where(y, 1 / y.sum(), 1 / (~y).sum())
    tn, fp, fn, tp = sk.confusion_matrix(y, called).ravel()
    return {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "precision": sk.precision_score(y, called, zero_division=0),
        "recall": sk.recall_score(y, called),
        "f1": sk.f1_score(y, called),
        "f2": sk.fbeta_score(y, called, beta=2),
        "balanced_precision": sk.precision_score(y, called, sample_weight=even, zero_division=0),
        "balanced_f1": sk.f1_score(y, called, sample_weight=even),
        "balanced_f2": sk.fbeta_score(y, called, beta=2, sample_weight=even),
        "specificity": sk.recall_score(~y, ~called),
        "accuracy": sk.accuracy_score(y, called),
        "balanced_accuracy": sk.balanced_accuracy_score(y, called),
        "gmean": geometric_mean_score(y, called, average="binary"),
        "mcc": sk.matthews_corrcoef(y, called),
        "roc_auc": sk.roc_auc_score(y, scores),
        "average_precision": sk.average_precision_score(y, scores),
    }


@pytest.mark.parametrize("threshold", [-9.0, 0.5, 9.0])
@pytest.mark.parametrize("levels", [0, 1, 4, 1e5])
def test_every_metric_matches_scikit_learn_with_ties_and_masks(levels, threshold):
    random = np.random.default_rng(int(levels))
    y, mask = random.random(200) < 0.15, random.random(200) < 0.8
    scores = np.float32(np.round((y + random.normal(size=200)) * levels) / max(levels, 1))
    expected = expected_metrics(y[mask], scores[mask], threshold)
    scores[np.flatnonzero(~mask)[:5]] = np.nan
    actual = metrics.evaluate(y, scores, threshold, mask)
    assert set(actual) == set(metrics.NAMES)
    assert {name: float(v) for name, v in actual.items()} == pytest.approx(expected, abs=1e-6)


def test_ranking_metrics_vmap_and_take_signed_labels():
    random = np.random.default_rng(0)
    y, scores = random.choice([-1, 1], 30), np.float32(random.normal(size=(3, 30)))
    for ours, theirs in (
        (metrics.roc_auc, sk.roc_auc_score),
        (metrics.average_precision, sk.average_precision_score),
    ):
        actual = jax.jit(jax.vmap(ours, (None, 0)))(y, scores)
        np.testing.assert_allclose(actual, [theirs(y, row) for row in scores], atol=1e-6)


def test_metrics_that_need_an_absent_class_are_nan():
    scores = np.linspace(0, 1, 200, dtype=np.float32)

    def defined(label):
        values = metrics.evaluate(np.full(200, label), scores, 0.5, np.ones(200, bool))
        return {name for name, value in values.items() if not np.isnan(value)}

    always = {"tp", "fp", "fn", "tn", "accuracy"}
    assert defined(False) == always | {"specificity"}
    assert defined(True) == always | {"precision", "recall", "f1", "f2"}


def test_a_nan_score_is_never_ranked_in_silence():
    assert np.isnan(jax.jit(metrics.roc_auc)(np.array([0, 1, 1]), np.float32([0, np.nan, 1])))


def test_signed_predictions_count_like_signed_labels():
    assert list(map(int, metrics.counts([1, -1, -1, 1], [1, -1, -1, -1]))) == [1, 0, 1, 2]


def test_large_counts_do_not_overflow():
    counts = metrics.Counts(*np.int32([4e8, 1e8, 1e8, 4e8]))
    assert float(metrics.mcc(counts)) == pytest.approx(0.6)
