"""An encoder's fields as JSON values. A key that is absent has its default."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError, NewerFileError
from ucml_jax._base.text import quote
from ucml_jax.data._read.options import parse_options
from ucml_jax.data._types.columns import KINDS, Column
from ucml_jax.data._types.frame_reader import saved_options
from ucml_jax.data._types.robust import Knots

_REQUIRED = {"columns": list, "mean": list, "scale": list, "by_name": bool}
_OPTIONAL = {"read_options": dict, "decimal_comma": bool, "robust": bool}
_COLUMN = {"name": str, "kind": str, "levels": list, "capped": bool}
_COLUMN_OPTIONAL = {
    "rare_levels": str,
    "knots": list,
    "by_rank": bool,
    "marks_gaps": bool,
    "notice": str,
    "calendar": bool,
}
_OPTIONS = {
    "missing": list,
    "thousands": str,
    "decimal": str,
    "date_format": str,
    "day_first": dict,
}


def to_json(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Takes the fields of an `Encoder`."""
    options = {k: list(v) if type(v) is tuple else v for k, v in fields["read_options"].items()}
    saved = {
        **fields,
        "columns": list(map(_column_to_json, fields["columns"])),
        "mean": fields["mean"].tolist(),
        "scale": fields["scale"].tolist(),
        "read_options": options,
    }
    return {name: value for name, value in saved.items() if value or name in _REQUIRED}


def from_json(saved: Any) -> dict[str, Any]:
    """Checks what `to_json` gave, and gives the fields back."""
    try:
        return _fields(saved)
    except NewerFileError:
        raise
    except ValueError as error:
        raise InputError(f"The saved encoder is damaged ({error}). Fit the model again.") from error


def _fields(saved: Any) -> dict[str, Any]:
    _check_fields(saved, "fields", _REQUIRED, _OPTIONAL)
    _require(0 < len(saved["columns"]) <= limits.MAX_COLUMNS, "number of columns")
    columns = tuple(map(_column, saved["columns"]))
    _require(len({column.name for column in columns}) == len(columns), "column names")
    mean, scale = (_floats(saved[key], key) for key in ("mean", "scale"))
    _require(len(mean) == sum(column.width for column in columns), "mean")
    _require(len(scale) == len(mean) and (scale >= 0).all(), "scale")
    options = _read_options(saved.get("read_options", {}))
    return {**saved, "columns": columns, "mean": mean, "scale": scale, "read_options": options}


def _column_to_json(column: Column) -> dict[str, Any]:
    saved = {field.name: getattr(column, field.name) for field in dataclasses.fields(column)}
    saved["levels"], saved["knots"] = list(column.levels), list(map(list, column.knots or ()))
    saved["rare_levels"] = np.array(sorted(column.rare_levels), ">u4").tobytes().hex()
    return {name: value for name, value in saved.items() if value or name in _COLUMN}


def _column(saved: Any) -> Column:
    _check_fields(saved, "column", _COLUMN, _COLUMN_OPTIONAL)
    levels, fields = saved["levels"], dict(saved)
    if saved["kind"] not in KINDS:
        raise _newer(saved["kind"])
    _require(bool(levels) == (saved["kind"] == "text"), "levels")
    _require(all(type(level) is str for level in levels), "levels")
    _require(len(set(levels)) == len(levels) <= limits.MAX_LEVELS, "levels")
    _require(saved["kind"] in ("number", "date") or not {"knots", "marks_gaps"} & {*saved}, "kind")
    _require(saved["kind"] == "date" or "calendar" not in saved, "kind")
    if "knots" in saved:
        _require(len(saved["knots"]) == 2, "knots")
        values, mapped = (_floats(each, "knots") for each in saved["knots"])
        _require(len(values) == len(mapped) and (values[1:] > values[:-1]).all(), "knots")
        fields["knots"] = Knots(*map(tuple, saved["knots"]))
    checksums = np.frombuffer(bytes.fromhex(saved.get("rare_levels", "")), ">u4")
    fields.update(levels=tuple(levels), rare_levels=frozenset(checksums.tolist()))
    return Column(**fields)


def _read_options(saved: Any) -> dict[str, Any]:
    _check_fields(saved, "reading options", {}, _OPTIONS)
    _require(all(type(word) is str for word in saved.get("missing", ())), "missing")
    _require(all(type(first) is bool for first in saved.get("day_first", {}).values()), "day_first")
    return saved_options(parse_options(saved))


def _floats(saved: Any, what: str) -> np.ndarray:
    _require(type(saved) is list and saved and all(type(value) is float for value in saved), what)
    _require(np.isfinite(saved).all(), what)
    return np.array(saved)


def _check_fields(
    saved: Any, what: str, required: dict[str, Any], optional: dict[str, Any]
) -> None:
    known = required | optional
    _require(isinstance(saved, Mapping) and required.keys() <= saved.keys(), what)
    for key, value in saved.items():
        if key not in known:  # It would change the scores, so it cannot be passed over.
            raise _newer(key)
        _require(type(value) is known[key], key)


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")


def _newer(name: object) -> InputError:
    return NewerFileError(f"This release's encoder lacks {quote(name)}. Upgrade ucml_jax.")
