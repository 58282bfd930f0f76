import dataclasses
import itertools

import jax
import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from ucml_jax import Bounds, InputError, Status, deep, training_set
from ucml_jax.deep._sampler import SetSampler

KEY = jax.random.key(0)
METHOD = deep.method(scaler=None).with_params(num_sets=4, hidden_units=32)


def ring(seed):
    """About one row in 18 lies on a ring in the first two of five columns."""
    x = np.random.default_rng(seed).normal(size=(1500, 5)).astype(np.float32)
    return x, abs(np.hypot(x[:, 0], x[:, 1]) - 2) < 0.1


(X, Y), (NEW, TRUTH) = ring(0), ring(1)
DATA = training_set(X, Y)


def precision(**params):
    return average_precision_score(TRUTH, METHOD.score(METHOD.train(KEY, DATA, **params)[0], NEW))


@pytest.mark.slow
def test_finding_a_ring_needs_both_scatters():
    whole = precision()
    assert whole > precision(within_weight=0) + 0.1
    assert whole > precision(between_weight=0) + 0.25


def test_the_uncorrelated_term_decorrelates_the_sets_on_new_rows():
    def correlation(weight):
        model, _ = METHOD.train(KEY, DATA, uncorrelated_weight=weight)
        features = np.asarray(deep.project(model, NEW))[~TRUTH]
        errors = (features - features.mean(0)).swapaxes(0, 1).reshape(4, -1)
        return np.corrcoef(errors)[np.triu_indices(4, 1)].mean()

    assert correlation(1.0) < 0.5
    assert correlation(0.0) > 0.8


def test_scores_come_from_each_set_s_nearest_rows_in_angle():
    model = jax.device_get(METHOD.train(KEY, DATA)[0])
    hidden = np.maximum(np.arcsinh(NEW) @ model.weights + model.bias, 0) - model.centre
    nearest = np.empty((2, 4, len(NEW)))
    for (i, known), j in itertools.product(enumerate(model.sets[2:4]), range(4)):
        y = np.c_[hidden @ model.sets.projections[j], np.full(len(NEW), model.sets.constant[j])]
        y /= np.linalg.norm(y, axis=1, keepdims=True)
        nearest[i, j] = np.linalg.norm(y[:, None] - known[None, :, :, j], axis=2).min(1)
    soft, votes = (nearest[0] / nearest.sum(0)).mean(0), (nearest[1] < nearest[0]).mean(0)
    np.testing.assert_allclose(METHOD.score(model, NEW), soft, atol=1e-3)
    assert np.mean(deep.method(soft=False, scaler=None).score(model, NEW) == votes) > 0.995


@pytest.mark.parametrize(("majority", "minority"), [(24, 6), (59, 3), (10, 6), (2, 2)])
def test_each_set_reads_its_own_share_of_the_majority_and_all_the_minority(majority, minority):
    rows = np.arange(64)
    data = training_set(rows[:, None], rows < minority, mask=rows < minority + majority)
    minibatch = jax.jit(SetSampler.minibatch, static_argnums=(2, 3))
    sampler = jax.jit(SetSampler.of)(KEY, dataclasses.replace(data, bounds=Bounds(1, 1)))
    drawn = np.concatenate([minibatch(sampler, turn, 4, 4) for turn in range(4)])[..., 0].T
    assert set(drawn[4]) == set(range(minority))
    assert set(drawn[:4].ravel()) == set(range(minority, minority + majority))
    assert {len(set(block)) for block in drawn[:4]} == {max(minority, -(-majority // 4))}


@pytest.mark.slow
def test_masked_rows_and_added_columns_change_nothing_under_vmap_in_float64():
    mask = np.arange(2000) % 4 > 0
    x, y = np.full((2000, 8), np.nan), np.ones(2000, bool)
    x[mask], y[mask] = np.pad(X, [(0, 0), (0, 3)]), Y
    method, rates = METHOD.with_params(steps=10), [0.003, 0.01]
    expected = [method.score(method.train(KEY, DATA, learning_rate=r)[0], NEW) for r in rates]
    with jax.enable_x64(), jax.numpy_rank_promotion("raise"):
        data, new = training_set(x, y, mask=mask), np.pad(NEW, [(0, 0), (0, 3)])

        def scores(rate):
            return method.score(method.train(KEY, data, learning_rate=rate)[0], new)

        actual = np.asarray(jax.jit(jax.vmap(scores))(np.array(rates)))
    assert actual.dtype == np.float64
    np.testing.assert_allclose(actual, expected, atol=2e-3)
    assert abs(actual[0] - actual[1]).max() > 0.05


@pytest.mark.parametrize(
    ("change", "params", "status"),
    [
        ({}, {}, Status.OK),
        ({"y": np.zeros_like(Y)}, {}, Status.MISSING_CLASS),
        ({"y": np.ones_like(Y)}, {}, Status.MISSING_CLASS),
        ({"x": np.ones_like(X)}, {}, Status.NO_VARIANCE),
        ({"x": np.where(X > 3, np.inf, X)}, {"steps": 1}, Status.NON_FINITE),
        ({}, {"learning_rate": 1e30, "weight_decay": 0}, Status.NON_FINITE),
    ],
)
def test_status(change, params, status):
    assert METHOD.train(KEY, dataclasses.replace(DATA, **change), **params)[1].status == status


def test_a_row_that_is_not_finite_scores_nan_and_another_width_is_refused():
    model, rows = METHOD.train(KEY, DATA)[0], NEW.copy()
    rows[0, 0], rows[1, 1], rows[2] = np.nan, np.inf, 1e30
    assert np.flatnonzero(np.isnan(METHOD.score(model, rows))).tolist() == [0, 1]
    with pytest.raises(InputError, match="training had"):
        METHOD.score(model, rows[:, :4])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("num_sets", 129, "an integer from 1 to 128"),
        ("max_set_size", None, "an integer from 2"),
        ("steps", 2.5, "an integer from 1"),
        ("within_weight", -1, "zero or more"),
        ("learning_rate", 0, "positive"),
        ("weight_decay", 100, "less than 1 / learning_rate"),
    ],
)
def test_a_bad_parameter_is_refused(name, value, message):
    with pytest.raises(InputError, match=f"{name} must be {message}"):
        METHOD.with_params(**{name: value})
