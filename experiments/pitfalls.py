"""Measure what five common mistakes with imbalanced data cost.

Each is made on purpose, beside the right way: scores at balanced prevalence, resampling before the
split, a threshold chosen on test rows, duplicates across a split (the data's own, and planted
copies), and SMOTE ahead of a model of probabilities. The last uses logistic regression, and the
others the classifier in --methods, untuned.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from absl import app

from ucml_jax import InputError, estimators, study

_WITHOUT = *study.flags.EVALUATE_FLAGS, "metrics", "validation"
_CONFIG = study.flags.define("pitfalls", __doc__, without=_WITHOUT)

# Each pitfall's metric, and what is done in the right way and in the wrong one.
PITFALLS = {
    "prevalence": ("f1", "Real test rows", "At balanced prevalence"),
    "resampling": ("roc_auc", "SMOTE after the split", "SMOTE before it"),
    "threshold": ("f1", "Chosen on training folds", "Chosen on test rows"),
    "duplicates": ("average_precision", "Duplicates kept together", "Split at random"),
    "copies": ("average_precision", "As it is", "A tenth of the test rows copied into training"),
    "calibration": ("brier", "Logistic regression alone", "SMOTE ahead of it"),
}

Figures = dict[str, float]


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    method, *more = study.load_methods(config)
    if more or not hasattr(method.method, "predict_proba"):
        raise InputError("--methods must be one classifier with probabilities, such as logreg.")
    grid = method.grid_for(1, None)
    if any(len(values) > 1 for values in grid.values()):
        raise InputError("This experiment tunes nothing. Give each --grid parameter one value.")
    experiment = study.Experiment(config, study.load_trials(config), [method])
    if any(trial.dataset.groups is not None for trial in experiment.trials):
        raise InputError("This experiment groups the duplicates itself. Leave the groups out.")
    classifier = method.method.set_params(**{name: value for name, (value,) in grid.items()})
    calls = [functools.partial(measure_pitfalls, classifier, t) for t in experiment.trials]
    results = pd.concat(study.running.gather(calls, config["scheduler"]), ignore_index=True)
    results = experiment.save_results(results, ["brier", "mean_probability"])
    for name in PITFALLS:
        experiment.report.add_table(cost_table(name, results, experiment.trials))
    experiment.finish(results)


def measure_pitfalls(classifier: Any, trial: study.Trial) -> pd.DataFrame:
    """A row for each split, pitfall and way of doing it."""
    features, rows = trial.dataset.features, []
    copies = pd.factorize(pd.util.hash_pandas_object(features, index=False))[0]
    has_copies = copies.max() + 1 < len(copies)
    grouped = dataclasses.replace(trial.dataset, groups=copies)
    together = trial.protocol.trial(grouped) if has_copies else trial
    for split in range(len(trial.numbers)):
        figures = on_split(classifier, trial, together, split)
        for name, pair in figures.items():
            for way, values in zip(("right", "wrong"), pair, strict=True):
                place = {"dataset": trial.dataset.name, "method": f"{name}_{way}", "split": split}
                rows.append(place | values)
    study.output.print_status(f"{trial.dataset.name}: {len(trial.numbers)} splits")
    return pd.DataFrame(rows).assign(params="{}", status="ok", failed=False, message="")


def on_split(
    classifier: Any, trial: study.Trial, together: study.Trial, split: int
) -> dict[str, tuple[Figures, Figures]]:
    """Each pitfall's figures in the right way and the wrong one. `together` groups duplicates."""
    from sklearn.linear_model import LogisticRegression  # Not at the top, so that --help is quick.

    x, y = trial.encoded(split), trial.dataset.y
    train, test = trial.splits.train[split], trial.splits.test[split]
    random = np.random.default_rng([trial.protocol.seed, split])

    def fit(x: np.ndarray, y: np.ndarray, estimator: Any = classifier) -> Callable[..., np.ndarray]:
        model = study.running.estimator_for(estimator, trial, split).fit(x, y)
        return lambda rows: model.predict_proba(rows)[:, 1]

    scores, held_out = fit(x[train], y[train])(x[test]), np.full(len(y), np.nan)
    for rest, fold in zip(trial.folds.train[split], trial.folds.test[split], strict=True):
        held_out[fold] = fit(x[rest], y[rest])(x[fold])
    for_gmean, for_f1 = (estimators.choose_threshold(y, held_out, r).value for r in ("gmean", "f1"))
    in_hindsight = estimators.choose_threshold(y[test], scores, "f1").value
    real = measure(y[test], scores, for_gmean)

    # The synthetic rows are split as the real ones were, so some of them are tested on.
    resampled, (all_x, all_y) = smote(x[train], y[train], random), smote(x, y, random)
    in_train = np.append(train, random.random(len(all_y) - len(y)) < train.mean())
    leaked = fit(all_x[in_train], all_y[in_train])(all_x[~in_train])

    own_x, (own_train, own_test) = together.encoded(split), (m[split] for m in together.splits)
    unseen = fit(own_x[own_train], y[own_train])(own_x[own_test])
    with_copies = train | (test & (random.random(len(y)) < 0.1))
    seen = fit(x[with_copies], y[with_copies])(x[test])

    logistic = LogisticRegression(max_iter=1000)
    alone = fit(x[train], y[train], logistic)(x[test])
    after_smote = fit(*resampled, logistic)(x[test])
    return {
        "prevalence": (real, real | {"f1": real["balanced_f1"]}),
        "resampling": (
            measure(y[test], fit(*resampled)(x[test])),
            measure(all_y[~in_train], leaked),
        ),
        "threshold": (measure(y[test], scores, for_f1), measure(y[test], scores, in_hindsight)),
        "duplicates": (measure(y[own_test], unseen), measure(y[test], scores)),
        "copies": (measure(y[test], scores), measure(y[test], seen)),
        "calibration": (measure(y[test], alone), measure(y[test], after_smote)),
    }


def smote(x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> tuple[Any, Any]:
    """The rows, followed by synthetic ones that make the classes level."""
    from imblearn.over_sampling import SMOTE  # Not at the top, so that --help is quick.

    neighbours = min(5, int(np.bincount(y).min()) - 1)
    return SMOTE(k_neighbors=neighbours, random_state=random.integers(2**31)).fit_resample(x, y)


def measure(y: np.ndarray, probabilities: np.ndarray, threshold: float = 0.5) -> Figures:
    """The usual metrics, the Brier score and the mean probability."""
    return study.running.measure(y, probabilities, probabilities >= threshold) | {
        "brier": float(np.mean((probabilities - y) ** 2)),
        "mean_probability": float(probabilities.mean()),
    }


def cost_table(name: str, results: pd.DataFrame, trials: list[study.Trial]) -> Any:
    """One pitfall on each data set: both ways, and their difference."""
    output, (metric, *ways), rows = study.output, PITFALLS[name], []
    for trial in trials:
        cells = results[results["dataset"] == trial.dataset.name].set_index("method")
        right, wrong = (cells.loc[[f"{name}_{way}"], metric] for way in ("right", "wrong"))
        test = study.analysis.corrected_t_test(wrong, right, trial.test_ratio)
        change = output.format_difference(test)
        rows.append([trial.dataset.name, *map(output.format_mean, (right, wrong)), change])
    title = f"{name.capitalize()}. {output.metric_title(metric)}: mean ± deviation over splits"
    note = "The change has its 95% interval, from a corrected resampled t-test."
    return output.TextTable(name, title, ["Data set", *ways, "Change"], rows, [note])


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
