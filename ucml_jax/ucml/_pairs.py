"""Sums over all pairs of a set's rows, in memory that is linear in the rows."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from ucml_jax._core.arrays import (
    NARROW,
    chunk_elements,
    einsum,
    into_chunks,
    keep_rows,
    pad_to,
    squared_distances,
)
from ucml_jax._core.multiset import Sets

Dissimilarity = Callable[[jax.Array], jax.Array]

_LARGE_BLOCK = 96


def mean_over_pairs(sets: Sets, dissimilarity: Dissimilarity) -> jax.Array:
    """For each row p, the mean of f(‖x_p - x_q‖²) over its set's rows q, as [v, c·m].

    A shared minority's distances to itself serve all sets. Under a `vmap` over σ², all distances
    are computed once.
    """
    block = sets.blocks
    shared = sets.minority[None]
    if sets.is_multiclass:
        return _pair_sums(block, block, sets.real_rows(), dissimilarity)[0].T / sets.size()
    in_minority, _ = _pair_sums(shared, shared, sets.row_mask, dissimilarity)
    of_block, to_block = _pair_sums(block, sets.rows(), sets.row_mask, dissimilarity)
    return jnp.concatenate([of_block, in_minority + to_block[len(of_block) :]]).T / sets.size()


def _pair_sums(
    a: jax.Array, b: jax.Array, mask: jax.Array, dissimilarity: Dissimilarity
) -> tuple[jax.Array, jax.Array]:
    """The sums [m, v] and [n, v] of 1 - α over the pairs of rows from a [v, m, dim], b [v, n, dim].

    It takes a chunk of a's rows at a time. Small sets lie along the last, vectorised axis, and
    large ones take turns.
    """
    v, n, _ = b.shape
    if len(mask) >= _LARGE_BLOCK:
        rows, columns = jax.lax.map(lambda x: _in_one_set(x[0], x[1], mask, dissimilarity), (a, b))
        return rows.T, columns.T
    chunks = into_chunks(jnp.swapaxes(a, 0, 1), chunk_elements() // (v * n))
    real = pad_to(mask, [chunks.shape[0] * chunks.shape[1]], False)

    def add(columns: jax.Array, chunk: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        pairs = chunk[1][:, None] & jnp.tile(mask, n // len(mask))[None, :]
        values = keep_rows(pairs, dissimilarity(_distances(chunk[0], b)))
        return columns + values.sum(0), values.sum(1)

    start = jnp.zeros((n, v), a.dtype)
    columns, rows = jax.lax.scan(add, start, (chunks, real.reshape(chunks.shape[:2])))
    return rows.reshape(-1, v)[: len(mask)], columns


def _in_one_set(
    a: jax.Array, b: jax.Array, mask: jax.Array, dissimilarity: Dissimilarity
) -> tuple[jax.Array, jax.Array]:
    """`_pair_sums` for a [m, dim] and b [n, dim], whose sums are matrix products."""
    chunks = into_chunks(a, max(64, chunk_elements() // len(b)))
    real = mask.astype(a.dtype)
    of_a = pad_to(real, [chunks.shape[0] * chunks.shape[1]]).reshape(chunks.shape[:2])
    of_b = jnp.tile(real, len(b) // len(a))

    def add(columns: jax.Array, chunk: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        values = dissimilarity(squared_distances(chunk[0], b))
        return columns + einsum("c,cn->n", chunk[1], values), einsum("cn,n->c", values, of_b)

    columns, rows = jax.lax.scan(add, jnp.zeros_like(b[:, 0]), (chunks, of_a))
    return rows.ravel()[: len(a)] * real, columns * of_b


def _distances(a: jax.Array, b: jax.Array) -> jax.Array:
    """Squared distances [c, n, v] between each set's rows in a [c, v, dim] and b [v, n, dim]."""
    if a.shape[-1] > NARROW:
        return jnp.moveaxis(squared_distances(jnp.swapaxes(a, 0, 1), b), 0, -1)

    # As a loop, this is stored. Unrolled, the compiler would redo it inside each σ²'s kernel.
    def add(total: jax.Array, columns: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        return total + (columns[0][:, None, :] - columns[1][None, :, :]) ** 2, None

    start = jnp.zeros((len(a), b.shape[1], len(b)), a.dtype)
    return jax.lax.scan(add, start, (jnp.moveaxis(a, -1, 0), b.T))[0]
