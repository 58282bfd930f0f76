"""The paper's route to the projections, through dense matrices. It costs (v·dim)³."""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax import _linalg
from ucml_jax._arrays import all_finite, as_float, einsum, keep_rows
from ucml_jax._multiset import Sets
from ucml_jax._status import Status, first_status, has_failed
from ucml_jax.ucml._matrices import dense_uncorrelated, dense_within, mean_gap


class Solution(NamedTuple):
    """Eigenvalues [k], largest first; eigenvectors [size, k]; and a `Status` code."""

    values: jax.Array
    vectors: jax.Array
    status: jax.Array


@functools.partial(jax.jit, static_argnames="n_components")
def solve_dense(
    within: ArrayLike,
    between: ArrayLike,
    uncorrelated: ArrayLike,
    ridge: ArrayLike = 0.0,
    *,
    n_components: int | None = None,
) -> Solution:
    """Solves Eq. 10 for any symmetric S, D and H.

    Finds -H w = θ A w with A = S - D + εI and wᵀA w = 1; θ is the paper's eigenvalue of
    (D - S)⁻¹H. If A is not positive definite, the status says so and the solution is zero.

    Args:
        within: S.
        between: D.
        uncorrelated: H.
        ridge: ε itself; unlike `Params.ridge`, it is not relative to S.
        n_components: How many eigenvectors to keep; all by default.

    Returns:
        θ and w, largest θ first, and the status.
    """
    s, d, h = as_float(within), as_float(between), as_float(uncorrelated)
    chex.assert_shape([s, d, h], (len(s), len(s)))
    root = _linalg.cholesky(s - d + jnp.asarray(ridge, s.dtype) * jnp.eye(len(s), dtype=s.dtype))
    whitened = _linalg.solve_lower(root, _linalg.solve_lower(root, -h).T)
    status = first_status(
        (~all_finite((s, d, h)), Status.NON_FINITE), (~all_finite(whitened), Status.INDEFINITE)
    )
    values, vectors = top_eigenvectors(jnp.where(has_failed(status), 0, whitened), n_components)
    vectors = _linalg.solve_upper(root.T, vectors)
    return Solution(values, jnp.where(has_failed(status), 0, vectors), status)


def top_eigenvectors(matrix: jax.Array, count: int | None) -> tuple[jax.Array, jax.Array]:
    """The largest eigenvalues of a symmetric matrix, with their unit eigenvectors."""
    values, vectors = _linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def constrained_projections(
    sets: Sets, sigma2: jax.Array, total_cost: jax.Array, ridge: jax.Array, count: int
) -> tuple[jax.Array, jax.Array]:
    """Eq. 10's first `count` eigenvalues and projections [v, dim, count]."""
    gap = mean_gap(sets)
    between, uncorrelated = total_cost * jnp.outer(gap, gap), dense_uncorrelated(sets, sigma2)
    values, vectors, status = solve_dense(
        dense_within(sets), between, uncorrelated, ridge, n_components=count
    )
    return values, jnp.where(has_failed(status), jnp.nan, vectors).reshape(
        len(sets.blocks), -1, count
    )


def three_columns(projections: jax.Array) -> jax.Array:
    """Three columns with the same W_j W_jᵀ, which has rank three at most, so the same angles."""
    if projections.shape[-1] > 3:
        axes, lengths, _ = jax.vmap(_linalg.svd)(projections)
        projections = axes[..., :3] * lengths[:, None, :3]
    return jnp.pad(projections, ((0, 0), (0, 0), (0, 3 - projections.shape[-1])))


def unconstrained_projections(
    sets: Sets, total_cost: jax.Array, count: int
) -> tuple[jax.Array, jax.Array]:
    """The top unit eigenvectors of D - S, for the ablations without the constraint.

    A direction in which a set's rows do not vary has no scatter, and would win for that alone, so
    the problem is solved in each set's principal axes with those directions left out.
    """
    v, _, dim = sets.blocks.shape
    real = sets.set_mask[:, None] & jnp.tile(sets.row_mask, 2)[None, :]
    centred = keep_rows(real, sets.rows() - sets.means().mean(1, keepdims=True))
    spread, axes = jax.vmap(_linalg.eigh)(einsum("vnd,vne->vde", centred, centred))
    varies = (spread > 4 * dim * jnp.finfo(spread.dtype).eps * spread[:, -1:]).ravel()

    gap = mean_gap(sets)
    matrix = (total_cost * jnp.outer(gap, gap) - dense_within(sets)).reshape(v, dim, v, dim)
    matrix = einsum("jda,jdle,leb->jalb", axes, matrix, axes).reshape(v * dim, v * dim)
    below_all = -2 * (sets.rows() ** 2).sum((1, 2)).max() * jnp.eye(v * dim, dtype=matrix.dtype)
    matrix = jnp.where(varies[:, None] & varies[None, :], matrix, below_all)
    values, vectors = top_eigenvectors(matrix, count)
    kept = jnp.arange(len(values)) < varies.sum()
    vectors = jnp.where(varies[:, None] & kept[None, :], vectors, 0).reshape(v, dim, -1)
    return jnp.where(kept, values, 0), einsum("vda,vak->vdk", axes, vectors)
