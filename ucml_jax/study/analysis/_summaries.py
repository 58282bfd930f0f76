"""Means over splits, and the checks of a frame of results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ucml_jax import metrics
from ucml_jax._base.errors import InputError, columns_of
from ucml_jax._core.status import Status

_FAILURES = ["error", "timeout", *(status.label for status in Status if status.failed)]


def lower_is_better(results: pd.DataFrame, metric: str) -> bool:
    """Tells a column's direction, which every table follows. Negate its means to rank them.

    Args:
        results: Results, means or tests. `attrs["lower_is_better"]` may list columns of your own.
        metric: The column.

    Returns:
        Whether it is listed there, or is a built-in error such as `log_loss`.
    """
    is_listed = metric in results.attrs.get("lower_is_better", ())
    return is_listed or metrics.lower_is_better(str(metric).removeprefix("own_"))


def summary(
    results: pd.DataFrame, metric: str, by: Sequence[str] = ("dataset", "method")
) -> pd.DataFrame:
    """Summarises a metric over the splits.

    Args:
        results: A row per cell. A column `failed`, or else `status`, says which cells failed;
            without either, those that have no value did.
        metric: The column to summarise.
        by: The columns to group by.

    Returns:
        Each group's `mean`, sample deviation `std` and `count` of values. The first two are NaN if
        a cell failed, since a mean over the rest would flatter the method.
    """
    keys = columns_of(results, by)
    check_numeric(results, metric)
    if "failed" not in results:
        failed = (
            results["status"].isin(_FAILURES) if "status" in results else results[metric].isna()
        )
        results = results.assign(failed=failed)
    groups = results.groupby(keys, sort=False, dropna=False, observed=True)
    table = groups[metric].agg(["mean", "std", "count"])
    table.loc[groups["failed"].any(), ["mean", "std"]] = np.nan
    return table


def mean_scores(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Lays out the means of `summary` for ranking.

    Args:
        results: A row per data set, method and split.
        metric: The column to average.

    Returns:
        Means [data set, method], rounded so that equal figures tie however they were summed.
    """
    check_cells(results)
    means = summary(results, metric)["mean"].unstack().round(9)
    means.attrs = results.attrs
    return means.loc[results["dataset"].unique(), results["method"].unique()]


def check_numeric(results: pd.DataFrame, metric: str) -> None:
    """Refuses a column that is missing or does not hold numbers."""
    if not pd.api.types.is_numeric_dtype(results[columns_of(results, metric)[0]]):
        raise InputError(f"The column {metric} holds text. Convert it with pd.to_numeric.")


def check_cells(results: pd.DataFrame) -> None:
    """Refuses results that do not have one row for each data set, method and split."""
    places = results[columns_of(results, ["dataset", "method", "split"])]
    if places.isna().any(axis=None) or places.duplicated().any():
        raise InputError(
            "Each row needs its own dataset, method and split. If another column, such as a "
            "ratio or a parameter, tells rows apart, select one of its values first."
        )
