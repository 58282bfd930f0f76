"""Turning split masks into padded row indices of one shape."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import pad_to
from ucml_jax._core.training_set import Bounds, bounds_of, bucket_size
from ucml_jax.splits import Splits

# The most rows of a table and the bounds, for a few programs that serve most small data sets.
_COARSE = (
    (1024, Bounds(32, 48)),
    (2560, Bounds(64, 24)),
    (2560, Bounds(32, 80)),
    (4608, Bounds(16, 160)),
    (6144, Bounds(128, 32)),
)
# The shares of those rows that a training or test part is padded to.
_SHARES = (1 / 9, 1 / 4, 9 / 16, 7 / 8, 1)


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


def split_indices(splits: Splits, y: np.ndarray, bucket: bool) -> tuple[Indices, Bounds]:
    """Indices with the leading axes of `splits`, and the static sizes that hold for them all."""
    train, test = np.asarray(splits.train), np.asarray(splits.test)
    shaped = train.shape == test.shape and train.ndim in (2, 3) and train.shape[-1] == len(y)
    if not (shaped and train.size and train.dtype == test.dtype == bool):
        raise InputError(f"Splits must be boolean masks [split, {len(y)}] or [split, fold, n].")
    if (train & test).any():
        raise InputError("A row is in both the training and the test part of a split.")
    places = np.indices(train.shape[:-1], np.int32)
    fold = places[1] + 1 if train.ndim == 3 else np.zeros_like(places[0])
    indices = Indices(_row_indices(train, bucket), _row_indices(test, bucket), places[0], fold)
    return indices, bounds_of(y, train, bucket)


def laid_out(
    splits: Sequence[Splits], y: np.ndarray, bucket: bool | str
) -> tuple[int, list[tuple[Indices, Bounds]]]:
    """The rows that the table is padded to, and the indices and bounds of each of the splits."""
    if isinstance(bucket, str):
        check_name("bucket", bucket, ["coarse"])
    is_fine = bool(bucket) and bucket != "coarse"
    parts = [split_indices(each, y, is_fine) for each in splits]
    for size, limit in _COARSE if bucket == "coarse" and y.dtype == bool else ():
        if len(y) <= size and all(np.less_equal(bounds, limit).all() for _, bounds in parts):
            return size, [(_coarse(indices, len(y), size), limit) for indices, _ in parts]
    return bucket_size(len(y)) if is_fine else len(y), parts


def _coarse(indices: Indices, length: int, size: int) -> Indices:
    def padded(rows: np.ndarray) -> np.ndarray:
        share = next(share for share in _SHARES if rows.shape[-1] <= share * length)
        return widened(rows, math.ceil(share * size))

    return indices._replace(train=padded(indices.train), test=padded(indices.test))


def widened(rows: np.ndarray, width: int) -> np.ndarray:
    """Pads the last axis of row indices."""
    return pad_to(rows + 1, [*rows.shape[:-1], width]) - 1


def flattened(indices: Indices) -> Indices:
    """Merges the split and fold axes."""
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
