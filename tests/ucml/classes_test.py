"""UCML on several classes, against the paper's defining sums and SciPy's dense eigensolver."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist

from tests.ucml.angles import assert_same_angles
from ucml_jax import InputError, Status, training_set, ucml

KEY = jax.random.key(0)
COSTS = np.array([[0.0, 1, 4], [2, 0, 0.5], [3, 7, 0]])
PARAMS = ucml.Params(sigma2=5.0, cost=COSTS)
QUERIES = np.random.default_rng(9).normal(size=(40, 5))


def make_blocks(v=7, c=3, m=6, dim=5, spread=0.6):
    random = np.random.default_rng(0)
    return random.normal(size=(v, c, m, dim)) + spread * random.normal(size=(1, c, 1, dim))


def padded(blocks):
    """Adds two masked sets and a masked first row, which hold NaN so that any use of them shows."""
    v, _, m, _ = blocks.shape
    wider = np.pad(blocks, ((0, 2), (0, 0), (1, 0), (0, 0)), constant_values=np.nan)
    return ucml.MulticlassSets(wider, np.arange(m + 1) > 0, np.arange(v + 2) < v)


def defining_sums(blocks, costs, sigma2=5.0):
    """S, D and H by Eq. 1, 4 and 8, with each row lifted into the space of the stacked w."""
    v, c, m, dim = blocks.shape
    lifted = [np.vstack([np.kron(np.eye(v)[j], blocks[j, i]) for j in range(v)]) for i in range(c)]
    means = [rows.mean(0) for rows in lifted]
    s = sum((rows - mean).T @ (rows - mean) for rows, mean in zip(lifted, means, strict=True))
    gaps = {(i, k): means[i] - means[k] for i, k in itertools.permutations(range(c), 2)}
    d = sum(costs[pair] * np.outer(gap, gap) for pair, gap in gaps.items())
    sets = blocks.reshape(v, c * m, dim)
    residuals = [x - np.exp(-cdist(x, x, "sqeuclidean") / (2 * sigma2)) @ x / len(x) for x in sets]
    h = np.zeros((v, dim, v, dim))
    for j, k in itertools.permutations(range(v), 2):
        h[j, :, k] = np.einsum("pa,qb->ab", residuals[j], residuals[k]) / (c * m)
    return s, d, h.reshape(s.shape)


def scipy_solution(blocks, costs, count=None):
    """θ, W [v, dim, count] and the factor by which the costs had to be lowered."""
    (v, _, _, dim), (s, d, h) = blocks.shape, defining_sums(blocks, costs)
    s += 1e-3 * np.trace(s) / len(s) * np.eye(len(s))
    factor, count = min(1, 0.9 / scipy.linalg.eigvalsh(d, s)[-1]), count or v - 1
    values, vectors = scipy.linalg.eigh(-h, s - factor * d)
    return values[::-1][:count], vectors[:, ::-1][:, :count].reshape(v, dim, count), factor


def test_matrices_are_the_defining_sums(x64):
    blocks = make_blocks()
    sets = padded(blocks)
    actual = (
        ucml.within_scatter(sets),
        ucml.between_scatter(sets, COSTS),
        ucml.uncorrelated_matrix(sets, 5.0),
    )
    for matrix, expected in zip(actual, defining_sums(blocks, COSTS), strict=True):
        np.testing.assert_allclose(matrix, np.pad(expected, (0, 10)), atol=1e-10)


def test_default_costs_are_the_ratios_of_the_class_sizes(x64):
    blocks = make_blocks()
    sets = padded(blocks)._replace(class_sizes=np.array([16, 41, 6]))
    expected = defining_sums(blocks, np.array([[0, 3, 1], [1, 0, 1], [3, 7, 0]]))[1]
    np.testing.assert_allclose(ucml.between_scatter(sets, None)[:35, :35], expected, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "status"), [(1, Status.OK), (1e4, Status.COST_CAPPED)])
def test_fast_solver_and_scores_match_scipy(x64, scale, status):
    blocks = make_blocks()
    model, info = ucml.fit(padded(blocks), PARAMS._replace(cost=scale * COSTS))
    _, expected, factor = scipy_solution(blocks, scale * COSTS)
    assert int(info.status) == status
    assert float(info.total_cost) == pytest.approx(factor * scale * COSTS.sum())
    assert_same_angles(model.projections[:7], expected)

    pairs = zip(blocks.reshape(7, 18, 5), expected, strict=True)
    cosines = np.array([cdist(QUERIES @ w, x @ w, "cosine") for x, w in pairs])
    d = np.sqrt(2 * cosines.reshape(7, 40, 3, 6).min(-1))
    votes, soft = np.eye(3)[d.argmin(-1)], 1 / d / (1 / d).sum(-1, keepdims=True)
    np.testing.assert_allclose(ucml.vote_share(model, QUERIES), votes.mean(0), atol=1e-12)
    np.testing.assert_allclose(ucml.soft_score(model, QUERIES), soft.mean(0), atol=1e-6)


# Γ is singular, with fewer components than directions; then the dual system; then large sets.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "dtype", "tolerance"),
    [
        ((11, 10, 3, 12), np.float32, 1e-3),
        ((6, 4, 2, 11), np.float64, 1e-9),
        ((5, 3, 40, 2), np.float64, 1e-9),
    ],
)
def test_fast_solver_matches_scipy_at_other_shapes(x64, shape, dtype, tolerance):
    blocks, costs = make_blocks(*shape), np.random.default_rng(1).random((shape[1],) * 2)
    model, _ = ucml.fit(ucml.MulticlassSets(blocks.astype(dtype)), PARAMS._replace(cost=costs))
    assert model.projections.dtype == dtype
    assert_same_angles(model.projections, scipy_solution(blocks, costs)[1], tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "count"), [("fast", 5), ("dense", None)])
def test_components_match_scipy(x64, solver, count):
    blocks = make_blocks()
    values, vectors, _ = scipy_solution(blocks, COSTS, count)
    model, info = ucml.fit(padded(blocks), PARAMS, n_components=count, solver=solver)
    np.testing.assert_allclose(info.eigenvalues[: len(values)], values, rtol=1e-9)
    assert_same_angles(model.projections[:7], vectors)


def test_without_costs_and_constraint_it_is_the_eigenvectors_of_d_minus_s(x64):
    s, d, _ = defining_sums(make_blocks(), np.ones((3, 3)))
    model, _ = ucml.fit(padded(make_blocks()), PARAMS, ablation="noboth")
    assert_same_angles(model.projections[:7], np.linalg.eigh(d - s)[1][:, -5:].reshape(7, 5, 5))


def test_no_more_sets_than_classes_are_projected_alone(x64):
    blocks = make_blocks()
    model, info = ucml.fit(padded(blocks)._replace(set_mask=np.arange(9) < 3), PARAMS)
    assert int(info.status) == Status.FEW_SETS
    x = blocks[2].reshape(18, 5)
    r = (1 - np.exp(-cdist(x, x, "sqeuclidean") / 10).mean(1)) @ x
    directions = np.c_[r / 18, blocks[2].mean(1).T]
    expected = np.linalg.solve(x.T @ x + info.ridge * np.eye(5), directions)
    np.testing.assert_allclose(model.projections[2], expected)


def test_ties_go_to_the_lowest_label_and_share_the_soft_score(strict):
    blocks = np.float32([[[[0, 1]], [[1, 0]], [[2, 0]]]])
    model = ucml.build_model(ucml.MulticlassSets(blocks), np.eye(2, dtype=np.float32)[None])
    x = np.float32([[3, 0], [np.nan, 0]])
    np.testing.assert_array_equal(ucml.vote_share(model, x), [[0, 1, 0], [np.nan] * 3])
    np.testing.assert_array_equal(ucml.soft_score(model, x), [[0, 0.5, 0.5], [np.nan] * 3])


@pytest.mark.slow
def test_two_classes_give_the_two_class_results(x64, make_sets):
    two = make_sets(dim=5)
    blocks = np.stack(np.broadcast_arrays(two.blocks, two.minority), axis=1)
    several = ucml.MulticlassSets(blocks, class_sizes=np.array([42, 7]))
    expected, actual = (ucml.fit(sets, ucml.Params(5.0))[0] for sets in (two, several))
    for score in (ucml.vote_share, ucml.soft_score):
        share = score(expected, QUERIES)
        np.testing.assert_allclose(score(actual, QUERIES), np.c_[1 - share, share], atol=1e-9)


@pytest.mark.slow
def test_gradient_by_the_costs_matches_finite_differences(x64):
    sets = padded(make_blocks(v=4))  # Three components, so Γ is singular.

    @jax.jit
    @jax.value_and_grad
    def loss(costs):
        model, _ = ucml.fit(sets, PARAMS._replace(cost=costs))
        return jnp.mean(ucml.soft_score(model, QUERIES)[:, 0] ** 2)

    step = np.zeros((3, 3))
    for costs in (COSTS, 100 * COSTS):  # The second is capped.
        step[2, 1] = 1e-4 * costs[2, 1]
        expected = (loss(costs + step)[0] - loss(costs - step)[0]) / (2 * step.sum())
        assert abs(expected) > 1e-9
        assert float(loss(costs)[1][2, 1]) == pytest.approx(float(expected), rel=1e-3)


def test_bad_costs_and_a_missing_class_are_reported(x64):
    sets = padded(make_blocks())
    assert int(ucml.fit(sets, PARAMS._replace(cost=COSTS - 0.7))[1].status) == Status.INVALID_INPUT
    empty = sets._replace(row_mask=sets.row_mask & False)
    assert int(ucml.fit(empty, PARAMS)[1].status) == Status.MISSING_CLASS
    with pytest.raises(InputError, match="3 classes must be 3 × 3"):
        ucml.fit(sets, PARAMS._replace(cost=np.ones((2, 2))))
    for matrix in (-COSTS, COSTS[:2]):
        with pytest.raises(InputError, match="square matrix with no negative cost"):
            ucml.method(multiclass=True).with_params(cost_matrix=matrix)


def numbered(sizes=(9, 26, 5)):
    """Shuffled labels, and rows that hold their own index."""
    y = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    return np.arange(len(y), dtype=np.float32)[:, None], y


def test_each_class_cycles_through_its_rows(strict):
    x, y = numbered()
    sets = ucml.multiclass_sets_of(KEY, training_set(x, y))
    index = np.asarray(sets.blocks, int)[..., 0]
    assert index.shape == (5, 3, 5)
    assert sets.class_sizes.tolist() == [9, 26, 5]
    for label, uses in enumerate(([2] * 2 + [3] * 7, [1] * 25, [5] * 5)):
        assert (y[index[:, label]] == label).all()
        assert sorted(np.unique(index[:, label], return_counts=True)[1]) == uses
    assert all(len(set(block)) == 5 for block in index.reshape(-1, 5))


def test_masking_gives_the_sets_of_deleting_and_limits_hold():
    (x, y), kept = numbered(), np.arange(40) % 7 > 0
    deleted = ucml.multiclass_sets_of(KEY, training_set(x[kept], y[kept]))
    masked = ucml.multiclass_sets_of(KEY, training_set(x, y, mask=kept, bucket=True))
    real = masked.blocks[masked.set_mask][:, :, masked.row_mask]
    np.testing.assert_array_equal(real, deleted.blocks)

    data = training_set(x, y)
    small = ucml.multiclass_sets_of(KEY, data, max_set_size=7)
    assert (small.blocks.shape[2], small.set_mask.sum()) == (2, 13)
    assert not ucml.multiclass_sets_of(KEY, training_set(x, y, mask=y != 0)).set_mask.any()
    with pytest.raises(InputError, match="max_set_size must be None or an integer from 3"):
        ucml.multiclass_sets_of(KEY, data, max_set_size=2)
    with pytest.raises(InputError, match="use multiclass_sets_of"):
        ucml.sets_of(KEY, data)


def blobs(sizes):
    y = numbered(sizes)[1]
    return np.random.default_rng(1).normal(size=(len(y), 3)) + 2 * np.eye(3)[y], y


@pytest.mark.slow
def test_record_takes_its_costs_from_a_matrix_or_the_class_sizes(x64):
    (x, y), record = blobs((30, 100, 10)), ucml.method(multiclass=True, scaler=None)
    data, sigma2 = training_set(x, y), 2 * ucml.mean_square_distance(x)
    doubled_misses = np.array([[0, 6, 1], [1, 0, 1], [6, 20, 0]])
    cases = [({"cost_scale": 2}, doubled_misses), ({"cost_matrix": COSTS}, COSTS)]
    for values, costs in [*cases, ({"cost_matrix": [[1]]}, np.ones((3, 3)))]:
        expected, _ = ucml.fit(ucml.multiclass_sets_of(KEY, data), ucml.Params(sigma2, costs))
        actual, _ = record.train(KEY, data, **values)
        assert_same_angles(actual.projections, expected.projections)
    assert (record.score(actual, x).argmax(1) == y).mean() > 0.7


@pytest.mark.slow
def test_record_gives_two_classes_the_two_class_scores(x64):
    x, y = blobs((60, 10))
    records = ucml.method(soft=True), ucml.method(soft=True, multiclass=True)
    share, both = (r.score(r.train(KEY, training_set(x, y))[0], x + 0.1) for r in records)
    np.testing.assert_allclose(both, np.c_[1 - share, share], atol=1e-9)
