"""Ranks, smoothness and the relatives, against SciPy's minima of their objectives in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, optimize

from ucml_jax import InputError, Status, hokashyap, training_set
from ucml_jax.hokashyap import Params

TIGHT = Params(c=0.05, tolerance=1e-10, max_steps=100_000)
KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)
PATTERNS, NEW = RANDOM.normal(size=(2, 90, 4, 5))
PLANTED = RANDOM.normal(size=(4, 2)) @ RANDOM.normal(size=(2, 5))
Y = (PATTERNS * PLANTED).sum((1, 2)) + 4 * RANDOM.normal(size=90) > 4
S = RANDOM.uniform(0.2, 1, 90)


def rough(size, smoothness):
    differences = np.diff(np.eye(size), axis=0) * size / 16
    return np.eye(size) + smoothness * np.linalg.matrix_power(differences.T @ differences, 2)


def minimum(function, size):
    """The least of three runs, since J is not convex in its factors."""
    starts = np.random.default_rng(1).normal(0, 0.3, (3, size))
    runs = [optimize.minimize(function, start, method="BFGS", tol=1e-7) for start in starts]
    return min(runs, key=lambda run: run.fun)


def scipy_machine(rank, errors, s=S, smoothness=(0, 0), near=None):
    """J's minimum and the weights there, where `errors` maps the slack 1 - margin."""
    left, right = rough(4, smoothness[0]), rough(5, smoothness[1])

    def parts(z):
        return z[: 4 * rank].reshape(4, rank), z[4 * rank : -1].reshape(5, rank), z[-1]

    def objective(z):
        u, v, bias = parts(z)
        margins = np.where(Y, 1, -1) * (PATTERNS.reshape(90, -1) @ (u @ v.T).ravel() + bias)
        penalty = 4 * np.trace(u.T @ left @ u) + 5 * np.trace(v.T @ right @ v)
        return s @ errors(1 - margins) ** 2 + TIGHT.c * penalty

    if near is None:
        best = minimum(objective, 9 * rank + 1)
    else:
        start = np.r_[near.u.ravel(), near.v.ravel(), near.bias]
        start += np.random.default_rng(2).normal(0, 0.01, len(start))
        best = optimize.minimize(objective, start, method="BFGS", tol=1e-7)
    u, v, _ = parts(best.x)
    return best.fun, u @ v.T


def assert_at_minimum(model, info, expected):
    assert int(info.status) == Status.OK
    assert float(info.objective) == pytest.approx(expected[0], rel=1e-6)
    np.testing.assert_allclose(model.weights, expected[1], atol=2e-4)


@pytest.mark.parametrize(
    ("rank", "along", "sides"),
    [(2, "both", (0, 0)), (3, "both", (300, 300)), (1, "columns", (300, 0)), (9, "rows", (0, 300))],
)
def test_newton_reaches_the_minimum(x64, rank, along, sides):
    settings = {"rank": rank, "smoothness": float(max(sides)), "smooth_along": along}
    model, info = hokashyap.fit(PATTERNS, Y, S, TIGHT, solver="newton", **settings)
    assert model.u.shape == {1: (4,), 2: (4, 2), 3: (4, 3), 9: (4, 4)}[rank]
    expected = scipy_machine(min(rank, 4), lambda slack: slack.clip(0), smoothness=sides)
    assert_at_minimum(model, info, expected)


def test_where_the_rank_binds_newton_may_end_at_a_local_minimum(x64):
    settings = {"rank": 2, "smoothness": 300.0, "smooth_along": "both"}
    model, info = hokashyap.fit(PATTERNS, Y, S, TIGHT, solver="newton", **settings)
    problem = {"rank": 2, "errors": lambda slack: slack.clip(0), "smoothness": (300, 300)}
    assert_at_minimum(model, info, scipy_machine(**problem, near=model))
    assert float(info.objective) == pytest.approx(scipy_machine(**problem)[0], rel=1e-3)


def test_ho_kashyap_steps_of_rank_two_reach_the_minimum_for_their_margins(x64):
    problem = hokashyap.make_problem(PATTERNS, Y, S)
    state, history = hokashyap.objective_history(problem, TIGHT, 3000, rank=2)
    assert (np.diff(history) <= 1e-12).all()
    model, info = hokashyap.solve(problem, TIGHT, rank=2)
    assert_at_minimum(model, info, scipy_machine(2, lambda slack: slack + np.asarray(state.b)))
    best, _ = scipy_machine(2, lambda slack: slack.clip(0))
    assert best <= float(info.objective) < 1.05 * best


@pytest.mark.parametrize(("solver", "rank"), [("hk", 1), ("newton", 2)])
def test_matlssvc_is_bilinear_least_squares(x64, solver, rank):
    method = hokashyap.method("matlssvc", scaler=None).with_params(**TIGHT._asdict())
    rows = training_set(PATTERNS, Y, weight=S)
    model, info = method.train(KEY, rows, solver=solver, rank=rank)
    assert_at_minimum(model, info, scipy_machine(rank, lambda slack: slack))


@pytest.mark.parametrize("solver", ["hk", "newton"])
def test_the_modified_proximal_svm_is_weighted_ridge_regression_with_its_bias(x64, solver):
    method = hokashyap.method("mpsvm", scaler=None).with_params(solver=solver, c=0.5)
    x = PATTERNS.reshape(90, 20) + 1
    model, _ = method.train(KEY, training_set(x, Y))
    root = np.sqrt(np.where(Y, 1, Y.sum() / (~Y).sum()))
    design = np.r_[root[:, None] * np.c_[x, np.ones(90)], np.sqrt(0.5 * 20) * np.eye(21)]
    expected = linalg.lstsq(design, np.r_[root * np.where(Y, 1, -1), np.zeros(21)])[0]
    np.testing.assert_allclose(np.append(model.v, model.bias), expected, atol=1e-9)


@pytest.mark.parametrize("n", [90, 8], ids=["tall", "wide"])
def test_the_smooth_vector_machine_keeps_the_patterns_neighbours(x64, n):
    method = hokashyap.method("smooth_mhks", scaler=None, membership="uniform")
    y = np.r_[True, False, Y[2:n]]
    rows = training_set(PATTERNS[:n], y, weight=S[:n])
    model, info = method.train(KEY, rows, **TIGHT._asdict(), smoothness=200.0)
    x = PATTERNS[:n].swapaxes(1, 2).reshape(n, 20)
    penalty = 20 * np.kron(rough(5, 200), rough(4, 200))

    def objective(z):
        slack = 1 - np.where(y, 1, -1) * (x @ z[:-1] + z[-1])
        return S[:n] @ slack.clip(0) ** 2 + TIGHT.c * (1 + z[:-1] @ penalty @ z[:-1])

    best = minimum(objective, 21)
    assert_at_minimum(model, info, (best.fun, best.x[None, :-1]))


def test_a_long_vector_is_smoothed_by_the_same_penalty(x64):
    x = np.random.default_rng(2).normal(size=(90, 300))
    model, _ = hokashyap.fit(x, Y, S, TIGHT, smoothness=1e-4, loss="squared")
    design = np.c_[x, np.ones(90)]
    normal = design.T * S @ design + linalg.block_diag(TIGHT.c * 300 * rough(300, 1e-4), 0)
    expected = linalg.solve(normal, design.T @ (S * np.where(Y, 1, -1)))
    np.testing.assert_allclose(np.append(model.v, model.bias), expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(4, 5), (1, 20)])
def test_few_rows_take_the_steps_that_they_take_among_masked_ones(x64, shape):
    """They have no Gram matrix, and as vectors they are solved in their own span."""
    x, y = hokashyap.as_patterns(PATTERNS, shape), np.arange(90) < 3
    few, few_info = hokashyap.fit(x[:9], y[:9], S[:9], TIGHT._replace(max_steps=6))
    masked, info = hokashyap.fit(x, y, S, TIGHT._replace(max_steps=6), mask=np.arange(90) < 9)
    np.testing.assert_allclose(few.weights, masked.weights, atol=1e-10)
    assert float(few_info.objective) == pytest.approx(float(info.objective))


def test_the_one_class_machine_on_vectors_is_the_one_class_svm_with_squared_slack(x64):
    x = PATTERNS.reshape(90, 20) + 1
    method = hokashyap.one_class(scaler=None).with_params(shape="vector", **TIGHT._asdict())
    model, _ = method.train(KEY, training_set(np.where(Y[:, None], np.nan, x), Y))

    def objective(z):  # The weight of ρ only scales the solution.
        return ((z[-1] - x[~Y] @ z[:-1]).clip(0) ** 2).sum() + z[:-1] @ z[:-1] - z[-1]

    best = minimum(objective, 21).x
    outside = 1 - x @ best[:-1] / best[-1]
    found = (method.score(model, x) - method.threshold) / (1 + model.bias)
    np.testing.assert_allclose(found, outside, atol=1e-4)
    assert 0 < (outside[~Y] > 0).mean() < 0.5


def test_the_one_class_machine_on_matrices_needs_no_minority(x64):
    x = PATTERNS + 1
    method = hokashyap.one_class(scaler=None).with_params(**TIGHT._asdict())
    model, info = method.train(KEY, training_set(x, np.zeros(90, bool)))

    def objective(z):
        u, v, bias = z[:4], z[4:9], z[9]
        errors = ((1 + x @ v @ u + bias).clip(0) ** 2).sum() + 90 * max(1 - bias, 0) ** 2
        return errors + TIGHT.c * (4 * u @ u + 5 * v @ v)

    best = minimum(objective, 10)
    assert_at_minimum(model, info, (best.fun, np.outer(best.x[:4], best.x[4:9])))
    _, centred = method.train(KEY, training_set(x - x.mean(0), np.zeros(90, bool)))
    assert int(centred.status) == Status.COLLAPSED


@jax.jit
def moved_scores(t, c, smoothness):
    """New rows' scores after a step t [4] in the patterns, the memberships, c and smoothness."""
    patterns, s = PATTERNS + t[0] * NEW, S + t[1] * NEW[:, 0, 0]
    settings = {"solver": "newton", "rank": 3, "smoothness": smoothness + 100 * t[3]}
    model, _ = hokashyap.fit(patterns, Y, s, TIGHT._replace(c=c + t[2]), **settings)
    return hokashyap.decision_function(model, NEW[:10]), model


@pytest.mark.slow
@pytest.mark.parametrize(("c", "live"), [(0.01, 3), (2.0, 2)])
def test_gradients_match_finite_differences_even_with_a_rank_to_spare(x64, c, live):
    gradients, model = jax.jacrev(moved_scores, has_aux=True)(jnp.zeros(4), c, 30.0)
    assert np.linalg.matrix_rank(model.weights, 1e-6) == live
    for actual, step in zip(gradients.T, 1e-5 * np.eye(4), strict=True):
        expected = (moved_scores(step, c, 30.0)[0] - moved_scores(-step, c, 30.0)[0]) / 2e-5
        assert abs(expected).max() > 1e-3
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_float32_lanes_of_smoothness_agree_with_single_fits(x64, strict):
    method = hokashyap.method("smooth_matmhks")

    def scores(smoothness, dtype):
        rows = training_set(PATTERNS.astype(dtype), Y)
        model, info = method.train(KEY, rows, smoothness=smoothness, c=0.05)
        return method.score(model, NEW.astype(dtype)), info.status

    lanes, statuses = jax.vmap(lambda s: scores(s, np.float32))(np.float32([0, 200, -1]))
    assert lanes.dtype == np.float32
    assert statuses.tolist() == [Status.OK, Status.OK, Status.INVALID_INPUT]
    np.testing.assert_allclose(lanes[:2], [scores(s, float)[0] for s in (0, 200)], atol=0.02)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"rank": 0}, "rank must be a positive integer"),
        ({"rank": 2, "start": "constant"}, 'needs start="svd"'),
        ({"smoothness": -1}, "smoothness must be"),
        ({"smoothness": 1, "smooth_along": "time"}, "Unknown smooth_along"),
        ({"loss": "hinge"}, "Unknown loss"),
    ],
)
def test_bad_settings_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        hokashyap.fit(PATTERNS, Y, **values)
    with pytest.raises(InputError, match=message):
        hokashyap.method("matmhks").train(KEY, training_set(PATTERNS, Y), **values)


def test_a_smoothness_without_a_direction_is_never_ignored():
    method = hokashyap.method("matmhks")
    with pytest.raises(InputError, match="set smooth_along"):
        method.with_params(smoothness=3)
    rows = training_set(PATTERNS, Y)
    statuses = jax.vmap(lambda s: method.train(KEY, rows, smoothness=s)[1].status)(jnp.arange(2.0))
    assert statuses.tolist() == [Status.OK, Status.INVALID_INPUT]
