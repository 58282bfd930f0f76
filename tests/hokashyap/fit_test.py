import jax
import numpy as np
import pytest
from sklearn.svm import LinearSVC

from ucml_jax import InputError, Status, hokashyap, training_set
from ucml_jax.hokashyap import Params

TIGHT = Params(c=0.05, tolerance=1e-9, max_steps=100_000)


def example(seed=0, noise=1.0):
    """Patterns [300, 2, 3] labelled by a planted rank-one matrix, with random memberships."""
    random = np.random.default_rng(seed)
    patterns, planted = random.normal(size=(300, 2, 3)), np.outer([2, -1], [1, 0.5, -1])
    y = np.einsum("npq,pq->n", patterns, planted) + noise * random.normal(size=300) > 3
    return patterns, y, random.uniform(0.2, 1, 300), planted


def squared_hinge(scores, y, s):
    return s @ np.maximum(0, 1 - np.where(y, 1, -1) * np.asarray(scores)) ** 2


@pytest.mark.parametrize("p", [1, 2])
def test_each_update_matches_plain_numpy(x64, p):
    a, y, s, _ = example()
    a, signs, w, q = a[:, :p], np.where(y, 1.0, -1), np.diag(s), 3
    params, problem = Params(c=0.3, rho=0.9), hokashyap.make_problem(a, y, s)
    state = hokashyap.init(problem, params, start="constant")
    u, b = np.full(p, 0.5 if p > 1 else 1), np.full(300, 1e-6)
    for _ in range(5):
        big_y = signs[:, None] * np.c_[np.einsum("p,npq->nq", u, a), np.ones(300)]
        ridge = 0.3 * np.diag([q] * q + [0])
        right = np.linalg.solve(big_y.T @ w @ big_y + ridge, big_y.T @ w @ (1 + b))
        e = big_y @ right - 1 - b
        b, v, bias = b + 0.9 * (e + abs(e)), right[:-1], right[-1]
        if p > 1:
            z = signs[:, None] * (a @ v)
            u = np.linalg.solve(z.T @ w @ z + 0.3 * p * np.eye(p), z.T @ w @ (1 + b - signs * bias))
        j = s @ (signs * (a @ v @ u + bias) - 1 - b) ** 2 + 0.3 * (p * u @ u + q * v @ v)

        state = jax.jit(hokashyap.hk_step)(problem, state, params)
        for actual, expected in zip((*state.model, state.b), (u, v, bias, b), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-11)
        assert float(hokashyap.objective(problem, state, params)) == pytest.approx(j)
    assert b.max() > 0.1


@pytest.mark.parametrize("solver", ["hk", "newton"])
@pytest.mark.parametrize("seed", range(4))
def test_objective_never_rises(x64, solver, seed):
    patterns, y, s, _ = example(seed, noise=seed / 3)
    problem = hokashyap.make_problem(patterns * 5.0**seed, y, s)
    _, history = hokashyap.objective_history(problem, Params(c=0.01), 30, solver=solver)
    assert (np.diff(history) <= 1e-12 * np.asarray(history[1:])).all()
    assert history[-1] < 0.9 * history[0]


@pytest.mark.parametrize("c", [1e-3, 1.0, 100.0])
def test_newton_matches_linear_svc_on_vectors(x64, c):
    patterns, y, s, _ = example()
    x = patterns.reshape(300, 6)
    model, info = hokashyap.fit(x, y, s, TIGHT._replace(c=c), solver="newton")
    peer = LinearSVC(C=1 / (12 * c), intercept_scaling=1000, tol=1e-12, dual=False).fit(x, y, s)
    scores, w = peer.decision_function(x), peer.coef_[0]
    assert int(info.status) == Status.OK
    np.testing.assert_allclose(hokashyap.decision_function(model, x), scores, atol=1e-3)
    assert float(info.objective) == pytest.approx(squared_hinge(scores, y, s) + c * (1 + 6 * w @ w))


def test_both_solvers_recover_a_planted_matrix_and_newton_ends_no_higher(x64):
    patterns, y, s, planted = example(noise=0.3)
    infos = {}
    for solver in ("hk", "newton"):
        model, infos[solver] = hokashyap.fit(patterns, y, s, TIGHT, solver=solver)
        found = np.outer(model.u, model.v)
        assert (found * planted).sum() / np.linalg.norm(found) / np.linalg.norm(planted) > 0.995
        assert int(infos[solver].status) == Status.OK
    assert infos["newton"].objective <= infos["hk"].objective + 1e-9
    assert 5 * infos["newton"].iterations < infos["hk"].iterations


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["hk", "newton"])
def test_masks_vmap_and_float32_agree_with_single_fits(x64, solver):
    patterns, y, s, _ = example()
    cs = np.array([0.1, 1.0, 10.0])
    single = [hokashyap.fit(patterns, y, s, Params(c=c), solver=solver)[0] for c in cs]
    expected = [hokashyap.decision_function(model, patterns) for model in single]
    junk = np.full((20, 2, 3), np.nan)
    padded = np.r_[junk, patterns], np.r_[np.ones(20, bool), y], np.r_[junk[:, 0, 0], s]

    for dtype, tolerance in ((np.float64, 1e-9), (np.float32, 0.02)):

        def scores(c, dtype=dtype):
            rows, mask = padded[0].astype(dtype), np.arange(320) >= 20
            model, _ = hokashyap.fit(rows, *padded[1:], Params(c=c), solver=solver, mask=mask)
            return hokashyap.decision_function(model, rows[20:])

        actual = jax.jit(jax.vmap(scores))(cs)
        assert actual.dtype == dtype
        np.testing.assert_allclose(actual, expected, atol=tolerance)


@pytest.mark.parametrize("solver", ["hk", "newton"])
def test_statuses(x64, solver):
    patterns, y, s, _ = example()
    cases = {
        Status.OK: (patterns, y, Params()),
        Status.MAX_STEPS: (patterns, y, Params(max_steps=2)),
        Status.COLLAPSED: (patterns, y, Params(c=1e3)),
        Status.NON_FINITE: (np.where(patterns > 3, np.nan, patterns), y, Params()),
        Status.MISSING_CLASS: (patterns, y & False, Params()),
    }
    for status, (rows, labels, params) in cases.items():
        model, info = hokashyap.fit(rows, labels, s, params, solver=solver)
        assert Status(int(info.status)) == status
        assert all(np.isfinite(leaf).all() for leaf in (*model, *info))
        assert (int(info.iterations) == 2) or status != Status.MAX_STEPS


@pytest.mark.slow
def test_a_fit_goes_on_while_b_stands_still_but_the_weights_move(x64):
    patterns, y, _, _ = example(noise=10)
    s, params = hokashyap.balanced_membership(y), Params(c=5.0)
    problem = hokashyap.make_problem(patterns, y, s)
    early, _ = hokashyap.objective_history(problem, params, 2, start="constant")
    final, _ = hokashyap.solve(problem, params, start="constant")
    assert float(early.b.max()) == pytest.approx(1e-6)
    best, _ = hokashyap.solve(problem, TIGHT._replace(c=5.0), solver="newton")
    early_error, final_error = (
        abs(np.outer(model.u, model.v) - np.outer(best.u, best.v)).max()
        for model in (early.model, final)
    )
    assert final_error < early_error / 10


def test_the_default_start_escapes_the_dead_point_of_one_hot_columns(x64):
    patterns = np.eye(2)[np.random.default_rng(0).integers(0, 2, (300, 3))].swapaxes(1, 2)
    y, s = patterns[:, 0, 0] == 1, np.ones(300)
    model, _ = hokashyap.fit(patterns, y, s)
    np.testing.assert_array_equal(hokashyap.decision_function(model, patterns) > 0, y)
    _, stuck = hokashyap.fit(patterns, y, s, start="constant")
    assert int(stuck.status) == Status.COLLAPSED


def test_weighting_the_features_is_an_unweighted_fit_of_scaled_patterns(x64):
    patterns, y, s, _ = example()
    actual, _ = hokashyap.fit(patterns, y, s, weighting="features")
    expected, _ = hokashyap.fit(patterns * s[:, None, None], y, np.ones(300))
    np.testing.assert_allclose(actual.v, expected.v)


def test_sample_weights_stay_in_the_loss_when_memberships_scale_the_features(x64):
    patterns, y, weight, _ = example()
    method = hokashyap.method(scaler=None).with_params(membership="balanced", weighting="features")
    actual, _ = method.train(jax.random.key(0), training_set(patterns, y, weight=weight))
    scaled = patterns * np.where(y, 1, y.sum() / (~y).sum())[:, None, None]
    np.testing.assert_allclose(actual.v, hokashyap.fit(scaled, y, weight)[0].v)


def test_an_array_is_checked_like_any_other_value():
    with pytest.raises(InputError, match="c must be positive"):
        hokashyap.method().train(jax.random.key(0), None, c=jax.numpy.asarray(-1.0))


def test_vectors_fill_matrices_by_column():
    np.testing.assert_array_equal(
        hokashyap.as_patterns(np.arange(1, 6)[None], (2, 3)), [[[1, 3, 5], [2, 4, 0]]]
    )
    with pytest.raises(InputError, match="Try 2x3, 3x2"):
        hokashyap.as_patterns(np.ones((1, 5)), (2, 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "settings", "shape", "membership"),
    [
        ("ematmhks", {}, (2, 3), hokashyap.entropy_membership),
        ("matmhks", {"shape": (4, 2)}, (4, 2), lambda x, y: np.ones(300)),
        ("mhks", {"membership": "fsvm"}, (1, 6), hokashyap.fsvm_membership),
    ],
)
def test_records_are_settings_of_fit(x64, variant, settings, shape, membership):
    patterns, y, weight, _ = example()
    method = hokashyap.method(variant, scaler=None).with_params(**settings)
    model, _ = method.train(jax.random.key(0), training_set(patterns, y, weight=weight))
    reshaped = hokashyap.as_patterns(patterns, shape)
    expected, _ = hokashyap.fit(reshaped, y, membership(patterns, y) * weight)
    np.testing.assert_allclose(
        method.score(model, patterns), hokashyap.decision_function(expected, reshaped), atol=1e-9
    )


def test_plain_machine_survives_constant_and_repeated_columns_in_float32(strict):
    patterns, y, _, _ = example(noise=0)
    x = np.float32(np.c_[patterns.reshape(300, 6), np.ones(300), patterns[:, 0]])
    method = hokashyap.method("hk")
    model, info = method.train(jax.random.key(0), training_set(x, y))
    assert not Status(int(info.status)).failed
    assert ((np.asarray(method.score(model, x)) > 0) == y).mean() > 0.98
