"""The exact solver that is linear in the number of sets. docs/ucml.md derives it.

A = S - D + εI is block diagonal minus a term whose rank is the number of classes, and H has rank v.
So with two classes, every projection of set j is a combination of three directions,
Q_j = (G_j + εI)⁻¹ [r_j, μ_0j, μ_1j], and Eq. 10 shrinks to

    (I - 11ᵀ) P c = N θ c,    P = diag(k) + B T Bᵀ,    w_j = Q_j (c_j; T Bᵀc),

where k_j and B_j are the first row of [r_j, μ_0j, μ_1j]ᵀ Q_j, and T is 2 × 2. Each further class
adds its mean to the directions, and a row and a column to T.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax._core import linalg
from ucml_jax._core.arrays import einsum
from ucml_jax._core.multiset import Factors, Sets
from ucml_jax.ucml._costs import HEADROOM, Costs
from ucml_jax.ucml._dense import top_eigenvectors
from ucml_jax.ucml._small import cholesky3, inverse, matmul, outer_sum, pivoted_cholesky

_MAX_ROOT_STEPS = 30


class Reduced(NamedTuple):
    """The v × v problem, with r scaled by 1/`scale` so that a huge σ² cannot underflow."""

    directions: jax.Array  # Q_jᵀ [v, classes + 1, dim]
    k: jax.Array  # [v]
    b: jax.Array  # Bᵀ [classes, v]
    t_inverse: jax.Array  # T⁻¹ [classes, classes]
    ones: jax.Array  # 1 for a real set, else 0 [v]
    scale: jax.Array


def largest_cost(sets: Sets, factors: Factors, costs: Costs) -> jax.Array:
    """The cap on κ: 0.9 over the largest eigenvalue of (S + εI)⁻¹D at a total cost of 1."""
    products = factors.mean_products
    identity = jnp.eye(len(products), dtype=products.dtype)
    inner = matmul(products, inverse(identity - sets.m / sets.v * products))  # Mᵀ(S + εI)⁻¹M
    if len(inner) == 2:  # D has rank one, so the eigenvalue is Δᵀ(S + εI)⁻¹Δ / v².
        separation = inner[0, 0] + inner[1, 1] - inner[0, 1] - inner[1, 0]
    else:
        root = pivoted_cholesky(inner, jnp.diagonal(inner))
        separation = linalg.eigvalsh(matmul(root.T, matmul(costs.contrast(), root)))[-1]
    return HEADROOM * sets.v**2 / jnp.maximum(separation, jnp.finfo(products.dtype).eps)


def reduce(sets: Sets, factors: Factors, weights: jax.Array, costs: Costs) -> Reduced:
    """Builds the v × v problem from the rows' `residual_weights` and the costs."""
    dtype = sets.blocks.dtype
    scale = jax.lax.stop_gradient(jnp.maximum(abs(weights).max(), jnp.finfo(dtype).tiny))
    r = einsum("vn,vnd->vd", weights / scale, sets.rows())
    solved_r = einsum("vn,vnd->vd", weights / scale, factors.solved_rows)
    directions = jnp.concatenate([solved_r[:, None, :], factors.solved_means], axis=1)
    products = einsum("vd,vid->iv", r, directions)
    k, b = products[0], products[1:]
    k = jnp.maximum(k, jnp.finfo(dtype).eps ** 2 * jnp.maximum(k.max(), 1))  # r_j may be zero.

    identity = jnp.eye(len(b), dtype=dtype)
    coupling = sets.m / sets.v * identity + costs.total / sets.v**2 * costs.contrast()
    return Reduced(
        directions=directions,
        k=jnp.where(sets.set_mask, k, 1),
        b=b,
        t_inverse=inverse(coupling) - factors.mean_products,
        ones=sets.set_mask.astype(dtype),
        scale=scale,
    )


def all_components(problem: Reduced) -> jax.Array:
    """Square coefficients of each Q_j that give the same angles as all v - 1 components together.

    Angles depend only on W_j W_jᵀ = Q_j Γ_j Q_jᵀ. The sum of c cᵀ over all eigenvectors is P⁻¹, so
    Γ_j follows from P⁻¹ and the one negative eigenvector, with no eigendecomposition.
    """
    k, b, t_inverse = problem.k, problem.b, problem.t_inverse
    slope = b / k[None, :]
    z = outer_sum(slope, b)
    inner = inverse(t_inverse + z)
    edge = matmul(inner, slope)
    corner = matmul(matmul(inner, z), inverse(t_inverse))
    top = 1 / k - (slope * edge).sum(0)
    c, tail, norm, _ = _negative_eigenvector(problem)
    if len(b) == 2:  # Entry by entry, all of it fuses into one loop over the sets.
        full = [[top], [edge[0], corner[0, 0]], [edge[1], corner[1, 0], corner[1, 1]]]
        u = c, tail[0], tail[1]
        lower = [[full[i][j] - u[i] * u[j] / norm for j in range(i + 1)] for i in range(3)]
        return cholesky3(lower, [row[-1] for row in full])

    def root(top: jax.Array, edge: jax.Array, c: jax.Array) -> jax.Array:
        full = jnp.block([[top, edge], [edge[:, None], corner]])
        negative = jnp.append(c, tail)
        return pivoted_cholesky(full - jnp.outer(negative, negative) / norm, jnp.diagonal(full))

    return jax.vmap(root)(top, edge.T, c)


def leading_components(problem: Reduced, n: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The `count` largest θ, for sets of n rows, and their eigenvectors' coefficients of Q_j."""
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
    return values * problem.scale**2 / n, jnp.concatenate([c[:, None, :], shared], axis=1)


def square_coefficients(coefficients: jax.Array) -> jax.Array:
    """Coefficients [v, k, k] that give the same angles as these [v, k, count]."""
    _, size, count = coefficients.shape
    if count <= size:
        return jnp.pad(coefficients, ((0, 0), (0, 0), (0, size - count)))
    gamma = einsum("vik,vjk->ijv", coefficients, coefficients)
    if size == 3:
        return cholesky3(gamma, [gamma[i, i] for i in range(3)])
    return jax.vmap(lambda a: pivoted_cholesky(a, jnp.diagonal(a)), in_axes=-1)(gamma)


def _resolvent(problem: Reduced, t: jax.Array) -> tuple[jax.Array, ...]:
    """Returns c = (P + tI)⁻¹1, T Bᵀc, cᵀPc and 1ᵀPc, by Woodbury's identity."""
    k, b, t_inverse, ones = problem.k, problem.b, problem.t_inverse, problem.ones
    slope = b / (k + t)[None, :]
    tail = matmul(inverse(t_inverse + outer_sum(slope, b)), slope.sum(1, keepdims=True))
    coupled = (b * tail).sum(0)
    c = (ones - coupled) / (k + t)
    image = k * c + coupled
    return c, tail[:, 0], (c * image).sum(), image.sum()


@jax.custom_jvp
def _negative_eigenvector(problem: Reduced) -> tuple[jax.Array, ...]:
    """`_resolvent` at the t > 0 where f(t) = 1ᵀP(P + tI)⁻¹1 is 1; -t/N is that eigenvalue."""
    return _find_root(problem)[1]


@_negative_eigenvector.defjvp
def _implicit_derivative(primals: tuple[Reduced], tangents: tuple[Reduced]) -> Any:
    """At the root, one more Newton step has the root's own derivative."""
    root = jax.lax.stop_gradient(_find_root(jax.lax.stop_gradient(primals[0]))[0])

    def polished(problem: Reduced) -> tuple[jax.Array, ...]:
        return _resolvent(problem, _newton(root, _resolvent(problem, root)))

    return jax.jvp(polished, primals, tangents)


def _newton(t: jax.Array, at: tuple[jax.Array, ...]) -> jax.Array:
    """A Newton step on 1/f, which is concave and almost linear, so a few steps suffice."""
    slope, f = at[2:]
    return jnp.maximum(t + f * (f - 1) / slope, t / 16)


def _find_root(problem: Reduced) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    several, one = problem.ones.sum() > 1, jnp.ones((), problem.k.dtype)
    tolerance = jnp.finfo(one.dtype).eps ** 0.75

    def unsettled(carry: tuple[Any, ...]) -> jax.Array:
        steps, _, at = carry
        return (steps == 0) | (several & (abs(at[3] - 1) > tolerance) & (steps < _MAX_ROOT_STEPS))

    def advance(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        steps, t, at = carry
        t = _newton(t, at)
        return steps + 1, t, _resolvent(problem, t)

    # Start from 1ᵀP1, just above the root. With f = 1 the first step stays there.
    sums = problem.b.sum(1, keepdims=True)
    coupled = (sums * matmul(inverse(problem.t_inverse), sums)).sum()
    start = (problem.k * problem.ones).sum() + coupled
    return jax.lax.while_loop(unsettled, advance, (0, start, (problem.k, sums[:, 0], one, one)))[1:]
