"""Running a solver's steps to convergence."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core import linalg
from ucml_jax._core.arrays import all_finite, check_values, einsum, keep_rows
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax.hokashyap._derivative import minimum_tangents
from ucml_jax.hokashyap._problem import (
    Model,
    Params,
    Problem,
    State,
    check_params,
    check_rows,
    column_moments,
    flat_weights,
    init,
    make_problem,
    objective,
)
from ucml_jax.hokashyap._smoothing import DIRECTIONS, smoothed_model, smoothed_problem
from ucml_jax.hokashyap._steps import hk_step, newton_step, qr, v_matrix

SOLVERS = ("hk", "newton")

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
    rank: int = 1,
    smoothness: ArrayLike | None = None,
    smooth_along: str = "both",
    loss: str = "squared_hinge",
    penalise_bias: bool = False,
) -> tuple[Model, Info]:
    """Minimises J = Σ s_i (y_i (uᵀA_i v + bias) - 1 - b_i)² + c (p‖u‖² + q‖v‖²) with b ≥ 0.

    Args:
        patterns: Standardised patterns [n, p, q]. Rows [n, q], or p = 1, are the vector case
            (MHKS), in which u stays at 1.
        y: Labels [n]: 1 for the minority, else 0 (or -1).
        s: Memberships [n], none negative; all 1 by default.
        params: c and the stopping rule.
        solver: `"hk"` takes the Ho-Kashyap steps of `hk_step`. `"newton"` reaches the same or a
            lower J in far fewer steps, and is differentiable in the patterns, s, c and the
            smoothness.
        mask: Which rows are real.
        start: See `init`.
        weighting: `"loss"` weights each row's error by s. `"features"` multiplies its pattern by s
            instead, as the first author's code does; that collapses on non-negative data.
        rank: The score is a sum of this many bilinear terms, or of min(p, q) if that is fewer. The
            paper's is 1, and any other is our extension.
        smoothness: Our penalty on roughness: ‖u‖² becomes ‖u‖² + smoothness·‖DᵀD u‖², and ‖v‖²
            likewise, where D takes the differences of neighbouring entries, per sixteenth of the
            side. So one value suits images of any size. It may be traced.
        smooth_along: `"columns"` smooths only u, which runs down a pattern's columns, `"rows"`
            only v, and `"both"` both.
        loss: `"squared"` keeps b at 0, which gives the least-squares machines.
        penalise_bias: Whether the bias is penalised as an entry of v is, as in the proximal SVM.

    Returns:
        The model, for `decision_function`, and how the fit went.

    >>> from ucml_jax import hokashyap
    >>> y = jnp.arange(60) < 6
    >>> patterns = jax.random.normal(jax.random.key(0), (60, 2, 3)) + 3.0 * y[:, None, None]
    >>> model, info = hokashyap.fit(patterns, y, hokashyap.entropy_membership(patterns, y, k=5))
    >>> print(((hokashyap.decision_function(model, patterns) > 0) == y).all(), info.status)
    True 0
    """
    check_rows(patterns, y, s, mask)
    check_params(params)
    _check_smoothness(smoothness)
    posed = (("weighting", weighting), ("loss", loss), ("penalise_bias", penalise_bias))
    solved = (("solver", solver), ("start", start), ("rank", rank), ("smooth_along", smooth_along))
    return _fit((patterns, y, s, mask), params, smoothness, posed, solved)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _fit(
    rows: tuple, params: Params, smoothness: ArrayLike | None, posed: tuple, solved: tuple
) -> tuple[Model, Info]:
    return solve(make_problem(*rows, **dict(posed)), params, smoothness=smoothness, **dict(solved))


@functools.partial(jax.jit, static_argnames=("solver", "start", "rank", "smooth_along"))
def solve(
    problem: Problem,
    params: Params,
    *,
    solver: str = "hk",
    start: str = "svd",
    rank: int = 1,
    smoothness: ArrayLike | None = None,
    smooth_along: str = "both",
) -> tuple[Model, Info]:
    """`fit` on a ready `Problem`, which many values of c can share.

    Args:
        problem: From `make_problem`.
        params: The solver's numbers.
        solver: `"hk"` or `"newton"`, as in `fit`.
        start: See `init`.
        rank: As in `fit`.
        smoothness: As in `fit`. Matrix patterns that were reshaped to vectors keep their
            neighbours, which gives a smooth vector machine.
        smooth_along: As in `fit`.

    Returns:
        The model, for `decision_function`, and how the fit went.
    """
    check_name("solver", solver, SOLVERS)
    check_name("smooth_along", smooth_along, DIRECTIONS)
    if solver == "newton":  # Its matrix changes with every step, so this one need not be computed.
        problem = dataclasses.replace(problem, gram=None)
    dtype = problem.signed.dtype
    numbers = params._replace(c=jnp.asarray(params.c, dtype))
    if smoothness is None:
        (model, value), steps, status = _iterate(problem, numbers, solver, start, rank)
    else:
        smoothness = jnp.asarray(smoothness, dtype)
        blurred = smoothed_problem(problem, smoothness, smooth_along)
        (model, value), steps, status = _iterate(blurred, numbers, solver, start, rank)
        model = smoothed_model(model, problem, smoothness, smooth_along)
    signs = problem.signed[-1] * problem.membership
    is_valid = (problem.membership >= 0).all() & check_params(params)
    failure = first_status(
        (~all_finite(problem.signed), Status.NON_FINITE),
        (~(is_valid & _check_smoothness(smoothness)), Status.INVALID_INPUT),
        (~all_finite(column_moments(problem)), Status.NON_FINITE),
        (~((signs > 0).any() & (signs < 0).any()), Status.MISSING_CLASS),
        (~all_finite((model, value)), Status.NON_FINITE),
    )
    status = jnp.maximum(status, failure)
    model, value = jax.tree.map(lambda leaf: jnp.where(has_failed(status), 0, leaf), (model, value))
    return model, Info(steps, value, status)


def _check_smoothness(smoothness: ArrayLike | None) -> Any:
    message = "smoothness must be a finite number, zero or more."
    return smoothness is None or check_values(
        lambda s: (s >= 0) & (s < np.inf), message, smoothness
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3, 4))
def _iterate(problem: Problem, params: Params, solver: str, start: str, rank: int) -> _Outcome:
    tolerance = jnp.asarray(params.tolerance, problem.signed.dtype)
    max_steps = jnp.asarray(params.max_steps).astype(jnp.int32)
    means, squares = column_moments(problem)
    spread = jnp.maximum(squares - means**2, 0)[:-1]  # Puts the weights in units of the score.
    narrow, narrow_params, widened = _in_span_of_rows(problem, params)
    first = init(narrow, narrow_params, start=start, rank=rank)
    step = _stepper(narrow, first, narrow_params, solver)

    def advance(carry: tuple[State, jax.Array, jax.Array]) -> tuple[State, jax.Array, jax.Array]:
        old, steps, _ = carry
        new = step(old)
        weights = flat_weights(problem, widened(new.model))
        moves = (weights - flat_weights(problem, widened(old.model))) ** 2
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
        (first, jnp.int32(0), jnp.int32(Status.MAX_STEPS)),
    )
    state = state._replace(model=widened(state.model))
    return (state.model, objective(problem, state, params)), steps, status


def _in_span_of_rows(
    problem: Problem, params: Params
) -> tuple[Problem, Params, Callable[[Model], Model]]:
    """Restates a problem on a few long vectors in a basis of their span, where every step's v lies.

    The steps are the same, on n unknowns in place of q. The function gives a model its q again.
    """
    p, q = problem.shape
    n = len(problem.membership)
    if p > 1 or q <= 2 * n:
        return problem, params, lambda model: model
    basis, coordinates = qr(problem.signed[:-1])
    narrow = problem.with_signed(jnp.concatenate([coordinates, problem.signed[-1:]]))
    return (
        dataclasses.replace(narrow, shape=(1, n), grid=(1, n)),
        params._replace(c=jnp.asarray(params.c) * (q / n)),  # The penalty counts the entries of v.
        lambda model: model._replace(v=einsum("qn,n->q", basis, model.v)),
    )


@_iterate.defjvp
def _iterate_jvp(
    solver: str, start: str, rank: int, primals: tuple, tangents: tuple
) -> tuple[_Outcome, Any]:
    if solver != "newton":
        raise InputError(
            'Only solver="newton" has a gradient: the Ho-Kashyap steps never lower b, so they can '
            "end away from J's minimum. Use it, or differentiate a fixed number of steps with "
            "objective_history."
        )
    inputs, moves = ((problem, params.c) for problem, params in (primals, tangents))
    result, steps, status = _iterate(*primals, solver, start, rank)
    constant = np.zeros((), jax.dtypes.float0)
    return (result, steps, status), (minimum_tangents(result[0], inputs, moves), constant, constant)


@functools.partial(jax.jit, static_argnames=("num_steps", "solver", "start", "rank"))
def objective_history(
    problem: Problem,
    params: Params,
    num_steps: int,
    *,
    solver: str = "hk",
    start: str = "svd",
    rank: int = 1,
) -> tuple[State, jax.Array]:
    """Takes a fixed number of a solver's steps, to show how it converges.

    Args:
        problem: From `make_problem`.
        params: The solver's numbers.
        num_steps: The static number of steps.
        solver: `"hk"` or `"newton"`, as in `fit`.
        start: See `init`.
        rank: As in `fit`.

    Returns:
        The last state, and J after each step [num_steps].
    """
    check_name("solver", solver, SOLVERS)
    first = init(problem, params, start=start, rank=rank)
    step = _stepper(problem, first, params, solver)

    def advance(state: State, _: None) -> tuple[State, jax.Array]:
        state = step(state)
        return state, objective(problem, state, params)

    return jax.lax.scan(advance, first, length=num_steps)


def _stepper(
    problem: Problem, first: State, params: Params, solver: str
) -> Callable[[State], State]:
    if solver == "newton":
        return lambda state: newton_step(problem, state, params)
    is_vector = problem.shape[0] == 1
    root = linalg.cholesky(v_matrix(problem, first.model, params)) if is_vector else None
    return lambda state: hk_step(problem, state, params, root=root)
