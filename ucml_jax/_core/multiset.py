"""What multiset methods share: balanced sets, the limits on them, and their ridge systems."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._core import linalg
from ucml_jax._core.arrays import as_float, as_mask, einsum, keep_rows
from ucml_jax._core.method import is_count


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


class MulticlassSets(NamedTuple):
    """v balanced sets of c classes: set j holds the m rows `blocks[j, i]` of each class i.

    Attributes:
        blocks: Rows [v, c, m, dim].
        row_mask: Which of the m rows are real, in every block; all if `None`.
        set_mask: Which of the v sets are real; all if `None`.
        class_sizes: Each class's count of training rows [c], for the default costs; equal if
            `None`.
    """

    blocks: jax.Array
    row_mask: jax.Array | None = None
    set_mask: jax.Array | None = None
    class_sizes: jax.Array | None = None


AnySets = Multiset | MulticlassSets


class Sets(NamedTuple):
    """Either kind of sets, ready for arithmetic: padding is zero, and v and m count the real ones.

    `MulticlassSets` share no rows, so their `minority` is empty and `blocks` is [v, c·m, dim].
    """

    blocks: jax.Array
    minority: jax.Array
    row_mask: jax.Array
    set_mask: jax.Array
    v: jax.Array
    m: jax.Array
    class_sizes: jax.Array | None = None

    @property
    def is_multiclass(self) -> bool:
        """Whether these are `MulticlassSets`, which may have two classes too."""
        return len(self.minority) == 0

    @property
    def num_classes(self) -> int:
        """c."""
        return (self.blocks.shape[1] + len(self.minority)) // len(self.row_mask)

    def size(self) -> jax.Array:
        """N = c·m, the number of real rows in a set."""
        return self.num_classes * self.m

    def real_rows(self) -> jax.Array:
        """Which of a set's `rows` are real [c·m]."""
        return jnp.tile(self.row_mask, self.num_classes)

    def rows(self) -> jax.Array:
        """Each set's rows [v, c·m, dim], class by class, so the majority first."""
        minority = jnp.broadcast_to(self.minority, (len(self.blocks), *self.minority.shape))
        return jnp.concatenate([self.blocks, keep_rows(self.set_mask, minority)], axis=1)

    def means(self) -> jax.Array:
        """Each set's class means [v, c, dim]."""
        if self.is_multiclass:
            return self.class_means(self.blocks)
        blocks = self.blocks.sum(1)
        minority = keep_rows(self.set_mask, jnp.broadcast_to(self.minority.sum(0), blocks.shape))
        return jnp.stack([blocks, minority], axis=1) / self.m

    def class_means(self, values: jax.Array) -> jax.Array:
        """The means [v, c, dim] of values that are laid out and padded like `rows`."""
        return values.reshape(len(values), self.num_classes, -1, values.shape[-1]).sum(2) / self.m


def cleaned(sets: AnySets) -> Sets:
    """Checks the shapes, fills in the masks and zeroes the padding."""
    blocks, sizes = as_float(sets.blocks), None
    chex.assert_rank(blocks, 4 if isinstance(sets, MulticlassSets) else 3)
    row_mask = as_mask(sets.row_mask, blocks.shape[-2])
    set_mask = as_mask(sets.set_mask, len(blocks))
    if isinstance(sets, MulticlassSets):
        count, classes, _, dim = blocks.shape
        sizes = jnp.asarray(np.ones(classes) if sets.class_sizes is None else sets.class_sizes, int)
        chex.assert_shape(sizes, (classes,))
        blocks, in_block = blocks.reshape(count, -1, dim), jnp.tile(row_mask, classes)
        minority = jnp.zeros((0, dim), blocks.dtype)
    else:
        chex.assert_shape(sets.minority, blocks.shape[1:])
        minority, in_block = keep_rows(row_mask, as_float(sets.minority)), row_mask
    v, m = (jnp.maximum(mask.sum(), 1).astype(blocks.dtype) for mask in (set_mask, row_mask))
    blocks = keep_rows(set_mask[:, None] & in_block[None, :], blocks)
    return Sets(blocks, minority, row_mask, set_mask, v, m, sizes)


def check_limits(max_sets: int | None, max_set_size: int | None, num_classes: int = 2) -> None:
    """Refuses limits that leave no set."""
    limits = ("max_sets", max_sets, 1), ("max_set_size", max_set_size, num_classes)
    for name, limit, least in limits:
        if limit is not None and not (is_count(limit) and limit >= least):
            raise InputError(f"{name} must be None or an integer from {least} up, not {limit!r}.")


def block_size(minority: int, max_set_size: int | None, num_classes: int = 2) -> int:
    """m, under a limit on the size of a set."""
    return minority if max_set_size is None else min(minority, max_set_size // num_classes)


def ridge_size(sets: Sets, ridge: jax.Array, floor: jax.Array) -> jax.Array:
    """ε = max(floor, ridge·tr(S)/(v·dim)), and never so small that rounding hides it."""
    total = (sets.blocks**2).sum() + sets.v * (sets.minority**2).sum()
    trace = total - sets.m / sets.v * (sets.means() ** 2).sum()
    size = jnp.maximum(ridge * trace, 8 * jnp.finfo(total.dtype).eps * total)
    return jnp.maximum(size / (sets.v * sets.blocks.shape[-1]), floor)


class Factors(NamedTuple):
    """Each set's solved ridge system, which depends on neither UCML's σ² nor its cost."""

    ridge: jax.Array  # ε
    solved_rows: jax.Array  # (G_j + εI)⁻¹ x for each row of each set [v, c·m, dim]
    solved_means: jax.Array  # (G_j + εI)⁻¹ μ_ij [v, c, dim]
    mean_products: jax.Array  # Σ_j μ_ijᵀ (G_j + εI)⁻¹ μ_lj [c, c]


def factorise(sets: Sets, ridge: jax.Array, ridge_floor: jax.Array) -> Factors:
    """Solves each set's ridge system, through the dual when features outnumber its rows."""
    rows, size = sets.rows(), ridge_size(sets, ridge, ridge_floor)
    _, n, dim = rows.shape
    tall = rows if dim <= n else jnp.swapaxes(rows, 1, 2)
    gram = einsum("vka,vkb->vab", tall, tall) + size * jnp.eye(min(n, dim), dtype=rows.dtype)[None]
    solved = linalg.solve_many_positive(gram.T, tall.T).T
    solved = solved if dim <= n else jnp.swapaxes(solved, 1, 2)
    solved_means = sets.class_means(solved)
    return Factors(size, solved, solved_means, einsum("vid,vld->il", sets.means(), solved_means))
