"""The exact solver that is linear in the number of sets. docs/ucml.md derives it.

A = S - D + εI is block diagonal minus rank two, and H has rank v. So every projection of set j is
a combination of three directions, Q_j = (G_j + εI)⁻¹ [r_j, μ_0j, μ_1j], and Eq. 10 shrinks to

    (I - 11ᵀ) P c = N θ c,    P = diag(k) + B T Bᵀ,    w_j = Q_j (c_j; T Bᵀc),

where k_j and B_j are the first row of [r_j, μ_0j, μ_1j]ᵀ Q_j, and T is 2 × 2.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax import _linalg
from ucml_jax._arrays import einsum
from ucml_jax._multiset import Factors, Sets
from ucml_jax.ucml._dense import top_eigenvectors
from ucml_jax.ucml._matrices import residual_weights

# The cost may use this share of the room that keeps A positive definite.
_COST_HEADROOM = 0.9
_MAX_ROOT_STEPS = 30


class Reduced(NamedTuple):
    """The v × v problem, with r scaled by 1/`scale` so that a huge σ² cannot underflow."""

    directions: jax.Array  # Q_jᵀ [v, 3, dim]
    k: jax.Array  # [v]
    b: jax.Array  # Bᵀ [2, v]
    t_inverse: jax.Array  # T⁻¹ [2, 2]
    ones: jax.Array  # 1 for a real set, else 0 [v]
    scale: jax.Array


def largest_cost(sets: Sets, factors: Factors) -> jax.Array:
    """The cap on κ: 0.9 v² / Δᵀ(S + εI)⁻¹Δ."""
    products = factors.mean_products
    identity = jnp.eye(2, dtype=products.dtype)
    inner = _matmul(products, _inverse(identity - sets.m / sets.v * products))
    separation = inner[0, 0] + inner[1, 1] - inner[0, 1] - inner[1, 0]
    return _COST_HEADROOM * sets.v**2 / jnp.maximum(separation, jnp.finfo(products.dtype).eps)


def reduce(sets: Sets, factors: Factors, sigma2: jax.Array, total_cost: jax.Array) -> Reduced:
    """Builds the v × v problem for one σ² and cost."""
    dtype = sets.blocks.dtype
    weights = residual_weights(sets, sigma2)
    scale = jax.lax.stop_gradient(jnp.maximum(weights.max(), jnp.finfo(dtype).tiny))
    r = einsum("vn,vnd->vd", weights / scale, sets.rows())
    solved_r = einsum("vn,vnd->vd", weights / scale, factors.solved_rows)
    directions = jnp.concatenate([solved_r[:, None, :], factors.solved_means], axis=1)
    products = einsum("vd,vid->iv", r, directions)
    k, b = products[0], products[1:]
    k = jnp.maximum(k, jnp.finfo(dtype).eps ** 2 * jnp.maximum(k.max(), 1))  # r_j may be zero.

    contrast = jnp.array([[1, -1], [-1, 1]], dtype)
    coupling = sets.m / sets.v * jnp.eye(2, dtype=dtype) + total_cost / sets.v**2 * contrast
    return Reduced(
        directions=directions,
        k=jnp.where(sets.set_mask, k, 1),
        b=b,
        t_inverse=_inverse(coupling) - factors.mean_products,
        ones=sets.set_mask.astype(dtype),
        scale=scale,
    )


def all_components(problem: Reduced) -> jax.Array:
    """Coefficients [v, 3, 3] of Q_j that give the same angles as all v - 1 components together.

    Angles depend only on W_j W_jᵀ = Q_j Γ_j Q_jᵀ. The sum of c cᵀ over all eigenvectors is P⁻¹, so
    Γ_j follows from P⁻¹ and the one negative eigenvector, with no eigendecomposition.
    """
    k, b, t_inverse = problem.k, problem.b, problem.t_inverse
    slope = b / k[None, :]
    z = _outer_sum(slope, b)
    inner = _inverse(t_inverse + z)
    edge = _matmul(inner, slope)
    corner = _matmul(_matmul(inner, z), _inverse(t_inverse))
    full = {
        (0, 0): 1 / k - (slope * edge).sum(0),
        (1, 0): edge[0],
        (2, 0): edge[1],
        (1, 1): corner[0, 0],
        (2, 1): corner[1, 0],
        (2, 2): corner[1, 1],
    }
    c, tail, norm, _ = _negative_eigenvector(problem)
    negative = c, tail[0], tail[1]
    gamma = {(i, j): full[i, j] - negative[i] * negative[j] / norm for i, j in full}
    return _cholesky3(gamma, [full[i, i] for i in range(3)])


def leading_components(problem: Reduced, m: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """The `count` largest θ, and the coefficients [v, 3, count] of Q_j in their eigenvectors."""
    tail = _matmul(_inverse(problem.t_inverse), problem.b)
    root = _linalg.cholesky(jnp.diag(problem.k) + einsum("iv,iw->vw", problem.b, tail))
    summed = einsum("v,vw->w", problem.ones, root)
    matrix = einsum("v,va,vb->ab", problem.ones, root, root) - jnp.outer(summed, summed)
    # Masked sets get distinct negative eigenvalues; equal ones would make the gradient NaN.
    spread = 1 + jnp.arange(len(matrix), dtype=matrix.dtype)
    matrix -= jnp.diag((1 - problem.ones) * spread * (problem.k * problem.ones).max())
    values, vectors = top_eigenvectors(matrix, count)
    c = _linalg.solve_upper(root.T, vectors)
    shared = jnp.broadcast_to(einsum("iv,vk->ik", tail, c), (len(c), 2, count))
    return values * problem.scale**2 / (2 * m), jnp.concatenate([c[:, None, :], shared], axis=1)


def three_columns(coefficients: jax.Array) -> jax.Array:
    """Coefficients [v, 3, 3] that give the same angles as these [v, 3, count]."""
    if coefficients.shape[-1] <= 3:
        return jnp.pad(coefficients, ((0, 0), (0, 0), (0, 3 - coefficients.shape[-1])))
    gamma = einsum("vik,vjk->ijv", coefficients, coefficients)
    lower = {(i, j): gamma[i, j] for i in range(3) for j in range(i + 1)}
    return _cholesky3(lower, [gamma[i, i] for i in range(3)])


def _resolvent(problem: Reduced, t: jax.Array) -> tuple[jax.Array, ...]:
    """Returns c = (P + tI)⁻¹1, T Bᵀc, cᵀPc and 1ᵀPc, by Woodbury's identity."""
    k, b, t_inverse, ones = problem.k, problem.b, problem.t_inverse, problem.ones
    slope = b / (k + t)[None, :]
    tail = _matmul(_inverse(t_inverse + _outer_sum(slope, b)), slope.sum(1, keepdims=True))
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
    coupled = (sums * _matmul(_inverse(problem.t_inverse), sums)).sum()
    start = (problem.k * problem.ones).sum() + coupled
    return jax.lax.while_loop(unsettled, advance, (0, start, (problem.k, sums[:, 0], one, one)))[1:]


def _cholesky3(lower: dict[tuple[int, int], jax.Array], sizes: list[jax.Array]) -> jax.Array:
    """Cholesky factors [v, 3, 3] from the lower triangles of semidefinite matrices.

    Each pivot is floored at the rounding error of the `sizes` that it was subtracted from, which
    keeps values and gradients finite at rank two.
    """
    eps = jnp.finfo(sizes[0].dtype).eps
    zero = jnp.zeros_like(lower[0, 0])
    root = [[zero] * 3 for _ in range(3)]
    for j in range(3):
        rest = [lower[i, j] - sum(root[i][p] * root[j][p] for p in range(j)) for i in range(j, 3)]
        root[j][j] = jnp.sqrt(jnp.maximum(rest[0], 4 * eps * abs(sizes[j]) + eps**3)) + zero
        for i in range(j + 1, 3):
            root[i][j] = rest[i - j] / root[j][j]
    return jnp.stack([jnp.stack(row, axis=-1) for row in root], axis=-2)


# These fuse with their neighbours, where a library call on a 2 × 2 matrix would not.


def _inverse(a: jax.Array) -> jax.Array:
    adjugate = (a[0, 0] + a[1, 1]) * jnp.eye(2, dtype=a.dtype) - a
    return adjugate / (a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0])


def _matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    return a[:, :1] * b[:1] + a[:, 1:] * b[1:]


def _outer_sum(a: jax.Array, b: jax.Array) -> jax.Array:
    return (a[:, None, :] * b[None, :, :]).sum(-1)
