"""The fast solver's matrices, which have about as many rows as there are classes.

Those of two classes have closed forms, which fuse with their neighbours where a library call would
not.
"""

from typing import Any

import jax
import jax.numpy as jnp

from ucml_jax._core import linalg
from ucml_jax._core.arrays import einsum, safe_sqrt


def inverse(a: jax.Array) -> jax.Array:
    """The inverse of a matrix, which need not be definite."""
    identity = jnp.eye(len(a), dtype=a.dtype)
    if len(a) > 2:
        return linalg.solve(a, identity)
    return ((a[0, 0] + a[1, 1]) * identity - a) / (a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0])


def eigenvalue_range(semidefinite: jax.Array, symmetric: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The least and the largest eigenvalue of the product of two matrices, which are real."""
    if len(symmetric) > 2:
        root = pivoted_cholesky(semidefinite, jnp.diagonal(semidefinite))
        values = linalg.eigvalsh(matmul(root.T, matmul(symmetric, root)))
        return values[0], values[-1]
    a = matmul(semidefinite, symmetric)
    middle = (a[0, 0] + a[1, 1]) / 2
    radius = safe_sqrt(((a[0, 0] - a[1, 1]) / 2) ** 2 + a[0, 1] * a[1, 0])
    return middle - radius, middle + radius


def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    """The matrix product."""
    return einsum("ij,jk->ik", a, b) if len(b) > 2 else a[:, :1] * b[:1] + a[:, 1:] * b[1:]


def outer_sum(a: jax.Array, b: jax.Array) -> jax.Array:
    """The product a bᵀ."""
    return matmul(a, b.T) if len(a) > 2 else (a[:, None, :] * b[None, :, :]).sum(-1)


def cholesky3(lower: Any, sizes: list[jax.Array]) -> jax.Array:
    """Cholesky factors [v, 3, 3] from the entries `lower[i][j]` [v] of semidefinite matrices.

    Each pivot is floored at the rounding error of the `sizes` that it was subtracted from, which
    keeps values and gradients finite at rank two.
    """
    zero = jnp.zeros_like(lower[0][0])
    root = [[zero] * 3 for _ in range(3)]
    for j in range(3):
        rest = [lower[i][j] - sum(root[i][p] * root[j][p] for p in range(j)) for i in range(j, 3)]
        root[j][j] = jnp.sqrt(jnp.maximum(rest[0], _rounding_error(sizes[j]))) + zero
        for i in range(j + 1, 3):
            root[i][j] = rest[i - j] / root[j][j]
    return jnp.stack([jnp.stack(row, axis=-1) for row in root], axis=-2)


def pivoted_cholesky(a: jax.Array, sizes: jax.Array) -> jax.Array:
    """R with R Rᵀ = a, for a semidefinite matrix whose diagonal was subtracted from `sizes`.

    It takes the largest pivot first, and gives zero columns once only rounding error is left.
    Without pivoting, each further pivot of a singular matrix would square the error of the last.
    """
    noise = _rounding_error(sizes)

    def eliminate(rest: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        at = jnp.argmax(jnp.diagonal(rest) / noise)
        is_noise = rest[at, at] <= noise[at]
        column = jnp.where(is_noise, 0, rest[at]) / jnp.sqrt(jnp.where(is_noise, 1, rest[at, at]))
        return rest - jnp.outer(column, column), column

    return jax.lax.scan(eliminate, (a + a.T) / 2, length=len(a))[1].T


def _rounding_error(size: jax.Array) -> jax.Array:
    eps = jnp.finfo(size.dtype).eps
    return 4 * eps * abs(size) + eps**3
