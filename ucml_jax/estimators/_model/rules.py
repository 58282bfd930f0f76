"""Threshold rules, such as `recall=90%`: reading them, and saying them in words."""

import math
from typing import Any, NamedTuple

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import quote

# Each rule's number lies above 0 and at most here; `None` marks a rule that takes none.
_LARGEST = {
    "balanced_accuracy": None,
    "gmean": None,
    "fbeta": 1e6,
    "cost": 1e12,
    "recall": 1.0,
    "precision": 1.0,
    "budget": 1.0,
    "alerts_per_day": 1e12,
    "alert_cost": 1e18,
}
MODEL_RULES = {"alerts_per_day": "dates as --time", "alert_cost": "--amount"}
"""The rules that need more than scores and labels, and what a model must be fitted with."""
_ALIASES = {"f1": "fbeta=1", "f2": "fbeta=2"}
USAGE = "balanced_accuracy, gmean, f1, f2, fbeta=B, cost=C, recall=R, precision=P or budget=S"


CONFIDENCE = 0.9
"""The default chance that a target of recall or precision holds on new rows."""


class Threshold(NamedTuple):
    """A row is positive when its score is at least `value`.

    `shortfall` is `None`, or a sentence on how the rule's requirement could not be met.
    """

    value: float
    shortfall: str | None = None


class UnreachableTargetError(InputError):
    """The rows cannot show that a recall or a precision will hold.

    Attributes:
        best: The most that they support, as a rule such as `"recall=76%"`, or `None`.
        model: If a fit had already run, its estimator, with that rule or else the default one.
    """

    best: str | None = None
    model: Any = None


class Rule(NamedTuple):
    """A parsed rule. `probability` is a plain number, and `method` the method's own decision."""

    name: str
    number: float = math.nan

    @property
    def is_tuned(self) -> bool:
        """Whether the threshold is chosen on validation scores."""
        return self.name in _LARGEST and self.name not in MODEL_RULES

    @property
    def is_probability(self) -> bool:
        """Whether it fixes a probability, so that amounts play no part in it."""
        return self.name in ("method", "probability")

    @property
    def is_target(self) -> bool:
        """Whether it promises a figure for new rows."""
        return self.name in ("recall", "precision")

    @property
    def is_symmetric(self) -> bool:
        """Whether it gives the same labels whichever class is positive."""
        return self.name in ("balanced_accuracy", "gmean", "method") or self == ("probability", 0.5)

    @property
    def counts_rows(self) -> bool:
        """Whether it is about alerts, which count alike whatever their amounts."""
        return self.name in ("budget", "alerts_per_day", "precision")

    def __str__(self) -> str:
        return {
            "method": "the method's own decision",
            "probability": "as given",
            "balanced_accuracy": "best balanced accuracy",
            "gmean": "best G-mean",
            "fbeta": f"best F{self.number:g}",
            "cost": f"least cost, with a miss worth {self.number:g} false alarms",
            "recall": f"aiming at a recall of {100 * self.number:g}%",
            "precision": f"aiming at a precision of {100 * self.number:g}%",
            "budget": f"aiming to flag {100 * self.number:g}% of rows",
            "alerts_per_day": f"aiming at {self.number:g} alert{'s' * (self.number != 1)} a day",
            "alert_cost": "the cost of an alert",
        }[self.name]


def parse_rule(rule: object) -> Rule:
    """Reads a rule or a probability, and refuses anything else."""
    if rule == "method":
        return Rule("method")
    text = str(rule).strip().lower()
    name, _, argument = (part.strip() for part in _ALIASES.get(text, text).partition("="))
    if name not in _LARGEST:
        if 0 < parse_number(text) < 1:
            return Rule("probability", parse_number(text))
        raise InputError(
            f"The threshold cannot be {rule!r}. Give {USAGE}. A model also takes a probability "
            "between 0 and 1, method, alerts_per_day=N or alert_cost=A."
        )
    largest = _LARGEST[name]
    if largest is None and argument:
        raise InputError(f"The threshold rule {name} takes no number. Leave out '={argument}'.")
    is_share = argument.endswith("%") and name in MODEL_RULES
    if largest is not None and (is_share or not 0 < parse_number(argument) <= largest):
        wanted = "a share above 0 and at most 1" if largest == 1 else "a positive number"
        example = f"{name}=0.2 or {name}=20%" if largest == 1 else f"{name}=5"
        count = " For a number of alerts, see alerts_per_day or --top." * (name == "budget")
        raise InputError(f"The threshold rule {rule!r} needs {wanted}, as in {example}.{count}")
    if name == "budget" and parse_number(argument) == 1 and not argument.endswith("%"):
        raise InputError(
            "budget=1 would flag every row. Write budget=100% for that, or budget=1% for one row "
            "in a hundred. For a number of alerts, see alerts_per_day or --top."
        )
    return Rule(name, parse_number(argument))


def describe_threshold(threshold: object, level: float, amount: str | None) -> str:
    """A model's threshold and the rule that gave it, in words."""
    rule = parse_rule(threshold)
    if amount is None or rule.is_probability:
        return f"probability {level:.4g} ({rule})"
    return f"expected loss {level:,.6g}, as probability × {quote(amount)} ({rule})"


def parse_number(text: str) -> float:
    """Reads 0.02 or 2%, and gives NaN for anything else."""
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return math.nan
