"""The paper's route to the projections, through dense matrices. It costs (v·dim)³."""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core import linalg
from ucml_jax._core.arrays import all_finite, as_float, einsum, keep_rows, pad_to
from ucml_jax._core.method import is_count
from ucml_jax._core.multiset import Sets
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax.ucml._costs import cost_factor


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
    (D - S)⁻¹H. If A is not positive definite, or a matrix is not symmetric, the status says so and
    the solution is zero. `cap_cost` keeps D from making A indefinite.

    Args:
        within: S.
        between: D.
        uncorrelated: H.
        ridge: ε itself, such as that of `relative_ridge`.
        n_components: How many eigenvectors to keep; all by default.

    Returns:
        θ and w, largest θ first, and the status.
    """
    s, d, h = map(as_float, (within, between, uncorrelated))
    chex.assert_shape([s, d, h], (len(s), len(s)))
    root = linalg.cholesky(s - d + jnp.asarray(ridge, s.dtype) * jnp.eye(len(s), dtype=s.dtype))
    whitened = linalg.whiten(root, -h)
    status = first_status(
        (~all_finite((s, d, h, ridge)), Status.NON_FINITE),
        (any_asymmetric(s, d, h), Status.ASYMMETRIC),
        (~all_finite(whitened), Status.INDEFINITE),
    )
    values, vectors = top_eigenvectors(jnp.where(has_failed(status), 0, whitened), n_components)
    vectors = linalg.solve_upper(root.T, vectors)
    return Solution(values, jnp.where(has_failed(status), 0, vectors), status)


@jax.jit
def cap_cost(within: ArrayLike, between: ArrayLike, ridge: ArrayLike = 0.0) -> jax.Array:
    """Scales D down where it would leave S - D + εI indefinite, or nearly so, as `fit` does.

    The factor is min(1, 0.9/λ), where λ is the largest eigenvalue of (S + εI)⁻¹D.

    Args:
        within: S.
        between: D.
        ridge: ε, which must make S + εI positive definite.

    Returns:
        D at the capped cost, for `solve_dense`. It is NaN if S + εI is not positive definite.
    """
    s = as_float(within)
    d = as_float(between)
    chex.assert_shape([s, d], (len(s), len(s)))
    return d * cost_factor(separation(s, d, jnp.asarray(ridge, s.dtype)))


def separation(s: jax.Array, d: jax.Array, ridge: jax.Array) -> jax.Array:
    """The largest eigenvalue of (S + εI)⁻¹D, or NaN if S + εI is not positive definite."""
    root = linalg.cholesky(s + ridge * jnp.eye(len(s), dtype=s.dtype))
    return linalg.eigvalsh(linalg.whiten(root, d))[-1]


def any_asymmetric(*matrices: jax.Array) -> jax.Array:
    """Whether one of these differs from its transpose by more than rounding."""
    tolerance = jnp.finfo(matrices[0].dtype).eps ** 0.5
    return jnp.stack([abs(a - a.T).max() > tolerance * abs(a).max() for a in matrices]).any()


@functools.partial(jax.jit, static_argnames="n_columns")
def reduce_projections(projections: ArrayLike, n_columns: int = 3) -> jax.Array:
    """Replaces each W_j with its leading left singular vectors, scaled by their singular values.

    This keeps W_j W_jᵀ, and so all angles, if W_j has rank `n_columns` at most. With UCML's own S
    and H its rank is at most the number of classes plus one, whatever the similarity and the costs.

    Args:
        projections: W_j [v, dim, k], such as the reshaped vectors of `solve_dense`.
        n_columns: How many columns to return. Scoring takes time in proportion.

    Returns:
        Projections [v, dim, n_columns], for `build_model`.
    """
    w = as_float(projections)
    chex.assert_rank(w, 3)
    if not is_count(n_columns):
        raise InputError(f"n_columns must be a positive integer, not {n_columns!r}.")
    if w.shape[-1] > n_columns:
        axes, lengths, _ = jax.vmap(linalg.svd)(w)
        w = axes[..., :n_columns] * lengths[:, None, :n_columns]
    return pad_to(w, [*w.shape[:2], n_columns])


def top_eigenvectors(matrix: jax.Array, count: int | None) -> tuple[jax.Array, jax.Array]:
    """The largest eigenvalues of a symmetric matrix, with their unit eigenvectors."""
    values, vectors = linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def unconstrained_projections(
    sets: Sets, d_minus_s: jax.Array, count: int
) -> tuple[jax.Array, jax.Array]:
    """The top unit eigenvectors of D - S, for the ablations without the constraint.

    A direction in which a set's rows do not vary has no scatter, and would win for that alone, so
    the problem is solved in each set's principal axes with those directions left out.
    """
    v, _, dim = sets.blocks.shape
    real = sets.set_mask[:, None] & sets.real_rows()[None, :]
    centred = keep_rows(real, sets.rows() - sets.means().mean(1, keepdims=True))
    spread, axes = jax.vmap(linalg.eigh)(einsum("vnd,vne->vde", centred, centred))
    varies = (spread > 4 * dim * jnp.finfo(spread.dtype).eps * spread[:, -1:]).ravel()

    matrix = d_minus_s.reshape(v, dim, v, dim)
    matrix = einsum("jda,jdle,leb->jalb", axes, matrix, axes).reshape(v * dim, v * dim)
    below_all = -2 * abs(matrix).sum(1).max() * jnp.eye(v * dim, dtype=matrix.dtype)
    matrix = jnp.where(varies[:, None] & varies[None, :], matrix, below_all)
    values, vectors = top_eigenvectors(matrix, count)
    kept = jnp.arange(len(values)) < varies.sum()
    vectors = jnp.where(varies[:, None] & kept[None, :], vectors, 0).reshape(v, dim, -1)
    return jnp.where(kept, values, 0), einsum("vda,vak->vdk", axes, vectors)
