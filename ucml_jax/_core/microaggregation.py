"""Landmarks that are not training rows: means of small disjoint clusters, and draws around them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax._core.arrays import einsum, keep_rows, safe_sqrt
from ucml_jax._core.nystroem import ShuffledClasses

LEAST_ROWS = 5
"""The fewest distinct rows behind a mean that a model keeps."""


class Clusters(NamedTuple):
    """Disjoint clusters of a sample of the rows. Those of the minority come first."""

    sample: jax.Array  # The sampled rows' indices [s].
    members: jax.Array  # Whether each cluster has each sampled row [m, s].
    count: jax.Array  # How many clusters have rows.
    rare: jax.Array  # How many of those hold the minority.


def cluster_rows(x: jax.Array, classes: ShuffledClasses, limit: int) -> Clusters:
    """Finds up to `limit` clusters of five near, distinct rows, of one class where it has five."""
    size = LEAST_ROWS * (limit + 1)
    sample, real = classes.minibatch(max(LEAST_ROWS, min(size, len(x))))
    rows = x[sample]
    slot = jnp.arange(len(sample), dtype=jnp.int32)
    is_rare = (
        jnp.zeros(len(x), bool).at[classes.order].set(jnp.arange(len(x)) < classes.minority)[sample]
    )
    tilt = 1 + slot.astype(x.dtype) / (16 * size)

    def has_room(state: tuple[jax.Array, ...]) -> jax.Array:
        free, _, _, count = state
        return (count < limit) & (free.sum() >= 2 * LEAST_ROWS)

    def add_cluster(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        free, owner, apart, count = state
        side = free & (is_rare == (free & is_rare).any())
        seed = jnp.argmax(jnp.where(side, apart, -1))
        apart = ((rows - rows[seed][None]) ** 2).sum(1) * tilt
        whole = side & is_rare & (side.sum() < 2 * LEAST_ROWS)
        allowed = jnp.where(side.sum() < LEAST_ROWS, free, side)
        nearness = jnp.where(whole, 1, jnp.where(allowed, -apart, -jnp.inf))
        nearest = jax.lax.top_k(nearness, LEAST_ROWS)[1]
        taken = whole | (slot[:, None] == nearest[None, :]).any(1)
        return free & ~taken, jnp.where(taken, count, owner), apart, count + 1

    free = real & _is_first_copy(rows)
    start = (
        free,
        jnp.full_like(sample, limit, jnp.int32),
        jnp.zeros_like(rows[:, 0]),
        0 * classes.minority,
    )
    _, owner, _, count = jax.lax.while_loop(has_room, add_cluster, start)
    owner = jnp.where(real & (count == 0), 0, owner)
    members = owner[None, :] == jnp.arange(limit, dtype=jnp.int32)[:, None]
    rare = (members & is_rare[None, :]).any(1).sum(dtype=jnp.int32)
    return Clusters(sample, members, count.clip(1), rare)


def draw_landmarks(key: jax.Array, clusters: Clusters, x: jax.Array) -> jax.Array:
    """The clusters' means [m, dim], then draws around them in the places that are left."""
    members = clusters.members.astype(x.dtype)
    used = clusters.members.any(0)
    rows = keep_rows(used, x[clusters.sample])
    means = einsum("ms,sd->md", members, rows) / members.sum(1, keepdims=True).clip(1)
    residuals = rows - einsum("ms,md->sd", members, means)
    spread = safe_sqrt((residuals**2).sum(0) / members.sum().clip(1))
    slot = jnp.arange(len(means), dtype=jnp.int32)
    common = clusters.count - clusters.rare
    around_rare = (slot % 2 == 0) & (clusters.rare > 0) | (common == 0)
    turn = slot // 2
    centre = jnp.where(
        around_rare, turn % clusters.rare.clip(1), clusters.rare + turn % common.clip(1)
    )
    noise = jax.random.normal(key, means.shape[::-1], x.dtype).T
    return jnp.where((slot < clusters.count)[:, None], means, means[centre] + noise * spread[None])


def _is_first_copy(rows: jax.Array) -> jax.Array:
    """Whether no earlier row is equal. A rare clash of checksums only leaves a row out."""
    bits = jax.lax.bitcast_convert_type(
        jnp.where(rows == 0, 0, rows).astype(jnp.float32), jnp.uint32
    )
    mixed = (bits ^ (bits >> 15)) * (
        2 * jnp.arange(rows.shape[1], dtype=jnp.uint32)[None] + 0x2C1B3C6D
    )
    checksum = ((mixed ^ (mixed >> 13)) * 0x297A2D39).sum(1, dtype=jnp.uint32)
    slot = jnp.arange(len(rows))
    return ~((checksum[:, None] == checksum[None, :]) & (slot[None, :] < slot[:, None])).any(1)
