"""The host side of a sweep: checking the input, calling a program and labelling its output."""

from collections.abc import Iterable
from typing import Literal

import jax
import numpy as np
from numpy.typing import ArrayLike

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import pad_to
from ucml_jax._core.method import Axes, Grid, Method, check_classes, checked_axes
from ucml_jax._core.metric_names import Metric, Metrics, macro_form, named_metrics
from ucml_jax._core.programs import release_programs_if_crowded
from ucml_jax._core.training_set import (
    class_labels,
    float_rows,
    num_classes,
    sample_weights,
)
from ucml_jax.metrics import MULTICLASS_NAMES, NAMES
from ucml_jax.splits import Splits
from ucml_jax.sweep._indices import Data, flattened, laid_out, spread_scores, widened
from ucml_jax.sweep._plan import choose_widths, distance_from_defaults, make_plan
from ucml_jax.sweep._programs import Cell, Task, refits_as_fold, run_program, select_program
from ucml_jax.sweep._results import Result, Selection, check_criterion, setting


def run(
    method: Method,
    key: jax.Array,
    x: ArrayLike,
    y: ArrayLike,
    splits: Splits,
    grid: Grid | None = None,
    *,
    metrics: Metrics = NAMES,
    keep_scores: bool = False,
    weight: ArrayLike | None = None,
    x_per_split: bool = False,
    bucket: bool | Literal["coarse"] = False,
    chunk_size: int | None = None,
    memory_budget: int | None = None,
) -> Result:
    """Fits every setting of a grid on each training part, and scores it on the test part.

    Splits are shared out over the local devices. A cell that fails gets its status and NaN, and
    leaves the others as they are.

    Args:
        method: The method. Parameters outside the grid keep its defaults.
        key: Split i trains with `fold_in(fold_in(key, i), 0)`; its fold f has f + 1 for the 0.
        x: Rows [n, dim] or patterns [n, p, q].
        y: Labels [n]: 1 for the minority, else 0; or several classes, numbered from 0.
        splits: Masks [split, n] or [split, fold, n].
        grid: Values by parameter name. Every combination is fitted.
        metrics: Names from `metrics.NAMES` or `metrics.MULTICLASS_NAMES`, or `{"name": f}`, where
            `f(y, scores, mask)` returns one number under `jit`. By default, all that suit `y`.
        keep_scores: Also return every test row's score.
        weight: Sample weights [n] for training, where the method takes them.
        x_per_split: `x` has a leading split axis, as when each split is encoded on its own.
        bucket: Pad to one of a few sizes, so that similar data reuses the compiled program.
            `"coarse"` pads small tables of two classes much further, to one of five sizes, and
            leaves others as they are. That suits a method whose fits cost far less than compiling.
        chunk_size: The most fits to run side by side; by default, what suits the device.
        memory_budget: Bytes of working memory per device, which limits the chunks. The default is
            1 GiB in all on a CPU and half of a GPU's memory. One fit always runs.

    Returns:
        Each metric and status over the splits and the grid's axes.
    """
    axes, labels = checked_axes(method, grid), class_labels(y)
    check_classes(method, num_classes(labels))
    wanted = _checked(metrics, labels, axes)
    size, [(indices, bounds)] = laid_out([splits], labels, bucket)
    data = _data(x, labels, weight, len(indices.split) if x_per_split else None, size)
    plan = make_plan(method, axes, data.x.dtype)
    widths = choose_widths(method, plan, data.x, bounds, chunk_size, memory_budget)
    task = Task(method, bounds, widths, wanted, keep_scores)
    flat = flattened(indices)
    release_programs_if_crowded()
    cells = jax.device_get(run_program(task, key, data, plan, flat))
    if keep_scores:
        cells = cells._replace(scores=spread_scores(cells.scores, flat.test, labels))
    return _labelled(task, axes, indices.split.shape, cells)


def select(
    method: Method,
    key: jax.Array,
    x: ArrayLike,
    y: ArrayLike,
    splits: Splits,
    folds: Splits,
    grid: Grid,
    *,
    criterion: Metric = "balanced_f1",
    metrics: Metrics = NAMES,
    weight: ArrayLike | None = None,
    x_per_split: bool = False,
    bucket: bool | Literal["coarse"] = False,
    chunk_size: int | None = None,
    memory_budget: int | None = None,
) -> Selection:
    """Nested cross-validation: picks a setting inside each training part, refits it and tests it.

    The best mean `criterion` over the folds wins, and a tie goes to the setting nearest the
    method's defaults. A setting that failed or collapsed in a fold loses to any that did not.

    Args:
        method: The method. Parameters outside the grid keep its defaults.
        key: The random key, used as in `run`.
        x: Rows [n, dim] or patterns [n, p, q].
        y: Labels [n]: 1 for the minority, else 0; or several classes, numbered from 0.
        splits: Masks [split, n].
        folds: Masks [split, fold, n] inside the training parts, from `splits.folds(within=...)`.
        grid: The values to choose from, by parameter name.
        criterion: The metric to choose by, of which higher is better: a built-in name, one from
            `metrics`, or a function. Among several classes `f1` stands for `macro_f1`, and so on.
        metrics: What to compute on the test parts, as in `run`.
        weight: As in `run`.
        x_per_split: As in `run`.
        bucket: As in `run`.
        chunk_size: As in `run`.
        memory_budget: As in `run`.

    Returns:
        Each split's chosen setting, test metrics and scores, and the folds' results.
    """
    axes, labels = checked_axes(method, grid), class_labels(y)
    check_classes(method, num_classes(labels))
    wanted = _checked(metrics, labels, axes)
    if isinstance(criterion, str):
        choices = {name: name for name in _names(labels)} | dict(wanted)
        criterion = macro_form(criterion, choices)
        check_criterion(criterion, tuple(choices))
        judge = _checked({criterion: choices[criterion]}, labels, axes)
    else:
        judge = _checked({"criterion": criterion}, labels, ())
    size, parts = laid_out([splits, folds], labels, bucket)
    (outer_rows, outer_bounds), (inner_rows, inner_bounds) = parts
    if inner_rows.split.shape[:-1] != outer_rows.split.shape:
        raise InputError("select needs splits [split, n] and their folds [split, fold, n].")
    if ((folds.train | folds.test) & ~splits.train[:, None]).any():
        raise InputError("A fold has rows outside its split's training part, which would leak.")
    data = _data(x, labels, weight, len(splits.train) if x_per_split else None, size)
    plan = make_plan(method, axes, data.x.dtype)
    widths = choose_widths(method, plan, data.x, inner_bounds, chunk_size, memory_budget)
    outer = Task(method, outer_bounds, widths, wanted, True)
    inner = Task(method, inner_bounds, widths, judge, False)
    distance, indices = distance_from_defaults(method, axes), (outer_rows, inner_rows)
    if refits_as_fold(inner, plan, indices):
        bounds = jax.tree.map(max, outer_bounds, inner_bounds)
        outer, inner = outer._replace(bounds=bounds), inner._replace(bounds=bounds)
        train = widened(inner_rows.train, outer_rows.train.shape[-1])
        indices = outer_rows, inner_rows._replace(train=train)
    release_programs_if_crowded()
    validation, chosen, final = jax.device_get(
        select_program(outer, inner, key, data, plan, distance, indices)
    )
    return Selection(
        params=[setting(axes, cell) for cell in chosen],
        metrics={name: final.metrics[name] for name, _ in wanted},
        status=final.status,
        scores=spread_scores(final.scores, outer_rows.test, labels),
        validation=_labelled(inner, axes, inner_rows.split.shape, validation),
    )


def _data(
    x: ArrayLike, y: np.ndarray, weight: ArrayLike | None, num_splits: int | None, size: int
) -> Data:
    rows = float_rows(x, len(y))[None] if num_splits is None else float_rows(x, len(y), axis=1)
    if len(rows) != (num_splits or 1):
        raise InputError(f"x holds {len(rows)} tables, but there are {num_splits} splits.")
    weights = sample_weights(weight, len(y)).astype(rows.dtype)
    if size == len(y):
        return Data(rows, y, weights)
    return Data(pad_to(rows, [len(rows), size]), pad_to(y, [size]), pad_to(weights, [size]))


def _names(y: np.ndarray) -> list[str]:
    """The built-in metrics that these labels have."""
    recalls = [f"recall_{label}" for label in range(num_classes(y))]
    return list(dict.fromkeys([*(NAMES if y.dtype == bool else ()), *MULTICLASS_NAMES, *recalls]))


def _checked(
    metrics: Metrics, y: np.ndarray, axes: Iterable[str]
) -> tuple[tuple[str, Metric], ...]:
    names = _names(y)
    asked = names if metrics is NAMES and y.dtype != bool else metrics
    found = named_metrics(asked, reserved=["split", "fold", "status", *axes])
    for name in (metric for metric in found.values() if isinstance(metric, str)):
        check_name("metric", name, names)
    return tuple(found.items())


def _labelled(task: Task, grid: Axes, leading: tuple[int, ...], cells: Cell) -> Result:
    sizes = zip(("split", "fold"), leading, strict=False)
    axes = {name: tuple(range(size)) for name, size in sizes} | grid
    shape = [len(labels) for labels in axes.values()]
    values = {name: cells.metrics[name].reshape(shape) for name, _ in task.metrics}
    scores = None if cells.scores is None else cells.scores.reshape(*shape, *cells.scores.shape[2:])
    info = {name: field.reshape(shape) for name, field in cells.info.items()}
    status = cells.status.reshape(shape)
    return Result(
        method=task.method, axes=axes, metrics=values, status=status, info=info, scores=scores
    )
