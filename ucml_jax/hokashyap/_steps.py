"""One step of each solver."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from ucml_jax._core import linalg
from ucml_jax._core.arrays import einsum
from ucml_jax.hokashyap._problem import Model, Params, Problem, State, margins, state_of

_MAX_HALVINGS = 20
# Up to this size, a system is solved in less time than a call to LAPACK takes to start.
_TINY = 9


def hk_step(problem: Problem, state: State, params: Params) -> State:
    """One round of the fuzzy-weighted Ho-Kashyap updates, with W = diag(s):

        Y_i = y_i [uᵀA_i, 1]        (v; bias) = (YᵀWY + c·diag(qI, 0))⁻¹ YᵀW (1 + b)
        e = Y (v; bias) - 1 - b     b ← b + ρ (e + |e|)
        Z_i = y_i (A_i v)ᵀ          u = (ZᵀWZ + c p I)⁻¹ ZᵀW (1 + b - y·bias)

    With p = 1 the last line is left out.

    Args:
        problem: From `make_problem`.
        state: From `init` or an earlier step.
        params: c and ρ.

    Returns:
        The next state.
    """
    return hk_stepper(problem, params)(state)


def hk_stepper(problem: Problem, params: Params) -> Callable[[State], State]:
    """`hk_step` for a loop. With p = 1 its matrix is constant, and is factorised here, once."""
    (p, q), gram = problem.shape, problem.gram
    root = (
        linalg.cholesky(with_ridge(gram, _ridge(jnp.asarray(params.c, gram.dtype), q)))
        if p == 1
        else None
    )
    return lambda state: _hk_step(problem, state, params, root)


def _hk_step(problem: Problem, state: State, params: Params, root: jax.Array | None) -> State:
    (p, q), gram = problem.shape, problem.gram
    c, rho = jnp.asarray(params.c, gram.dtype), jnp.asarray(params.rho, gram.dtype)
    u = state.model.u

    if root is None:
        normal = _given_u(u, _given_u(u, gram).T)
        right = _solve_ridge(normal, _ridge(c, q), _given_u(u, state.target))
    else:
        right = linalg.solve_upper(root.T, linalg.solve_lower(root, state.target))
    model = Model(u, right[:-1], right[-1])
    errors = margins(problem, model) - 1 - state.b
    state = state_of(problem, model, state.b + rho * (errors + abs(errors)))
    if p == 1:
        return state

    normal = _given_v(model.v, _given_v(model.v, gram).T)
    target = _given_v(model.v, state.target) - model.bias * normal[-1]
    u = _solve_ridge(normal[:-1, :-1], _ridge(c, p)[:-1], target[:-1])
    return state._replace(model=model._replace(u=u))


def newton_step(problem: Problem, state: State, params: Params) -> State:
    """One sweep of the Newton solver, which never raises J.

    With the best b, J is a weighted squared hinge loss. The sweep takes a Newton step with a line
    search in (v, bias), then in (u, bias), and then rescales u against v to the least penalty.

    Args:
        problem: From `make_problem`.
        state: From `init` or an earlier step.
        params: Only c is read.

    Returns:
        The next state.
    """
    (p, q), (u, v, bias) = problem.shape, state.model
    c = jnp.asarray(params.c, v.dtype)
    v, bias = _descend(_given_u(u, problem.signed), problem.membership, v, bias, c)
    if p > 1:
        u, bias = _descend(_given_v(v, problem.signed), problem.membership, u, bias, c)
        left, right = p * (u**2).sum(), q * (v**2).sum()
        ratio = jnp.where((left > 0) & (right > 0), right / left, 1) ** 0.25
        u, v = u * ratio, v / ratio
    model = Model(u, v, bias)
    return state_of(problem, model, jnp.maximum(margins(problem, model) - 1, 0))


def _descend(
    design: jax.Array, s: jax.Array, w: jax.Array, bias: jax.Array, c: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """A damped Newton step on Σ s max(0, 1 - (w; bias)ᵀdesign)² + c·len(w)·‖w‖²."""
    point, ridge = jnp.append(w, bias), _ridge(c, len(w))
    slack = 1 - einsum("a,an->n", point, design)
    weighted = design * jnp.where(slack > 0, s, 0)[None, :]
    downhill = einsum("an,n->a", weighted, slack) - ridge * point
    step = _solve_ridge(einsum("an,bn->ab", weighted, design), ridge, downhill)
    rate = einsum("a,an->n", step, design)

    def too_long(length: jax.Array) -> jax.Array:
        # Summing each row's change, not two totals, resolves gains far below J's rounding error.
        before, after = jnp.maximum(slack, 0), jnp.maximum(slack - length * rate, 0)
        change = (s * (after - before) * (after + before)).sum()
        change += (ridge * length * step * (2 * point + length * step)).sum()
        return (change > -1e-4 * length * (downhill * step).sum()) & (length > 0)

    def halved(length: jax.Array) -> jax.Array:
        return jnp.where(length > 2.0**-_MAX_HALVINGS, length / 2, 0)

    point = point + jax.lax.while_loop(too_long, halved, jnp.ones((), w.dtype)) * step
    return point[:-1], point[-1]


def _given_u(u: jax.Array, a: jax.Array) -> jax.Array:
    """Contracts the leading axis [p·q + 1] with u, leaving [q + 1]."""
    if len(u) == 1:
        return a
    body = a[:-1].reshape(-1, len(u), *a.shape[1:])
    return jnp.concatenate([einsum("p,qp...->q...", u, body), a[-1:]])


def _given_v(v: jax.Array, a: jax.Array) -> jax.Array:
    """Contracts the leading axis [p·q + 1] with v, leaving [p + 1]."""
    body = a[:-1].reshape(len(v), -1, *a.shape[1:])
    return jnp.concatenate([einsum("q,qp...->p...", v, body), a[-1:]])


def _ridge(c: jax.Array, size: int) -> jax.Array:
    """c·size for each weight, and 0 for the bias."""
    return jnp.append(jnp.full(size, c * size), 0)


def _solve_ridge(gram: jax.Array, ridge: jax.Array, target: jax.Array) -> jax.Array:
    """Solves (gram + diag(ridge)) w = target."""
    matrix = with_ridge(gram, ridge)
    if len(matrix) > _TINY:
        return linalg.solve_positive(matrix, target)
    return linalg.solve_many_positive(matrix[..., None], target[:, None, None])[:, 0, 0]


def with_ridge(gram: jax.Array, ridge: jax.Array) -> jax.Array:
    """gram + diag(ridge), raising a ridge that rounding would swallow."""
    eps = jnp.finfo(gram.dtype).eps
    floor = 16 * eps * jnp.diagonal(gram) + eps**2
    return gram + jnp.diag(jnp.maximum(ridge, floor))
