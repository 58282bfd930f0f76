"""Cutting imbalanced rows into balanced sets."""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._arrays import as_float, as_mask, keep_rows, shuffled
from ucml_jax._errors import InputError
from ucml_jax._method import is_count
from ucml_jax._training_set import rounded_ratio


class Multiset(NamedTuple):
    """v balanced sets: set j is `blocks[j]` plus the whole minority.

    Attributes:
        blocks: Majority rows [v, m, dim].
        minority: Minority rows [m, dim].
        row_mask: Which of the m rows are real, in the minority and in every block; all if `None`.
        set_mask: Which of the v sets are real; all if `None`.
    """

    blocks: jax.Array
    minority: jax.Array
    row_mask: jax.Array | None = None
    set_mask: jax.Array | None = None


class Sets(NamedTuple):
    """A `Multiset` ready for arithmetic: padding is zero, and v and m count the real ones."""

    blocks: jax.Array
    minority: jax.Array
    row_mask: jax.Array
    set_mask: jax.Array
    v: jax.Array
    m: jax.Array

    def rows(self) -> jax.Array:
        """Each set's rows [v, 2m, dim], the block first."""
        minority = keep_rows(self.set_mask, jnp.broadcast_to(self.minority, self.blocks.shape))
        return jnp.concatenate([self.blocks, minority], axis=1)

    def means(self) -> jax.Array:
        """Each set's majority mean and minority mean [v, 2, dim]."""
        blocks = self.blocks.sum(1)
        minority = keep_rows(self.set_mask, jnp.broadcast_to(self.minority.sum(0), blocks.shape))
        return jnp.stack([blocks, minority], axis=1) / self.m


def cleaned(sets: Multiset) -> Sets:
    """Checks the shapes, fills in the masks and zeroes the padding."""
    blocks, minority = as_float(sets.blocks), as_float(sets.minority)
    chex.assert_rank(blocks, 3)
    chex.assert_shape(minority, blocks.shape[1:])
    row_mask, set_mask = as_mask(sets.row_mask, len(minority)), as_mask(sets.set_mask, len(blocks))
    v, m = (jnp.maximum(mask.sum(), 1).astype(blocks.dtype) for mask in (set_mask, row_mask))
    blocks = keep_rows(set_mask[:, None] & row_mask[None, :], blocks)
    return Sets(blocks, keep_rows(row_mask, minority), row_mask, set_mask, v, m)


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
    return _partition(key, majority, minority, majority_mask, minority_mask, max_sets, size)


def check_limits(max_sets: int | None, max_set_size: int | None) -> None:
    """Refuses limits that leave no set."""
    for name, limit, least in (("max_sets", max_sets, 1), ("max_set_size", max_set_size, 2)):
        if limit is not None and not (is_count(limit) and limit >= least):
            raise InputError(f"{name} must be None or an integer from {least} up, not {limit!r}.")


def block_size(minority: int, max_set_size: int | None) -> int:
    """m, under a limit on the size of a set."""
    return minority if max_set_size is None else min(minority, max_set_size // 2)


@functools.partial(jax.jit, static_argnums=(5, 6))
def _partition(
    key: jax.Array,
    majority: jax.Array,
    minority: jax.Array,
    majority_mask: jax.Array | None,
    minority_mask: jax.Array | None,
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
    blocks = majority[shuffled(key, majority_mask)[jnp.where(position < n, position, filler)]]

    row_mask, set_mask = row_index < m, (set_index < v) & (n > 0)
    minority = minority[jnp.argsort(~minority_mask)]
    blocks = keep_rows(set_mask[:, None] & row_mask[None, :], blocks)
    return Multiset(blocks, keep_rows(row_mask, minority), row_mask, set_mask)
