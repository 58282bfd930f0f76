"""Prints the table of partitions in docs/ucml.md, over the suite's 30 data sets. It tunes nothing.

Every partition gets the same splits and keys, and σ² is the paper's 2σ₀². Data sets are padded to a
few shapes, and one program for each shape serves all partitions and both scores.
"""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from ucml_jax import Bounds, Status, TrainingSet, data, metrics, splits, study, training_set, ucml

NUM_SPLITS = 10
METRICS = ["balanced_f1", "roc_auc", "average_precision"]
PARTITIONS = {
    "random": lambda key, x, y, mask: 0 * x[:, 0],  # Ties keep the paper's random order.
    "cluster_stratified": ucml.cluster_stratified,
    "hardness_ordered": ucml.hardness_ordered,
}
# Rows in a half, columns and bounds. A data set takes the first shape that holds it.
SHAPES = [(1200, 13, Bounds(50, 73)), (900, 48, Bounds(40, 52)), (2736, 10, Bounds(115, 130))]


@jax.jit
def evaluate(
    key: jax.Array, train: TrainingSet, test: TrainingSet, choice: int, soft: float, ridge: float
) -> tuple[dict[str, jax.Array], jax.Array]:
    """The test metrics and the status of `ucml` if `soft` is 0, and of `ucml_soft` if it is 1."""
    branches = list(PARTITIONS.values())
    sets = ucml.sets_of(
        key, train, partition=lambda *given: jax.lax.switch(choice, branches, *given)
    )
    sigma2 = 2 * ucml.mean_square_distance(train.x, train.mask)
    params = ucml.Params(sigma2, ridge=ridge, ridge_floor=soft, constant_coordinate=soft)
    model, info = ucml.fit(sets, params)
    scores = jax.lax.cond(soft, ucml.soft_score, ucml.vote_share, model, test.x)
    return metrics.evaluate(test.y, scores, 0.5, test.mask), info.status


def padded(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> list[TrainingSet]:
    """Both halves, in the first of `SHAPES` that holds them."""
    needed = max(train.sum(), (~train).sum()), x.shape[1], *training_set(x, y, mask=train).bounds
    rows, width, bounds = next(s for s in SHAPES if np.less_equal(needed, (*s[:2], *s[2])).all())
    halves = []
    for half in (train, ~train):
        extra = 0, rows - half.sum()
        wide = np.pad(x[half], [extra, (0, width - x.shape[1])])
        each = training_set(wide, np.pad(y[half], extra), mask=np.arange(rows) < half.sum())
        halves.append(dataclasses.replace(each, bounds=bounds))
    return halves


def measure(name: str) -> list[dict[str, str | float]]:
    """A row for each split, method and partition."""
    table, rows = data.load(name), []
    for split, train in enumerate(splits.stratified(table.y, NUM_SPLITS).train):
        x = data.Encoder.fit(table.features[train]).transform(table.features)
        deviation = x[train].std(0)
        x = (x - x[train].mean(0)) / np.where(deviation > 1e-6, deviation, np.inf)
        halves = padded(x.astype(np.float32), table.y, train)
        ridge = 1e-3 * halves[0].x.shape[1] / x.shape[1]  # Zero columns lower S's mean diagonal.
        for soft, method in enumerate(("ucml", "ucml_soft")):
            for choice, partition in enumerate(PARTITIONS):
                key = jax.random.key(split)
                values, status = evaluate(key, *halves, choice, float(soft), ridge)
                if Status(int(status)).failed:
                    raise RuntimeError(f"{name}: {Status(int(status)).advice}")
                place = {"dataset": name, "method": method, "partition": partition}
                rows.append(place | {metric: float(values[metric]) for metric in METRICS})
    return rows


def main() -> None:
    names = (Path(__file__).parents[1] / "configs/suite.txt").read_text("utf-8").split()
    results = pd.DataFrame([row for name in names for row in measure(name)])
    means = results.groupby(["method", "dataset", "partition"], sort=False).mean()
    for method in results["method"].unique():
        for metric in METRICS:
            scores = means[metric][method].unstack()[list(PARTITIONS)]
            wins = scores.gt(scores["random"], axis=0).sum()
            p = study.analysis.wilcoxon_holm(scores)["random"]
            summary = pd.DataFrame({"mean": scores.mean(), "wins": wins, "p": p})
            print(f"{method}, {metric}:\n{summary.round(4).to_string()}\n")


if __name__ == "__main__":
    main()
