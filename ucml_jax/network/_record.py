"""The network as a `Method`."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from ucml_jax import transforms
from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import map_chunks
from ucml_jax._core.learner import (
    IgnoresZeroColumns,
    Rows,
    as_scores,
    check_loss,
    loss_step,
    mean_loss,
)
from ucml_jax._core.method import Method, Params, require, require_count
from ucml_jax._core.parts import UserStep, checked_signature
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.losses import Loss, cross_entropy
from ucml_jax.network._batches import Batches
from ucml_jax.network._fit import Info, train
from ucml_jax.network._loop import check_steps, falling_rate
from ucml_jax.network._mlp import forward, initial_layers, inputs_of, through_layers

SPACE: Mapping[str, tuple[float, ...]] = {
    "learning_rate": (0.001, 0.003, 0.01, 0.03),
    "l2": (0.01, 0.03, 0.1, 0.3, 1, 3, 10),
}
"""The values among which a random search draws. Both are traced, so a search compiles once."""

_NUMBERS = {"l2": 0.3, "steps": 400, "patience": 5}
_OF_BATCHES = {"validation_fraction": 0.15, "balanced_batches": False}
# Each size's default, least and greatest value.
_SIZES = {"batch_size": (128, 1, 2**16), "hidden_units": (64, 1, 4096), "num_layers": (1, 1, 16)}
_ROWS_SCORED_AT_ONCE = 4096


def method(
    loss: Loss = cross_entropy,
    *,
    init: Callable[[jax.Array, jax.Array], Any] | None = None,
    apply: Callable[[Any, jax.Array], Any] | None = None,
    apply_in_training: Callable[[Any, jax.Array, jax.Array], Any] | None = None,
    optimizer: Any = None,
    multiclass: bool = False,
    scaler: transforms.Transform | None = transforms.standardize,
) -> Method:
    """A network that minimises Σ weight·loss + (l2/2)·‖weight matrices‖² on minibatches.

    Its traced parameters are `l2`, `steps`, `learning_rate` and `patience`. Its structural ones are
    `batch_size`, `balanced_batches`, `validation_fraction`, and for the default network
    `hidden_units` and `num_layers`. docs/losses.md describes each.

    Args:
        loss: One of `losses`, or your own with their signature. Its keyword-only parameters become
            the record's.
        init: For your own network, `(key, x) -> weights`, as a Flax module's `init`. The weights
            are any tree of float arrays, and `x` is a batch.
        apply: `(weights, x) -> logits`: [n] or [n, 1] for two classes, or [n, classes].
        apply_in_training: `(weights, x, key) -> logits`, if training differs, as with dropout.
        optimizer: A function such as `optax.sgd`, which is given a schedule that falls linearly
            from `learning_rate` to zero; `optax.adam` by default. A finished optax optimiser is
            used as it is, and the record then has no `learning_rate`.
        multiclass: Take any number of classes, and give scores [n, classes].
        scaler: Fitted on the training rows and applied first.

    Returns:
        The record, whose model is the weights, whose scores are logits and whose threshold is 0.
    """
    is_own = any(function is not None for function in (init, apply, apply_in_training))
    if is_own:
        checked_signature("init", init, ("key", "x"))
        checked_signature("apply", apply, ("weights", "x"))
    if apply_in_training is not None:
        checked_signature("apply_in_training", apply_in_training, ("weights", "x", "key"))
    is_finished = hasattr(optimizer, "update")
    if not (optimizer is None or is_finished):
        checked_signature("optimizer", optimizer, ("learning_rate",))

    step = loss_step(loss)
    parts = _Network(step, init, apply or forward, apply_in_training, optimizer, multiclass)
    parts = _NETWORKS.setdefault(parts, parts)  # Bound methods compare by identity.
    sizes = {name: _SIZES[name][0] for name in (["batch_size"] if is_own else _SIZES)}
    record = Method(
        prepare=_prepare,
        fit=parts.fit,
        score=parts.score,
        params=_NUMBERS | ({} if is_finished else {"learning_rate": 0.01}) | _OF_BATCHES | sizes,
        structural=(*_OF_BATCHES, *sizes),
        prepare_params=tuple(_OF_BATCHES),
        check=parts.check,
        workspace=_workspace,
        multiclass=multiclass,
        logits=True,
    )
    record = transforms.compose(scaler, step.add_to(record, in_prepare=False))
    can_pad = not is_own and scaler in transforms.IGNORE_ZERO_COLUMNS
    return IgnoresZeroColumns.vouched(record, can_pad)


def _prepare(key: jax.Array, data: TrainingSet, params: Params) -> tuple[Batches, jax.Array]:
    keys = jax.random.split(key, 4)  # At once, since each draw takes long to compile.
    return Batches.of(keys[:2], data, params), keys[2:]


@dataclasses.dataclass(frozen=True)
class _Network:
    """Holds a record's functions, so that building the same one twice compiles once."""

    loss: UserStep
    init: Callable[..., Any] | None
    apply: Callable[..., Any]
    apply_in_training: Callable[..., Any] | None
    optimizer: Any
    multiclass: bool

    def fit(self, state: tuple[Batches, jax.Array], params: Params) -> tuple[Any, Info]:
        import optax  # Slow to import, and scoring needs none of it.

        batches, (init_key, step_key) = state
        loss = self.loss.bind(params)
        apply = self.apply
        if self.init is None:
            apply = through_layers
            batches = batches.mapped(inputs_of)
            weights = initial_layers(init_key, batches.rows, params)
        else:
            weights = self.init(init_key, batches.batch(jnp.int32(0), params["batch_size"]).x)

        def loss_of(weights: Any, rows: Rows, step: jax.Array | None) -> jax.Array:
            if step is None or self.apply_in_training is None:
                logits = apply(weights, rows.x)
            else:
                logits = self.apply_in_training(weights, rows.x, jax.random.fold_in(step_key, step))
            return mean_loss(loss, _checked_logits(logits, rows), rows)

        optimiser = self.optimizer or optax.adam
        optimiser = optimiser(falling_rate(params)) if "learning_rate" in params else optimiser
        return train(loss_of, weights, optimiser, batches, params)

    def score(self, weights: Any, x: jax.Array) -> jax.Array:
        logits = map_chunks(
            lambda rows: self.apply(weights, rows), jnp.asarray(x), _ROWS_SCORED_AT_ONCE
        )
        return as_scores(logits[:, None] if logits.ndim == 1 else logits, self.multiclass)

    def check(self, params: Params) -> None:
        check_loss(self.loss, params)
        check_steps(params)
        for name in params.keys() & _SIZES.keys():
            require_count(name, params, *_SIZES[name][1:])
        require(params["l2"] >= 0, "l2", params, "zero or more")
        require(params["patience"] >= 1, "patience", params, "1 or more")
        require(params["balanced_batches"] in (False, True), "balanced_batches", params, "a bool")
        fraction = params["validation_fraction"]
        is_share = isinstance(fraction, numbers.Real) and 0 <= float(fraction) <= 0.5
        require(is_share, "validation_fraction", params, "from 0 to 0.5")


_NETWORKS: dict[_Network, _Network] = {}


def _checked_logits(logits: jax.Array, rows: Rows) -> jax.Array:
    """A network's output as a table [n, outputs]."""
    count, classes = len(rows.x), len(rows.counts)
    shapes = [(count,), (count, 1), (count, 2)] if classes == 2 else [(count, classes)]
    if getattr(logits, "shape", None) not in shapes:
        found = getattr(logits, "shape", type(logits).__name__)
        raise InputError(
            f"apply must return logits of the shape {' or '.join(map(str, shapes))} for {count} "
            f"rows of {classes} classes, not {found}."
        )
    return logits.reshape(count, -1).astype(rows.weight.dtype)


def _workspace(params: Params, bounds: Any, dim: int) -> int:
    hidden, layers = (params.get(name, _SIZES[name][0]) for name in ("hidden_units", "num_layers"))
    weights = hidden * (dim + layers * hidden + bounds.num_classes)
    return 6 * weights + 3 * hidden * layers * max(params["batch_size"], _ROWS_SCORED_AT_ONCE)
