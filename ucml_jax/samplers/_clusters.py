"""SMOTE inside the clusters that a class dominates."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core.arrays import chunk_elements, keep_rows, map_chunks, squared_distances
from ucml_jax._core.neighbours import centred_rows
from ucml_jax._core.status import Status
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.samplers._checks import MAX_K, sampler
from ucml_jax.samplers._growth import Pool, draw, grown, lacks_neighbours, weighted_picks
from ucml_jax.samplers._resampled import Resampled

_MAX_SWEEPS = 100


@sampler()
def kmeans_smote(
    key: jax.Array,
    data: TrainingSet,
    *,
    ratio: ArrayLike = 1.0,
    k: ArrayLike = 2.0,
    num_clusters: int = 8,
    balance_threshold: ArrayLike = 0.5,
    density_exponent: float | None = None,
    max_k: int = MAX_K,
) -> Resampled:
    """K-means SMOTE (Douzas et al., 2018): SMOTE inside clusters, and most in the sparse ones.

    K-means clusters all the rows. A cluster serves a class that has more than k rows in it and
    reaches `balance_threshold`. It gets new rows in proportion to d^e / r, where the class has r
    rows there, a mean distance d apart. A class that no cluster serves gets plain SMOTE, and the
    status `NO_BORDER`. That is usual for a very rare class, unless the threshold is lowered.

    Args:
        key: The random key.
        data: The rows, from `training_set`.
        ratio: As in `smote`.
        k: As in `smote`.
        num_clusters: The number of clusters, which is imbalanced-learn's `kmeans_estimator`.
        balance_threshold: The class's least share of a cluster. When several classes grow, each
            has this times its share of the new rows.
        density_exponent: e. By default it is imbalanced-learn's 0.16·(log₁.₆ r)^1.8.
        max_k: The static limit of `k`.

    Returns:
        The rows that were given, and then the new ones.
    """
    pool = Pool.of(data, ratio)
    rows = centred_rows(data.x, data.mask)
    cluster = _kmeans(jax.random.fold_in(key, 1), rows, data.mask, num_clusters)
    group = pool.labels * num_clusters + cluster
    num_groups = data.bounds.num_classes * num_clusters
    sizes = jax.ops.segment_sum(data.mask.astype(rows.dtype), group, num_groups)
    totals = sizes.reshape(-1, num_clusters).sum(0)

    # From here on there is a value for each row of the pool.
    size = sizes[group[pool.indices]]
    needed = pool.needed.astype(rows.dtype)
    least = balance_threshold * (needed / jnp.maximum(needed.sum(), 1))[pool.labels[pool.indices]]
    serves = (pool.indices >= 0) & (size > k) & (size >= least * totals[cluster[pool.indices]])
    is_served = pool.any_in_class(serves)
    apart = _summed_distances(rows, pool.indices, group, num_groups) / (size * (size - 1))
    exponent = 0.16 * (jnp.log(size) / math.log(1.6)) ** 1.8
    exponent = exponent if density_exponent is None else jnp.full_like(size, density_exponent)
    # The powers overflow, so each class's chances are scaled in logarithms.
    log_chance = exponent * jnp.log(jnp.maximum(apart, 1e-30)) - 2 * jnp.log(size)
    highest = jnp.where(pool.members & serves[None], log_chance[None], -jnp.inf).max(1)
    chance = jnp.where(serves, jnp.exp(log_chance - highest[pool.labels[pool.indices]]), 0)

    neighbours = jnp.where(
        is_served[:, None],
        pool.neighbours(data, group, max_k),
        pool.neighbours(data, pool.labels, max_k),
    )
    draws = draw(key, data, pool, neighbours, k, jnp.where(is_served, chance, 1), evenly=True)
    has_few = pool.any_growing(~is_served & lacks_neighbours(neighbours, k))
    no_cluster = pool.any_growing(~is_served)
    return grown(
        data, pool, draws, (no_cluster, Status.NO_BORDER), (has_few, Status.FEW_NEIGHBOURS)
    )


def _kmeans(key: jax.Array, rows: jax.Array, used: jax.Array, count: int) -> jax.Array:
    """Each row's cluster, by Lloyd's algorithm from a k-means++ start."""

    def seed(nearest: jax.Array, fraction: jax.Array) -> tuple[jax.Array, jax.Array]:
        chance = jnp.where(nearest.max() < jnp.inf, nearest, 1)
        picked = weighted_picks(keep_rows(used, chance)[None], jnp.zeros(1, int), fraction[None])
        centre = rows[picked]
        return jnp.minimum(nearest, squared_distances(rows, centre)[:, 0]), centre[0]

    def assigned(centres: jax.Array) -> jax.Array:
        limit = max(16, chunk_elements() // count)
        nearest = map_chunks(lambda chunk: squared_distances(chunk, centres).argmin(1), rows, limit)
        return nearest.astype(jnp.int32)

    def sweep(state: Any) -> Any:
        done, centres, before, _ = state
        cluster = assigned(centres)
        sizes = jax.ops.segment_sum(used.astype(rows.dtype), cluster, count)[:, None]
        means = jax.ops.segment_sum(rows, cluster, count) / jnp.maximum(sizes, 1)
        has_moved = (used & (cluster != before)).any()
        return done + 1, jnp.where(sizes > 0, means, centres), cluster, has_moved

    fractions = jax.random.uniform(key, (count,), jnp.float32).astype(rows.dtype)
    _, centres = jax.lax.scan(seed, jnp.full(len(rows), jnp.inf, rows.dtype), fractions)
    start = jnp.int32(0), centres, jnp.full(len(rows), -1, jnp.int32), jnp.bool_(True)
    return jax.lax.while_loop(lambda state: state[3] & (state[0] < _MAX_SWEEPS), sweep, start)[2]


def _summed_distances(rows: jax.Array, index: jax.Array, group: jax.Array, count: int) -> jax.Array:
    """For each of the rows at `index`, the sum of the distances over all pairs of its group."""

    def to_others(own: jax.Array) -> jax.Array:
        is_pair = (group[own][:, None] == group[index][None]) & (own[:, None] != index[None])
        distances = jnp.sqrt(squared_distances(rows[own], rows[index]))
        return jnp.where(is_pair & (own >= 0)[:, None] & (index >= 0)[None], distances, 0).sum(1)

    per_row = map_chunks(to_others, index, max(16, chunk_elements() // len(index)))
    return jax.ops.segment_sum(per_row, group[index], count)[group[index]]
