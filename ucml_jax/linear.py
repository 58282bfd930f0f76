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

import dataclasses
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
from ucml_jax._core.method import Method, Params, require
from ucml_jax._core.parts import UserStep, WithStep
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.losses import Loss, cross_entropy

__all__ = ["SPACE", "Info", "Model", "method"]

SPACE: Mapping[str, tuple[float, ...]] = {"l2": (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)}
"""The values among which a random search draws."""

_MAX_TRIES = 40  # Along one line.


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
        iterations: The steps of L-BFGS that were taken.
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
    """A linear classifier that minimises Σ weight·loss + (l2/2)·‖weights‖² by L-BFGS, from zero.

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
    can_pad = scaler in (None, transforms.standardize, transforms.min_max)
    return dataclasses.replace(
        record, pad_columns=IgnoresZeroColumns.of(record) if can_pad else None
    )


def _check(step: UserStep, params: Params) -> None:
    check_loss(step, params)
    for name in ("l2", "tolerance"):
        require(params[name] >= 0, name, params, "zero or more")
    is_count = params["max_steps"] >= 1 and params["max_steps"] % 1 == 0
    require(is_count, "max_steps", params, "a positive integer")


def _prepare(key: jax.Array, data: TrainingSet, params: Params) -> Rows:
    return Rows.of(data)


def _fit(step: UserStep, rows: Rows, params: Params) -> tuple[Model, Info]:
    loss = step.bind(params)

    def objective(table: jax.Array) -> jax.Array:
        model = Model(table[:-1], table[-1])
        penalty = params["l2"] / 2 * (model.weights**2).sum() / rows.counts.sum()
        return mean_loss(loss, _logits(model, rows.x), rows) + penalty

    table, (value, steps) = jax.lax.custom_root(
        jax.grad(objective),
        jnp.zeros((rows.x.shape[1] + 1, rows.outputs), rows.x.dtype),
        solve=lambda _, start: _minimise(objective, start, params),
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
    """A point with its objective, and the direction along which L-BFGS would leave it."""

    point: jax.Array
    value: jax.Array
    direction: jax.Array
    slope: jax.Array
    memory: Any
    steps: jax.Array
    is_minimum: jax.Array


def _minimise(
    objective: Callable[[jax.Array], jax.Array], start: jax.Array, params: Params
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """The minimum, its value and the steps taken. It stops early if rounding hides all progress.

    The directions are optax's. Each line is bisected until Wolfe's conditions hold, in the same
    loop, since optax's own search takes twice as long to compile.
    """
    import optax  # Slow to import, and scoring needs none of it.

    lbfgs = optax.scale_by_lbfgs()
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

        def leave() -> Any:
            ascent, memory = lbfgs.update(gradient, line.memory, point)
            is_minimum = abs(gradient).max() <= params["tolerance"] * abs(value)
            slope = -(gradient * ascent).sum()
            after = _Line(point, value, -ascent, slope, memory, line.steps + 1, is_minimum)
            return after, whole_line, jnp.int32(0)

        def narrow() -> Any:
            bracket = jnp.where(is_too_long, jnp.stack([short, length]), jnp.stack([length, long]))
            return line, bracket, tries + 1

        return jax.lax.cond(is_too_long | is_too_short, narrow, leave)

    def goes_on(state: Any) -> jax.Array:
        line, _, tries = state
        return ~line.is_minimum & (line.steps < params["max_steps"]) & (tries < _MAX_TRIES)

    whole_line = jnp.array([0, jnp.inf], start.dtype)
    zero, infinity = whole_line
    # The first try goes nowhere and is always taken, so the objective is compiled only once.
    line = _Line(start, infinity, 0 * start, zero, lbfgs.init(start), zero - 1, jnp.bool_(False))
    line, _, _ = jax.lax.while_loop(goes_on, try_step, (line, whole_line, jnp.int32(0)))
    return line.point, (line.value, jnp.maximum(line.steps, 0))


def _logits(model: Model, x: jax.Array) -> jax.Array:
    return einsum("nd,dc->nc", x, model.weights) + model.bias[None]


def _score(multiclass: bool, model: Model, x: jax.Array) -> jax.Array:
    rows = as_rows(jnp.asarray(x, model.weights.dtype))
    check_row_shape(rows, model.weights.shape[:1])
    return as_scores(_logits(model, rows), multiclass)


# Made once, so that equal records compare equal and share a compiled program.
_SCORES = {multiclass: functools.partial(_score, multiclass) for multiclass in (False, True)}
