"""Significance tests between two methods on one data set's splits."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ucml_jax._base.errors import InputError, unknown_name
from ucml_jax.study.analysis._summaries import check_cells, check_numeric

SIGNIFICANCE_LEVEL = 0.05
"""The level at which tables and figures call a difference significant."""


class TTestResult(NamedTuple):
    """A mean difference, the half-width of its 95% interval, its p-value and the pairs used."""

    difference: float
    margin: float
    p: float
    pairs: int


def corrected_t_test(first: ArrayLike, second: ArrayLike, test_ratio: float) -> TTestResult:
    """The corrected resampled t-test of Nadeau and Bengio (2003), two-sided.

    Splits of one data set share rows, so the variance of the mean of J differences is taken as
    (1/J + `test_ratio`) times theirs, where the plain t-test has 1/J. Pairs with a NaN are left
    out, and with fewer than two pairs the p-value is NaN.

    >>> test = corrected_t_test([0.8, 0.9, 0.7, 0.8], [0.7, 0.7, 0.6, 0.6], test_ratio=0.25)
    >>> print(f"{test.difference:.2f} {test.p:.3f}")
    0.15 0.035

    Args:
        first: One method's figure on each split.
        second: Another's on the same splits.
        test_ratio: The number of test rows over the number of training rows.

    Returns:
        The test of `first - second`.
    """
    from scipy import special  # scipy.stats takes several times as long to import.

    if np.shape(first) != np.shape(second):
        raise InputError(
            f"Give a figure per split for both, not {np.shape(first)} and {np.shape(second)}."
        )
    differences = (np.asarray(first, float) - np.asarray(second, float)).round(12)
    differences = differences[~np.isnan(differences)]
    count = len(differences)
    mean = float(differences.mean()) if count else np.nan
    if count < 2:
        return TTestResult(mean, np.nan, np.nan, count)
    error = float(np.sqrt((1 / count + test_ratio) * differences.var(ddof=1)))
    p = 2 * special.stdtr(count - 1, -abs(mean) / error) if error else float(mean == 0)
    return TTestResult(
        mean, float(special.stdtrit(count - 1, 1 - SIGNIFICANCE_LEVEL / 2)) * error, float(p), count
    )


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjustment: the i-th lowest of m p-values, from 0, is multiplied by m - i.

    Args:
        p_values: A family of tests. A NaN stays, and does not count as a test.

    Returns:
        The adjusted values in the same order. None is below that of a lower p-value, or above 1.
    """
    p = np.array(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    p[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return p


def paired_t_tests(
    results: pd.DataFrame, metric: str, reference: str, test_ratio: float | Mapping[str, float]
) -> pd.DataFrame:
    """Sets each method against a reference on each data set, with `corrected_t_test`.

    Args:
        results: A row per data set, method and split.
        metric: The column to compare.
        reference: The method to subtract.
        test_ratio: Test rows per training row, as in `Trial.test_ratio`; or that by data set.

    Returns:
        A row per data set and other method, with the fields of `TTestResult`, the number of
        `splits`, and `p_holm`, which is adjusted within each data set.
    """
    check_cells(results)
    check_numeric(results, metric)
    rows = []
    for dataset, cells in results.groupby("dataset", sort=False, observed=True):
        values = cells.pivot(index="split", columns="method", values=metric)
        if reference not in values:
            raise unknown_name(f"reference on {dataset}", reference, map(str, values))
        others = [method for method in cells["method"].unique() if method != reference]
        ratio = test_ratio[dataset] if isinstance(test_ratio, Mapping) else test_ratio
        tests = [corrected_t_test(values[m], values[reference], ratio) for m in others]
        for method, test, p in zip(others, tests, holm([t.p for t in tests]), strict=True):
            rows.append((dataset, method, *test, len(values), p))
    columns = ["dataset", "method", *TTestResult._fields, "splits", "p_holm"]
    table = pd.DataFrame(rows, columns=columns).set_index(columns[:2])
    table.attrs = results.attrs
    return table
