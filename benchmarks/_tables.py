"""AutoClassifier's processor time on many small tables in one process, beside CatBoost's."""

import json
import sys
import tempfile
import time
import warnings

import numpy as np
from sklearn.metrics import average_precision_score

from ucml_jax import data, splits, study
from ucml_jax._runtime.timing import timed_warm
from ucml_jax.study.output import TextTable

from ._measure import Plan, with_peak

# They have 214 to 5,472 rows, and 4 to 122 columns once encoded.
_NAMES = (
    *("glass5", "yeast7", "pc1", "pageblock", "abalone19", "ecoli4", "vowel0", "poker-8-9_vs_6"),
    *("winequality-red-4", "balance-B", "communities-crime", "hypothyroid", "libras-1"),
    *("satimage-4", "segment-5", "stroke", "digits8"),
)
_TRAIN_SHARE = 0.8


def against_catboost(plan: Plan) -> TextTable:
    """Each side has a new process, with an empty cache."""
    names = _NAMES[: max(1, round(len(_NAMES) * plan.share))]
    runs = {}
    for method in ("auto", "catboost"):
        with tempfile.TemporaryDirectory() as folder:
            task = json.dumps([method, names, plan.seed])
            printed, peak = with_peak(folder, "-c", f"import {__name__} as m; m.main()", task)
        runs[method] = *json.loads(printed), peak / 1e9
    theirs = runs["catboost"][0]
    return TextTable(
        "tables",
        f"Seconds to fit {_TRAIN_SHARE:.0%} of each of {len(names)} tables and score the rest",
        ["Method", "Processor", "Over CatBoost's", "Elapsed", "Of that, compiling", "GB", "AP"],
        [
            [name, *(f"{x:.2f}" for x in (used, used / theirs, wall, compiling, peak)), f"{ap:.3f}"]
            for name, (used, wall, compiling, ap, peak) in runs.items()
        ],
        ["Both have their defaults and every core. AP is the mean average precision."],
    )


def main() -> None:
    """The measured process. It takes its task and prints its results as JSON."""
    method, names, seed = json.loads(sys.argv[1])
    [contender] = study.contenders(method)
    model = contender.method.set_params(random_state=seed)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=-1)
    warnings.simplefilter("ignore")

    def run(name: str) -> tuple[float, ...]:
        table = data.load(name)
        (train,), (test,) = splits.stratified(table.y, 1, seed=seed, train_share=_TRAIN_SHARE)
        x = data.Encoder.fit(table.features[train]).transform(table.features)
        start = time.process_time()
        scores, warm, compiling = timed_warm(
            lambda: model.fit(x[train], table.y[train]).predict_proba(x[test])[:, 1]
        )
        used = time.process_time() - start
        return used, warm + compiling, compiling, average_precision_score(table.y[test], scores)

    runs = np.array([run(name) for name in names])
    print(json.dumps([*runs[:, :-1].sum(0), runs[:, -1].mean()]))
