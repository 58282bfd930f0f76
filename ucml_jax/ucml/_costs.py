"""The costs of errors, and how they enter the between-class scatter D."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.multiset import Sets
from ucml_jax._core.training_set import rounded_ratio

# The costs may use this share of the room that keeps S - D + εI positive definite.
_HEADROOM = 0.9


def cost_factor(separation: jax.Array) -> jax.Array:
    """What the cap multiplies D by, given the largest eigenvalue of (S + εI)⁻¹D."""
    return jnp.where(separation <= _HEADROOM, 1, _HEADROOM / jnp.maximum(separation, _HEADROOM))


def pair_costs(sets: Sets, cost: ArrayLike | None, majority_cost: ArrayLike) -> jax.Array:
    """Each cost(i, l) + cost(l, i), with a zero diagonal [c, c]. Half of their sum is κ."""
    matrix = cost_matrix(sets, cost, majority_cost)
    return jnp.where(np.eye(len(matrix), dtype=bool), 0, matrix + matrix.T)


def cost_matrix(sets: Sets, cost: ArrayLike | None, majority_cost: ArrayLike) -> jax.Array:
    """Each cost(i, l) of calling class i class l [c, c], from the costs in `Params`."""
    c = sets.num_classes
    dtype = sets.blocks.dtype
    is_rarer: ArrayLike = np.tri(c, k=-1, dtype=bool)  # The minority has the later label.
    ratios = sets.v
    if sets.class_sizes is not None:
        own = sets.class_sizes[:, None]
        other = sets.class_sizes[None, :]
        is_rarer = jnp.where(own == other, is_rarer, own < other)
        ratios = rounded_ratio(other, own)
    if cost is None or jnp.asarray(cost).ndim == 0:
        miss = jnp.asarray(ratios if cost is None else cost, dtype)
        return jnp.where(is_rarer, miss, jnp.asarray(majority_cost, dtype))
    matrix = jnp.asarray(cost, dtype)
    if matrix.shape not in ((1, 1), (c, c)):
        raise InputError(f"The cost matrix of {c} classes must be {c} × {c}, not {matrix.shape}.")
    return jnp.broadcast_to(matrix, (c, c))
