"""Checking what an estimator is given."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ucml_jax._base.errors import InputError
from ucml_jax._base.labels import default_positive
from ucml_jax._base.limits import MAX_CLASSES
from ucml_jax._base.text import as_text, count, locate_labels, quote
from ucml_jax.data._read.frames import Frame, as_array, as_frame, as_named_frame
from ucml_jax.data._types.times import to_days

_NUMBERS = (np.float64, np.float32, np.int64)
# The cells of an array that the encoder types, and that scikit-learn's check would refuse.
_TYPED = (str, bytes, datetime.date, datetime.timedelta, np.datetime64)


def as_table(x: Any) -> tuple[Frame, tuple[int, ...] | None]:
    """Gives rows for an `Encoder`, and (p, q) if they are the stacked columns of patterns."""
    if (frame := as_named_frame(x)) is not None:
        return frame, None
    array = as_array(x)
    cells = array.flat if array.ndim == 2 and array.dtype.kind in "OUSM" else ()
    if any(cell is None or cell is pd.NA or isinstance(cell, _TYPED) for cell in cells):
        return as_frame(array), None
    array = check_array(array, dtype=_NUMBERS, ensure_all_finite=False, allow_nd=True)
    if array.ndim > 3:
        raise InputError(f"X has shape {array.shape}. Give rows [n, dim] or patterns [n, p, q].")
    if array.ndim == 3:
        return as_frame(np.swapaxes(array, 1, 2).reshape(len(array), -1)), array.shape[1:]
    return as_frame(array), None


def as_classes(y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Gives the sorted classes, and each row's index among them."""
    if y is None:
        raise InputError("A classifier requires y to be passed, but the target y is None.")
    labels = _per_row("y", column_or_1d(as_array(y), warn=True), rows)
    if labels.dtype.kind in "OS":
        cells = [_decoded(label) for label in labels.tolist()]
        if all(isinstance(label, str) for label in cells):
            labels = np.array(cells, object if np.asarray(y).dtype == object else str)
        elif (labels := pd.Series(cells, dtype=object).infer_objects().to_numpy()).dtype == object:
            raise InputError("Unknown label type: y mixes text with other values. Use one kind.")
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes):,} classes. The limit is {MAX_CLASSES}.")
    return classes, codes


def _decoded(label: Any) -> Any:
    return as_text(label) if isinstance(label, bytes) else label


def class_sizes(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Counts each class's rows, and refuses too few to cross-validate."""
    sizes = np.bincount(codes, minlength=len(classes))
    if len(classes) == 1:
        raise InputError(f"There is only one class, {quote(classes[0])}. Two are needed.")
    if sizes.min() < 2:
        raise InputError(
            f"The class {quote(classes[sizes.argmin()])} has {count(sizes.min(), 'row')}, and "
            "each class needs at least 2. Add some, or correct the label if it is misspelt."
        )
    return sizes


def positive_index(classes: np.ndarray, sizes: np.ndarray, pos_label: Any) -> tuple[int, bool]:
    """Which of two classes is positive, and whether that is a guess."""
    if pos_label is None:
        return default_positive(classes.tolist(), sizes.tolist())
    first, second = classes.tolist()
    if (index := locate_labels([pos_label], [first, second])[0]) < 0:
        raise InputError(f"pos_label is {pos_label!r}, but the classes are {first!r}, {second!r}.")
    return index, False


def as_seed(random_state: Any) -> int:
    """A seed from what scikit-learn takes as `random_state`."""
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError:
        raise InputError(
            "random_state must be an integer from 0 to 2³² - 1, a RandomState or None, not "
            f"{random_state!r}."
        ) from None


def as_groups(groups: Any, rows: int) -> np.ndarray:
    """Numbers the groups from 0, as they appear."""
    return pd.factorize(_per_row("groups", as_array(groups), rows))[0]


def as_times(time: Any, rows: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Gives numbers in the order of the times, and if they are dates, their days since 1970.

    Text must be ISO dates, lest it sort by spelling.
    """
    values = pd.Series(_per_row("time", as_array(time), rows)).infer_objects()
    days = None if values.dtype.kind in "biufm" else to_days("time", values)
    ordered = values if values.dtype.kind in "biufmM" else days
    return pd.factorize(ordered, sort=True)[0], days


def _per_row(name: str, values: np.ndarray, rows: int) -> np.ndarray:
    if values.shape != (rows,):
        raise InputError(f"{name} has shape {values.shape}, but X has {count(rows, 'row')}.")
    if (gaps := pd.isna(values)).any():
        raise InputError(f"{name} is missing (NaN) at position {gaps.argmax()}. Drop that row.")
    return values
