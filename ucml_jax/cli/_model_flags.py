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
  recall=90%                 the fewest alerts that catch this share of the positives
  precision=50%              the most positives caught at this precision or better
  budget=2%                  flag at most this share of the rows
  alerts_per_day=20          flag so many rows a day; the model needs dates as --time
  alert_cost=25              flag where probability × amount is at least this; it needs --amount
  method                     the method's own decision, such as UCML's vote
"""


def define_decision_flags(values: flags.FlagValues, default: str | None) -> None:
    """Defines `--threshold` and `--prevalence`."""
    flags.DEFINE_string(
        "threshold", default, "A probability or a rule; see above.", flag_values=values
    )
    flags.DEFINE_string(
        "prevalence",
        None,
        "The positive class's share where the model will be used, such as 0.002 or 0.2%, "
        "or training for that of the training rows.",
        flag_values=values,
    )


def prevalence(values: flags.FlagValues) -> float | None:
    """The share that `--prevalence` gives, or `None` for the training rows' own."""
    if values.prevalence in (None, "training"):
        return None
    share = parse_number(values.prevalence.strip())
    if not 0 < share < 1:
        raise InputError(
            f"--prevalence cannot be {values.prevalence!r}. Give a share such as 0.02 or 2%."
        )
    return share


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
