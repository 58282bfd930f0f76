"""Amounts: what it costs to miss each row."""

from collections.abc import Iterable

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import count, quote
from ucml_jax.data._read.frames import TypedColumn


def amounts_of(
    columns: Iterable[TypedColumn], name: str, typical: float | None, notices: list[str]
) -> np.ndarray:
    """The only column's numbers, with 0 for negative ones and `typical`, or the mean, for gaps."""
    column = next(iter(columns), None)
    if column is None or column.kind != "number":
        raise InputError(f"The --amount column {quote(name)} must hold numbers. Name another.")
    gaps, negative = np.isnan(column.values), column.values < 0
    amounts = column.values.clip(0)
    if typical is None:
        if not (amounts > 0).any():
            raise InputError(f"The --amount column {quote(name)} has no value above 0.")
        typical = float(amounts[~gaps].mean())
    for found, what, value in (gaps, "empty", f"{typical:,.6g}"), (negative, "negative", "0"):
        if found.any():
            rows = count(int(found.sum()), "row")
            text = f"The amount {quote(name)} is {what} in {rows}, and counts as {value}."
            notices.append(Notice("column", text))
    return np.where(gaps, typical, amounts)


def miss_weights(y: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Weights of 1 for the negatives, and for the positives their amount over its mean."""
    mean = amounts[y].mean()
    return np.where(y, np.maximum(amounts / mean, 1e-9), 1.0) if mean else np.ones(len(y))
