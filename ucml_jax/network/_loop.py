"""The loop of gradient steps, which DeepUCML shares."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core.method import Params, require

MAX_STEPS = 1_000_000


class Progress(NamedTuple):
    """The weights, the optimiser's state, and what the objective reported at the last step."""

    weights: Any
    moments: Any
    report: Any


def falling_rate(params: Params) -> Callable[[Any], jax.Array]:
    """The schedule that falls linearly from `learning_rate` to zero over `steps`."""
    steps = params["steps"]
    return lambda done: params["learning_rate"] * (1 - jnp.asarray(done, steps.dtype) / steps)


def check_steps(params: Params) -> None:
    """Refuses a number of steps, or a learning rate if there is one, outside its range."""
    is_whole = params["steps"] % 1 == 0 and 1 <= params["steps"] <= MAX_STEPS
    require(is_whole, "steps", params, f"an integer from 1 to {MAX_STEPS:,}")
    require(params.get("learning_rate", 1) > 0, "learning_rate", params, "positive")


def descend(
    objective: Callable[[Any, jax.Array, Any], tuple[jax.Array, Any]],
    optimiser: Any,
    progress: Progress,
    start: ArrayLike,
    stop: ArrayLike,
) -> Progress:
    """Takes an optax optimiser's steps from `start` up to `stop`, which may both be traced.

    `objective(weights, step, report)` picks the step's rows, and returns their loss and a report.
    """
    import optax  # Slow to import, and scoring needs none of it.

    optimiser = optax.with_extra_args_support(optimiser)

    def update(step: jax.Array, progress: Progress) -> Progress:
        weights, moments, report = progress
        (value, report), gradient = jax.value_and_grad(objective, has_aux=True)(
            weights, step, report
        )
        updates, moments = optimiser.update(
            gradient,
            moments,
            weights,
            value=value,  # Optimisers that search along a line need these three.
            grad=gradient,
            value_fn=lambda trial: objective(trial, step, report)[0],
        )
        return Progress(optax.apply_updates(weights, updates), moments, report)

    return jax.lax.fori_loop(jnp.int32(start), jnp.int32(stop), update, progress)
