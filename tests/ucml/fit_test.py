import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist

from tests.ucml.angles import assert_same_angles
from ucml_jax import InputError, Status, data, splits, training_set, ucml

PARAMS = ucml.Params(sigma2=5.0, cost=6.0)
QUERIES = np.random.default_rng(9).normal(0.5, size=(50, 4))


def matrices(sets, params, total_cost):
    s = np.asarray(ucml.within_scatter(sets))
    d = np.asarray(ucml.between_scatter(sets, total_cost - 1))
    ridge = max(params.ridge * np.trace(s) / len(s), params.ridge_floor)
    return s, d, np.asarray(ucml.uncorrelated_matrix(sets, params.sigma2)), ridge


def scipy_solution(sets, params, total_cost, count=None):
    v, _, dim = sets.blocks.shape
    s, d, h, ridge = matrices(sets, params, total_cost)
    values, vectors = scipy.linalg.eigh(-h, s - d + ridge * np.eye(len(s)))
    count = count or v - 1
    return values[::-1][:count], vectors[:, ::-1][:, :count].reshape(v, dim, count)


def cosine_scores(sets, projections, x, constant=False):
    """The vote share and the soft score, from SciPy's cosine distances."""
    votes, soft = [], []
    for block, w in zip(sets.blocks, projections, strict=True):
        known, queries = np.concatenate([block, sets.minority]) @ w, x @ w
        if constant:
            size = np.sqrt((known**2).sum(1).mean())
            known, queries = (np.c_[z, np.full(len(z), size)] for z in (known, queries))
        d0, d1 = np.sqrt(2 * cdist(queries, known, "cosine").reshape(len(x), 2, -1).min(-1)).T
        votes.append(d1 < d0)
        soft.append(d0 / (d0 + d1))
    return np.mean(votes, 0), np.mean(soft, 0)


# Rank-two Γ; the dual system; the LAPACK route, with two passes in the neighbour search.
@pytest.mark.slow
@pytest.mark.parametrize("shape", [(6, 7, 4), (3, 7, 4), (5, 3, 9), (4, 19, 26)])
def test_fast_solver_matches_scipy(x64, make_sets, shape):
    sets = make_sets(*shape)
    x = np.random.default_rng(1).normal(0.5, size=(50, shape[-1]))
    for sigma2 in (0.5, 5.0, 5e3):
        params = PARAMS._replace(sigma2=sigma2)
        model, info = ucml.fit(sets, params)
        _, expected = scipy_solution(sets, params, float(info.total_cost))
        assert_same_angles(model.projections, expected)
    votes, soft = cosine_scores(sets, expected, x)
    np.testing.assert_allclose(ucml.vote_share(model, x), votes, atol=1e-12)
    np.testing.assert_allclose(ucml.soft_score(model, x), soft, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "count"), [("fast", 2), ("fast", 4), ("dense", None)])
def test_components_match_scipy_with_and_without_padding(x64, make_sets, padded, solver, count):
    sets = make_sets()
    values, vectors = scipy_solution(sets, PARAMS, 7.0, count)
    model, info = ucml.fit(padded(sets), PARAMS, n_components=count, solver=solver)
    np.testing.assert_allclose(info.eigenvalues[: len(values)], values, rtol=1e-9)
    assert not np.any(info.eigenvalues[len(values) :])
    assert_same_angles(model.projections[:6], vectors)


def test_dense_solver_takes_any_matrices(x64):
    a, b, c = np.random.default_rng(0).normal(size=(3, 8, 8))
    s, d, h = a @ a.T + 5 * np.eye(8), 0.01 * b @ b.T, c + c.T
    values, vectors, status = ucml.solve_dense(s, d, h, 0.3)
    definite = s - d + 0.3 * np.eye(8)
    assert int(status) == Status.OK
    np.testing.assert_allclose(values, scipy.linalg.eigvalsh(-h, definite)[::-1])
    np.testing.assert_allclose(-h @ vectors, definite @ np.multiply(vectors, values[None]))
    _, vectors, status = ucml.solve_dense(d, s, h, 0.3)
    assert int(status) == Status.INDEFINITE
    assert not np.any(vectors)


def test_cost_is_capped_where_the_eigenvalues_would_not_be_real(x64, make_sets):
    sets = make_sets()
    _, info = ucml.fit(sets, PARAMS._replace(cost=1e6))
    s, d, _, ridge = matrices(sets, PARAMS, float(info.total_cost))
    assert int(info.status) == Status.COST_CAPPED
    assert scipy.linalg.eigvalsh(d, s + ridge * np.eye(len(s))).max() == pytest.approx(0.9)


def test_nocost_sets_both_costs_to_one(x64, make_sets):
    model, _ = ucml.fit(make_sets(), PARAMS, ablation="nocost")
    assert_same_angles(model.projections, scipy_solution(make_sets(), PARAMS, 2.0)[1])


@pytest.mark.parametrize(("ablation", "total_cost"), [("nowei", 7.0), ("noboth", 2.0)])
def test_unconstrained_ablations_skip_flat_directions(x64, make_sets, padded, ablation, total_cost):
    sets = make_sets()
    sets.blocks[0, :, 3] = sets.minority[:, 3] = 0.2
    s, d, _, _ = matrices(sets, PARAMS, total_cost)
    varying = np.arange(24) != 3
    expected = np.zeros((24, 4))
    expected[varying] = np.linalg.eigh((d - s)[varying][:, varying])[1][:, -4:]
    model, _ = ucml.fit(padded(sets), PARAMS, ablation=ablation)
    assert_same_angles(model.projections[:6], expected.reshape(6, 4, 4))


def test_safeguards_match_their_definitions(x64, make_sets):
    sets, params = make_sets(), PARAMS._replace(ridge_floor=1.0, constant_coordinate=1.0)
    model, info = ucml.fit(sets, params)
    _, soft = cosine_scores(sets, scipy_solution(sets, params, 7.0)[1], QUERIES, constant=True)
    assert float(info.ridge) == 1
    np.testing.assert_allclose(ucml.soft_score(model, QUERIES), soft, atol=1e-6)


@pytest.mark.parametrize("v", [1, 2])
def test_few_sets_are_projected_alone(x64, make_sets, padded, v):
    sets = make_sets(v)
    model, info = ucml.fit(padded(sets, extra_sets=8 - v), PARAMS)
    assert int(info.status) == Status.FEW_SETS
    for block, actual in zip(sets.blocks, model.projections, strict=False):
        x = np.concatenate([block, sets.minority])
        r = (1 - np.exp(-cdist(x, x, "sqeuclidean") / 10).mean(1)) @ x
        f = np.stack([r / 14, block.mean(0), sets.minority.mean(0)], 1)
        np.testing.assert_allclose(actual, np.linalg.solve(x.T @ x + info.ridge * np.eye(4), f))


def test_padded_equals_unpadded(x64, make_sets, padded):
    plain, masked = (ucml.fit(sets, PARAMS)[0] for sets in (make_sets(), padded(make_sets())))
    for score in (ucml.vote_share, ucml.soft_score):
        np.testing.assert_allclose(score(masked, QUERIES), score(plain, QUERIES), atol=1e-9)
    features = np.einsum("nd,vdk->nvk", QUERIES, plain.projections)
    expected = np.pad(features, ((0, 0), (0, 2), (0, 0)))
    np.testing.assert_allclose(ucml.project(masked, QUERIES), expected, atol=1e-9)


@pytest.mark.slow
def test_vmap_equals_a_loop_and_new_values_do_not_retrace(x64, make_sets):
    traces = []

    @jax.jit
    def scores(sets, params):
        traces.append(1)
        return ucml.soft_score(ucml.fit(sets, params)[0], QUERIES)

    cases = [(make_sets(seed=i), ucml.Params(2.0**i, 3.0 + i, 10.0**-i)) for i in range(3)]
    looped = [scores(*case) for case in cases]
    assert len(traces) == 1
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *cases)
    np.testing.assert_allclose(jax.vmap(scores)(*stacked), looped, atol=1e-9)


def test_ties(strict):
    blocks = np.float32([[[1, 0], [0, 1]], [[-1, 0], [0, 1]]])
    sets = ucml.Multiset(blocks, np.float32([[2, 0], [0, -1]]))
    model = ucml.build_model(sets, np.tile(np.eye(2, dtype=np.float32), (2, 1, 1)))
    x = np.float32([[3, 0], [0, 0], [0, -1], [np.nan, 0]])
    # The first row ties in one set and is minority in the other; the second has no angle.
    np.testing.assert_array_equal(ucml.vote_share(model, x), [0.5, 0, 1, np.nan])
    np.testing.assert_array_equal(ucml.soft_score(model, x), [0.75, 0.5, 1, np.nan])


def test_a_row_in_both_classes_is_a_tie_in_float32(strict, make_sets):
    sets = jax.tree.map(np.float32, make_sets())
    sets.blocks[:, 2] = sets.minority[5]
    model, _ = ucml.fit(sets, PARAMS)
    x = np.float32(np.r_[sets.minority[5:6], QUERIES[1:]])
    assert ucml.soft_score(model, x).dtype == np.float32
    assert (float(ucml.vote_share(model, x)[0]), float(ucml.soft_score(model, x)[0])) == (0, 0.5)


@pytest.mark.parametrize(
    ("spoil", "status"),
    [
        (lambda s: s._replace(blocks=s.blocks * 0 + 1, minority=s.minority * 0 + 1), "no_variance"),
        (lambda s: s._replace(blocks=s.blocks * 0, minority=s.minority * 0), "no_variance"),
        (lambda s: s._replace(minority=s.minority * np.inf), "non_finite"),
        (lambda s: s._replace(row_mask=s.row_mask & False), "missing_class"),
    ],
)
def test_failure_is_a_status_and_not_nan(x64, make_sets, padded, spoil, status):
    model, info = ucml.fit(spoil(padded(make_sets())), PARAMS)
    assert Status(int(info.status)).label == status
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((model, info)))
    np.testing.assert_array_equal(ucml.soft_score(model, QUERIES), 0.5)


def test_degenerate_but_usable_data_gives_finite_models(strict, make_sets):
    sets = jax.tree.map(np.float32, make_sets())
    mirrored = sets._replace(blocks=sets.blocks.copy())
    mirrored.blocks[0] = -sets.minority  # r_0 is zero.
    collinear = jax.tree.map(lambda a: a[..., [0, 0, 1, 1]], sets)
    cases = [(mirrored, PARAMS), (collinear, PARAMS._replace(ridge=0.0))]
    cases += [(sets, PARAMS._replace(sigma2=sigma2)) for sigma2 in (1e-20, 1e30)]
    for case in cases:
        model, info = ucml.fit(*case)
        assert int(info.status) == Status.OK
        scores = np.asarray(ucml.soft_score(model, np.float32(QUERIES)))
        assert np.corrcoef(scores, QUERIES.sum(1))[0, 1] > 0.3


@pytest.mark.slow
@pytest.mark.parametrize(("v", "count"), [(3, None), (6, None), (6, 4)])
def test_gradient_matches_finite_differences_with_padding_and_duplicates(
    x64, make_sets, padded, v, count
):
    sets = make_sets(v)
    sets.blocks[:, 0] = sets.blocks[:, 1] = sets.minority[0]
    x = np.r_[sets.minority[:2], sets.blocks[0, 3:5], np.zeros((1, 4)), QUERIES[5:]]

    @jax.jit
    @jax.value_and_grad
    def loss(numbers):
        model, _ = ucml.fit(
            padded(sets, extra_sets=8 - v), ucml.Params(*numbers), n_components=count
        )
        return jnp.mean(ucml.soft_score(model, x) ** 2)

    point = np.array([5.0, 4.0, 0.1])
    steps = 1e-6 * np.diag(point)
    expected = [(loss(point + h)[0] - loss(point - h)[0]) / (2 * h.sum()) for h in steps]
    assert min(map(abs, expected)) > 1e-7
    np.testing.assert_allclose(loss(point)[1], expected, rtol=1e-3)


@pytest.mark.slow
def test_float32_labels_agree_with_float64_on_pageblock():
    pageblock = data.load("pageblock")
    train, test = (mask[0] for mask in splits.stratified(pageblock.y, 1))
    x = data.Encoder.fit(pageblock.features[train]).transform(pageblock.features)
    method, labels = ucml.method(), []
    for dtype in (np.float32, np.float64):
        with jax.enable_x64(dtype == np.float64):
            rows = training_set(x[train], pageblock.y[train])
            scores = jax.jit(method.score)(method.train(jax.random.key(0), rows)[0], x[test])
        assert scores.dtype == dtype
        labels.append(np.asarray(scores) >= 0.5)
    assert 0.05 < labels[1].mean() < 0.5
    assert (labels[0] == labels[1]).mean() >= 0.999


@pytest.mark.parametrize("option", [{"solver": "qr"}, {"ablation": "no"}, {"n_components": 0}])
def test_bad_options_are_refused(make_sets, option):
    with pytest.raises(InputError, match=next(iter(option))):
        ucml.fit(make_sets(), PARAMS, **option)
