"""What the oversamplers share: which rows may be parents, and filling the spare rows from them."""

import dataclasses
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core.neighbours import centred_rows, nearest_among
from ucml_jax._core.status import Status
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.samplers._resampled import (
    Resampled,
    add_rows,
    as_resampled,
    grown_bounds,
    largest_class,
    unthinned,
    with_status,
)


class Pool(NamedTuple):
    """The rows of the classes that can grow, which are all but the largest.

    Attributes:
        indices: Their indices [m], class by class, and then -1.
        members: Which of them each class holds [classes, m].
        needed: How many new rows each class is to get [classes].
        labels: The class of every row of the set [n].
        fits: Whether the set's bounds left room for all of these.
    """

    indices: jax.Array
    members: jax.Array
    needed: jax.Array
    labels: jax.Array
    fits: jax.Array

    @classmethod
    def of(cls, data: TrainingSet, ratio: ArrayLike) -> Self:
        """The pool from which each class grows to `ratio` times the largest."""
        count = data.bounds.num_classes
        labels = data.y.astype(jnp.int32)
        sizes = data.class_masks().sum(1, dtype=jnp.int32)
        target = jnp.minimum(whole_part(sizes.max().astype(data.x.dtype) * ratio), sizes.max())
        needed = jnp.where(sizes > 0, jnp.maximum(target - sizes, 0), 0)
        # The pool does not depend on the ratio, so that a sweep over ratios shares one search.
        is_pooled = data.mask & (sizes[labels] < sizes.max())
        room = min(data.bounds.minority, len(labels)) if count == 2 else len(labels)
        index = first_rows(jnp.where(is_pooled, labels, count), is_pooled, room)
        classes = jnp.arange(count, dtype=jnp.int32)
        members = (labels[index][None] == classes[:, None]) & (index >= 0)[None]
        fits = (is_pooled.sum() <= room) & (sizes.max() <= largest_class(data.bounds, len(labels)))
        return cls(index, members, needed, labels, fits)

    def any_in_class(self, flags: jax.Array) -> jax.Array:
        """For each row [m], whether any row of its class has the flag."""
        return (self.members & flags[None]).any(1)[self.labels[self.indices]]

    def any_growing(self, flags: jax.Array) -> jax.Array:
        """Whether any row of a class that gets new rows has the flag."""
        return (self.members & flags[None] & (self.needed > 0)[:, None]).any()

    def neighbours(self, data: TrainingSet, groups: jax.Array, max_k: int) -> jax.Array:
        """Each row's nearest rows [m, max_k] of the pool that share its value of `groups` [n]."""

        def within_group(squares: jax.Array, own: jax.Array) -> jax.Array:
            return jnp.where(groups[own][:, None] == groups[self.indices][None], squares, jnp.inf)

        rows = centred_rows(data.x, data.mask)
        return nearest_among(rows, self.indices, self.indices, max_k, within_group)[0]


class Draws(NamedTuple):
    """For each spare row: whether it is used, its place in the pool, its two parents and a step."""

    used: jax.Array
    place: jax.Array
    base: jax.Array
    partner: jax.Array
    step: jax.Array


def whole_part(value: jax.Array) -> jax.Array:
    """Rounds down, with a slack so that 0.7 × 10 is 7 however the product rounds."""
    return jnp.floor(value * (1 + 2 * float(jnp.finfo(value.dtype).eps))).astype(jnp.int32)


def first_rows(order: jax.Array, wanted: jax.Array, room: int) -> jax.Array:
    """The indices [room] of the rows that are first by `order`, or -1 for those not `wanted`."""
    index = jnp.argsort(order, stable=True)[:room].astype(jnp.int32)
    return jnp.where(wanted[index], index, -1)


def first_k(neighbours: jax.Array, k: ArrayLike) -> jax.Array:
    """Which entries of a table of neighbours [m, max_k] are among a row's first k."""
    return (neighbours >= 0) & (jnp.arange(neighbours.shape[1]) < jnp.asarray(k).astype(int))[None]


def lacks_neighbours(neighbours: jax.Array, k: ArrayLike) -> jax.Array:
    """Which rows [m] have fewer than k."""
    return (neighbours >= 0).sum(1) < jnp.asarray(k).astype(int)


def weighted_picks(chance: jax.Array, rows: jax.Array, fractions: jax.Array) -> jax.Array:
    """For each of `rows` of a table of chances [r, m], the column at that fraction of its total.

    The chances become integers, whose running sums are exact. So a column without a chance is never
    picked, and padding changes no pick.
    """
    total = chance.sum(1, keepdims=True)
    tickets = jnp.ceil(chance / jnp.where(total > 0, total, 1) * (2**30 // len(chance)))
    tickets = tickets.astype(jnp.int32)
    counts = tickets.sum(1, dtype=jnp.int32)
    ticket = (fractions * counts[rows].astype(fractions.dtype)).astype(jnp.int32)
    ticket = (jnp.cumsum(counts) - counts)[rows] + jnp.minimum(ticket, counts[rows] - 1)
    picks = jnp.searchsorted(jnp.cumsum(tickets.ravel()), ticket, side="right")
    return picks.astype(jnp.int32) % chance.shape[1]


def draw(
    key: jax.Array,
    data: TrainingSet,
    pool: Pool,
    neighbours: jax.Array,
    k: ArrayLike,
    chance: jax.Array | None = None,
    evenly: bool = False,
) -> Draws:
    """Picks each new row's base from its class, and a partner among the base's first k neighbours.

    A base is picked in proportion to `chance` [m]: at random, or with `evenly` as often as its
    share of the new rows, to within one. A base without neighbours is its own partner. With JAX's
    default generator a longer draw begins with the shorter one, so padding changes no row.
    """
    dtype = data.x.dtype
    spare = (data.bounds.num_classes - 1) * largest_class(data.bounds, len(data.x))
    slots = jnp.arange(spare, dtype=jnp.int32)
    ends = jnp.cumsum(pool.needed)
    label = (slots[:, None] >= ends[None, :-1]).sum(1)
    for_base, for_partner, step = jax.random.uniform(key, (spare, 3), jnp.float32).astype(dtype).T
    if evenly:
        rank = slots - (ends - pool.needed)[label]
        for_base = (rank.astype(dtype) + 0.5) / jnp.maximum(pool.needed, 1)[label].astype(dtype)
    chances = pool.members.astype(dtype)
    if chance is not None:
        chances = jnp.where(pool.members, chance.astype(dtype)[None], 0)
    place = weighted_picks(chances, label, jnp.minimum(for_base, 1))
    available = first_k(neighbours, k).sum(1).astype(dtype)[place]
    partner = neighbours[place, (for_partner * available).astype(jnp.int32)]
    base = pool.indices[place]
    return Draws(slots < ends[-1], place, base, jnp.where(partner >= 0, partner, base), step)


def interpolated(values: jax.Array, draws: Draws) -> jax.Array:
    """The values [n, ...] of each base, moved by its step towards those of its partner."""
    step = draws.step.reshape(-1, *(1,) * (values.ndim - 1))
    return values[draws.base] + step * (values[draws.partner] - values[draws.base])


def grown(
    data: TrainingSet,
    pool: Pool,
    draws: Draws,
    *checks: tuple[ArrayLike, Status],
    x: jax.Array | None = None,
) -> Resampled:
    """The set with its new rows, which are `x` if that is given, and the status of the checks."""
    data = unthinned(as_resampled(data))
    rows = interpolated(data.x, draws) if x is None else x
    is_same_class = pool.labels[draws.base] == pool.labels[draws.partner]
    weight = jnp.where(is_same_class, interpolated(data.weight, draws), data.weight[draws.base])
    parents = jnp.stack([draws.base, draws.partner], 1)
    longer = add_rows(data, rows, data.y[draws.base], draws.used, weight, parents)
    bounds = grown_bounds(data.bounds, largest_class(data.bounds, len(data.x)))
    longer = dataclasses.replace(longer, bounds=bounds)
    return with_status(longer, (~pool.fits, Status.NO_ROOM), *checks)
