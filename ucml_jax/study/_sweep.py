"""A method over a whole grid of its parameters, and Figure 4 of the UCML paper."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ucml_jax import sweep as sweeps
from ucml_jax._errors import InputError
from ucml_jax._status import Status
from ucml_jax.study import _figures
from ucml_jax.study._cells import setting_text
from ucml_jax.study._contender import Contender
from ucml_jax.study._experiment import Config, Experiment, tell
from ucml_jax.study._protocol import Trial
from ucml_jax.study._records import seed_key
from ucml_jax.study._summaries import heading, mean_text, spread_over_splits, title_of
from ucml_jax.study._tables import Table

_SIGMA = "sigma2_scale"
_MAX_ROWS = 60


class _Swept(NamedTuple):
    """One method's grid on one data set. `frame` has a row per split and setting."""

    trial: Trial
    method: str
    axes: list[str]  # Those with several values, the longest first.
    frame: pd.DataFrame
    best: dict[str, Any]


def sweep(config: Config) -> None:
    """Scores each method on every setting of its grid, and reports the best."""
    experiment = Experiment("sweep", config)
    grids, frame = _sweep_all(experiment)
    best = []
    for swept in grids:
        name = experiment.stem("sweep", swept.trial.dataset.name, swept.method)
        experiment.show(_grid_table(experiment, swept, name))
        if swept.axes:
            experiment.draw(name, _figure(experiment, swept))
        cells = swept.frame[swept.frame["params"] == setting_text(swept.best)]
        setting = ", ".join(f"{name}={_shown(value)}" for name, value in swept.best.items())
        if cells[experiment.metrics[0]].isna().all():
            setting = "none could be scored"
        figures = (mean_text(cells[metric]) for metric in experiment.metrics)
        best.append([swept.trial.dataset.name, experiment.labels[swept.method], setting, *figures])
    titles = list(map(title_of, experiment.metrics))
    note = (
        "These figures are optimistic, since the setting was picked on the test rows. "
        "For fair ones, ucml reproduce picks it inside each training part."
    )
    header = ["Data set", "Method", "Setting", *titles]
    experiment.show(Table("best", f"{titles[0]}: the best setting", header, best, [note]))
    experiment.finish(frame)


def sigma(config: Config) -> None:
    """Scores UCML at each σ², as in the paper's Figure 4."""
    experiment = Experiment("sigma", config)
    for contender in experiment.contenders:
        axes = [name for name, v in contender.grid.items() if callable(v) or len(v) > 1]
        if axes != [_SIGMA]:
            raise InputError(
                f"sigma varies {_SIGMA} alone, but {contender.name} varies "
                f"{', '.join(axes) or 'nothing'}. Use ucml sweep for that."
            )
    grids, frame = _sweep_all(experiment)
    for swept in grids:
        name = experiment.stem("sigma", swept.trial.dataset.name, swept.method)
        experiment.show(_grid_table(experiment, swept, name))
        experiment.draw(name, _figure(experiment, swept, "σ² / σ₀²"))
    rows = []
    for swept, metric in itertools.product(grids, experiment.metrics):
        curve = spread_over_splits(swept.frame, [_SIGMA], metric)
        figures = np.ptp(curve["mean"].to_numpy()), curve["std"].mean(skipna=False)
        place = swept.trial.dataset.name, experiment.labels[swept.method], title_of(metric)
        rows.append([*place, *("undefined" if np.isnan(f) else f"{f:.4f}" for f in figures)])
    header = ["Data set", "Method", "Metric", "Range over σ²", "Deviation over splits"]
    note = "The range is the highest mean minus the lowest. The deviation is averaged over σ²."
    experiment.show(Table("stability", "How much σ² matters", header, rows, [note]))
    experiment.finish(frame)


def _sweep_all(experiment: Experiment) -> tuple[list[_Swept], pd.DataFrame]:
    for contender in experiment.contenders:
        if not contender.is_record:
            raise InputError(
                f"{contender.name} is a scikit-learn estimator, and a sweep needs a JAX method "
                "record. To tune it over a grid, give --grid to ucml reproduce or ucml compare."
            )
        if not contender.grid:
            raise InputError(
                f"{contender.name} has no grid. Give --grid=PARAMETER=VALUE,... with one of: "
                f"{', '.join(contender._parameters)}."
            )
    grids = experiment.gather(
        functools.partial(_sweep_one, trial, contender, experiment.metrics[0])
        for trial, contender in itertools.product(experiment.trials, experiment.contenders)
    )
    frame = pd.concat([swept.frame for swept in grids], ignore_index=True)
    experiment.save_results(frame, [name for swept in grids for name in swept.best])
    return grids, frame


def _sweep_one(trial: Trial, contender: Contender, metric: str) -> _Swept:
    tell(f"{trial.dataset.name}, {contender.name}: sweeping {len(trial.numbers)} splits")
    batches, key = trial._by_width(), seed_key(trial.protocol.seed)
    grid = contender._grid_for(max(x.shape[-1] for _, x in batches), trial.dataset.pattern_shape)
    grid = {name: list(dict.fromkeys(values)) for name, values in grid.items()}
    y, method = trial.dataset.y, contender.method
    parts = [
        sweeps.run(method, key, x, y, trial._part(positions).splits, grid, x_per_split=True)
        for positions, x in batches
    ]
    order = np.argsort(np.concatenate([positions for positions, _ in batches]))

    def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays)[order]

    result = dataclasses.replace(
        parts[0],
        axes=parts[0].axes | {"split": trial.numbers},
        metrics={name: joined([part.metrics[name] for part in parts]) for name in parts[0].metrics},
        status=joined([part.status for part in parts]),
        info={},
    )
    rows = []
    for record, status in zip(result.records(), map(Status, result.status.ravel()), strict=True):
        setting = {name: record[name] for name in grid}
        place = {"dataset": trial.dataset.name, "method": contender.name}
        outcome = {"failed": status.failed, "message": status.advice}
        shown = {name: _shown(value) for name, value in setting.items()}
        rows.append(place | record | outcome | shown | {"params": setting_text(setting)})
    axes = sorted((name for name in grid if len(grid[name]) > 1), key=lambda n: -len(grid[n]))
    # With nothing scored, the first setting stands in, so that the failures are still reported.
    unscored = np.isnan(result.metrics[metric]).all()
    best = {name: values[0] for name, values in grid.items()} if unscored else result.best(metric)
    return _Swept(trial, contender.name, axes, pd.DataFrame(rows), best)


def _grid_table(experiment: Experiment, swept: _Swept, name: str) -> Table:
    settings = [cells for _, cells in swept.frame.groupby("params", sort=False)]
    notes = []
    if len(settings) > _MAX_ROWS:
        notes = [f"The best {_MAX_ROWS} of {len(settings):,} settings. results.csv has them all."]
        settings.sort(key=lambda cells: -cells[experiment.metrics[0]].fillna(-1).mean())
    rows = [
        [*cells[list(swept.best)].iloc[0], *(mean_text(cells[m]) for m in experiment.metrics)]
        for cells in settings[:_MAX_ROWS]
    ]
    title = f"{experiment.labels[swept.method]} on {heading(swept.trial)}"
    return Table(name, title, [*swept.best, *map(title_of, experiment.metrics)], rows, notes)


def _figure(experiment: Experiment, swept: _Swept, x_label: str | None = None) -> Any:
    """Curves over one axis, or a heat map of the two longest with the rest at their best."""
    label, frame = experiment.labels[swept.method], swept.frame
    title = f"{label} on {swept.trial.dataset.name}"
    for name in swept.axes[2:]:
        frame = frame[frame[name] == _shown(swept.best[name])]
        title += f", {name}={_shown(swept.best[name])}"
    title += f": mean ± deviation over {len(swept.trial.numbers)} splits"
    if len(swept.axes) == 1:
        panels = [
            _figures.Panel(title_of(name), {label: spread_over_splits(frame, swept.axes, name)})
            for name in experiment.metrics
        ]
        return _figures.curves(title, x_label or swept.axes[0], panels)
    (across, down), metric = swept.axes[:2], experiment.metrics[0]
    cells = spread_over_splits(frame, [down, across], metric)
    mean, spread = (
        cells[name].unstack().loc[frame[down].unique(), frame[across].unique()]
        for name in ("mean", "std")
    )
    return _figures.heat_map(title, title_of(metric), mean, spread)


def _shown(value: Any) -> str:
    """A value as `--grid` takes it."""
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
