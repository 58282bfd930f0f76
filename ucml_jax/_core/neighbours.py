"""Each row's nearest other rows: among all of them, or among a bounded number of near ones."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import (
    NARROW,
    as_float,
    as_mask,
    as_vectors,
    chunk_elements,
    chunked_vmap,
    keep_rows,
    map_chunks,
    squared_distances,
)
from ucml_jax._core.method import is_count

# In a bounded search, this many consecutive rows share their candidates.
_GROUP = 64


@functools.partial(jax.jit, static_argnames=("k", "max_candidates"))
def nearest_neighbours(
    x: ArrayLike, k: int, mask: ArrayLike | None = None, *, max_candidates: int | None = None
) -> jax.Array:
    """Finds each row's nearest other rows.

    Distances are Euclidean and ranked in float32, with ties going to the earlier row. Past 16
    columns, rounding may separate distances that tie only on paper. One chunk is held at a time.

    Args:
        x: Rows [n, dim] or patterns [n, p, q].
        k: The number of neighbours.
        mask: Which rows are real.
        max_candidates: With more real rows than this, the search is approximate and its time
            linear. A projection tree puts near rows together, and each row is compared with this
            many around it. Labels play no part, so neither class is favoured.

    Returns:
        Indices [n, k], nearest first; -1 once the rows run out, and for a masked row.
    """
    check_candidates(max_candidates, k)
    used = as_mask(mask, len(jnp.asarray(x)))
    rows = centred_rows(x, used)
    found = min(k, len(rows))
    if max_candidates is None or len(rows) <= max_candidates:
        nearest = _among_all(rows, used, found)
    else:
        nearest = _among_near(rows, used, found, max_candidates)
    nearest = jnp.pad(nearest, ((0, 0), (0, k - found)))
    return jnp.where(used[:, None] & (jnp.arange(k) < used.sum() - 1)[None, :], nearest, -1)


def centred_rows(x: ArrayLike, used: jax.Array) -> jax.Array:
    """Rows [n, dim] with the distances of `x`, ready to be searched. Masked ones are zero."""
    rows = keep_rows(used, as_vectors(as_float(x)))
    if rows.shape[1] <= NARROW:
        return rows
    # Distances then come from products, which lose digits far from the origin. Moving it to a
    # central row, and not to the mean, keeps whole numbers whole.
    mean = rows.sum(0) / jnp.maximum(used.sum(), 1).astype(rows.dtype)
    offsets = jnp.where(used, ((rows - mean[None]) ** 2).sum(1), jnp.inf)
    return keep_rows(used, rows - rows[jnp.argmin(offsets)][None])


def nearest_among(
    rows: jax.Array,
    queries: jax.Array,
    candidates: jax.Array,
    k: int,
    adjust: Callable[[jax.Array, jax.Array], jax.Array] | None = None,
) -> tuple[jax.Array, jax.Array]:
    """For some of the rows, the nearest among some others. One chunk is held at a time.

    Args:
        rows: From `centred_rows`.
        queries: The indices [m] of the rows whose neighbours are sought, padded with -1.
        candidates: The indices of the rows that may be neighbours, likewise. No row is its own.
        k: The number of neighbours.
        adjust: `(squared distances [chunk, candidates], the chunk's indices)` returns the values to
            rank by in their place. Infinity rules a pair out.

    Returns:
        Indices into `rows` [m, k], nearest first, and the values that ranked them. Once the
        candidates run out these are -1 and infinity.
    """
    others = rows[candidates]
    found = min(k, len(candidates))

    def search(own: jax.Array) -> tuple[jax.Array, jax.Array]:
        squares = squared_distances(rows[own], others)
        allowed = (own >= 0)[:, None] & (candidates >= 0)[None] & (own[:, None] != candidates[None])
        return _least(squares if adjust is None else adjust(squares, own), allowed, found)

    values, places = map_chunks(search, queries, max(16, chunk_elements() // len(candidates)))
    nearest = jnp.where(values < jnp.inf, candidates[places], -1)
    rest = (0, 0), (0, k - found)
    return jnp.pad(nearest, rest, constant_values=-1), jnp.pad(
        values, rest, constant_values=jnp.inf
    )


def check_candidates(max_candidates: int | None, k: int) -> None:
    """Refuses a bound that leaves too few candidates."""
    if max_candidates is not None and not (is_count(max_candidates) and max_candidates > k):
        raise InputError(
            f"max_candidates must be None or an integer above {k}, the number of neighbours "
            f"sought, not {max_candidates!r}."
        )


def _among_all(rows: jax.Array, used: jax.Array, k: int) -> jax.Array:
    index = jnp.arange(len(rows))

    def search(own: jax.Array) -> jax.Array:
        return _best(rows[own], rows, used[None, :] & (own[:, None] != index[None, :]), k)

    return map_chunks(search, index, max(16, chunk_elements() // len(rows)))


def _among_near(rows: jax.Array, used: jax.Array, k: int, size: int) -> jax.Array:
    """Searches a window of `size` places in the tree's order, centred on each group of rows."""
    count, group = used.sum(dtype=jnp.int32), min(_GROUP, max(1, size // 8))
    order = _tree_order(rows, used, size)
    rows = rows[order]

    def search(first: jax.Array) -> jax.Array:
        own = first + jnp.arange(group, dtype=jnp.int32)
        start = jnp.clip(first + (group - size) // 2, 0, jnp.maximum(count - size, 0))
        window = start + jnp.arange(size, dtype=jnp.int32)
        allowed = (window < count)[None, :] & (own[:, None] != window[None, :])
        return start + _best(rows[own], jax.lax.dynamic_slice_in_dim(rows, start, size), allowed, k)

    firsts = jnp.arange(0, len(rows), group, dtype=jnp.int32)
    places = chunked_vmap(search, firsts, chunk_elements() // (group * size)).reshape(-1, k)
    return jnp.zeros((len(rows), k), order.dtype).at[order].set(order[places[: len(rows)]])


def _tree_order(rows: jax.Array, used: jax.Array, size: int) -> jax.Array:
    """The real rows' indices, leaf by leaf, and then the rest. Up to `size` rows keep their order.

    Each cell is halved along the line through two of its own rows, which tends to be a direction
    in which it is wide, until a window holds several cells.
    """
    count, place = used.sum(dtype=jnp.int32), jnp.arange(len(rows), dtype=jnp.int32)

    def too_large(tree: tuple[jax.Array, ...]) -> jax.Array:
        return (count > size) & (tree[2].max() > max(1, size // 4))

    def halve(tree: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array, jax.Array]:
        order, start, length = tree  # Of the cell in which each place lies.
        line = rows[order[start + length // 4]] - rows[order[start + 3 * length // 4]]
        order = jax.lax.sort((start, (rows[order] * line).sum(1), order), num_keys=2)[2]
        half = length // 2
        upper = place >= start + half
        return order, jnp.where(upper, start + half, start), jnp.where(upper, length - half, half)

    is_real, order = place < count, jnp.argsort(~used).astype(jnp.int32)
    root = order, jnp.where(is_real, 0, place), jnp.where(is_real, count, 1)
    return jax.lax.while_loop(too_large, halve, root)[0]


def _best(queries: jax.Array, candidates: jax.Array, allowed: jax.Array, k: int) -> jax.Array:
    return _least(squared_distances(queries, candidates), allowed, k)[1]


def _least(values: jax.Array, allowed: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    nearness = jnp.where(allowed, -values, -jnp.inf).astype(jnp.float32)
    # On a CPU, top_k is a full sort in float64, or when the compiler sees its result sliced.
    # One barrier around both results aborts XLA in a program for several devices.
    nearness, places = map(jax.lax.optimization_barrier, jax.lax.top_k(nearness, k))
    return -nearness, places
