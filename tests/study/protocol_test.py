import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError, splits
from ucml_jax.study import Protocol


def pairs(trial):
    """Every pair of training and test masks, inner ones too."""
    n = len(trial.dataset.y)
    for train, test in (trial.splits, trial.folds):
        yield from zip(train.reshape(-1, n), test.reshape(-1, n), strict=True)


def test_the_default_is_the_papers_protocol(make_dataset):
    data = make_dataset()
    trial = Protocol(seed=3).trial(data)
    halves = splits.stratified(data.y, 20, seed=3)
    np.testing.assert_array_equal(trial.splits, halves)
    np.testing.assert_array_equal(trial.folds, splits.folds(data.y, 5, within=halves, seed=3))


def test_repeated_folds_test_each_row_once_per_repeat(make_dataset):
    trial = Protocol(validation="auto", num_splits=10).trial(make_dataset())
    assert (trial.splits.test[:5].sum(0) == 1).all()
    assert (trial.splits.test[5:].sum(0) == 1).all()
    assert len(np.unique(trial.splits.test, axis=0)) == 10
    assert (trial.splits.test @ trial.dataset.y == 4).all()
    assert trial.test_ratio == 0.25


@pytest.mark.parametrize("validation", ["auto", "halves", "stratified", "grouped"])
def test_no_group_straddles_a_split_or_a_fold(make_dataset, validation):
    groups = np.random.default_rng(0).integers(50, size=200)
    data = make_dataset(groups=groups)
    trial = Protocol(validation=validation, num_splits=10).trial(data)
    assert len(np.unique(trial.splits.test, axis=0)) == 10
    assert not ((trial.folds.train | trial.folds.test) & trial.splits.test[:, None]).any()
    for train, test in pairs(trial):
        assert not set(groups[train]) & set(groups[test])
        assert data.y[train].any()
        assert data.y[test].any()


@pytest.mark.parametrize("groups", [None, np.arange(200) // 2])
@pytest.mark.parametrize("time", [np.arange(200.0)[::-1], np.arange(200) % 23, np.arange(200) // 7])
def test_time_ordered_splits_never_train_on_the_future(make_dataset, time, groups):
    trial = Protocol(validation="auto", num_splits=4).trial(make_dataset(time=time, groups=groups))
    assert trial.splits.test.sum(0).max() == 1
    assert trial.splits.test[-1, time.argmax()]
    for train, test in pairs(trial):
        assert time[train].max() < time[test].min()
        assert groups is None or not set(groups[train]) & set(groups[test])


def test_supplied_folds_are_used_as_they_are(make_dataset):
    folds = np.arange(200) // 50
    trial = Protocol(validation="auto").trial(make_dataset(folds=folds))
    np.testing.assert_array_equal(trial.splits.test.argmax(0), folds)


@pytest.mark.parametrize(
    ("validation", "fields", "message"),
    [
        ("time", {}, "needs --time"),
        ("grouped", {}, "needs --groups"),
        ("supplied", {}, "KEEL folds"),
        ("halves", {"time": np.arange(200)}, "would ignore --time"),
        ("time", {"time": np.zeros(200)}, "too few different times"),
        ("grouped", {"groups": np.arange(200) % 10}, "at least 2 groups"),
        ("halves", {"y": (np.arange(200) < 2).astype(int)}, "blobs: .* at least 2 rows"),
    ],
)
def test_a_scheme_that_does_not_suit_the_data_is_refused(make_dataset, validation, fields, message):
    with pytest.raises(InputError, match=message):
        Protocol(validation=validation).trial(make_dataset(**fields))


def test_encoding_learns_nothing_from_test_rows(make_dataset):
    trial = Protocol(num_splits=1).trial(make_dataset())
    train = trial.splits.train[0]
    raw = trial.dataset.features.to_numpy()
    expected = (raw - raw[train].mean(0)) / raw[train].std(0)
    np.testing.assert_allclose(trial.encoded(0), expected, atol=1e-12)


def test_ratios_grow_the_training_majority_and_leave_the_rest(make_dataset):
    trial = Protocol(num_splits=3).trial(make_dataset())
    rare = trial.dataset.y == 1
    small, large = trial.at_ratios([1, 4, 16])
    for each, ratio in ((small, 1), (large, 4)):
        assert each.tags == {"ratio": ratio}
        assert ((each.splits.train & ~rare).sum(1) == 10 * ratio).all()
        np.testing.assert_array_equal(each.splits.train & rare, trial.splits.train & rare)
        np.testing.assert_array_equal(each.splits.test, trial.splits.test)
    assert (small.splits.train <= large.splits.train).all()
    assert (large.splits.train <= trial.splits.train).all()


@pytest.mark.parametrize(
    ("asked", "expected", "notices"),
    [
        ((10, 10), 9, ["only 9 folds, not 10", "9 splits, not 10"]),
        ((20, 10), 18, ["only 9 folds, not 10", "18 splits, not 20"]),
        ((7, 5), 10, ["10 splits, not 7"]),
        ((10, 5), 10, []),
    ],
)
def test_cross_validation_has_whole_repeats_and_says_so(make_dataset, asked, expected, notices):
    protocol = Protocol(validation="stratified", num_splits=asked[0], num_folds=asked[1])
    trial = protocol.trial(make_dataset(y=(np.arange(200) < 9).astype(int)))
    assert len(trial.numbers) == expected
    assert np.ptp(trial.splits.test.sum(0)) == 0
    said = [notice for notice in trial.notices if "inner" not in notice]
    assert all(part in notice for part, notice in zip(notices, said, strict=True))


def test_a_text_column_is_an_id_on_every_split_or_on_none(make_dataset):
    """`shop` has 80 levels in 200 rows, which in half of the rows would pass for an ID."""
    columns = {"shop": [f"s{i % 80}" for i in range(200)], "key": [f"k{i}" for i in range(200)]}
    trial = Protocol(num_splits=3).trial(make_dataset(features=pd.DataFrame(columns).assign(a=1.0)))
    assert [trial.encoded(split).shape[1] for split in range(3)] == [51] * 3
    assert any("commonest levels" in notice and "'shop'" in notice for notice in trial.notices)
    assert any("ID" in notice and "'key'" in notice for notice in trial.notices)


def test_an_early_split_with_one_rare_row_does_not_stop_a_study_in_time_order(make_dataset):
    y = np.isin(np.arange(200), [50, *range(105, 200, 8)]).astype(int)
    trial = Protocol(validation="time", num_splits=4).trial(make_dataset(y=y, time=np.arange(200)))
    is_used = trial.folds.test.any(2)
    assert list(is_used.any(1)) == [False, True, True, True]
    assert (trial.folds.test @ y)[is_used].min() >= 1
