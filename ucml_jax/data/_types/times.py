"""The times that order rows for validation."""

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import row_name
from ucml_jax._base.text import quote


def days_spanned(days: np.ndarray) -> float:
    """From the first time to the last. A date without a time of day stands for all of it."""
    return float(np.ptp(days) + (not np.ptp(days) or bool((days % 1 == 0).all())))


def to_days(name: str, cells: pd.Series) -> np.ndarray:
    """Gives dates, or ISO 8601 text, as days since 1970 in UTC. It takes no gaps."""
    source = cells if cells.dtype.kind == "M" else cells.astype("string")
    dates = pd.to_datetime(source, errors="coerce", utc=True, format="ISO8601")
    if (unread := dates.isna().to_numpy()).any():
        row = int(unread.argmax())
        raise InputError(
            f"Column {quote(name)} has {quote(cells.iloc[row])} in {row_name(cells, row)}, "
            "where a date such as 2024-01-31 is expected. Correct it."
        )
    naive = dates.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
    return (naive - np.datetime64(0, "us")) / np.timedelta64(1, "D")
