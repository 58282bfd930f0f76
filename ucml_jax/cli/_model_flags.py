"""What the commands that fit and use a model share. Importing this loads nothing heavy."""

from typing import Any

from absl import flags

from ucml_jax import estimators
from ucml_jax._base.errors import InputError
from ucml_jax._runtime.settings import configure_jax
from ucml_jax.estimators._model.rules import parse_number

THRESHOLD_RULES = """\
--threshold takes a probability, such as 0.2, or a rule for choosing one:

  balanced_accuracy, gmean   the best value of that metric
  f1, f2, fbeta=B            the best F-score, in which recall counts B times as much as precision
  cost=C                     the least cost, when a miss costs as much as C false alarms
  recall=90%                 the fewest alerts that catch this share of new positives
  precision=50%              the most positives caught at this precision on new rows
  budget=2%                  flag at most this share of the rows
  alerts_per_day=20          flag so many rows a day; validation must follow dates
  alert_cost=25              flag where probability × amount is at least this; it needs --amount
  method                     the method's own decision, such as UCML's vote
"""


def define_decision_flags(values: flags.FlagValues, default: str | None) -> None:
    """Defines `--threshold`, `--confidence` and `--prevalence`."""
    flags.DEFINE_string(
        "threshold", default, "A probability or a rule; see above.", flag_values=values
    )
    flags.DEFINE_string(
        "confidence",
        None,
        "The chance that a recall= or precision= rule holds on new rows, 90% at first. With none, "
        "the rule is met in validation only.",
        flag_values=values,
    )
    flags.DEFINE_string(
        "prevalence",
        None,
        "The positive class's share where the model will be used, such as 0.002 or 0.2%, "
        "or training for that of the training rows.",
        flag_values=values,
    )


def share(values: flags.FlagValues, name: str, word_for_none: str) -> float | None:
    """The value of a flag that takes a share, or `None` if it is unset or has that word."""
    text = values[name].value
    if text is None or text.lower() == word_for_none:
        return None
    if not 0 < (number := parse_number(text.strip())) < 1:
        raise InputError(
            f"--{name} cannot be {text!r}. Give a share such as 0.02 or 2%, or {word_for_none}."
        )
    return number


def required(values: flags.FlagValues, name: str) -> str:
    """The value of a file's flag that must be given."""
    if not values[name].value:
        wanted = values[name].help.removeprefix("The ")
        raise InputError(f"--{name}=FILE is missing. Name the {wanted}")
    return str(values[name].value)


def load_model(path: str) -> Any:
    """Sets JAX up for a command, and loads a model that shows its progress."""
    configure_jax()
    return estimators.load(path).set_params(verbose=True)
