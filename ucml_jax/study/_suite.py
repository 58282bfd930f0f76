"""Any methods over many data sets."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ucml_jax.study._experiment import Config, Experiment
from ucml_jax.study._ranks import show_ranks
from ucml_jax.study._results import CALIBRATED_METRICS
from ucml_jax.study._summaries import cells_of, mean_text, spread_over_splits, title_of
from ucml_jax.study._tables import Table

Families = Mapping[str, Sequence[str]]


def suite(config: Config) -> None:
    """Ranks the methods over the data sets."""
    experiment = Experiment("suite", config)
    frame = experiment.evaluate()
    for metric in experiment.metrics:
        table = _means_table(experiment, frame, metric)
        if metric == experiment.metrics[0]:
            experiment.show(table)
        else:
            table.save(experiment.folder / "tables")
    for metric in experiment.metrics:
        show_ranks(experiment, frame, metric)
        means = _means(frame, metric)[list(experiment.labels)].dropna()
        if min(means.shape) > 1:
            experiment.show(_losses_table(experiment, means, metric))
            if by_family := _families_table(experiment, means, metric, config["families"]):
                experiment.show(by_family)
    if experiment.protocol.calibrate:
        experiment.show(_calibrated_table(experiment, frame))
    experiment.finish(frame)


def _means(frame: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Means [data set, method], NaN where a cell failed, rounded so that equal figures tie."""
    return spread_over_splits(frame, ["dataset", "method"], metric)["mean"].unstack().round(9)


def _means_table(experiment: Experiment, frame: pd.DataFrame, metric: str) -> Table:
    rows = []
    for name in frame["dataset"].unique():
        values = (cells_of(frame, name, method)[metric] for method in experiment.labels)
        rows.append([name, *(mean_text(each, deviation=False) for each in values)])
    title = f"{title_of(metric)}: means over splits"
    return Table(f"means_{metric}", title, ["Data set", *experiment.labels.values()], rows)


def _losses_table(experiment: Experiment, means: pd.DataFrame, metric: str) -> Table:
    own, label = means[experiment.reference], experiment.labels[experiment.reference]
    others = means.drop(columns=experiment.reference)
    best, winner = others.max(axis=1), others.idxmax(axis=1)
    gap = (own - best).sort_values(kind="stable")
    rows = [
        [name, f"{own[name]:.3f}", f"{best[name]:.3f}", experiment.labels[winner[name]]]
        for name in gap.index[gap < 0]
    ]
    title = f"{title_of(metric)}: where {label} loses, on {len(rows)} of {len(means)} data sets"
    note = f"The best other method for each data set, picked in hindsight, has {best.mean():.3f}."
    return Table(f"losses_{metric}", title, ["Data set", label, "Best", "Method"], rows, [note])


def _families_table(
    experiment: Experiment, means: pd.DataFrame, metric: str, families: Families
) -> Table | None:
    def family_of(name: str) -> str:
        return next((f for f, starts in families.items() if name.startswith(tuple(starts))), "")

    family = means.index.map(family_of)
    if family.nunique() < 2:
        return None
    ranks = means.rank(axis=1, ascending=False)
    named = [name for name in (*families, "") if name in family]
    columns = {f"{f or 'other'} ({(family == f).sum()})": ranks[family == f].mean() for f in named}
    columns["Sources alike"] = ranks.groupby(family.where(family != "", means.index)).mean().mean()
    table = pd.DataFrame(columns).sort_values("Sources alike", kind="stable")
    rows = [[experiment.labels[name], *(f"{r:.1f}" for r in row)] for name, row in table.iterrows()]
    note = "The last column counts each family once, and each other data set once."
    title = f"{title_of(metric)}: mean ranks by family of data sets"
    return Table(f"families_{metric}", title, ["Method", *table], rows, [note])


def _calibrated_table(experiment: Experiment, frame: pd.DataFrame) -> Table:
    means = {metric: _means(frame, metric) for metric in CALIBRATED_METRICS}
    rows = [
        [label, *(mean_text(means[m][name], deviation=False, digits=4) for m in means)]
        for name, label in experiment.labels.items()
    ]
    note = (
        "Thresholds and Platt scaling are fitted to out-of-fold scores inside each training part. "
        "Own Brier is that of a method's own probabilities, if it has any. A lower Brier is better."
    )
    title = "With tuned thresholds and calibration: means over data sets"
    return Table("calibrated", title, ["Method", *map(title_of, means)], rows, [note])
