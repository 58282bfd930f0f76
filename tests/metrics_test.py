import functools

import jax
import numpy as np
import pytest
import scipy.stats
from imblearn.metrics import geometric_mean_score
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from ucml_jax import InputError, metrics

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


@pytest.mark.parametrize("rows", [4096, 4097], ids=["compared", "sorted"])
def test_both_routes_to_the_curve_match_scikit_learn(rows):
    random = np.random.default_rng(0)
    y = random.random(rows) < 0.1
    mask = random.random(rows) < 0.8
    scores = np.float32(y + random.normal(size=rows)).round(1)
    names = "roc_auc", "average_precision", "partial_auc", "precision_at_recall"
    actual = jax.jit(lambda *a: [getattr(metrics, name)(*a) for name in names])(y, scores, mask)
    real = y[mask], scores[mask]
    precision, recall, _ = sk.precision_recall_curve(*real)
    expected = [sk.roc_auc_score(*real), sk.average_precision_score(*real)]
    expected += [sk.roc_auc_score(*real, max_fpr=0.1), precision[recall >= 0.8].max()]
    np.testing.assert_allclose(actual, expected, atol=2e-6)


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


def tied_problem(levels):
    """Labels, probabilities with ties, and a mask whose hidden rows hold anything."""
    random = np.random.default_rng(levels)
    y, mask = random.random(200) < 0.2, random.random(200) < 0.8
    p = 1 / (1 + np.exp(1.5 - 1.5 * y - random.normal(size=200)))
    return y, np.where(mask, (np.floor(p * levels) + 0.37) / levels, np.nan).astype("f"), mask


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.8, 1.0])
@pytest.mark.parametrize("levels", [1, 7, 10**5])
def test_points_and_parts_of_the_curves_match_scikit_learn(levels, rate):
    y, scores, mask = tied_problem(levels)
    fpr, tpr, _ = sk.roc_curve(y[mask], scores[mask], drop_intermediate=False)
    precision, recall, _ = sk.precision_recall_curve(y[mask], scores[mask])
    expected = {
        "precision_at_recall": precision[recall >= rate].max(),
        "recall_at_fpr": tpr[fpr <= rate].max(),
        "partial_auc": sk.roc_auc_score(y[mask], scores[mask], max_fpr=rate),
    }
    actual = {name: float(metrics.find(f"{name}={rate}")(y, scores, mask)) for name in expected}
    assert actual == pytest.approx(expected, abs=2e-6)


def test_a_rate_that_is_met_exactly_counts_as_met():
    y = np.arange(200) % 2 == 0  # The k-th positive has k - 1 negatives above it.
    scores, k = -np.arange(200, dtype=np.float32), np.arange(1, 100)
    rates = np.float32(k / 100)
    precision = jax.vmap(lambda r: metrics.precision_at_recall(y, scores, recall=r))(rates)
    recall = jax.vmap(lambda r: metrics.recall_at_fpr(y, scores, fpr=r))(rates)
    np.testing.assert_allclose(precision, k / (2 * k - 1), rtol=1e-6)
    np.testing.assert_allclose(recall, (k + 1) / 100, rtol=1e-6)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
@pytest.mark.parametrize("levels", [7, 10**5])
def test_metrics_of_probabilities_match_scikit_learn(levels, strategy):
    y, p, mask = tied_problem(levels)
    real = y[mask], np.float64(p[mask])
    assert float(metrics.log_loss(y, p, mask)) == pytest.approx(sk.log_loss(*real), abs=1e-6)
    assert float(metrics.brier(y, p, mask)) == pytest.approx(sk.brier_score_loss(*real), abs=1e-6)
    observed, claimed = calibration_curve(*real, n_bins=10, strategy=strategy)
    edges = np.arange(1, 10) / 10
    edges = edges if strategy == "uniform" else np.quantile(real[1], edges)
    sizes = np.unique(np.searchsorted(edges, real[1]), return_counts=True)[1]
    actual = metrics.calibration_error(y, p, mask, strategy=strategy)
    assert float(actual) == pytest.approx(sizes @ abs(observed - claimed) / mask.sum(), abs=1e-6)


def test_probabilities_of_several_classes():
    random = np.random.default_rng(0)
    y, p = random.integers(3, size=200), np.float32(random.dirichlet([1, 1, 1], 200))
    assert float(metrics.log_loss(y, p)) == pytest.approx(sk.log_loss(y, p), abs=1e-6)
    assert float(metrics.brier(y, p)) == pytest.approx(((p - np.eye(3)[y]) ** 2).sum(1).mean())
    gaps = np.bincount(np.int32(p.max(1) * 10), p.max(1) - (p.argmax(1) == y))
    assert float(metrics.calibration_error(y, p)) == pytest.approx(abs(gaps).sum() / 200, abs=1e-6)


def test_the_diagnostic_measures_follow_their_definitions():
    y, p, mask = tied_problem(7)
    called = p > 0.4
    plus, minus = sk.class_likelihood_ratios(y[mask], called[mask])
    expected = {
        "youden": sk.balanced_accuracy_score(y[mask], called[mask], adjusted=True),
        "positive_likelihood_ratio": plus,
        "negative_likelihood_ratio": minus,
        "discriminant_power": np.log(plus / minus) / scipy.stats.logistic.std(),
    }
    actual = {name: float(metrics.find(name)(y, called, mask)) for name in expected}
    assert actual == pytest.approx(expected, rel=1e-5)


def test_probabilities_are_no_labels_and_scores_are_no_probabilities():
    y, p = np.array([0, 1, 1]), np.float32([0.2, 0.9, 0.6])
    with pytest.raises(InputError, match="Apply a threshold first"):
        metrics.counts(y, p)
    with pytest.raises(InputError, match="predicted must number"):
        metrics.evaluate_classes(y, p, predicted=p)
    assert np.isnan(metrics.recall(jax.jit(metrics.counts)(y, p)))
    for metric in (metrics.log_loss, metrics.brier, metrics.calibration_error):
        with pytest.raises(InputError, match="sigmoid"):
            metric(y, 4 * p - 2)
        assert np.isnan(jax.jit(metric)(y, 4 * p - 2))
        assert np.isnan(metric(y, np.float32([0.2, np.nan, 0.6])))


def test_a_rate_outside_its_range_is_refused_or_gives_nan():
    y, scores = np.array([0, 1, 1]), np.float32([0.2, 0.9, 0.6])
    for text in ("precision_at_recall=80", "partial_auc=0", "recall_at_fpr=few"):
        with pytest.raises(InputError, match="needs a rate"):
            metrics.find(text)
    with pytest.raises(InputError, match="at most 1"):
        metrics.precision_at_recall(y, scores, recall=80)
    assert np.isnan(jax.jit(metrics.precision_at_recall)(y, scores, recall=80.0))
    assert np.isnan(jax.jit(metrics.recall_at_fpr)(y, scores, fpr=5.0))


def test_a_metric_says_its_direction_and_its_input():
    names = (*metrics.NAMES, *metrics.FURTHER_NAMES)
    errors = {"fp", "fn", "negative_likelihood_ratio", "log_loss", "brier", "calibration_error"}
    assert set(filter(metrics.lower_is_better, names)) == errors
    finer = functools.partial(metrics.calibration_error, bins=20)
    assert metrics.lower_is_better(finer)
    assert metrics.input_of(finer) == "probabilities"
    assert metrics.lower_is_better(metrics.declare(lower_is_better=True)(metrics.roc_auc))
    assert not metrics.lower_is_better(metrics.roc_auc)
    assert metrics.find("partial_auc=5%") is metrics.find("partial_auc=5%")
