"""Scoring a JAX method on every setting of its grid, without choosing among them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from ucml_jax import sweep
from ucml_jax._base.errors import InputError
from ucml_jax._core.method import checked_axes
from ucml_jax._core.metric_names import Metric, Metrics, macro_form
from ucml_jax._core.status import Status
from ucml_jax.study.methods import Contender
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import batches, by_width, flag_text, setting_text
from ucml_jax.study.running._results import built_in_metrics, error_metrics, further_metrics


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class GridResults:
    """The outcome of `evaluate_grid`.

    Attributes:
        trial: The data set and its splits.
        frame: A row per split and setting, with the columns of `Results.frame` but no timings, and
            one for each parameter, which is written as `--grid` takes it.
        axes: The parameters that have several values, the longest first.
        best: The setting with the best mean on the test rows, written in the same way. Its figures
            are optimistic. If nothing could be scored, it is the first.
    """

    trial: Trial
    frame: pd.DataFrame
    axes: list[str]
    best: dict[str, str]

    def at_best(self, free: Sequence[str] = ()) -> pd.DataFrame:
        """Selects the best setting's cells.

        Args:
            free: Parameters that may take any value.

        Returns:
            Those rows of `frame`.
        """
        fixed = {name: value for name, value in self.best.items() if name not in free}
        return self.frame[(self.frame[list(fixed)] == list(fixed.values())).all(axis=1)]


def evaluate_grid(
    trial: Trial, contender: Contender, metric: str = "balanced_f1", metrics: Metrics = ()
) -> GridResults:
    """Fits every setting of a JAX method's grid on each training part, and scores the test part.

    Args:
        trial: From `Protocol.trial`.
        contender: A JAX method with a grid.
        metric: What the best setting is best by.
        metrics: Further columns, as for `evaluate`.

    Returns:
        Every setting's metrics on every split. Nothing is stored.
    """
    if not contender.is_record:
        raise InputError(
            f"{contender.name} is a scikit-learn estimator, and a sweep needs a JAX method "
            "record. To tune it over a grid, give --grid to ucml reproduce or ucml compare."
        )
    if not contender.grid:
        raise InputError(
            f"{contender.name} has no grid. Give --grid=PARAMETER=VALUE,... with one of: "
            f"{', '.join(contender.parameters)}."
        )
    given = contender.grid_for(trial.width, trial.dataset.pattern_shape)
    grid = {n: list(dict.fromkeys(v)) for n, v in checked_axes(contender.method, given).items()}
    wanted = {name: name for name in built_in_metrics(trial)} | further_metrics(metrics, trial)
    metric = macro_form(metric, wanted)
    result = _sweep(trial, contender, grid, wanted)
    rows = []
    for record, status in zip(result.records(), map(Status, result.status.ravel()), strict=True):
        setting = {name: record[name] for name in grid}
        place = {"dataset": trial.dataset.name, "method": contender.name}
        outcome = {"failed": status.failed, "message": status.advice}
        written = _as_flags(setting) | {"params": setting_text(setting)}
        rows.append(place | record | outcome | written)
    frame = pd.DataFrame(rows)
    frame.attrs["lower_is_better"] = error_metrics(metrics)
    axes = sorted((name for name in grid if len(grid[name]) > 1), key=lambda n: -len(grid[n]))
    unscored = np.isnan(result.metrics[metric]).all()
    best = {name: values[0] for name, values in grid.items()} if unscored else result.best(metric)
    return GridResults(trial=trial, frame=frame, axes=axes, best=_as_flags(best))


def _sweep(
    trial: Trial, contender: Contender, grid: dict[str, list[Any]], wanted: dict[str, Metric]
) -> sweep.Result:
    """One result for all splits, from a sweep for each batch and width."""
    key = jax.random.key(trial.protocol.seed)
    parts = []
    numbers: list[int] = []
    for batch in batches(contender, trial):
        for at, x in by_width(contender.method, batch):
            part = batch.subset(at)
            arguments = contender.method, key, x, trial.dataset.y, part.splits, grid
            parts.append(sweep.run(*arguments, metrics=wanted, x_per_split=True))
            numbers += part.numbers
    order = [numbers.index(number) for number in trial.numbers]
    metrics = {n: np.concatenate([p.metrics[n] for p in parts])[order] for n in parts[0].metrics}
    status = np.concatenate([part.status for part in parts])[order]
    axes = parts[0].axes | {"split": trial.numbers}
    return dataclasses.replace(parts[0], axes=axes, metrics=metrics, status=status, info={})


def _as_flags(setting: dict[str, Any]) -> dict[str, str]:
    return {name: flag_text(value) for name, value in setting.items()}
