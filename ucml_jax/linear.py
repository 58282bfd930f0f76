"""A linear model under any loss, which by default is plain logistic regression.

>>> import jax, numpy as np
>>> from ucml_jax import linear, losses, training_set
>>> y = np.arange(200) < 20
>>> x = np.random.default_rng(0).normal(size=(200, 3)) + 3 * y[:, None]
>>> method = linear.method(loss=losses.focal)
>>> model, info = method.train(jax.random.key(0), training_set(x, y), gamma=1.0)
>>> print(method.score(model, np.array([[0.0, 0, 0], [3, 3, 3]])) > 0)
[False  True]
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax import transforms
from ucml_jax._core.arrays import all_finite, as_rows, check_row_shape, einsum
from ucml_jax._core.learner import (
    IgnoresZeroColumns,
    Rows,
    as_scores,
    check_loss,
    loss_step,
    mean_loss,
)
from ucml_jax._core.linalg import solve_positive
from ucml_jax._core.method import Method, Params, require
from ucml_jax._core.parts import UserStep, WithStep
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.losses import BY_NAME, Loss, ap_surrogate, auc_surrogate, cross_entropy

__all__ = ["SPACE", "Info", "Model", "method"]

SPACE: Mapping[str, tuple[float, ...]] = {"l2": (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)}
"""The values among which a random search draws."""

_MAX_TRIES = 40  # Along one line.
# Newton's method takes a sixth of the steps of L-BFGS, but each is quadratic in the columns. It
# needs a smooth loss in which no row's term depends on another's logit.
_MAX_NEWTON_COLUMNS = 64
_ROW_BY_ROW = frozenset(BY_NAME.values()) - {auc_surrogate, ap_surrogate}


class Model(NamedTuple):
    """The logits x·weights + bias, of which two classes have one and more have one each.

    Attributes:
        weights: [dim, outputs].
        bias: [outputs].
    """

    weights: jax.Array
    bias: jax.Array


class Info(NamedTuple):
    """How a fit went.

    Attributes:
        status: A `Status` code.
        objective: The mean loss plus the penalty, at the end.
        iterations: The steps that the solver took.
    """

    status: jax.Array
    objective: jax.Array
    iterations: jax.Array


def method(
    loss: Loss = cross_entropy,
    *,
    multiclass: bool = False,
    scaler: transforms.Transform | None = transforms.standardize,
) -> Method:
    """A linear classifier that minimises Σ weight·loss + (l2/2)·‖weights‖², starting from zero.

    Newton's method serves two classes, up to 64 columns and a built-in loss that is a mean over
    rows. L-BFGS serves the rest.

    | Parameter | Default | Meaning |
    |---|---|---|
    | `l2` | 1 | scikit-learn's 1/C. The bias is not penalised |
    | `tolerance` | 10⁻⁴ | It stops once the gradient is within this share of the objective |
    | `max_steps` | 500 | Reaching this gives the status `MAX_STEPS` |

    All are traced, and `jax.grad` differentiates the optimum implicitly.

    Args:
        loss: One of `losses`, or your own with their signature. Its keyword-only parameters become
            the record's.
        multiclass: Take any number of classes, and give scores [n, classes].
        scaler: Fitted on the training rows and applied first.

    Returns:
        The record, whose scores are logits and whose threshold is 0.
    """
    step = loss_step(loss)
    record = Method(
        prepare=_prepare,
        fit=WithStep(_fit, step),
        score=_SCORES[multiclass],
        params={"l2": 1.0, "tolerance": 1e-4, "max_steps": 500},
        check=WithStep(_check, step),
        multiclass=multiclass,
        logits=True,
    )
    record = transforms.compose(scaler, step.add_to(record, in_prepare=False))
    return IgnoresZeroColumns.vouched(record, scaler in transforms.IGNORE_ZERO_COLUMNS)


def _check(step: UserStep, params: Params) -> None:
    check_loss(step, params)
    for name in ("l2", "tolerance"):
        require(params[name] >= 0, name, params, "zero or more")
    is_count = params["max_steps"] >= 1 and params["max_steps"] % 1 == 0
    require(is_count, "max_steps", params, "a positive integer")


def _prepare(key: jax.Array, data: TrainingSet, params: Params) -> tuple[Rows, jax.Array]:
    """The rows, and their columns with one of ones [dim + 1, n]."""
    rows = Rows.of(data)
    return rows, jnp.concatenate([rows.x.T, jnp.ones_like(rows.weight)[None]])


def _fit(step: UserStep, state: tuple[Rows, jax.Array], params: Params) -> tuple[Model, Info]:
    import optax  # Slow to import, and scoring needs none of it.

    rows, columns = state
    ridge = jnp.full(len(columns), params["l2"] / rows.counts.sum()).at[-1].set(0)

    def loss(logits: jax.Array) -> jax.Array:
        return mean_loss(step.bind(params), logits, rows)

    def objective(table: jax.Array) -> jax.Array:
        return loss(einsum("dc,dn->nc", table, columns)) + (ridge[:, None] * table**2).sum() / 2

    def newton(gradient: jax.Array, table: jax.Array) -> jax.Array:
        logits = einsum("dc,dn->nc", table, columns)
        _, curvature = jax.jvp(jax.grad(loss), (logits,), (jnp.ones_like(logits),))
        # The focal loss is not convex, and columns may be collinear.
        hessian = einsum("in,jn->ij", columns * abs(curvature).T, columns)
        floor = 64 * jnp.finfo(ridge.dtype).eps * hessian.diagonal() + 1e-30
        ascent = solve_positive(hessian + jnp.diag(ridge + floor), gradient)
        return jnp.where(all_finite(ascent), ascent, gradient)

    suits_newton = step.function in _ROW_BY_ROW and rows.outputs == 1
    is_narrow = rows.x.shape[1] <= _MAX_NEWTON_COLUMNS
    directions = optax.stateless(newton) if suits_newton and is_narrow else optax.scale_by_lbfgs()
    table, (value, steps) = jax.lax.custom_root(
        jax.grad(objective),
        jnp.zeros((len(columns), rows.outputs), columns.dtype),
        solve=lambda _, start: _minimise(objective, directions, start, params),
        tangent_solve=lambda hessian, b: jax.scipy.sparse.linalg.cg(hessian, b)[0],
        has_aux=True,
    )
    status = first_status(
        (params["l2"] < 0, Status.INVALID_INPUT),
        (~all_finite((table, value)), Status.NON_FINITE),
        (steps >= params["max_steps"], Status.MAX_STEPS),
    )
    status = jnp.where(has_failed(rows.status), rows.status, status)
    return Model(table[:-1], table[-1]), Info(status, value, steps.astype(jnp.int32))


class _Line(NamedTuple):
    """A point with its objective, and the direction along which the solver would leave it."""

    point: jax.Array
    value: jax.Array
    direction: jax.Array
    slope: jax.Array
    memory: Any
    steps: jax.Array
    is_minimum: jax.Array


def _minimise(
    objective: Callable[[jax.Array], jax.Array], directions: Any, start: jax.Array, params: Params
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """The minimum, its value and the steps taken. It stops early if rounding hides all progress.

    `directions` is an optax transformation. Each line is bisected until Wolfe's conditions hold, in
    the same loop, since optax's own search takes twice as long to compile.
    """
    rounding = 4 * float(jnp.finfo(start.dtype).eps)

    def try_step(state: Any) -> Any:
        line, (short, long), tries = state
        length = jnp.where(long < jnp.inf, (short + long) / 2, jnp.maximum(2 * short, 1))
        point = line.point + length * line.direction
        value, gradient = jax.value_and_grad(objective)(point)
        slope = (gradient * line.direction).sum()
        # Where rounding hides the change in value, the slope still tells an overshoot.
        is_level = (value <= line.value + rounding * abs(line.value)) & (slope <= -line.slope / 2)
        is_too_long = ~((value <= line.value + 1e-4 * length * line.slope) | is_level)
        is_too_short = slope < 0.9 * line.slope
        is_minimum = abs(gradient).max() <= params["tolerance"] * abs(value)
        reached = line._replace(point=point, value=value, steps=line.steps + 1)

        def stop() -> Any:
            return reached._replace(is_minimum=is_minimum), whole_line, jnp.int32(0)

        def leave() -> Any:
            ascent, memory = directions.update(gradient, line.memory, point)
            slope = -(gradient * ascent).sum()
            after = reached._replace(direction=-ascent, slope=slope, memory=memory)
            return after, whole_line, jnp.int32(0)

        def narrow() -> Any:
            bracket = jnp.where(is_too_long, jnp.stack([short, length]), jnp.stack([length, long]))
            return line, bracket, tries + 1

        outcome = jnp.where(is_too_long | is_too_short, 0, jnp.where(is_minimum, 1, 2))
        return jax.lax.switch(outcome, (narrow, stop, leave))

    def goes_on(state: Any) -> jax.Array:
        line, _, tries = state
        return ~line.is_minimum & (line.steps < params["max_steps"]) & (tries < _MAX_TRIES)

    whole_line = jnp.array([0, jnp.inf], start.dtype)
    zero, infinity = whole_line
    # The first try goes nowhere and is always taken, so the objective is compiled only once.
    memory = directions.init(start)
    line = _Line(start, infinity, 0 * start, zero, memory, zero - 1, jnp.bool_(False))
    line, _, _ = jax.lax.while_loop(goes_on, try_step, (line, whole_line, jnp.int32(0)))
    return line.point, (line.value, jnp.maximum(line.steps, 0))


def _score(multiclass: bool, model: Model, x: jax.Array) -> jax.Array:
    rows = as_rows(jnp.asarray(x, model.weights.dtype))
    check_row_shape(rows, model.weights.shape[:1])
    return as_scores(einsum("nd,dc->nc", rows, model.weights) + model.bias[None], multiclass)


# Made once, so that equal records compare equal and share a compiled program.
_SCORES = {multiclass: functools.partial(_score, multiclass) for multiclass in (False, True)}
