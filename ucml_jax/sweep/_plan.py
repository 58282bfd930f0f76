"""Laying a grid out for the device: what is shared, what is traced and what runs side by side."""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import chunk_elements, on_cpu
from ucml_jax._core.method import Axes, Method, two_class_threshold
from ucml_jax._core.training_set import Bounds

_CPU_BUDGET = 2**30


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stage:
    """The settings that `prepare`, or `fit`, runs through: each structure with each cell."""

    fixed: dict[str, Any]  # Numbers outside the grid.
    cells: dict[str, Any]  # Each numeric grid parameter's value in every cell.
    structures: tuple[tuple[tuple[str, Any], ...], ...] = dataclasses.field(
        metadata={"static": True}
    )

    @property
    def num_cells(self) -> int:
        return max((len(values) for values in self.cells.values()), default=1)


class Plan(NamedTuple):
    """A grid as the program's input. `order` maps the grid's flat cells to the program's own."""

    prepare: Stage
    fit: Stage
    order: Any
    threshold: Any


class Widths(NamedTuple):
    """How many splits, prepared states, fits and scorings run side by side."""

    splits: int
    prepare: int
    fit: int
    score: int


def make_plan(method: Method, axes: Axes, dtype: np.dtype) -> Plan:
    """Sorts the parameters into the two stages."""
    stages, nesting = [], []
    for early in (True, False):
        names = [name for name in method.params if (name in method.prepare_params) == early]
        structural = [name for name in names if name in method.structural]
        numeric = [name for name in names if name not in structural]
        swept = [name for name in numeric if name in axes]
        options = [[(n, v) for v in axes.get(n, [method.params[n]])] for n in structural]
        mesh = np.indices([len(axes[name]) for name in swept])
        stages.append(
            Stage(
                fixed={n: dtype.type(method.params[n]) for n in numeric if n not in axes},
                cells={
                    n: _stacked(n, axes[n], dtype)[at.ravel()]
                    for n, at in zip(swept, mesh, strict=True)
                },
                structures=tuple(itertools.product(*options)),
            )
        )
        nesting += [name for name in structural if name in axes] + swept
    shape = [len(axes[name]) for name in nesting]
    order = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    order = order.transpose([nesting.index(name) for name in axes]).ravel()
    return Plan(stages[0], stages[1], order, dtype.type(two_class_threshold(method)))


def _stacked(name: str, values: tuple[Any, ...], dtype: np.dtype) -> np.ndarray:
    try:
        return np.array(np.broadcast_arrays(*values) if np.ndim(values[0]) else values, dtype)
    except ValueError:
        raise InputError(f"The grid's arrays for {name} differ in shape. Give one shape.") from None


def distance_from_defaults(method: Method, axes: Axes) -> np.ndarray:
    """How far each flat cell is from the method's defaults, on a log scale; it breaks ties."""

    def distance(name: str, value: Any) -> float:
        default = method.params[name]
        if name in method.structural:
            return float(value != default)
        if np.ndim(value):
            return float(not np.array_equal(value, default))
        return abs(math.log(value / default) if value * default > 0 else value - default)

    along = [[distance(name, value) for value in values] for name, values in axes.items()]
    return np.ravel(sum(np.ix_(*along))).astype(np.float32)


def choose_widths(
    method: Method,
    plan: Plan,
    x: np.ndarray,
    bounds: Bounds,
    chunk_size: int | None,
    memory_budget: int | None,
) -> Widths:
    """Fits as much side by side as suits the device and stays within the budget."""
    if memory_budget is None:
        limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
        memory_budget = limit // 2 if limit else _CPU_BUDGET // jax.local_device_count()
    # An estimate: some dozens of copies of the rows, and a few chunks of pairwise values.
    pairs = itertools.product(plan.prepare.structures, plan.fit.structures)
    structures, dim = [dict(a + b) for a, b in pairs], x[0, 0].size
    own = max(method.workspace(structure, bounds, dim) for structure in structures)
    cells = x.shape[1] * max(method.width(structure, dim) for structure in structures)
    per_fit = x.itemsize * (own + 32 * cells + 8 * min(chunk_elements(), x.shape[1] ** 2))
    room = max(1, memory_budget // per_fit)
    prepares, fits = plan.prepare.num_cells, plan.fit.num_cells
    if chunk_size is None and on_cpu():
        fit = min(fits, method.cpu_lanes, room)
        return Widths(1, max(1, min(prepares, room - fit)), fit, 1)
    room = min(room, chunk_size or room)
    fit = min(fits, room)
    prepare = min(prepares, room // fit)
    return Widths(room // (fit * prepare), prepare, fit, max(fit, prepare))
