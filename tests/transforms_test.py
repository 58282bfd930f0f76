import jax
import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from ucml_jax import InputError, training_set, transforms, ucml


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(transforms.standardize, StandardScaler), (transforms.min_max, MinMaxScaler)],
)
def test_scalers_learn_from_unmasked_rows_and_drop_constant_columns(strict, ours, theirs):
    x = np.float32(np.random.default_rng(0).normal(5, 3, size=(30, 3)))
    mask = np.arange(30) >= 10
    x[mask, 2] = 0.1
    state = jax.jit(ours.fit)(jax.random.key(0), training_set(x, x[:, 0] > 8, mask=mask), {})
    expected = np.c_[theirs().fit(x[mask, :2]).transform(x[:, :2]), np.zeros(30)]
    np.testing.assert_allclose(ours.apply(state, x), expected, atol=1e-5)


def test_standardize_takes_extreme_scales_and_refuses_another_width():
    x, scaler = np.random.default_rng(0).normal(size=(30, 3)), transforms.standardize
    data = training_set(np.float32(x * [1e-25, 1, 1e25]), x[:, 0] > 1)
    state = jax.jit(scaler.fit)(jax.random.key(0), data, {})
    np.testing.assert_allclose(scaler.apply(state, data.x), (x - x.mean(0)) / x.std(0), atol=1e-5)
    with pytest.raises(InputError, match="training had"):
        scaler.apply(state, data.x[:, :1])


def test_equal_compositions_are_equal_and_so_share_a_program():
    assert ucml.method() == ucml.method().with_params(ridge=0.5)
    assert ucml.method() != ucml.method(scaler=transforms.min_max)


def test_clashing_parameters_are_refused():
    clash = transforms.Transform(fit=print, apply=print, params={"ridge": 1.0})
    with pytest.raises(InputError, match="ridge"):
        transforms.compose(clash, ucml.method())


def test_patterns_are_scaled_as_a_whole_unless_each_entry_is_asked_for(strict):
    x = np.float32(np.random.default_rng(0).normal(5, [[1, 0.01, 0], [9, 3, 2]], size=(30, 2, 3)))
    mask = np.arange(30) >= 10
    x[~mask] *= 100
    seen = x[mask].astype(float)

    def scaled(scaler, rows):
        data = training_set(rows, np.arange(30) % 5 == 0, mask=mask)
        state = jax.jit(scaler.fit)(jax.random.key(0), data, {})
        return np.asarray(scaler.apply(state, data.x))[mask].reshape(seen.shape)

    whole = (seen - seen.mean(0)) / np.sqrt(seen.var(0).mean())
    np.testing.assert_allclose(scaled(transforms.standardize, x), whole, atol=1e-5)
    flat = x.reshape(30, 6)
    np.testing.assert_allclose(scaled(transforms.standardize_whole, flat), whole, atol=1e-5)
    each = scaled(transforms.standardize_columns, x).std(0)
    np.testing.assert_allclose(each, [[1, 1, 0], [1, 1, 1]], atol=1e-4)
    unit = (seen - seen.min()) / np.ptp(seen)
    np.testing.assert_allclose(scaled(transforms.min_max, x), unit, atol=1e-5)
