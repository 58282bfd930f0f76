"""Applying a threshold rule to a model's validation rows, with their amounts and their days."""

import dataclasses
import numbers
from typing import Any

import numpy as np
from scipy import special

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import quote
from ucml_jax.estimators._fitting.targets import check_confidence
from ucml_jax.estimators._fitting.thresholds import choose_threshold
from ucml_jax.estimators._model.amounts import miss_weights
from ucml_jax.estimators._model.fitted import FittedModel, Head, Validation
from ucml_jax.estimators._model.rules import (
    MODEL_RULES,
    Threshold,
    UnreachableTargetError,
    parse_rule,
)


@dataclasses.dataclass(frozen=True)
class OperatingPoint:
    """An estimator's parameters of these names, which can change without a refit."""

    threshold: Any
    prevalence: float | None = None
    confidence: float | None = None


def adjusted(fitted: FittedModel, point: OperatingPoint) -> FittedModel:
    """The model at another operating point."""
    validation = fitted.validation
    check_point(point, len(fitted.classes), validation.rows_per_day is not None, fitted.amount)
    if fitted.positive_is_guessed:
        require_symmetry(point, fitted.classes, fitted.amount)
    params = fitted.params | vars(point)
    fitted = dataclasses.replace(fitted, sha256=None, params=params, **vars(point))
    heads = []
    for head in fitted.heads:
        own = validation.prevalence(head.code)
        head = head._replace(
            shift=float(special.logit(point.prevalence or own) - special.logit(own))
        )
        heads.append(head._replace(threshold=_head_threshold(fitted, head)))
    return dataclasses.replace(fitted, heads=tuple(heads))


def _head_threshold(fitted: FittedModel, head: Head) -> Threshold:
    """The threshold that the model's rule and prevalence give one of its heads."""
    rule = parse_rule(fitted.threshold)
    if rule.name == "method":
        value = head.log_odds(fitted.kind.threshold)
        # A tie goes to the smaller side.
        return Threshold(float(np.nextafter(value, np.inf if head.sign < 0 else value)))
    if rule.name == "probability":
        return Threshold(float(special.logit(rule.number)))
    if rule.name == "alert_cost":
        return Threshold(float(np.log(rule.number)))
    validation = fitted.validation
    point = OperatingPoint(fitted.threshold, fitted.prevalence, fitted.confidence)

    def on(scores: np.ndarray) -> Threshold:
        priorities = fitted.priorities(head.log_odds(scores)[:, None], np.c_[validation.amounts])
        return validated_threshold(validation, head.code, priorities[:, 0], point)

    if head.known_scores is None or not (rule.is_target or rule.counts_rows):
        return on(head.scores)
    # Later rows may be of new entities or of known ones, and a requirement must hold for both.
    thresholds, refusals = [], []
    for scores in (head.scores, head.known_scores):
        try:
            thresholds.append(on(scores))
        except UnreachableTargetError as error:
            refusals.append(error)
    if refusals:
        raise min(refusals, key=lambda error: parse_rule(error.best).number if error.best else 0)
    stricter = min if rule.name == "recall" else max
    return stricter(thresholds, key=lambda each: each.value)


def validated_threshold(
    validation: Validation, code: int, scores: np.ndarray, point: OperatingPoint
) -> Threshold:
    """Applies a tuned rule to some scores of the validation rows, for one class."""
    rule = parse_rule(point.threshold)
    y = validation.codes == code
    if rule.name == "alerts_per_day" and validation.rows_per_day:
        return _per_day(y, scores, rule.number, validation.rows_per_day)
    weight = validation.weight_at(code, point.prevalence)
    if validation.amounts is not None and not rule.counts_rows:
        weight = weight * miss_weights(y, validation.amounts)
    return choose_threshold(
        y,
        scores,
        point.threshold,
        sample_weight=weight,
        confidence=point.confidence,
        groups=validation.groups,
        periods=validation.periods,
    )


def _per_day(y: np.ndarray, scores: np.ndarray, alerts: float, rows: float) -> Threshold:
    value, flags_none = choose_threshold(y, scores, f"budget={min(100, 100 * alerts / rows)}%")
    if alerts >= rows:
        return Threshold(value, f"Validation had {rows:,.4g} rows a day, so every row is flagged.")
    return Threshold(
        value, flags_none and f"At {alerts:g} alerts a day, no validation row is flagged."
    )


def require_symmetry(point: OperatingPoint, classes: np.ndarray, amount: str | None) -> None:
    """Refuses what depends on the positive class, for classes of which neither is clearly that."""
    if (
        amount is not None
        or point.prevalence is not None
        or not parse_rule(point.threshold).is_symmetric
    ):
        raise InputError(
            f"The classes {quote(classes[0])} and {quote(classes[1])} are of similar size, and "
            "this threshold, prevalence or amount depends on which is positive. Fit with "
            "pos_label, or --positive."
        )


def check_point(
    point: OperatingPoint, num_classes: int, is_dated: bool, amount: str | None
) -> None:
    """Refuses settings that cannot be applied."""
    threshold = point.threshold
    prevalence = point.prevalence
    rule = parse_rule(threshold).name
    check_confidence(point.confidence)
    given = {"alerts_per_day": is_dated or None, "alert_cost": amount}
    if num_classes > 2 and given["alert_cost"] is not None:
        raise InputError(
            f"An amount needs two classes, but there are {num_classes}. Name --positive."
        )
    if rule in MODEL_RULES and given[rule] is None:
        raise InputError(
            f"The threshold {threshold} needs a model fitted with {MODEL_RULES[rule]}."
        )
    if rule == "alerts_per_day" and prevalence is not None:
        raise InputError(
            "alerts_per_day counts the training rows of a day, but a prevalence says that they "
            "were sampled. Use budget=S instead."
        )
    # Each class could meet its requirement alone, but not once they compete for the rows.
    if num_classes > 2 and rule in ("recall", "precision", "budget", "alerts_per_day"):
        raise InputError(
            f"The threshold {threshold} needs two classes, but there are {num_classes}. Find one "
            "class against the rest, or use another rule."
        )
    if prevalence is None:
        return
    if not (isinstance(prevalence, numbers.Real) and 0 < float(prevalence) < 1):
        raise InputError(f"The prevalence must be a share between 0 and 1, not {prevalence!r}.")
    if num_classes > 2:
        raise InputError(f"A prevalence needs two classes, but there are {num_classes}.")
