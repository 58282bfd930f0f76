"""Metrics with 95% intervals. One that the rows cannot give is NaN."""

from typing import NamedTuple, Self

import numpy as np
from scipy import stats

from ucml_jax._curve import Curve

RESAMPLES = 1_000


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


class Confusion(NamedTuple):
    """The confusion matrix of one threshold."""

    caught: int
    missed: int
    false_alarms: int
    passed: int

    @classmethod
    def of(cls, y: np.ndarray, flagged: np.ndarray) -> Self:
        """Counts the four outcomes.

        Args:
            y: Whether each row is positive.
            flagged: Whether the model says so.

        Returns:
            The counts.
        """
        cells = y & flagged, y & ~flagged, ~y & flagged, ~y & ~flagged
        return cls(*(int(cell.sum()) for cell in cells))

    def rates(self) -> dict[str, Estimate]:
        """Recall, precision, specificity and the share of rows flagged."""
        tp, fn, fp, tn = self
        return {
            "recall": proportion(tp, tp + fn),
            "precision": proportion(tp, tp + fp) if tp + fn else Estimate(),
            "specificity": proportion(tn, tn + fp),
            "flagged": proportion(tp + fp, sum(self)),
        }

    def diagnostics(self) -> tuple[float, float, float]:
        """Youden's index, and the positive and negative likelihood ratios."""
        tp, fn, fp, tn = np.array(self, float)
        with np.errstate(divide="ignore", invalid="ignore"):
            recall, false_rate = tp / (tp + fn), fp / (fp + tn)
            return recall - false_rate, recall / false_rate, (1 - recall) / (1 - false_rate)


def proportion(hits: int, total: int) -> Estimate:
    """A share with Wilson's interval."""
    if not total:
        return Estimate()
    interval = stats.binomtest(hits, total).proportion_ci(method="wilson")
    return Estimate(hits / total, float(interval.low), float(interval.high))


def brier(y: np.ndarray, probability: np.ndarray) -> Estimate:
    """The mean squared error of the probabilities, with a normal interval."""
    errors = (probability - y) ** 2
    mean = float(errors.mean())
    margin = 1.96 * float(stats.sem(errors)) if len(y) > 1 else np.nan
    return Estimate(mean, *np.clip([mean - margin, mean + margin], 0, 1).tolist())


def corners(y: np.ndarray, scores: np.ndarray) -> Curve:
    """The curve, with each run of negatives as one step. That changes no ranking metric."""
    curve = Curve.of(y, scores)
    gains = np.diff(curve.tp) > 0
    kept = gains | np.append(gains[1:], True)
    return Curve(
        curve.scores[kept], curve.tp[np.append(True, kept)], curve.fp[np.append(True, kept)]
    )


def ranking(y: np.ndarray, scores: np.ndarray, seed: int) -> dict[str, Estimate]:
    """ROC AUC and average precision, with percentile intervals from resampling each class."""
    names = "roc_auc", "average_precision"
    if y.all() or not y.any():
        return dict.fromkeys(names, Estimate())
    curve, random = corners(y, scores), np.random.default_rng(seed)

    def resampled(total: np.ndarray) -> np.ndarray:
        return np.append(0, random.multinomial(int(total[-1]), np.diff(total) / total[-1]).cumsum())

    def areas(each: Curve) -> tuple[float, float]:
        return each.roc_auc(), each.average_precision()

    draws = [areas(Curve(curve.scores, *map(resampled, curve[1:]))) for _ in range(RESAMPLES)]
    table = np.vstack([areas(curve), np.quantile(draws, [0.025, 0.975], axis=0)])
    return {name: Estimate(*row) for name, row in zip(names, table.T.tolist(), strict=True)}
