"""Undersamplers, which change only the mask."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core.arrays import keep_rows, shuffled
from ucml_jax._core.neighbours import centred_rows, nearest_among, nearest_neighbours
from ucml_jax._core.status import Status
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.samplers._checks import MAX_K, sampler
from ucml_jax.samplers._growth import first_k, first_rows, lacks_neighbours, whole_part
from ucml_jax.samplers._resampled import Resampled, unthinned, with_status


@sampler()
def random_under(key: jax.Array, data: TrainingSet, *, ratio: ArrayLike = 1.0) -> Resampled:
    """Keeps a random sample of each class but the rarest.

    Args:
        key: The random key.
        data: The rows, from `training_set`.
        ratio: The rarest class's size over each other's afterwards. A smaller class stays whole.

    Returns:
        The same rows, with a narrower mask.
    """
    return _first_of_each_class(data, shuffled(key, data.mask), data.mask, ratio)


@sampler(clean_minority=(False, True))
def tomek_links(
    key: jax.Array,
    data: TrainingSet,
    *,
    clean_minority: bool = False,
    max_candidates: int | None = None,
) -> Resampled:
    """Drops rows in Tomek links (1976): pairs of different classes that are each other's nearest.

    A class that would lose every row stays whole, and the status is `FEW_NEIGHBOURS`.

    Args:
        key: Unused.
        data: The rows, from `training_set`.
        clean_minority: Also drop rows of the rarest class, as `sampling_strategy="all"` does.
        max_candidates: With more rows than this the search is approximate, and its time linear.

    Returns:
        The same rows, with a narrower mask.
    """
    nearest = nearest_neighbours(data.x, 1, data.mask, max_candidates=max_candidates)[:, 0]
    is_mutual = (nearest >= 0) & (nearest[nearest] == jnp.arange(len(nearest), dtype=nearest.dtype))
    return _cleaned(data, is_mutual & (data.y[nearest] != data.y), clean_minority)


@sampler(kind=("all", "mode"), clean_minority=(False, True))
def edited_neighbours(
    key: jax.Array,
    data: TrainingSet,
    *,
    k: ArrayLike = 3.0,
    kind: str = "all",
    clean_minority: bool = False,
    max_k: int = MAX_K,
    max_candidates: int | None = None,
) -> Resampled:
    """Edited nearest neighbours (Wilson, 1972): drops the rows whose neighbours disagree with them.

    A class that would lose every row stays whole, and the status is `FEW_NEIGHBOURS`.

    Args:
        key: Unused.
        data: The rows, from `training_set`.
        k: The number of neighbours, which is imbalanced-learn's `n_neighbors`.
        kind: With `"all"` a row stays if all of them are of its class, and with `"mode"` if its
            class is the commonest among them, a tie going to the lowest label.
        clean_minority: As in `tomek_links`.
        max_k: The static limit of `k`.
        max_candidates: As in `tomek_links`.

    Returns:
        The same rows, with a narrower mask.
    """
    labels = data.y.astype(jnp.int32)
    nearest = nearest_neighbours(data.x, max_k, data.mask, max_candidates=max_candidates)
    counted = first_k(nearest, k)
    if kind == "all":
        disagrees = (counted & (labels[nearest] != labels[:, None])).any(1)
    else:
        classes = jnp.arange(data.bounds.num_classes, dtype=jnp.int32)
        votes = jax.lax.map(lambda label: (counted & (labels[nearest] == label)).sum(1), classes)
        disagrees = classes[votes.argmax(0)] != labels
    has_few = (data.mask & lacks_neighbours(nearest, k)).any()
    return with_status(_cleaned(data, disagrees, clean_minority), (has_few, Status.FEW_NEIGHBOURS))


@sampler(version=(1, 2, 3))
def near_miss(
    key: jax.Array,
    data: TrainingSet,
    *,
    ratio: ArrayLike = 1.0,
    k: ArrayLike = 3.0,
    version: int = 1,
    k_candidates: ArrayLike = 3.0,
    max_k: int = MAX_K,
) -> Resampled:
    """NearMiss (Mani and Zhang, 2003): keeps rows by their mean distance to the rarest class.

    If that class has fewer than k rows, all of them count and the status is `FEW_NEIGHBOURS`.

    Args:
        key: Unused.
        data: The rows, from `training_set`.
        ratio: As in `random_under`.
        k: How many rows of the rarest class the mean is over.
        version: 1 keeps the rows that are closest to their k nearest, and 2 those closest to their
            k farthest. 3 first keeps each rare row's nearest rows of each class, and of those the
            ones that are farthest from their k nearest, which may be fewer than `ratio` asks for.
        k_candidates: How many rows each rare row keeps in the first step of version 3.
        max_k: The static limit of `k` and `k_candidates`.

    Returns:
        The same rows, with a narrower mask.
    """
    rows = centred_rows(data.x, data.mask)
    places = jnp.arange(len(rows), dtype=jnp.int32)
    is_rare = _is_rarest(data)
    room = min(data.bounds.minority, len(rows))
    rare = first_rows(~is_rare, is_rare, room)
    others = jnp.where(data.mask & ~is_rare, places, -1)
    farthest_first = (lambda squares, _: -squares) if version == 2 else None
    found, squares = nearest_among(rows, others, rare, max_k, farthest_first)
    distance = jnp.where(first_k(found, k), jnp.sqrt(abs(squares)), 0).sum(1)
    is_candidate = data.mask
    if version == 3:

        def nearest_of_class(members: jax.Array) -> jax.Array:
            near, _ = nearest_among(rows, rare, jnp.where(members, places, -1), max_k)
            return jnp.zeros_like(members).at[near].max(first_k(near, k_candidates))

        is_candidate = is_rare | jax.lax.map(nearest_of_class, data.class_masks()).any(0)
        distance = -distance
    kept = _first_of_each_class(data, jnp.argsort(distance, stable=True), is_candidate, ratio)
    has_few = ((others >= 0) & lacks_neighbours(found, k)).any()
    return with_status(
        kept, (is_rare.sum() > room, Status.NO_ROOM), (has_few, Status.FEW_NEIGHBOURS)
    )


def _is_rarest(data: TrainingSet) -> jax.Array:
    """The rows [n] of the smallest class that has any. A tie goes to the highest label."""
    members = data.class_masks()[::-1]
    sizes = members.sum(1)
    return members[jnp.where(sizes > 0, sizes, len(data.mask) + 1).argmin()]


def _first_of_each_class(
    data: TrainingSet, order: jax.Array, is_candidate: jax.Array, ratio: ArrayLike
) -> Resampled:
    """Keeps as many of each class's candidates as the ratio allows, taking them in `order`."""
    allowed = _is_rarest(data).sum().astype(data.x.dtype) / ratio
    allowed = whole_part(jnp.minimum(allowed, len(order)))
    members = (data.class_masks() & is_candidate[None])[:, order]
    is_kept = (members & (jnp.cumsum(members, 1, dtype=jnp.int32) <= allowed)).any(0)
    return unthinned(_narrowed(data, jnp.zeros_like(is_kept).at[order].set(is_kept)))


def _cleaned(data: TrainingSet, is_noise: jax.Array, clean_minority: bool) -> Resampled:
    is_noise = is_noise if clean_minority else is_noise & ~_is_rarest(data)
    members = data.class_masks()
    is_emptied = members.any(1) & ~(members & ~is_noise[None]).any(1)
    kept = data.mask & (~is_noise | is_emptied[data.y.astype(jnp.int32)])
    return with_status(_narrowed(data, kept), (is_emptied.any(), Status.FEW_NEIGHBOURS))


def _narrowed(data: TrainingSet, kept: jax.Array) -> Resampled:
    return with_status(dataclasses.replace(data, mask=kept, weight=keep_rows(kept, data.weight)))
