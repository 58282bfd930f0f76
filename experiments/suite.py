"""Rank methods over many data sets; by default, the 30 of the benchmark suite.

It gives mean ranks, Friedman, Wilcoxon-Holm and Bayesian signed-rank tests, and their diagrams.
"""

from __future__ import annotations

import pandas as pd
from absl import app

from ucml_jax import study

_CONFIG = study.flags.define("suite", __doc__)


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    trials = study.load_trials(config, multiclass=True)
    experiment = study.Experiment(config, trials, study.load_methods(config))
    results, report = experiment.evaluate(), experiment.report
    ratios = {trial.dataset.name: trial.test_ratio for trial in trials}
    for metric in experiment.metrics:
        report.add_table(means_table(results, metric), shown=metric == experiment.metrics[0])
        for_paper = study.output.comparison_table(results, metric, experiment.reference, ratios)
        report.add_table(for_paper, shown=False)
    for metric in experiment.metrics:
        experiment.report_ranks(results, metric)
        means = study.analysis.mean_scores(results, metric).dropna()
        if min(means.shape) > 1:
            report.add_table(losses_table(means, metric, experiment.reference))
            signed = -means if study.analysis.lower_is_better(results, metric) else means
            by_family = study.analysis.family_ranks(signed, config["families"])
            if by_family.shape[1] > 2:
                report.add_table(families_table(by_family, metric))
    if all(trial.protocol.calibrate for trial in trials):
        report.add_table(calibrated_table(results))
    experiment.finish(results)


def means_table(results: pd.DataFrame, metric: str) -> study.output.TextTable:
    """A row per data set, and a column per method."""
    output, rows = study.output, []
    for name, cells in results.groupby("dataset", sort=False):
        methods = cells.groupby("method", sort=False)[metric]
        rows.append([name, *methods.agg(output.format_mean, deviation=False)])
    title = f"{output.metric_title(metric)}: means over splits"
    return output.TextTable(
        f"means_{metric}", title, ["Data set", *results["method"].unique()], rows
    )


def losses_table(means: pd.DataFrame, metric: str, reference: str) -> study.output.TextTable:
    """The data sets on which another method beats the reference, the widest gap first."""
    own, others = means[reference], means.drop(columns=reference)
    sign = -1 if study.analysis.lower_is_better(means, metric) else 1
    winner = (sign * others).idxmax(axis=1)
    best = sign * (sign * others).max(axis=1)
    gap = (sign * (own - best)).sort_values(kind="stable")
    rows = [[n, f"{own[n]:.3f}", f"{best[n]:.3f}", winner[n]] for n in gap.index[gap < 0]]
    title = f"{study.output.metric_title(metric)}: where {reference} loses"
    title += f", on {len(rows)} of {len(means)} data sets"
    note = f"The best other method for each data set, picked in hindsight, has {best.mean():.3f}."
    header = ["Data set", reference, "Best", "Method"]
    return study.output.TextTable(f"losses_{metric}", title, header, rows, [note])


def families_table(ranks: pd.DataFrame, metric: str) -> study.output.TextTable:
    """A row per method, and a column per family of data sets."""
    title = f"{study.output.metric_title(metric)}: mean ranks by family of data sets"
    note = "The last column counts each family once, and each other data set once."
    ranks = ranks.rename_axis("Method")
    return study.output.TextTable.from_frame(ranks, f"families_{metric}", title, [note], digits=1)


def calibrated_table(results: pd.DataFrame) -> study.output.TextTable:
    """The columns of `--calibrate`, averaged over the data sets."""
    output = study.output
    means = {m: study.analysis.mean_scores(results, m) for m in study.running.CALIBRATED_METRICS}
    rows = [
        [method, *(output.format_mean(means[m][method], deviation=False, digits=4) for m in means)]
        for method in results["method"].unique()
    ]
    note = (
        "Thresholds and Platt scaling are fitted to out-of-fold scores inside each training part. "
        "Own Brier is that of a method's own probabilities, if it has any. A lower Brier is better."
    )
    title = "With tuned thresholds and calibration: means over data sets"
    header = ["Method", *map(output.metric_title, means)]
    return output.TextTable("calibrated", title, header, rows, [note])


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
