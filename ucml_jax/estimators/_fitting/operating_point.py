"""Applying a threshold rule to a model's validation rows, with their amounts and their days."""

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ucml_jax._base.errors import InputError
from ucml_jax.estimators._fitting.thresholds import Threshold, choose_threshold
from ucml_jax.estimators._model.amounts import miss_weights
from ucml_jax.estimators._model.rules import MODEL_RULES, parse_rule

if TYPE_CHECKING:
    from ucml_jax.estimators._model.fitted import FittedModel, Head


def head_threshold(fitted: "FittedModel", head: "Head") -> Threshold:
    """The threshold that the model's rule and prevalence give one of its heads."""
    rule, validation = parse_rule(fitted.threshold), fitted._validation
    if rule.name == "method":
        value = head.log_odds(fitted._method.threshold)
        # A tie goes to the smaller side.
        return Threshold(float(np.nextafter(value, np.inf if head.sign < 0 else value)))
    if rule.name == "probability":
        return Threshold(float(special.logit(rule.number)))
    if rule.name == "alert_cost":
        return Threshold(float(np.log(rule.number)))
    y, weight = validation.codes == head.code, validation.weight_at(head.code, fitted.prevalence)
    log_odds = head.log_odds(head.scores)[:, None]
    scores = fitted._priorities(log_odds, np.c_[validation.amounts])[:, 0]
    if rule.name == "alerts_per_day" and validation.rows_per_day:
        return _per_day(y, scores, rule.number, validation.rows_per_day)
    if validation.amounts is not None and not rule.counts_rows:
        weight = weight * miss_weights(y, validation.amounts)
    return choose_threshold(y, scores, fitted.threshold, sample_weight=weight)


def _per_day(y: np.ndarray, scores: np.ndarray, alerts: float, rows: float) -> Threshold:
    value, flags_none = choose_threshold(y, scores, f"budget={min(100, 100 * alerts / rows)}%")
    if alerts >= rows:
        return Threshold(value, f"Validation had {rows:,.4g} rows a day, so every row is flagged.")
    return Threshold(
        value, flags_none and f"At {alerts:g} alerts a day, no validation row is flagged."
    )


def check_settings(
    threshold: Any, prevalence: Any, num_classes: int, given: dict[str, Any]
) -> None:
    """Refuses settings that cannot be applied. `given` has what each of `MODEL_RULES` needs."""
    rule = parse_rule(threshold).name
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
