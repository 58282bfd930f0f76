"""Choosing a threshold from scores that the model did not train on."""

import numpy as np
from numpy.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.curve import Curve
from ucml_jax.estimators._fitting.targets import Scored, check_confidence, meets_target
from ucml_jax.estimators._model.calibration import checked_scores
from ucml_jax.estimators._model.rules import CONFIDENCE, MODEL_RULES, USAGE, Threshold, parse_rule

_ROUNDING = 1e-12


def choose_threshold(
    y: ArrayLike,
    scores: ArrayLike,
    rule: str = "balanced_accuracy",
    *,
    sample_weight: ArrayLike | None = None,
    confidence: float | None = CONFIDENCE,
    groups: ArrayLike | None = None,
    periods: ArrayLike | None = None,
) -> Threshold:
    """Picks the threshold that a rule asks for, midway between two neighbouring scores.

    Of equally good thresholds, the one in the widest gap between scores is taken.

    >>> choose_threshold([0, 0, 1, 0, 1], [1.0, 2.0, 4.0, 5.0, 9.0], "recall=0.9", confidence=None)
    Threshold(value=3.0, shortfall=None)

    Args:
        y: Labels [n]: 1 for the positive class, else 0.
        scores: Out-of-fold scores [n], higher for the positive class. NaN rows are left out.
        rule: One of these, where a share may also be written as `90%`.

            - `balanced_accuracy`, `gmean`, `f1`, `f2`, `fbeta=B`: the best value of that metric.
            - `cost=C`: the least total cost, when a miss costs as much as C false alarms.
            - `recall=R`: the fewest alerts that catch at least the share R of the positives.
            - `precision=P`: the most positives caught with a precision of at least P.
            - `budget=S`: the most alerts that are at most the share S of the rows.
        sample_weight: How much each row counts.
        confidence: The chance that `recall=R` or `precision=P` holds on new rows. A target that
            these rows cannot support raises `UnreachableTargetError`. With `None` the target is
            met on these rows alone, and on new ones about half of the time.
        groups: A label for each row [n]. For that chance, the rows that share one count as one.
        periods: A label for each row [n]. The chance then also allows for how periods differ.

    Returns:
        The threshold, with a sentence if the rule's requirement could not be met.
    """
    name, number = parsed = parse_rule(rule)
    if name in MODEL_RULES:
        raise InputError(f"{rule!r} is for a fitted model. For scores alone, use {USAGE}.")
    if not parsed.is_tuned:
        raise InputError(f"{rule!r} is a threshold already. To choose one, use {USAGE}.")
    check_confidence(confidence)
    rows = checked_scores(y, scores, sample_weight, "A threshold")
    curve = Curve.of(*rows)
    if parsed.is_target and confidence is not None:
        used = ~np.isnan(np.asarray(scores, float))
        used &= True if sample_weight is None else np.asarray(sample_weight, float) > 0
        scored = Scored(*rows, _codes("groups", groups, used), _codes("periods", periods, used))
        allowed = meets_target(scored, parsed, confidence)
        if name == "precision":
            allowed &= curve.tp == curve.tp[allowed].max()
        merit, shortfall = np.where(allowed, -np.arange(len(allowed)), -np.inf), None
    else:
        merit, shortfall = _merit(curve, name, number)
    gaps = np.concatenate([[0], -np.diff(curve.scores), [0]])
    passed = int(np.argmax(np.where(merit >= merit.max() - _ROUNDING, gaps, -1)))
    if passed == 0:
        # One float32 step up, so that it stays above the scores in either precision.
        above = np.nextafter(np.float32(curve.scores[0]), np.float32(np.inf))
        flags_none = f"Under the rule {rule}, no validation row is flagged."
        return Threshold(float(above), shortfall or flags_none)
    lowest, below = curve.scores[passed - 1], curve.scores[min(passed, len(curve.scores) - 1)]
    middle = lowest / 2 + below / 2
    return Threshold(float(middle if middle > below else lowest), shortfall)


def _codes(name: str, labels: ArrayLike | None, used: np.ndarray) -> np.ndarray | None:
    if labels is None:
        return None
    if np.shape(labels) != used.shape:
        raise InputError(f"{name} must have one value for each score.")
    return np.unique(np.asarray(labels)[used], return_inverse=True)[1]


def _merit(curve: Curve, name: str, number: float) -> tuple[np.ndarray, str | None]:
    """How good each point of the curve is, on a scale of about 1, and any shortfall."""
    tp, fp = curve.tp, curve.fp
    recall, false_rate, alerts = tp / tp[-1], fp / fp[-1], (tp + fp) / (tp[-1] + fp[-1])
    match name:
        case "balanced_accuracy":
            return recall - false_rate, None
        case "gmean":
            return recall * (1 - false_rate), None
        case "fbeta":
            return (1 + number**2) * tp / (number**2 * tp[-1] + tp + fp), None
        case "cost":
            return -(number * (tp[-1] - tp) + fp) / min(number * tp[-1], fp[-1]), None
        case "recall":
            return np.where(recall >= number - _ROUNDING, -alerts, -np.inf), None
        case "budget":
            return np.where(alerts <= number + _ROUNDING, alerts, -np.inf), None
    precision = np.append(0, tp[1:] / (tp + fp)[1:])
    shortfall = None
    if precision.max() < number - _ROUNDING:
        shortfall = (
            f"No threshold reaches a precision of {number:.1%} on the validation rows. "
            f"The threshold gives the best there is, {precision.max():.1%}."
        )
    allowed = precision >= min(number, precision.max()) - _ROUNDING
    return np.where(allowed & (tp == tp[allowed].max()), -alerts, -np.inf), shortfall
