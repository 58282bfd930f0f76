"""How much each member counts in AutoClassifier, from out-of-fold scores."""

import numpy as np
from scipy import optimize, special

from ucml_jax.estimators._model.calibration import clip_outliers, platt_scaling, platt_targets

_SHRINKAGE = 60.0
_LEAST_SHARE = 0.01
# In standard errors.
_CLEARLY_BEHIND = 3.0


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
