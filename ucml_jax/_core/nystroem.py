"""What kernel methods share: distances, the choice of landmarks, and their kernel's root."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core import linalg
from ucml_jax._core.arrays import class_masks, safe_sqrt, shuffled, squared_distances

# This share of the diagonal is added to the landmarks' kernel, which duplicate rows make singular.
_JITTER = 1e-3


def manhattan(a: jax.Array, b: jax.Array) -> jax.Array:
    """Manhattan distances [i, j] between rows [i, dim] and [j, dim]."""
    return _summed_over_columns(abs, a, b)


def euclidean(a: jax.Array, b: jax.Array) -> jax.Array:
    """Euclidean distances. A matrix product's rounding would be magnified by the root near zero."""
    return safe_sqrt(_summed_over_columns(jnp.square, a, b))


DISTANCES = {"rbf": squared_distances, "laplacian": manhattan, "exponential": euclidean}
"""The distance d of each kernel exp(-rate·d)."""


class ShuffledClasses(NamedTuple):
    """Row indices [n]: the minority in random order, then the majority likewise, then padding."""

    order: jax.Array
    minority: jax.Array
    majority: jax.Array

    def minibatch(self, count: int, step: ArrayLike = 0) -> tuple[jax.Array, jax.Array]:
        """A stratified sample [count] of different rows' indices, and which of them are real.

        The classes get half each, unless one has too few rows. Each `step` takes the next ones.
        """
        rare = jnp.minimum(self.minority, jnp.maximum(count // 2, count - self.majority))
        slot = jnp.arange(count, dtype=jnp.int32)
        in_minority = (slot + step * rare) % self.minority.clip(1)
        in_majority = (slot - rare + step * (count - rare)) % self.majority.clip(1)
        place = jnp.where(slot < rare, in_minority, self.minority + in_majority)
        return self.order[place], slot < self.minority + self.majority


def shuffle_classes(key: jax.Array, y: jax.Array, mask: jax.Array) -> ShuffledClasses:
    """Shuffles each class. Masking a row gives the order that deleting it would."""
    minority, majority = class_masks(y, mask)
    order = shuffled(key, mask)
    order = order[jnp.argsort(~minority[order], stable=True)]
    return ShuffledClasses(order, minority.sum(dtype=jnp.int32), majority.sum(dtype=jnp.int32))


def inverse_root(kernel: jax.Array, real: jax.Array) -> jax.Array:
    """R with R Rᵀ = (kernel + jitter)⁻¹ over the real landmarks, and zero elsewhere."""
    identity, both = jnp.eye(len(real), dtype=kernel.dtype), real[:, None] & real[None, :]
    jittered = kernel + _JITTER * identity * jnp.maximum(kernel, 1)
    root = linalg.cholesky(jnp.where(both, jittered, identity))
    return jnp.where(both, linalg.solve_lower(root, identity).T, 0)


def _summed_over_columns(
    term: Callable[[jax.Array], jax.Array], a: jax.Array, b: jax.Array
) -> jax.Array:
    """Σ term(a - b) for all pairs of rows, a few columns at a time."""
    size = 16 if a.shape[1] > 16 else 8  # On a CPU, many passes of eight are five times slower.

    def add(total: jax.Array, pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        for left, right in zip(*pair, strict=True):
            total += term(left[:, None] - right[None, :])
        return total, None

    def passes(x: jax.Array) -> jax.Array:
        padded = jnp.pad(x.T, ((0, -x.shape[1] % size), (0, 0)))
        return padded.reshape(len(padded) // size, size, len(x))

    start = jnp.zeros_like(a[:, :1] * b[:, :1].T)
    return jax.lax.scan(add, start, (passes(a), passes(b)))[0]
