"""Training a network, with its loss curves and early stopping."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax._core.arrays import all_finite
from ucml_jax._core.learner import Rows
from ucml_jax._core.method import Params
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax.network._batches import Batches
from ucml_jax.network._loop import Progress, descend

NUM_CHECKS = 20
"""Training is cut into this many equal stretches, each of which gives a point of the curves."""


class Info(NamedTuple):
    """How a fit went.

    Attributes:
        status: A `Status` code.
        steps: How many steps made the weights that were kept.
        loss_curve: The batches' mean loss, without the penalty, in each twentieth of the steps
            [20]; NaN once training has stopped.
        validation_curve: The held-out rows' loss after each twentieth [20]; NaN if none were.
    """

    status: jax.Array
    steps: jax.Array
    loss_curve: jax.Array
    validation_curve: jax.Array


class _Run(NamedTuple):
    progress: Progress
    checks: jax.Array
    best_weights: Any
    best_check: jax.Array
    loss_curve: jax.Array
    validation_curve: jax.Array


def train(
    loss_of: Callable[[Any, Rows, jax.Array | None], jax.Array],
    weights: Any,
    optimiser: Any,
    batches: Batches,
    params: Params,
) -> tuple[Any, Info]:
    """Returns the weights with the lowest validation loss, or the last if no rows are held out.

    `loss_of(weights, rows, step)` gets `None` for the step when it is validating.
    """
    dtype = batches.weight_total.dtype
    is_validated = batches.validation.mask.any()

    def objective(weights: Any, step: jax.Array, total: jax.Array) -> tuple[jax.Array, jax.Array]:
        loss = loss_of(weights, batches.batch(step, params["batch_size"]), step)
        squares = sum((leaf**2).sum() for leaf in jax.tree.leaves(weights) if leaf.ndim > 1)
        penalty = params["l2"] / 2 * jnp.asarray(squares, dtype) / batches.weight_total
        return loss + penalty, total + loss

    def steps_after(checks: jax.Array) -> jax.Array:
        return -(-checks * params["steps"].astype(jnp.int32) // NUM_CHECKS)

    def stretch(run: _Run) -> _Run:
        start = steps_after(run.checks)
        stop = steps_after(run.checks + 1)
        fresh = run.progress._replace(report=jnp.zeros((), dtype))
        progress = descend(objective, optimiser, fresh, start, stop)
        held_out = loss_of(progress.weights, batches.validation, None)
        held_out = jnp.where(is_validated, held_out, jnp.nan)
        is_best = (
            ~is_validated | (run.checks == 0) | (held_out < run.validation_curve[run.best_check])
        )
        return _Run(
            progress,
            run.checks + 1,
            jax.tree.map(
                lambda *pair: jnp.where(is_best, *pair), progress.weights, run.best_weights
            ),
            jnp.where(is_best, run.checks, run.best_check),
            run.loss_curve.at[run.checks].set(progress.report / (stop - start).astype(dtype)),
            run.validation_curve.at[run.checks].set(held_out),
        )

    def goes_on(run: _Run) -> jax.Array:
        waited = (run.checks - 1 - run.best_check).astype(dtype)
        return (run.checks < NUM_CHECKS) & (waited < params["patience"])

    empty = jnp.full(NUM_CHECKS, jnp.nan, dtype)
    progress = Progress(weights, optimiser.init(weights), jnp.zeros((), dtype))
    run = _Run(progress, jnp.int32(0), weights, jnp.int32(0), empty, empty)
    run = jax.lax.while_loop(goes_on, stretch, run)
    is_valid = (params["l2"] >= 0) & (params["steps"] >= 1) & (params["patience"] >= 1)
    status = first_status(
        (~(is_valid & (params.get("learning_rate", 1) > 0)), Status.INVALID_INPUT),
        (~all_finite((run.progress.weights, run.progress.report)), Status.NON_FINITE),
    )
    status = jnp.where(has_failed(batches.rows.status), batches.rows.status, status)
    steps = steps_after(run.best_check + 1)
    return run.best_weights, Info(status, steps, run.loss_curve, run.validation_curve)
