"""Table 8 of the UCML paper, and whether its constraint makes the sets' features less alike."""

import jax
import numpy as np
import pandas as pd

from ucml_jax import ucml
from ucml_jax._status import Status
from ucml_jax.data import write_csv
from ucml_jax.study import _paper
from ucml_jax.study._experiment import Config, Experiment, tell
from ucml_jax.study._protocol import Trial
from ucml_jax.study._records import seed_key
from ucml_jax.study._registry import check_positive_is_rare, contenders
from ucml_jax.study._statistics import corrected_t_test
from ucml_jax.study._summaries import cells_of, difference_text, mean_text, p_text, title_of
from ucml_jax.study._tables import Table

_VARIANTS = {"with_constraint": None, "without_constraint": "nowei"}


def ablation(config: Config) -> None:
    """Runs UCML without its cost, without its constraint, and without both."""
    experiment = Experiment("ablation", config)
    for trial in experiment.trials:  # The correlations are UCML's, whatever the methods.
        check_positive_is_rare(trial, contenders("ucml"))
    frame = experiment.evaluate()
    experiment.show(_table(experiment, frame))
    experiment.show_tests(frame)
    measured = [_correlations(trial) for trial in experiment.trials]
    write_csv(pd.concat(measured).round(6), experiment.folder / "correlations.csv")
    experiment.show(_correlation_table(experiment.trials, measured))
    experiment.finish(frame)


def mean_rv(features: np.ndarray) -> float:
    """The mean RV coefficient between different sets' features [n, v, k].

    RV is ‖C_jl‖² / (‖C_jj‖ ‖C_ll‖) for the covariances C of sets j and l. It is the squared
    correlation when k is 1, and like cosine distance it ignores a set's rotation and scale.
    """
    n, v, k = features.shape
    centred = (features - features.mean(0)).reshape(n, v * k)
    squares = ((centred.T @ centred).reshape(v, k, v, k) ** 2).sum((1, 3))
    sizes = np.sqrt(np.outer(squares.diagonal(), squares.diagonal()))
    pairs = (sizes > 0) & ~np.eye(v, dtype=bool)
    return float((squares[pairs] / sizes[pairs]).mean()) if pairs.any() else np.nan


def _table(experiment: Experiment, frame: pd.DataFrame) -> Table:
    rows = []
    for trial in experiment.trials:
        name = trial.dataset.name
        for metric in experiment.metrics:
            means = (mean_text(cells_of(frame, name, m)[metric]) for m in experiment.labels)
            rows.append([name, title_of(metric), *means])
        printed = [_paper.printed_ablation(trial.dataset, m) for m in experiment.labels]
        if any(printed):
            rows.append([name, "F1 in the paper", *(f"{f:.2f}" if f else "" for f in printed)])
    title = "UCML without its components, beside the paper's Table 8: mean ± deviation over splits"
    header = ["Data set", "Figures", *experiment.labels.values()]
    return Table("ablation", title, header, rows, [_paper.WHY_TWO_ROWS])


def _correlations(trial: Trial) -> pd.DataFrame:
    """Fits both variants to the same sets on each split, at σ² = 2σ₀²."""
    tell(f"{trial.dataset.name}: measuring the correlation between sets")
    rows, rare = [], trial.dataset.y.astype(bool)
    for split, (train, test) in enumerate(zip(*trial.splits, strict=True)):
        place = {"dataset": trial.dataset.name, "split": split}
        found = {part: dict.fromkeys(_VARIANTS, np.nan) for part in ("training", "test")}
        if rare[train].any() and not rare[train].all():
            x, key = trial.encoded(split), jax.random.fold_in(seed_key(trial.protocol.seed), split)
            sets = ucml.partition(key, x[train & ~rare], x[train & rare])
            blocks = np.asarray(sets.blocks, float)
            own = np.concatenate([blocks, np.broadcast_to(sets.minority, blocks.shape)], axis=1)
            sigma2 = 2 * float(ucml.mean_square_distance(x, train))
            params = ucml.Params(sigma2=sigma2, cost=float(len(blocks)))
            for name, left_out in _VARIANTS.items():
                model, info = ucml.fit(sets, params, ablation=left_out)
                if not Status(int(info.status)).failed:
                    projections = np.asarray(model.projections, float)
                    found["training"][name] = mean_rv((own @ projections).swapaxes(0, 1))
                    found["test"][name] = mean_rv((x[test] @ projections).swapaxes(0, 1))
        rows += [place | {"rows": part} | values for part, values in found.items()]
    return pd.DataFrame(rows)


def _correlation_table(trials: list[Trial], measured: list[pd.DataFrame]) -> Table:
    rows = []
    for trial, frame in zip(trials, measured, strict=True):
        for part, cells in frame.groupby("rows", sort=False):
            kept, dropped = (cells[name] for name in _VARIANTS)
            test = corrected_t_test(kept, dropped, trial.test_ratio)
            figures = mean_text(kept), mean_text(dropped), difference_text(test), p_text(test.p)
            rows.append([trial.dataset.name, part, *figures])
    return Table(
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
