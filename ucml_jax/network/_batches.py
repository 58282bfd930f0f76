"""Holding rows out for early stopping, and reading the others a batch at a time."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from ucml_jax._core.arrays import einsum, keep_rows, shuffled
from ucml_jax._core.learner import Rows
from ucml_jax._core.method import Params
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.samplers._resampled import as_resampled

LEAST_HELD_OUT = 20
"""With fewer rows of some class than this, a validation loss is too noisy to stop by."""


class Batches(NamedTuple):
    """A training set, ready for minibatches.

    Attributes:
        rows: All rows, with `x` in the shape given. The mask marks those that are trained on.
        order: Their indices, shuffled; class by class if batches are balanced.
        sizes: How many there are: of each class [classes] if batches are balanced, else [1].
        validation: The rows that are held out. Their mask is empty if there are too few.
        weight_total: The weight of the whole set, to which the penalty is relative.
    """

    rows: Rows
    order: jax.Array
    sizes: jax.Array
    validation: Rows
    weight_total: jax.Array

    @classmethod
    def of(cls, keys: jax.Array, data: TrainingSet, params: Params) -> Self:
        """Splits and shuffles the rows, with a key for each. Padding changes no row's place."""
        rows = Rows.of(data)
        members = data.class_masks() & rows.mask[None]
        parents = as_resampled(data).parents
        is_given = parents[:, 0] == jnp.arange(len(parents), dtype=parents.dtype)
        fraction = params["validation_fraction"]
        is_held = _held_out(keys[0], rows, members & is_given[None], fraction)
        # A sampler's copy of a held-out row, or a row between it and another, would leak it.
        is_trained = rows.mask & ~(is_held[parents] & (parents >= 0)).any(1)

        is_balanced = params["balanced_batches"]
        counts = jnp.full_like(rows.counts, rows.counts.mean()) if is_balanced else rows.counts
        rows = rows._replace(x=keep_rows(rows.mask, data.x), counts=counts)
        order = shuffled(keys[1], is_trained)
        sizes = (members & is_trained[None]).sum(1, dtype=jnp.int32)
        totals = counts
        if is_balanced:
            labels = jnp.where(is_trained, rows.labels, len(counts))
            order = order[jnp.argsort(labels[order], stable=True)]
            totals = sizes.astype(counts.dtype)  # The batches themselves even the classes out.
        else:
            sizes = sizes.sum(keepdims=True, dtype=jnp.int32)
        room = max(1, math.ceil(fraction * len(is_held)))
        held = jnp.nonzero(is_held, size=room, fill_value=-1)[0]
        validation = _taken(_reweighted(rows, is_held, members, counts), held, held >= 0)
        trained = _reweighted(rows, is_trained, members, totals)
        return cls(trained, order, sizes, validation, counts.sum())

    def mapped(self, function: Callable[[jax.Array], jax.Array]) -> Self:
        """The same batches, with a function applied to all their rows at once."""
        rows, held = (part._replace(x=function(part.x)) for part in (self.rows, self.validation))
        return self._replace(rows=rows, validation=held)

    def batch(self, step: jax.Array, size: int) -> Rows:
        """The rows of a step, which goes on from the last and starts again when rows run out."""
        count = len(self.sizes)
        each = -(-size // count)
        sizes = jnp.maximum(self.sizes, 1)[:, None]
        ranks = (step * each % sizes + jnp.arange(each, dtype=jnp.int32)[None]) % sizes
        index = self.order[(jnp.cumsum(self.sizes) - self.sizes)[:, None] + ranks].ravel()
        return _taken(self.rows, index, jnp.ones(len(index), bool))


def _held_out(key: jax.Array, rows: Rows, members: jax.Array, fraction: float) -> jax.Array:
    """A random share of each class's rows [n], or none if some class would have too few.

    The draw is a function of a row's values, so equal rows of a class fall on the same side.
    """
    if not fraction:
        return jnp.zeros_like(rows.mask)
    direction = jax.random.uniform(key, rows.x.shape[1:], jnp.float32, 64, 128).astype(rows.x.dtype)
    draws = jnp.sin(einsum("nd,d->n", jnp.arcsinh(rows.x), direction))
    wanted = (fraction * members.sum(1).astype(draws.dtype)).astype(jnp.int32)
    ranked = jnp.sort(jnp.where(members, draws[None], jnp.inf), axis=1)
    held = members & (draws[None] < jnp.take_along_axis(ranked, wanted[:, None], 1))
    return held.any(0) & (held.sum(1).min() >= LEAST_HELD_OUT)


def _reweighted(rows: Rows, kept: jax.Array, members: jax.Array, totals: jax.Array) -> Rows:
    """The kept rows, with each class's weights scaled to the given total."""
    weight = keep_rows(kept, rows.weight)
    present = jnp.where(members, weight[None], 0).sum(1)
    factors = totals / jnp.where(present > 0, present, 1)
    return rows._replace(mask=kept, weight=weight * factors[rows.labels])


def _taken(rows: Rows, index: jax.Array, mask: jax.Array) -> Rows:
    weight = keep_rows(mask, rows.weight[index])
    return rows._replace(x=rows.x[index], labels=rows.labels[index], mask=mask, weight=weight)
