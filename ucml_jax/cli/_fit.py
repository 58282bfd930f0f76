"""Fits a model to a labelled table, prints its cross-validated results and saves it.

TRAIN is CSV, TSV, Excel, Parquet, KEEL or ARFF. Text columns and gaps are handled, and ID-like
columns are left out. `ucml inspect TRAIN` shows how it is read. Several files with the same
columns are read as one.

--like=MODEL repeats that model's fit on new files. --drop, --text, --missing and --param add to
its settings, other flags replace them, and an empty one such as --time= unsets one.

"""

import inspect
import warnings
from typing import Any

from absl import flags

from ucml_jax import estimators
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._base.files import check_output
from ucml_jax._runtime import table_flags
from ucml_jax._runtime.command_line import parse_value
from ucml_jax._runtime.settings import configure_jax
from ucml_jax.cli import _model_flags

__doc__ += _model_flags.THRESHOLD_RULES

ARGUMENTS = ("TRAIN...",)


def define_flags(values: flags.FlagValues) -> None:
    methods = "; ".join(f"{name}: {entry.title}" for name, entry in estimators.METHODS.items())
    flags.DEFINE_string("model", None, "The model file to write.", flag_values=values)
    flags.DEFINE_string("like", None, "A model file whose recipe to repeat.", flag_values=values)
    flags.DEFINE_string(
        "amount",
        None,
        "A column that says what a miss of each row costs. Rows are then flagged and ranked by "
        "probability times amount.",
        flag_values=values,
    )
    flags.DEFINE_string("method", "auto", f"{methods}.", flag_values=values)
    flags.DEFINE_multi_string(
        "param", [], "A parameter of the method, such as c=1 or soft=False", flag_values=values
    )
    flags.DEFINE_integer("folds", 5, "The number of validation folds.", 2, 100, flag_values=values)
    flags.DEFINE_integer(
        "seed", 0, "Seeds the folds and the method.", 0, 2**32 - 1, flag_values=values
    )
    flags.DEFINE_bool(
        "typed_labels",
        False,
        "Save labels such as 0 and 1, or true and false, as numbers or booleans and not as text.",
        flag_values=values,
    )
    _model_flags.define_decision_flags(values, "balanced_accuracy")
    table_flags.define_label_flags(values)
    table_flags.define_reading_flags(values)


def run(values: flags.FlagValues, *train: str) -> None:
    path = _model_flags.required(values, "model")
    check_output("--model", path, *train, *filter(None, [values.like]), kind="model")
    shared = {
        "threshold": ("threshold", values.threshold),
        "prevalence": ("prevalence", _model_flags.prevalence(values)),
        "folds": ("cv", values.folds),
        "seed": ("random_state", values.seed),
        "amount": ("amount", values.amount or None),
    }
    options = table_flags.label_options(values) | table_flags.reading_options(values)
    configure_jax()
    like = estimators.load(values.like) if values.like else None
    model = estimators.estimator_class(values.method)()
    if like is not None:
        model = model if values["method"].present else type(like)()
        inherited = model.get_params() if type(model) is type(like) else dict(shared.values())
        model.set_params(**{name: getattr(like, name) for name in inherited})
        model.set_params(read_options=None, pos_label=None)  # The recipe has these.
        shared = {flag: pair for flag, pair in shared.items() if values[flag].present}
        options = {name: value for name, value in options.items() if values[name].present}
    model.set_params(verbose=True, **dict(shared.values()))
    model.set_params(**_params(values.param, model.get_params()))
    options |= {"positive": values.positive, "typed_labels": values.typed_labels}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The summary has them.
        estimators.fit_file(model, train, like=like, **options)
    estimators.save(model, path)
    print(f"{model.summary()}\n\nSaved the model to {path}.")


def _params(settings: list[str], known: dict[str, Any]) -> dict[str, Any]:
    shared = inspect.signature(estimators.MethodClassifier).parameters  # These have flags.
    own, params = [name for name in known if name not in shared], {}
    for setting in settings:
        name, _, text = (part.strip() for part in setting.partition("="))
        check_name("--param", name, own)
        if not text:
            raise InputError(f"--param={name} needs a value, as in --param={name}={known[name]}.")
        params[name] = parse_value(text)
    return params
