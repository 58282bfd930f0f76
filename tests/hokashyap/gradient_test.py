"""The Newton solver's implicit derivative, against central differences of whole fits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ucml_jax import InputError, Status, hokashyap, training_set, transforms
from ucml_jax.hokashyap import Params

TIGHT = Params(tolerance=1e-11, max_steps=10_000)
RANDOM = np.random.default_rng(0)
PATTERNS, NEW = RANDOM.normal(size=(2, 120, 2, 3))
Y = PATTERNS @ [1, 0.5, -1] @ [2, -1] + 2 * RANDOM.normal(size=120) > 3
S, MASK = RANDOM.uniform(0.2, 1, 120), np.arange(120) >= 20


def outputs(patterns, s, c, mask=None, params=TIGHT, y=Y):
    """Every number that a fit gives, in one vector."""
    model, info = hokashyap.fit(patterns, y, s, params._replace(c=c), solver="newton", mask=mask)
    return jnp.concatenate([model.u, model.v, jnp.stack([model.bias, info.objective])])


jacobians = jax.jit(jax.jacrev(outputs, argnums=(0, 1, 2)))


def difference(function, step=1e-5):
    return (function(step) - function(-step)) / (2 * step)


@pytest.mark.slow
@pytest.mark.parametrize("c", [1e-3, 1.0])
@pytest.mark.parametrize("patterns", [PATTERNS, PATTERNS.reshape(120, 6)], ids=["matrix", "vector"])
def test_gradients_match_finite_differences(x64, patterns, c):
    by_patterns, by_s, by_c = jacobians(patterns, S, c)
    random = np.random.default_rng(1)
    dx, ds = random.normal(size=patterns.shape), random.normal(size=120)
    cases = [
        (np.tensordot(by_patterns, dx, dx.ndim), lambda t: outputs(patterns + t * dx, S, c)),
        (by_s @ ds, lambda t: outputs(patterns, S + t * ds, c)),
        (by_c, lambda t: outputs(patterns, S, c + t)),
    ]
    for actual, moved in cases:
        assert abs(actual[:-1]).max() > 1e-3
        np.testing.assert_allclose(actual, difference(moved), rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_masked_rows_get_no_gradient_under_jit_and_vmap(x64):
    junk = np.where(MASK[:, None, None], PATTERNS, np.nan), np.where(MASK, S, np.nan)
    cs = np.array([0.1, 1.0])
    batch = jax.jit(jax.vmap(lambda c: jacobians(*junk, c, MASK)))(cs)
    for lane, c in enumerate(cs):
        expected = jacobians(PATTERNS, S * MASK, c)
        for actual, deleted in zip(batch[:2], expected, strict=False):
            np.testing.assert_array_equal(actual[lane][:, ~MASK], 0)
            np.testing.assert_allclose(actual[lane][:, MASK], deleted[:, MASK], atol=1e-8)
        np.testing.assert_allclose(batch[2][lane], expected[2], atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("c", [0.0, 1e-6, 1.0])
def test_float32_keeps_the_scale_of_u_against_v_when_c_barely_fixes_it(x64, c):
    single = jacobians(np.float32(PATTERNS), np.float32(S), np.float32(c), None, Params())
    for actual, expected in zip(single, jacobians(PATTERNS, S, c), strict=True):
        assert actual.dtype == np.float32
        np.testing.assert_allclose(actual[:-1], expected[:-1], atol=2e-3 * abs(expected[:-1]).max())


@pytest.mark.slow
def test_a_collapsed_fit_has_the_gradient_of_its_bias_and_a_missing_class_none(x64):
    assert int(hokashyap.fit(PATTERNS, Y, S, Params(c=1e3))[1].status) == Status.COLLAPSED
    by_s, signs = jacobians(PATTERNS, S, 1e3)[1], np.where(Y, 1, -1)
    mean = np.average(signs, weights=S)
    np.testing.assert_allclose(by_s[-2], (signs - mean) / S.sum(), atol=1e-5)
    assert np.isfinite(by_s).all()
    assert not any(each.any() for each in jacobians(PATTERNS, S, 1.0, Y))


@pytest.mark.slow
def test_second_derivatives_match_finite_differences(x64):
    first = jax.jit(jax.jacfwd(lambda c: outputs(PATTERNS, S, c)))
    expected = difference(lambda t: first(1.0 + t))
    np.testing.assert_allclose(jax.jacrev(first)(1.0), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("membership", ["entropy", "fsvm_cil"])
def test_a_record_is_differentiable_in_its_parameters_and_rows(x64, membership):
    method = hokashyap.method().with_params(
        solver="newton", membership=membership, distance="hyperplane", tolerance=1e-11
    )
    rows = training_set(PATTERNS, Y, mask=MASK)

    @jax.jit
    def loss(t):
        moved = type(rows)(**{**vars(rows), "x": rows.x + t * NEW})
        model, _ = method.train(jax.random.key(0), moved, c=0.1 + t, balance=0.5 + t)
        return jnp.tanh(method.score(model, NEW)).sum()

    assert float(jax.grad(loss)(0.0)) == pytest.approx(float(difference(loss, 1e-6)), rel=1e-3)


@pytest.mark.slow
def test_the_classic_solver_refuses_and_its_steps_can_be_unrolled(x64):
    with pytest.raises(InputError, match='solver="newton"'):
        jax.grad(lambda c: hokashyap.fit(PATTERNS, Y, S, Params(c=c))[0].bias)(1.0)
    problem = hokashyap.make_problem(PATTERNS, Y, S)

    def bias(c):
        return hokashyap.objective_history(problem, Params(c=c), 5)[0].model.bias

    np.testing.assert_allclose(jax.grad(bias)(1.0), difference(lambda t: bias(1.0 + t)), rtol=1e-5)


@pytest.mark.slow
def test_a_weight_per_column_is_a_records_parameter(x64):
    weighting = transforms.Transform(
        fit=lambda key, data, params: params["weights"],
        apply=lambda weights, x: x * weights[None],
        params={"weights": [1.0]},
    )
    machine = hokashyap.method("mhks", scaler=None).with_params(solver="newton", tolerance=1e-11)
    method, x = transforms.compose(weighting, machine), PATTERNS.reshape(120, 6)
    rows, weights, direction = training_set(x, Y), np.linspace(0.5, 2, 6), np.arange(-2.0, 4)

    def bias(weights):
        return method.train(jax.random.key(0), rows, weights=weights)[0].model.bias

    expected = difference(lambda t: outputs(x * (weights + t * direction), None, 1.0)[-2])
    np.testing.assert_allclose(jax.grad(bias)(weights) @ direction, expected, rtol=1e-5)
