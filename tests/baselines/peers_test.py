import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RandomizedSearchCV, cross_val_predict

from ucml_jax import InputError, study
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
def test_missing_lightgbm_names_the_remedy(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(InputError, match="pip install lightgbm"):
        BASELINES[name].build()


def test_tuned_lightgbm_refits_the_trial_with_the_best_average_precision(blobs):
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


def test_rusboost_is_adaboost_m2_and_keeps_its_rounds_at_a_high_ratio(blobs):
    x, y = blobs(2000, 20, gap=1.5)
    model = BASELINES["rusboost"].build().set_params(random_state=0).fit(x, y)
    assert len(model.estimators_) == 50
    weight = np.ones(len(y))
    for tree, vote in zip(model.estimators_, model.estimator_weights_, strict=True):
        assert tree.tree_.n_node_samples[0] == 40
        right, wrong = (tree.predict_proba(x)[np.arange(len(y)), label] for label in (y, 1 - y))
        loss = np.average(1 - right + wrong, weights=weight) / 2
        assert vote == pytest.approx(np.log((1 - loss) / loss))
        weight *= (loss / (1 - loss)) ** ((1 + right - wrong) / 2)


def test_rusboost_refuses_rows_that_no_tree_can_tell_apart():
    with pytest.raises(InputError, match="no first tree better than chance"):
        BASELINES["rusboost"].build().fit(np.zeros((16, 2)), np.arange(16) % 4 // 3)


def test_the_peers_have_their_stronger_settings():
    assert BASELINES["extra_trees"].build().n_estimators == 400
    assert BASELINES["lightgbm"].build().class_weight is None
    assert BASELINES["lightgbm_tuned"].build().estimator.class_weight is None
    assert set(BASELINES["gsvm_ru"].grid["class_weight"]) == {"balanced", None}


@pytest.mark.parametrize("name", ["lightgbm", "lightgbm_tuned", "catboost", "xgboost"])
def test_boosting_peers_take_categories_and_gaps_as_they_are(name, rng):
    pytest.importorskip(name.removesuffix("_tuned"))
    level, gap = rng.integers(-1, 6, 1500), rng.random(1500) < 0.1
    x = pd.DataFrame({"a": pd.Categorical.from_codes(level, list("uvwxyz"))})
    x["b"], y = np.where(gap, np.nan, rng.normal(size=1500)), ((level == -1) | gap).astype(int)
    model = BASELINES[name].build().set_params(random_state=0)
    model.set_params(**{"n_trials": 2} if "tuned" in name else {"n_estimators": 50})
    assert BASELINES[name].columns == "native"
    scores = model.fit(x[:1000], y[:1000]).predict_proba(x[1000:])[:, 1]
    assert roc_auc_score(y[1000:], scores) > 0.999


@pytest.mark.parametrize("name", ["catboost", "xgboost"])
def test_a_missing_extra_names_the_remedy_and_leaves_the_group(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=f"pip install {name}"):
        BASELINES[name].build()
    assert [each.name for each in study.contenders("peers") if name in each.name] == []


def test_weighted_xgboost_is_the_librarys_scale_pos_weight(blobs):
    xgboost = pytest.importorskip("xgboost")
    x, y = blobs(200, 20)
    ours = BASELINES["xgboost_weighted"].build().set_params(n_estimators=10).fit(x, y)
    theirs = xgboost.XGBClassifier(n_estimators=10, scale_pos_weight=10, n_jobs=1).fit(x, y)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)


def test_weighted_lightgbm_calls_more_new_rows_positive(blobs):
    (x, y), (new, _) = blobs(600, 20, gap=1), blobs(600, 20, gap=1)
    plain, weighted = (BASELINES[n].build().fit(x, y) for n in ("lightgbm", "lightgbm_weighted"))
    assert weighted.predict_proba(new)[:, 1].mean() > 1.5 * plain.predict_proba(new)[:, 1].mean()
