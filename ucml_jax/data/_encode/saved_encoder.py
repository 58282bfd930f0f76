"""An encoder's fields as JSON values. A key that is absent has its default."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any, TypedDict, get_args

import msgspec
import numpy as np

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError, NewerFileError
from ucml_jax._base.text import quote
from ucml_jax.data._read.options import parse_options, saved_options
from ucml_jax.data._types.columns import Column, Kind


class _ReadOptions(TypedDict, total=False):
    missing: list[str]
    thousands: str
    decimal: str
    date_format: str
    day_first: dict[str, bool]


class _Saved(msgspec.Struct, omit_defaults=True):
    columns: tuple[Column, ...]
    mean: list[float]
    scale: list[float]
    by_name: bool
    read_options: _ReadOptions = {}
    decimal_comma: bool = False
    robust: bool = False


def to_json(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Takes the fields of an `Encoder`."""
    arrays = {name: fields[name].tolist() for name in ("mean", "scale")}
    saved = json.loads(json.dumps(msgspec.to_builtins(_Saved(**{**fields, **arrays}))))
    saved["columns"] = [
        {key: value for key, value in column.items() if value or key == "name"}
        for column in saved["columns"]
    ]
    return saved


def from_json(saved: Any) -> dict[str, Any]:
    """Checks what `to_json` gave, and gives the fields back."""
    try:
        _refuse_newer(msgspec.convert(saved, dict[str, Any]))
        checked = msgspec.convert(saved, _Saved)
        json.dumps(saved, allow_nan=False)
        mean, scale = np.array(checked.mean), np.array(checked.scale)
        _check(checked.columns, mean, scale)
        options = saved_options(parse_options(checked.read_options))
    except NewerFileError:
        raise
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"The saved encoder is damaged ({error}). Fit the model again.") from error
    return msgspec.structs.asdict(checked) | {"mean": mean, "scale": scale, "read_options": options}


def _refuse_newer(saved: dict[str, Any]) -> None:
    """An unknown key or kind would change the scores, so it cannot be passed over."""
    columns = msgspec.convert(saved.get("columns"), list[dict[str, Any]])
    options = msgspec.convert(saved.get("read_options", {}), dict[str, Any])
    unknown = (
        saved.keys() - _Saved.__struct_fields__ | options.keys() - _ReadOptions.__annotations__
    )
    keys = {field.name for field in dataclasses.fields(Column)}
    for column in columns:
        kind = msgspec.convert(column.get("kind"), str)
        unknown |= column.keys() - keys | {kind} - {*get_args(Kind)}
    if unknown:
        raise NewerFileError(
            f"This release's encoder lacks {quote(min(unknown))}. Upgrade ucml_jax."
        )


def _check(columns: tuple[Column, ...], mean: np.ndarray, scale: np.ndarray) -> None:
    """What the types cannot say."""
    if not 0 < len(columns) == len({column.name for column in columns}) <= limits.MAX_COLUMNS:
        raise ValueError("bad column names")
    if not 0 < len(mean) == len(scale) == sum(c.width for c in columns) or (scale < 0).any():
        raise ValueError("bad means or scales")
    for column in columns:
        values, mapped = column.knots or ([0.0], [0.0])
        is_scaled = column.knots or column.marks_gaps or column.sentinels or column.bounds
        if (
            bool(column.levels) != (column.kind == "text")
            or not len(set(column.levels)) == len(column.levels) <= limits.MAX_LEVELS
            or len(bytes.fromhex(column.rare_levels)) % 4
            or (is_scaled and column.kind not in ("number", "date"))
            or ((column.calendar or column.zone) and column.kind != "date")
            or not re.fullmatch(r"[\w+:/-]*", column.zone)
            or not 0 < len(values) == len(mapped)
            or (np.diff(values) <= 0).any()
            or (column.bounds and column.bounds[0] > column.bounds[1])
        ):
            raise ValueError(f"bad column {quote(column.name)}")
