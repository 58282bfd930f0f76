"""Compare EMatMHKS with its relatives on images, series and tables, given few positives.

Each split keeps its test half, and trains on a sample of the other half. Settings are chosen inside
that sample. The first data set also shows the learned weights, and the effect of each setting.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import app, flags

import ucml_jax
from ucml_jax import InputError, data, study

_CONFIG = study.flags.define("matrix_patterns", __doc__, without=("rope", "time_stages"))
_DEFAULTS = _CONFIG.defaults
study.flags.define_list("positives", _DEFAULTS["positives"], "Numbers of positives to train on.")
flags.DEFINE_integer("negatives", _DEFAULTS["negatives"], "The most negatives to train on.")
flags.DEFINE_integer(
    "inspected_positives",
    _DEFAULTS["inspected_positives"],
    "Weights, overfitting and effects are shown at the number of positives nearest to this.",
)
study.flags.define_list("effects", _DEFAULTS["effects"], "The settings to map: k, shape, rank.")
study.flags.define_list("pooled", _DEFAULTS["pooled"], "The data sets or groups to average over.")

_FEWEST_ROWS = 3  # Of each class, for the inner folds.


def squarest_shapes(width: int, pattern_shape: tuple[int, int] | None) -> list[Any]:
    """The vector, the patterns' own shape and the squarest others."""
    shapes = list(ucml_jax.hokashyap.matrix_shapes(width))
    shapes.sort(key=lambda shape: (shape != pattern_shape, sum(shape)))
    return ["vector", *sorted(shapes[:3])]


_C = [0.001, 0.01, 0.1, 1, 10]
# Each effect's method, and the axes that go across and down its heat map.
_EFFECTS: dict[str, tuple[str, dict[str, Any]]] = {
    "k": ("ematmhks", {"c": _C, "k": [1, 3, 10, 20]}),
    "shape": ("ematmhks", {"c": _C, "shape": squarest_shapes}),
    "rank": ("smooth_matmhks", {"smoothness": [0, 0.15, 1.5, 15], "rank": [1, 2, 4]}),
}


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    counts = positive_counts(config)
    if unknown := set(config["effects"]) - _EFFECTS.keys():
        raise InputError(f"--effects takes {', '.join(_EFFECTS)}, not {', '.join(unknown)}.")
    methods = study.load_methods(config)
    if config["reference"] == _DEFAULTS["reference"] not in [each.name for each in methods]:
        config["reference"] = None
    experiment = study.Experiment(config, list(installed_trials(config)), methods)
    samples = [sampled(trial, counts, config["negatives"]) for trial in experiment.trials]
    results = evaluate(experiment, samples)

    for metric in experiment.metrics:
        experiment.report.add_table(means_table(results, metric))
    report_learning_curves(experiment, results)
    count = min(samples[0], key=lambda count: abs(count - config["inspected_positives"]))
    first = samples[0][count]
    alike = [own[count] for own in samples if count in own and own[count].width == first.width]
    report_models(experiment, alike, results[results["positives"] == count])
    for effect in config["effects"]:
        report_effect(experiment, first, effect, count)
    experiment.finish(results)


def positive_counts(config: dict[str, Any]) -> list[int]:
    """Reads `--positives`, and checks `--negatives`."""
    texts = [str(count).strip() for count in config["positives"]]
    if not texts or not all(text.isdecimal() and int(text) >= _FEWEST_ROWS for text in texts):
        raise InputError(f"--positives must be whole numbers from 3, such as 10,20, not {texts}.")
    counts = sorted(set(map(int, texts)))
    if config["negatives"] < counts[-1]:
        raise InputError(f"--negatives must be at least the most --positives, {counts[-1]}.")
    return counts


def installed_trials(config: dict[str, Any]) -> Iterator[study.Trial]:
    """The data sets that were asked for, or those of the default ones that are installed."""
    if config["dataset"] != _DEFAULTS["dataset"]:
        yield from study.load_trials(config)
        return
    for name in members(config["dataset"]):
        try:
            data.load(name)
        except InputError as error:
            study.output.print_status(f"note: {name} is left out. {error}")
        else:
            yield from study.load_trials(config | {"dataset": [name]})


def members(names: list[str]) -> list[str]:
    """The names, with each group's replaced by those of its data sets."""
    return [member for name in names for member in data.DATASET_GROUPS.get(name, [name])]


def sampled(trial: study.Trial, counts: list[int], negatives: int) -> dict[int, study.Trial]:
    """A trial for each number of positives, or for all that there are. Larger samples add rows."""
    rare = trial.dataset.y == 1
    train, test = trial.splits
    turn = np.zeros(train.shape, int)  # When each row joins the sample of its class.
    for number, places, rows in zip(trial.numbers, turn, train, strict=True):
        random = np.random.default_rng([trial.protocol.seed, 5, number])
        for side in (rows & rare, rows & ~rare):
            places[side] = random.permutation(side.sum())
    most = int((train & rare).sum(1).min())
    trials = {}
    for count in sorted({min(count, most) for count in counts}):
        kept = ucml_jax.splits.Splits(train & (turn < np.where(rare, count, negatives)), test)
        trials[count] = trial.protocol.trial_on(trial.dataset, kept, trial.scheme)
    return trials


def evaluate(experiment: study.Experiment, samples: list[dict[int, study.Trial]]) -> pd.DataFrame:
    """Runs all of a data set's samples as the splits of one trial, so that they share programs."""
    config = experiment.config
    stacked = []
    places = {}
    for trials in samples:
        first = next(iter(trials.values()))
        masks = ucml_jax.splits.Splits(
            *np.concatenate([each.splits for each in trials.values()], axis=1)
        )
        trial = first.protocol.trial_on(first.dataset, masks, first.scheme)
        stacked.append(dataclasses.replace(trial, gives_folds=first.gives_folds))
        places[first.dataset.name] = [(count, at) for count in trials for at in first.numbers]
    frame = study.evaluate(
        stacked,
        experiment.methods,
        store=Path(config["store"] or experiment.report.folder).expanduser(),
        progress=True,
        metrics=study.load_metrics(config["metrics"], multiclass=False),
        **{name: config[name] for name in ("fresh", "reuse", "workers", "timeout", "scheduler")},
    ).frame
    cells = zip(frame["dataset"], frame["split"], strict=True)
    frame[["positives", "split"]] = [places[name][at] for name, at in cells]
    return experiment.save_results(frame, ["positives"])


def means_table(results: pd.DataFrame, metric: str) -> study.output.TextTable:
    """A row per data set and number of positives, and a column per method."""
    methods = list(results["method"].unique())
    rows = []
    for (name, count), cells in results.groupby(["dataset", "positives"], sort=False):
        means = study.analysis.summary(cells, metric, "method")["mean"][methods]
        texts = ("undefined" if np.isnan(mean) else f"{mean:.3f}" for mean in means)
        rows.append([str(name), str(count), *texts])
    title = f"{study.output.metric_title(metric)} on the test rows: means over the splits"
    return study.output.TextTable(metric, title, ["Data set", "Positives", *methods], rows, [])


def report_learning_curves(experiment: study.Experiment, results: pd.DataFrame) -> None:
    """Draws the pooled data sets together, with a table of leads, and each other one alone."""
    metrics = experiment.metrics
    is_pooled = results["dataset"].isin(members(experiment.config["pooled"]))
    curves = {str(name): cells for name, cells in results[~is_pooled].groupby("dataset")}
    names = results["dataset"][is_pooled].unique()
    shared = results[is_pooled].groupby("positives")["dataset"].transform("nunique") == len(names)
    pooled = results[is_pooled][shared]
    if len(pooled):
        by_split = pooled.groupby(["method", "positives", "split"], sort=False)[metrics]
        curves["pooled"] = by_split.agg(lambda values: values.mean(skipna=False)).reset_index()
        experiment.report.add_table(lead_table(pooled, metrics[0], experiment.reference))
    for name, cells in curves.items():
        if cells["positives"].nunique() > 1:
            subject = f"The mean of {', '.join(names)}" if name == "pooled" else name
            title = f"{subject}: mean ± deviation over {cells['split'].nunique()} splits"
            figure = study.output.curves(cells, "positives", metrics, title, "Training positives")
            experiment.report.add_figure(f"learning_{name}", figure)


def lead_table(results: pd.DataFrame, metric: str, reference: str) -> study.output.TextTable:
    """Each method's difference from the reference, over the data sets."""
    summary = study.analysis.summary(results, metric, ["method", "positives", "dataset"])
    means = summary["mean"].sort_index()
    counts = sorted(results["positives"].unique())
    rows = []
    for method in results["method"].unique():
        row = [method]
        for count in counts:
            own = means[method, count]
            lead = own - means[reference, count]
            text = f"{own.mean(skipna=False):.3f}"
            if method != reference:
                error = f" ± {lead.sem():.3f}" if len(lead) > 1 else ""
                text += f" ({lead.mean(skipna=False):+.3f}{error}, {(lead > 0).sum()})"
            row.append(text)
        rows.append(row)
    title = f"{study.output.metric_title(metric)} on {', '.join(results['dataset'].unique())}"
    note = (
        f"In brackets: the difference from {reference} ± its standard error over the data sets, "
        "and the number of them on which it is above zero."
    )
    header = ["Method", *(f"{count} positives" for count in counts)]
    return study.output.TextTable("leads", title, header, rows, [note])


def refitted(method: study.Contender, trial: study.Trial, cell: Any) -> tuple[Any, float]:
    """Fits a cell's chosen setting again. Gives the model, and its ranking of its own rows."""
    import jax  # Not at the top, so that --help is quick.

    dataset = trial.dataset
    train = trial.splits.train[cell.split]
    x = (dataset.patterns if dataset.pattern_shape else trial.encoded(cell.split))[train]
    y = dataset.y[train]
    chosen = {n: value for n, value in json.loads(cell.params).items() if n in method.parameters}
    record = method.method.with_params(**chosen)
    model, _ = record.train(jax.random.key(0), ucml_jax.training_set(x, y))
    scores = np.asarray(jax.jit(record.score)(model, x))
    return model.model, study.running.measure(y, scores, scores >= 0)["average_precision"]


def report_models(
    experiment: study.Experiment, trials: list[study.Trial], results: pd.DataFrame
) -> None:
    """Tabulates the Ho-Kashyap machines' size and overfitting, and draws the first split's."""
    by_name = {trial.dataset.name: trial for trial in trials}
    usable = results[results["dataset"].isin(by_name) & ~results["failed"]]
    first = trials[0].dataset
    rows = []
    pictures = {}
    for method in experiment.methods:
        cells = usable[usable["name"] == method.name]
        if method.parameters.keys() != ucml_jax.hokashyap.method().params.keys() or cells.empty:
            continue
        fits = [refitted(method, by_name[cell.dataset], cell) for cell in cells.itertuples()]
        machine = fits[0][0]
        training = np.array([precision for _, precision in fits])
        test = cells["average_precision"].to_numpy()
        size = machine.u.size * (len(machine.u) > 1) + machine.v.size + 1
        label = experiment.labels[method.name]
        rows.append(
            [label, str(size), *(f"{v.mean():.3f}" for v in (training, test, training - test))]
        )
        if first.pattern_shape and cells["dataset"].iloc[0] == first.name:
            stacked = np.asarray(machine.weights).ravel("F")[: trials[0].width]
            pictures[label] = stacked.reshape(first.pattern_shape, order="F")
    count = results["positives"].iloc[0]
    title = f"Size and overfitting at {count} positives: means over {', '.join(by_name)}"
    header = ["Method", "Weights", "Average precision in training", "On the test rows", "Gap"]
    if rows:
        experiment.report.add_table(study.output.TextTable("overfitting", title, header, rows, []))
    if pictures:
        title = f"{first.name}: the weights learned from {count} positives. Red speaks for them"
        experiment.report.add_figure(f"weights_{first.name}", study.output.images(pictures, title))


def report_effect(experiment: study.Experiment, trial: study.Trial, name: str, count: int) -> None:
    """Draws the test rows' scores over a grid of two settings, of which none is chosen."""
    method_name, grid = _EFFECTS[name]
    (method,) = study.contenders([method_name])
    method = dataclasses.replace(method, grid=grid | {"solver": ["newton"]})
    metric = "average_precision"
    study.output.print_status(f"{trial.dataset.name}, {method.name}: sweeping {name}")
    frame = study.running.evaluate_grid(trial, method, metric).frame
    title = f"{method.label} on {trial.dataset.name}, {count} positives: {trial.description}"
    across, down = grid
    figure = study.output.heat_map(frame, across, down, metric, title)
    experiment.report.add_figure(f"effect_{name}", figure)


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
