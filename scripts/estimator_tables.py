"""Prints the measured tables of docs/estimators.md and docs/columns.md, or those named."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from ucml_jax import data
from ucml_jax.estimators import METHODS, EMatMHKSClassifier, UCMLClassifier, estimator_class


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


def awkward_rows(case: str, seed: int, is_training: bool) -> tuple[np.ndarray, np.ndarray]:
    """Five normal columns, of which only the first tells the 6% of rare rows apart."""
    random = np.random.default_rng([seed, is_training])
    y = random.permutation(np.arange(1000 if is_training else 5000) % 100 < 6)
    x = random.normal(size=(len(y), 5))
    if case == "gaps":
        x[random.random(len(y)) < np.where(y, 0.9, 0.05), 0] = np.nan
        return x, y
    x[:, 0] += 3 * y
    if case == "lognormal":
        x[:, 0] = np.exp(6 * x[:, 0])
    elif case == "code":
        x[random.random(len(y)) < 0.2, 0] = -999
    elif case != "clean" and is_training:
        x[y.argmin(), 0] = float(case)
    return x, y


def awkward() -> pd.DataFrame:
    """Average precision with a far cell, a heavy tail, a code or gaps in the telling column."""
    rows = []
    for model in (estimator_class(name)() for name in METHODS):
        for case in ("clean", "999", "999999999", "lognormal", "code", "gaps"):
            for seed in range(3):
                x, y = awkward_rows(case, seed, False)
                scores = model.fit(*awkward_rows(case, seed, True)).decision_function(x)
                measures = average_precision_score(y, scores), roc_auc_score(y, scores)
                rows.append((type(model).__name__, case, *measures))
    frame = pd.DataFrame(rows, columns=["model", "case", "AP", "AUC"])
    return frame.groupby(["case", "model"], sort=False).mean().unstack(sort=False)


if __name__ == "__main__":
    for measure in (regulariser, calibration, awkward):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            print(measure().round(4).to_string(), end="\n\n", flush=True)
