"""What an estimator has learnt about one class against the rest, and how it decides."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ucml_jax.estimators._calibration import Calibration, softened
from ucml_jax.estimators._thresholds import Threshold, choose_threshold, parse_rule

OWN_THRESHOLD = "method"


@dataclasses.dataclass(frozen=True, eq=False)
class Head:
    """One class against the rest. Two classes need one head, and more need one each.

    Attributes:
        index: The class's place in `classes_`.
        sign: -1 if the class is the larger side, since a method always scores the smaller.
        model: The method's model, as NumPy arrays.
        scores: The method's out-of-fold score for each validation row.
        calibration: From those scores to the log-odds of the smaller side.
        status: The `Status` code of the final fit.
    """

    index: int
    sign: int
    model: Any
    scores: np.ndarray
    calibration: Calibration
    status: int

    def log_odds(self, scores: Any, shift: float) -> np.ndarray:
        """The class's log-odds at the method's scores."""
        slope, intercept, _ = self.calibration
        return softened(self.sign * (slope * np.asarray(scores, float) + intercept) + shift)


class Validation(NamedTuple):
    """The rows that got an out-of-fold score: their classes, their weights, and how it was done."""

    codes: np.ndarray
    weight: np.ndarray
    description: str

    def prevalence(self, index: int) -> float:
        """A class's share of the weight."""
        return float(np.average(self.codes == index, weights=self.weight))

    def weight_at(self, index: int, prevalence: float | None) -> np.ndarray:
        """The weights that give a class another prevalence."""
        if prevalence is None:
            return self.weight
        own = self.prevalence(index)
        factors = prevalence / own, (1 - prevalence) / (1 - own)
        return self.weight * np.where(self.codes == index, *factors)


class Decision(NamedTuple):
    """A head's settings: what is added to its log-odds, and the threshold on the result."""

    shift: float
    threshold: Threshold


def decide(
    head: Head, validation: Validation, rule: Any, prevalence: float | None, own_threshold: float
) -> Decision:
    """Applies a threshold rule at a deployment prevalence. It needs no refit."""
    shift = 0.0
    if prevalence is not None:
        shift = float(special.logit(prevalence) - special.logit(validation.prevalence(head.index)))
    if rule == OWN_THRESHOLD:
        value = head.log_odds(own_threshold, shift)
        # A tie goes to the smaller side.
        return Decision(
            shift, Threshold(float(np.nextafter(value, np.inf if head.sign < 0 else value)))
        )
    name, probability = parse_rule(rule)
    if name == "probability":
        return Decision(shift, Threshold(float(special.logit(probability))))
    y, weight = validation.codes == head.index, validation.weight_at(head.index, prevalence)
    log_odds = head.log_odds(head.scores, shift)
    return Decision(shift, choose_threshold(y, log_odds, rule, sample_weight=weight))
