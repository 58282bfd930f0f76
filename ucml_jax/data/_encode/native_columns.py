"""A table in the form that boosting libraries take: numbers with gaps, and pandas categoricals."""

import numpy as np
import pandas as pd


def native_columns(features: pd.DataFrame, train: np.ndarray) -> pd.DataFrame:
    """Gives text the levels of the `train` rows, and a date its day, weekday, month and hour.

    The columns are numbered, since the libraries refuse some characters in names.
    """
    columns: list[pd.Series] = []
    for _, cells in features.items():
        if cells.dtype.kind == "M":
            days = (cells - pd.Timestamp(0, tz=cells.dt.tz)) / pd.Timedelta(days=1)
            columns += [days, cells.dt.day_of_week, cells.dt.month, cells.dt.hour]
        elif cells.dtype.kind in "biuf":
            columns.append(cells.astype(np.float64))
        else:
            cells = cells.astype("string")
            levels = sorted(cells[train].dropna().unique())
            columns.append(cells.where(cells.isin(levels)).astype(pd.CategoricalDtype(levels)))
    return pd.concat(columns, axis=1, keys=[f"x{place}" for place in range(len(columns))])
