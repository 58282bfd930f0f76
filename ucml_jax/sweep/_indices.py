"""Turning split masks into padded row indices of one shape."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import pad_to
from ucml_jax._core.training_set import Bounds, bounds_of, bucket_size
from ucml_jax.splits import Splits

# Coarse padding gives a small table the next of these sizes, and its parts whole halves of that.
# Beyond the last, fitting the padding would cost more than compiling.
_TABLE_ROWS = (2048, 4608, 6144)
_COLUMNS = (16, 64)
_RATIO_STEP = 32
_LEAST_BOUNDS = Bounds(32, 64)
_MOST_BALANCED_ROWS = 4096


class Data(NamedTuple):
    """The rows that all splits index. `x` is [1, n, ...], or [split, n, ...]."""

    x: Any
    y: Any
    weight: Any


class Indices(NamedTuple):
    """Each split's or fold's rows, padded with -1, and its numbers: fold 0 is a whole split."""

    train: Any
    test: Any
    split: Any
    fold: Any
    seed: Any = None
    params: Any = None  # Numeric values of its own, by name.
    wanted: Any = None  # Which of the program's settings to run; all by default.


def split_indices(splits: Splits, y: np.ndarray, bucket: bool) -> tuple[Indices, Bounds]:
    """Indices with the leading axes of `splits`, and the static sizes that hold for them all."""
    train = np.asarray(splits.train)
    test = np.asarray(splits.test)
    shaped = train.shape == test.shape and train.ndim in (2, 3) and train.shape[-1] == len(y)
    if not (shaped and train.size and train.dtype == test.dtype == bool):
        raise InputError(f"Splits must be boolean masks [split, {len(y)}] or [split, fold, n].")
    if (train & test).any():
        raise InputError("A row is in both the training and the test part of a split.")
    places = np.indices(train.shape[:-1], np.int32)
    fold = places[1] + 1 if train.ndim == 3 else np.zeros_like(places[0])
    indices = Indices(_row_indices(train, bucket), _row_indices(test, bucket), places[0], fold)
    return indices, bounds_of(y, train, bucket)


def coarse_layout(
    parts: Sequence[tuple[Indices, Bounds]], y: np.ndarray
) -> tuple[int, list[tuple[Indices, Bounds]]] | None:
    """The padded rows of a small table of two classes, and its parts at coarse sizes."""
    if y.dtype != bool or len(y) > _TABLE_ROWS[-1]:
        return None
    minority, ratio = np.max([bounds for _, bounds in parts], axis=0).tolist()
    bounds = _LEAST_BOUNDS
    if minority > bounds.minority or ratio > bounds.ratio:
        bounds = Bounds(max(16, 1 << (minority - 1).bit_length()), ratio + -ratio % _RATIO_STEP)
    if bounds.minority * bounds.ratio > _MOST_BALANCED_ROWS:
        bounds = Bounds(bucket_size(minority), bucket_size(ratio))
    size = next(size for size in _TABLE_ROWS if size >= len(y))

    def padded(each: list[np.ndarray]) -> list[np.ndarray]:
        most = max(rows.shape[-1] for rows in each)
        return [pad_to(rows, [*rows.shape[:-1], most + -most % (size // 2)], -1) for rows in each]

    trains = padded([indices.train for indices, _ in parts])
    tests = padded([indices.test for indices, _ in parts])
    return size, [
        (indices._replace(train=train, test=test), bounds)
        for (indices, _), train, test in zip(parts, trains, tests, strict=True)
    ]


def coarse_shape(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape that narrow rows are padded to. Small patterns keep theirs."""
    if math.prod(shape) > _COLUMNS[-1]:
        return None
    return shape if len(shape) > 1 else (next(size for size in _COLUMNS if size >= shape[0]),)


def checked_seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    """The seeds that a count or a list stands for."""
    given: Any = range(seeds) if isinstance(seeds, int | np.integer) else seeds
    listed = list(given) if np.iterable(given) else []
    if not listed or not all(isinstance(s, int | np.integer) and 0 <= s < 2**32 for s in listed):
        raise InputError(
            f"seeds must be a positive count, or a list of 32-bit unsigned integers, not {seeds!r}."
        )
    return tuple(map(int, listed))


def with_seeds(indices: Indices, seeds: tuple[int, ...]) -> Indices:
    """Repeats each split or fold along a further leading axis, once for each seed."""
    axis = indices.split.ndim
    repeated = jax.tree.map(lambda a: np.stack([a] * len(seeds), axis), indices)
    return repeated._replace(seed=np.broadcast_to(np.array(seeds, np.uint32), repeated.split.shape))


def flattened(indices: Indices) -> Indices:
    """Merges the split, fold and seed axes."""
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[indices.split.ndim :]), indices)


def spread_scores(scores: np.ndarray, test: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Moves scores [split, ..., test row] to their rows' places in `y`; other rows get NaN.

    Those of several classes go from [split, ..., class, test row] to [split, ..., row, class].
    """
    spread = np.full((*scores.shape[:-1], len(y)), np.nan, scores.dtype)
    for target, values, rows in zip(spread, scores, test, strict=True):
        target[..., rows[rows >= 0]] = values[..., rows >= 0]
    return spread if y.dtype == bool else spread.swapaxes(-1, -2)


def _row_indices(masks: np.ndarray, bucket: bool) -> np.ndarray:
    counts = masks.sum(-1)
    width = max(1, int(counts.max()))
    indices = np.full((*counts.shape, bucket_size(width) if bucket else width), -1, np.int32)
    rows = np.broadcast_to(np.arange(masks.shape[-1], dtype=np.int32), masks.shape)
    indices[np.arange(indices.shape[-1]) < counts[..., None]] = rows[masks]
    return indices
