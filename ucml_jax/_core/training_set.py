"""The rows that a method learns from, with the static sizes that its arrays need."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._base.limits import MAX_CLASSES
from ucml_jax._core.arrays import check_per_row, pad_to


class Bounds(NamedTuple):
    """Static upper limits, over all the training sets that share one compiled program."""

    minority: int
    """The most minority rows."""
    ratio: int
    """The largest ratio of majority to minority rows, rounded and at least 1."""

    @property
    def num_classes(self) -> int:
        """Two. Data with more has `ClassBounds`."""
        return 2


class ClassBounds(NamedTuple):
    """`Bounds` for three classes or more. Sizes count the classes that a training set holds."""

    minority: int
    """The most rows of the rarest class."""
    ratio: int
    """The largest ratio of the commonest class to the rarest, rounded and at least 1."""
    num_classes: int
    """Labels run from 0 to one less than this."""
    against_rest: Bounds
    """Holds for each class against all the others, with the smaller side as the minority."""
    against_one: Bounds
    """Holds for each pair of classes, with the smaller one as the minority."""
    pair_rows: int
    """The most rows of any two classes together."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """What `Method.prepare` receives. Build one with `training_set`.

    Attributes:
        x: Rows [n, dim], or matrix patterns [n, p, q].
        y: Booleans [n], true for the minority. A method with `multiclass` gets int32 labels from
            0 to `bounds.num_classes - 1` instead, even for two classes. They are in no order of
            size, and padding has label 0.
        mask: Booleans [n], false for padding, which a method must ignore.
        weight: Sample weights [n]; zero for padding.
        bounds: Static sizes, for a method whose shapes depend on the class counts: `Bounds` for two
            classes, and `ClassBounds` for more. Both have `minority`, `ratio` and `num_classes`.
        thinning: If these rows are a sample, the class ratio of all the rows over that of these.
            A method that balances the classes by counting rows must allow for it.
    """

    x: jax.Array
    y: jax.Array
    mask: jax.Array
    weight: jax.Array
    bounds: Any = dataclasses.field(metadata={"static": True})
    thinning: jax.Array | None = None

    def class_masks(self) -> jax.Array:
        """Which real rows each class holds [classes, n]. Summing over rows gives the sizes."""
        classes = np.arange(self.bounds.num_classes, dtype=np.int32)
        return (self.y.astype(np.int32)[None] == classes[:, None]) & self.mask[None]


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
        y: Labels [n]: 1 for the minority, else 0; or several classes, numbered from 0.
        mask: The rows to use; all by default.
        weight: Sample weights [n], for methods that take them.
        bucket: Pad to one of a few sizes, so that similar data reuses a compiled program.

    Returns:
        The rows on the device, for `Method.train`.
    """
    labels = class_labels(y)
    rows = float_rows(x, len(labels))
    check_per_row("mask", mask, len(labels))
    used = np.ones(len(labels), bool) if mask is None else np.asarray(mask, bool)
    weights = np.where(used, sample_weights(weight, len(labels)), 0).astype(rows.dtype)
    size = bucket_size(len(labels)) if bucket else len(labels)
    arrays = {"x": rows, "y": labels, "mask": used, "weight": weights}
    padded = {name: jax.device_put(pad_to(array, [size])) for name, array in arrays.items()}
    return TrainingSet(**padded, bounds=bounds_of(labels, used, bucket))


def class_labels(y: ArrayLike) -> np.ndarray:
    """Returns 0/1 labels as booleans and those of several classes as int32, and refuses others."""
    labels = np.asarray(y)
    if labels.ndim == 1 and np.isin(labels, (0, 1)).all():
        return labels.astype(bool)
    classes = np.unique(labels if labels.ndim == 1 and labels.dtype.kind in "iuf" else np.empty(0))
    if not len(classes) or not np.array_equal(classes, np.arange(len(classes))):
        raise InputError(
            "y must be a vector with 1 for the minority class and 0 for the rest, or number "
            "several classes 0, 1, 2, ... with none left out, as np.unique(y, return_inverse=True) "
            "does."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes, but the limit is {MAX_CLASSES}.")
    return labels.astype(np.int32)


def num_classes(y: np.ndarray) -> int:
    """How many classes there are in labels that `class_labels` accepts."""
    return max(2, int(y.max(initial=0)) + 1)


def class_sizes(y: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The rows of each class [..., classes] in each of the masks [..., n]."""
    return np.stack([(masks & (y == k)).sum(-1) for k in range(num_classes(y))], axis=-1)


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


def bounds_of(y: np.ndarray, masks: np.ndarray, bucket: bool) -> Any:
    """The `Bounds`, or `ClassBounds`, that hold for each of the training masks [..., n]."""
    sizes = class_sizes(y, masks)
    if sizes.shape[-1] == 2:
        return _bounds(sizes[..., 1], sizes[..., 0], bucket)
    commonest, rest = sizes.max(-1, keepdims=True), sizes.sum(-1, keepdims=True) - sizes
    rarest = np.where(sizes > 0, sizes, commonest).min(-1, keepdims=True)
    pair_rows = max(1, int(np.sort(sizes)[..., -2:].sum(-1).max()))
    return ClassBounds(
        *_bounds(rarest, commonest, bucket),
        num_classes=sizes.shape[-1],
        against_rest=_bounds(np.minimum(sizes, rest), np.maximum(sizes, rest), bucket),
        against_one=_bounds(np.sort(sizes)[..., :-1], commonest, bucket),
        pair_rows=bucket_size(pair_rows) if bucket else pair_rows,
    )


def _bounds(minority: np.ndarray, majority: np.ndarray, bucket: bool) -> Bounds:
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
