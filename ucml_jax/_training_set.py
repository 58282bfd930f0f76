"""The rows that a method learns from, with the static sizes that its arrays need."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from ucml_jax._arrays import check_per_row, pad_to
from ucml_jax._errors import InputError


class Bounds(NamedTuple):
    """Static upper limits, over all the training sets that share one compiled program."""

    minority: int
    """The most minority rows."""
    ratio: int
    """The largest ratio of majority to minority rows, rounded and at least 1."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """What `Method.prepare` receives. Build one with `training_set`.

    Attributes:
        x: Rows [n, dim], or matrix patterns [n, p, q].
        y: Booleans [n], true for the minority.
        mask: Booleans [n], false for padding, which a method must ignore.
        weight: Sample weights [n]; zero for padding.
        bounds: Static sizes, for a method whose shapes depend on the class counts.
        thinning: If these rows are a sample, the class ratio of all the rows over that of these.
            A method that balances the classes by counting rows must allow for it.
    """

    x: jax.Array
    y: jax.Array
    mask: jax.Array
    weight: jax.Array
    bounds: Bounds = dataclasses.field(metadata={"static": True})
    thinning: jax.Array | None = None


def training_set(
    x: ArrayLike,
    y: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bucket: bool = False,
) -> TrainingSet:
    """Checks training data and works out its static sizes. Call it outside `jit`.

    Args:
        x: Rows [n, dim] or patterns [n, p, q]. Float64 is kept only if JAX has it enabled.
        y: Labels [n]: 1 for the minority, else 0.
        mask: The rows to use; all by default.
        weight: Sample weights [n], for methods that take them.
        bucket: Pad to one of a few sizes, so that similar data reuses a compiled program.

    Returns:
        The rows on the device, for `Method.train`.
    """
    labels = binary_labels(y)
    rows = float_rows(x, len(labels))
    check_per_row("mask", mask, len(labels))
    used = np.ones(len(labels), bool) if mask is None else np.asarray(mask, bool)
    weights = np.where(used, sample_weights(weight, len(labels)), 0).astype(rows.dtype)
    size = bucket_size(len(labels)) if bucket else len(labels)
    arrays = {"x": rows, "y": labels, "mask": used, "weight": weights}
    padded = {name: jax.device_put(pad_to(array, [size])) for name, array in arrays.items()}
    return TrainingSet(**padded, bounds=bounds_of(labels, used, bucket))


def binary_labels(y: ArrayLike) -> np.ndarray:
    """Returns 0/1 labels as booleans, and refuses any others."""
    labels = np.asarray(y)
    if labels.ndim != 1 or not np.isin(labels, (0, 1)).all():
        raise InputError("y must be a vector with 1 for the minority class and 0 for the rest.")
    return labels.astype(bool)


def float_rows(x: ArrayLike, length: int, axis: int = 0) -> np.ndarray:
    """Returns `x` in the float type that JAX will compute in, having checked its row count."""
    rows = np.asarray(x)
    if rows.ndim < axis + 2 or rows.shape[axis] != length:
        raise InputError(f"x has shape {rows.shape}, but needs a row for each of {length} labels.")
    dtype = np.float32 if rows.dtype == np.float32 else jax.dtypes.canonicalize_dtype(np.float64)
    return rows.astype(dtype, copy=False)


def sample_weights(weight: ArrayLike | None, length: int) -> np.ndarray:
    """Returns checked sample weights, or ones."""
    weights = np.ones(length) if weight is None else np.asarray(weight, float)
    if weights.shape != (length,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"Sample weights must be {length} finite numbers, none negative.")
    return weights


def rounded_ratio(majority: Any, minority: Any) -> Any:
    """max(1, floor(majority / minority + 1/2)), exactly, for NumPy or JAX integer counts."""
    minority = minority.clip(min=1)
    return ((2 * majority + minority) // (2 * minority)).clip(min=1)


def bounds_of(y: np.ndarray, masks: np.ndarray, bucket: bool) -> Bounds:
    """The bounds that hold for each of the training masks [..., n]."""
    minority, majority = (masks & y).sum(-1), (masks & ~y).sum(-1)
    ratio = np.where(minority > 0, rounded_ratio(majority, minority), 1)
    sizes = max(1, int(minority.max())), int(ratio.max())
    return Bounds(*(bucket_size(size) if bucket else size for size in sizes))


def bucket_size(size: int) -> int:
    """Rounds up to the next of 8, 12, 16, 24, 32, 48, ...

    >>> [bucket_size(size) for size in (1, 13, 16, 17, 1000)]
    [8, 16, 16, 24, 1024]
    """
    power = max(8, 1 << (size - 1).bit_length())
    return 3 * power // 4 if 8 < size <= 3 * power // 4 else power
