"""A sweep over settings, and nested selection among them."""

from collections.abc import Iterable
from typing import Literal

import jax
import numpy as np
from numpy.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.method import Method
from ucml_jax._core.metric_names import Metric, Metrics
from ucml_jax._core.status import Status
from ucml_jax.metrics import NAMES
from ucml_jax.splits import Splits
from ucml_jax.sweep._results import Result, Selection, best_index, cause
from ucml_jax.sweep._runner import Runner
from ucml_jax.sweep._settings import GridOrList, checked_settings


def run(
    method: Method,
    key: jax.Array,
    x: ArrayLike,
    y: ArrayLike,
    splits: Splits,
    grid: GridOrList | None = None,
    *,
    metrics: Metrics = NAMES,
    seeds: int | Iterable[int] | None = None,
    keep_scores: bool = False,
    weight: ArrayLike | None = None,
    x_per_split: bool = False,
    bucket: bool | Literal["coarse", "auto"] = False,
    chunk_size: int | None = None,
    memory_budget: int | None = None,
) -> Result:
    """Fits every setting of a grid or a list on each training part, and scores the test part.

    Splits are shared out over the local devices. A fit that fails gets its status and NaN, and
    leaves the others as they are.

    Args:
        method: The method. Parameters outside the grid keep its defaults.
        key: Split i trains with `fold_in(fold_in(key, i), 0)`; its fold f has f + 1 for the 0.
        x: Rows [n, dim] or patterns [n, p, q].
        y: Labels [n]: 1 for the minority, else 0; or several classes, numbered from 0.
        splits: Masks [split, n] or [split, fold, n].
        grid: Values by parameter name. Every combination is fitted. Or a list of settings, such as
            those of `draw`, which gives one axis.
        metrics: Names from `metrics.NAMES`, `MULTICLASS_NAMES` or `FURTHER_NAMES`, or
            `{"name": f}`, where `f(y, scores, mask)` returns one number under `jit`. By default,
            all of the first two lists that suit `y`.
        seeds: Repeat every fit for this many seeds, or for these, along the axis `seed`. Seed s
            gives the results of the key `fold_in(key, s)`.
        keep_scores: Also return every test row's score.
        weight: Sample weights [n] for training, where the method takes them.
        x_per_split: `x` has a leading split axis, as when each split is encoded on its own.
        bucket: Pad to one of a few sizes, so that similar data reuses the compiled program.
            `"coarse"` pads small tables of two classes much further, and leaves others as they are.
            That suits a method whose fits cost far less than compiling. `"auto"` does so, and pads
            the columns too, only for up to 8,192 fits of a method whose `pad_columns` allows it.
        chunk_size: The most fits to run side by side; by default, what suits the device.
        memory_budget: Bytes of working memory per device, which limits the chunks. The default is
            1 GiB in all on a CPU and half of a GPU's memory. One fit always runs.

    Returns:
        Each metric and status over the splits and the grid's axes.
    """
    settings = checked_settings(method, grid)
    runner = Runner(method, key, settings, y, seeds, chunk_size, memory_budget)
    wanted = runner.checked_metrics(metrics)
    data, [layout] = runner.lay_out(x, weight, [splits], x_per_split, bucket)
    return runner.labelled(runner.sweep(data, layout, wanted, keep_scores), layout, wanted)


def select(
    method: Method,
    key: jax.Array,
    x: ArrayLike,
    y: ArrayLike,
    splits: Splits,
    folds: Splits,
    grid: GridOrList,
    *,
    criterion: Metric = "balanced_f1",
    metrics: Metrics = NAMES,
    seeds: int | Iterable[int] | None = None,
    keep_held_out: bool = False,
    weight: ArrayLike | None = None,
    x_per_split: bool = False,
    bucket: bool | Literal["coarse", "auto"] = False,
    chunk_size: int | None = None,
    memory_budget: int | None = None,
) -> Selection:
    """Nested cross-validation: picks a setting inside each training part, refits it and tests it.

    The best mean `criterion` over the folds wins, and a tie goes to the setting nearest the
    method's defaults. Means are over the folds that ran, and a setting that failed in more folds
    than another, or collapsed, loses to it.

    Args:
        method: The method. Parameters outside the grid keep its defaults.
        key: The random key, used as in `run`.
        x: Rows [n, dim] or patterns [n, p, q].
        y: Labels [n]: 1 for the minority, else 0; or several classes, numbered from 0.
        splits: Masks [split, n].
        folds: Masks [split, fold, n] inside the training parts, from `splits.folds(within=...)`.
        grid: The values to choose from, by parameter name; or a list of settings, as from `draw`.
        criterion: The metric to choose by: a built-in name, one from `metrics`, or a function.
            The highest value wins, unless `metrics.lower_is_better` says otherwise. Among several
            classes `f1` stands for `macro_f1`, and so on.
        metrics: What to compute on the test parts, as in `run`.
        seeds: As in `run`. A split's setting is chosen on the mean over folds and seeds, and then
            refitted with each seed.
        keep_held_out: Also return each training row's score from the fold that held it out, at the
            chosen setting, as a threshold or a calibration needs. It costs no further fit.
        weight: As in `run`.
        x_per_split: As in `run`.
        bucket: As in `run`. Under coarse padding, the final fits of up to 128 settings run the
            folds' compiled program.
        chunk_size: As in `run`.
        memory_budget: As in `run`.

    Returns:
        Each split's chosen setting, test metrics and scores, and the folds' results.
    """
    settings = checked_settings(method, grid)
    runner = Runner(method, key, settings, y, seeds, chunk_size, memory_budget)
    wanted = runner.checked_metrics(metrics)
    judge = runner.checked_criterion(criterion, wanted)
    data, [outer, inner] = runner.lay_out(x, weight, [splits, folds], x_per_split, bucket)
    if np.ndim(splits.train) != 2 or np.shape(folds.train)[:-2] != (len(splits.train),):
        raise InputError("select needs splits [split, n] and their folds [split, fold, n].")
    if ((folds.train | folds.test) & ~splits.train[:, None]).any():
        raise InputError("A fold has rows outside its split's training part, which would leak.")

    found = runner.sweep(data, inner, judge, keep_scores=keep_held_out)
    validation = runner.labelled(found._replace(scores=None), inner, judge)
    [name] = judge
    chosen = [best_index(validation, name, split) for split in range(len(splits.train))]
    held_out = None
    if keep_held_out:
        held_out = np.fmax.reduce(runner.at_chosen(found, inner, chosen).scores, axis=1)
    final = runner.refit(data, outer, wanted, chosen)

    status = final.status.copy()
    messages = []
    for split, index in enumerate(chosen):
        problem = _validation_problem(validation, name, split, index)
        codes = [Status(code) for code in np.unique(status[split]) if code]
        advice = [code.advice for code in codes if code.advice not in problem]
        messages.append(" ".join(filter(None, [*advice, problem])))
        if problem:
            has_failed = status[split] >= Status.NON_FINITE
            status[split] = np.where(has_failed, status[split], Status.FOLDS_FAILED)
    return Selection(
        params=[settings.at(index) for index in chosen],
        metrics={name: final.metrics[name] for name in wanted},
        status=status,
        messages=messages,
        scores=final.scores,
        validation=validation,
        held_out=held_out,
    )


def _validation_problem(validation: Result, criterion: str, split: int, index: int) -> str:
    """What kept a split's chosen setting from being judged on all its folds, if anything."""
    leading = [
        name for name in ("fold", "seed") if name in validation.axes.keys() - validation.grid
    ]
    fits = np.prod([len(validation.axes[name]) for name in leading])
    status = validation.status[split].reshape(fits, -1)[:, index]
    values = validation.metrics[criterion][split].reshape(fits, -1)[:, index]
    if np.isnan(values).all():
        return f"No inner fold could be scored, so nothing was tuned. {cause(status)}"
    if failures := np.count_nonzero(status >= Status.NON_FINITE):
        return (
            f"{failures} of the {fits} inner fits of the chosen setting failed, so it was chosen "
            f"on the others. {cause(status)}"
        )
    return ""
