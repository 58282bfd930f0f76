"""Bad values are refused where they are concrete, and fail the fit where they are traced."""

import jax
import numpy as np
import pytest

from ucml_jax import InputError, Status, deep, hokashyap, kernels, metrics, training_set, ucml
from ucml_jax.baselines import BASELINES

KEY, ROWS = jax.random.key(0), np.arange(60)
Y = (ROWS < 10).astype(np.float32)
X = np.float32(np.random.default_rng(0).normal(size=(60, 4)) + Y[:, None])
GOOD = {"y": Y, "s": np.ones(60, np.float32), "params": hokashyap.Params(max_steps=5.0)}


def spoiled(array, value):
    return np.where(ROWS == 59, np.float32(value), array)


BAD_LABELS = [spoiled(Y, 2), spoiled(Y, -1), spoiled(Y, 0.5), spoiled(Y, np.nan), Y + 1]
BAD_ROWS = [{"y": y} for y in BAD_LABELS] + [
    {"s": spoiled(GOOD["s"], value)} for value in (-0.01, np.nan, np.inf)
]
BAD_PARAMS = [
    {"params": GOOD["params"]._replace(**change)}
    for change in ({"c": -1.0}, {"rho": 1.5}, {"rho": -0.5}, {"initial_margin": -1.0})
]
traced_fit = jax.jit(hokashyap.fit, static_argnames="weighting")


@pytest.mark.parametrize("change", BAD_ROWS + BAD_PARAMS)
def test_a_ho_kashyap_fit_refuses_or_fails(change):
    with pytest.raises(InputError, match="must"):
        hokashyap.fit(X, **GOOD | change)
    model, info = traced_fit(X, **GOOD | change)
    assert info.status == Status.INVALID_INPUT
    assert not any(leaf.any() for leaf in model)
    assert Status(int(traced_fit(X, **GOOD | change, weighting="features")[1].status)).failed


@pytest.mark.parametrize("fit", [hokashyap.fit, traced_fit])
def test_signs_and_lists_are_labels_too_and_a_masked_row_may_hold_anything(fit):
    expected, _ = hokashyap.fit(X[:59], Y[:59] > 0, params=GOOD["params"])
    y, s = spoiled(2 * Y - 1, 7).tolist(), spoiled(GOOD["s"], -1)
    model, _ = fit(X, y, s, GOOD["params"], mask=(ROWS < 59).tolist())
    np.testing.assert_allclose(model.v, expected.v, atol=1e-5)


@pytest.mark.parametrize("y", BAD_LABELS)
def test_memberships_and_metrics_take_no_third_label(y):
    for function in (hokashyap.entropy_membership, hokashyap.fsvm_membership):
        with pytest.raises(InputError, match="1 for the minority"):
            function(X, y)
    with pytest.raises(InputError, match="1 for the minority"):
        metrics.roc_auc(y, X[:, 0])
    values = metrics.evaluate(y, X[:, 0], 0.0)
    assert np.isnan([values[name] for name in metrics.NAMES[4:]]).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["entropy_membership", "binned_entropy_membership"])
def test_a_k_outside_its_range_spoils_only_its_own_fit(name):
    def status(k):
        return hokashyap.fit(X, Y, getattr(hokashyap, name)(X, Y, k, max_k=5))[1].status

    ks = np.float32([5, 6, 0, 2.5])
    assert (jax.vmap(status)(ks) == Status.INVALID_INPUT).tolist() == [False, True, True, True]
    for k in ks[1:]:
        with pytest.raises(InputError, match="k must be"):
            status(k)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "values"),
    [
        (ucml.method(), {"sigma2_scale": -50, "cost_scale": -0.1, "ridge": -1}),
        (hokashyap.method(), {"k": 21, "c": -1}),
        (deep.method().with_params(steps=2), {"steps": 0, "learning_rate": -1, "cost_scale": -2}),
        (kernels.kernelize(hokashyap.method("mhks", scaler=None), num_landmarks=8), {"gamma": 0}),
        (BASELINES["mvda"].build(), {"ridge": -1}),
    ],
)
def test_a_traced_parameter_that_a_record_would_refuse_fails_the_fit(method, values):
    data, good = training_set(X, Y), {name: float(method.params[name]) for name in values}
    status = jax.jit(lambda params: method.train(KEY, data, **params)[1].status)
    assert not Status(int(status(good))).failed
    for name, value in values.items():
        assert Status(int(status(good | {name: float(value)}))).failed, name


@pytest.mark.parametrize(
    "call",
    [
        lambda short: ucml.partition(KEY, X[10:], X[:10], short),
        lambda short: training_set(X, Y, mask=short),
        lambda short: hokashyap.fit(X, Y, mask=short),
        lambda short: hokashyap.fit(X, Y, short),
        lambda short: metrics.counts(Y, Y, short),
    ],
)
def test_a_mask_or_memberships_of_another_length_are_refused(call):
    with pytest.raises(InputError, match="one value for each"):
        call(np.ones(1, bool))
