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
