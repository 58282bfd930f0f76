"""The contract for records with several classes, and for parameters that are arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.neighbors import NearestCentroid

from ucml_jax import Bounds, InputError, Method, hokashyap, kernels, splits, training_set

KEY = jax.random.key(0)
Y = np.repeat([0, 1, 2, 3], [20, 70, 8, 30])
X = (np.random.default_rng(0).normal(size=(len(Y), 4)) + 2 * np.eye(4)[Y]).astype(np.float32)


def _fit(data, params):
    assert data.y.dtype == jnp.int32
    members = data.class_masks().astype(data.x.dtype)
    return (members @ data.x / members.sum(1, keepdims=True), params["weights"]), None


def _score(model, x):
    centroids, weights = model
    return -((x[:, None] - centroids[None]) ** 2 * weights[None, None]).sum(-1)


CENTROIDS = Method(fit=_fit, score=_score, params={"weights": np.ones(1)}, multiclass=True)


def test_bounds_hold_the_rarest_class_and_each_two_class_problem():
    bounds = training_set(X, Y).bounds
    assert bounds == (8, 9, 4, Bounds(58, 15), Bounds(30, 9), 100)
    assert training_set(X, Y, mask=Y != 2).bounds[:3] == (20, 4, 4)
    assert training_set(X, Y == 2).bounds == (8, 15)


@pytest.mark.parametrize("y", [Y + 1, 2 * Y, Y - 1, Y / 2, Y.astype(str), np.arange(len(Y))])
def test_labels_that_do_not_number_the_classes_are_refused(y):
    with pytest.raises(InputError, match=r"none left out|limit is 100"):
        training_set(X, y)


@pytest.mark.parametrize("y", [Y, Y == 2], ids=["four", "two"])
def test_a_multiclass_record_gets_integer_labels_and_array_parameters(y):
    weights = np.array([1, 4, 0.25, 1])
    model, _ = CENTROIDS.train(KEY, training_set(X, y, bucket=True), weights=weights)
    expected = NearestCentroid().fit(X * weights**0.5, y).predict(X * weights**0.5)
    np.testing.assert_array_equal(CENTROIDS.score(model, X).argmax(1), expected)


@pytest.mark.parametrize("weights", [1.0, [], [[1.0]], [1, np.nan], [1, [2]], ["a"]])
def test_an_array_parameter_keeps_its_number_of_axes(weights):
    with pytest.raises(InputError, match="1-dimensional array of finite numbers"):
        CENTROIDS.with_params(weights=weights)


def test_a_two_class_record_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"y has 4.*one_vs_rest"):
        hokashyap.method().train(KEY, training_set(X, Y))


def test_a_kernel_map_takes_half_its_landmarks_from_the_small_classes():
    method = kernels.kernelize(CENTROIDS, num_landmarks=16, scaler=None)
    model, _ = method.train(KEY, training_set(X, Y))
    rows = (np.asarray(model.transform.landmarks)[:, None] == X).all(-1).argmax(1)
    assert (Y[rows] != 1).sum() == 8
    assert (method.score(model, X).argmax(1) == Y).mean() > 0.7


def test_splits_and_folds_keep_every_class_in_proportion():
    halves = splits.stratified(Y, 3)
    assert [np.bincount(Y[train]).tolist() for train in halves.train] == [[10, 35, 4, 15]] * 3
    for groups in (None, np.arange(len(Y)) // 2):
        tested = np.array([np.bincount(Y[t]) for t in splits.folds(Y, 4, groups=groups).test])
        assert tested.sum(0).tolist() == [20, 70, 8, 30]
        assert np.ptp(tested, axis=0).max() <= (1 if groups is None else 2)
