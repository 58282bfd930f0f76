"""AutoClassifier's model of two families, and how much each member counts in it."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ucml_jax import auto
from ucml_jax._core.curve import Curve
from ucml_jax.estimators._families.trees.model import Trees
from ucml_jax.estimators._fitting.calibration import clip_outliers, platt_scaling, platt_targets

_SHRINKAGE = 60.0
# With this many positives, the kernel machines start out with twice a tree member's weight.
_KERNEL_POSITIVES = 200
_LEAST_SHARE = 0.01
# In standard errors.
_CLEARLY_BEHIND = 3.0


class Ensemble(NamedTuple):
    """Kernel machines, if any, and trees. `blend` has the former's members and then the latter's.

    The kernel model's own blend repeats its part of that one, so that it scores its part.
    """

    kernels: auto.Model | None
    trees: Trees
    blend: auto.Blend


def blend_families(
    kernels: np.ndarray, trees: np.ndarray, y: np.ndarray, weight: np.ndarray, rule: str
) -> auto.Blend:
    """Weighs the members by their out-of-fold scores [n, member], under one of `auto.BLENDS`.

    Kernel machines that were dropped have NaN for the later folds' rows, and get no share.
    """
    scores, is_whole = np.hstack([kernels, trees]), kernels.size and not np.isnan(kernels).any()
    taking_part = np.arange(scores.shape[1]) >= (0 if is_whole else kernels.shape[1])
    weights, share = np.zeros((2, scores.shape[1]))
    if rule != "weighted":
        weights[taking_part], share[taking_part], *_ = auto.fit_blend(
            scores[:, taking_part], y, rule
        )
    elif not is_whole:
        weights[taking_part], share[taking_part] = stack(trees, y, weight, np.ones(trees.shape[1]))
    else:
        inner = auto.fit_blend(kernels, y)
        prior = np.append(1 + _KERNEL_POSITIVES / y.sum(), np.ones(trees.shape[1]))
        outer = stack(np.column_stack([kernels @ inner.weights, trees]), y, weight, prior)
        weights, share = (np.append(a[0] * b, a[1:]) for a, b in zip(outer, inner, strict=False))
    curves = [Curve.of(y[k], s[k]) for s, k in zip(scores.T, ~np.isnan(scores.T), strict=True)]
    figures = [c.roc_auc() for c in curves], [c.average_precision() for c in curves]
    return auto.Blend._make(np.array([weights, share, *figures], np.float32))


def stack(
    scores: np.ndarray, y: np.ndarray, weight: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A logistic regression on the members' calibrated log-odds, without negative coefficients.

    The coefficients w are drawn towards the proportions p, by the penalty 30·‖w - p·Σw‖². Here
    p ∝ prior·exp(-L/√n₊), for a member's summed log loss L. So a few positives give nearly those
    proportions, while many find the members that complement each other.

    Returns:
        Each member's factor for its scores, and its share.
    """
    varies = np.ptp(scores, axis=0) > 1e-6 * abs(scores).max(0)
    slopes, log_odds = _calibrated(scores, y, weight)
    target = platt_targets(y, weight)
    losses = weight @ (np.logaddexp(0, log_odds) - target[:, None] * log_odds)
    merit = np.log(prior) - losses / np.sqrt(y.sum())
    start = special.softmax(np.where(varies | ~varies.any(), merit, -np.inf))
    centred = (log_odds - log_odds.mean(0)) * varies

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        z, away = centred @ line[:-1] + line[-1], line[:-1] - start * line[:-1].sum()
        error = weight * (special.expit(z) - target)
        total = weight @ (np.logaddexp(0, z) - target * z) + _SHRINKAGE * (away @ away) / 2
        gradient = np.append(error @ centred + _SHRINKAGE * (away - away @ start), error.sum())
        return total / y.sum(), gradient / y.sum()

    bounds = [(0, None if each else 0) for each in varies] + [(None, None)]
    first = np.append(start * varies, log_odds.mean())
    found = optimize.minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10).x
    share = found[:-1] if found[:-1].any() else start
    share = np.where(share >= _LEAST_SHARE * share.sum(), share, 0)
    return slopes * varies * share / share.sum(), share / share.sum()


def is_clearly_behind(
    own: np.ndarray, other: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> bool:
    """Whether one family's best member loses to another's, by a paired test of the log loss.

    Each has scores [n, member]. Rows with a NaN are left out.
    """
    known = ~np.isnan(own).any(1) & ~np.isnan(other).any(1)
    y, weight, best = y[known], weight[known], []
    if y.all() or not y.any():
        return False
    for scores in (own, other):
        log_odds = _calibrated(scores[known], y, weight)[1]
        losses = weight[:, None] * (np.logaddexp(0, log_odds) - y[:, None] * log_odds)
        best.append(losses[:, losses.sum(0).argmin()])
    gap = best[0] - best[1]
    return bool(gap.mean() > _CLEARLY_BEHIND * gap.std() / np.sqrt(len(gap)))


def _calibrated(
    scores: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's Platt slope, and its log-odds [n, member]."""
    slopes, intercepts, _ = np.array([platt_scaling(y, each, weight) for each in scores.T]).T
    clipped = np.column_stack([clip_outliers(y, each) for each in scores.T])
    return slopes, slopes * clipped + intercepts
