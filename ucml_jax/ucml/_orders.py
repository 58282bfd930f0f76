"""Two partitions beside the paper's random one. Both are ours, and docs/ucml.md measures them."""

import jax
import jax.numpy as jnp

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import (
    chunk_elements,
    einsum,
    keep_rows,
    map_chunks,
    shuffled,
    squared_distances,
)
from ucml_jax._core.method import is_count

_KMEANS_STEPS = 10


def cluster_stratified(
    key: jax.Array, x: jax.Array, y: jax.Array, mask: jax.Array, *, num_clusters: int = 8
) -> jax.Array:
    """A partition that gives every block the same mix of k-means clusters. It is not in the paper.

    The clusters come from ten of Lloyd's steps on all real rows, starting from random ones.

    Args:
        key: The random key of the start, and of the order inside each cluster.
        x: Rows [n, dim].
        y: Labels [n].
        mask: Which rows are real [n].
        num_clusters: The k of k-means.

    Returns:
        (i + 1/2)/s for the i-th of a class's s rows in a cluster [n]. Sorting by it spreads each
        cluster evenly through the class.
    """
    if not is_count(num_clusters):
        raise InputError(f"num_clusters must be a positive integer, not {num_clusters!r}.")
    x, order = keep_rows(mask, x), shuffled(key, mask)
    first = order[:num_clusters]

    def nearest(centres: jax.Array) -> jax.Array:
        distances = keep_rows(mask[first], squared_distances(centres, x), jnp.inf)
        return distances.argmin(0).astype(jnp.int32)

    def move(step: int, centres: jax.Array) -> jax.Array:
        members = keep_rows(mask, jax.nn.one_hot(nearest(centres), len(first), dtype=x.dtype))
        counts = members.sum(0)[:, None]
        means = einsum("nk,nd->kd", members, x) / jnp.maximum(counts, 1)
        return jnp.where(counts > 0, means, centres)

    cluster = nearest(jax.lax.fori_loop(0, _KMEANS_STEPS, move, x[first]))
    group = jnp.where(mask, y.astype(jnp.int32) * len(first) + cluster, -1)
    order = order[jnp.argsort(group[order])]
    start, stop = (jnp.searchsorted(group[order], group, side) for side in ("left", "right"))
    rank = jnp.argsort(order).astype(x.dtype) - start.astype(x.dtype)
    return (rank + 0.5) / (stop - start).astype(x.dtype)


def hardness_ordered(key: jax.Array, x: jax.Array, y: jax.Array, mask: jax.Array) -> jax.Array:
    """A partition whose blocks run from the hardest rows to the easiest. It is not in the paper.

    A row is the harder the nearer it lies to another class. This takes time quadratic in n.

    Args:
        key: Not used.
        x: Rows [n, dim].
        y: Labels [n].
        mask: Which rows are real [n].

    Returns:
        Each row's squared distance [n] to the nearest real row of another class.
    """

    def to_other_class(chunk: tuple[jax.Array, jax.Array]) -> jax.Array:
        is_other = mask[None, :] & (chunk[1][:, None] != y[None, :])
        return jnp.where(is_other, squared_distances(chunk[0], x), jnp.inf).min(1)

    return map_chunks(to_other_class, (x, y), max(64, chunk_elements() // len(x)))
