"""Which input columns raise a row's probability."""

import numpy as np
import pandas as pd

from ucml_jax._base.progress import progress
from ucml_jax._base.text import as_text, match_columns
from ucml_jax.estimators._model.fitted import FittedModel

# A reason must move the log-odds by at least this share of what the row's first reason does.
_LEAST_SHARE = 0.1
_CHUNK_VALUES = 2**21


def contributions(fitted: FittedModel, x: np.ndarray, verbose: bool) -> pd.DataFrame:
    """The mean fall in each encoded row's log-odds when one column takes its background values.

    For trees those are several typical values. The mean alone could lie inside the very interval
    that raised the score, and a category has none.
    """
    background, owner, share = fitted.background
    names, size = list(fitted.places), max(1, _CHUNK_VALUES // background.size)
    falls = np.zeros((len(x), len(names)))
    weights = (owner[:, None] == np.arange(len(names))) * share[:, None]
    for start in progress("Explaining", "chunk", verbose, range(0, len(x), size)):
        rows = x[start : start + size]
        changed = np.where(np.isnan(background), rows[:, None], background)
        differs = (changed != rows[:, None]).any(2)
        own, others = np.split(fitted.log_odds(np.vstack([rows, changed[differs]])), [len(rows)])
        head = fitted.codes(fitted.margins(own, rows)) * (fitted.positive_index is None)
        row, each = np.nonzero(differs)[0], np.zeros(differs.shape)
        each[differs] = (own[row] - others)[np.arange(len(row)), head[row]]
        falls[start : start + size] = each @ weights
    return pd.DataFrame(falls, columns=names)


def reason_columns(falls: pd.DataFrame, cells: pd.DataFrame, most: int) -> pd.DataFrame:
    """The name, value and effect of each row's main reasons. `cells` has the rows as read."""
    order = np.argsort(-falls.to_numpy(), axis=1, kind="stable")[:, :most]
    effects = np.take_along_axis(falls.to_numpy(), order, axis=1)
    counts = (effects > 0) & (effects >= _LEAST_SHARE * effects[:, :1])
    places = np.array(match_columns(list(falls.columns), list(cells.columns)))
    table, columns = cells.to_numpy(object), dict[str, np.ndarray]()
    for rank in range(most):
        name, value, effect = np.full((3, len(falls)), None)
        if rank < order.shape[1]:
            rows = np.flatnonzero(counts[:, rank])
            name[rows] = falls.columns.to_numpy(object)[order[rows, rank]]
            value[rows] = list(map(_spelled, table[rows, places[order[rows, rank]]]))
            effect[rows] = [float(f"{each:.4g}") for each in effects[rows, rank]]
        prefix = f"reason_{rank + 1}"
        columns |= {prefix: name, f"{prefix}_value": value, f"{prefix}_effect": effect}
    return pd.DataFrame(columns, cells.index, dtype=object)


def _spelled(cell: object) -> str | None:
    if pd.isna(cell):
        return None
    return (
        as_text(cell).removesuffix(" 00:00:00") if isinstance(cell, pd.Timestamp) else as_text(cell)
    )
