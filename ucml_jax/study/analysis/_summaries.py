"""Means over splits, and the correlation between UCML's sets."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ucml_jax._errors import unknown_name
from ucml_jax._status import Status

_FAILURES = ["error", "timeout", *(status.label for status in Status if status.failed)]


def summary(
    results: pd.DataFrame, metric: str, by: Sequence[str] = ("dataset", "method")
) -> pd.DataFrame:
    """Summarises a metric over the splits.

    Args:
        results: A row per cell. A column `failed`, or else `status`, can say which cells failed.
        metric: The column to summarise.
        by: The columns to group by.

    Returns:
        Each group's `mean`, sample deviation `std` and `count` of values. The first two are NaN if
        a cell failed, since a mean over the rest would flatter the method.
    """
    keys = [by] if isinstance(by, str) else list(by)
    check_columns(results, *keys, metric)
    if "failed" not in results:
        results = results.assign(failed="status" in results and results["status"].isin(_FAILURES))
    groups = results.groupby(keys, sort=False)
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
    means = summary(results, metric)["mean"].unstack().round(9)
    return means.loc[results["dataset"].unique(), results["method"].unique()]


def mean_rv(features: np.ndarray) -> float:
    """The mean RV coefficient, ‖C_jl‖² / (‖C_jj‖ ‖C_ll‖), for the covariances C of sets j ≠ l.

    It is the squared correlation when k is 1. Like cosine distance, it ignores rotation and scale.

    Args:
        features: Each row's features in each set [n, v, k].

    Returns:
        A number from 0, for uncorrelated sets, to 1.
    """
    n, v, k = features.shape
    centred = (features - features.mean(0)).reshape(n, v * k)
    squares = ((centred.T @ centred).reshape(v, k, v, k) ** 2).sum((1, 3))
    sizes = np.sqrt(np.outer(squares.diagonal(), squares.diagonal()))
    pairs = (sizes > 0) & ~np.eye(v, dtype=bool)
    return float((squares[pairs] / sizes[pairs]).mean()) if pairs.any() else np.nan


def check_columns(results: pd.DataFrame, *names: str) -> None:
    """Refuses results that lack one of these columns."""
    for name in names:
        if name not in results:
            raise unknown_name("column of the results", name, map(str, results))
