"""What each part of `AutoClassifier` contributes: many blends from one set of fits."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax._errors import InputError
from ucml_jax.auto._members import LEVELS, VIEWS
from ucml_jax.estimators import AutoClassifier
from ucml_jax.estimators._auto import padded_blend
from ucml_jax.study._contender import Contender
from ucml_jax.study._estimators import follow_groups_and_time, for_split
from ucml_jax.study._experiment import Config, Experiment, tell
from ucml_jax.study._protocol import Trial
from ucml_jax.study._results import measure
from ucml_jax.study._summaries import title_of
from ucml_jax.study._tables import Table

# A variant's members, and its way of blending them.
Variant = tuple[list[str], str]


def parts(config: Config) -> None:
    """Scores each variant of the blend on the same splits."""
    experiment = Experiment("parts", config)
    contender, *more = experiment.contenders
    if more or not isinstance(contender.method, AutoClassifier):
        raise InputError("--methods must be one of auto, auto_small and auto_large.")
    if any(len(values) > 1 for values in contender._grid_for(1, None).values()):
        raise InputError("This experiment tunes nothing. Give each --grid parameter one value.")
    calls = [functools.partial(_measure_trial, contender, trial) for trial in experiment.trials]
    frame = pd.concat(experiment.gather(calls), ignore_index=True)
    experiment.save_results(frame, [])
    experiment.show(_table(frame, experiment.metrics))
    experiment.finish(frame)


def variants(fitted: list[str]) -> dict[str, Variant]:
    """The blends to compare, as far as the `fitted` members allow. The first is the reference."""
    levels = {
        effort: [machine.name for machine in level.machines] + list(level.others)
        for effort, level in LEVELS.items()
    }
    levels = {effort: names for effort, names in levels.items() if set(names) <= set(fitted)}
    main = "default" if "default" in levels else "small"
    base = levels[main]
    found = {f"{main} effort": (base, "weighted")}
    found |= {f"{effort} effort": (names, "weighted") for effort, names in levels.items()}
    found |= {"plain mean": (base, "mean"), "best member": (base, "best")}
    for part in (*VIEWS, "linear"):
        if (rest := [name for name in base if part not in name.split()]) != base:
            found[f"without {part}"] = rest, "weighted"
    for other in LEVELS["large"].others if "large" in levels else ():
        found[f"with {other}"] = [*base, other], "weighted"
    return found | {f"only {name}": ([name], "mean") for name in fitted}


def _measure_trial(contender: Contender, trial: Trial) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    setting = {name: values[0] for name, values in contender._grid_for(1, None).items()}
    for position, (train, test) in enumerate(zip(*trial.splits, strict=True)):
        x, y, number = trial.encoded(position), trial.dataset.y, trial.numbers[position]
        split = trial._part([position])
        model = for_split(contender.method, split).set_params(**setting, pos_label=1)
        follow_groups_and_time(model, split)
        scores = model.fit(x[train], y[train]).member_scores(x[test])
        trained = model._trained
        held_out, labels = trained.heads[0].sign * trained.members[0], trained.validation.codes == 1
        for name, (members, blend) in variants(list(scores)).items():
            # A constant score gets no weight, and keeping its column saves compiling.
            weights = padded_blend(held_out * scores.columns.isin(members), labels, blend).weights
            total = scores.to_numpy() @ weights
            place = {"dataset": trial.dataset.name, "method": name, "split": number}
            rows.append(place | measure(y[test], total, total >= 0))
    tell(f"{trial.dataset.name}: {len(trial.numbers)} splits")
    return pd.DataFrame(rows).assign(params="{}", status="ok", failed=False, message="")


def _table(frame: pd.DataFrame, metrics: list[str]) -> Table:
    means = frame.groupby(["method", "dataset"], sort=False)[metrics].mean()
    names, rows = list(frame["method"].unique()), []
    for name in names:
        row = [name]
        for metric in metrics:
            change = means.loc[name, metric] - means.loc[names[0], metric]
            error = f" ± {change.sem():.3f}" if np.isfinite(change.sem()) else ""
            row.append(f"{means.loc[name, metric].mean():.3f}")
            row.append("" if name == names[0] else f"{change.mean():+.3f}{error}")
        rows.append(row)
    header = ["Blend", *(text for metric in metrics for text in (title_of(metric), "Change"))]
    note = f"Changes are from the {names[0]}, ± their standard error over the data sets."
    title = f"AutoClassifier's parts: means over {frame['dataset'].nunique()} data sets"
    return Table("parts", title, header, rows, [note])
