import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import train_test_split

from ucml_jax import InputError, data
from ucml_jax.estimators import EMatMHKSClassifier, platt_scaling
from ucml_jax.estimators._model.calibration import compress_tails


def test_the_curve_is_logistic_regression_on_platts_targets():
    random = np.random.default_rng(0)
    y = np.arange(3000) < 12
    scores = 0.01 * (random.normal(size=3000) + 2 * y) + 5
    target = np.where(y, 13 / 14, 1 / 2990)
    oracle = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    oracle.fit(np.tile(scores - 5, 2)[:, None], np.repeat([1, 0], 3000), np.r_[target, 1 - target])
    slope, intercept, informative = platt_scaling(y, scores)
    assert informative
    assert slope * scores + intercept == pytest.approx(
        oracle.decision_function(scores[:, None] - 5), abs=1e-3
    )


@pytest.mark.parametrize("gap", [50, 0, -50], ids=["separable", "noise", "reversed"])
def test_three_positives_give_a_strictly_increasing_curve(gap):
    y = np.arange(100) < 3
    scores = np.random.default_rng(0).normal(size=100) + gap * y
    slope, intercept, informative = platt_scaling(y, scores)
    probability = special.expit(compress_tails(slope * np.linspace(-1e3, 1e3, 2001) + intercept))
    assert (np.diff(probability) > 0).all()
    assert 0 < probability[0] < probability[-1] < 1
    assert informative == (scores[y].mean() > scores[~y].mean())


def test_outliers_are_clipped_and_rows_without_a_score_or_a_weight_left_out():
    y = np.arange(200) < 40
    scores = np.random.default_rng(0).normal(size=200) + 2 * y
    plain = platt_scaling(y, scores)
    near, far = (platt_scaling(np.r_[y, 0], np.r_[scores, wild]) for wild in (1e2, 1e6))
    assert near == far
    assert far.slope > plain.slope / 2
    assert platt_scaling(np.r_[y, 0, 0], np.r_[scores, np.nan, 5], np.r_[np.ones(201), 0]) == plain
    with pytest.raises(InputError, match="both classes"):
        platt_scaling(y[:40], scores[:40])


def test_equal_scores_give_the_prevalence():
    slope, intercept, informative = platt_scaling(np.arange(1000) < 100, np.ones(1000))
    assert special.expit(slope + intercept) == pytest.approx(0.1, abs=1e-3)
    assert slope > 0
    assert not informative


@pytest.mark.parametrize("wild", [99, 9999, -9999])
def test_one_wild_cell_does_not_flatten_the_probabilities(blobs, wild):
    (x, y), (new, truth) = blobs(30, 470, gap=2), blobs(250, 4750, gap=2, seed=1)
    x[np.argmin(y), 0] = wild
    model = EMatMHKSClassifier().fit(x, y)
    assert brier_score_loss(truth, model.predict_proba(new)[:, 1]) < 0.6 * truth.var()
    (notice,) = model.notices_
    assert "'x0' has 1 cell far from the rest" in notice


def test_a_shifted_model_is_calibrated_at_the_new_prevalence(blobs):
    model = EMatMHKSClassifier(threshold="budget=5%").fit(*blobs(150, 350, gap=1))
    x, _ = blobs(100, 4900, gap=1, seed=1)
    before = model.predict_proba(x)[:, 1]
    after = model.set_prevalence(0.02).predict_proba(x)[:, 1]
    odds_ratio = (0.02 / 0.98) / (0.3 / 0.7)
    assert after / (1 - after) == pytest.approx(odds_ratio * before / (1 - before))
    assert after.mean() == pytest.approx(0.02, rel=0.25)
    assert model.predict(x).mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pageblock", "yeast7"])
def test_held_out_probabilities_are_calibrated(classifier, name):
    rows = data.load(name)
    train, test, y, truth = train_test_split(
        rows.features, rows.y, test_size=0.5, stratify=rows.y, random_state=0
    )
    probability = classifier().fit(train, y).predict_proba(test)[:, 1]
    assert brier_score_loss(truth, probability) < truth.var()
    assert probability.mean() == pytest.approx(truth.mean(), rel=0.25)


def test_pooling_many_rows_leaves_the_curve_as_it_is(monkeypatch):
    random = np.random.default_rng(0)
    y, weight = np.arange(70_000) < 70, random.uniform(0.5, 2, 70_000)
    scores = random.normal(size=70_000) + 2 * y
    scores[-1] = -1e4
    pooled = platt_scaling(y, scores, weight)
    monkeypatch.setattr("ucml_jax.estimators._model.calibration._POOLS", 10**9)
    assert pooled[:2] == pytest.approx(platt_scaling(y, scores, weight)[:2], rel=1e-3)
