"""S, D and H against the sums that define them in the paper."""

import itertools

import numpy as np
import pytest

from ucml_jax import ucml

pytestmark = pytest.mark.usefixtures("x64")


def lifted(sets):
    """Each class's rows in the space of the stacked w, so that y = wᵀ(lifted row)."""
    v = len(sets.blocks)
    return [
        np.concatenate([np.kron(np.eye(v)[j], rows(j)) for j in range(v)])
        for rows in (lambda j: sets.blocks[j], lambda j: sets.minority)
    ]


def test_within_scatter_is_equation_1(make_sets):
    sets = make_sets()
    expected = sum(np.outer(y - ys.mean(0), y - ys.mean(0)) for ys in lifted(sets) for y in ys)
    np.testing.assert_allclose(ucml.within_scatter(sets), expected, atol=1e-12)


def test_between_scatter_is_equation_4(make_sets):
    sets, costs = make_sets(), {(0, 1): 2.0, (1, 0): 9.0}
    means = [ys.mean(0) for ys in lifted(sets)]
    gaps = {pair: means[pair[0]] - means[pair[1]] for pair in costs}
    expected = sum(costs[pair] * np.outer(gap, gap) for pair, gap in gaps.items())
    np.testing.assert_allclose(ucml.between_scatter(sets, 9.0, 2.0), expected, atol=1e-12)
    np.testing.assert_allclose(ucml.between_scatter(sets, 10.0), expected, atol=1e-12)


# The second is wide enough to take distances from a product. The others take several chunks, with
# the sets side by side and in turn.
@pytest.mark.parametrize("shape", [(6, 7, 4), (3, 4, 20), (5, 91, 2), (2, 191, 2)])
def test_uncorrelated_matrix_is_equation_8(make_sets, shape):
    sets, sigma2 = make_sets(*shape), 3.0
    v, m, dim = shape
    residuals = []
    for block in sets.blocks:
        x = np.concatenate([block, sets.minority])
        alpha = np.exp(-((x[:, None] - x[None]) ** 2).sum(-1) / (2 * sigma2))
        residuals.append(x - alpha @ x / (2 * m))
    expected = np.zeros((v, dim, v, dim))
    for j, k in itertools.permutations(range(v), 2):
        expected[j, :, k] = np.einsum("pa,qb->ab", residuals[j], residuals[k]) / (2 * m)
    actual = ucml.uncorrelated_matrix(sets, sigma2)
    np.testing.assert_allclose(actual, expected.reshape(v * dim, -1), atol=1e-10)


@pytest.mark.parametrize(
    ("matrix", "arguments"),
    [(ucml.within_scatter, ()), (ucml.between_scatter, (5.0,)), (ucml.uncorrelated_matrix, (3.0,))],
)
def test_padding_only_adds_zero_rows_and_columns(make_sets, padded, matrix, arguments):
    sets = make_sets()
    expected = np.pad(matrix(sets, *arguments), (0, 8))
    np.testing.assert_allclose(matrix(padded(sets), *arguments), expected, atol=1e-12)


def test_padding_changes_nothing_in_large_sets(make_sets, padded):
    sets = make_sets(2, 191, 2)
    expected = np.pad(ucml.uncorrelated_matrix(sets, 3.0), (0, 4))
    np.testing.assert_allclose(ucml.uncorrelated_matrix(padded(sets), 3.0), expected, atol=1e-10)


def test_mean_square_distance_is_the_mean_over_pairs():
    x = np.random.default_rng(0).normal(3, 2, size=(9, 3))
    expected = ((x[:6, None] - x[None, :6]) ** 2).sum(-1).mean()
    assert float(ucml.mean_square_distance(x, np.arange(9) < 6)) == pytest.approx(expected)
