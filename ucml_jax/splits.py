"""Training and test rows, as masks, so that many splits can share one compiled program.

Splits are drawn on the host, each from its own stream: split i depends on the seed and on i, but
not on how many splits are drawn, nor on JAX's version or precision.

>>> from ucml_jax import splits
>>> y = np.arange(100) < 10
>>> halves = splits.stratified(y, num_splits=20, seed=0)
>>> halves.train.shape, splits.folds(y, 5, within=halves).train.shape
((20, 100), (20, 5, 100))
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core import folds as _folds
from ucml_jax._core.arrays import check_per_row
from ucml_jax._core.training_set import class_labels, class_sizes, num_classes

__all__ = ["Splits", "folds", "from_indices", "stratified", "time_ordered"]


class Splits(NamedTuple):
    """Boolean masks [split, n], or [split, fold, n]. A row may be in neither part."""

    train: np.ndarray
    test: np.ndarray


def stratified(
    y: ArrayLike, num_splits: int = 20, *, seed: int = 0, train_share: float = 0.5
) -> Splits:
    """Draws random splits that keep the class ratio. The defaults are the UCML paper's protocol.

    Args:
        y: Labels [n]: 1 for the minority, else 0; or several classes, numbered from 0.
        num_splits: The number of independent splits.
        seed: Decides the random draws.
        train_share: The share of each class, rounded, that goes to the training part.

    Returns:
        Masks [split, n].
    """
    labels = class_labels(y)
    if num_splits < 1 or not 0 < train_share < 1:
        raise InputError("num_splits must be at least 1, and train_share between 0 and 1.")
    _require_two(np.bincount(labels, minlength=2).min(), "A split")
    train = np.zeros((num_splits, len(labels)), bool)
    for index, mask in enumerate(train):
        random = _stream(seed, 0, index)
        for rows in _folds.rows_by_class(labels):
            count = np.clip(int(len(rows) * train_share + 0.5), 1, len(rows) - 1)
            mask[random.permutation(rows)[:count]] = True
    return Splits(train, ~train)


def time_ordered(time: ArrayLike, num_splits: int = 20, groups: ArrayLike | None = None) -> Splits:
    """Cuts the later half of the rows into equal periods, and tests each on all the rows before it.

    Args:
        time: A number or a `datetime64` for each row [n]. Rows of one time stay together.
        num_splits: The number of periods.
        groups: A label for each row [n]. A test period's groups are withheld from its training.
            If they span most periods, each split tests the later rows of a share of them instead.

    Returns:
        Masks [split, n], the earliest period first.
    """
    ranks = _ranks("time", time, np.size(time))
    if num_splits < 1:
        raise InputError(f"num_splits must be at least 1, not {num_splits}.")
    too_few = InputError(
        f"There are too few different times, or groups that end early, for {num_splits} "
        "time-ordered splits. Lower num_splits."
    )
    latest, steps = ranks.max(initial=0), np.arange(num_splits)
    if latest < num_splits:
        raise too_few
    starts = np.sort(ranks)[((0.5 + 0.5 * steps / num_splits) * len(ranks)).astype(int)]
    # Where many rows share a time, move the cuts apart so that each period has a time of its own.
    starts = np.maximum.accumulate(starts.clip(min=1) - steps).clip(max=latest + 1 - num_splits)
    codes = None if groups is None else _ranks("groups", groups, len(ranks))
    drawn = Splits(*_folds.time_folds(ranks, starts + steps - 1, codes))
    if not drawn.train.any(1).all():
        raise too_few
    return drawn


def folds(
    y: ArrayLike,
    num_folds: int = 5,
    *,
    seed: int = 0,
    within: Splits | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
) -> Splits:
    """Draws folds for cross-validation: stratified, of whole groups, or in time order.

    Args:
        y: Labels [n]: 1 for the minority, else 0; or several classes, numbered from 0.
        num_folds: The most folds. Every split gets as many as the poorest training part allows.
        seed: Decides the random draws.
        within: Splits [split, n] whose training parts are divided; all rows by default.
        groups: A label for each row [n]. No group is on both sides of a fold.
        time: A number or a `datetime64` for each row [n]. It is cut into periods that share the
            rows and the rarest class about evenly, and each but the first is tested on all the
            rows before it.

    Returns:
        Masks [fold, n], or [split, fold, n] with `within`.
    """
    labels = class_labels(y)
    if num_folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {num_folds}.")
    parts = np.ones((1, len(labels)), bool) if within is None else np.asarray(within.train, bool)
    if parts.shape[1:] != labels.shape or not len(parts):
        raise InputError(f"within must hold masks [split, {len(labels)}], not {parts.shape}.")
    fewest = class_sizes(labels, parts).min()
    _require_two(fewest, "Cross-validation inside the training rows")
    codes = None if groups is None else _ranks("groups", groups, len(labels))
    if time is None:
        masks = _random_folds(labels, parts, codes, min(num_folds, fewest), seed)
    else:
        ranks = _ranks("time", time, len(labels))
        masks = _time_folds(labels, parts, codes, min(num_folds, fewest - 1), ranks)
    widened = [_folds.on_all_rows(*pair) for pair in zip(masks, parts, strict=True)]
    return Splits(*(widened[0] if within is None else np.stack(widened, axis=1)))


def from_indices(pairs: Iterable[tuple[ArrayLike, ArrayLike]], num_rows: int) -> Splits:
    """Converts pairs of row indices, such as a scikit-learn splitter yields, to masks.

    Args:
        pairs: Each split's training rows and test rows.
        num_rows: n.

    Returns:
        Masks [split, n].
    """
    rows = np.arange(num_rows)
    try:
        masks = np.array([[np.isin(rows, rows[np.asarray(p)]) for p in pair] for pair in pairs])
    except IndexError as error:
        raise InputError(f"A split does not index the {num_rows:,} rows: {error}") from None
    if not len(masks):
        raise InputError("There are no splits: give at least one pair of training and test rows.")
    return Splits(masks[:, 0], masks[:, 1])


def _random_folds(
    y: np.ndarray, parts: np.ndarray, groups: np.ndarray | None, count: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if groups is not None:
        classes = num_classes(y)
        fewest = min(min(_folds.groups_per_class(y[p], groups[p], classes)) for p in parts)
        if fewest < 2:
            raise InputError(
                "Grouped validation needs each class in at least 2 groups of every training part, "
                f"but one is in {fewest}. Use smaller groups, or more rows."
            )
        count = min(count, fewest)
    for index, part in enumerate(parts):
        if groups is None:
            fold_of = _folds.stratify_rows(y[part], count, _stream(seed, 1, index))
        else:
            fold_of = _folds.stratify_groups(y[part], groups[part], count, _stream(seed, 3, index))
        yield _folds.held_out(fold_of, count)


def _time_folds(
    y: np.ndarray, parts: np.ndarray, groups: np.ndarray | None, count: int, time: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    ends = [_folds.period_ends(time[p], y[p] == np.bincount(y[p]).argmin(), count) for p in parts]
    count = min(map(len, ends))  # Where tied times leave one part fewer, all keep their latest.
    if not count:
        raise InputError(
            "Nearly all rare rows of a training part share one time, so none can be tested on "
            "earlier ones. Use a finer time, or none."
        )
    for part, own in zip(parts, ends, strict=True):
        codes = None if groups is None else groups[part]
        yield _folds.time_folds(time[part], own[-count:], codes)


def _ranks(name: str, values: ArrayLike, length: int) -> np.ndarray:
    """Numbers the different groups or times from 0, in their order."""
    array = np.asarray(values)
    check_per_row(name, array, length)
    if name == "time" and array.dtype.kind not in "biufmM":
        raise InputError(f"time must hold numbers or datetime64 values, not {array.dtype}.")
    with contextlib.suppress(TypeError):  # `None`, or text among numbers, cannot be sorted.
        if (array == array).all():
            return np.unique(array, return_inverse=True)[1]
    raise InputError(f"{name} has a missing value, or mixes kinds of value. Give each row one.")


def _stream(seed: int, purpose: int, index: int) -> np.random.Generator:
    if seed < 0:
        raise InputError(f"The seed must not be negative, but is {seed}.")
    return np.random.default_rng([seed, purpose, index])


def _require_two(fewest: int, task: str) -> None:
    if fewest < 2:
        raise InputError(f"{task} needs at least 2 rows of each class, but one has {fewest}.")
