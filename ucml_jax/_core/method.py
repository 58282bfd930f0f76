"""The one shape that every method has."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._base.limits import MAX_GRID_CELLS
from ucml_jax._core.training_set import TrainingSet
from ucml_jax._runtime.compiling import program

Params = Mapping[str, Any]
Grid = Mapping[str, Iterable[Any]]
Axes = dict[str, tuple[Any, ...]]
Shape = tuple[int, ...]


def _unprepared(key: jax.Array, data: TrainingSet, params: Params) -> TrainingSet:
    return data


def _no_workspace(params: Params, bounds: Any, dim: int) -> int:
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
            sweeps report its `status`, its other scalars, and vectors whose names end in `_curve`.
        score: `(model, x) -> scores [n]`, higher for the minority. With `multiclass`, scores
            [n, classes], of which the highest names the class; a tie goes to the lowest label.
        params: Each parameter's default. Make them relative to the training rows, so that one
            grid serves every fold. A parameter whose default is an array takes arrays with as
            many axes, of any size: so `[[1.0]]` can stand for a matrix of ones, by broadcasting.
        threshold: A row is called positive when its score is at least this. `multiclass` has none.
        structural: The parameters that change shapes or code. They arrive as Python values and
            compile once per value; all others arrive as traced floats, or arrays of them. One whose
            default holds no numbers, such as a string or `None`, is structural in any case.
        prepare_params: The parameters that `prepare` reads.
        check: `(params) -> None`, run on the host; raises `InputError` for invalid values.
            It sees an array as nested tuples.
        cpu_lanes: The most fits to run side by side on a CPU. Raise it for a closed form whose
            fits share work; an iterative solver's fits would wait for the slowest.
        workspace: `(params, bounds, dim) -> count` of the values that one fit holds beyond some
            copies of its rows, for a sweep's memory budget. It sees the structural parameters.
        width: `(params, dim) -> count` of the columns in those copies, if it maps its rows.
        multiclass: It takes any number of classes, as integer labels. A method without it is
            refused more than two.
        logits: Its scores are logits, so their sigmoid, or their softmax over the classes, gives
            its probabilities.
        scalers: The transforms that `transforms.compose` put in front, outermost first. `None`
            stands for the choice of no scaler. A study scales the rows only if this is empty.
        pad_columns: For a method whose fits cost far less than compiling it, so that studies pad
            small tables to share its programs. `(method, values, shape, wide)` gets the swept
            values by name, and a row's shape before and after columns of zeros widen it. It
            returns a record and its values, one for one, that give the same scores on the wider
            rows, or `None` if there are none. A record that is made from this one inherits the
            function, so it must look at the `method` that it is given.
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
    workspace: Callable[[Params, Any, int], int] = _no_workspace
    width: Callable[[Params, int], int] = same_width
    multiclass: bool = False
    logits: bool = False
    scalers: tuple[Any, ...] = dataclasses.field(default=(), compare=False)
    pad_columns: Callable[["Method", Axes, Shape, Shape], "Padded | None"] | None = None

    def __post_init__(self) -> None:
        if self.pad_columns and not callable(self.pad_columns):
            raise InputError(
                "pad_columns must be a function. If columns of zeros change no score, give "
                "lambda method, values, shape, wide: (method, values)."
            )
        untraceable = [name for name, value in self.params.items() if not _is_numeric(value)]
        if missing := [name for name in untraceable if name not in self.structural]:
            object.__setattr__(self, "structural", (*self.structural, *missing))

    def with_params(self, **values: Any) -> Self:
        """Changes the defaults of some parameters.

        Args:
            **values: New defaults by name. An unknown name or a bad value is refused.

        Returns:
            A copy of the method, which shares its compiled programs.
        """
        params = {name: _plain(value) for name, value in {**self.params, **values}.items()}
        for name in (*self.structural, *self.prepare_params):
            check_name("parameter in structural or prepare_params", name, self.params)
        for name in values:
            check_name("parameter", name, self.params)
            if name not in self.structural:
                _check_numbers(name, params, np.ndim(self.params[name]))
        self.check(params)
        return dataclasses.replace(self, params=params)

    def train(self, key: jax.Array, data: TrainingSet, **values: Any) -> tuple[Any, Any]:
        """Runs `prepare` and `fit` as one compiled program.

        Args:
            key: The random key of `prepare`.
            data: The rows, from `training_set`.
            **values: Replace the defaults. Numeric ones may be traced by `vmap`, or by `jax.grad`
                if the method is differentiable.

        Returns:
            The model, for `score`, and the fit's info.
        """
        traced = {n: value for n, value in values.items() if isinstance(value, jax.core.Tracer)}
        stand_ins = {name: self.params.get(name) for name in traced}
        params = dict(self.with_params(**values | stand_ins).params)
        structure = tuple((name, params.pop(name)) for name in self.structural)
        numeric = {n: np.array(v, float) if np.ndim(v) else float(v) for n, v in params.items()}
        return _train(self, structure, key, data, numeric | traced)


Padded = tuple[Method, Axes]


class Composed(NamedTuple):
    """The model of a composed method: the transform's state, and the inner method's model."""

    transform: Any
    model: Any


def refuse_composed(model: Any) -> None:
    """For a function of a method's own model, which cannot apply the transform."""
    if isinstance(model, Composed):
        raise InputError(
            "This model includes its transform. Use the record's score, or train with scaler=None "
            "on rows that you have standardised."
        )


def check_classes(method: Method, num_classes: int) -> None:
    """Refuses several classes to a method that takes two."""
    if num_classes > 2 and not method.multiclass:
        raise InputError(
            f"This method takes two classes, but y has {num_classes}. Wrap it in "
            "multiclass.one_vs_rest or multiclass.one_vs_one, or label the rare class 1 and the "
            "others 0."
        )


def two_class_threshold(method: Method) -> float:
    """The least positive score. With `multiclass`, a score is class 1's less class 0's."""
    return float(np.finfo(np.float32).tiny) if method.multiclass else method.threshold


def prepared(method: Method, key: jax.Array, data: TrainingSet, params: Params) -> Any:
    """Calls `method.prepare` with the parameters that it has declared."""
    check_classes(method, data.bounds.num_classes)
    if method.multiclass:
        data = dataclasses.replace(data, y=data.y.astype(np.int32))
    declared = {name: params[name] for name in method.prepare_params}
    try:
        return method.prepare(key, data, declared)
    except KeyError as error:
        for name in method.params.keys() - declared.keys():
            if error.args == (name,):
                raise InputError(
                    f"prepare reads the parameter {name}, but sees only those that the Method "
                    f"declares: add {name!r} to its prepare_params."
                ) from error
        raise


@program(0, 1)
def _train(
    method: Method, structure: tuple[Any, ...], key: jax.Array, data: TrainingSet, numeric: Params
) -> tuple[Any, Any]:
    params = dict(structure) | {n: jnp.asarray(value, data.x.dtype) for n, value in numeric.items()}
    return method.fit(prepared(method, key, data, params), params)


def _plain(value: Any) -> Any:
    """An array's scalar as a Python one, and lists as tuples, so that it can be hashed."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_plain, value)) if type(value) in (list, tuple) else value


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numeric, value))
    return isinstance(value, numbers.Real) or (hasattr(value, "dtype") and value.dtype.kind != "U")


def _check_numbers(name: str, params: Params, rank: int) -> None:
    cells = np.array(params[name], object)  # Rows of unequal length stay tuples.
    are_finite = all(isinstance(cell, numbers.Real) and math.isfinite(cell) for cell in cells.flat)
    expected = f"a {rank}-dimensional array of finite numbers" if rank else "a finite number"
    require(are_finite and cells.size > 0 and cells.ndim == rank, name, params, expected)


def listed_axes(grid: Grid | None) -> dict[str, list[Any]]:
    """The grid's values by name. An axis that is empty or no list is refused, as is a vast grid."""
    axes = {}
    for name, values in (grid or {}).items():
        if hasattr(values, "rvs"):
            raise InputError(
                f"The grid for {name} is a distribution. Draw a list of settings from it with "
                "sweep.draw, and pass that as the grid."
            )
        if isinstance(values, str) or not np.iterable(values):
            raise InputError(f"The grid for {name} must be a list of values, not {values!r}.")
        listed = list(values)
        if not listed:
            raise InputError(f"The grid for {name} is empty: give it a value, or leave it out.")
        axes[name] = listed
    if math.prod(map(len, axes.values())) > MAX_GRID_CELLS:
        raise InputError(f"The grid has more than {MAX_GRID_CELLS:,} cells: sweep it in parts.")
    return axes


def checked_axes(method: Method, grid: Grid | None) -> Axes:
    """`listed_axes`, with each value checked against the method."""
    axes = listed_axes(grid)
    # A value is checked beside the other axes' first values, since those replace the defaults.
    first = method.with_params(**{name: values[0] for name, values in axes.items()})
    return {
        name: tuple(first.with_params(**{name: value}).params[name] for value in values)
        for name, values in axes.items()
    }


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
