"""What the graph's cells mean. The encoder is asked, so that its rules are not stated twice."""

import contextlib
import dataclasses
import decimal
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import level_key, value_key
from ucml_jax.data import Encoder
from ucml_jax.data._read.levels import MISSING_TEXT
from ucml_jax.data._types.columns import Column
from ucml_jax.data._types.times import LOCAL

DAY_SECONDS = 86_400

# In RE2's syntax, which ONNX uses: what `str.split` splits at, and what may surround a level.
_SPACE = r"[\t-\r\x1c-\x1f\x{85}\p{Z}]"
_EDGE = r"[\t-\r\x1c-\x1f\x{85}\p{Z}\x{200b}\x{feff}]*"


def is_zoned(column: Column) -> bool:
    """Whether a column's dates are instants, and not what a local clock showed."""
    return column.zone not in ("", LOCAL)


def as_cells(column: Column, values: np.ndarray) -> Any:
    """The values of a graph's input as the library takes them."""
    if column.kind != "date":
        return values
    dates = pd.Series(np.rint(values * 1e6).astype("datetime64[us]"))
    return dates.dt.tz_localize("UTC") if is_zoned(column) else dates


def gap_values(encoder: Encoder, column: Column) -> list[float]:
    """The numbers, or seconds since 1970, that training was told to read as gaps."""
    spellings = dict(encoder.read_options)
    words = spellings.pop("missing", ())
    if not words:
        return []
    values: list[float] = []
    for options in ({}, spellings):
        plain = dataclasses.replace(encoder, read_options=options)
        for word in words:
            with contextlib.suppress(InputError):
                values += [*_read(plain, dataclasses.replace(column, zone=""), [word])]
    found = np.unique(values)
    found = np.round(found * DAY_SECONDS, 3) if column.kind == "date" else found
    found = found[~np.isnan(found)]
    return found[np.isnan(_read(encoder, column, as_cells(column, found)))].tolist()


def checksums(column: Column) -> np.ndarray:
    """Those of a column's rare levels, in the order of their codes."""
    return np.unique(np.frombuffer(bytes.fromhex(column.rare_levels), ">u4")).astype(np.int64)


def spellings(encoder: Encoder, column: Column) -> list[str]:
    """The texts that may be a named level or a gap, but for letter case and spacing."""
    truths = ["true", "false", "1", "0"]
    markers = encoder.read_options.get("missing", ())
    return [*dict.fromkeys([*column.levels, *sorted(MISSING_TEXT), *markers, *truths])]


def level_patterns(encoder: Encoder, column: Column) -> dict[str, int]:
    """A regular expression for each level's spellings, with its code.

    A gap's code follows those of the named levels. No text matches patterns of two codes.
    """
    texts = spellings(encoder, column)
    size = len(column.levels)
    read = _read(encoder, column, texts)
    codes = np.where(np.isnan(read), size + 1, read * (read <= size)).astype(int).tolist()
    markers = set(map(level_key, encoder.read_options.get("missing", ())))

    def is_shared(key: Callable[[str], str]) -> list[bool]:
        """For each text, whether a text of another code has the same key."""
        found = defaultdict(set)
        for text, code in zip(texts, codes, strict=True):
            found[key(text)].add(code)
        return [len(found[key(text)]) > 1 for text in texts]

    patterns = {}
    rows = zip(texts, codes, is_shared(level_key), is_shared(value_key), strict=True)
    for text, code, shares_key, shares_value in rows:
        if shares_key:
            patterns[f"(?-i:{_escaped(text)})"] = code
        else:
            patterns[_same_level(text)] = code
        if not shares_value and level_key(text) not in markers and (number := _same_number(text)):
            patterns[number] = code
    return {pattern: code for pattern, code in patterns.items() if code}


def any_of(patterns: list[str]) -> str:
    """One expression for a cell that matches any of the patterns."""
    return f"{_EDGE}(?i:{'|'.join(patterns)}){_EDGE}"


def _read(encoder: Encoder, column: Column, cells: Any) -> np.ndarray:
    alone = dataclasses.replace(encoder, columns=(column,))
    return next(alone.typed_columns(pd.DataFrame({column.name: cells}))).values


def _escaped(text: str) -> str:
    return re.sub(r"[^\w ]", lambda match: rf"\x{{{ord(match[0]):x}}}", text)


def _same_level(text: str) -> str:
    key = level_key(text)
    forms = {key} if text.isascii() else {key, " ".join(text.split())}
    forms |= {unicodedata.normalize("NFD", form) for form in forms}
    zeros = r"(?:\.0)?" * bool(re.fullmatch(r"[-+]?\d+", key))
    zeros += "(?:(?: |t)00:00:00)?" * bool(re.fullmatch(r"\d{4}-\d\d-\d\d", key))
    pattern = "|".join(_escaped(form) + zeros for form in sorted(forms))
    return pattern.replace(" ", f"{_SPACE}+").replace("ss", "(?:ss|ß)")


def _same_number(text: str) -> str:
    """Matches a level that is a number with any leading or trailing zeros. Others give ""."""
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", level_key(text), re.ASCII):
        return ""
    number = decimal.Decimal(value_key(text))
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    sign = "-" if number.is_signed() else r"\+?"
    whole = "0+" if number.is_zero() else f"0*{whole.lstrip('0')}"
    return sign + whole + (rf"\.{fraction}0*" if fraction else r"(?:\.0*)?")
