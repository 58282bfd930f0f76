"""Run UCML without its cost, its constraint or both, beside the paper's Table 8.

It tests each variant against UCML, and measures how correlated different sets' features are with
the constraint and without it.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from absl import app

import ucml_jax
from ucml_jax import data, study

_CONFIG = study.flags.define("ablation", __doc__)

_VARIANTS = {"with_constraint": None, "without_constraint": "nowei"}


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    trials = study.load_trials(config)
    for trial in trials:  # The correlations are UCML's, whatever the methods.
        study.methods.check_suitable(trial.dataset, study.contenders("ucml"))
    experiment = study.Experiment(config, trials, study.load_methods(config))
    results = experiment.evaluate()
    experiment.report.add_table(ablation_table(experiment, results))
    experiment.report_tests(results)
    measured = [correlations(trial) for trial in trials]
    data.write_csv(pd.concat(measured).round(6), experiment.report.folder / "correlations.csv")
    experiment.report.add_table(correlation_table(trials, measured))
    experiment.finish(results)


def ablation_table(experiment: study.Experiment, results: pd.DataFrame) -> study.output.TextTable:
    """A column per variant, with the paper's F1 beneath ours."""
    output, rows = study.output, []
    for dataset in (trial.dataset for trial in experiment.trials):
        variants = results[results["dataset"] == dataset.name].groupby("method", sort=False)
        for metric in experiment.metrics:
            means = variants[metric].agg(output.format_mean)
            rows.append([dataset.name, output.metric_title(metric), *means])
        printed = [study.paper.printed_ablation(dataset, name) for name in experiment.labels]
        if any(printed):
            figures = (f"{f1:.2f}" if f1 else "" for f1 in printed)
            rows.append([dataset.name, "F1 in the paper", *figures])
    title = "UCML without its components, beside the paper's Table 8: mean ± deviation over splits"
    header = ["Data set", "Figures", *experiment.labels.values()]
    return output.TextTable("ablation", title, header, rows, [study.paper.WHY_TWO_ROWS])


def correlations(trial: study.Trial) -> pd.DataFrame:
    """Fits both variants to the same sets on each split, at σ² = 2σ₀²."""
    import jax  # Not at the top, so that --help is quick.

    study.output.print_status(f"{trial.dataset.name}: measuring the correlation between sets")
    ucml, key = ucml_jax.ucml, jax.random.key(trial.protocol.seed)
    rows, rare = [], trial.dataset.y.astype(bool)
    for split, (train, test) in enumerate(zip(*trial.splits, strict=True)):
        place = {"dataset": trial.dataset.name, "split": split}
        found = {part: dict.fromkeys(_VARIANTS, np.nan) for part in ("training", "test")}
        if rare[train].any() and not rare[train].all():
            x = trial.encoded(split)
            sets = ucml.partition(jax.random.fold_in(key, split), x[train & ~rare], x[train & rare])
            blocks = np.asarray(sets.blocks, float)
            own = np.concatenate([blocks, np.broadcast_to(sets.minority, blocks.shape)], axis=1)
            sigma2 = 2 * float(ucml.mean_square_distance(x, train))
            params = ucml.Params(sigma2=sigma2, cost=float(len(blocks)))
            for name, left_out in _VARIANTS.items():
                model, info = ucml.fit(sets, params, ablation=left_out)
                if not ucml_jax.Status(int(info.status)).failed:
                    projections = np.asarray(model.projections, float)
                    found["training"][name] = mean_rv((own @ projections).swapaxes(0, 1))
                    found["test"][name] = mean_rv((x[test] @ projections).swapaxes(0, 1))
        rows += [place | {"rows": part} | values for part, values in found.items()]
    return pd.DataFrame(rows)


def mean_rv(features: np.ndarray) -> float:
    """The mean RV coefficient, ‖C_jl‖² / (‖C_jj‖ ‖C_ll‖), for the covariances C of sets j ≠ l.

    It is the squared correlation when k is 1. Like cosine distance, it ignores rotation and scale.
    `features` holds each row's features in each set [n, v, k].
    """
    n, v, k = features.shape
    centred = (features - features.mean(0)).reshape(n, v * k)
    squares = ((centred.T @ centred).reshape(v, k, v, k) ** 2).sum((1, 3))
    sizes = np.sqrt(np.outer(squares.diagonal(), squares.diagonal()))
    pairs = (sizes > 0) & ~np.eye(v, dtype=bool)
    return float((squares[pairs] / sizes[pairs]).mean()) if pairs.any() else np.nan


def correlation_table(
    trials: list[study.Trial], measured: list[pd.DataFrame]
) -> study.output.TextTable:
    """Tests the correlation with the constraint against that without it."""
    output, rows = study.output, []
    for trial, frame in zip(trials, measured, strict=True):
        for part, cells in frame.groupby("rows", sort=False):
            kept, dropped = (cells[name] for name in _VARIANTS)
            test = study.analysis.corrected_t_test(kept, dropped, trial.test_ratio)
            figures = *map(output.format_mean, (kept, dropped)), output.format_difference(test)
            rows.append([trial.dataset.name, part, *figures, output.format_p(test.p)])
    return output.TextTable(
        "correlation",
        "Correlation between different sets' features (mean RV coefficient; 0 is uncorrelated)",
        ["Data set", "Rows", "With the constraint", "Without it", "Difference", "p"],
        rows,
        [
            "On training rows, each set projects its own rows, which are paired by position. On "
            "test rows, all sets project the same ones. σ² is 2σ₀². The margins and p-values are "
            "from corrected resampled t-tests, unadjusted."
        ],
    )


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
