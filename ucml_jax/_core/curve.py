"""The ROC curve and its areas, on the host.

`metrics` has the same areas for traced, masked rows. These are for reports and thresholds, which
need weights and float64, and cannot wait to compile a program for each number of rows.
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
        return float(roc_area(self.tp, self.fp))

    def average_precision(self) -> float:
        """The mean, over positives, of the precision among the rows that score at least as high."""
        return float(precision_recall_area(self.tp, self.fp))


def roc_area(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    """ROC AUC from running counts [..., step] that start at zero."""
    return np.trapezoid(tp, fp) / (tp[..., -1] * fp[..., -1])


def precision_recall_area(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    """Average precision from running counts [..., step] that start at zero."""
    flagged = (tp + fp)[..., 1:]
    precision = tp[..., 1:] / np.where(flagged > 0, flagged, 1)
    return np.vecdot(np.diff(tp), precision) / tp[..., -1]
