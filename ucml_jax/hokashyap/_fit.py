"""Running a solver's steps to convergence."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import all_finite, keep_rows
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax.hokashyap._derivative import minimum_tangents
from ucml_jax.hokashyap._problem import (
    Model,
    Params,
    Problem,
    State,
    flat_weights,
    holds_for_params,
    holds_for_rows,
    init,
    make_problem,
    objective,
)
from ucml_jax.hokashyap._steps import hk_step, hk_stepper, newton_step

SOLVERS = {"hk": hk_step, "newton": newton_step}

# A model has collapsed when its weights move a typical score by less than this. The margin is 1.
_COLLAPSE = 1e-6

# The model and J, the number of steps, and the status.
_Outcome = tuple[tuple[Model, jax.Array], jax.Array, jax.Array]


class Info(NamedTuple):
    """How a fit went: the steps taken, J at the end, and a `Status` code.

    The status is `OK` (converged), `MAX_STEPS`, `COLLAPSED`, `NON_FINITE`, `MISSING_CLASS` or
    `INVALID_INPUT`. After any of the last three, the model and the objective are zero.
    """

    iterations: jax.Array
    objective: jax.Array
    status: jax.Array


def fit(
    patterns: ArrayLike,
    y: ArrayLike,
    s: ArrayLike | None = None,
    params: Params = Params(),  # noqa: B008 (immutable)
    *,
    solver: str = "hk",
    mask: ArrayLike | None = None,
    start: str = "svd",
    weighting: str = "loss",
) -> tuple[Model, Info]:
    """Minimises J = Σ s_i (y_i (uᵀA_i v + bias) - 1 - b_i)² + c (p‖u‖² + q‖v‖²) with b ≥ 0.

    Args:
        patterns: Standardised patterns [n, p, q]. Rows [n, q], or p = 1, are the vector case
            (MHKS), in which u stays at 1.
        y: Labels [n]: 1 for the minority, else 0 (or -1).
        s: Memberships [n], none negative; all 1 by default.
        params: c and the stopping rule.
        solver: `"hk"` takes the Ho-Kashyap steps of `hk_step`. `"newton"` reaches the same or a
            lower J in far fewer steps, and is differentiable in the patterns, s and c.
        mask: Which rows are real.
        start: See `init`.
        weighting: `"loss"` weights each row's error by s. `"features"` multiplies its pattern by s
            instead, as the first author's code does; that collapses on non-negative data.

    Returns:
        The model, for `decision_function`, and how the fit went.

    >>> from ucml_jax import hokashyap
    >>> y = jnp.arange(60) < 6
    >>> patterns = jax.random.normal(jax.random.key(0), (60, 2, 3)) + 3.0 * y[:, None, None]
    >>> model, info = hokashyap.fit(patterns, y, hokashyap.entropy_membership(patterns, y, k=5))
    >>> print(((hokashyap.decision_function(model, patterns) > 0) == y).all(), info.status)
    True 0
    """
    holds_for_rows(patterns, y, s, mask)
    holds_for_params(params)
    return _fit((patterns, y, s, mask), params, solver, start, weighting)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _fit(
    rows: tuple, params: Params, solver: str, start: str, weighting: str
) -> tuple[Model, Info]:
    return solve(make_problem(*rows, weighting=weighting), params, solver=solver, start=start)


@functools.partial(jax.jit, static_argnames=("solver", "start"))
def solve(
    problem: Problem, params: Params, *, solver: str = "hk", start: str = "svd"
) -> tuple[Model, Info]:
    """`fit` on a ready `Problem`, which many values of c can share.

    Args:
        problem: From `make_problem`.
        params: The solver's numbers.
        solver: `"hk"` or `"newton"`, as in `fit`.
        start: See `init`.

    Returns:
        The model, for `decision_function`, and how the fit went.
    """
    check_name("solver", solver, SOLVERS)
    numbers = params._replace(c=jnp.asarray(params.c, problem.gram.dtype))
    result, steps, status = _iterate(problem, numbers, solver, start)
    signs = problem.signed[-1] * problem.membership
    failure = first_status(
        (~all_finite(problem.signed), Status.NON_FINITE),
        (~((problem.membership >= 0).all() & holds_for_params(params)), Status.INVALID_INPUT),
        (~all_finite(problem.gram), Status.NON_FINITE),
        (~((signs > 0).any() & (signs < 0).any()), Status.MISSING_CLASS),
        (~all_finite(result), Status.NON_FINITE),
    )
    status = jnp.maximum(status, failure)
    model, value = jax.tree.map(lambda leaf: jnp.where(has_failed(status), 0, leaf), result)
    return model, Info(steps, value, status)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _iterate(problem: Problem, params: Params, solver: str, start: str) -> _Outcome:
    tolerance = jnp.asarray(params.tolerance, problem.gram.dtype)
    max_steps = jnp.asarray(params.max_steps).astype(jnp.int32)
    spread, step = _column_variances(problem), _stepper(problem, params, solver)

    def advance(carry: tuple[State, jax.Array, jax.Array]) -> tuple[State, jax.Array, jax.Array]:
        old, steps, _ = carry
        new = step(old)
        weights = flat_weights(new.model)
        moves = (weights - flat_weights(old.model)) ** 2
        size = (spread * weights[:-1] ** 2).sum()
        # b alone can stand still for the first steps, while no margin exceeds 1 yet.
        settled = (spread * moves[:-1]).sum() <= tolerance**2 * size
        settled &= moves[-1] <= tolerance**2 * jnp.maximum(size, 1)
        if solver == "hk":
            settled &= keep_rows(problem.membership > 0, (new.b - old.b) ** 2).sum() <= tolerance**2
        status = first_status(
            (~jnp.isfinite(weights).all(), Status.NON_FINITE),
            (size < _COLLAPSE**2, Status.COLLAPSED),
            (~settled, Status.MAX_STEPS),
        )
        return new, steps + 1, status

    state, steps, status = jax.lax.while_loop(
        lambda carry: (carry[2] == int(Status.MAX_STEPS)) & (carry[1] < max_steps),
        advance,
        (init(problem, params, start=start), jnp.int32(0), jnp.int32(Status.MAX_STEPS)),
    )
    return (state.model, objective(problem, state, params)), steps, status


@_iterate.defjvp
def _iterate_jvp(solver: str, start: str, primals: tuple, tangents: tuple) -> tuple[_Outcome, Any]:
    if solver != "newton":
        raise InputError(
            'Only solver="newton" has a gradient: the Ho-Kashyap steps never lower b, so they can '
            "end away from J's minimum. Use it, or differentiate a fixed number of steps with "
            "objective_history."
        )
    inputs, moves = ((problem, params.c) for problem, params in (primals, tangents))
    result, steps, status = _iterate(*primals, solver, start)
    constant = np.zeros((), jax.dtypes.float0)
    return (result, steps, status), (minimum_tangents(result[0], inputs, moves), constant, constant)


@functools.partial(jax.jit, static_argnames=("num_steps", "solver", "start"))
def objective_history(
    problem: Problem, params: Params, num_steps: int, *, solver: str = "hk", start: str = "svd"
) -> tuple[State, jax.Array]:
    """Takes a fixed number of a solver's steps, to show how it converges.

    Args:
        problem: From `make_problem`.
        params: The solver's numbers.
        num_steps: The static number of steps.
        solver: `"hk"` or `"newton"`, as in `fit`.
        start: See `init`.

    Returns:
        The last state, and J after each step [num_steps].
    """
    check_name("solver", solver, SOLVERS)
    step = _stepper(problem, params, solver)

    def advance(state: State, _: None) -> tuple[State, jax.Array]:
        state = step(state)
        return state, objective(problem, state, params)

    return jax.lax.scan(advance, init(problem, params, start=start), length=num_steps)


def _stepper(problem: Problem, params: Params, solver: str) -> Callable[[State], State]:
    if SOLVERS[solver] is hk_step:
        return hk_stepper(problem, params)
    return lambda state: SOLVERS[solver](problem, state, params)


def _column_variances(problem: Problem) -> jax.Array:
    """Each feature's weighted variance, which puts the weights in units of the score."""
    moments = problem.gram / jnp.maximum(problem.gram[-1, -1], jnp.finfo(problem.gram.dtype).tiny)
    return jnp.maximum(jnp.diagonal(moments) - moments[-1] ** 2, 0)[:-1]
