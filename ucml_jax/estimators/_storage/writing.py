"""From a fitted model to its file."""

import numbers
import os
from typing import Any

import msgspec
import numpy as np
import pandas as pd

import ucml_jax
from ucml_jax._base.errors import InputError
from ucml_jax.data._read.options import as_tuple
from ucml_jax.estimators._model.fitted import FittedModel, Head
from ucml_jax.estimators._storage import archive
from ucml_jax.estimators._storage.document import Arrays, Document, SavedHead, SavedOrigin, by_path


def write(fitted: FittedModel, method: str, path: str | os.PathLike[str]) -> None:
    """Writes the model of the estimator that `method` names."""
    if fitted.classes.dtype.kind not in "biufUO":
        raise InputError(f"Labels of type {fitted.classes.dtype} cannot be saved. Use text.")
    structure = fitted.kind.structure(fitted.heads[0].model)
    arrays = _validation_arrays(fitted)
    if fitted.profile is not None:
        arrays |= {f"profile/{name}": array for name, array in fitted.profile._asdict().items()}
    for number, head in enumerate(fitted.heads):
        arrays |= {f"heads/{number}/model/{n}": leaf for n, leaf in by_path(head.model).items()}
    document = Document(
        written_by=ucml_jax.__version__,
        method=method,
        params=_plain_params(fitted),
        classes=fitted.classes.tolist(),
        class_type="U" if fitted.classes.dtype.kind == "U" else fitted.classes.dtype.name,
        class_sizes=fitted.class_sizes.tolist(),
        entity=fitted.entity,
        positive_is_guessed=fitted.positive_is_guessed,
        origin=SavedOrigin(*fitted.origin),
        pattern_shape=fitted.pattern_shape,  # type: ignore[arg-type]
        width=fitted.width,
        structure=structure,
        axes=by_path(fitted.kind.layout(structure)),
        validation=fitted.validation.description,
        confidence=fitted.confidence,
        notices=[(getattr(each, "kind", "other"), str(each)) for each in fitted.fit_notices],
        heads=list(map(_saved_head, fitted.heads)),
        encoder=fitted.encoder.to_dict(),
        profile=fitted.profile is not None,
        recipe=fitted.recipe,
        training_sha256=fitted.training_sha256,
        rows_per_day=fitted.validation.rows_per_day,
    )
    archive.write(path, msgspec.to_builtins(document, enc_hook=_builtin), arrays)


def _builtin(value: Any) -> Any:
    return str(value) if isinstance(value, str) else value.tolist()


def _validation_arrays(fitted: FittedModel) -> Arrays:
    """The validation rows in the order of their scores, so that none can be matched to a table."""
    validation = fitted.validation
    columns = {
        "validation/periods": validation.periods,
        "validation/amounts": validation.amounts,
        "validation/weight": validation.weight,
        "validation/codes": validation.codes.astype(np.uint8),
    }
    for number, head in enumerate(fitted.heads):
        columns[f"heads/{number}/known_scores"] = head.known_scores
        columns[f"heads/{number}/scores"] = head.scores
    arrays = {name: values for name, values in columns.items() if values is not None}
    order = np.lexsort(list(arrays.values()))
    arrays = {name: values[order] for name, values in arrays.items()}
    if validation.groups is not None:
        arrays["validation/groups"] = pd.factorize(validation.groups[order])[0]
    return arrays


def _plain_params(fitted: FittedModel) -> dict[str, Any]:
    """A splitter or a `RandomState` is left out: it is code, and only a refit would use it."""
    params: dict[str, Any] = fitted.params | {"amount": fitted.amount}
    if options := params.pop("read_options"):
        params["read_options"] = {
            name: list(as_tuple(value)) if name in ("missing", "text") else value
            for name, value in options.items()
            if value is not None
        }
    return {
        name: np.asarray(value).tolist()
        for name, value in params.items()
        if name != "verbose"
        and (name not in ("cv", "random_state") or isinstance(value, numbers.Integral | str))
    }


def _saved_head(head: Head) -> SavedHead:
    threshold, shortfall = head.threshold
    return SavedHead(
        index=head.code,
        sign=1 if head.sign > 0 else -1,
        status=int(head.status),
        **head.calibration._asdict(),
        shift=head.shift,
        threshold=threshold,
        shortfall=shortfall,
    )
