"""Fits a model to a labelled table, prints its cross-validated results and saves it.

TRAIN is CSV, TSV, Excel, Parquet, KEEL or ARFF. Text columns and gaps are handled, and ID-like
columns are left out. `ucml inspect TRAIN` shows how it is read. Several files with the same
columns are read as one.

--like=MODEL repeats that model's fit on new files. --drop, --text, --number, --missing and --param
add to its settings, other flags replace them, and an empty one such as --time= unsets one.

"""

import inspect
import warnings
from pathlib import Path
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
    flags.DEFINE_string(
        "cv",
        "5",
        "The number of validation folds, which keep related rows together and follow a time that "
        "matters. Or rows, for five plain folds of rows that are independent.",
        flag_values=values,
    )
    flags.DEFINE_alias("folds", "cv", flag_values=values)
    flags.DEFINE_integer(
        "seed", 0, "Seeds the folds and the method.", 0, 2**32 - 1, flag_values=values
    )
    flags.DEFINE_bool(
        "keep_rows",
        False,
        "Save a model that scores by the training rows themselves, as --method=ucml does. Anyone "
        "with its file can read them back.",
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
        "prevalence": ("prevalence", _model_flags.share(values, "prevalence", "training")),
        "cv": ("cv", _folds(values.cv)),
        "seed": ("random_state", values.seed),
        "amount": ("amount", values.amount or None),
    }
    if values.confidence is not None or values.like:
        shared["confidence"] = ("confidence", _model_flags.share(values, "confidence", "none"))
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
    _check_can_be_saved(model, values.keep_rows)
    try:
        # The summary repeats the warnings.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            estimators.fit_file(model, train, like=like, **options | {"positive": values.positive})
    except estimators.UnreachableTargetError as error:
        if error.model is None:
            raise
        # An earlier model stays in place, lest a job go on with a threshold that nobody chose.
        fallback = str(Path(path).with_suffix(f".fallback{Path(path).suffix}"))
        _save(model, fallback, values.keep_rows)
        raise InputError(
            f"{error} The fit was saved to {fallback}, with {model.fitted_.threshold}. `ucml "
            "adjust` gives it another --threshold or --confidence, and --output names it."
        ) from error
    _save(model, path, values.keep_rows)


def _folds(text: str) -> int | str:
    if text == "rows":
        return text
    if not (text.isdecimal() and 2 <= int(text) <= 100):
        raise InputError(f"--cv must be a number from 2 to 100, or rows, not {text!r}.")
    return int(text)


def _check_can_be_saved(model: Any, keep_rows: bool) -> None:
    """Refuses before the fit what `save` would refuse after it."""
    import numpy as np

    from ucml_jax.estimators._classifiers.saving import HOLDS_ROWS
    from ucml_jax.estimators._fitting.spec import Shape

    if not keep_rows and model.spec(Shape(np.array([10, 10]))).learner.holds_rows:
        raise InputError(HOLDS_ROWS)


def _save(model: Any, path: str, keep_rows: bool) -> None:
    estimators.save(model, path, keep_rows=keep_rows)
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
