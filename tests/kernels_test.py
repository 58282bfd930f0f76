"""Nyström maps against kernels from SciPy's distances, and on a planted ring."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from ucml_jax import InputError, hokashyap, kernels, training_set, ucml
from ucml_jax._core.training_set import Bounds
from ucml_jax.estimators import EMatMHKSClassifier, UCMLClassifier

KEY = jax.random.key(0)
METRICS = {"rbf": "sqeuclidean", "laplacian": "cityblock", "exponential": "euclidean"}


@functools.cache
def compiled(kernel, count, landmarks):
    transform = kernels.nystroem(kernel, gamma=0.7, num_landmarks=count, landmarks=landmarks)
    return jax.jit(lambda data: transform.fit(KEY, data, transform.params)), jax.jit(
        transform.apply
    )


def fitted(kernel, x, y, count, mask=None, landmarks="rows"):
    fit, apply = compiled(kernel, count, landmarks)
    # Equal bounds let tables of one shape share a program.
    data = dataclasses.replace(training_set(x, y, mask=mask), bounds=Bounds(len(x), len(x)))
    state = fit(data)
    return state, np.asarray(apply(state, x))


def averages(x, y):
    return np.asarray(fitted("rbf", x, y, 16, landmarks="averages")[0].landmarks)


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


@pytest.mark.parametrize("rare", [1, 4, 5, 9, 13, 30])
def test_averages_are_of_disjoint_clusters_of_five_rows_or_more(rare, strict):
    # Each row has a column of its own, so a mean shows which rows it is of.
    y = np.arange(60) < rare
    landmarks = averages(np.eye(60), y)
    members = landmarks[np.isclose(landmarks.sum(1), 1)] > 0
    sizes = members.sum(1)
    np.testing.assert_allclose(landmarks[: len(sizes)], members / sizes[:, None], atol=1e-6)
    assert sizes.min() == 5
    assert members.sum(0).max() == 1
    # A class's mean, or the whole table's, less these would show what is left over.
    assert members[:, y].any(0).all()
    assert 5 <= 60 - sizes.sum() < 10
    mixed = members[:, y].any(1) & members[:, ~y].any(1)
    assert mixed.sum() == (rare < 5)


def test_averages_find_planted_clumps():
    random = np.random.default_rng(0)
    clump = random.permutation(60) // 5
    x = 100 * np.eye(60)[clump] + random.normal(size=(60, 60))
    landmarks = averages(x, clump < 2)
    apart = cdist(landmarks, [x[clump == each].mean(0) for each in range(12)])
    assert apart[:11].min(1).max() < 1e-3
    assert len(set(apart[:11].argmin(1))) == 11
    # Five rows' deviation about their own mean is √0.8, and the draws have 1.2 times that.
    assert apart[11:].min(1).mean() / np.sqrt(60) == pytest.approx(1.2 * np.sqrt(0.8), rel=0.15)
    assert (apart[11:].argmin(1) < 2).sum() == 4


@pytest.mark.parametrize(("rare", "distinct"), [(1, 60), (7, 60), (20, 60), (5, 12), (2, 6)])
def test_no_average_has_a_training_value_even_if_rows_repeat(rare, distinct):
    row = np.arange(60) % distinct
    x = np.random.default_rng(0).normal(size=(60, 60)).astype(np.float32)[row]
    gaps = abs(averages(x, row < rare)[:, None] - x[None])
    assert gaps.min() > 0
    assert gaps.mean(2).min() > 0.3


@pytest.mark.parametrize("landmarks", kernels.LANDMARKS)
def test_masking_a_row_is_deleting_it(landmarks):
    x, y = ring(0, 60)
    mask = np.arange(60) % 4 > 0
    _, masked = fitted("laplacian", np.where(mask[:, None], x, np.nan), y, 16, mask, landmarks)
    _, deleted = fitted("laplacian", x[mask], y[mask], 16, None, landmarks)
    np.testing.assert_allclose(masked[mask], deleted, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [EMatMHKSClassifier, UCMLClassifier])
def test_an_estimator_with_a_kernel_has_no_row_as_a_landmark(kind):
    x = np.random.default_rng(0).normal(size=(120, 8))
    model = kind(kernel="rbf", n_landmarks=16, cv=2).fit(x, x.sum(1) > 3)
    landmarks = model.fitted_.heads[0].model.transform.landmarks[:, :8]  # Less the padding.
    assert cdist(landmarks, (x - x.mean(0)) / x.std(0)).min() > 0.3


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
        ({"landmarks": "means"}, "averages"),
        ({"gamma": 0}, "gamma must be positive"),
        ({"num_landmarks": 10**6}, "from 2 to 4,096"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        kernels.kernelize(ucml.method(scaler=None), **options)
