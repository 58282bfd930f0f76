import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ucml_jax import InputError, hokashyap

pytestmark = pytest.mark.usefixtures("x64")

X = np.array([0.0, 1, 2, 3, 10, 11.5, 12, 20, 21, 22, 23, 30])[:, None]
Y = np.array([0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 0])
# Minority rows among each row's 3 nearest. For 11.5 the third is 3, which ties with 20.
MINORITY_NEIGHBOURS = np.array([0, 0, 0, 0, 1, 0, 2, 3, 3, 3, 3, 3])
H = np.log(3) - 2 / 3 * np.log(2)
ENTROPY = np.where(MINORITY_NEIGHBOURS % 3, H, 0)
BALANCE = np.where(Y, 1, 5 / 7)


def test_entropy_on_hand_worked_neighbourhoods():
    np.testing.assert_allclose(
        hokashyap.entropy_membership(X, Y.tolist(), k=3), (1 - ENTROPY) * BALANCE
    )


def test_binned_entropy_on_hand_worked_neighbourhoods():
    expected = np.where(ENTROPY > 0, 1 - 0.05 * 9, 1)
    np.testing.assert_allclose(hokashyap.binned_entropy_membership(X, Y, k=3), expected)
    # With one neighbour every entropy is 0, which is the first bin.
    np.testing.assert_array_equal(hokashyap.binned_entropy_membership(X, Y, k=1), 1)


def test_class_memberships():
    np.testing.assert_allclose(hokashyap.balanced_membership(Y), BALANCE)
    np.testing.assert_array_equal(hokashyap.uniform_membership(Y, X[:, 0] < 3), X[:, 0] < 3)


def test_distance_memberships():
    x = X[:, 0]
    own = abs(x - np.where(Y, x[Y == 1].mean(), x[Y == 0].mean()))

    def linear(d):
        return 1 - d / (np.where(Y, d[Y == 1].max(), d[Y == 0].max()) + 1e-6)

    np.testing.assert_allclose(hokashyap.fsvm_membership(X, Y), linear(own), atol=1e-12)
    distances = {"own_centre": own, "overall_centre": abs(x - x.mean()), "hyperplane": abs(x - 15)}
    for distance, d in distances.items():
        for decay, f in {"linear": linear(d), "exponential": 2 / (1 + np.exp(0.5 * d))}.items():
            s = hokashyap.fsvm_cil_membership(X, Y, distance=distance, decay=decay, scores=x - 15)
            np.testing.assert_allclose(s, f * BALANCE, atol=1e-12)


@pytest.mark.parametrize("dim", [3, 20])
def test_chunked_search_matches_scipy_and_breaks_ties_by_row(dim):
    x = np.random.default_rng(0).integers(0, 4, size=(401, dim)) + 1e6
    distances = cdist(x, x, "sqeuclidean") + np.diag(np.full(len(x), np.inf))
    expected = np.argsort(distances, kind="stable")[:, :7]
    np.testing.assert_array_equal(hokashyap.nearest_neighbours(x, 7), expected)


@pytest.mark.parametrize("dim", [3, 20])
def test_an_outlier_in_the_first_row_spoils_no_other_row(dim):
    x = np.float32(np.random.default_rng(0).normal(size=(200, dim)))
    x[0, 0] = 9999
    expected = np.argsort(cdist(x, x))[1:, 1:6]
    np.testing.assert_array_equal(hokashyap.nearest_neighbours(x, 5)[1:], expected)


def test_k_shrinks_to_the_rows_that_exist():
    nearest = hokashyap.nearest_neighbours(X[:3], 4)
    np.testing.assert_array_equal(nearest, [[1, 2, -1, -1], [0, 2, -1, -1], [1, 0, -1, -1]])


@pytest.mark.parametrize(
    "membership",
    [
        hokashyap.entropy_membership,
        hokashyap.binned_entropy_membership,
        hokashyap.fsvm_membership,
        hokashyap.fsvm_cil_membership,
    ],
)
def test_masked_rows_get_zero_and_change_nothing(membership):
    x, y = np.r_[[[np.nan], [11.0]], X], np.r_[1, 1, Y]
    actual = membership(x, y, mask=np.arange(14) >= 2)
    np.testing.assert_allclose(actual, np.r_[0, 0, membership(X, Y)], atol=1e-12)


def test_one_search_serves_a_grid_of_k():
    grid = jax.vmap(lambda k: hokashyap.entropy_membership(X, Y, k, max_k=10))
    ks = np.array([1, 3, 10])
    np.testing.assert_allclose(grid(ks), [hokashyap.entropy_membership(X, Y, k) for k in ks])
    searches = [line for line in str(jax.make_jaxpr(grid)(ks)).splitlines() if "top_k" in line]
    assert len(searches) == 1
    assert "i32[12,10]" in searches[0]  # No axis for k.
    with pytest.raises(InputError, match="max_k"):
        jax.vmap(lambda k: hokashyap.entropy_membership(X, Y, k))(ks)
