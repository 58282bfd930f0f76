"""Score methods as the imbalance grows, as in the paper's Figures 1 and 3.

Each split keeps its training minority and its test half, while majority rows are added.
"""

from __future__ import annotations

import pandas as pd
from absl import app

from ucml_jax import InputError, study

_CONFIG = study.flags.define("imbalance_ratio", __doc__)
study.flags.define_list(
    "ratios",
    _CONFIG.defaults["ratios"],
    "The numbers of majority rows per minority row to train on.",
)

_IN_FIGURE_1 = ["gsvm_ru", "eusboost", "jia"]


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    ratios, whole = whole_numbers(config["ratios"]), study.load_trials(config)
    trials = [smaller for trial in whole for smaller in trial.at_ratios(ratios)]
    experiment = study.Experiment(config, trials, study.load_methods(config))
    results = experiment.evaluate()
    results["ratio"] = results["ratio"].map("{}:1".format)
    for trial in whole:
        name, own = trial.dataset.name, results[results["dataset"] == trial.dataset.name]
        for metric in experiment.metrics:
            experiment.report.add_table(ratio_table(trial, own, metric, experiment.reference))
        is_rival = own["name"].isin(_IN_FIGURE_1)
        # The rivals come first, so that each has one colour in both figures.
        figures = {"ratio": pd.concat([own[is_rival], own[~is_rival]])}
        if set(_IN_FIGURE_1) <= set(own["name"]):
            figures["ratio_rivals"] = own[is_rival]
        title = f"{name}: mean ± deviation over {trial.description}"
        axis = "Imbalance ratio of the training rows"
        for kind, cells in figures.items():
            figure = study.output.curves(cells, "ratio", experiment.metrics, title, axis)
            experiment.report.add_figure(f"{kind}_{name}", figure)
    experiment.finish(results)


def whole_numbers(ratios: list[object]) -> list[int]:
    """Reads `--ratios`, in which 8 may be written 8:1."""
    texts = [str(ratio).strip().removesuffix(":1") for ratio in ratios]
    if not texts or not all(text.isdecimal() and int(text) > 0 for text in texts):
        raise InputError(f"--ratios must be whole numbers from 1, such as 1,8,64, not {texts}.")
    return sorted(set(map(int, texts)))


def ratio_table(
    trial: study.Trial, results: pd.DataFrame, metric: str, reference: str
) -> study.output.TextTable:
    """A column per ratio, and a test of each method's change against that of the reference."""
    output, ratios, name = study.output, list(results["ratio"].unique()), trial.dataset.name
    values = results.pivot(index=["dataset", "method", "split"], columns="ratio", values=metric)
    values = values.assign(change=values[ratios[-1]] - values[ratios[0]]).reset_index()
    tests, rows = study.analysis.paired_t_tests(values, "change", reference, trial.test_ratio), []
    for method in results["method"].unique():
        cells = values[values["method"] == method]
        p = "" if method == reference else output.format_p(tests["p_holm"][name, method])
        rows.append([method, *(output.format_mean(cells[c]) for c in [*ratios, "change"]), p])
    title = f"{output.metric_title(metric)} by the ratio of the training rows"
    return output.TextTable(
        f"ratio_{name}_{metric}",
        f"{title}, on {output.trial_title(trial)}",
        ["Method", *ratios, "Change", "p (Holm)"],
        rows,
        [
            f"The test rows are the same at every ratio. The change is from {ratios[0]} to "
            f"{ratios[-1]}, and p tests it against that of {reference} with the corrected "
            "resampled t-test."
        ],
    )


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
