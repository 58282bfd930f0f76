"""Our rank and smoothness in `EMatMHKSClassifier`, against the pure functions."""

import numpy as np
import pytest

from ucml_jax import InputError, estimators, hokashyap
from ucml_jax.estimators import EMatMHKSClassifier

Y = np.arange(120) < 24
PLANTED = np.outer([1, -1, 0], [1, 1, 0, 0]) + np.outer([0, 1, 1], [0, 0, 1, -1])
X = np.random.default_rng(0).normal(size=(120, 3, 4)) + Y[:, None, None] * PLANTED


def reloaded(model, folder):
    estimators.save(model, folder / "model.ucml")
    return estimators.load(folder / "model.ucml")


@pytest.mark.parametrize(("shape", "rank"), [((3, 4), 2), ((1, 12), 1)])
def test_it_learns_the_weights_of_solve_and_keeps_them_in_a_file(shape, rank, tmp_path):
    settings = {"rank": rank, "smoothness": 300.0, "smooth_along": "rows"}
    named = "auto" if rank > 1 else "vector"
    model = EMatMHKSClassifier(c=1.0, shape=named, membership="balanced", cv=2, **settings)
    model.fit(X, Y)
    scaled = (X - X.mean(0)) / np.sqrt(X.var(0).mean())
    problem = hokashyap.make_problem(scaled, Y, np.where(Y, 1, 0.25)).reshaped(shape)
    expected, _ = hokashyap.solve(problem, hokashyap.Params(c=1.0), solver="newton", **settings)
    weights = model.fitted_.heads[0].model.weights
    assert weights == pytest.approx(np.asarray(expected.weights), abs=1e-3)
    assert np.linalg.matrix_rank(weights, 1e-3) == rank
    loaded = reloaded(model, tmp_path)
    assert loaded.get_params().items() >= settings.items()
    assert np.array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_rank_that_the_shape_cannot_hold_is_lowered_and_still_saved(tmp_path):
    rows = X[:, 0, :2]
    model = EMatMHKSClassifier(shape="square", rank=3, membership="balanced", cv=2).fit(rows, Y)
    assert np.array_equal(reloaded(model, tmp_path).predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rank": 2}, "A vector has rank 1"),
        ({"rank": 1.5}, "rank must be a positive integer"),
        ({"smoothness": -1}, "smoothness must be zero or more"),
        ({"smoothness": 1, "kernel": "rbf"}, "no neighbours"),
        ({"smooth_along": None}, "smooth_along"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        EMatMHKSClassifier(**settings).fit(X[:, 0], Y)
