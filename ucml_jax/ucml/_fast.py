"""The exact solver that is linear in the number of sets. docs/ucml.md derives it.

A = S - D + εI is block diagonal minus a term whose rank is the number of classes, and H has rank v.
So with two classes, every projection of set j is a combination of three directions,
Q_j = (G_j + εI)⁻¹ [r_j, μ_0j, μ_1j], and Eq. 10 shrinks to

    (I - 11ᵀ) P c = N θ c,    P = diag(k) + B T Bᵀ,    w_j = Q_j (c_j; T Bᵀc),

where k_j and B_j are the first row of [r_j, μ_0j, μ_1j]ᵀ Q_j, and T is 2 × 2. Each further class
adds its mean to the directions, and a row and a column to T.

Nothing here says what S, D and H are: their weights come from the definitions in `_matrices.py`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax._core import linalg
from ucml_jax._core.arrays import einsum, pad_to
from ucml_jax._core.multiset import Factors, Sets
from ucml_jax.ucml._dense import top_eigenvectors
from ucml_jax.ucml._small import (
    cholesky3,
    eigenvalue_range,
    inverse,
    matmul,
    outer_sum,
    pivoted_cholesky,
)

_MAX_ROOT_STEPS = 30


class Reduced(NamedTuple):
    """The v × v problem, with r scaled by 1/`scale` so that a huge σ² cannot underflow."""

    directions: jax.Array  # Q_jᵀ [v, classes + 1, dim]
    k: jax.Array  # [v]
    b: jax.Array  # Bᵀ [classes, v]
    t_inverse: jax.Array  # T⁻¹ [classes, classes]
    ones: jax.Array  # 1 for a real set, else 0 [v]
    scale: jax.Array


class Resolvent(NamedTuple):
    """The solution c = (P + tI)⁻¹1 at some t, and what Newton's method needs of it."""

    c: jax.Array  # [v]
    tail: jax.Array  # T Bᵀc [classes]
    norm: jax.Array  # cᵀPc, which is minus the slope of f
    f: jax.Array  # 1ᵀPc


class Components(NamedTuple):
    """Eigenvalues, and each one's eigenvector as coefficients of the directions Q_j."""

    values: jax.Array  # [count]
    coefficients: jax.Array  # [v, classes + 1, count]


def is_indefinite(factors: Factors, within: jax.Array) -> jax.Array:
    """Whether S + εI is, beyond rounding, given positive blocks and these `mean_weights` of S."""
    least, _ = eigenvalue_range(factors.mean_products, within)
    return 1 + least < -(jnp.finfo(least.dtype).eps ** 0.5)


def separation(factors: Factors, within: jax.Array, between: jax.Array) -> jax.Array:
    """The largest eigenvalue of (S + εI)⁻¹D, from the `mean_weights` of S and D."""
    products = factors.mean_products
    identity = jnp.eye(len(products), dtype=products.dtype)
    inner = matmul(products, inverse(identity + matmul(within, products)))  # Mᵀ(S + εI)⁻¹M
    _, largest = eigenvalue_range(inner, between)
    return largest


def reduce(sets: Sets, factors: Factors, weights: jax.Array, coupling: jax.Array) -> Reduced:
    """Builds the v × v problem from the `row_weights` of H and the `mean_weights` of D - S."""
    dtype = sets.blocks.dtype
    scale = jax.lax.stop_gradient(jnp.maximum(abs(weights).max(), jnp.finfo(dtype).tiny))
    r = einsum("vn,vnd->vd", weights / scale, sets.rows())
    solved_r = einsum("vn,vnd->vd", weights / scale, factors.solved_rows)
    directions = jnp.concatenate([solved_r[:, None, :], factors.solved_means], axis=1)
    products = einsum("vd,vid->iv", r, directions)
    k = products[0]
    k = jnp.maximum(k, jnp.finfo(dtype).eps ** 2 * jnp.maximum(k.max(), 1))  # r_j may be zero.
    return Reduced(
        directions=directions,
        k=jnp.where(sets.set_mask, k, 1),
        b=products[1:],
        t_inverse=inverse(_invertible(coupling, factors.mean_products)) - factors.mean_products,
        ones=sets.set_mask.astype(dtype),
        scale=scale,
    )


def _invertible(coupling: jax.Array, products: jax.Array) -> jax.Array:
    """Shifts a singular coupling, as of an S without its means, by what moves A by about √eps."""
    eps = jnp.finfo(coupling.dtype).eps
    step = jax.lax.stop_gradient(eps**0.5 / jnp.maximum(jnp.trace(products), eps))
    is_regular = step * abs(inverse(coupling)).max() < 1
    return coupling + jnp.where(is_regular, 0, 2 * step) * jnp.eye(len(coupling), dtype=step.dtype)


def all_components(problem: Reduced) -> jax.Array:
    """Square coefficients of each Q_j that give the same angles as all v - 1 components together.

    Angles depend only on W_j W_jᵀ = Q_j Γ_j Q_jᵀ. The sum of c cᵀ over all eigenvectors is P⁻¹, so
    Γ_j follows from P⁻¹ and the one negative eigenvector, with no eigendecomposition.
    """
    k = problem.k
    b = problem.b
    slope = b / k[None, :]
    z = outer_sum(slope, b)
    inner = inverse(problem.t_inverse + z)
    edge = matmul(inner, slope)
    corner = matmul(matmul(inner, z), inverse(problem.t_inverse))
    top = 1 / k - (slope * edge).sum(0)
    negative = _negative_eigenvector(problem)
    norm = negative.norm
    if len(b) == 2:  # Entry by entry, all of it fuses into one loop over the sets.
        full = [[top], [edge[0], corner[0, 0]], [edge[1], corner[1, 0], corner[1, 1]]]
        u = negative.c, *negative.tail
        lower = [[full[i][j] - u[i] * u[j] / norm for j in range(i + 1)] for i in range(3)]
        return cholesky3(lower, [row[-1] for row in full])

    def root(top: jax.Array, edge: jax.Array, c: jax.Array) -> jax.Array:
        full = jnp.block([[top, edge], [edge[:, None], corner]])
        u = jnp.append(c, negative.tail)
        return pivoted_cholesky(full - jnp.outer(u, u) / norm, jnp.diagonal(full))

    return jax.vmap(root)(top, edge.T, negative.c)


def leading_components(problem: Reduced, scale: jax.Array, count: int) -> Components:
    """The `count` largest θ and their eigenvectors, given the `scale` of H."""
    tail = matmul(inverse(problem.t_inverse), problem.b)
    root = linalg.cholesky(jnp.diag(problem.k) + einsum("iv,iw->vw", problem.b, tail))
    summed = einsum("v,vw->w", problem.ones, root)
    matrix = einsum("v,va,vb->ab", problem.ones, root, root) - jnp.outer(summed, summed)
    # Masked sets get distinct negative eigenvalues; equal ones would make the gradient NaN.
    spread = 1 + jnp.arange(len(matrix), dtype=matrix.dtype)
    matrix -= jnp.diag((1 - problem.ones) * spread * (problem.k * problem.ones).max())
    values, vectors = top_eigenvectors(matrix, count)
    c = linalg.solve_upper(root.T, vectors)
    shared = jnp.broadcast_to(einsum("iv,vk->ik", tail, c), (len(c), len(tail), count))
    coefficients = jnp.concatenate([c[:, None, :], shared], axis=1)
    return Components(values * problem.scale**2 * scale, coefficients)


def square_coefficients(coefficients: jax.Array) -> jax.Array:
    """Coefficients [v, k, k] that give the same angles as these [v, k, count]."""
    _, size, count = coefficients.shape
    if count <= size:
        return pad_to(coefficients, [len(coefficients), size, size])
    gamma = einsum("vik,vjk->ijv", coefficients, coefficients)
    if size == 3:
        return cholesky3(gamma, [gamma[i, i] for i in range(3)])
    return jax.vmap(lambda a: pivoted_cholesky(a, jnp.diagonal(a)), in_axes=-1)(gamma)


def _resolvent(problem: Reduced, t: jax.Array) -> Resolvent:
    """By Woodbury's identity."""
    k = problem.k
    b = problem.b
    slope = b / (k + t)[None, :]
    inner = inverse(problem.t_inverse + outer_sum(slope, b))
    tail = matmul(inner, slope.sum(1, keepdims=True))
    coupled = (b * tail).sum(0)
    c = (problem.ones - coupled) / (k + t)
    image = k * c + coupled
    return Resolvent(c=c, tail=tail[:, 0], norm=(c * image).sum(), f=image.sum())


@jax.custom_jvp
def _negative_eigenvector(problem: Reduced) -> Resolvent:
    """`_resolvent` at the t > 0 where f(t) = 1ᵀP(P + tI)⁻¹1 is 1; -t/N is that eigenvalue."""
    return _find_root(problem).at


@_negative_eigenvector.defjvp
def _implicit_derivative(primals: tuple[Reduced], tangents: tuple[Reduced]) -> Any:
    """At the root, one more Newton step has the root's own derivative."""
    root = jax.lax.stop_gradient(_find_root(jax.lax.stop_gradient(primals[0])).t)

    def polished(problem: Reduced) -> Resolvent:
        return _resolvent(problem, _newton(root, _resolvent(problem, root)))

    return jax.jvp(polished, primals, tangents)


def _newton(t: jax.Array, at: Resolvent) -> jax.Array:
    """A Newton step on 1/f, which is concave and almost linear, so a few steps suffice."""
    return jnp.maximum(t + at.f * (at.f - 1) / at.norm, t / 16)


class _Search(NamedTuple):
    steps: Any
    t: jax.Array
    at: Resolvent


def _find_root(problem: Reduced) -> _Search:
    has_several_sets = problem.ones.sum() > 1
    one = jnp.ones((), problem.k.dtype)
    tolerance = jnp.finfo(one.dtype).eps ** 0.75

    def unsettled(search: _Search) -> jax.Array:
        is_off = has_several_sets & (abs(search.at.f - 1) > tolerance)
        return (search.steps == 0) | (is_off & (search.steps < _MAX_ROOT_STEPS))

    def advance(search: _Search) -> _Search:
        t = _newton(search.t, search.at)
        return _Search(search.steps + 1, t, _resolvent(problem, t))

    # Start from 1ᵀP1, just above the root. With f = 1 the first step stays there.
    sums = problem.b.sum(1, keepdims=True)
    coupled = (sums * matmul(inverse(problem.t_inverse), sums)).sum()
    start = (problem.k * problem.ones).sum() + coupled
    unmoved = Resolvent(c=problem.k, tail=sums[:, 0], norm=one, f=one)
    return jax.lax.while_loop(unsettled, advance, _Search(0, start, unmoved))
