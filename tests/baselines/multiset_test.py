import jax
import numpy as np
import pytest
from scipy.linalg import block_diag, eigh
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from ucml_jax import InputError, Status, training_set, ucml
from ucml_jax.baselines import BASELINES

KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64():
        yield


@pytest.fixture
def problem(blobs):
    """Standardised rows, new rows, and UCML's five sets [5, 18, 4] of them, majority first."""
    x, y = blobs(45, 9, dim=4, gap=1.5)
    x = (x - x.mean(0)) / x.std(0)
    sets = ucml.partition(KEY, x[y == 0], x[y == 1])
    rows = np.array([np.vstack([block, sets.minority]) for block in sets.blocks])
    return x, y, blobs(100, 100, dim=4)[0], rows, np.asarray(ucml.within_scatter(sets))


def scores(name, x, y, new, **params):
    """Scores after training on rows padded to a bucket, which must change nothing."""
    method = BASELINES[name].build()
    model, info = method.train(KEY, training_set(x, y, bucket=True), **params)
    assert info.status == Status.OK
    return jax.jit(method.score)(model, new)


def vote(rows, projections, new, metric):
    nearest = [
        cdist(new @ w, own @ w, metric).argmin(axis=1)
        for own, w in zip(rows, projections.reshape(5, 4, -1), strict=True)
    ]
    return (np.array(nearest) >= 9).mean(axis=0)


def test_mvda_is_lda_on_rows_padded_into_their_sets_block(problem):
    x, y, new, rows, _ = problem
    lda = LinearDiscriminantAnalysis().fit(block_diag(*rows), np.tile(np.repeat([0, 1], 9), 5))
    expected = vote(rows, lda.coef_, new, "euclidean")
    np.testing.assert_allclose(scores("mvda", x, y, new, ridge=0), expected, atol=1e-12)


def test_mvda_with_a_ridge_solves_the_dense_eigenproblem(problem):
    x, y, new, rows, within = problem
    gap = (rows[:, :9].mean(1) - rows[:, 9:].mean(1)).ravel()
    vectors = eigh(np.outer(gap, gap), within + 0.3 * np.trace(within) / 20 * np.eye(20))[1]
    expected = vote(rows, vectors[:, -1], new, "euclidean")
    np.testing.assert_allclose(scores("mvda", x, y, new, ridge=0.3), expected, atol=1e-12)


@pytest.mark.parametrize(("share", "count"), [(1.0, 4), (0.75, 3), (0.1, 2)])
def test_mcca_solves_the_dense_maxvar_problem(share, count, problem):
    x, y, new, rows, within = problem
    centred = rows - rows.mean(axis=1, keepdims=True)
    side_by_side = np.hstack(centred)
    own = block_diag(*(centred.mT @ centred)) + 0.1 * np.trace(within) / 20 * np.eye(20)
    vectors = eigh(side_by_side.T @ side_by_side, own)[1]
    expected = vote(rows, vectors[:, -count:], new, "cosine")
    found = scores("mcca", x, y, new, ridge=0.1, component_share=share)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("name", ["mcca", "mvda"])
def test_unusable_data_and_settings_are_reported(name, problem):
    x, y = problem[:2]
    method = BASELINES[name].build()
    _, info = method.train(KEY, training_set(np.ones_like(x), y, bucket=True))
    assert info.status == Status.NO_VARIANCE
    with pytest.raises(InputError, match="ridge"):
        method.with_params(ridge=-1)
