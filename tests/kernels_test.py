"""Nyström maps against kernels from SciPy's distances, and on a planted ring."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from ucml_jax import InputError, hokashyap, kernels, training_set, ucml

KEY = jax.random.key(0)
METRICS = {"rbf": "sqeuclidean", "laplacian": "cityblock", "exponential": "euclidean"}


def fitted(kernel, x, y, count, mask=None):
    transform = kernels.nystroem(kernel, gamma=0.7, num_landmarks=count)
    state = jax.jit(lambda data: transform.fit(KEY, data, transform.params))(
        training_set(x, y, mask=mask)
    )
    return state, np.asarray(jax.jit(transform.apply)(state, x))


def ring(seed, rows=300):
    x = np.random.default_rng(seed).normal(size=(rows, 2))
    return x, abs(np.hypot(*x.T) - 1.2) < 0.08


@pytest.mark.parametrize("kernel", kernels.KERNELS)
def test_with_every_row_a_landmark_products_are_the_centred_kernel(kernel, x64):
    x = np.random.default_rng(0).normal(size=(20, 11))
    _, features = fitted(kernel, x, np.arange(20) < 4, 24)
    apart, centring = cdist(x, x, METRICS[kernel]), np.eye(20) - 1 / 20
    expected = centring @ np.exp(-0.7 * apart / apart.mean()) @ centring
    products = features @ features.T
    assert features.var(0).mean() == pytest.approx(1)
    np.testing.assert_allclose(products / products.trace(), expected / expected.trace(), atol=2e-4)


@pytest.mark.parametrize(("rare", "expected"), [(3, 3), (12, 8), (36, 12)])
def test_landmarks_favour_the_minority_and_never_repeat(rare, expected):
    x = np.arange(40.0)[:, None]
    state, _ = fitted("rbf", x, np.arange(40) < rare, 16)
    assert len(np.unique(state.landmarks)) == 16
    assert (state.landmarks < rare).sum() == expected


def test_masking_a_row_is_deleting_it():
    x, y = ring(0, 60)
    mask = np.arange(60) % 4 > 0
    _, masked = fitted("laplacian", np.where(mask[:, None], x, np.nan), y, 16, mask)
    np.testing.assert_allclose(
        masked[mask], fitted("laplacian", x[mask], y[mask], 16)[1], atol=2e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "linear",
    [
        ucml.method(soft=True, scaler=None),
        hokashyap.method(scaler=None).with_params(solver="newton", shape="vector", c=1e-3),
    ],
    ids=["ucml", "mhks"],
)
def test_a_kernel_finds_a_ring(linear):
    (x, y), (new, truth) = ring(0), ring(1)
    method = kernels.kernelize(linear, "rbf", gamma=4, num_landmarks=32)
    model, _ = method.train(KEY, training_set(x, y))
    assert roc_auc_score(truth, jax.jit(method.score)(model, new)) > 0.85


@pytest.mark.parametrize("balance", [0.0, 0.5])
def test_balance_is_a_power_of_the_class_ratio(balance):
    x = np.random.default_rng(0).normal(size=(80, 3))
    y = x[:, 0] + x[:, 1] ** 2 > 2.5
    settings = {"solver": "newton", "shape": "vector", "membership": "balanced"}
    method = hokashyap.method(scaler=None).with_params(**settings)
    model, _ = method.train(KEY, training_set(x, y), balance=balance)
    by_hand = np.where(y, 1, (y.sum() / (~y).sum()) ** balance)
    expected, _ = hokashyap.fit(x, y, by_hand, solver="newton")
    np.testing.assert_allclose(model.v, expected.v, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "laplace"}, "laplacian"),
        ({"gamma": 0}, "gamma must be positive"),
        ({"num_landmarks": 10**6}, "from 2 to 4,096"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        kernels.kernelize(ucml.method(scaler=None), **options)
