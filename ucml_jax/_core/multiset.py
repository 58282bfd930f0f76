"""What multiset methods share: balanced sets, the limits on them, and their ridge systems."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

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


class Sets(NamedTuple):
    """Either kind of sets, ready for arithmetic. A definition of S, D or H is given these.

    Attributes:
        blocks: Majority rows [v, m, dim]. `MulticlassSets` give all rows, as [v, c·m, dim].
        minority: Minority rows [m, dim]. `MulticlassSets` share no rows, so theirs is empty.
        row_mask: Which of the m rows are real. The others are zero.
        set_mask: Which of the v sets are real. The others are zero.
        v: The number of real sets, as a float. The arrays' shapes count the padding too.
        m: The number of real rows of each class in a set, as a float.
        class_sizes: As in `MulticlassSets`.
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

    def sum_of_squares(self) -> jax.Array:
        """Σ ‖x‖² over all rows of all sets."""
        return (self.blocks**2).sum() + self.v * (self.minority**2).sum()

    def class_means(self, values: jax.Array) -> jax.Array:
        """Averages over each class of each set.

        Args:
            values: Laid out and padded like `rows`.

        Returns:
            The means [v, c, dim].
        """
        return values.reshape(len(values), self.num_classes, -1, values.shape[-1]).sum(2) / self.m


AnySets = Multiset | MulticlassSets | Sets


def cleaned(sets: AnySets) -> Sets:
    """Checks the shapes, fills in the masks and zeroes the padding.

    Args:
        sets: Balanced sets of any kind. `Sets` come back as they are.

    Returns:
        The sets as `fit` gives them to a definition of S, D or H.
    """
    if isinstance(sets, Sets):
        return sets
    blocks = as_float(sets.blocks)
    sizes = None
    chex.assert_rank(blocks, 4 if isinstance(sets, MulticlassSets) else 3)
    row_mask = as_mask(sets.row_mask, blocks.shape[-2])
    set_mask = as_mask(sets.set_mask, len(blocks))
    if isinstance(sets, MulticlassSets):
        count, classes, _, dim = blocks.shape
        sizes = jnp.asarray(np.ones(classes) if sets.class_sizes is None else sets.class_sizes, int)
        chex.assert_shape(sizes, (classes,))
        blocks = blocks.reshape(count, -1, dim)
        in_block = jnp.tile(row_mask, classes)
        minority = jnp.zeros((0, dim), blocks.dtype)
    else:
        chex.assert_shape(sets.minority, blocks.shape[1:])
        minority = keep_rows(row_mask, as_float(sets.minority))
        in_block = row_mask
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


def ridge_for(
    sets: Sets, trace: jax.Array, total: jax.Array, ridge: jax.Array, floor: jax.Array
) -> jax.Array:
    """ε = max(floor, ridge·trace/(v·dim)), and never lost in the rounding of a sum `total`."""
    size = jnp.maximum(ridge * trace, 8 * jnp.finfo(total.dtype).eps * total)
    return jnp.maximum(size / (sets.v * sets.blocks.shape[-1]), floor)


def ridge_size(sets: Sets, ridge: jax.Array, floor: jax.Array) -> jax.Array:
    """ε for the scatter of MvDA, which is the baselines' own and stays if UCML's is edited."""
    total = sets.sum_of_squares()
    return ridge_for(sets, total - sets.m / sets.v * (sets.means() ** 2).sum(), total, ridge, floor)


class Factors(NamedTuple):
    """Each set's solved ridge system, which depends on neither UCML's σ² nor its cost."""

    ridge: jax.Array  # ε
    solved_rows: jax.Array  # (G_j + εI)⁻¹ x for each row of each set [v, c·m, dim]
    solved_means: jax.Array  # (G_j + εI)⁻¹ μ_ij [v, c, dim]
    mean_products: jax.Array  # Σ_j μ_ijᵀ (G_j + εI)⁻¹ μ_lj [c, c]


def factorise(sets: Sets, ridge: jax.Array, ridge_floor: jax.Array) -> Factors:
    """`solve_ridge_systems` at the ε of `ridge_size`."""
    return solve_ridge_systems(sets, ridge_size(sets, ridge, ridge_floor))


def solve_ridge_systems(sets: Sets, size: jax.Array, weights: ArrayLike = 1.0) -> Factors:
    """Solves with G_j + εI, where G_j = Σ w x xᵀ for one weight w or for one a row [v, c·m].

    With one weight it takes the dual system when features outnumber a set's rows.
    """
    rows = sets.rows()
    _, n, dim = rows.shape
    weights = jnp.asarray(weights, rows.dtype)
    is_dual = dim > n and not weights.ndim
    tall = jnp.swapaxes(rows, 1, 2) if is_dual else rows
    if weights.ndim:
        gram = einsum("vka,vkb->vab", weights[..., None] * tall, tall)
    else:
        gram = weights * einsum("vka,vkb->vab", tall, tall)
    gram += size * jnp.eye(tall.shape[-1], dtype=rows.dtype)[None]
    solved = linalg.solve_many_positive(gram.T, tall.T).T
    solved = jnp.swapaxes(solved, 1, 2) if is_dual else solved
    solved_means = sets.class_means(solved)
    return Factors(size, solved, solved_means, einsum("vid,vld->il", sets.means(), solved_means))
