"""Landmarks that are not training rows: means of small disjoint clusters, and draws around them.

Overlapping means, or random mixtures of rows, could be solved for the rows, since a model file
holds its seed. Here someone who subtracts the noise finds only the means and pooled deviations.
"""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax._core.arrays import keep_rows, safe_sqrt
from ucml_jax._core.nystroem import ShuffledClasses

LEAST_ROWS = 5
"""The fewest distinct rows behind a mean that a model keeps."""

# One draw in this many is around the majority, and the rest are around the minority.
_PERIOD = 4
# The draws' deviation over that of the rows within their clusters.
_SPREAD = 1.2

# The rows in no cluster, each row's cluster, the distances from the last seed, and two counts.
_Search: TypeAlias = tuple[jax.Array, jax.Array, jax.Array, jax.Array, jax.Array]


class Plan(NamedTuple):
    """Which rows each landmark averages, and the noise that it adds to their mean."""

    sample: jax.Array  # The sampled rows' indices [s].
    cluster: jax.Array  # Each one's cluster [s], or m if it has none.
    rare: jax.Array  # How many clusters hold minority rows. They come first.
    centre: jax.Array  # Each landmark's cluster [m].
    noise: jax.Array  # In deviations [m, dim]. It is zero for a cluster's first landmark.


def plan_landmarks(
    key: jax.Array, x: jax.Array, y: jax.Array, classes: ShuffledClasses, count: int
) -> Plan:
    """Clusters a stratified sample of the rows, and shares `count` landmarks among the clusters."""
    size = LEAST_ROWS * (count + 1)
    sample, real = classes.minibatch(min(size, max(len(x), LEAST_ROWS)))
    rows = x[sample]
    cluster, found, rare = _cluster(rows, y[sample], real & _is_first_copy(rows), count)
    # Too few distinct rows for a cluster are averaged all together, as a scaler does.
    cluster = jnp.where(real & (found == 0), 0, cluster)
    found = found.clip(1)

    slot = np.arange(count, dtype=np.int32)
    common = found - rare
    around_rare = (slot % _PERIOD > 0) & (rare > 0) | (common == 0)
    next_rare = (slot - slot // _PERIOD) % rare.clip(1)
    next_common = rare + slot // _PERIOD % common.clip(1)
    is_draw = found <= slot
    centre = jnp.where(is_draw, jnp.where(around_rare, next_rare, next_common), slot)
    # Drawn column by column, so that padding the columns changes nothing.
    noise = jax.random.normal(key, (x.shape[1], count), x.dtype).T
    return Plan(sample, cluster, rare, centre, keep_rows(is_draw, _SPREAD * noise))


def averaged_landmarks(plan: Plan, x: jax.Array) -> jax.Array:
    """The landmarks [m, dim] of rows [n, dim], which may be any scaling of the planned rows.

    A draw's deviation in each column is that within the clusters, pooled over its class.
    """
    count = len(plan.centre)
    rows = x[plan.sample]
    means = _means(rows, plan.cluster, count)
    squares = (rows - means[plan.cluster.clip(max=count - 1)]) ** 2
    side = (plan.cluster >= plan.rare).astype(jnp.int32) + (plan.cluster == count).astype(jnp.int32)
    spread = safe_sqrt(_means(squares, side, 2))
    return means[plan.centre] + plan.noise * spread[(plan.centre >= plan.rare).astype(jnp.int32)]


def _means(rows: jax.Array, group: jax.Array, count: int) -> jax.Array:
    """The mean of each group below `count`. Other rows are left out."""
    sums = jax.ops.segment_sum(jnp.pad(rows, ((0, 0), (0, 1)), constant_values=1), group, count)
    return sums[:, :-1] / sums[:, -1:].clip(1)


def _cluster(
    rows: jax.Array, is_rare: jax.Array, usable: jax.Array, limit: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each row's cluster or else `limit`, the number of clusters, and that of the minority's.

    A cluster is the free row farthest from the last seed, with its four nearest free rows of the
    same class. The minority goes first, and borrows majority rows if it has fewer than five.

    No small remainder may be left, since a class's or a scaler's mean less the clusters' would give
    it away. So the minority's last cluster takes up to nine rows, and five or more rows stay free.
    """
    slot = np.arange(len(rows), dtype=np.int32)
    # Equal distances are common among whole numbers, and rounding must not decide between them.
    tilt = 1 + slot.astype(rows.dtype) / (16 * LEAST_ROWS * limit)

    def has_room(search: _Search) -> jax.Array:
        free, _, _, found, _ = search
        return (found < limit) & (free.sum() >= 2 * LEAST_ROWS)

    def add_cluster(search: _Search) -> _Search:
        free, cluster, apart, found, rare = search
        rare_left = (free & is_rare).sum()
        side = free & (is_rare == (rare_left > 0))
        seed = jnp.argmax(jnp.where(side, apart, -1))
        apart = ((rows - rows[seed][None]) ** 2).sum(1) * tilt
        remainder = free & is_rare & (rare_left < 2 * LEAST_ROWS)
        allowed = jnp.where(rare_left < LEAST_ROWS, free, side)
        nearness = jnp.where(remainder, 1, jnp.where(allowed, -apart, -jnp.inf))
        nearest = jax.lax.top_k(nearness, LEAST_ROWS)[1]
        taken = remainder | (slot[:, None] == nearest[None, :]).any(1)
        rare += (rare_left > 0).astype(jnp.int32)
        return free & ~taken, jnp.where(taken, found, cluster), apart, found + 1, rare

    # A carry that derives from the rows is what `shard_map` needs.
    cluster = jnp.full_like(usable, limit, jnp.int32)
    zero = jnp.zeros_like(cluster[0])
    start = usable, cluster, jnp.zeros_like(rows[:, 0]), zero, zero
    _, cluster, _, found, rare = jax.lax.while_loop(has_room, add_cluster, start)
    return cluster, found, rare


def _is_first_copy(rows: jax.Array) -> jax.Array:
    """Whether no earlier row is equal. A rare clash of checksums only leaves a row out."""
    unsigned_zeros = jnp.where(rows == 0, 0, rows).astype(jnp.float32)
    bits = jax.lax.bitcast_convert_type(unsigned_zeros, jnp.uint32)
    odd = 2 * np.arange(rows.shape[1], dtype=np.uint32) + 0x2C1B3C6D
    mixed = (bits ^ (bits >> 15)) * odd[None]
    checksum = (mixed ^ (mixed >> 13)).sum(1, dtype=jnp.uint32)
    order = jnp.argsort(checksum, stable=True)
    is_new = jnp.append(True, jnp.diff(checksum[order]) != 0)
    return is_new.at[order].set(is_new)
