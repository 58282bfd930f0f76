"""Linear algebra that is safe and fast inside a sweep on a CPU.

jaxlib spreads a batch of LAPACK calls over the thread pool that the caller itself runs in, and
waits. When every thread does so at once, as with a host device per core, the program hangs. So on
a CPU the core never hands LAPACK a batch.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from ucml_jax._core.arrays import on_cpu

# Up to this size, eliminating in all matrices at once beats a LAPACK call for each.
_SMALL = 24


def unbatched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a function of arrays so that, on a CPU, `vmap` runs it on one element at a time."""
    sequential = jax.custom_jvp(jax.custom_batching.sequential_vmap(function))
    sequential.defjvp(functools.partial(jax.jvp, function))
    return lambda *arrays: (sequential if on_cpu() else function)(*arrays)


cholesky = unbatched(lambda a: jnp.linalg.cholesky(a))
eigh = unbatched(lambda a: tuple(jnp.linalg.eigh(a)))
eigvalsh = unbatched(lambda a: jnp.linalg.eigvalsh(a))
svd = unbatched(lambda a: tuple(jnp.linalg.svd(a, full_matrices=False)))
solve_lower = unbatched(lambda root, b: jax.scipy.linalg.solve_triangular(root, b, lower=True))
solve_upper = unbatched(lambda root, b: jax.scipy.linalg.solve_triangular(root, b))
solve = unbatched(lambda a, b: jnp.linalg.solve(a, b))
solve_positive = unbatched(lambda a, b: cho_solve((jnp.linalg.cholesky(a), True), b))


def whiten(root: jax.Array, a: jax.Array) -> jax.Array:
    """L⁻¹A L⁻ᵀ, for a lower triangular L and a symmetric A."""
    return solve_lower(root, solve_lower(root, a).T)


def solve_many_positive(a: jax.Array, b: jax.Array) -> jax.Array:
    """Solves positive definite systems a [n, n, batch] for b [n, k, batch]."""
    size = len(a)
    if size > _SMALL:
        return jax.vmap(solve_positive, in_axes=-1, out_axes=-1)(a, b)

    def eliminate(i: jax.Array, table: jax.Array) -> jax.Array:
        row = table[i] / table[i, i][None]
        rest = table - table[:, i][:, None] * row[None]
        return jnp.where((jnp.arange(size) == i)[:, None, None], row[None], rest)

    return jax.lax.fori_loop(0, size, eliminate, jnp.concatenate([a, b], axis=1))[:, size:]
