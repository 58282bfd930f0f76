"""Prints the table of docs/thresholds.md: how often a target holds on new rows, and its cost.

    scripts/run scripts/targets.py [METHOD [FITS]]

Each fit trains on 2,000 random rows of a table, and is tested on up to 15,000 of the others.
"""

import sys
import warnings

import numpy as np
import pandas as pd

from ucml_jax import data, enable_compilation_cache, estimators

TABLES = ("crashes", "animation", "stops")
RULES = ("recall=80%", "precision=25%", "precision=50%", "precision=90%")
TRAINING_ROWS = 2_000
TEST_ROWS = 15_000


def outcomes(table: data.Dataset, method: str, seed: int) -> list[dict[str, object]]:
    """For each rule and confidence that one fit accepts: whether it held, and what it flagged."""
    order = np.random.default_rng(seed).permutation(len(table.y))
    train, test = order[:TRAINING_ROWS], order[TRAINING_ROWS:][:TEST_ROWS]
    model = estimators.estimator_class(method)(random_state=seed)
    model.fit(table.features.iloc[train], table.y[train])
    probability = model.predict_proba(table.features.iloc[test])[:, 1]
    y = table.y[test] == 1
    found = []
    for rule in RULES:
        name, _, target = rule.partition("=")
        for bound, confidence in ("bounded", type(model)().confidence), ("plain", None):
            try:
                model.set_params(confidence=confidence).set_threshold(rule)
            except estimators.UnreachableTargetError:
                continue
            flagged = probability >= model.threshold_
            reached = (flagged & y).sum() / max(1, (y if name == "recall" else flagged).sum())
            held = 100 * reached >= float(target.removesuffix("%"))
            found.append({"rule": rule, "bound": bound, "held": held, "flagged": flagged.mean()})
    return found


def main(method: str = "ematmhks", fits: str = "100") -> None:
    enable_compilation_cache()
    warnings.simplefilter("ignore")
    for name in TABLES:
        table = data.load(name)
        rows = pd.DataFrame([r for seed in range(int(fits)) for r in outcomes(table, method, seed)])
        totals = rows.groupby(["rule", "bound"]).agg(
            accepted=("held", "size"), held=("held", "sum"), flagged=("flagged", "mean")
        )
        print(f"{name}, {method}, {fits} fits\n{totals.round(4)}\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
