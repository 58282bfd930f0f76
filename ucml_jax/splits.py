"""Training and test rows, as masks, so that many splits can share one compiled program.

Splits are drawn on the host, each from its own stream: split i depends on the seed and on i, but
not on how many splits are drawn, nor on JAX's version or precision.

>>> from ucml_jax import splits
>>> y = np.arange(100) < 10
>>> halves = splits.stratified(y, num_splits=20, seed=0)
>>> halves.train.shape, splits.folds(y, 5, within=halves).train.shape
((20, 100), (20, 5, 100))
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ucml_jax._errors import InputError
from ucml_jax._training_set import binary_labels

__all__ = ["Splits", "folds", "from_indices", "stratified"]


class Splits(NamedTuple):
    """Boolean masks [split, n], or [split, fold, n]. A row may be in neither part."""

    train: np.ndarray
    test: np.ndarray


def stratified(
    y: ArrayLike, num_splits: int = 20, *, seed: int = 0, train_share: float = 0.5
) -> Splits:
    """Draws random splits that put `train_share` of each class, rounded, in the training part."""
    labels = binary_labels(y)
    if num_splits < 1 or not 0 < train_share < 1:
        raise InputError("num_splits must be at least 1, and train_share between 0 and 1.")
    _require_two(min(labels.sum(), (~labels).sum()), "A split")
    train = np.zeros((num_splits, len(labels)), bool)
    for index, mask in enumerate(train):
        random = _stream(seed, 0, index)
        for rows in (np.flatnonzero(labels), np.flatnonzero(~labels)):
            count = np.clip(int(len(rows) * train_share + 0.5), 1, len(rows) - 1)
            mask[random.permutation(rows)[:count]] = True
    return Splits(train, ~train)


def folds(
    y: ArrayLike, num_folds: int = 5, *, seed: int = 0, within: Splits | None = None
) -> Splits:
    """Draws stratified folds of all rows [fold, n], or of each training part [split, fold, n].

    There are fewer folds than `num_folds` when a class has fewer rows than that.
    """
    labels = binary_labels(y)
    if num_folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {num_folds}.")
    parts = np.ones((1, len(labels)), bool) if within is None else within.train
    fewest = min((parts & labels).sum(-1).min(), (parts & ~labels).sum(-1).min())
    _require_two(fewest, "Cross-validation inside the training rows")
    num_folds = min(num_folds, fewest)
    fold_of = np.full(parts.shape, -1)
    for index, part in enumerate(parts):
        random = _stream(seed, 1, index)
        by_class = [random.permutation(np.flatnonzero(part & side)) for side in (labels, ~labels)]
        fold_of[index, np.concatenate(by_class)] = np.arange(part.sum()) % num_folds
    test = fold_of[:, None, :] == np.arange(num_folds)[None, :, None]
    train = parts[:, None, :] & ~test
    return Splits(train[0], test[0]) if within is None else Splits(train, test)


def from_indices(pairs: Iterable[tuple[ArrayLike, ArrayLike]], num_rows: int) -> Splits:
    """Converts (training rows, test rows) pairs, such as a scikit-learn splitter yields."""
    rows = np.arange(num_rows)
    try:
        masks = np.array([[np.isin(rows, rows[np.asarray(p)]) for p in pair] for pair in pairs])
    except IndexError as error:
        raise InputError(f"A split does not index the {num_rows:,} rows: {error}") from None
    if not len(masks):
        raise InputError("There are no splits: give at least one pair of training and test rows.")
    return Splits(masks[:, 0], masks[:, 1])


def _stream(seed: int, purpose: int, index: int) -> np.random.Generator:
    if seed < 0:
        raise InputError(f"The seed must not be negative, but is {seed}.")
    return np.random.default_rng([seed, purpose, index])


def _require_two(fewest: int, task: str) -> None:
    if fewest < 2:
        raise InputError(f"{task} needs at least 2 rows of each class, but one has {fewest}.")
