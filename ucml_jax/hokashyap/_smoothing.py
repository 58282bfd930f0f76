"""Our penalty on roughness, as a change of variables.

With R = I + smoothness·(DᵀD)², where D takes the differences of neighbouring entries, the penalty
becomes c (p·uᵀR u + q·vᵀR v). For ũ = R^½ u and ṽ = R^½ v that is the plain penalty, and the score
is ũᵀ(R^-½ A R^-½) ṽ. So either solver runs unchanged on blurred patterns, and its factors are then
blurred in turn. DᵀD's eigenvectors are cosines, so R^-½ has a closed form in the smoothness.

D's differences are per sixteenth of the side, so one smoothness blurs alike at every resolution.
"""

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax._core.arrays import einsum
from ucml_jax.hokashyap._problem import Model, Problem, as_columns

DIRECTIONS = ("both", "columns", "rows")

# Up to this length, a product with a matrix is quicker than two cosine transforms.
_DENSE = 256
_UNITS_PER_SIDE = 16


def smoothed_problem(problem: Problem, smoothness: jax.Array, along: str) -> Problem:
    """The problem with each pattern A replaced by R^-½ A R^-½."""
    body = _blur_stacked(problem.signed[:-1], problem.grid, smoothness, along)
    return problem.with_signed(jnp.concatenate([body, problem.signed[-1:]]))


def smoothed_model(model: Model, problem: Problem, smoothness: jax.Array, along: str) -> Model:
    """The model that scores the patterns as `model` scores those of `smoothed_problem`."""
    u, v, bias = model
    if len(u) == 1:
        return Model(u, _blur_stacked(v[:, None], problem.grid, smoothness, along)[:, 0], bias)
    if along != "rows":
        u = _blur(as_columns(u)[None], smoothness).reshape(u.shape)
    if along != "columns":
        v = _blur(as_columns(v)[None], smoothness).reshape(v.shape)
    return Model(u, v, bias)


def _blur_stacked(
    a: jax.Array, grid: tuple[int, int], smoothness: jax.Array, along: str
) -> jax.Array:
    """Blurs matrices whose stacked columns are the columns of `a` [p·q, n]."""
    p, q = grid
    blurred = a
    if along != "rows":
        blurred = _blur(blurred.reshape(q, p, -1), smoothness)
    if along != "columns":
        blurred = _blur(blurred.reshape(1, q, -1), smoothness)
    return blurred.reshape(a.shape)


def _blur(a: jax.Array, smoothness: jax.Array) -> jax.Array:
    """Multiplies the middle axis of `a` by R^-½. A smoothness of 0 changes no bit."""
    size = a.shape[1]
    if size == 1:
        return a
    frequencies = np.pi * np.arange(size) / size
    slopes = 2 * np.sin(frequencies / 2) * size / _UNITS_PER_SIDE  # The singular values of D.
    roughness = jnp.asarray(slopes**4, a.dtype)
    change = jax.lax.rsqrt(1 + smoothness * roughness) - 1
    if size > _DENSE:
        cosines = jax.scipy.fft.dct(a, axis=1, norm="ortho")
        return a + jax.scipy.fft.idct(cosines * change[None, :, None], axis=1, norm="ortho")
    waves = np.cos(np.outer(np.arange(size) + 0.5, frequencies))
    basis = jnp.asarray(waves / np.linalg.norm(waves, axis=0), a.dtype)
    return a + einsum("ij,ajb->aib", einsum("ik,k,jk->ij", basis, change, basis), a)
