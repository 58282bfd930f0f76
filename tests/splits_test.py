import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

from ucml_jax import InputError, splits


@pytest.mark.parametrize("seed", range(15))
def test_halves_and_folds_are_stratified_partitions(seed):
    random = np.random.default_rng(seed)
    positives, negatives = random.integers(3, 20), random.integers(20, 200)
    y = random.permutation(positives + negatives) < positives
    halves = splits.stratified(y, 4, seed=seed)
    folds = splits.folds(y, 5, seed=seed, within=halves)

    assert (halves.train ^ halves.test).all()
    assert folds.test.shape[1] == min(5, (positives + 1) // 2)
    np.testing.assert_array_equal(folds.test.sum(1), halves.train)
    np.testing.assert_array_equal(folds.train, halves.train[:, None] & ~folds.test)
    for side in (y, ~y):
        np.testing.assert_array_equal((halves.train & side).sum(1), (side.sum() + 1) // 2)
        assert np.ptp((folds.test & side).sum(-1)) <= 1


def test_a_split_depends_on_its_seed_and_number_only():
    y = np.arange(80) < 10
    few, many = splits.stratified(y, 3).train, splits.stratified(y, 9).train
    np.testing.assert_array_equal(few, many[:3])
    assert len(np.unique(np.r_[many, splits.stratified(y, 9, seed=1).train], axis=0)) == 18


def test_from_indices_keeps_unused_rows_out():
    train, test = splits.from_indices(TimeSeriesSplit(2).split(range(3)), 3)
    assert (train.tolist(), test.tolist()) == ([[1, 0, 0], [1, 1, 0]], [[0, 1, 0], [0, 0, 1]])


def test_unusable_labels_are_refused():
    with pytest.raises(InputError, match="at least 2 rows of each class, but one has 1"):
        splits.stratified([1, 0, 0, 0])
    with pytest.raises(InputError, match="1 for the minority"):
        splits.folds(["fraud", "ok"])


def problem(seed, rows=240):
    """Labels, groups, and times with ties."""
    random = np.random.default_rng(seed)
    y = random.permutation(rows) < 40
    return y, random.integers(90, size=rows), random.integers(60, size=rows)


def pairs(masks):
    return zip(*(side.reshape(-1, side.shape[-1]) for side in masks), strict=True)


@pytest.mark.parametrize("seed", range(10))
def test_grouped_folds_partition_each_training_part_into_whole_groups(seed):
    y, groups, _ = problem(seed)
    halves = splits.stratified(y, 3, seed=seed)
    folds = splits.folds(y, 4, seed=seed, within=halves, groups=groups.astype(str))
    np.testing.assert_array_equal(folds.test.sum(1), halves.train)
    np.testing.assert_array_equal(folds.train, halves.train[:, None] & ~folds.test)
    for train, test in pairs(folds):
        assert not set(groups[train]) & set(groups[test])
        assert y[test].any()


def test_time_ordered_splits_are_scikit_learns_on_the_later_half():
    expected = splits.from_indices(TimeSeriesSplit(4, test_size=10).split(range(80)), 80)
    order = np.random.default_rng(0).permutation(80)
    found = splits.time_ordered(np.datetime64("2024-01-01") + order, 4)
    np.testing.assert_array_equal(found, np.array(expected)[..., order])


def test_time_folds_share_the_mean_of_the_rows_and_the_rare_class_evenly():
    """Row 3 ends (4/20 + 4/6) / 2 > 1/3 of both, and row 9 ends (10/20 + 5/6) / 2 = 2/3."""
    y = np.isin(np.arange(20), [0, 1, 2, 3, 7, 10])
    train, test = splits.folds(y, 2, time=np.arange(20))
    assert [np.flatnonzero(rows).tolist() for rows in train] == [[*range(4)], [*range(10)]]
    assert [np.flatnonzero(rows).tolist() for rows in test] == [[*range(4, 10)], [*range(10, 20)]]


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_time_order_never_trains_on_the_future_or_on_a_tested_group(seed, grouped):
    y, groups, time = problem(seed)
    groups, time = groups if grouped else None, time // (1 + seed % 5)
    outer = splits.time_ordered(time, 3, groups)
    folds = splits.folds(y, 5, within=outer, groups=groups, time=time)
    assert not ((folds.train | folds.test) & ~outer.train[:, None]).any()
    assert (folds.test & y).any(-1).all()
    for train, test in [*pairs(outer), *pairs(folds)]:
        assert time[train].max() < time[test].min()
        assert groups is None or not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": np.arange(20) // 5}, "at least 2 groups"),
        ({"groups": np.arange(19)}, "one value for each of the 20 rows"),
        ({"groups": [None, *"abcdefghijklmnopqrs"]}, "missing value"),
        ({"time": np.r_[np.nan, 1:20]}, "missing value"),
        ({"time": np.arange(20).astype(str)}, "numbers or datetime64"),
        ({"time": np.arange(20) // 5}, "share one time"),
        ({"within": splits.stratified(np.arange(30) < 9)}, r"masks \[split, 20\]"),
    ],
)
def test_unusable_groups_times_and_splits_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        splits.folds(np.arange(20) < 5, **arguments)


@pytest.mark.parametrize(("time", "groups"), [([1, 1, 2, 2], None), ([1, 2, 3, 4], [0, 0, 0, 0])])
def test_a_time_ordered_split_without_training_rows_is_refused(time, groups):
    with pytest.raises(InputError, match="too few different times"):
        splits.time_ordered(time, 2, groups)
