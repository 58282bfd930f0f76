"""Figures 1 and 3 of the UCML paper: the training majority grows, and the test half stays."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ucml_jax._errors import InputError
from ucml_jax.splits import Splits
from ucml_jax.study import _figures, _summaries
from ucml_jax.study._experiment import Config, Experiment, tell
from ucml_jax.study._protocol import Trial
from ucml_jax.study._summaries import mean_text, title_of
from ucml_jax.study._tables import Table

_IN_FIGURE_1 = ("gsvm_ru", "eusboost", "jia")


def imbalance_ratio(config: Config) -> None:
    """Scores each method as the ratio of its training rows grows."""
    ratios = _checked(config["ratios"])
    experiment = Experiment("imbalance_ratio", config)
    frame = experiment.evaluate(
        [at for trial in experiment.trials for at in thinned(trial, ratios)]
    )
    frame["ticks"] = frame["ratio"].map("{}:1".format)
    for trial in experiment.trials:
        name = trial.dataset.name
        rows = frame[frame["dataset"] == name]
        for metric in experiment.metrics:
            experiment.show(_table(experiment, trial, rows, metric))
        # The rivals come first, so that each has one colour in both figures.
        methods = sorted(experiment.labels, key=lambda method: method not in _IN_FIGURE_1)
        _draw(experiment, trial, rows, methods, "ratio")
        if set(_IN_FIGURE_1) <= set(methods):
            _draw(experiment, trial, rows, methods[: len(_IN_FIGURE_1)], "ratio_rivals")
    experiment.finish(frame)


def thinned(trial: Trial, ratios: Sequence[int]) -> list[Trial]:
    """A trial per ratio that the data allows. Each one's training rows include the last one's."""
    name, rare, (train, test) = trial.dataset.name, trial.dataset.y.astype(bool), trial.splits
    minority, majority = (train & rare).sum(1), (train & ~rare).sum(1)
    highest = int((majority // minority.clip(min=1)).min())
    if min(ratios) > highest:
        raise InputError(f"{name} allows ratios up to {highest}:1. Give lower --ratios.")
    if max(ratios) > highest:
        tell(f"note: {name} allows ratios up to {highest}:1, so higher ones are left out.")
    turn = np.zeros(train.shape, int)  # The order in which majority rows join; minority rows are 0.
    for number, places, rows in zip(trial.numbers, turn, train & ~rare, strict=True):
        random = np.random.default_rng([trial.protocol.seed, 4, number])
        places[rows] = 1 + random.permutation(rows.sum())
    trials = []
    for ratio in (ratio for ratio in ratios if ratio <= highest):
        splits = Splits(train & (turn <= ratio * minority[:, None]), test)
        smaller = trial.protocol.trial_on(trial.dataset, splits, trial.scheme)
        trials.append(dataclasses.replace(smaller, tags={"ratio": ratio}))
    return trials


def _checked(ratios: Sequence[object]) -> list[int]:
    texts = [str(ratio).strip().removesuffix(":1") for ratio in ratios]
    if not texts or not all(text.isdecimal() and int(text) > 0 for text in texts):
        raise InputError(f"--ratios must be whole numbers from 1, such as 1,8,64, not {texts}.")
    return sorted(set(map(int, texts)))


def _table(experiment: Experiment, trial: Trial, frame: pd.DataFrame, metric: str) -> Table:
    ticks, reference = list(frame["ticks"].unique()), experiment.reference
    values = frame.pivot(index=["dataset", "method", "split"], columns="ticks", values=metric)
    values["change"] = values[ticks[-1]] - values[ticks[0]]
    values = values.reset_index()
    contrasts = _summaries.contrasts(values, trial, reference, "change")
    rows = []
    for method, label in experiment.labels.items():
        cells = values[values["method"] == method]
        p = _summaries.p_text(contrasts[method].p) if method in contrasts else ""
        rows.append([label, *(mean_text(cells[name]) for name in [*ticks, "change"]), p])
    return Table(
        experiment.stem("ratio", trial.dataset.name, metric),
        f"{title_of(metric)} by the ratio of the training rows, on {_summaries.heading(trial)}",
        ["Method", *ticks, "Change", "p (Holm)"],
        rows,
        [
            f"The test rows are the same at every ratio. The change is from {ticks[0]} to "
            f"{ticks[-1]}, and p tests it against that of {experiment.labels[reference]} with "
            "the corrected resampled t-test."
        ],
    )


def _draw(
    experiment: Experiment, trial: Trial, frame: pd.DataFrame, methods: Sequence[str], kind: str
) -> None:
    by_label = {experiment.labels[name]: frame[frame["method"] == name] for name in methods}
    panels = [
        _figures.Panel(
            title_of(metric),
            {k: _summaries.spread_over_splits(v, ["ticks"], metric) for k, v in by_label.items()},
        )
        for metric in experiment.metrics
    ]
    title = f"{trial.dataset.name}: mean ± deviation over {len(trial.numbers)} splits"
    figure = _figures.curves(title, "Imbalance ratio of the training rows", panels)
    experiment.draw(experiment.stem(kind, trial.dataset.name), figure)
