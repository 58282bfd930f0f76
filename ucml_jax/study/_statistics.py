"""Significance tests between two methods on one data set's splits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

LEVEL = 0.05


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
        first, second: The two methods' figures on the same splits.
        test_ratio: The number of test rows over the number of training rows.
    """
    from scipy import special  # scipy.stats takes several times as long to import.

    differences = (np.asarray(first, float) - np.asarray(second, float)).round(12)
    differences = differences[~np.isnan(differences)]
    count = len(differences)
    mean = float(differences.mean()) if count else np.nan
    if count < 2:
        return TTestResult(mean, np.nan, np.nan, count)
    error = float(np.sqrt((1 / count + test_ratio) * differences.var(ddof=1)))
    p = 2 * special.stdtr(count - 1, -abs(mean) / error) if error else float(mean == 0)
    return TTestResult(
        mean, float(special.stdtrit(count - 1, 1 - LEVEL / 2)) * error, float(p), count
    )


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjustment for a family of tests. A NaN stays, and does not count as a test."""
    p = np.array(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    p[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return p
