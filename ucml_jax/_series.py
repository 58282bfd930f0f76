"""Converting a pandas column to numbers, for the encoder and for the times of validation."""

import numpy as np
import pandas as pd

from ucml_jax._errors import InputError
from ucml_jax._messages import row_name
from ucml_jax._text import as_text, quote


def is_plain_number(dtype: object) -> bool:
    """Whether a dtype holds real numbers or booleans, nullable ones included."""
    return getattr(dtype, "kind", "O") in "biuf"


def to_numbers(name: str, cells: pd.Series) -> np.ndarray:
    """Gives a column as float64 with NaN for gaps. Durations are in seconds."""
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if cells.dtype.kind in "cM":
        raise InputError(f"Column {quote(name)} has type {cells.dtype}. It needs real numbers.")
    if not is_plain_number(cells.dtype):
        parsed = pd.to_numeric(cells.astype(object), errors="coerce")
        _refuse_unparsed(name, cells, parsed, "number")
        cells = parsed
    return cells.to_numpy(dtype=np.float64, na_value=np.nan)


def to_days(name: str, cells: pd.Series) -> np.ndarray:
    """Gives dates, or ISO 8601 text, as days since 1970 in UTC with NaN for gaps."""
    source = cells if cells.dtype.kind == "M" else cells.astype("string")
    dates = pd.to_datetime(source, errors="coerce", utc=True, format="ISO8601")
    _refuse_unparsed(name, cells, dates, "date such as 2024-01-31")
    naive = dates.dt.tz_localize(None).to_numpy(dtype="datetime64[us]", na_value=None)
    return (naive - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def _refuse_unparsed(name: str, cells: pd.Series, parsed: pd.Series, expected: str) -> None:
    for row in np.flatnonzero(parsed.isna().to_numpy() & cells.notna().to_numpy()).tolist():
        if as_text(cells.iloc[row]):
            raise InputError(
                f"Column {quote(name)} has {quote(cells.iloc[row])} in {row_name(cells, row)}, "
                f"where a {expected} is expected. Correct it, or leave it missing."
            )
