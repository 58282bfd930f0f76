"""Cutting imbalanced rows into balanced sets."""

import functools
import math
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import as_float, as_mask, as_rows, keep_rows, shuffled
from ucml_jax._core.multiset import MulticlassSets, Multiset, block_size, check_limits
from ucml_jax._core.parts import UserStep, user_step
from ucml_jax._core.training_set import Bounds, ClassBounds, TrainingSet, rounded_ratio

Partition = Callable[..., jax.Array]


def partition(
    key: jax.Array,
    majority: ArrayLike,
    minority: ArrayLike,
    majority_mask: ArrayLike | None = None,
    minority_mask: ArrayLike | None = None,
    *,
    max_sets: int | None = None,
    max_set_size: int | None = None,
) -> Multiset:
    """Shuffles the majority and cuts it into v = max(1, floor(n / m + 1/2)) blocks of m rows.

    Rounding down drops the remainder. Rounding up fills the last block with random majority rows
    that it does not hold yet. Masking a row gives exactly the sets that deleting it would.

    Args:
        key: The random key of the shuffle.
        majority: Rows [n, dim].
        minority: Rows [m, dim].
        majority_mask: Which majority rows are real.
        minority_mask: Which minority rows are real.
        max_sets: The static length of the set axis. Sets beyond v are masked, and if v is larger
            only this many are kept. It is required when `minority_mask` is traced.
        max_set_size: The most rows in a set. If the minority has more than half as many, a random
            sample of it takes its place, and m counts that.

    Returns:
        The balanced sets, for `fit`.

    >>> sets = partition(jax.random.key(0), jnp.ones((103, 4)), jnp.zeros((10, 4)))
    >>> sets.blocks.shape, sets.minority.shape
    ((10, 10, 4), (10, 4))
    """
    n, m = np.shape(majority)[0], np.shape(minority)[0]
    if not n or not m:
        raise InputError(f"Both classes need rows, but the majority has {n} and the minority {m}.")
    check_limits(max_sets, max_set_size)
    size = block_size(m, max_set_size)
    if max_sets is None:
        if isinstance(minority_mask, jax.core.Tracer):
            raise InputError("With a traced minority_mask, pass the static size max_sets too.")
        real = m if minority_mask is None else np.count_nonzero(np.asarray(minority_mask))
        max_sets = int(rounded_ratio(np.asarray(n), np.asarray(min(real, size))))
    return _partition(key, majority, minority, majority_mask, minority_mask, None, max_sets, size)


def sets_of(
    key: jax.Array,
    data: TrainingSet,
    *,
    max_sets: int | None = None,
    max_set_size: int | None = None,
    partition: Partition | None = None,
) -> Multiset:
    """`partition` for a method record's training set, with matrix patterns flattened.

    Args:
        key: The random key of the shuffle.
        data: The rows, whose `bounds` give the static sizes.
        max_sets: The most sets to keep; all by default.
        max_set_size: As in `partition`.
        partition: `f(key, x, y, mask) -> [n]`, a number for each row. The majority is sorted by it,
            with ties in random order, and then cut into blocks. Rows outside `mask` are zero.

    Returns:
        The balanced sets, for `fit`.
    """
    if data.bounds.num_classes > 2:
        raise InputError(f"y has {data.bounds.num_classes} classes: use multiclass_sets_of.")
    x, y, size = as_rows(data.x), data.y.astype(bool), data.bounds.minority
    is_minority = data.mask & y
    # `flatnonzero` does the same with twice as much to compile.
    rank, index = jnp.cumsum(is_minority, dtype=jnp.int32), jnp.arange(len(x), dtype=jnp.int32)
    places = jnp.where(is_minority, rank - 1, size)
    minority = x[jnp.zeros(size, jnp.int32).at[places].set(index, mode="drop")]
    masks = data.mask & ~y, jnp.arange(size, dtype=jnp.int32) < rank[-1]
    shape = sets_shape(data.bounds, max_sets, max_set_size)
    return _partition(key, x, minority, *masks, _sort_values(partition, key, data), *shape)


def multiclass_sets_of(
    key: jax.Array,
    data: TrainingSet,
    *,
    max_sets: int | None = None,
    max_set_size: int | None = None,
    partition: Partition | None = None,
) -> MulticlassSets:
    """Cuts several classes into balanced sets. The paper builds sets for two only, so this is ours.

    Blocks have the m rows of the rarest class, and there are v = max(1, floor(n / m + 1/2)) sets
    for the n rows of the commonest. Each class is shuffled and cut into blocks, and starts again
    from its first row when it runs out. Masking a row gives the sets that deleting it would.

    Args:
        key: The random key of the shuffle.
        data: The rows, from `training_set`.
        max_sets: The most sets to keep; all by default.
        max_set_size: The most rows in a set. Blocks shrink to fit, which makes more sets.
        partition: Orders each class, as it does the majority in `sets_of`.

    Returns:
        The balanced sets, for `fit`. They are empty if a class has no rows.

    >>> from ucml_jax import training_set
    >>> data = training_set(np.ones((64, 2)), np.repeat([0, 1, 2], [9, 50, 5]))
    >>> multiclass_sets_of(jax.random.key(0), data).blocks.shape
    (10, 3, 5, 2)
    """
    shape = sets_shape(data.bounds, max_sets, max_set_size)
    return _partition_classes(key, data, _sort_values(partition, key, data), *shape)


def sets_shape(
    bounds: Bounds | ClassBounds, max_sets: int | None, max_set_size: int | None
) -> tuple[int, int]:
    """The static v and m that hold any training set within these bounds and limits."""
    check_limits(max_sets, max_set_size, bounds.num_classes)
    count, size = bounds.ratio, block_size(bounds.minority, max_set_size, bounds.num_classes)
    if size < bounds.minority:  # Smaller sets make more of them.
        count = math.ceil((bounds.ratio + 0.5) * bounds.minority / size)
    return min(count, max_sets or count), size


def partition_step(partition: Partition | None) -> UserStep | None:
    """Refuses a function that cannot be called as a partition, and reads its parameters."""
    if partition is None:
        return None
    return user_step("partition", partition, ("key", "x", "y", "mask"))


def _sort_values(
    partition: Partition | None, key: jax.Array, data: TrainingSet
) -> jax.Array | None:
    if partition is None:
        return None
    partition_step(partition)
    x = jax.lax.stop_gradient(keep_rows(data.mask, as_rows(data.x)))
    # `shuffled` folds in the rows' ranks and `compose` 2³¹ - 1, so this key is the function's own.
    values = jnp.asarray(partition(jax.random.fold_in(key, 2**31 - 2), x, data.y, data.mask))
    if values.shape != data.mask.shape:
        raise InputError(
            f"partition must return one number for each of the {len(x):,} rows, but it gave the "
            f"shape {values.shape}."
        )
    return values


def _ordered(key: jax.Array, mask: jax.Array, values: jax.Array | None) -> jax.Array:
    """The real rows' indices by ascending value, with ties in random order, and then the rest."""
    order = shuffled(key, mask)
    return order if values is None else order[jnp.lexsort((values[order], ~mask[order]))]


@functools.partial(jax.jit, static_argnums=(3, 4))
def _partition_classes(
    key: jax.Array, data: TrainingSet, values: jax.Array | None, max_sets: int, size: int
) -> MulticlassSets:
    sizes = data.class_masks().sum(1, dtype=jnp.int32)
    m = jnp.minimum(sizes.min(), size)
    order = _ordered(key, data.mask, values)
    order = order[jnp.lexsort((data.y[order], ~data.mask[order]))]  # The classes follow each other.

    set_index, row_index = jnp.arange(max_sets, dtype=jnp.int32), jnp.arange(size, dtype=jnp.int32)
    position = set_index[:, None, None] * m + row_index[None, None, :]
    starts, lengths = (a[None, :, None] for a in (jnp.cumsum(sizes) - sizes, jnp.maximum(sizes, 1)))
    blocks = as_rows(data.x)[order[starts + position % lengths]]

    row_mask, set_mask = row_index < m, (set_index < rounded_ratio(sizes.max(), m)) & (m > 0)
    blocks = keep_rows(set_mask[:, None, None] & row_mask[None, None, :], blocks)
    return MulticlassSets(blocks, row_mask, set_mask, sizes)


@functools.partial(jax.jit, static_argnums=(6, 7))
def _partition(
    key: jax.Array,
    majority: jax.Array,
    minority: jax.Array,
    majority_mask: jax.Array | None,
    minority_mask: jax.Array | None,
    values: jax.Array | None,
    max_sets: int,
    size: int,
) -> Multiset:
    majority, minority = as_float(majority), as_float(minority)
    chex.assert_shape([majority, minority], (None, majority.shape[-1]))
    majority_mask = as_mask(majority_mask, len(majority))
    minority_mask = as_mask(minority_mask, len(minority))
    if size < len(minority):
        chosen = jnp.sort(shuffled(jax.random.fold_in(key, 0), minority_mask)[:size])
        minority, minority_mask = minority[chosen], minority_mask[chosen]
    n, m = majority_mask.sum(dtype=jnp.int32), minority_mask.sum(dtype=jnp.int32)
    v = rounded_ratio(n, m)

    set_index = jnp.arange(max_sets, dtype=jnp.int32)
    row_index = jnp.arange(len(minority), dtype=jnp.int32)
    position = set_index[:, None] * m + row_index[None, :]
    # Filler rows come at even strides from the earlier blocks, so that no one block is copied.
    filler = (position - n) * jnp.maximum(v - 1, 1) % jnp.maximum(n, 1)
    order = _ordered(key, majority_mask, values)
    blocks = majority[order[jnp.where(position < n, position, filler)]]

    row_mask, set_mask = row_index < m, (set_index < v) & (n > 0)
    minority = minority[jnp.argsort(~minority_mask)]
    blocks = keep_rows(set_mask[:, None] & row_mask[None, :], blocks)
    return Multiset(blocks, keep_rows(row_mask, minority), row_mask, set_mask)
