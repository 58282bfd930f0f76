"""Platt scaling that is strictly increasing, however few the positives."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special

from ucml_jax._base.errors import InputError

# The least slope, in log-odds per standard deviation of the scores.
_LEAST_SLOPE = 0.01
# Log-odds beyond this grow logarithmically, so that far rows keep their order as probabilities.
LINEAR_RANGE = 15.0
# How far beyond the classes' quartiles a score counts, in multiples of their range.
_OUTLIER_REACH = 2.0
# The rows of each class that are added to each period, lest a few stand for very many.
_PERIOD_PRIOR = 5
# The number of values that a float16 can take. More rows than this are pooled.
_POOLS = 2**16


class Calibration(NamedTuple):
    """A rising logistic curve: log-odds = slope·score + intercept.

    `informative` is false if the scores are no better than chance, and the slope is at its floor.
    """

    slope: float
    intercept: float
    informative: bool


def platt_scaling(y: ArrayLike, scores: ArrayLike, weight: ArrayLike | None = None) -> Calibration:
    """Fits a rising logistic curve to out-of-fold scores, at the rows' own prevalence.

    It minimises the log loss against Platt's targets, (n₊ + 1) / (n₊ + 2) and 1 / (n₋ + 2), which
    keep the slope finite where the classes are separable. Scores far outside both classes'
    quartiles are clipped first. `CalibratedClassifierCV` differs in that its slope may be negative.

    Args:
        y: Labels [n]: 1 for the positive class, else 0.
        scores: Scores [n], higher for the positive class. NaN rows are left out.
        weight: How much each row counts. A class that weighs more as a whole moves the curve, as
            another prevalence would.

    Returns:
        The curve. A score's probability is `expit(slope * score + intercept)`.
    """
    y, scores, weight = checked_scores(y, scores, weight, "Platt scaling")
    scores = clip_outliers(y, scores)
    weight = weight / weight.max()
    shift = np.log(weight[y].mean()) - np.log(weight[~y].mean())
    weight = within_classes(y, weight)
    share = weight / weight.sum()
    positives, negatives = len(y) * share[y].sum(), len(y) * share[~y].sum()
    target = platt_targets(y, weight)
    centre, spread = scores.mean(), scores.std() if np.ptp(scores) else 1.0
    standard = (scores - centre) / spread
    # Measured per row of the rarer class, the tolerances mean the same at any prevalence.
    share /= min(positives, negatives) / len(y)
    if len(y) > _POOLS:
        share, standard, target = _pooled(share, standard, target)

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        z = line[0] * standard + line[1]
        error = share * (special.expit(z) - target)
        return share @ (np.logaddexp(0, z) - target * z), np.array([error @ standard, error.sum()])

    slope, offset = optimize.minimize(
        loss,
        [_LEAST_SLOPE, np.log(positives / negatives)],
        jac=True,
        method="L-BFGS-B",
        bounds=[(_LEAST_SLOPE, None), (None, None)],
        tol=1e-12,
    ).x
    intercept = shift + offset - slope * centre / spread
    return Calibration(float(slope / spread), float(intercept), bool(slope > _LEAST_SLOPE))


def checked_scores(
    y: ArrayLike, scores: ArrayLike, weight: ArrayLike | None, purpose: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the boolean labels, scores and weights of the rows that have a score and a weight."""
    labels, values = np.asarray(y), np.asarray(scores, float)
    weights = np.ones(labels.shape) if weight is None else np.asarray(weight, float)
    if not (labels.ndim == 1 and labels.shape == values.shape == weights.shape):
        raise InputError("y, the scores and the weights must be vectors of one length.")
    if not np.isin(labels, (0, 1)).all():
        raise InputError("y must hold 1 for the positive class and 0 for the rest.")
    if np.isinf(values).any() or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("Scores must not be infinite, and weights must be finite, none negative.")
    used = ~np.isnan(values) & (weights > 0)
    positive = labels[used] == 1
    if positive.all() or not positive.any():
        raise InputError(
            f"{purpose} needs scores of both classes, but there are {positive.sum():,} positive "
            f"and {(~positive).sum():,} negative rows."
        )
    return positive, values[used], weights[used] / weights.max()


def within_classes(codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weights with a mean of 1 in each class, among its rows that have any.

    What is taken out is a change of prevalence. Left in, it would act as a regulariser.
    """
    weight = weight / weight.max()
    means = np.bincount(codes, weight) / np.bincount(codes, weight > 0).clip(1)
    return weight / np.where(means > 0, means, 1)[codes.astype(np.intp)]


def equal_prevalence(
    codes: np.ndarray, weight: np.ndarray, periods: np.ndarray | None
) -> np.ndarray:
    """Weights that give each period nearly the classes' shares of all of them.

    A model cannot know a later period's rate, so it is judged by its order within each period.
    """
    if periods is None:
        return weight
    table = np.zeros((periods.max() + 1, codes.max() + 1))
    np.add.at(table, (periods, codes), weight)
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum()
    prior = _PERIOD_PRIOR * table.sum(0) / np.bincount(codes, weight > 0).clip(1)
    even = weight * ((expected + prior) / (table + prior))[periods, codes]
    return even * (table.sum(0) / np.bincount(codes, even))[codes]


def equal_medians(scores: np.ndarray, periods: np.ndarray | None) -> np.ndarray:
    """Moves each period's scores [n, ...] to the median of the last, whose model is the latest.

    A model that has just seen a bad spell raises all its scores, which says nothing of their order.
    """
    if periods is None:
        return scores
    medians = pd.DataFrame(scores).groupby(periods).transform("median").to_numpy()
    return scores + np.nan_to_num(medians[periods.argmax()] - medians).reshape(scores.shape)


def platt_targets(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Labels drawn in from 0 and 1 by Laplace's rule of succession."""
    share = weight / weight.sum()
    positives, negatives = len(y) * share[y].sum(), len(y) * share[~y].sum()
    return np.where(y, (positives + 1) / (positives + 2), 1 / (negatives + 2))


def clip_outliers(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Clips the scores that lie far outside both classes' quartiles.

    A linear model scores a wild cell without bound, and one such row would flatten the curve.
    """
    quartiles = np.array([np.quantile(scores[side], [0.25, 0.75]) for side in (y, ~y)])
    reach = _OUTLIER_REACH * np.ptp(quartiles)
    return scores.clip(quartiles.min() - reach, quartiles.max() + reach) if reach else scores


def _pooled(share: np.ndarray, standard: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """Joins the rows whose scores agree to three digits, at their weighted mean."""
    pools = standard.astype(np.float16).view(np.uint16).astype(np.intp)
    sums = np.array([np.bincount(pools, share * values) for values in (1, standard, target)])
    total, *others = sums[:, sums[0] > 0]
    return [total, *(other / total for other in others)]


def compress_tails(log_odds: np.ndarray) -> np.ndarray:
    """Compresses extreme log-odds, which would all round to a probability of 0 or 1."""
    linear = np.clip(log_odds, -LINEAR_RANGE, LINEAR_RANGE)
    return linear + np.sign(log_odds) * np.log1p(np.abs(log_odds - linear))
