"""Similarities and partitions of the user's own, and the dense route from public parts."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist

from tests.ucml.angles import assert_same_angles
from ucml_jax import InputError, Status, data, splits, study, sweep, training_set, ucml

KEY = jax.random.key(0)
Y = np.arange(90) % 9 == 0
X = np.random.default_rng(0).normal(size=(90, 3)) + Y[:, None]
TRACES = []


def student_t(squared_distances, sigma2, *, dof=3.0):
    TRACES.append("similarity")
    return (1 + squared_distances / (dof * sigma2)) ** (-(dof + 1) / 2)


def along(key, x, y, mask, *, column=0, tilt=0.0):
    TRACES.append("partition")
    return x[:, column] + tilt * x[:, 1]


# Small sets go side by side, and large ones in turn. The last α is above 1, so 1 - α is negative.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("m", "similarity"), [(5, student_t), (97, student_t), (5, lambda d, s: 1 + d / s)]
)
def test_both_solvers_take_their_weights_from_the_similarity(x64, make_sets, padded, m, similarity):
    sets = make_sets(v=4, m=m, shift=0.3)
    rows = [np.r_[block, sets.minority] for block in sets.blocks]
    r = [x.sum(0) - similarity(cdist(x, x, "sqeuclidean"), 5.0).mean(1) @ x for x in rows]
    h = (np.outer(r, r) - scipy.linalg.block_diag(*map(np.outer, r, r))) / (2 * m)
    actual = ucml.uncorrelated_matrix(padded(sets), 5.0, similarity=similarity)
    np.testing.assert_allclose(actual, np.pad(h, (0, 8)), atol=1e-10)

    s, d = np.asarray(ucml.within_scatter(sets)), np.asarray(ucml.between_scatter(sets, 4.0))
    vectors = scipy.linalg.eigh(-h, s - d + 1e-3 * np.trace(s) / 16 * np.eye(16))[1][:, -3:]
    for solver in ("fast", "dense") if m == 5 else ("fast",):
        model, _ = ucml.fit(padded(sets), ucml.Params(5.0), solver=solver, similarity=similarity)
        assert_same_angles(model.projections[:4], vectors.reshape(4, 4, 3))


@pytest.mark.slow
def test_a_similaritys_parameter_can_be_mapped_and_differentiated(x64, make_sets):
    def loss(dof):
        similarity = functools.partial(student_t, dof=dof)
        model, _ = ucml.fit(make_sets(dim=3), ucml.Params(1.0), similarity=similarity)
        return jnp.mean(ucml.soft_score(model, X) ** 2)

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(loss)))(np.array([1.9999, 2, 2.0001]))
    assert abs(slopes[1]) > 1e-7
    assert float(slopes[1]) == pytest.approx(float(values[2] - values[0]) / 2e-4, rel=1e-3)


def test_a_partition_sorts_the_majority_and_leaves_ties_shuffled():
    x = np.where(np.arange(90)[:, None] < 81, X, np.nan)
    rows = training_set(x, Y, mask=np.arange(90) < 81)
    sets = ucml.sets_of(KEY, rows, partition=along)
    np.testing.assert_allclose(sets.blocks[..., 0].ravel(), np.sort(X[:81][~Y[:81], 0]), rtol=1e-6)
    for tie in (0.0, np.inf, np.nan):  # No value may put a real row behind the padding.
        tied = ucml.sets_of(KEY, rows, partition=lambda key, x, *_, a=tie: jnp.full(len(x), a))
        np.testing.assert_array_equal(tied.blocks, ucml.sets_of(KEY, rows).blocks)


def test_a_partition_sorts_each_of_several_classes():
    y = np.repeat([0, 1, 2], [20, 60, 10])
    blocks = ucml.multiclass_sets_of(KEY, training_set(X, y), partition=along).blocks
    for label in range(3):
        expected = np.resize(np.sort(X[y == label, 0]), 60)
        np.testing.assert_allclose(blocks[:, label, :, 0].ravel(), expected, rtol=1e-6)


def test_hardness_is_the_distance_to_the_other_class(x64):
    mask = np.arange(90) >= 20
    squares = cdist(X, X[mask], "sqeuclidean")
    expected = np.where(Y[:, None] != Y[mask], squares, np.inf).min(1)
    np.testing.assert_allclose(jax.jit(ucml.hardness_ordered)(KEY, X, Y, mask), expected)


@pytest.mark.slow
def test_stratified_blocks_hold_each_cluster_in_proportion(strict):
    x = np.float32(0.1 * X)
    x[np.flatnonzero(~Y)[:24], 0] += 10  # 30% of the majority
    stratified = functools.partial(ucml.cluster_stratified, num_clusters=2)
    sets = ucml.sets_of(KEY, training_set(x, Y), partition=stratified)
    assert (np.asarray(sets.blocks)[..., 0] > 5).sum(1).tolist() == [3] * 8


@pytest.mark.parametrize("partition", [ucml.cluster_stratified, ucml.hardness_ordered])
def test_our_partitions_ignore_masked_rows(x64, partition):
    kept, function = np.arange(90) % 4 > 0, jax.jit(partition)
    masked = function(KEY, np.where(kept[:, None], X, np.nan), Y, kept)
    np.testing.assert_allclose(
        np.asarray(masked)[kept], function(KEY, X[kept], Y[kept], kept[kept])
    )


@pytest.mark.slow
def test_their_parameters_are_swept_and_the_record_compiles_once(x64):
    def run(**grid):
        record = ucml.method(soft=True, scaler=None, similarity=student_t, partition=along)
        record = record.with_params(column=2)
        return sweep.run(record, KEY, X, Y, halves, grid, metrics=(), keep_scores=True).scores

    halves = splits.stratified(Y, 1)
    run(dof=[5, 6], tilt=[-1, 1])
    TRACES.clear()
    scores = run(dof=[1, 9], tilt=[1, -1])
    assert not TRACES

    train, test = halves.train[0], halves.test[0]
    order = functools.partial(along, column=2, tilt=-1)
    sets = ucml.sets_of(KEY, training_set(X[train], Y[train]), partition=order)
    params = ucml.Params(2 * ucml.mean_square_distance(X[train]), None, 1e-3, 1, 1, 1)
    model, _ = ucml.fit(sets, params, similarity=functools.partial(student_t, dof=9))
    np.testing.assert_allclose(scores[0, 1, 1, test], ucml.soft_score(model, X[test]), atol=1e-9)
    for other in (scores[0, 0, 1], scores[0, 1, 0]):
        assert np.nanmax(abs(other - scores[0, 1, 1])) > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("role", "source"),
    [
        ("similarity", "lambda d, sigma2: 1 / (1 + d / sigma2) ** {}"),
        ("partition", "lambda key, x, y, mask: x[:, {}]"),
    ],
)
def test_the_store_serves_the_same_function_and_not_an_edited_one(tmp_path, role, source):
    trial = study.Protocol(num_splits=1).trial(data.load("glass4"))
    first, again, edited = (eval(source.format(n), {"__name__": "__main__"}) for n in (1, 1, 2))

    def run(function):
        contender = study.Contender("mine", ucml.method(soft=True, **{role: function}))
        return study.evaluate([trial], [contender], store=tmp_path, workers=0, reuse=True)

    results = [run(function) for function in (first, again, edited)]
    assert [each.frame["reused"].item() for each in results] == [False, True, False]
    assert not np.array_equal(results[0].scores, results[2].scores)


def test_functions_that_cannot_serve_are_refused(make_sets):
    sets, rows = jax.tree.map(np.float32, make_sets()), training_set(X, Y)
    with pytest.raises(InputError, match="ridge, which the method has already"):
        ucml.method(similarity=lambda d, sigma2, *, ridge=1.0: d)
    with pytest.raises(InputError, match="dof, which the method has already"):
        ucml.method(similarity=student_t, partition=lambda key, x, y, mask, *, dof=1.0: x)
    with pytest.raises(InputError, match=r"function of \(squared_distances, sigma2\)"):
        ucml.fit(sets, ucml.Params(1.0), similarity="student")
    with pytest.raises(InputError, match="one value for each squared distance"):
        ucml.fit(sets, ucml.Params(1.0), similarity=lambda d, sigma2: d.sum(0))
    with pytest.raises(InputError, match="one number for each of the 90 rows"):
        ucml.sets_of(KEY, rows, partition=lambda key, x, y, mask: x)
    with pytest.raises(InputError, match="num_clusters must be a positive integer"):
        ucml.method(partition=ucml.cluster_stratified).train(KEY, rows, num_clusters=0)


@pytest.mark.slow
def test_the_public_parts_give_fit_on_glass4_where_the_plain_matrices_fail(x64):
    glass = data.load("glass4")
    x = np.asarray(data.Encoder.fit(glass.features).transform(glass.features), float)
    sets = ucml.sets_of(KEY, training_set(x, glass.y, mask=splits.stratified(glass.y, 1).train[0]))
    v, _, dim = sets.blocks.shape
    model, info = ucml.fit(sets, ucml.Params(36.0))
    assert int(info.status) == Status.COST_CAPPED

    s, d = ucml.within_scatter(sets), ucml.between_scatter(sets, v)
    h, ridge = ucml.uncorrelated_matrix(sets, 36.0), ucml.relative_ridge(sets)
    assert float(ridge) == pytest.approx(1e-3 * np.trace(s) / len(s))
    assert int(ucml.solve_dense(s, d, h, ridge, n_components=v - 1).status) == Status.INDEFINITE

    capped = ucml.cap_cost(s, d, ridge)
    np.testing.assert_allclose(capped, d * info.total_cost / (v + 1))
    np.testing.assert_array_equal(ucml.cap_cost(s, capped / 2, ridge), capped / 2)
    _, vectors, status = ucml.solve_dense(s, capped, h, ridge, n_components=v - 1)
    projections = ucml.reduce_projections(vectors.reshape(v, dim, -1))
    assert (int(status), projections.shape) == (Status.OK, (v, dim, 3))
    assert_same_angles(projections, np.asarray(model.projections))
    votes = ucml.vote_share(ucml.build_model(sets, projections), x)
    np.testing.assert_array_equal(votes, ucml.vote_share(model, x))
