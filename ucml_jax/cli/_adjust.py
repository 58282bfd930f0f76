"""Changes a saved model's threshold, confidence or prevalence, without refitting it.

The rule is applied to the validation scores that the file holds. With none of those flags, this
only shows the model.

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
    path = _model_flags.required(values, "model")
    prevalence = _model_flags.share(values, "prevalence", "training")
    confidence = _model_flags.share(values, "confidence", "none")
    if values.output:
        check_output("--output", values.output, kind="model")
    model = estimators.load(path)
    rule = model.threshold if values.threshold is None else values.threshold
    is_changed = any(values[name].present for name in ("threshold", "confidence", "prevalence"))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The summary has them.
        if values.confidence is not None:
            model.set_params(confidence=confidence)
        if values.prevalence is not None:  # The old rule may be out of reach at the new prevalence.
            model.set_threshold("balanced_accuracy").set_prevalence(prevalence)
        if is_changed:
            model.set_threshold(rule)
    if values.output or is_changed:
        estimators.save(model, values.output or path)
        print(f"{model.summary()}\n\nSaved the model to {values.output or path}.")
    else:
        print(model.summary())
