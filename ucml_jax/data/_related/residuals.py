"""Whether rows that share something also share the errors of a model that cannot memorise."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

_BINS = 8
_MOST_LEVELS = 32
_RIDGE = 5.0
_PASSES = 2


class Agreement(NamedTuple):
    """How the errors of pairs of rows agree: in deviations of chance, and as a correlation."""

    z: float
    correlation: float


class Residuals(NamedTuple):
    """Each row's error y - p, and its variance."""

    error: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, bins: Iterable[np.ndarray]) -> Self:
        """Those of an additive logistic model, with one effect for each bin of each column."""
        log_odds = np.full(len(y), special.logit(y.mean()))
        for codes in list(bins) * _PASSES:
            p = special.expit(log_odds)
            step = np.bincount(codes, y - p) / (np.bincount(codes, p * (1 - p)) + _RIDGE)
            log_odds += step.clip(-1, 1)[codes]
        p = special.expit(log_odds)
        variance = p * (1 - p)
        error = y - p - variance * (y - p).sum() / variance.sum()
        return cls(error, variance * (error @ error) / variance.sum())

    def without(self, bins: Iterable[np.ndarray]) -> "Residuals":
        """What is left once each bin of some further columns has had its mean error taken out."""
        error = self.error
        for codes in bins:
            totals = np.bincount(codes, self.variance).clip(1e-12)
            error = error - self.variance * (np.bincount(codes, error) / totals)[codes]
        return Residuals(error, self.variance)

    def times(self, factor: np.ndarray) -> "Residuals":
        """The errors in the slope of a column, which is `factor`, in place of those in the rate."""
        error = self.error * factor
        variance = self.variance * factor**2
        return Residuals(error - variance * error.sum() / (variance.sum() or 1), variance)

    def agreement(self, cell: np.ndarray, apart: np.ndarray | None = None) -> Agreement:
        """Over the pairs of rows in one cell, but for those that share a code in `apart`.

        A cell counts in inverse proportion to its variance + 1, lest large ones drown the rest.
        """
        scale = 1 / np.sqrt(np.bincount(cell, self.variance) + 1)[cell]
        parts = [self.error * scale, np.sqrt(self.variance) * scale, self.variance * scale**2]
        if apart is not None:  # Rows that share both count as one, since their errors agree anyway.
            unit = combined(cell, apart)
            parts = [np.bincount(unit, part) for part in parts]
            cell = cell[np.unique(unit, return_index=True)[1]]
        error, deviation, variance = parts

        def over_pairs(values: np.ndarray) -> float:
            sums = np.bincount(cell, values)
            return float(sums @ sums - values @ values)

        total = over_pairs(error)
        # Either the square or the variance alone would misjudge rare positives.
        spread = max(over_pairs((error**2 + variance) / 2), 0)
        return Agreement(total / np.sqrt(2 * spread + 1e-9), total / (over_pairs(deviation) + 1e-9))


def combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code from 0 for each pair of codes."""
    return pd.factorize(first * (second.max() + 1) + second)[0]


def binned(ranks: np.ndarray, is_ordered: bool, bins: int = _BINS) -> np.ndarray:
    """A few bins of a column's codes: its quantiles, or else its commonest levels."""
    sizes = np.bincount(ranks)
    if is_ordered:
        return ((sizes.cumsum() - sizes / 2) * bins / len(ranks)).astype(np.intp)[ranks]
    is_common = sizes * _MOST_LEVELS >= len(ranks)
    return (is_common.cumsum() * is_common)[ranks]
