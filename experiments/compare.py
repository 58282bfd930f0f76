"""Compare methods on your own files, and say which wins, or that the gap could be chance.

FILE is anything that `ucml inspect` reads, an .npz file, or a data set's name. Validation is
repeated cross-validation that keeps equal rows and the rows of one entity together, or is in time
order if the labels change with a date. --groups and --time name those yourself, and
--validation=stratified gives plain splits. Several files are also ranked together. On a large
table, the default methods leave svc out. With more than two classes and no --positive, metrics are
means over them.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from absl import app, flags

from ucml_jax import study

_CONFIG = study.flags.define("compare", __doc__, arguments=["FILE..."], without=["dataset"])

_SVC_MAX_ROWS = 20_000  # The time of an SVM's fit grows at least with the square of the rows.


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load() | {"dataset": argv[1:]}
    trials, named = study.load_trials(config, multiclass=True), study.load_methods(config)
    wants_svc = flags.FLAGS["methods"].present or config["reference"] == "svc"
    is_small = all(len(trial.dataset.y) <= _SVC_MAX_ROWS for trial in trials)
    methods = [method for method in named if method.name != "svc" or is_small or wants_svc]
    experiment = study.Experiment(config, trials, methods)
    output, report, metrics = study.output, experiment.report, experiment.metrics
    if len(methods) < len(named):
        reason = f"it is very slow above {_SVC_MAX_ROWS:,} rows"
        report.add_text(f"svc is left out, since {reason}. --methods can name it.")
    results, verdicts = experiment.evaluate(), []
    for trial in trials:
        name, own = trial.dataset.name, results[results["dataset"] == trial.dataset.name]
        means = own.groupby("method")[metrics[0]].transform("mean")
        is_loss = study.analysis.lower_is_better(results, metrics[0])
        own = own.loc[means.sort_values(ascending=is_loss, kind="stable").index]
        table = output.scores_table(
            own, ["method"], metrics, f"scores_{name}", output.trial_title(trial)
        )
        report.add_table(table)
        figure = output.strip_plot(own, metrics, f"{name}: each split, and the mean")
        report.add_figure(table.name, figure)
        verdicts.append(f"{name}: {verdict(own, metrics[0], trial.test_ratio)}")
    experiment.report_tests(results, metrics[:1])
    if len(trials) > 1:
        experiment.report_ranks(results, metrics[0])
    experiment.finish(results, verdicts)


def verdict(results: pd.DataFrame, metric: str, test_ratio: float) -> str:
    """Sets the best method on one data set against the best on the other side: ours, or others."""
    analysis, title = study.analysis, study.output.metric_title(metric)
    ours = set(results["method"][results["name"].isin(study.methods.OWN_METHODS)])
    means = analysis.summary(results, metric, ["method"])["mean"]
    missing = ", ".join(means.index[means.isna()])
    caveat = f" Not counted, for failed or undefined cells: {missing}." if missing else ""
    is_loss = analysis.lower_is_better(results, metric)
    order = list(means.dropna().sort_values(ascending=is_loss, kind="stable").index)
    if len(order) < 2:
        return f"a comparison needs two methods with results.{caveat}"
    best = order[0]
    rival = next((method for method in order if (method in ours) != (best in ours)), order[1])
    if np.isclose(means[best], means[rival], rtol=0, atol=1e-9):
        return f"{best} and {rival} tie. {title} is {means[best]:.3f}.{caveat}"
    baseline_wins = rival in ours and best not in ours
    reference, other = (rival, best) if baseline_wins else (best, rival)
    tests = analysis.paired_t_tests(results, metric, reference, test_ratio).droplevel("dataset")
    p = tests["p_holm"][other]
    figures = f"{title} is {means[best]:.3f} for {best}, against {means[rival]:.3f} for {rival}."
    if np.isnan(p):
        return f"there are too few splits to name a winner. {figures}{caveat}"
    p_value = f"(p-value {study.output.format_p(p)}).{caveat}"
    if p >= analysis.SIGNIFICANCE_LEVEL:
        return f"there is no clear winner. {figures} The gap could be chance {p_value}"
    winner = f"a baseline, {best}," if baseline_wins else best
    return f"{winner} wins. {figures} The gap is significant {p_value}"


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
