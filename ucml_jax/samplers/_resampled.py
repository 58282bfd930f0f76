"""What a sampler returns: a training set that knows where its new rows came from."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import as_mask, check_per_row, check_row_shape, keep_rows
from ucml_jax._core.status import Status, first_status
from ucml_jax._core.training_set import Bounds, TrainingSet


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Resampled(TrainingSet):
    """A `TrainingSet` after resampling. The rows that were given keep their places.

    Attributes:
        parents: The two rows [n, 2] that each row was made from. A given row is its own parent, and
            -1 is unknown. With these, a method can hold rows out without training on their copies.
        status: A `Status` code, which names any fallback that the sampler took.
    """

    parents: jax.Array
    status: jax.Array


def as_resampled(data: TrainingSet) -> Resampled:
    """The set itself if a sampler made it, and otherwise one in which every row is given."""
    if isinstance(data, Resampled):
        return data
    own = jnp.arange(len(data.mask), dtype=jnp.int32)
    return Resampled(**vars(data), parents=jnp.stack([own, own], 1), status=first_status())


def with_status(data: TrainingSet, *checks: tuple[ArrayLike, Status]) -> Resampled:
    """Notes the first check whose condition holds, unless the set has a graver code already."""
    data = as_resampled(data)
    return dataclasses.replace(data, status=jnp.maximum(data.status, first_status(*checks)))


def add_rows(
    data: TrainingSet,
    x: ArrayLike,
    y: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    parents: ArrayLike | None = None,
) -> Resampled:
    """Appends rows to a training set, for an oversampler of your own.

    Args:
        data: The rows so far.
        x: New rows [m, ...].
        y: Their labels [m].
        mask: Which of them are in use [m]; all by default.
        weight: Their sample weights [m]; ones by default.
        parents: For each, the index of the row that it was made from [m], or of two [m, 2].

    Returns:
        The longer set, with `bounds` that allow for the new rows.
    """
    data = as_resampled(data)
    rows = jnp.asarray(x, data.x.dtype)
    count = len(rows)
    check_row_shape(rows, data.x.shape[1:])
    check_per_row("y", y, count)
    check_per_row("weight", weight, count)
    used = as_mask(mask, count)
    origins = jnp.asarray(-jnp.ones(count, int) if parents is None else parents, jnp.int32)
    if origins.shape not in ((count,), (count, 2)):
        raise InputError(f"parents must have the shape ({count},) or ({count}, 2).")
    origins = jnp.broadcast_to(origins.reshape(count, -1), (count, 2))
    new = {
        "x": rows,
        "y": jnp.asarray(y).astype(data.y.dtype),
        "mask": used,
        "weight": jnp.full(count, 1 if weight is None else jnp.asarray(weight), data.weight.dtype),
        "parents": jnp.where(origins >= 0, data.parents[origins, 0], -1),
    }
    longer: dict[str, Any] = {
        name: jnp.concatenate([vars(data)[name], keep_rows(used, array, array.dtype.type(0))])
        for name, array in new.items()
    }
    bounds = grown_bounds(data.bounds, largest_class(data.bounds, len(data.x)) + count)
    return dataclasses.replace(data, **longer, bounds=bounds)


def largest_class(bounds: Any, rows: int | None = None) -> int:
    """The most rows that a class can have under these bounds, in a set of so many rows."""
    most = bounds.minority * (2 * bounds.ratio + 1) // 2
    return most if rows is None else min(most, rows)


def grown_bounds(bounds: Any, size: int) -> Any:
    """The bounds once the smaller classes may have grown, none past `size` rows."""
    if bounds.num_classes == 2:
        return bounds._replace(minority=size)
    others = bounds.num_classes - 1
    return bounds._replace(
        minority=size,
        against_rest=Bounds(size, others * (bounds.ratio + 1)),
        against_one=Bounds(size, bounds.ratio),
        pair_rows=2 * size,
    )


def unthinned(data: Resampled) -> Resampled:
    """For a sampler that sets the class ratio: the rows no longer stand for a table's own ratio."""
    if data.thinning is None or data.bounds.num_classes > 2:
        return data
    weight = jnp.where(data.y.astype(bool), data.weight, data.weight / data.thinning)
    return dataclasses.replace(data, weight=weight, thinning=None)
