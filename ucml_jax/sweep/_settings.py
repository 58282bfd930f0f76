"""The settings of a sweep, as a grid or a list, and the choice of the best among them."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.limits import MAX_GRID_CELLS
from ucml_jax._core.method import Axes, Grid, Method, Params, checked_axes
from ucml_jax._core.status import Status

GridOrList = Grid | Iterable[Params]

# Validation scores closer than this are a tie, so that rounding never decides.
_TIE = 1e-6


@dataclasses.dataclass(frozen=True)
class Settings:
    """Checked values by parameter. A grid takes every combination, and a list pairs them off."""

    values: Axes
    listed: int | None = None  # The length of a list.

    @property
    def axes(self) -> Axes:
        """The axes that these settings give a result."""
        return self.values if self.listed is None else {"setting": tuple(range(self.listed))}

    @property
    def count(self) -> int:
        """How many settings there are."""
        return math.prod(map(len, self.axes.values()))

    def at(self, index: int) -> dict[str, Any]:
        """The setting at a flat index."""
        if self.listed is not None:
            return {name: values[index] for name, values in self.values.items()}
        places = np.unravel_index(index, [len(values) for values in self.values.values()])
        pairs = zip(self.values.items(), places, strict=True)
        return {name: values[place] for (name, values), place in pairs}

    def each(self) -> list[dict[str, Any]]:
        """Every setting, in flat order."""
        if self.listed is not None:
            return [self.at(index) for index in range(self.listed)]
        combinations = itertools.product(*self.values.values())
        return [dict(zip(self.values, values, strict=True)) for values in combinations]

    def distances(self, method: Method) -> np.ndarray:
        """How far each setting is from the method's defaults, on a log scale; it breaks ties."""
        along = [
            [_distance(method, name, value) for value in values]
            for name, values in self.values.items()
        ]
        if self.listed is not None:
            return np.reshape(along, (-1, self.listed)).sum(0).astype(np.float32)
        return np.ravel(sum(np.ix_(*along))).astype(np.float32)


def checked_settings(method: Method, grid: GridOrList | None) -> Settings:
    """Checks each value against the method. A listed setting has the default of what it lacks."""
    if grid is None or isinstance(grid, Mapping):
        return Settings(checked_axes(method, grid))
    given = list(itertools.islice(grid, MAX_GRID_CELLS + 1)) if np.iterable(grid) else []
    if not given or not all(isinstance(setting, Mapping) for setting in given):
        raise InputError(
            "The grid must be lists of values by name, as in {'c': [1, 10]}, or a list of at least "
            "one setting, as in [{'c': 1}, {'c': 10}]."
        )
    if len(given) > MAX_GRID_CELLS:
        raise InputError(f"The list has more than {MAX_GRID_CELLS:,} settings: sweep it in parts.")
    return list_of([method.with_params(**setting).params for setting in given], given)


def list_of(full: list[Params], given: Iterable[Params]) -> Settings:
    """A list of checked settings, with the parameters that any of `given` names."""
    names = dict.fromkeys(name for setting in given for name in setting)
    return Settings({name: tuple(setting[name] for setting in full) for name in names}, len(full))


def best_setting(values: np.ndarray, status: np.ndarray, distances: np.ndarray) -> int:
    """The setting with the highest mean of `values` [fold, setting], over the folds that ran.

    Only those that ran on the most folds compete, and among them one that collapsed to a constant
    score comes last. A tie goes to the least distance.
    """
    ran = ~np.isnan(values)
    counts = ran.sum(0)
    largest = np.finfo(np.float32).max  # A likelihood ratio can be infinite.
    finite = np.where(ran, values.clip(-largest, largest), 0)
    mean = finite.sum(0, dtype=np.float64) / np.maximum(counts, 1)
    collapsed = (ran & (status == Status.COLLAPSED)).any(0)
    standing = 2 * counts - collapsed
    mean = np.where(standing == standing.max(), mean, -np.inf)
    return int(np.argmin(np.where(mean >= mean.max() - _TIE, distances, np.inf)))


def _distance(method: Method, name: str, value: Any) -> float:
    default = method.params[name]
    if name in method.structural:
        return float(value != default)
    if np.ndim(value):
        return float(not np.array_equal(value, default))
    return abs(math.log(value / default) if value * default > 0 else value - default)
