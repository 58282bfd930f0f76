"""Which input columns drive a model: for one row, and over many."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ucml_jax._curve import Curve
from ucml_jax._errors import InputError
from ucml_jax.estimators._fitted import FittedModel
from ucml_jax.estimators._progress import progress

_REPEATS = 5
_MOST_ROWS_PER_CLASS = 2_500
# A reason must move the log-odds by at least this share of what the row's first reason does.
_LEAST_SHARE = 0.1


def contributions(fitted: FittedModel, x: np.ndarray, verbose: bool) -> pd.DataFrame:
    """The fall in each encoded row's log-odds when one input column is set to its mean."""
    log_odds = fitted._log_odds(x)
    place = np.arange(len(x)), fitted._codes(log_odds) if fitted.positive_index is None else 0
    falls = {
        name: (log_odds - fitted._log_odds(np.where(columns, 0, x)))[place]
        for name, columns in _blocks(fitted, "Explaining", verbose)
    }
    return pd.DataFrame(falls)


def main_reasons(falls: pd.DataFrame, most: int) -> np.ndarray:
    """The names [n, most] of the columns that contribute most, and then `None`."""
    order = np.argsort(-falls.to_numpy(), axis=1, kind="stable")[:, :most]
    values = np.take_along_axis(falls.to_numpy(), order, axis=1)
    counts = (values > 0) & (values >= _LEAST_SHARE * values[:, :1])
    names = np.full((len(falls), most), None)
    names[:, : order.shape[1]] = np.where(counts, falls.columns.to_numpy(object)[order], None)
    return names


def permutation_importances(
    fitted: FittedModel, x: np.ndarray, y: np.ndarray, index: int, seed: int, verbose: bool = False
) -> pd.DataFrame:
    """Measures the fall in a class's average precision when each input column is shuffled.

    Args:
        fitted: An estimator's `fitted_`.
        x: Encoded rows. Many are sampled, and then weighted back to their prevalence.
        y: Whether each row is of the class. Both answers must occur.
        index: The class's place in `fitted.classes`.
        seed: Seeds the shuffles.
        verbose: Show progress on standard error.

    Returns:
        A row per column, most important first, with the `mean` and `std` over the shuffles.
    """
    y = np.asarray(y, bool)
    if y.all() or not y.any():
        raise InputError("Importances need rows of both classes. Evaluate on more rows.")
    random = np.random.default_rng(seed)
    sides = [np.flatnonzero(side) for side in (y, ~y)]
    samples = [random.permutation(side)[:_MOST_ROWS_PER_CLASS] for side in sides]
    rows = np.concatenate(samples)
    weight = np.where(y[rows], *(len(a) / len(b) for a, b in zip(sides, samples, strict=True)))

    def precision(sample: np.ndarray) -> float:
        return Curve.of(y[rows], fitted.classify(sample)[1][:, index], weight).average_precision()

    donors = [x[random.permutation(len(x))[: len(rows)]] for _ in range(_REPEATS)]
    intact = precision(x[rows])
    falls = pd.DataFrame(
        {
            name: [intact - precision(np.where(columns, donor, x[rows])) for donor in donors]
            for name, columns in _blocks(fitted, "Shuffling", verbose)
        }
    )
    return falls.agg(["mean", "std"]).T.sort_values("mean", ascending=False, kind="stable")


def _blocks(fitted: FittedModel, task: str, verbose: bool) -> Iterator[tuple[str, np.ndarray]]:
    """Each input column's name, and a mask of the encoded columns that it became."""
    blocks, names = pd.factorize(np.array(fitted.encoder.sources, object))
    for block, name in enumerate(progress(task, "column", verbose, names)):
        yield name, blocks == block
