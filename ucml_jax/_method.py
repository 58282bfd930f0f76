"""The one shape that every method has."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax

from ucml_jax._errors import InputError, unknown_name
from ucml_jax._training_set import Bounds, TrainingSet

Params = Mapping[str, Any]


def _unprepared(key: jax.Array, data: TrainingSet, params: Params) -> TrainingSet:
    return data


def _no_workspace(params: Params, bounds: Bounds, dim: int) -> int:
    return 0


def same_width(params: Params, dim: int) -> int:
    """The default of `Method.width`."""
    return dim


def accept(params: Params) -> None:
    """The default of `Method.check`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method:
    """A classifier as a record of pure functions, which sweeps, studies and estimators accept.

    Two records that differ only in the values of `params` or `threshold` compare equal, which is
    what lets them share a compiled program.

    Attributes:
        prepare: `(key, TrainingSet, params) -> state`: the work that a grid shares. It sees only
            the parameters in `prepare_params`. By default the state is the training set itself.
        fit: `(state, params) -> (model, info)`. `info` is a named tuple, a dict or `None`;
            sweeps report its `status` and its other scalars.
        score: `(model, x) -> scores [n]`, higher for the minority.
        params: Each parameter's default. Make them relative to the training rows, so that one
            grid serves every fold.
        threshold: A row is called positive when its score is at least this.
        structural: The parameters that change shapes or code. They arrive as Python values and
            compile once per value; all others arrive as traced floats.
        prepare_params: The parameters that `prepare` reads.
        check: `(params) -> None`, run on the host; raises `InputError` for invalid values.
        cpu_lanes: The most fits to run side by side on a CPU. Raise it for a closed form whose
            fits share work; the lanes of an iterative solver would wait for the slowest.
        workspace: `(params, bounds, dim) -> count` of the values that one fit holds beyond some
            copies of its rows, for a sweep's memory budget. It sees the structural parameters.
        width: `(params, dim) -> count` of the columns in those copies, if it maps its rows.
    """

    prepare: Callable[[jax.Array, TrainingSet, Params], Any] = _unprepared
    fit: Callable[[Any, Params], tuple[Any, Any]]
    score: Callable[[Any, jax.Array], jax.Array]
    params: Params = dataclasses.field(default_factory=dict, compare=False)
    threshold: float = dataclasses.field(default=0.0, compare=False)
    structural: tuple[str, ...] = ()
    prepare_params: tuple[str, ...] = ()
    check: Callable[[Params], None] = accept
    cpu_lanes: int = 1
    workspace: Callable[[Params, Bounds, int], int] = _no_workspace
    width: Callable[[Params, int], int] = same_width

    def with_params(self, **values: Any) -> Self:
        """Returns the method with other defaults. An unknown name or a bad value is refused."""
        values = {name: _plain(value) for name, value in values.items()}
        for name, value in values.items():
            if name not in self.params:
                raise unknown_name("parameter", name, self.params)
            is_number = isinstance(value, numbers.Real) and math.isfinite(value)
            if name not in self.structural and not is_number:
                raise InputError(f"Parameter {name} must be a finite number, not {value!r}.")
        params = {**self.params, **values}
        self.check(params)
        return dataclasses.replace(self, params=params)

    def train(self, key: jax.Array, data: TrainingSet, **values: Any) -> tuple[Any, Any]:
        """Runs `prepare` and `fit` as one compiled program, and returns `(model, info)`.

        `values` replace the defaults. Numeric ones may be traced by `vmap`, or by `jax.grad` if
        the method is differentiable, as UCML is and the iterative Ho-Kashyap solvers are not.
        """
        traced = {n: value for n, value in values.items() if isinstance(value, jax.core.Tracer)}
        stand_ins = {name: self.params.get(name) for name in traced}
        params = dict(self.with_params(**values | stand_ins).params)
        structure = tuple((name, params.pop(name)) for name in self.structural)
        numeric = {name: float(value) for name, value in params.items()} | traced
        return _train(self, structure, key, data, numeric)


def prepared(method: Method, key: jax.Array, data: TrainingSet, params: Params) -> Any:
    """Calls `method.prepare` with the parameters that it has declared."""
    return method.prepare(key, data, {name: params[name] for name in method.prepare_params})


@functools.partial(jax.jit, static_argnums=(0, 1))
def _train(
    method: Method, structure: tuple[Any, ...], key: jax.Array, data: TrainingSet, numeric: Params
) -> tuple[Any, Any]:
    params = dict(structure) | {name: value.astype(data.x.dtype) for name, value in numeric.items()}
    return method.fit(prepared(method, key, data, params), params)


def _plain(value: Any) -> Any:
    """An array's scalar as a Python one, and a list as a tuple, so that it can be hashed."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(value) if isinstance(value, list) else value


def require(condition: bool, name: str, params: Params, expected: str) -> None:
    """For `Method.check`: refuses the parameter `name` unless `condition` holds."""
    if not condition:
        raise InputError(f"Parameter {name} must be {expected}, not {params[name]!r}.")


def require_count(name: str, params: Params, least: int, most: int) -> None:
    """For `Method.check`: refuses the parameter `name` unless it is an integer in this range."""
    is_valid = is_count(params[name]) and least <= params[name] <= most
    require(is_valid, name, params, f"an integer from {least} to {most:,}")


def is_count(value: Any) -> bool:
    """Whether a parameter's value is a positive integer."""
    return isinstance(value, numbers.Integral) and int(value) >= 1
