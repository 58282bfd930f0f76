"""The two compiled programs: a grid over splits, and nested selection."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jax.typing import ArrayLike

from ucml_jax import metrics
from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import chunked_vmap, keep_rows, map_chunks
from ucml_jax._core.method import Method, Params, prepared
from ucml_jax._core.metric_names import Metric, one_number
from ucml_jax._core.programs import program
from ucml_jax._core.status import Status, has_failed, info_fields, status_of
from ucml_jax._core.training_set import Bounds, TrainingSet
from ucml_jax.sweep._indices import Data, Indices
from ucml_jax.sweep._plan import Plan, Stage, Widths

# Validation scores closer than this are a tie, so that rounding never decides.
_TIE = 1e-6


class Task(NamedTuple):
    """The static part of a program."""

    method: Method
    bounds: Bounds
    widths: Widths
    metrics: tuple[tuple[str, Metric], ...]
    keep_scores: bool


class Cell(NamedTuple):
    """One fit's test metrics, `Status` code, scalar info and, if they are kept, test scores."""

    metrics: dict[str, Any]
    status: Any
    info: dict[str, Any]
    scores: Any


@program(0)
def run_program(task: Task, key: jax.Array, data: Data, plan: Plan, splits: Indices) -> Cell:
    """Cells [split, grid cell]."""

    def run_split(shared: tuple[Any, ...], split: Indices) -> Cell:
        key, data, plan = shared
        return _Split(task, key, data, plan, split).all_cells()

    return _over_devices(run_split, (key, data, plan), splits, task.widths.splits)


@program(0, 1)
def select_program(
    outer: Task,
    inner: Task,
    key: jax.Array,
    data: Data,
    plan: Plan,
    distance: ArrayLike,
    splits: tuple[Indices, Indices],
) -> tuple[Cell, jax.Array, Cell]:
    """Per split: the validation cells [fold, grid cell], the chosen cell and its test result."""
    fold_width = min(inner.widths.splits, splits[1].split.shape[1])

    def run_split(shared: tuple[Any, ...], pair: tuple[Indices, Indices]) -> tuple[Any, ...]:
        (key, data, plan, distance), (split, folds) = shared, pair
        if refits_as_fold(inner, plan, pair):
            return _select_in_one_loop(outer, inner, key, data, plan, distance, split, folds)
        validation = chunked_vmap(
            lambda fold: _Split(inner, key, data, plan, fold).all_cells(), folds, fold_width
        )
        chosen = best_cell(validation.metrics[inner.metrics[0][0]], validation.status, distance)
        return validation, chosen, _Split(outer, key, data, plan, split).one_cell(chosen)

    shared = key, data, plan, distance
    return _over_devices(run_split, shared, splits, inner.widths.splits // fold_width)


def refits_as_fold(inner: Task, plan: Plan, splits: tuple[Indices, Indices]) -> bool:
    """Whether the final fit can run as one more fold, so that the method is compiled only once.

    That takes a grid whose cells all run side by side, and enough of them to share the test rows.
    """
    cells, (outer, folds) = len(plan.order), (each.test.shape[-1] for each in splits)
    is_one_chunk = 1 < cells == plan.fit.num_cells == inner.widths.fit
    return is_one_chunk and inner.widths.splits == 1 and cells * folds >= outer


def _select_in_one_loop(
    outer: Task,
    inner: Task,
    key: jax.Array,
    data: Data,
    plan: Plan,
    distance: ArrayLike,
    split: Indices,
    folds: Indices,
) -> tuple[Cell, jax.Array, Cell]:
    """After the folds, every cell takes the chosen setting and scores a part of the test rows."""
    cells, (count, size), length = len(plan.order), folds.test.shape, len(split.test)
    parts = jnp.pad(split.test, (0, cells * size - length), constant_values=-1)
    each = folds._replace(test=jnp.repeat(folds.test[:, None], cells, axis=1))
    last = split._replace(test=parts.reshape(cells, size))
    steps = jax.tree.map(lambda a, b: jnp.concatenate([a, b[None]]), each, last)
    task, criterion = inner._replace(keep_scores=True), inner.metrics[0][0]

    def step(seen: tuple[jax.Array, ...], at: tuple[jax.Array, Indices]) -> tuple[Any, Any]:
        number, rows = at
        chosen = best_cell(seen[0][:count], seen[1][:count], distance)
        places = jnp.where(number < count, plan.order, plan.order[chosen])
        settings = {name: values[places] for name, values in plan.fit.cells.items()}
        found = _Split(task, key, data, plan, rows).side_by_side(settings, rows.test)
        news = zip(seen, (found.metrics[criterion], found.status), strict=True)
        return tuple(old.at[number].set(new) for old, new in news), (found, chosen)

    unseen = tuple(jnp.zeros((count + 1, cells), dtype) for dtype in (data.x.dtype, jnp.int32))
    found, chosen = jax.lax.scan(step, unseen, (jnp.arange(count + 1), steps))[1]
    scores = jnp.concatenate(list(found.scores[-1]), axis=-1)[..., :length].T
    info = jax.tree.map(lambda a: a[-1, 0], found.info) | {"status": found.status[-1].max()}
    final = _Split(outer, key, data, plan, split)
    validation = jax.tree.map(lambda a: a[:count], found._replace(scores=None))
    return validation, chosen[-1], final.cell_of(scores, info, final.test)


@jax.jit
def best_cell(values: jax.Array, status: jax.Array, distance: ArrayLike) -> jax.Array:
    """The cell with the best mean of `values` [fold, cell], ties going to the least `distance`.

    A fold that no cell could score is left out. A cell that failed in another fold comes last,
    behind those that collapsed to a constant score.
    """
    counted = jnp.isfinite(values).any(1)
    mean = keep_rows(counted, values).sum(0) / jnp.maximum(counted.sum(), 1).astype(values.dtype)
    collapsed = keep_rows(counted, status == int(Status.COLLAPSED), False).any(0)
    standing = jnp.where(jnp.isnan(mean), 0, jnp.where(collapsed, 1, 2))
    mean = jnp.where(standing == standing.max(), jnp.nan_to_num(mean), -jnp.inf)
    return jnp.argmin(jnp.where(mean >= mean.max() - _TIE, distance, jnp.inf))


def _over_devices(function: Callable[[Any, Any], Any], shared: Any, splits: Any, width: int) -> Any:
    """Maps `function(shared, split)` over the splits, an equal share on each local device."""

    def local(shared: Any, splits: Any) -> Any:
        return chunked_vmap(functools.partial(function, shared), splits, width)

    count = len(jax.tree.leaves(splits)[0])
    devices = jax.local_devices()[:count]
    if len(devices) == 1:
        return local(shared, splits)
    filled = np.arange(count + -count % len(devices)) % count
    sharded = jax.shard_map(
        local,
        mesh=Mesh(np.array(devices), ("split",)),
        in_specs=(PartitionSpec(), PartitionSpec("split")),
        out_specs=PartitionSpec("split"),
        check_vma=False,  # The check rejects a loop whose carry starts as a constant.
    )
    results = sharded(shared, jax.tree.map(lambda a: a[filled], splits))
    return jax.tree.map(lambda a: a[:count], results)


class _Split:
    """One training part and its test part, while a program is being traced."""

    def __init__(self, task: Task, key: jax.Array, data: Data, plan: Plan, rows: Indices) -> None:
        self.task, self.method, self.plan = task, task.method, plan
        self.key = jax.random.fold_in(jax.random.fold_in(key, rows.split), rows.fold)
        source = jnp.minimum(rows.split, len(data.x) - 1)

        def part(index: jax.Array) -> TrainingSet:
            mask = index >= 0
            columns = data.x[source, index], data.y[index], data.weight[index]
            x, y, weight = (keep_rows(mask, c, jnp.zeros((), c.dtype)) for c in columns)
            return TrainingSet(x, y, mask, weight, task.bounds)

        self.part, self.train, self.test = part, part(rows.train), part(rows.test)

    def all_cells(self) -> Cell:
        """Every cell of the grid, in its flat order."""
        plan, widths = self.plan, self.task.widths

        def fit_all(state: Any, early: Params) -> Cell:
            return _over_stage(
                plan.fit,
                lambda params: self._fit(state, {**early, **params}),
                lambda fitted, _: self._test(fitted, self.test),
                widths.fit,
                widths.score,
            )

        cells = _over_stage(plan.prepare, self._prepare, fit_all, widths.prepare, widths.score)
        return jax.tree.map(lambda a: a.reshape(len(plan.order), *a.shape[2:])[plan.order], cells)

    def side_by_side(self, settings: dict[str, jax.Array], tests: jax.Array) -> Cell:
        """A cell for each of these numeric settings of `fit`, each on test rows of its own."""
        early, late = (s.fixed | dict(s.structures[0]) for s in (self.plan.prepare, self.plan.fit))
        state = self._prepare(early)
        fitted = jax.vmap(lambda cell: self._fit(state, early | late | cell))(settings)
        return chunked_vmap(
            lambda a: self._test(a[0], self.part(a[1])), (fitted, tests), self.task.widths.score
        )

    def one_cell(self, cell: jax.Array) -> Cell:
        """The cell at a traced flat index."""
        plan = self.plan
        early, late = divmod(plan.order[cell], len(plan.fit.structures) * plan.fit.num_cells)

        def prepare_and_fit(params: dict[str, Any]) -> Cell:
            state = self._prepare(params)
            return _at(
                plan.fit, late, lambda more: self._test(self._fit(state, params | more), self.test)
            )

        return _at(plan.prepare, early, prepare_and_fit)

    def _prepare(self, params: Params) -> Any:
        return prepared(self.method, self.key, self.train, params)

    def _fit(self, state: Any, params: Params) -> tuple[Any, dict[str, jax.Array]]:
        """The model, and the scalar fields of its info."""
        model, info = self.method.fit(state, params)
        scalars = {n: jnp.asarray(v) for n, v in info_fields(info).items() if jnp.isscalar(v)}
        return model, scalars | {"status": jnp.asarray(status_of(info), jnp.int32)}

    def _test(self, fitted: tuple[Any, dict[str, jax.Array]], test: TrainingSet) -> Cell:
        return self.cell_of(self._scores(fitted[0], test.x), fitted[1], test)

    def cell_of(self, scores: jax.Array, info: dict[str, jax.Array], test: TrainingSet) -> Cell:
        """Measures a fit's test scores, unless it failed."""
        train, status = self.train, info["status"]
        finite = jnp.isfinite(keep_rows(test.mask, scores)).all()
        if scores.ndim == 1:
            has_all_classes = train.y.any() & (train.mask & ~train.y).any()
        else:
            has_all_classes = train.class_masks().any(1).all()
        status = jnp.where(finite | has_failed(status), status, int(Status.NON_FINITE))
        status = jnp.where(has_all_classes, status, int(Status.MISSING_CLASS))

        def unless_failed(value: jax.Array) -> jax.Array:
            return jnp.where(has_failed(status), jnp.nan, value.astype(scores.dtype))

        kept = {name: unless_failed(value) for name, value in self._metrics(scores, test).items()}
        rest = {name: value for name, value in info.items() if name != "status"}
        return Cell(kept, status, rest, unless_failed(scores.T) if self.task.keep_scores else None)

    def _scores(self, model: Any, x: jax.Array) -> jax.Array:
        """Test scores [n] for two classes, whatever the method, and [n, classes] for more."""
        count = self.task.bounds.num_classes
        scores = self.method.score(model, x).astype(x.dtype)
        if scores.shape != (shape := (len(x), count) if self.method.multiclass else (len(x),)):
            raise InputError(f"The method's score must have the shape {shape}, not {scores.shape}.")
        return scores[:, 1] - scores[:, 0] if self.method.multiclass and count == 2 else scores

    def _metrics(self, scores: jax.Array, test: TrainingSet) -> dict[str, jax.Array]:
        y, mask, threshold = test.y, test.mask, self.plan.threshold
        names = {metric for _, metric in self.task.metrics if isinstance(metric, str)}
        values = {}  # The compiler drops those that are not asked for.
        if names and scores.ndim == 1:
            values = metrics.evaluate(y, scores, threshold, mask)
        if names - values.keys():
            predicted = scores >= threshold if scores.ndim == 1 else None
            values = metrics.evaluate_classes(y, scores, mask, predicted) | values
        return {
            name: values[f]
            if isinstance(f, str)
            else jnp.asarray(one_number(name, f(y, scores, mask)))
            for name, f in self.task.metrics
        }


def _over_stage(
    stage: Stage,
    first: Callable[[Params], Any],
    second: Callable[[Any, Params], Any],
    width: int,
    second_width: int,
) -> Any:
    """`second(first(params), params)` for each setting of a stage, stacked.

    `first` runs under `vmap`, so whatever it computes from unswept values alone is computed once
    per chunk. `second` takes the results `second_width` at a time, which keeps it in the cache.
    """

    def for_structure(base: dict[str, Any]) -> Any:
        if not stage.cells:
            return jax.tree.map(lambda a: a[None], second(first(base), base))
        if width == 1:
            return jax.lax.map(lambda cell: second(first(base | cell), base | cell), stage.cells)

        def chunk(cells: dict[str, jax.Array]) -> Any:
            results = jax.vmap(lambda cell: first(base | cell))(cells)
            return chunked_vmap(lambda a: second(a[0], base | a[1]), (results, cells), second_width)

        return map_chunks(chunk, stage.cells, width)

    parts = [for_structure(stage.fixed | dict(structure)) for structure in stage.structures]
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *parts)


def _at(stage: Stage, index: jax.Array, function: Callable[[dict[str, Any]], Any]) -> Any:
    """`function(params)` for the setting of a stage at a traced index."""
    structure, cell = divmod(index, stage.num_cells)
    numbers = stage.fixed | {name: values[cell] for name, values in stage.cells.items()}
    branches = [functools.partial(function, numbers | dict(each)) for each in stage.structures]
    return jax.lax.switch(structure, branches)
