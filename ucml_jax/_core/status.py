"""How a fit ended. Inside `jit` this is an integer per run, which the host turns into advice."""

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


class Status(enum.IntEnum):
    """How a fit ended. Codes from 10 up are failures, which leave a model that means nothing.

    >>> status = Status(2)
    >>> status.label, status.failed
    ('cost_capped', False)
    """

    OK = 0
    FEW_SETS = 1
    COST_CAPPED = 2
    MAX_STEPS = 3
    COLLAPSED = 4
    FEW_NEIGHBOURS = 5
    NO_BORDER = 6
    DENSE_SOLVER = 7
    ALL_POSITIVE = 8
    FOLDS_FAILED = 9
    NON_FINITE = 10
    NO_VARIANCE = 11
    MISSING_CLASS = 12
    INDEFINITE = 13
    INVALID_INPUT = 14
    NO_ROOM = 15
    ASYMMETRIC = 16
    NO_COMPONENT = 17

    @property
    def label(self) -> str:
        """The name that result tables use."""
        return self.name.lower()

    @property
    def failed(self) -> bool:
        """Whether the model is unusable."""
        return self >= Status.NON_FINITE

    @property
    def advice(self) -> str:
        """What happened, and what to do about it."""
        return _ADVICE[self]


_ADVICE = {
    Status.OK: "The fit converged.",
    Status.FEW_SETS: "There were no more sets than classes, so each set was projected alone.",
    Status.COST_CAPPED: "The cost was lowered to keep the eigenvalues real; the model is usable.",
    Status.MAX_STEPS: "The solver hit its step limit: raise max_steps or the penalty.",
    Status.COLLAPSED: "The weights shrank to almost zero, so the bias alone decides: lower c.",
    Status.FEW_NEIGHBOURS: (
        "A class had too few rows for k neighbours, so the sampler used those that it has: lower k."
    ),
    Status.NO_BORDER: (
        "No row of a class lay on the border or in a cluster of its own, so the sampler used plain "
        "SMOTE."
    ),
    Status.DENSE_SOLVER: (
        "A definition of S, D or H left the fast solver's structure, so the dense solver ran. The "
        "model is exact, but its cost is cubic in sets × columns."
    ),
    Status.ALL_POSITIVE: (
        "Every score lies from 0 to 1 and the threshold is 0, so every row was called positive. If "
        "the score is a probability, give the Method threshold=0.5."
    ),
    Status.FOLDS_FAILED: (
        "Some inner folds could not be scored, so the setting was chosen on those that ran, or is "
        "the nearest to the defaults if none did."
    ),
    Status.NON_FINITE: "A value was not finite: check the data for NaN, and scale its columns.",
    Status.NO_VARIANCE: "All training rows are equal, so there is nothing to learn from.",
    Status.MISSING_CLASS: "The training rows must hold every class.",
    Status.INDEFINITE: "S - D + ridge is not positive definite: check S, or raise the ridge.",
    Status.INVALID_INPUT: "A label, a membership or a parameter is outside its range: correct it.",
    Status.NO_ROOM: "The rows exceed the training set's bounds: build it with training_set.",
    Status.ASYMMETRIC: "S, D or H is not symmetric: define it as (A + A.T) / 2.",
    Status.NO_COMPONENT: "H gives no positive eigenvalue: it is zero or has the wrong sign.",
}


class Info(NamedTuple):
    """The info of a fit that reports nothing but its `Status` code."""

    status: jax.Array


def first_status(*checks: tuple[ArrayLike, Status]) -> jax.Array:
    """Returns the code of the first check whose condition holds, or `OK`."""
    code = jnp.zeros((), jnp.int32)
    for condition, status in reversed(checks):
        code = jnp.where(condition, int(status), code)
    return code


def info_fields(info: Any) -> Mapping[str, Any]:
    """The fields of a fit's info by name, whether it is a named tuple, a dict or `None`."""
    if isinstance(info, Mapping):
        return info
    return info._asdict() if hasattr(info, "_asdict") else getattr(info, "__dict__", {})


def status_of(info: Any) -> Any:
    """The `Status` code in a fit's info, which may be traced; `OK` if it has none."""
    return info_fields(info).get("status", getattr(info, "status", int(Status.OK)))


def has_failed(code: ArrayLike) -> jax.Array:
    """`Status.failed`, for an array of codes."""
    return jnp.asarray(code) >= int(Status.NON_FINITE)
