"""The bounded neighbour search, and fits on rows whose majority has been thinned."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import entr

from ucml_jax import InputError, hokashyap, training_set

pytestmark = pytest.mark.usefixtures("strict")


def exact(x, k):
    return np.argsort(cdist(x, x) + np.diag(np.full(len(x), np.inf)), kind="stable")[:, :k]


def search(x, real):
    """All calls have 700 rows, of which the first `real` count, so that they share a program."""
    return np.asarray(hokashyap.nearest_neighbours(x, 5, np.arange(700) < real, max_candidates=96))


@pytest.fixture
def sheet():
    """Rows of 20 columns that lie in a plane."""
    random = np.random.default_rng(0)
    return np.float32(random.normal(size=(700, 2)) @ random.normal(size=(2, 20)))


def test_up_to_the_bound_the_search_is_exact_with_its_ties():
    x = np.float32(np.random.default_rng(0).integers(0, 3, size=(700, 20)))
    np.testing.assert_array_equal(search(x, 96)[:96], exact(x[:96], 5))


def test_past_the_bound_most_true_neighbours_are_found_in_order(sheet):
    found, truth = search(sheet, 700), exact(sheet, 5)
    assert (found[:, :, None] == truth[:, None, :]).any(1).mean() > 0.75  # By chance, 0.14.
    distances = np.take_along_axis(cdist(sheet, sheet), found, axis=1)
    assert (distances > 0).all()
    assert (np.diff(distances) > -1e-3).all()
    assert all(len(set(row)) == 5 for row in found)


def test_masking_rows_equals_deleting_them(sheet):
    mask = np.random.default_rng(1).permutation(700) < 500
    spoilt = np.where(mask[:, None], sheet, np.float32(np.nan))
    masked = np.asarray(hokashyap.nearest_neighbours(spoilt, 5, mask, max_candidates=96))
    plain = hokashyap.nearest_neighbours(sheet[mask], 5, max_candidates=96)
    np.testing.assert_array_equal(masked[mask], np.flatnonzero(mask)[plain])
    assert (masked[~mask] == -1).all()


def test_too_few_candidates_are_refused(sheet):
    with pytest.raises(InputError, match="an integer above 5"):
        hokashyap.nearest_neighbours(sheet, 5, max_candidates=5)


def test_a_thinned_majority_counts_for_the_rows_that_it_stands_for(sheet):
    x, y = sheet[:200, :3], np.arange(200) < 40
    data = training_set(x, y, weight=np.where(y, 1, 7))
    data = dataclasses.replace(data, thinning=np.float32(7))
    method = hokashyap.method(scaler=None).with_params(balance=0.5)
    problem = jax.jit(lambda data: method.prepare(None, data, method.params))(data)
    near = y[exact(x, 10)].sum(1)
    share = near / (near + 7 * (10 - near))
    expected = (1 - entr(share) - entr(1 - share)) * np.where(y, 1, 7 * (40 / (7 * 160)) ** 0.5)
    np.testing.assert_allclose(problem.membership, expected, rtol=1e-5)
