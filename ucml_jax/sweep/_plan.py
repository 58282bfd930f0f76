"""Laying a grid out for the device: what is shared, what is traced and what runs side by side."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import chunk_elements, on_cpu
from ucml_jax._core.method import Axes, Method, two_class_threshold
from ucml_jax._core.training_set import Bounds
from ucml_jax.sweep._settings import Settings

_CPU_BUDGET = 2**30
_SETTINGS_STEP = 16


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stage:
    """The settings that `prepare`, or `fit`, runs through: each structure with each of `swept`."""

    fixed: dict[str, Any]  # Numbers outside the grid.
    swept: dict[str, Any]  # Each swept numeric parameter's value in every setting.
    structures: tuple[tuple[tuple[str, Any], ...], ...] = dataclasses.field(
        metadata={"static": True}
    )

    @property
    def num_settings(self) -> int:
        return max((len(values) for values in self.swept.values()), default=1)

    @property
    def size(self) -> int:
        """The settings of all structures together."""
        return len(self.structures) * self.num_settings


class Plan(NamedTuple):
    """A grid as the program's input. `order` maps the grid's flat indices to the program's own."""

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
    """Sorts the parameters of a grid into the two stages."""
    stages = []
    nesting = []
    for early in (True, False):
        names = [name for name in method.params if (name in method.prepare_params) == early]
        structural = [name for name in names if name in method.structural]
        numeric = [name for name in names if name not in structural]
        swept = [name for name in numeric if name in axes]
        options = [[(n, v) for v in axes.get(n, [method.params[n]])] for n in structural]
        mesh = np.indices([len(axes[name]) for name in swept])
        stages.append(
            Stage(
                fixed={n: np.asarray(method.params[n], dtype) for n in numeric if n not in axes},
                swept={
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


def plans_for(
    method: Method, settings: Settings, dtype: np.dtype
) -> Iterator[tuple[np.ndarray, Plan]]:
    """Plans, each with the flat indices of its settings: one for a grid, or for each structure."""
    if settings.listed is None:
        plan = make_plan(method, settings.values, dtype)
        yield np.arange(len(plan.order)), plan
        return
    for places, plan, swept in by_structure(method, settings, dtype):
        plan = plan._replace(order=np.arange(len(places), dtype=np.int32))
        if not swept:  # These settings are all the same.
            yield places, plan._replace(order=np.zeros_like(plan.order))
        elif swept.keys() & set(method.prepare_params):
            yield places, plan._replace(prepare=dataclasses.replace(plan.prepare, swept=swept))
        else:
            yield places, plan._replace(fit=dataclasses.replace(plan.fit, swept=swept))


def with_spare_settings(plan: Plan) -> Plan:
    """Sweeps all of `fit`'s numbers over a round count of settings, so that grids share a program.

    It suits fits that run one at a time, where a spare setting can be skipped.
    """
    fit = plan.fit
    if plan.prepare.size > 1 or len(fit.structures) > 1 or not (fit.fixed or fit.swept):
        return plan
    count = fit.num_settings + -fit.num_settings % _SETTINGS_STEP
    swept = {name: value[None] for name, value in fit.fixed.items()} | fit.swept
    swept = {name: np.resize(values, (count, *values.shape[1:])) for name, values in swept.items()}
    return plan._replace(fit=Stage({}, swept, fit.structures))


def by_structure(
    method: Method, settings: Settings, dtype: np.dtype
) -> Iterator[tuple[np.ndarray, Plan, dict[str, np.ndarray]]]:
    """Groups a list by its structural values.

    Each group has its indices, the plan of one fit, and the numeric values, which that plan lacks.
    """
    structural = [name for name in settings.values if name in method.structural]
    numeric = [name for name in settings.values if name not in structural]
    groups: dict[tuple[Any, ...], list[int]] = {}
    for index in range(settings.listed or 0):
        structure = tuple(settings.values[name][index] for name in structural)
        groups.setdefault(structure, []).append(index)
    for structure, places in groups.items():
        params = {n: value for n, value in method.params.items() if n not in numeric}
        params.update(zip(structural, structure, strict=True))
        plan = make_plan(dataclasses.replace(method, params=params), {}, dtype)
        values = {n: _stacked(n, [settings.values[n][i] for i in places], dtype) for n in numeric}
        yield np.array(places), plan, values


def _stacked(name: str, values: Sequence[Any], dtype: np.dtype) -> np.ndarray:
    try:
        return np.array(np.broadcast_arrays(*values) if np.ndim(values[0]) else values, dtype)
    except ValueError:
        raise InputError(f"The grid's arrays for {name} differ in shape. Give one shape.") from None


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
    structures = [dict(a + b) for a, b in pairs]
    dim = x[0, 0].size
    own = max(method.workspace(structure, bounds, dim) for structure in structures)
    values = x.shape[1] * max(method.width(structure, dim) for structure in structures)
    per_fit = x.itemsize * (own + 32 * values + 8 * min(chunk_elements(), x.shape[1] ** 2))
    room = max(1, memory_budget // per_fit)
    prepares = plan.prepare.num_settings
    fits = plan.fit.num_settings
    if chunk_size is None and on_cpu():
        fit = min(fits, method.cpu_lanes, room)
        return Widths(1, max(1, min(prepares, room - fit)), fit, 1)
    room = min(room, chunk_size or room)
    fit = min(fits, room)
    prepare = min(prepares, room // fit)
    return Widths(room // (fit * prepare), prepare, fit, max(fit, prepare))
