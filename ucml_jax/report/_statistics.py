"""Metrics with 95% intervals. One that the rows cannot give is NaN."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ucml_jax._core.curve import Curve, precision_recall_area, roc_area

RESAMPLES = 1_000

_Z = 1.959963984540054  # The normal quantile of 97.5%.
_AREAS = ("roc_auc", "average_precision")
_RATES = ("recall", "precision", "flagged")
_CHUNK = 2**21


class Estimate(NamedTuple):
    """A value and its 95% interval."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


def widened(estimates: dict[str, Estimate], effect: float, least: float = 0) -> dict[str, Estimate]:
    """The same where `effect` rows count as one. Each interval stays from `least` to 1."""
    if effect == 1:
        return estimates
    return {
        name: Estimate(value, *(value + np.subtract(ends, value) * effect**0.5).clip(least, 1))
        for name, (value, *ends) in estimates.items()
    }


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
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    low, high = centre - margin if hits else 0.0, centre + margin if hits < total else 1.0
    return Estimate(hits / total, low, high)


def brier(y: np.ndarray, probability: np.ndarray) -> Estimate:
    """The mean squared error of the probabilities, with a normal interval."""
    return Estimate(*np.clip(_mean((probability - y) ** 2), 0, 1).tolist())


def _mean(values: np.ndarray) -> Estimate:
    mean, size = float(values.mean()), len(values)
    margin = _Z * float(values.std(ddof=1)) / math.sqrt(size) if size > 1 else np.nan
    return Estimate(mean, mean - margin, mean + margin)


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
    if y.all() or not y.any():
        return dict.fromkeys(_AREAS, Estimate())
    return _estimates(_AREAS, _resampled(y, [(scores, np.zeros_like(y))], seed)[:, 0, :2])


def differences(
    y: np.ndarray, *models: tuple[np.ndarray, np.ndarray], seed: int
) -> dict[str, Estimate]:
    """The first model's metrics less the second's, each given as its probabilities and flags.

    Both are scored on the same resamples, so what they share cancels.
    """
    if y.all() or not y.any():
        return dict.fromkeys([*_AREAS, *_RATES, "brier"], Estimate())
    draws = _resampled(y, models, seed)
    first, second = ((probability - y) ** 2 for probability, _ in models)
    found = _estimates((*_AREAS, *_RATES), draws[:, 0] - draws[:, 1])
    return found | {"brier": _mean(first - second)}


def weighted_share(hit: np.ndarray, weight: np.ndarray, seed: int) -> Estimate:
    """The share of the weight that is hit, with a percentile interval."""
    if not weight.any():
        return Estimate()
    random = np.random.default_rng(seed)
    picks = (random.integers(len(hit), size=len(hit)) if n else ... for n in range(1 + RESAMPLES))
    sums = np.array([(weight[rows] @ hit[rows], weight[rows].sum()) for rows in picks])
    with np.errstate(invalid="ignore"):
        return _estimates(["share"], sums[:, :1] / sums[:, 1:])["share"]


def _estimates(names: Sequence[str], draws: np.ndarray) -> dict[str, Estimate]:
    """`draws` has the rows' own values first. A resample without a value is passed over."""
    found = {}
    for name, (value, *others) in zip(names, draws.T.tolist(), strict=True):
        known = [each for each in others if not math.isnan(each)]
        bounds = np.quantile(known, [0.025, 0.975]).tolist() if known else []
        found[name] = Estimate() if math.isnan(value) else Estimate(value, *bounds)
    return found


def _resampled(
    y: np.ndarray, models: Sequence[tuple[np.ndarray, np.ndarray]], seed: int
) -> np.ndarray:
    """Metrics [1 + RESAMPLES, model, metric]: on the rows, and then on resamples of each class.

    Rows that no metric tells apart are drawn as one cell, so the work grows with the positives.
    """
    steps = [np.searchsorted(-corners(y, scores).scores, -scores) for scores, _ in models]
    table = pd.DataFrame(np.column_stack([y, *steps, *(flagged for _, flagged in models)]))
    counted = table.value_counts(sort=False)
    cells, sizes = counted.index.to_frame().to_numpy().T, counted.to_numpy()
    random, parts, positive = np.random.default_rng(seed), [], cells[0] > 0
    for batch in np.array_split(np.arange(1 + RESAMPLES), -(-RESAMPLES * len(sizes) // _CHUNK)):
        drawn = np.zeros((len(batch), len(sizes)))
        for side in (positive, ~positive):
            total = sizes[side].sum()
            drawn[:, side] = random.multinomial(total, sizes[side] / total, len(batch))
        drawn[batch == 0] = sizes
        pairs = zip(cells[1 : 1 + len(models)], cells[1 + len(models) :], strict=True)
        parts.append([_metrics(drawn, positive, step, flagged) for step, flagged in pairs])
    return np.concatenate(parts, axis=-1).transpose(2, 0, 1)


def _metrics(
    drawn: np.ndarray, positive: np.ndarray, step: np.ndarray, flagged: np.ndarray
) -> np.ndarray:
    """`_AREAS` and `_RATES` [metric, draw], from each cell's rows [draw, cell]."""
    order = np.argsort(step, kind="stable")
    ends = np.flatnonzero(np.diff(step[order], append=step.max() + 1))
    tp, fp = ((drawn * side)[:, order].cumsum(1)[:, ends] for side in (positive, ~positive))
    positives = tp[:, -1]
    negatives = fp[:, -1]
    tp, fp = (np.pad(total, ((0, 0), (1, 0))) for total in (tp, fp))
    auc = roc_area(tp, fp)
    precision = precision_recall_area(tp, fp)
    caught, alerts = drawn @ (positive * flagged), drawn @ flagged
    right = caught / np.where(alerts > 0, alerts, np.nan)
    return np.array([auc, precision, caught / positives, right, alerts / (positives + negatives)])
