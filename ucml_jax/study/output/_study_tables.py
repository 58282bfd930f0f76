"""The tables that several experiments share. They show `method` as it stands in the results."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ucml_jax._base.errors import columns_of, unknown_name
from ucml_jax.study import analysis
from ucml_jax.study.analysis import SIGNIFICANCE_LEVEL
from ucml_jax.study.output._format import (
    format_difference,
    format_mean,
    format_p,
    is_best,
    metric_title,
)
from ucml_jax.study.output._table import TextTable, bold

_MAX_ROWS = 60


def scores_table(
    results: pd.DataFrame, by: Sequence[str], metrics: Sequence[str], name: str, title: str
) -> TextTable:
    """Tabulates each metric's mean and deviation over the splits.

    Args:
        results: A row per cell.
        by: The columns whose values make a row, such as `["method"]` or a grid's parameters.
        metrics: The columns to average. Past 60 rows, the best by the first are kept.
        name: The name of the table's files.
        title: Its caption.

    Returns:
        The table, in the order of the results. Each metric's best mean is in bold, unless the rows
        are of several data sets.
    """
    by, metrics = columns_of(results, by), columns_of(results, metrics)
    # Without `iter`, `list` asks for a length, which pandas 2 cannot give when a key is missing.
    groups, notes = list(iter(results.groupby(by, sort=False, dropna=False, observed=True))), []
    if len(groups) > _MAX_ROWS:
        notes = [f"The best {_MAX_ROWS} of {len(groups):,} rows. results.csv has them all."]
        sign = 1 if analysis.lower_is_better(results, metrics[0]) else -1
        groups.sort(key=lambda group: (sign * group[1][metrics[0]]).fillna(np.inf).mean())
    rows = [
        [*map(str, keys), *(format_mean(cells[metric]) for metric in metrics)]
        for keys, cells in groups[:_MAX_ROWS]
    ]
    if len(rows) > 1 and ("dataset" not in by or results["dataset"].nunique() == 1):
        for column, metric in enumerate(metrics, len(by)):
            means = pd.Series([cells[metric].mean(skipna=False) for _, cells in groups[:_MAX_ROWS]])
            best = is_best(means, analysis.lower_is_better(results, metric))
            for row in itertools.compress(rows, best):
                row[column] = bold(row[column])
    keys = [{"dataset": "Data set", "method": "Method"}.get(column, column) for column in by]
    return TextTable(name, title, [*keys, *map(metric_title, metrics)], rows, notes)


def t_test_table(tests: pd.DataFrame, metric: str, reference: str) -> TextTable:
    """Tabulates each method against a reference, and says in words how it stands.

    Args:
        tests: From `analysis.paired_t_tests`.
        metric: What was compared. Its direction is that of `analysis.lower_is_better`.
        reference: The method that was subtracted.

    Returns:
        The table `tests_METRIC`.
    """
    is_loss = analysis.lower_is_better(tests, metric)
    rows = []
    for test in tests.itertuples():
        verdict = "better" if (test.difference < 0) == is_loss else "worse"
        if not test.p_holm < SIGNIFICANCE_LEVEL:
            verdict = "too few splits" if np.isnan(test.p_holm) else "no clear difference"
        figures = format_difference(test), f"{test.pairs} of {test.splits}", format_p(test.p_holm)
        rows.append([*map(str, test.Index), *figures, verdict])
    return TextTable(
        f"tests_{metric}",
        f"{metric_title(metric)}: each method minus {reference}, on the same splits",
        ["Data set", "Method", "Difference", "Splits", "p (Holm)", "The method is"],
        rows,
        [
            "Corrected resampled t-tests (Nadeau and Bengio), which allow for overlapping splits. "
            "The margins are unadjusted 95% intervals; the p-values are adjusted within each "
            "data set. No clear difference is not evidence of equality."
        ],
    )


def rank_tables(means: pd.DataFrame, metric: str, reference: str) -> tuple[TextTable, TextTable]:
    """Tabulates the mean ranks, with Friedman's test and the Wilcoxon-Holm tests.

    Args:
        means: From `analysis.mean_scores`. A data set with a gap is left out, and named.
        metric: What was averaged. Its direction is that of `analysis.lower_is_better`.
        reference: The method against which wins and losses are counted.

    Returns:
        The table `ranks_METRIC`, and `pairs_METRIC` with every pair's p-value.
    """
    complete, title = means.dropna(), metric_title(metric)
    if reference not in means:
        raise unknown_name("reference", reference, map(str, means))
    signed = -complete if analysis.lower_is_better(means, metric) else complete
    ranks = analysis.mean_ranks(signed)
    pairs = analysis.wilcoxon_holm(complete)
    against = analysis.wilcoxon_control(complete, reference)
    rows, notes = [], []
    for method, rank in ranks.items():
        signs = np.sign((signed[method] - signed[reference]).round(9)).fillna(0)
        record = " / ".join(str((signs == sign).sum()) for sign in (1, 0, -1))
        versus = ["", ""] if method == reference else [record, format_p(against[method])]
        rows.append([method, f"{rank:.2f}", f"{complete[method].mean():.3f}", *versus])
    if left_out := ", ".join(map(str, means.index.difference(complete.index))):
        notes.append(f"Left out, since a method failed or has no value there: {left_out}.")
    if not np.isnan((friedman := analysis.friedman_test(complete)).p):
        notes.append(
            f"Friedman's test: χ² {friedman.statistic:.1f}, p-value {format_p(friedman.p)}."
        )
    notes.append(
        f"Wins and p-values are against {reference}. The p-values are from Wilcoxon signed-rank "
        "tests, with Holm's adjustment over those comparisons."
    )
    if 2 * len(against) / 2 ** len(complete) >= SIGNIFICANCE_LEVEL:
        notes.append(f"With only {len(complete)} data sets, no difference can be significant.")
    header = ["Method", "Mean rank", "Mean", "Wins / ties / losses", "p (Holm)"]
    heading = f"{title}: mean ranks over {len(complete)} data sets"
    each = [[a, b, format_p(pairs[a][b])] for a, b in itertools.combinations(ranks.index, 2)]
    sides = ["Higher ranked", "Lower ranked", "p (Holm)"]
    return (
        TextTable(f"ranks_{metric}", heading, header, rows, notes),
        TextTable(f"pairs_{metric}", f"{title}: Wilcoxon tests of all pairs", sides, each),
    )
