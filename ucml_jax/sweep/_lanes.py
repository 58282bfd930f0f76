"""Turning split masks into padded row indices of one shape, a lane per split or fold."""

from typing import Any, NamedTuple

import jax
import numpy as np

from ucml_jax._errors import InputError
from ucml_jax._training_set import Bounds, bounds_of, bucket_size
from ucml_jax.splits import Splits


class Table(NamedTuple):
    """The data that all lanes index. `x` is [1, n, ...], or [split, n, ...]."""

    x: Any
    y: Any
    weight: Any


class Lanes(NamedTuple):
    """Each lane's rows, padded with -1, and its place: fold 0 is a whole split."""

    train: Any
    test: Any
    split: Any
    fold: Any


def make_lanes(splits: Splits, y: np.ndarray, bucket: bool) -> tuple[Lanes, Bounds]:
    """Lanes with the leading axes of `splits`, and the static sizes that hold for them all."""
    train, test = np.asarray(splits.train), np.asarray(splits.test)
    shaped = train.shape == test.shape and train.ndim in (2, 3) and train.shape[-1] == len(y)
    if not (shaped and train.size and train.dtype == test.dtype == bool):
        raise InputError(f"Splits must be boolean masks [split, {len(y)}] or [split, fold, n].")
    if (train & test).any():
        raise InputError("A row is in both the training and the test part of a split.")
    places = np.indices(train.shape[:-1], np.int32)
    fold = places[1] + 1 if train.ndim == 3 else np.zeros_like(places[0])
    lanes = Lanes(_indices(train, bucket), _indices(test, bucket), places[0], fold)
    return lanes, bounds_of(y, train, bucket)


def flattened(lanes: Lanes) -> Lanes:
    """Merges the split and fold axes."""
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[lanes.split.ndim :]), lanes)


def spread_scores(scores: np.ndarray, test: np.ndarray, num_rows: int) -> np.ndarray:
    """Moves scores [lane, ..., test row] to their rows' places; other rows get NaN."""
    spread = np.full((*scores.shape[:-1], num_rows), np.nan, scores.dtype)
    for target, values, rows in zip(spread, scores, test, strict=True):
        target[..., rows[rows >= 0]] = values[..., rows >= 0]
    return spread


def _indices(masks: np.ndarray, bucket: bool) -> np.ndarray:
    counts = masks.sum(-1)
    width = max(1, int(counts.max()))
    indices = np.full((*counts.shape, bucket_size(width) if bucket else width), -1, np.int32)
    rows = np.broadcast_to(np.arange(masks.shape[-1], dtype=np.int32), masks.shape)
    indices[np.arange(indices.shape[-1]) < counts[..., None]] = rows[masks]
    return indices
