"""Cutting imbalanced rows into balanced sets."""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._arrays import as_float, as_mask, keep_rows, shuffled
from ucml_jax._errors import InputError
from ucml_jax._multiset import Multiset, block_size, check_limits
from ucml_jax._training_set import rounded_ratio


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
    return _partition(key, majority, minority, majority_mask, minority_mask, max_sets, size)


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
