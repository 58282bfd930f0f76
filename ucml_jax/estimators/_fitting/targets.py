"""Which thresholds will meet a target of recall or precision on new rows.

Both rest on the exact binomial bound of Clopper and Pearson. For recall that is the order-statistic
bound. For precision, which need not fall as the threshold does, thresholds are tested in a fixed
sequence, as in Learn then Test (Angelopoulos et al., 2021). With weights or groups, the number of
trials is Kish's effective one, which counts a group's rows as if they shared one outcome.
"""

import math
import numbers
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ucml_jax._base.errors import InputError
from ucml_jax.estimators._model.calibration import within_classes
from ucml_jax.estimators._model.rules import Rule, UnreachableTargetError

# The sequence starts at three places, from this many alerts up to as many as there are positives.
_FIRST_ALERTS = 20
_STARTS = 3
_ROUNDING = 1e-9


class Scored(NamedTuple):
    """Out-of-fold rows: boolean labels, scores, positive weights, and codes from 0."""

    y: np.ndarray
    scores: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None = None
    periods: np.ndarray | None = None


def check_confidence(confidence: object) -> None:
    """Refuses anything but `None` or a chance."""
    if confidence is not None and not (
        isinstance(confidence, numbers.Real) and 0.5 <= float(confidence) < 1
    ):
        raise InputError(
            f"The confidence must be from 0.5 to below 1, or None, not {confidence!r}."
        )


def meets_target(rows: Scored, rule: Rule, confidence: float) -> np.ndarray:
    """Whether the target holds at each point of the rows' `Curve`. At none, it raises."""
    step = np.unique(-rows.scores, return_inverse=True)[1] + 1
    bound = _recall_bound if rule.name == "recall" else _precision_bound
    lower = bound(rows, step, 1 - confidence)
    if rows.periods is not None and np.ptp(rows.periods):
        over_periods = _bound_over_periods(rows, rows.periods, step, rule.name, confidence)
        lower = np.minimum(lower, over_periods)
    allowed = lower >= rule.number - _ROUNDING
    if allowed.any():
        return allowed
    scale = 100 if lower.max() < 0.99 else 10_000
    best = math.floor(scale * lower.max()) * 100 / scale
    positives = _trials(rows, step, rows.weight * rows.y)[-1]
    count = f"{rows.y.sum():,} positive rows"
    remedy = "lower the confidence, or add rows."
    if positives < rows.y.sum() - 0.5:
        count += f", which count as {positives:,.0f} independent ones,"
    if rule.name == "precision":
        remedy = "lower the confidence, or add rows or columns that rank the positives better."
    elif rows.groups is not None:
        remedy += " If the rows are in fact independent, fit with cv='rows' (--cv=rows)."
    error = UnreachableTargetError(
        f"The scores of the {count} cannot show that {rule.name}={100 * rule.number:g}% will hold "
        f"on new rows with {100 * confidence:g}% confidence. "
        + (
            f"The most that they support is {rule.name}={best:g}%. Ask for that, "
            if best
            else "Use another rule, "
        )
        + remedy
    )
    error.best = f"{rule.name}={best:g}%" if best else None
    raise error


def _running(step: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of the values over the rows that each point of the curve flags."""
    return np.bincount(step, values).cumsum()


def _trials(rows: Scored, step: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(Σw)² / Σw² over the flagged rows at each point, where w adds up within each group."""
    order = np.argsort(step, kind="stable")
    groups = order if rows.groups is None else rows.groups[order]
    ordered = weight[order] / weight.max()
    totals = pd.Series(ordered).groupby(groups, sort=False).cumsum().to_numpy()
    squares = _running(step[order], totals**2 - (totals - ordered) ** 2)
    return _running(step[order], ordered) ** 2 / np.where(squares > 0, squares, 1)


def _lower_bound(share: np.ndarray, trials: np.ndarray, risk: float) -> np.ndarray:
    successes = share * trials
    bound = special.betaincinv(successes.clip(1e-9), (trials - successes).clip(0) + 1, risk)
    return np.where(successes > 0, bound, 0)


def _recall_bound(rows: Scored, step: np.ndarray, risk: float) -> np.ndarray:
    weight = rows.weight * rows.y
    caught, place = np.unique(_running(step, weight), return_inverse=True)
    return _lower_bound(caught / caught[-1], _trials(rows, step, weight)[-1], risk)[place]


def _precision_bound(rows: Scored, step: np.ndarray, risk: float) -> np.ndarray:
    """The highest precision for which the sequence of tests reaches each point and passes it.

    Each start has a share of the risk, which it hands on to the next if all its tests pass.
    """
    # A class's mean weight is a known factor of the odds, and no source of chance.
    weight = within_classes(rows.y, rows.weight)
    factor = rows.weight[rows.y].mean() / rows.weight[~rows.y].mean()
    share = _running(step, weight * rows.y) / _running(step, weight).clip(1e-300)
    trials = _trials(rows, step, weight)
    positives = _trials(rows, step, weight * rows.y)[-1]
    wanted = np.geomspace(min(_FIRST_ALERTS, positives), positives, _STARTS)
    reached = np.maximum.accumulate(trials).searchsorted(wanted - _ROUNDING)
    starts = np.unique(reached.clip(1, len(trials) - 1))
    ends = [*starts[1:], len(trials)]
    lower = np.zeros(len(trials))
    for first in range(len(starts)):
        carried = 1.0
        for last in range(first, len(starts)):
            part = slice(starts[last], ends[last])
            own = _lower_bound(share[part], trials[part], risk * (last - first + 1) / len(starts))
            passed = np.minimum.accumulate(np.minimum(own, carried))
            lower[part] = np.maximum(lower[part], passed)
            carried = passed[-1]
    return factor * lower / (factor * lower + 1 - lower)


def _bound_over_periods(
    rows: Scored, periods: np.ndarray, step: np.ndarray, name: str, confidence: float
) -> np.ndarray:
    """Student's bound at each point, with the error of a ratio whose clusters are the periods."""
    weights = [rows.weight * (periods == period) for period in np.unique(periods)]
    caught = np.array([_running(step, weight * rows.y) for weight in weights])
    among = caught[:, -1:] if name == "recall" else np.array([_running(step, w) for w in weights])
    total = among.sum(0).clip(1e-300)
    share = caught.sum(0) / total
    error = np.std(caught - share * among, 0, ddof=1) * np.sqrt(len(weights)) / total
    lower = (share - special.stdtrit(len(weights) - 1, confidence) * error).clip(0)
    return np.minimum.accumulate(lower[::-1])[::-1] if name == "recall" else lower
