"""Methods side by side on a user's files, with a plain word on who wins."""

import numpy as np
import pandas as pd

from ucml_jax.study import _figures
from ucml_jax.study._experiment import Config, Experiment
from ucml_jax.study._protocol import Trial
from ucml_jax.study._ranks import show_ranks
from ucml_jax.study._registry import is_ours
from ucml_jax.study._statistics import LEVEL
from ucml_jax.study._summaries import (
    Labels,
    cells_of,
    contrasts,
    heading,
    mean_text,
    p_text,
    spread_over_splits,
    title_of,
)
from ucml_jax.study._tables import Table

# The time of an SVM's fit grows at least with the square of the rows.
SVC_MAX_ROWS = 20_000


def compare(config: Config, *, default_methods: bool = False) -> None:
    """Scores the methods on each file, and ranks them if there are several files."""
    experiment = Experiment("compare", config)
    is_large = any(len(trial.dataset.y) > SVC_MAX_ROWS for trial in experiment.trials)
    if is_large and default_methods and experiment.reference != "svc":
        reason = f"since it is very slow above {SVC_MAX_ROWS:,} rows. --methods can name it."
        experiment.leave_out("svc", reason)
    frame, metrics = experiment.evaluate(), experiment.metrics
    for trial in experiment.trials:
        name = trial.dataset.name
        cells = {label: cells_of(frame, name, each) for each, label in experiment.labels.items()}
        order = sorted(cells, key=lambda label: -cells[label][metrics[0]].fillna(-1).mean())
        rows = [[label, *(mean_text(cells[label][m]) for m in metrics)] for label in order]
        stem, header = experiment.stem("scores", name), ["Method", *map(title_of, metrics)]
        experiment.show(Table(stem, heading(trial), header, rows))
        panels = {title_of(m): {label: cells[label][m] for label in order} for m in metrics}
        experiment.draw(stem, _figures.strips(f"{name}: each split, and the mean", panels))
    experiment.show_tests(frame, metrics[:1])
    if len(experiment.trials) > 1:
        show_ranks(experiment, frame, metrics[0])
    verdicts = [verdict(frame, trial, experiment.labels, metrics[0]) for trial in experiment.trials]
    experiment.finish(frame, verdicts)


def verdict(frame: pd.DataFrame, trial: Trial, labels: Labels, metric: str) -> str:
    """Sets the best method against the best on the other side: ours, or the baselines."""
    name = trial.dataset.name
    means = spread_over_splits(frame[frame["dataset"] == name], ["method"], metric)["mean"]
    missing = ", ".join(labels[method] for method in means.index[means.isna()])
    caveat = f" Not counted, for failed or undefined cells: {missing}." if missing else ""
    order = list(means.dropna().sort_values(ascending=False, kind="stable").index)
    if len(order) < 2:
        return f"{name}: a comparison needs two methods with results.{caveat}"
    best = order[0]
    rival = next((method for method in order if is_ours(method) != is_ours(best)), order[1])
    if np.isclose(means[best], means[rival], rtol=0, atol=1e-9):
        tie = f"{labels[best]} and {labels[rival]} tie. {title_of(metric)} is {means[best]:.3f}."
        return f"{name}: {tie}{caveat}"
    reference, other = (rival, best) if is_ours(rival) and not is_ours(best) else (best, rival)
    p = contrasts(frame, trial, reference, metric)[other].p
    winner = labels[best] if is_ours(best) or not is_ours(rival) else f"a baseline, {labels[best]},"
    if np.isnan(p):
        strength = "There are too few splits to test the gap."
    elif p < LEVEL:
        strength = f"The gap is significant (p-value {p_text(p)})."
    else:
        strength = f"The gap could be chance (p-value {p_text(p)})."
    return (
        f"{name}: {winner} wins. {title_of(metric)} is {means[best]:.3f}, against "
        f"{means[rival]:.3f} for {labels[rival]}. {strength}{caveat}"
    )
