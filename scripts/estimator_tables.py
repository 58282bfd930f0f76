"""Prints the two measured tables of docs/estimators.md."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from ucml_jax import data
from ucml_jax.estimators import EMatMHKSClassifier, UCMLClassifier


def halves(model: Any, name: str, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The labels and probabilities of the test half of each stratified split."""
    table = data.load(name)
    for seed in range(count):
        train, test, y, truth = train_test_split(
            table.features, table.y, test_size=0.5, stratify=table.y, random_state=seed
        )
        yield truth, model.fit(train, y).predict_proba(test)[:, 1]


def regulariser() -> pd.DataFrame:
    """How well EMatMHKSClassifier ranks rows at each c, and with a square shape."""
    settings = [*((c, "auto") for c in (0.001, 0.01, 0.1, 1)), (0.1, "square")]
    rows = [
        (c, shape, average_precision_score(*test), roc_auc_score(*test))
        for c, shape in settings
        for name in (*data.PAPER_DATASETS, "ecoli4")
        for test in halves(EMatMHKSClassifier(c=c, shape=shape), name, 5)
    ]
    return pd.DataFrame(rows, columns=["c", "shape", "AP", "AUC"]).groupby(["shape", "c"]).mean()


def calibration() -> pd.DataFrame:
    """The probabilities, against a constant at the test half's prevalence."""
    rows = [
        (name, type(model).__name__, brier_score_loss(y, p), y.var(), p.mean(), y.mean())
        for name in ("pageblock", "yeast7")
        for model in (UCMLClassifier(), EMatMHKSClassifier())
        for y, p in halves(model, name, 10)
    ]
    frame = pd.DataFrame(rows, columns=["data", "model", "Brier", "constant", "mean", "prevalence"])
    frame["ratio"] = frame["mean"] / frame["prevalence"]
    frame["beats constant"] = frame["Brier"] < frame["constant"]
    groups = frame.groupby(["data", "model"])
    return groups.mean().join(groups["ratio"].agg(["min", "max"]))


if __name__ == "__main__":
    for measure in (regulariser, calibration):
        print(measure().round(4).to_string(), end="\n\n", flush=True)
