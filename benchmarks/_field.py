"""AutoClassifier's time on the mixed tables, beside default CatBoost's."""

import warnings

import numpy as np

from ucml_jax import data, study
from ucml_jax._runtime.timing import timed_warm
from ucml_jax.study.output import TextTable

from ._measure import Plan


def against_catboost(plan: Plan) -> TextTable:
    """Each fits half of each table and scores the rest, on every core, with nothing cached."""
    names = data.DATASET_GROUPS["field"]
    names = names if plan.share == 1 else ("mortgages",)
    contenders, seconds = study.contenders(["auto", "catboost"]), {}
    for name in names:
        trial = study.Protocol(num_splits=1, seed=plan.seed).trial(data.load(name))
        ours, theirs = (_seconds(contender, trial) for contender in contenders)
        seconds[name] = *ours, theirs[0]
    seconds["All"] = tuple(np.sum(list(seconds.values()), axis=0))
    return TextTable(
        "field",
        "Seconds to fit half of a table and score the other half",
        ["Table", "AutoClassifier", "Of that, compiling", "CatBoost", "Ours over its"],
        [[n, *(f"{s:.1f}" for s in own), f"{own[0] / own[2]:.2f}"] for n, own in seconds.items()],
    )


def _seconds(contender: study.Contender, trial: study.Trial) -> tuple[float, float]:
    """In all, and compiling."""
    (train,), (test,) = trial.splits
    x, y = trial.rows(0, contender.columns), trial.dataset.y
    model = study.running.estimator_for(contender.method, trial, 0)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=-1)
    with warnings.catch_warnings(action="ignore", category=data.UnseenLevelWarning):
        _, warm, compiling = timed_warm(
            lambda: model.fit(x[train], y[train]).predict_proba(x[test])
        )
    return warm + compiling, compiling
