"""Every estimator on large tables, each in a process of its own so that its memory can be told."""

import json
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from sklearn.metrics import roc_auc_score

from ucml_jax._base.text import print_status
from ucml_jax.estimators import estimator_class
from ucml_jax.study.output import TextTable

from ._generated import COMMON, FRAUD, RARE, WIDE, Size, best_scores, generate
from ._measure import Plan, fit_and_predict, with_peak


def large_tables(plan: Plan) -> TextTable:
    """Time, memory and AUC at each size, and how the time grows from a tenth of the rows."""
    rows = []
    for method, params, size in _runs(plan):
        sizes = [size.scaled(plan.share)]
        if size in (RARE, COMMON) and not params:
            sizes.append(sizes[0].scaled(0.1))
        name = " ".join([method, *params.values()])
        print_status(f"  {name}: {sizes[0]}")
        task = json.dumps([method, params, sizes, plan.seed])
        with tempfile.TemporaryDirectory() as cache:  # An empty one, so that each run compiles.
            printed, peak = with_peak(cache, "-c", f"import {__name__} as m; m.main()", task)
        whole, *tenth = json.loads(printed)
        totals = [run["fit"] + run["predict"] for run in (whole, *tenth)]
        rows.append(
            [
                *(name, str(sizes[0])),
                *(f"{whole[part]:.1f}" for part in ("fit", "predict", "compile")),
                f"{totals[0] / totals[1]:.1f}" if tenth else "",
                f"{peak / 1e9:.2f}",
                *(f"{whole[score]:.3f}" for score in ("auc", "best")),
            ]
        )
    header = ["Estimator", "Table", "Fit", "Predict", "Compile", "Growth", "GB", "AUC", "Best AUC"]
    note = (
        "Each estimator has its defaults, and predicts as many new rows as it was fitted on. "
        "Compiling is left out of the other times. Growth is the time to fit and predict over "
        "that with a tenth of the rows. GB is the process's peak, both float64 tables included."
    )
    return TextTable("scale", "Seconds and memory on generated tables", header, rows, [note])


def _runs(plan: Plan) -> Iterator[tuple[str, dict[str, str], Size]]:
    for method in plan.estimators:
        yield from ((method, {}, size) for size in (FRAUD, RARE, COMMON, WIDE))
        if estimator_class(method)().get_params().get("kernel", "") is None:
            yield method, {"kernel": "laplacian"}, COMMON


def main() -> None:
    """The measured process. It takes its task and prints its results as JSON."""
    method, params, sizes, seed = json.loads(sys.argv[1])
    print(json.dumps([_run(method, params, Size(*size), seed) for size in sizes]))


def _run(method: str, params: dict[str, Any], size: Size, seed: int) -> dict[str, float]:
    train, test = generate(size, seed, 0), generate(size, seed, 1)
    run = fit_and_predict(estimator_class(method)(random_state=seed, **params), train, test)
    return run._asdict() | {"best": roc_auc_score(test[1], best_scores(test[0]))}
