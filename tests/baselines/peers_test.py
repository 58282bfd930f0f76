import sys

import numpy as np
import pytest
from scipy.special import expit
from sklearn.model_selection import RandomizedSearchCV, cross_val_predict

from ucml_jax import InputError
from ucml_jax.baselines import BASELINES
from ucml_jax.baselines._base import draw_seed, validation_folds
from ucml_jax.baselines._lightgbm import _SEARCH_SPACE
from ucml_jax.baselines._self_paced import SelfPacedClassifier, sampling_probabilities


def test_self_paced_bins_share_by_inverse_hardness():
    errors = np.array([0.0, 0.1, 0.1, 0.5, 0.9, 1.0])
    shares = np.array([1 / (0.2 / 3 + 0.5), 1 / (0.5 + 0.5), 1 / (0.95 + 0.5)])
    expected = np.repeat(shares / shares.sum() / [3, 1, 2], [3, 1, 2])
    np.testing.assert_allclose(sampling_probabilities(errors, 0.5, 5), expected)
    np.testing.assert_allclose(sampling_probabilities(np.zeros(4), 0.5, 5), 0.25)


def test_self_paced_members_meet_harder_rows_as_they_go(blobs):
    model = SelfPacedClassifier(n_estimators=30, random_state=0).fit(*blobs(1000, 40, gap=3))
    leaves = [tree.get_n_leaves() for tree in model.estimators_]
    assert np.mean(leaves[-10:]) > 1.5 * np.mean(leaves[:2])


@pytest.mark.parametrize("name", ["lightgbm", "lightgbm_tuned"])
def test_missing_lightgbm_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(InputError, match="pip install lightgbm"):
        BASELINES[name].build()


def test_tuned_lightgbm_refits_the_trial_with_the_best_average_precision(blobs):
    pytest.importorskip("lightgbm")
    model = BASELINES["lightgbm_tuned"].build()
    assert (model.n_trials, model.n_folds) == (20, 5)
    x, y = blobs(100, 10)
    model.set_params(n_trials=3, random_state=0).fit(x, y)
    rng = np.random.default_rng(0)
    space = {**_SEARCH_SPACE, "random_state": [draw_seed(rng)]}
    folds = validation_folds(y, 5, rng)
    options = {"scoring": "average_precision", "cv": folds, "random_state": draw_seed(rng)}
    best = RandomizedSearchCV(model.estimator, space, n_iter=3, **options).fit(x, y).best_estimator_
    assert model.best_estimator_.get_params() == best.get_params()
    np.testing.assert_allclose(model.predict_proba(x), best.predict_proba(x))
    held_out = cross_val_predict(best, x, y, cv=folds, method="predict_proba")[:, 1]
    np.testing.assert_allclose(expit(model.held_out_decision_function_), held_out)


def test_rusboost_redraws_where_the_library_gives_up(blobs):
    x, y = blobs(300, 4, gap=0)

    def failures(max_draws):
        count = 0
        for seed in range(12):
            model = BASELINES["rusboost"].build()
            try:
                model.set_params(n_estimators=1, max_draws=max_draws, random_state=seed).fit(x, y)
            except InputError:
                count += 1
        return count

    assert failures(max_draws=1) > 0
    assert failures(max_draws=100) == 0
