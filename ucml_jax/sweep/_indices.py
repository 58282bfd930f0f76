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

# Coarse padding rounds a small table's sizes up by these steps, so that few programs serve all.
_ROW_STEP = 1536
_RATIO_STEP = 32
_PARTS_OF_A_TABLE = 9  # The usual shares of a split or a fold lie well between two ninths.
_LEAST_BOUNDS = Bounds(32, 64)
# Beyond these, fitting the padding would cost more than compiling.
_MOST_ROWS = 6144
_MOST_BALANCED_ROWS = 4096
_MOST_COLUMNS = 64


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
    only: Any = None  # The flat index of the one setting to score, or -1 for all.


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
    if y.dtype != bool or len(y) > _MOST_ROWS:
        return None
    minority, ratio = np.max([bounds for _, bounds in parts], axis=0).tolist()
    bounds = _LEAST_BOUNDS
    if minority > bounds.minority or ratio > bounds.ratio:
        bounds = Bounds(max(16, 1 << (minority - 1).bit_length()), ratio + -ratio % _RATIO_STEP)
    if bounds.minority * bounds.ratio > _MOST_BALANCED_ROWS:
        return None
    size = len(y) + -len(y) % _ROW_STEP

    def padded(rows: np.ndarray) -> np.ndarray:
        ninths = math.ceil(_PARTS_OF_A_TABLE * rows.shape[-1] / len(y))
        return pad_to(rows, [*rows.shape[:-1], math.ceil(size * ninths / _PARTS_OF_A_TABLE)], -1)

    return size, [
        (i._replace(train=padded(i.train), test=padded(i.test)), bounds) for i, _ in parts
    ]


def coarse_width(shape: tuple[int, ...]) -> int | None:
    """The columns that rows of this shape are padded to, a power of four, if they are narrow."""
    if len(shape) != 1 or shape[0] > _MOST_COLUMNS:
        return None
    return max(16, 4 ** math.ceil(math.log2(max(shape[0], 1)) / 2))


def in_one_shape(parts: Sequence[Indices], test_chunk: int) -> list[Indices]:
    """Pads all parts to the same numbers of rows, with the test rows in whole chunks."""
    train = max(part.train.shape[-1] for part in parts)
    test = max(part.test.shape[-1] for part in parts)
    return [
        part._replace(
            train=pad_to(part.train, [*part.split.shape, train], -1),
            test=pad_to(part.test, [*part.split.shape, test + -test % test_chunk], -1),
            only=np.full(part.split.shape, -1, np.int32),
        )
        for part in parts
    ]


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
