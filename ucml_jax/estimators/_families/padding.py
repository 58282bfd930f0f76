"""Padding to a few shapes, so that all folds, the final fit and similar data share one program.

Compiling takes seconds and a small fit milliseconds, so small data is padded generously.
"""

import dataclasses

import jax
import numpy as np

from ucml_jax._core.arrays import pad_to
from ucml_jax._core.training_set import Bounds, TrainingSet, bounds_of, bucket_size, training_set

_SMALL_ROWS = (512, 2048, 4096)
_SMALL_WIDE_ROWS = (512, 1024)
_SMALL_WIDTHS = (16, 32, 64)
_SMALL_BOUNDS = (Bounds(32, 16), Bounds(128, 16), Bounds(32, 64))
# Up to the largest small width, these cost little too.
_NARROW_BOUNDS = (*_SMALL_BOUNDS, Bounds(128, 64), Bounds(32, 256), Bounds(512, 16))
# From this many minority rows, a masked set costs too much to pad a few sets to eight.
_LARGE_MINORITY = 512


def padded_rows(rows: int, width: int = 1) -> int:
    """The number of rows that a training set is padded to, for a method of `width` columns."""
    sizes = _SMALL_ROWS if width <= _SMALL_WIDTHS[-1] else _SMALL_WIDE_ROWS
    return next((size for size in sizes if rows <= size), bucket_size(rows))


def padded_width(rows: int, width: int) -> int:
    """The number of columns that a training set is padded to."""
    sizes = _SMALL_WIDTHS if rows <= _SMALL_ROWS[-1] else ()
    return next((size for size in sizes if width <= size), bucket_size(width))


def shared_bounds(y: np.ndarray, masks: np.ndarray, width: int = 1) -> list[Bounds]:
    """Bounds for each training mask [fit, n], the last of which is the final fit's.

    They are all the same, except for a fold so much more imbalanced that it would slow the rest.
    `width` counts the columns that the method works on.
    """
    own = [_bucketed(bounds_of(y, mask, bucket=False)) for mask in masks]
    ratio = max(bounds.ratio for bounds in own if bounds.ratio <= 4 * own[-1].ratio)
    needed = Bounds(own[-1].minority, ratio)
    usual = _NARROW_BOUNDS if width <= _SMALL_WIDTHS[-1] else _SMALL_BOUNDS
    shared = next((small for small in usual if _holds(small, needed)), needed)
    return [shared if _holds(shared, bounds) else bounds for bounds in own]


def padded_set(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    thinning: float,
    shape: tuple[int, int],
    bounds: Bounds,
) -> TrainingSet:
    """A training set of exactly the given shape and bounds."""
    data = training_set(
        pad_to(x, shape),
        pad_to(y, shape[:1]),
        mask=np.arange(shape[0]) < len(x),
        weight=pad_to(weight, shape[:1]),
    )
    ratio = jax.device_put(np.asarray(thinning, data.x.dtype))
    return dataclasses.replace(data, bounds=bounds, thinning=ratio)


def _bucketed(bounds: Bounds) -> Bounds:
    few_large_sets = bounds.minority > _LARGE_MINORITY and bounds.ratio <= 4
    return Bounds(bucket_size(bounds.minority), 4 if few_large_sets else bucket_size(bounds.ratio))


def _holds(outer: Bounds, inner: Bounds) -> bool:
    return outer.minority >= inner.minority and outer.ratio >= inner.ratio
