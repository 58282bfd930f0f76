"""Run the UCML paper's protocol, and print our figures beside its Tables 3-7.

Each method is tuned by cross-validation inside the training half of 20 stratified splits, and
scored on the other half. With several methods, each is tested against UCML. A run that is stopped
resumes where it left off.
"""

from __future__ import annotations

import pandas as pd
from absl import app

from ucml_jax import study

_CONFIG = study.flags.define("reproduce", __doc__)

_MEASURED = ("precision", "recall", "f1", "f2", "gmean", "roc_auc", "average_precision")
_BALANCED = ("balanced_precision", "recall", "balanced_f1", "balanced_f2")


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    trials = study.load_trials(config)  # Each data set's half splits, with folds inside them.
    methods = study.load_methods(config)  # UCML has the paper's grid of σ².
    experiment = study.Experiment(config, trials, methods)
    results = experiment.evaluate()  # Tunes on the folds, refits, and scores the test halves.
    for trial in trials:
        experiment.report.add_table(beside_the_paper(trial, results))
    experiment.report_tests(results)
    experiment.finish(results)


def beside_the_paper(trial: study.Trial, results: pd.DataFrame) -> study.output.TextTable:
    """Each method as measured, at balanced prevalence, and as printed."""
    output, paper, dataset = study.output, study.paper, trial.dataset
    own, rows = results[results["dataset"] == dataset.name], []
    blank = [""] * (len(_MEASURED) - len(_BALANCED))
    for (name, label), cells in own.groupby(["name", "method"], sort=False):
        rows.append([label, "measured", *(output.format_mean(cells[m]) for m in _MEASURED)])
        rows.append([label, "balanced", *(output.format_mean(cells[m]) for m in _BALANCED), *blank])
        if printed := paper.printed_scores(dataset, name):
            source = f"paper, Table {paper.TABLE_NUMBERS[dataset.name]}"
            rows.append([label.removesuffix(" (stand-in)"), source, *printed, *blank])
    title, header = output.trial_title(trial), ["Method", "Figures"]
    header += map(output.metric_title, _MEASURED)
    return output.TextTable(f"scores_{dataset.name}", title, header, rows, [paper.WHY_TWO_ROWS])


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
