"""Saving and loading a fitted estimator. docs/model_file.md describes the format."""

import os
from pathlib import Path
from typing import Any

from ucml_jax._base.errors import InputError
from ucml_jax._base.files import check_output
from ucml_jax.estimators._classifiers.base import MethodClassifier
from ucml_jax.estimators._classifiers.registry import METHODS, estimator_class
from ucml_jax.estimators._fitting.spec import FitSpec, Shape
from ucml_jax.estimators._model.fitted import fitted_of
from ucml_jax.estimators._storage import reading, writing

HOLDS_ROWS = (
    "This model scores by the training rows themselves, so anyone with its file could read them "
    "back. To save it all the same, give keep_rows=True, or --keep_rows, and guard the file."
)


def save(model: MethodClassifier, path: str | os.PathLike[str], *, keep_rows: bool = False) -> None:
    """Writes a fitted estimator to one file, without pickle. A failure leaves any old file whole.

    Args:
        model: One of this package's estimators.
        path: The file to write. Only an earlier model is replaced.
        keep_rows: Allow a model from which training rows can be read back: UCML, DeepUCML, or
            `AutoClassifier` at large effort, which includes them.
    """
    method = next((name for name in METHODS if type(model) is estimator_class(name)), None)
    if method is None:
        raise InputError(f"A {type(model).__name__} cannot be saved. Give one of our estimators.")
    fitted = fitted_of(model)
    if fitted.holds_unsaved_rows and not keep_rows:
        raise InputError(HOLDS_ROWS)
    check_output("path", path, kind="model")
    writing.write(fitted, method, path)


def load(path: str | os.PathLike[str]) -> MethodClassifier:
    """Reads what `save` or `ucml fit` wrote, in this or any earlier release. It runs no code.

    Args:
        path: The model file.

    Returns:
        The fitted estimator.
    """
    method, fitted = reading.read(Path(path), _spec)
    return estimator_class(method)(**fitted.params).set_fitted(fitted)


def _spec(method: str, params: dict[str, Any], shape: Shape) -> FitSpec:
    reading.require_known("method", [method], METHODS)
    estimator = estimator_class(method)
    reading.require_known("parameter", params, estimator().get_params())
    return estimator(**params).spec(shape)
