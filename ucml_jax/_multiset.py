"""What multiset methods share: balanced sets, the limits on them, and their ridge systems."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from ucml_jax import _linalg
from ucml_jax._arrays import as_float, as_mask, einsum, keep_rows
from ucml_jax._errors import InputError
from ucml_jax._method import is_count


class Multiset(NamedTuple):
    """v balanced sets: set j is `blocks[j]` plus the whole minority.

    Attributes:
        blocks: Majority rows [v, m, dim].
        minority: Minority rows [m, dim].
        row_mask: Which of the m rows are real, in the minority and in every block; all if `None`.
        set_mask: Which of the v sets are real; all if `None`.
    """

    blocks: jax.Array
    minority: jax.Array
    row_mask: jax.Array | None = None
    set_mask: jax.Array | None = None


class Sets(NamedTuple):
    """A `Multiset` ready for arithmetic: padding is zero, and v and m count the real ones."""

    blocks: jax.Array
    minority: jax.Array
    row_mask: jax.Array
    set_mask: jax.Array
    v: jax.Array
    m: jax.Array

    def rows(self) -> jax.Array:
        """Each set's rows [v, 2m, dim], the block first."""
        minority = keep_rows(self.set_mask, jnp.broadcast_to(self.minority, self.blocks.shape))
        return jnp.concatenate([self.blocks, minority], axis=1)

    def means(self) -> jax.Array:
        """Each set's majority mean and minority mean [v, 2, dim]."""
        blocks = self.blocks.sum(1)
        minority = keep_rows(self.set_mask, jnp.broadcast_to(self.minority.sum(0), blocks.shape))
        return jnp.stack([blocks, minority], axis=1) / self.m


def cleaned(sets: Multiset) -> Sets:
    """Checks the shapes, fills in the masks and zeroes the padding."""
    blocks, minority = as_float(sets.blocks), as_float(sets.minority)
    chex.assert_rank(blocks, 3)
    chex.assert_shape(minority, blocks.shape[1:])
    row_mask, set_mask = as_mask(sets.row_mask, len(minority)), as_mask(sets.set_mask, len(blocks))
    v, m = (jnp.maximum(mask.sum(), 1).astype(blocks.dtype) for mask in (set_mask, row_mask))
    blocks = keep_rows(set_mask[:, None] & row_mask[None, :], blocks)
    return Sets(blocks, keep_rows(row_mask, minority), row_mask, set_mask, v, m)


def check_limits(max_sets: int | None, max_set_size: int | None) -> None:
    """Refuses limits that leave no set."""
    for name, limit, least in (("max_sets", max_sets, 1), ("max_set_size", max_set_size, 2)):
        if limit is not None and not (is_count(limit) and limit >= least):
            raise InputError(f"{name} must be None or an integer from {least} up, not {limit!r}.")


def block_size(minority: int, max_set_size: int | None) -> int:
    """m, under a limit on the size of a set."""
    return minority if max_set_size is None else min(minority, max_set_size // 2)


def ridge_size(sets: Sets, ridge: jax.Array, floor: jax.Array) -> jax.Array:
    """ε = max(floor, ridge·tr(S)/(v·dim)), and never so small that rounding hides it."""
    total = (sets.blocks**2).sum() + sets.v * (sets.minority**2).sum()
    trace = total - sets.m / sets.v * (sets.means() ** 2).sum()
    size = jnp.maximum(ridge * trace, 8 * jnp.finfo(total.dtype).eps * total)
    return jnp.maximum(size / (sets.v * sets.blocks.shape[-1]), floor)


class Factors(NamedTuple):
    """Each set's solved ridge system, which depends on neither UCML's σ² nor its cost."""

    ridge: jax.Array  # ε
    solved_rows: jax.Array  # (G_j + εI)⁻¹ x for each row of each set [v, 2m, dim]
    solved_means: jax.Array  # (G_j + εI)⁻¹ μ_ij [v, 2, dim]
    mean_products: jax.Array  # Σ_j μ_ijᵀ (G_j + εI)⁻¹ μ_lj [2, 2]


def factorise(sets: Sets, ridge: jax.Array, ridge_floor: jax.Array) -> Factors:
    """Solves each set's ridge system, through the dual when features outnumber its rows."""
    rows, size = sets.rows(), ridge_size(sets, ridge, ridge_floor)
    v, n, dim = rows.shape
    tall = rows if dim <= n else jnp.swapaxes(rows, 1, 2)
    gram = einsum("vka,vkb->vab", tall, tall) + size * jnp.eye(min(n, dim), dtype=rows.dtype)[None]
    solved = _linalg.solve_many_positive(gram.T, tall.T).T
    solved = solved if dim <= n else jnp.swapaxes(solved, 1, 2)
    solved_means = solved.reshape(v, 2, n // 2, dim).sum(2) / sets.m
    return Factors(size, solved, solved_means, einsum("vid,vld->il", sets.means(), solved_means))
