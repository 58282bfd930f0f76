"""The loss terms against the sums that define them."""

import itertools

import jax
import numpy as np
import pytest

from ucml_jax import deep, ucml

pytestmark = pytest.mark.usefixtures("x64")

N, V, K = 5, 4, 3
FEATURES = np.random.default_rng(0).normal(0, 0.5, (2, N, V, K))
CLASSES = FEATURES.reshape(2, N * V, K)


def test_within_term_of_a_linear_map_is_the_papers_scatter():
    random = np.random.default_rng(1)
    blocks, minority = random.normal(size=(V, N, 2)), random.normal(size=(N, 2))
    maps = random.normal(size=(V, 2, K))
    features = np.stack([blocks @ maps, minority @ maps]).swapaxes(1, 2)
    w, scatter = maps.reshape(-1, K), ucml.within_scatter(ucml.Multiset(blocks, minority))
    expected = np.trace(w.T @ np.asarray(scatter) @ w) / (2 * N * V)
    assert float(jax.jit(deep.within_term)(features)) == pytest.approx(expected)


def test_between_term_weighs_each_class_s_shortfall_by_its_cost():
    gaps = [[np.linalg.norm(y - CLASSES[1 - i].mean(0)) for y in CLASSES[i]] for i in (0, 1)]
    assert np.min(gaps) < 1 < np.max(gaps)
    majority, minority = (np.mean([max(0, 1 - gap) ** 2 for gap in own]) for own in gaps)
    expected = (majority + 7 * minority) / 8
    assert float(jax.jit(deep.between_term)(FEATURES, 7.0)) == pytest.approx(expected)


def test_uncorrelated_term_is_the_squared_mean_correlation_of_pairs_of_sets():
    def product(j, k):
        return sum(
            (y[p, j] - y[:, j].mean(0)) @ (y[p, k] - y[:, k].mean(0))
            for y in FEATURES
            for p in range(N)
        )

    across = np.mean([product(j, k) for j, k in itertools.permutations(range(V), 2)])
    own, term = np.mean([product(j, j) for j in range(V)]), jax.jit(deep.uncorrelated_term)
    assert float(term(FEATURES)) == pytest.approx((across / own) ** 2)
    assert float(term(FEATURES[:, :, :1])) == pytest.approx(0)


def test_gradients_are_finite_when_all_features_are_equal():
    def loss(y):
        return deep.within_term(y) + deep.between_term(y) + deep.uncorrelated_term(y)

    assert np.isfinite(jax.jit(jax.grad(loss))(np.zeros((2, N, V, K), np.float32))).all()
