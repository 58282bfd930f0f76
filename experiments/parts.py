"""Measure what each part of AutoClassifier contributes.

It fits the whole blend, the trees alone and the kernel machines alone, and scores each member by
itself. It also scores other blends of the kernel machines: lower effort levels, the plain mean, the
single best member, and the blend without each scaling.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pandas as pd
from absl import app

import ucml_jax
from ucml_jax import InputError, estimators, study

_CONFIG = study.flags.define("parts", __doc__, without=study.flags.EVALUATE_FLAGS)


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    method, *more = study.load_methods(config)
    if more or not isinstance(method.method, estimators.AutoClassifier):
        raise InputError("--methods must be one of auto, auto_small and auto_large.")
    grid = method.grid_for(1, None)
    if any(len(values) > 1 for values in grid.values()):
        raise InputError("This experiment tunes nothing. Give each --grid parameter one value.")
    experiment = study.Experiment(config, study.load_trials(config), [method])
    setting = {name: value for name, (value,) in grid.items()} | {"pos_label": 1}
    calls = [functools.partial(score_blends, method.method, setting, t) for t in experiment.trials]
    results = pd.concat(study.running.gather(calls, config["scheduler"]), ignore_index=True)
    results = experiment.save_results(results)
    experiment.report.add_table(parts_table(results, experiment.metrics))
    experiment.finish(results)


def kernel_blends(fitted: list[str]) -> dict[str, tuple[list[str], str]]:
    """The members and the rule of each blend of the `fitted` kernel machines."""
    auto = ucml_jax.auto
    levels = {effort: list(auto.effort_members(effort)) for effort in auto.EFFORTS}
    levels = {effort: names for effort, names in levels.items() if set(names) < set(fitted)}
    found = {"kernels alone": (fitted, "weighted")}
    found |= {f"kernels of {effort} effort": (n, "weighted") for effort, n in levels.items()}
    found |= {"kernels' plain mean": (fitted, "mean"), "kernels' best member": (fitted, "best")}
    for part in (*auto.VIEWS, "linear", *(name for name in fitted if " " not in name)):
        if (rest := [name for name in fitted if part not in name.split()]) != fitted:
            found[f"kernels without {part}"] = rest, "weighted"
    return found


def score_blends(estimator: Any, setting: dict[str, Any], trial: study.Trial) -> pd.DataFrame:
    """Weighs each blend on the training rows' out-of-fold scores, and scores the test rows."""
    rows, y = [], trial.dataset.y
    for split, (train, test) in enumerate(zip(*trial.splits, strict=True)):
        x, totals = trial.rows(split, "raw"), {}
        model = study.running.estimator_for(estimator, trial, split).set_params(**setting)
        for name, families in ("all members", "all"), ("trees alone", "trees"):
            model.set_params(families=families).fit(x[train], y[train])
            totals[name] = model.decision_function(x[test])
        trees = model.member_scores(x[test])
        model.set_params(families="kernels").fit(x[train], y[train])
        kernels, held_out = model.member_scores(x[test]), model.held_out_member_scores_.dropna()
        for name, (members, rule) in kernel_blends(list(kernels)).items():
            # A constant score gets no weight, and keeping its column saves compiling.
            kept = held_out.to_numpy() * kernels.columns.isin(members)
            blend = ucml_jax.auto.fit_blend(kept, y[train][held_out.index] == 1, rule)
            totals[name] = kernels.to_numpy() @ blend.weights
        totals |= {f"only {name}": own.to_numpy() for name, own in trees.join(kernels).items()}
        for name, total in totals.items():
            place = {"dataset": trial.dataset.name, "method": name, "split": split}
            rows.append(place | study.running.measure(y[test], total, total >= 0))
    study.output.print_status(f"{trial.dataset.name}: {len(trial.numbers)} splits")
    return pd.DataFrame(rows).assign(params="{}", status="ok", failed=False, message="")


def parts_table(results: pd.DataFrame, metrics: list[str]) -> study.output.TextTable:
    """Each blend's means over the data sets, and its change from the first."""
    means = results.groupby(["method", "dataset"], sort=False)[metrics].mean()
    names, rows = list(results["method"].unique()), []
    for name in names:
        row = [name]
        for metric in metrics:
            change = means.loc[name, metric] - means.loc[names[0], metric]
            error = f" ± {change.sem():.3f}" if np.isfinite(change.sem()) else ""
            row.append(f"{means.loc[name, metric].mean():.3f}")
            row.append("" if name == names[0] else f"{change.mean():+.3f}{error}")
        rows.append(row)
    header = ["Blend", *(t for m in metrics for t in (study.output.metric_title(m), "Change"))]
    note = f"Changes are from {names[0]}, ± their standard error over the data sets."
    title = f"AutoClassifier's parts: means over {results['dataset'].nunique()} data sets"
    return study.output.TextTable("parts", title, header, rows, [note])


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
