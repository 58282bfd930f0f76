"""One battery over every competitor that is a scikit-learn classifier."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ParameterGrid

from ucml_jax import InputError, sweep
from ucml_jax.baselines import BASELINES, FUZZY_SVMS, PAPER, PEERS

CLASSIFIERS = [name for name in BASELINES if name not in ("mcca", "mvda")]
SMALL_BUDGETS = {"n_estimators": 5, "evaluations": 1000, "n_sets": 3, "n_trials": 2}


def build(name):
    library = name.partition("_")[0]
    if library in ("catboost", "xgboost"):
        pytest.importorskip(library)
    model = clone(BASELINES[name].build())
    settings = {**SMALL_BUDGETS, "random_state": 0}
    if name != "lightgbm_tuned" and library in ("lightgbm", "catboost", "xgboost"):
        # Boosting needs rounds to leave the prior.
        settings["n_estimators"] = 100
    return model.set_params(**{k: v for k, v in settings.items() if k in model.get_params()})


def score(model, x):
    if hasattr(model, "decision_function"):
        return model.decision_function(x)
    return model.predict_proba(x)[:, 1]


def test_each_group_is_what_its_section_of_the_manual_lists():
    manual = (Path(__file__).parents[2] / "docs" / "baselines.md").read_text(encoding="utf-8")
    sections = manual.split("\n## ")[1:4]
    listed = [tuple(re.findall(r"(?m)^\| `(\w+)` \|", section)) for section in sections]
    assert listed == [PAPER, FUZZY_SVMS, PEERS]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if BASELINES[name].space])
def test_drawn_settings_fit_and_give_different_models(name, blobs):
    x, y = blobs(80, 20, 12, gap=1)
    new, _ = blobs(20, 20, 12, gap=1)
    scores = []
    for setting in sweep.draw(BASELINES[name].space, 2):
        scores.append(score(build(name).set_params(**setting).fit(x, y), new))
    assert np.isfinite(scores).all()
    assert (scores[0] != scores[1]).any()


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_it_finds_the_rare_class_reproducibly_and_pickles(name, blobs):
    (x, y), (new_x, new_y) = blobs(200, 20, gap=4), blobs(100, 100, gap=4)
    model = pickle.loads(pickle.dumps(build(name).fit(x, y)))
    assert is_classifier(model)
    assert roc_auc_score(new_y, score(model, new_x)) > 0.9
    assert (model.predict(new_x) == new_y).mean() > 0.8
    np.testing.assert_array_equal(score(model, new_x), score(build(name).fit(x, y), new_x))


@pytest.mark.parametrize("name", [name for name in CLASSIFIERS if BASELINES[name].grid])
def test_every_grid_point_gives_a_different_model(name, blobs):
    x, y = blobs(60, 12, gap=1)
    grid = ParameterGrid(dict(BASELINES[name].grid))
    scores = [score(build(name).set_params(**point).fit(x, y), x) for point in grid]
    assert len(np.unique(scores, axis=0)) == len(grid)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize(
    ("n_majority", "n_minority", "dim"), [(40, 1, 3), (40, 2, 1), (3, 2, 20), (8, 9, 3)]
)
def test_it_copes_with_few_rows_duplicates_and_a_constant_column(
    name, n_majority, n_minority, dim, blobs
):
    x, y = blobs(n_majority, n_minority, dim, gap=6)
    x = np.column_stack([x.round(), np.zeros(len(y))])
    assert np.isfinite(score(build(name).fit(x, y), x)).all()


@pytest.mark.parametrize("labels", [[0, 0, 0], [-1, 1, 1], [0, 1, 2], ["a", "b", "b"]])
def test_other_labels_are_refused(labels):
    with pytest.raises(InputError, match="rare class 1"):
        build("csmlp").fit(np.eye(3), labels)
