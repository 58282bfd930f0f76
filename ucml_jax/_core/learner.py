"""What the methods that minimise a loss share: their rows, their loss and their logits."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import all_finite, as_rows, keep_rows
from ucml_jax._core.method import Axes, Method, Padded, Params, Shape, accept
from ucml_jax._core.parts import UserStep, unwrapped, user_step
from ucml_jax._core.status import Status, first_status
from ucml_jax._core.training_set import TrainingSet


class Rows(NamedTuple):
    """Flat rows [n, dim] with int32 labels, and each class's total weight [classes].

    A row without weight is masked, and a masked row is zero.
    """

    x: jax.Array
    labels: jax.Array
    mask: jax.Array
    weight: jax.Array
    counts: jax.Array
    status: jax.Array

    @classmethod
    def of(cls, data: TrainingSet) -> Self:
        """Reads and checks a training set."""
        mask = data.mask & (data.weight > 0)
        x = keep_rows(mask, as_rows(data.x))
        weight = keep_rows(mask, data.weight)
        counts = jnp.where(data.class_masks(), weight[None], 0).sum(1)
        status = first_status(
            (counts.min() == 0, Status.MISSING_CLASS), (~all_finite(x), Status.NON_FINITE)
        )
        return cls(x, data.y.astype(jnp.int32), mask, weight, counts, status)

    @property
    def outputs(self) -> int:
        """The number of logits: one for two classes, and otherwise one for each."""
        return 1 if len(self.counts) == 2 else len(self.counts)


def loss_step(loss: Any) -> UserStep:
    """A loss, with the parameters that it adds to a record."""
    return user_step("loss", loss, ("logits", "labels", "mask", "weight", "counts"))


def check_loss(step: UserStep, params: Params) -> None:
    """Refuses parameters outside the ranges that a built-in loss states."""
    check = getattr(unwrapped(step.function), "check", accept)
    check({name: params[name] for name in step.params})


def mean_loss(loss: Callable[..., Any], logits: jax.Array, rows: Rows) -> jax.Array:
    """The loss of logits [n, outputs]. A single logit reaches it as a vector."""
    logits = logits[:, 0] if logits.shape[1] == 1 else logits
    value = jnp.asarray(loss(logits, rows.labels, rows.mask, rows.weight, rows.counts))
    if value.shape:
        raise InputError(f"The loss must return one number, its mean, not the shape {value.shape}.")
    return value.astype(logits.dtype)


def as_scores(logits: jax.Array, multiclass: bool) -> jax.Array:
    """Logits [n, outputs] as a method's scores: [n, classes] if `multiclass`, else log-odds [n]."""
    if multiclass:
        return jnp.concatenate([-logits, logits], 1) / 2 if logits.shape[1] == 1 else logits
    return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]


@dataclasses.dataclass(frozen=True)
class IgnoresZeroColumns:
    """`Method.pad_columns` for the one record, with any parameters, that has these functions."""

    functions: tuple[Callable[..., Any], ...]

    @classmethod
    def of(cls, method: Method) -> Self:
        """Holds for this record, and for none that is later made from it."""
        return cls((method.prepare, method.fit, method.score))

    @classmethod
    def vouched(cls, method: Method, can_pad: bool) -> Method:
        """The record with this as its `pad_columns`, or with none."""
        return dataclasses.replace(method, pad_columns=cls.of(method) if can_pad else None)

    def __call__(self, method: Method, values: Axes, shape: Shape, wide: Shape) -> Padded | None:
        """The method and its values as they are, if it is that record."""
        return (method, values) if self == self.of(method) else None
