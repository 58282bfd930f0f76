"""The ROC curve and its areas, on the host.

`metrics` has the same areas for traced rows. These take weights, and are float64 without compiling.
"""

from typing import NamedTuple, Self

import numpy as np


class Curve(NamedTuple):
    """The distinct scores, descending, and the weight flagged by passing the first 0, 1, 2, ..."""

    scores: np.ndarray
    tp: np.ndarray
    fp: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, scores: np.ndarray, weight: np.ndarray | float = 1.0) -> Self:
        """The curve of boolean labels and their scores."""
        negated, step = np.unique(-scores, return_inverse=True)
        tp, fp = (np.append(0.0, np.bincount(step, weight * side).cumsum()) for side in (y, ~y))
        return cls(-negated, tp, fp)

    def roc_auc(self) -> float:
        """The chance that a positive outscores a negative, with a tie counting one half."""
        return float(np.trapezoid(self.tp, self.fp) / (self.tp[-1] * self.fp[-1]))

    def average_precision(self) -> float:
        """The mean, over positives, of the precision among the rows that score at least as high."""
        flagged = (self.tp + self.fp)[1:]
        precision = self.tp[1:] / np.where(flagged > 0, flagged, 1)
        return float(np.diff(self.tp) @ precision / self.tp[-1])
