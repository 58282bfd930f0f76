"""Which input columns drive a model: for one row, and over many."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from ucml_jax.estimators._progress import progress

if TYPE_CHECKING:
    from ucml_jax.estimators._base import MethodClassifier

_REPEATS = 5
_MOST_ROWS_PER_CLASS = 2_500
# A reason must move the log-odds by at least this share of what the row's first reason does.
_LEAST_SHARE = 0.1


def contributions(model: "MethodClassifier", x: np.ndarray, index: Any = None) -> pd.DataFrame:
    """The fall in each encoded row's log-odds when one input column is set to its mean."""
    log_odds = model._log_odds(x)
    place = np.arange(len(x)), model._codes(log_odds) if model.pos_label_ is None else 0
    falls = {
        name: (log_odds - model._log_odds(np.where(columns, 0, x)))[place]
        for name, columns in _blocks(model, "Explaining")
    }
    return pd.DataFrame(falls, index=index)


def main_reasons(falls: pd.DataFrame, most: int) -> np.ndarray:
    """The names [n, most] of the columns that contribute most, and then `None`."""
    order = np.argsort(-falls.to_numpy(), axis=1, kind="stable")[:, :most]
    values = np.take_along_axis(falls.to_numpy(), order, axis=1)
    counts = (values > 0) & (values >= _LEAST_SHARE * values[:, :1])
    names = np.full((len(falls), most), None)
    names[:, : order.shape[1]] = np.where(counts, falls.columns.to_numpy(object)[order], None)
    return names


def permutation_importances(
    model: "MethodClassifier", x: np.ndarray, y: np.ndarray, index: int, seed: int
) -> pd.DataFrame:
    """The fall in class `index`'s average precision when an input column is shuffled.

    It has a row per column, most important first, with the mean and deviation over the shuffles.
    Many rows are sampled, and then weighted back to their prevalence.
    """
    random = np.random.default_rng(seed)
    sides = [np.flatnonzero(side) for side in (y, ~y)]
    samples = [random.permutation(side)[:_MOST_ROWS_PER_CLASS] for side in sides]
    rows = np.concatenate(samples)
    weight = np.where(y[rows], *(len(a) / len(b) for a, b in zip(sides, samples, strict=True)))

    def precision(sample: np.ndarray) -> float:
        probability = model._probabilities(model._log_odds(sample))[:, index]
        return average_precision_score(y[rows], probability, sample_weight=weight)

    donors = [x[random.permutation(len(x))[: len(rows)]] for _ in range(_REPEATS)]
    intact = precision(x[rows])
    falls = pd.DataFrame(
        {
            name: [intact - precision(np.where(columns, donor, x[rows])) for donor in donors]
            for name, columns in _blocks(model, "Shuffling")
        }
    )
    return falls.agg(["mean", "std"]).T.sort_values("mean", ascending=False, kind="stable")


def _blocks(model: "MethodClassifier", task: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each input column's name, and a mask of the encoded columns that it became."""
    blocks, names = pd.factorize(np.array(model.encoder_.sources, object))
    with progress(task, "column", len(names), model.verbose) as bar:
        for block, name in enumerate(names):
            yield name, blocks == block
            bar.update()
