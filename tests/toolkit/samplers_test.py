"""The samplers against imbalanced-learn: row for row, or by the distribution of their rows."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from imblearn import combine, over_sampling, under_sampling
from scipy import stats
from sklearn.cluster import KMeans

from ucml_jax import Bounds, InputError, Status, samplers, training_set

pytestmark = pytest.mark.usefixtures("strict")

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)
Y = RANDOM.permutation(np.repeat([0, 1], [210, 30]))
X = np.float32(RANDOM.normal(size=(240, 3)) + Y[:, None])
Y3 = np.where((Y == 0) & (X[:, 0] < -0.6), 2, Y)
DATA = training_set(X, Y)
DATA3 = training_set(X, Y3)


def with_rows(x=X, y=Y, mask=None, weight=None):
    """Other rows in the shapes of `DATA`, so that they share its programs."""
    return dataclasses.replace(training_set(x, y, mask=mask, weight=weight), bounds=DATA.bounds)


def new_rows(result, label=1):
    is_new = np.asarray(result.mask)[240:] & (np.asarray(result.y)[240:] == label)
    return np.asarray(result.x)[240:][is_new]


def sizes(result):
    return result.class_masks().sum(1).tolist()


@pytest.mark.filterwarnings("ignore:The number of the samples")
@pytest.mark.parametrize("y", [Y, Y3], ids=["two", "three"])
@pytest.mark.parametrize(
    ("sampler", "params", "peer"),
    [
        (samplers.tomek_links, {}, under_sampling.TomekLinks()),
        (samplers.edited_neighbours, {}, under_sampling.EditedNearestNeighbours()),
        (
            samplers.edited_neighbours,
            {"k": 4, "kind": "mode", "clean_minority": True},
            under_sampling.EditedNearestNeighbours(
                n_neighbors=4, kind_sel="mode", sampling_strategy="all"
            ),
        ),
        (samplers.near_miss, {}, under_sampling.NearMiss()),
        (samplers.near_miss, {"version": 2}, under_sampling.NearMiss(version=2)),
        (samplers.near_miss, {"version": 3}, under_sampling.NearMiss(version=3)),
    ],
)
def test_a_deterministic_sampler_keeps_the_rows_that_imbalanced_learn_keeps(
    sampler, params, peer, y
):
    peer.fit_resample(X, y)
    result = sampler(KEY, training_set(X, y), **params)
    assert 0 < len(peer.sample_indices_) < len(y)
    assert np.flatnonzero(result.mask).tolist() == sorted(peer.sample_indices_)
    assert result.status == Status.OK


def test_ratio_and_k_are_traced_and_mean_what_they_do_in_imbalanced_learn():
    ratios, ks = np.float32([0.25, 0.5, 1.0]), np.float32([1, 3, 7])
    masks = jax.vmap(lambda r, k: samplers.near_miss(KEY, DATA, ratio=r, k=k).mask)(ratios, ks)
    grown = jax.vmap(lambda r, k: samplers.smote(KEY, DATA, ratio=r, k=k).mask)(ratios, ks)
    for ratio, k, kept, added in zip(ratios.tolist(), ks, masks, grown, strict=True):
        peer = under_sampling.NearMiss(sampling_strategy=ratio, n_neighbors=int(k))
        peer.fit_resample(X, Y)
        assert np.flatnonzero(kept).tolist() == sorted(peer.sample_indices_)
        assert added.sum() == len(
            over_sampling.SMOTE(sampling_strategy=ratio).fit_resample(X, Y)[1]
        )


def assert_same_distribution(ours, theirs, x, y, label=1):
    """Compares each column, and the distances to the nearest given rows of either side."""

    def features(rows):
        apart = np.linalg.norm(rows[:, None] - x[None], axis=2)
        return [*rows.T, apart[:, y == label].min(1), apart[:, y != label].min(1)]

    for a, b in zip(features(ours), features(theirs), strict=True):
        assert stats.ks_2samp(a, b).pvalue > 1e-3


def many_draws(sampler, peer, x, y, label=1):
    data = training_set(x, y)
    ours = [new_rows(sampler(jax.random.key(seed), data), label) for seed in range(20)]
    results = [peer(random_state=seed).fit_resample(x, y) for seed in range(20)]
    return np.vstack(ours), np.vstack(
        [rows[240:][labels[240:] == label] for rows, labels in results]
    )


OVER = {
    "random_over": over_sampling.RandomOverSampler,
    "smote": over_sampling.SMOTE,
    "borderline_smote": over_sampling.BorderlineSMOTE,
    "borderline_smote2": functools.partial(over_sampling.BorderlineSMOTE, kind="borderline-2"),
    "adasyn": over_sampling.ADASYN,
}


@pytest.mark.parametrize("name", OVER)
def test_new_rows_are_distributed_as_in_imbalanced_learn(name):
    ours, theirs = many_draws(samplers.BY_NAME[name], OVER[name], X, Y)
    assert len(ours) == 20 * 180
    assert_same_distribution(ours, theirs, X, Y)


@pytest.mark.parametrize("other", ["borderline_smote", "adasyn"])
def test_that_comparison_tells_the_samplers_apart(other):
    with pytest.raises(AssertionError):
        assert_same_distribution(*many_draws(samplers.smote, OVER[other], X, Y), X, Y)


@pytest.mark.parametrize("name", ["smote", "borderline_smote"])
def test_each_of_several_classes_grows_as_in_imbalanced_learn(name):
    assert sizes(samplers.BY_NAME[name](KEY, DATA3)) == [np.bincount(Y3).max()] * 3
    for label in (1, 2):
        ours, theirs = many_draws(samplers.BY_NAME[name], OVER[name], X, Y3, label)
        assert_same_distribution(ours, theirs, X, Y3, label)


def test_adasyn_makes_as_many_rows_from_each_base_as_its_neighbours_call_for():
    nearest = np.argsort(np.linalg.norm(X[:, None] - X[None], axis=2))[:, 1:6]
    foreign = (Y[nearest] == 0).sum(1) * Y
    result = samplers.adasyn(KEY, DATA)
    made = np.bincount(np.asarray(result.parents)[240:420, 0], minlength=240)
    assert np.abs(made - 180 * foreign / foreign.sum()).max() < 1


def test_kmeans_smote_fills_the_sparse_cluster_as_imbalanced_learn_does():
    y = np.repeat([0, 1, 1, 1], [210, 16, 12, 2])  # The last two lie among the majority.
    centres = np.repeat([[0, 0, 0], [200, 0, 0], [0, 200, 0], [0, 0, 0]], [210, 16, 12, 2], axis=0)
    x = np.float32(centres + X * np.repeat([1, 0.8, 1.2, 1], [210, 16, 12, 2])[:, None])
    sampler = functools.partial(samplers.kmeans_smote, num_clusters=3)
    peer = functools.partial(over_sampling.KMeansSMOTE, kmeans_estimator=KMeans(3, random_state=0))
    ours, theirs = many_draws(sampler, peer, x, y)
    assert (ours.max(1) > 100).all()
    assert np.mean(ours[:, 1] > 100) == pytest.approx(np.mean(theirs[:, 1] > 100), abs=0.01)
    assert np.mean(ours[:, 1] > 100) > 0.7
    assert_same_distribution(ours, theirs, x, y)


def test_smote_nc_votes_on_levels_as_imbalanced_learn_does_for_codes_and_one_hot_columns():
    codes = np.digitize(X[:, 0] + X[::-1, 1], [0.3, 1.5])
    x = np.float32(np.column_stack([X, codes]))
    sampler = functools.partial(samplers.smote_nc, categorical=[3])
    ours, theirs = many_draws(sampler, functools.partial(over_sampling.SMOTENC, [3]), x, Y)
    assert set(ours[:, 3]) == {0, 1, 2}
    assert_same_distribution(ours, theirs, x, Y)
    one_hot = training_set(np.float32(np.column_stack([X, np.eye(3)[codes]])), Y)
    rows = new_rows(samplers.smote_nc(KEY, one_hot, categorical=[(3, 4, 5)]))
    np.testing.assert_array_equal(rows[:, 3:], np.eye(3)[np.int32(ours[:180, 3])])
    with pytest.raises(InputError, match="categorical must list different columns from 0 to 2"):
        samplers.smote_nc(KEY, DATA, categorical=[3])


def test_random_under_keeps_every_majority_row_equally_often():
    keys = jax.random.split(KEY, 400)
    masks = np.asarray(jax.vmap(lambda key: samplers.random_under(key, DATA, ratio=0.5).mask)(keys))
    assert masks[:, Y == 1].all()
    assert (masks[:, Y == 0].sum(1) == 60).all()
    assert stats.chisquare(masks[:, Y == 0].sum(0)).pvalue > 0.01
    assert sizes(samplers.random_under(KEY, DATA3)) == [30, 30, 30]


@pytest.mark.parametrize(
    ("name", "peer"), [("smote_enn", combine.SMOTEENN), ("smote_tomek", combine.SMOTETomek)]
)
def test_a_chain_cleans_what_smote_made_as_imbalanced_learn_does(name, peer):
    grown = samplers.smote(KEY, DATA, k=3)
    x, y = (np.asarray(a)[np.asarray(grown.mask)] for a in (grown.x, grown.y))
    expected, _ = peer().fit_resample(x, y)  # The classes are level, so its SMOTE adds nothing.
    result = samplers.BY_NAME[name](KEY, DATA, k=3)
    assert len(expected) < 420
    assert sorted(np.asarray(result.x)[np.asarray(result.mask)].tolist()) == sorted(
        expected.tolist()
    )


@pytest.mark.parametrize("name", ["adasyn", "kmeans_smote", "random_under", "near_miss3"])
def test_a_masked_or_weightless_row_is_as_good_as_deleted(name):
    sampler, kept = samplers.BY_NAME[name], np.arange(240) % 6 > 0
    spoiled = np.where(kept[:, None], X, np.nan)
    results = [
        sampler(KEY, training_set(X[kept], Y[kept])),
        sampler(KEY, with_rows(spoiled, mask=kept)),
        sampler(KEY, with_rows(spoiled, weight=kept)),
    ]
    deleted, *others = (np.asarray(each.x)[np.asarray(each.mask)] for each in results)
    for rows in others:
        np.testing.assert_allclose(rows, deleted, atol=1e-6)


def test_a_new_row_lies_between_its_parents_and_so_does_its_weight():
    result = samplers.smote(KEY, with_rows(weight=X[:, 0] + 10))
    x, weight, mask, parents = map(
        np.asarray, (result.x, result.weight, result.mask, result.parents)
    )
    np.testing.assert_array_equal(x[:240], X)
    np.testing.assert_allclose(weight, np.where(mask, x[:, 0] + 10, 0), rtol=1e-6)
    base, partner = X[parents[mask]].transpose(1, 0, 2)
    legs = np.linalg.norm(x[mask] - base, axis=1) + np.linalg.norm(x[mask] - partner, axis=1)
    np.testing.assert_allclose(legs, np.linalg.norm(base - partner, axis=1), atol=1e-5)


def test_a_thinned_majority_loses_its_extra_weight_once_the_ratio_is_set():
    thinned = dataclasses.replace(with_rows(weight=np.where(Y, 1, 4)), thinning=jnp.float32(4))
    result = samplers.random_over(KEY, thinned)
    assert np.bincount(result.y, result.weight).tolist() == [210, 210]


@pytest.mark.parametrize("count", [1, 3])
def test_too_few_positives_use_the_neighbours_that_there_are(count):
    y = np.arange(240) < count
    result = samplers.smote(KEY, with_rows(y=y, mask=np.arange(240) < 200))
    assert result.status == Status.FEW_NEIGHBOURS
    assert sizes(result) == [200 - count] * 2
    pairs = {tuple(pair) for pair in np.asarray(result.parents)[240:][result.mask[240:]].tolist()}
    assert pairs == ({(a, b) for a in range(count) for b in range(count) if a != b} or {(0, 0)})


@pytest.mark.parametrize(
    "name", ["borderline_smote", "borderline_smote2", "adasyn", "kmeans_smote"]
)
def test_without_a_border_or_a_cluster_a_sampler_falls_back_on_smote(name):
    x = np.float32(X[::-1] if name == "kmeans_smote" else X + 100 * Y[:, None])
    result = samplers.BY_NAME[name](KEY, with_rows(x), k=5)
    assert result.status == Status.NO_BORDER
    assert sizes(result) == [210, 210]
    assert Y[np.asarray(result.parents)[240:420]].all()
    assert len(np.unique(np.asarray(result.parents)[240:420, 0])) > 25


def test_cleaning_never_empties_a_class_and_no_ratio_works_backwards():
    cleaned = samplers.smote_enn(KEY, with_rows(X[::-1]), ratio=0.1, edited_neighbours_k=9)
    assert cleaned.status == Status.FEW_NEIGHBOURS
    assert sizes(cleaned)[1] == 30
    assert sizes(samplers.smote(KEY, DATA, ratio=0.1)) == [210, 30]
    assert sizes(samplers.random_under(KEY, DATA, ratio=1e-12)) == [210, 30]


def test_the_smaller_class_grows_whatever_its_label():
    assert sizes(samplers.smote(KEY, training_set(X, 1 - Y))) == [210, 210]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"ratio": 2.0}, "ratio must be above 0 and at most 1"),
        ({"k": 2.5}, "k must be an integer"),
        ({"m": 17}, "raise max_k"),
        ({"kind": "borderline-1"}, r"one of \(1, 2\)"),
    ],
)
def test_a_bad_parameter_is_refused(params, message):
    with pytest.raises(InputError, match=message):
        samplers.borderline_smote(KEY, DATA, **params)


def test_what_cannot_be_refused_under_jit_gets_a_failing_status():
    assert jax.jit(lambda k: samplers.smote(KEY, DATA, k=k).status)(17.0) == Status.INVALID_INPUT
    assert samplers.random_under(KEY, with_rows(X * np.nan)).status == Status.NON_FINITE
    cramped = dataclasses.replace(DATA, bounds=Bounds(8, 7))
    assert samplers.random_over(KEY, cramped).status == Status.NO_ROOM


def test_a_search_in_chunks_over_wide_patterns_far_from_the_origin_agrees(x64):
    random = np.random.default_rng(1)
    y = random.random(900) < 0.3
    x = random.normal(size=(900, 4, 5)) + 1e4
    peer = under_sampling.NearMiss()
    peer.fit_resample(x.reshape(900, -1) - 1e4, y)
    result = samplers.near_miss(KEY, training_set(x, y))
    assert np.flatnonzero(result.mask).tolist() == sorted(peer.sample_indices_)
