"""Changes a saved model's threshold or prevalence, without refitting it.

The rule is applied to the validation scores that the file holds. With neither flag, this only
shows the model.

"""

import warnings

from absl import flags

from ucml_jax import estimators
from ucml_jax._base.files import check_output
from ucml_jax.cli import _model_flags

__doc__ += _model_flags.THRESHOLD_RULES

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model", None, "The file that `ucml fit` wrote.", flag_values=values)
    flags.DEFINE_string(
        "output", None, "The model file to write. By default, the same.", flag_values=values
    )
    _model_flags.define_decision_flags(values, None)


def run(values: flags.FlagValues) -> None:
    path, prevalence = _model_flags.required(values, "model"), _model_flags.prevalence(values)
    if values.output:
        check_output("--output", values.output, kind="model")
    model = estimators.load(path)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The summary has them.
        if values.prevalence is not None:
            model.set_prevalence(prevalence)
        if values.threshold is not None:
            model.set_threshold(values.threshold)
    if values.output or values.threshold or values.prevalence:
        estimators.save(model, values.output or path)
        print(f"{model.summary()}\n\nSaved the model to {values.output or path}.")
    else:
        print(model.summary())
