"""Which input columns raise a row's probability."""

import numpy as np
import pandas as pd

from ucml_jax._progress import progress
from ucml_jax.estimators._fitted import FittedModel

# A reason must move the log-odds by at least this share of what the row's first reason does.
_LEAST_SHARE = 0.1


def contributions(fitted: FittedModel, x: np.ndarray, verbose: bool) -> pd.DataFrame:
    """The fall in each encoded row's log-odds when one input column is set to its mean."""
    log_odds = fitted._log_odds(x)
    place = np.arange(len(x)), fitted._codes(log_odds) if fitted.positive_index is None else 0
    sources = np.array(fitted._sources, object)
    falls = {
        name: (log_odds - fitted._log_odds(np.where(sources == name, 0, x)))[place]
        for name in progress("Explaining", "column", verbose, pd.unique(sources))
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
