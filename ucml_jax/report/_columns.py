"""A column that an evaluation needs beside the model's own, such as a segment or an amount."""

from typing import Any

import numpy as np
import pandas as pd

from ucml_jax import data
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import count, find_column, locate, quote
from ucml_jax.data._read.frames import Frame, TypedColumn, as_array, as_frame, as_named_frame
from ucml_jax.data._related.entities import cells_of
from ucml_jax.estimators import FittedModel
from ucml_jax.estimators._model.fitted import design_effect


def entity_effect(fitted: FittedModel, X: Any, y: np.ndarray) -> float:
    """How many rows count as one since they share an entity, in the class where it is most."""
    frame = as_named_frame(X)
    if frame is None or not fitted.entity:
        return 1.0
    places = locate(fitted.entity, list(frame.names or ()))
    codes = [pd.factorize(np.asarray(frame.columns[at]))[0] + 1 for at in places if at >= 0]
    if len(codes) < len(places):
        return 1.0
    # A placeholder's rows are each on their own, so a batch of a few entities counts by rows.
    groups = cells_of(codes)
    return max(design_effect(groups[side]) for side in (y, ~y))


def typed_column(fitted: FittedModel, X: Any, wanted: Any, rows: int, flag: str) -> TypedColumn:
    """Types one of X's columns by its name, or the values given, with training's spellings."""
    if isinstance(wanted, str):
        whole = as_named_frame(X)
        if whole is None or whole.names is None:
            raise InputError(f"X has no column names, so give {flag[2:]} as a value for each row.")
        name = find_column(wanted, whole.names, flag)
        is_text = fitted.encoder.kinds.get(name) in ("text", "literal")
        cells = whole.columns[whole.names.index(name)]
        frame = Frame([cells], whole.index, (name,), (name,) * is_text)
    elif np.shape(wanted) != (rows,):
        raise InputError(f"{flag[2:]} must be a column's name, or values for {count(rows, 'row')}.")
    else:
        cells = wanted if isinstance(wanted, pd.Series) else pd.Series(as_array(wanted))
        name = str(cells.name or flag[2:])
        frame = as_frame(cells.to_frame(name))
    # A constant beside it, since an encoder refuses a table of IDs alone.
    frame = Frame([*frame.columns, np.zeros(rows)], frame.index, (name, f"{name} "), frame.text)
    encoder = data.Encoder.fit(
        frame, declared_levels=False, read_options=fitted.encoder.read_options
    )
    for column in encoder.typed_columns(frame, [name]):
        return column
    cause = "is empty" if encoder.columns[0].kind == "empty" else "names single rows, like an ID"
    raise InputError(f"The {flag} column {quote(name)} {cause}. Name another.")
