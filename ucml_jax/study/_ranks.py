"""Comparing methods over several data sets, after Demšar (2006) and Benavoli et al. (2016)."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from ucml_jax.study import _figures
from ucml_jax.study._experiment import Experiment
from ucml_jax.study._statistics import LEVEL
from ucml_jax.study._summaries import p_text, spread_over_splits, title_of
from ucml_jax.study._tables import Table


class Ranking(NamedTuple):
    """Mean ranks from 1 for the best, Friedman's test, and each pair's Wilcoxon-Holm p-value."""

    ranks: pd.Series
    statistic: float
    p: float
    pairs: pd.DataFrame


def rank(means: pd.DataFrame) -> Ranking:
    """Ranks the methods in `means` [data set, method]. Friedman's test needs three of them."""
    import scikit_posthocs
    from scipy import stats

    means = means.round(9)  # So that equal figures tie, in whatever order they were summed.
    ranks = means.rank(axis=1, ascending=False).mean()
    statistic = p = np.nan
    if means.shape[1] > 2 and (means.nunique(axis=1) > 1).any():
        statistic, p = stats.friedmanchisquare(*means.to_numpy().T)
    long = means.melt(var_name="method", value_name="mean")
    pairs = scikit_posthocs.posthoc_wilcoxon(
        long, "mean", "method", zero_method="zsplit", p_adjust="holm"
    )
    return Ranking(ranks, float(statistic), float(p), pairs.loc[ranks.index, ranks.index])


def show_ranks(experiment: Experiment, frame: pd.DataFrame, metric: str) -> None:
    """Reports the ranks and tests, and draws the critical-difference diagram."""
    labels, title = experiment.labels, title_of(metric)
    means = spread_over_splits(frame, ["dataset", "method"], metric)["mean"].unstack()
    means = means[list(labels)].rename(columns=labels)
    complete = means.dropna()
    notes = []
    if left_out := list(means.index.difference(complete.index)):
        notes = [f"Left out, since a method failed or has no value there: {', '.join(left_out)}."]
    if min(complete.shape) < 2:
        reason = f"{title} is not ranked: that takes two methods with results on two data sets."
        experiment.say(" ".join([reason, *notes]))
        return
    ranking, reference = rank(complete), labels[experiment.reference]
    order = ranking.ranks.sort_values(kind="stable").index
    rows = []
    for label in order:
        signs = np.sign((complete[label] - complete[reference]).round(9))
        record = " / ".join(str((signs == sign).sum()) for sign in (1, 0, -1))
        against = [record, p_text(ranking.pairs.loc[label, reference])]
        figures = f"{ranking.ranks[label]:.2f}", f"{complete[label].mean():.3f}"
        rows.append([label, *figures, *(["", ""] if label == reference else against)])
    if not np.isnan(ranking.p):
        notes.append(f"Friedman's test: χ² {ranking.statistic:.1f}, p-value {p_text(ranking.p)}.")
    notes.append(
        f"Wins and p-values are against {reference}. The p-values are from Wilcoxon signed-rank "
        "tests, with Holm's adjustment over all pairs of methods."
    )
    if len(order) * (len(order) - 1) / 2 ** len(complete) >= LEVEL:
        notes.append(f"With only {len(complete)} data sets, no pair can differ significantly.")
    header = ["Method", "Mean rank", "Mean", "Wins / ties / losses", "p (Holm)"]
    heading = f"{title}: mean ranks over {len(complete)} data sets"
    experiment.show(Table(f"ranks_{metric}", heading, header, rows, notes))
    pairs = [[a, b, p_text(ranking.pairs.loc[a, b])] for a, b in itertools.combinations(order, 2)]
    header = ["Higher ranked", "Lower ranked", "p (Holm)"]
    table = Table(f"pairs_{metric}", f"{title}: Wilcoxon signed-rank tests", header, pairs)
    table.save(experiment.folder / "tables")
    heading += ". A bar joins methods that Wilcoxon-Holm tests cannot tell apart at the 5% level"
    figure = _figures.critical_difference(heading, ranking.ranks, ranking.pairs)
    experiment.draw(f"ranks_{metric}", figure)
