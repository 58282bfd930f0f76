"""One step of each solver.

In a study, u and v may be padded with zeros. So take p and q from `problem.sides`.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from ucml_jax._core import linalg
from ucml_jax._core.arrays import ROW_CHUNK, einsum, extent, on_cpu
from ucml_jax.hokashyap._problem import (
    Model,
    Params,
    Problem,
    State,
    as_columns,
    best_errors,
    margins,
    ridges,
    state_of,
)

_MAX_HALVINGS = 20
# Up to this size, a system is solved in less time than a call to LAPACK takes to start.
_TINY = 9
# From this size, forming the system takes most of a Newton step.
_LARGE = 128

_Contraction = Callable[[Problem, jax.Array, jax.Array], jax.Array]

qr = linalg.unbatched(lambda a: tuple(jnp.linalg.qr(a)))


def hk_step(
    problem: Problem, state: State, params: Params, *, root: jax.Array | None = None
) -> State:
    """One round of the fuzzy-weighted Ho-Kashyap updates, with W = diag(s):

        Y_i = y_i [uᵀA_i, 1]        (v; bias) = (YᵀWY + c·diag(qI, 0))⁻¹ YᵀW (1 + b)
        e = Y (v; bias) - 1 - b     b ← b + ρ (e + |e|)
        Z_i = y_i (A_i v)ᵀ          u = (ZᵀWZ + c p I)⁻¹ ZᵀW (1 + b - y·bias)

    With p = 1 the last line is left out, and with the squared loss b stays 0. At a rank above 1,
    u and v are matrices, and Y_i and Z_i list the entries of A_iᵀu and A_i v.

    Args:
        problem: From `make_problem`.
        state: From `init` or an earlier step.
        params: c and ρ.
        root: The Cholesky factor of the first line's matrix. With p = 1 that never changes, so a
            loop computes it once.

    Returns:
        The next state.
    """
    u = state.model.u
    b = state.b

    # (v; bias) = (YᵀWY + c·diag(qI, 0))⁻¹ YᵀW (1 + b)
    target = _given_u(problem, u, state.target)
    if root is None:
        solution = _solve(v_matrix(problem, state.model, params), target)
    else:
        solution = linalg.solve_upper(root.T, linalg.solve_lower(root, target))
    v = solution[:-1].reshape(state.model.v.shape)
    bias = solution[-1]

    # e = Y (v; bias) - 1 - b,  b ← b + ρ (e + |e|)
    if problem.loss == "squared_hinge":
        e = margins(problem, Model(u, v, bias)) - 1 - b
        b = b + jnp.asarray(params.rho, b.dtype) * (e + abs(e))
    state = state_of(problem, Model(u, v, bias), b)
    if len(u) == 1:
        return state

    # u = (ZᵀWZ + c p I)⁻¹ ZᵀW (1 + b - y·bias). With y as a last column of Z, ZᵀW y comes too.
    zwz = _weighted_square(problem, _given_v, v)
    target = _given_v(problem, v, state.target) - bias * zwz[-1]
    u_ridge, _ = ridges(problem, state.model, params.c)
    u = _solve(with_ridge(zwz, u_ridge)[:-1, :-1], target[:-1]).reshape(u.shape)
    return state._replace(model=Model(u, v, bias))


def v_matrix(problem: Problem, model: Model, params: Params) -> jax.Array:
    """YᵀWY + c·diag(qI, 0), the matrix in the first line of `hk_step`."""
    _, v_ridge = ridges(problem, model, params.c)
    return with_ridge(_weighted_square(problem, _given_u, model.u), v_ridge)


def newton_step(problem: Problem, state: State, params: Params) -> State:
    """One sweep of the Newton solver, which never raises J.

    With the best b, J is a weighted squared hinge loss. The sweep takes a Newton step with a line
    search in (v, bias), then in (u, bias), and then factors u vᵀ anew, with the least penalty.

    Args:
        problem: From `make_problem`.
        state: From `init` or an earlier step.
        params: Only c is read.

    Returns:
        The next state.
    """
    u, v, bias = state.model
    u_ridge, v_ridge = ridges(problem, state.model, params.c)
    v, bias = _descend(problem, _given_u(problem, u, problem.signed), v, bias, v_ridge)
    if len(u) > 1:
        u, bias = _descend(problem, _given_v(problem, v, problem.signed), u, bias, u_ridge)
        u, v = _least_penalty(problem, u, v)
    model = Model(u, v, bias)
    excess = margins(problem, model) - 1
    return state_of(problem, model, excess + best_errors(problem, -excess))


def _descend(
    problem: Problem, design: jax.Array, w: jax.Array, bias: jax.Array, ridge: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """A damped Newton step on Σ s·error(1 - zᵀdesign)² + Σ ridge·z², in z = (w; bias)."""
    s = problem.membership
    point = jnp.append(w, bias)
    slack = 1 - einsum("a,an->n", point, design)
    before = best_errors(problem, slack)
    active = jnp.where((slack > 0) | (problem.loss == "squared"), s, 0)
    downhill = einsum("an,n->a", design, active * slack) - ridge * point
    step = _solve(with_ridge(_square(design, active), ridge), downhill)
    rate = einsum("a,an->n", step, design)

    def too_long(length: jax.Array) -> jax.Array:
        # Summing each row's change, not two totals, resolves gains far below J's rounding error.
        after = best_errors(problem, slack - length * rate)
        change = (s * (after - before) * (after + before)).sum()
        change += (ridge * length * step * (2 * point + length * step)).sum()
        return (change > -1e-4 * length * (downhill * step).sum()) & (length > 0)

    def halved(length: jax.Array) -> jax.Array:
        return jnp.where(length > 2.0**-_MAX_HALVINGS, length / 2, 0)

    point = point + jax.lax.while_loop(too_long, halved, jnp.ones((), w.dtype)) * step
    return point[:-1].reshape(w.shape), point[-1]


def _square(design: jax.Array, weight: jax.Array) -> jax.Array:
    """design·diag(weight)·designᵀ. A large one skips the padding at the end."""

    def square(columns: jax.Array, weight: jax.Array) -> jax.Array:
        return einsum("an,bn->ab", columns * weight[None, :], columns)

    size, n = design.shape
    if size < _LARGE or n % ROW_CHUNK or not on_cpu():
        return square(design, weight)

    def add(at: jax.Array, total: jax.Array) -> jax.Array:
        parts = (
            jax.lax.dynamic_slice_in_dim(a, at * ROW_CHUNK, ROW_CHUNK, -1) for a in (design, weight)
        )
        return total + square(*parts)

    zeros = jnp.zeros_like(design, shape=(size, size))
    return jax.lax.fori_loop(jnp.int32(0), -(-extent(weight != 0) // ROW_CHUNK), add, zeros)


def _least_penalty(problem: Problem, u: jax.Array, v: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The factors of u vᵀ with the least p‖u‖² + q‖v‖²: its singular vectors, rescaled."""
    p, q = problem.sides
    if u.ndim == 1:
        left = p * (u**2).sum()
        right = q * (v**2).sum()
        ratio = jnp.where((left > 0) & (right > 0), right / left, 1) ** 0.25
        return u * ratio, v / ratio
    u_basis, u_part = qr(u)
    v_basis, v_part = qr(v)
    left, values, right = linalg.svd(einsum("ar,br->ab", u_part, v_part))
    ratio = jnp.asarray((q / p) ** 0.25, u.dtype)
    return (
        einsum("pa,ar,r->pr", u_basis, left, jnp.sqrt(values) * ratio),
        einsum("qb,rb,r->qr", v_basis, right, jnp.sqrt(values) / ratio),
    )


def _given_u(problem: Problem, u: jax.Array, a: jax.Array) -> jax.Array:
    """Contracts the leading axis [p·q + 1] with u, leaving [q·rank + 1]. Of `signed`, it is Yᵀ."""
    if len(u) == 1:
        return a
    if traced := problem.traced:
        return _gathered(as_columns(u)[traced.row], traced.column, problem.shape[1], a)
    body = einsum("pr,qp...->qr...", as_columns(u), a[:-1].reshape(-1, len(u), *a.shape[1:]))
    return jnp.concatenate([body.reshape(-1, *a.shape[1:]), a[-1:]])


def _given_v(problem: Problem, v: jax.Array, a: jax.Array) -> jax.Array:
    """Contracts that axis with v, leaving [p·rank + 1]. Of `signed`, it is Zᵀ and then y."""
    if traced := problem.traced:
        return _gathered(as_columns(v)[traced.column], traced.row, problem.shape[0], a)
    body = einsum("qr,qp...->pr...", as_columns(v), a[:-1].reshape(len(v), -1, *a.shape[1:]))
    return jnp.concatenate([body.reshape(-1, *a.shape[1:]), a[-1:]])


def _gathered(factor: jax.Array, place: jax.Array, size: int, a: jax.Array) -> jax.Array:
    """Either contraction at a traced shape: entry i, times `factor[i]`, adds to `place[i]`."""
    matrix = jnp.where(place == jnp.arange(size, dtype=place.dtype)[:, None, None], factor.T, 0)
    body = einsum("ba,a...->b...", matrix.reshape(-1, len(place)), a[:-1])
    return jnp.concatenate([body, a[-1:]])


def _weighted_square(problem: Problem, given: _Contraction, factor: jax.Array) -> jax.Array:
    """YᵀWY or ZᵀWZ. Contracting the Gram matrix gives it without a pass over the rows."""
    if problem.gram is not None:
        return given(problem, factor, given(problem, factor, problem.gram).T)
    design = given(problem, factor, problem.signed)
    return einsum("an,bn->ab", design * problem.membership[None, :], design)


def _solve(matrix: jax.Array, target: jax.Array) -> jax.Array:
    if len(matrix) > _TINY:
        return linalg.solve_positive(matrix, target)
    return linalg.solve_many_positive(matrix[..., None], target[:, None, None])[:, 0, 0]


def with_ridge(gram: jax.Array, ridge: jax.Array) -> jax.Array:
    """gram + diag(ridge), raising a ridge that rounding would swallow."""
    eps = jnp.finfo(gram.dtype).eps
    floor = 16 * eps * jnp.diagonal(gram) + eps**2
    return gram + jnp.diag(jnp.maximum(ridge, floor))
