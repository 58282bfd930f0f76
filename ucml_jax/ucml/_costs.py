"""The costs of errors, and how they enter the between-class scatter D."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.multiset import Sets
from ucml_jax._core.training_set import rounded_ratio

# The costs may use this share of the room that keeps S - D + εI positive definite.
HEADROOM = 0.9


class Costs(NamedTuple):
    """A cost matrix as D sees it. The cap lowers the total, and keeps the shares."""

    total: jax.Array  # κ, the sum of all costs
    shares: jax.Array  # (cost(i, l) + cost(l, i)) / κ, with a zero diagonal [c, c]

    def contrast(self) -> jax.Array:
        """L in D = (κ/v²) M L Mᵀ, where M has the columns M_i. It is eeᵀ for e = (1, -1)."""
        return jnp.diag(self.shares.sum(1)) - self.shares


def costs_of(sets: Sets, cost: ArrayLike | None, majority_cost: ArrayLike) -> Costs:
    """The total and the shares of the costs in `Params`."""
    matrix = cost_matrix(sets, cost, majority_cost)
    off_diagonal = jnp.asarray(1 - np.eye(len(matrix)), matrix.dtype)
    if len(matrix) == 2:
        return Costs(matrix[1, 0] + matrix[0, 1], off_diagonal)
    pairs = off_diagonal * (matrix + matrix.T)
    total = pairs.sum() / 2
    return Costs(total, pairs / jnp.where(total > 0, total, 1))


def cost_matrix(sets: Sets, cost: ArrayLike | None, majority_cost: ArrayLike) -> jax.Array:
    """Each cost(i, l) of calling class i class l [c, c], from the costs in `Params`."""
    c, dtype = sets.num_classes, sets.blocks.dtype
    is_rarer: ArrayLike = np.tri(c, k=-1, dtype=bool)  # The minority has the later label.
    ratios = sets.v
    if sets.class_sizes is not None:
        own, other = sets.class_sizes[:, None], sets.class_sizes[None, :]
        is_rarer = jnp.where(own == other, is_rarer, own < other)
        ratios = rounded_ratio(other, own)
    if cost is None or jnp.asarray(cost).ndim == 0:
        miss = jnp.asarray(ratios if cost is None else cost, dtype)
        return jnp.where(is_rarer, miss, jnp.asarray(majority_cost, dtype))
    matrix = jnp.asarray(cost, dtype)
    if matrix.shape not in ((1, 1), (c, c)):
        raise InputError(f"The cost matrix of {c} classes must be {c} × {c}, not {matrix.shape}.")
    return jnp.broadcast_to(matrix, (c, c))
