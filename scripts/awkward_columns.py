"""Prints the table of docs/columns.md: each estimator on far values, codes and gaps."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from ucml_jax.estimators import METHODS, estimator_class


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
    print(awkward().round(3).to_string())
