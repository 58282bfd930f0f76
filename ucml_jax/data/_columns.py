"""What the encoder learns about one column: its kind, its levels, or that it names rows."""

import dataclasses
import re

import numpy as np
import pandas as pd
from pandas.api import types

from ucml_jax import _limits
from ucml_jax._errors import InputError
from ucml_jax._series import to_numbers
from ucml_jax._text import as_text, fold, listing, locate, quote
from ucml_jax.data._levels import factorize, tally

KINDS = ("number", "date", "text", "empty", "unused")
ID_NOTICE = "Left out as ID-like, since most values occur once"

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_]|^(index|row([\W_]?(number|no))?|unnamed: \d+)$)"
    r"|[a-z](Id|ID)$"
)
_NUMBER_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATE_TYPES = {"date", "datetime", "datetime64"}


@dataclasses.dataclass(frozen=True)
class Column:
    """One input column of an `Encoder`.

    Attributes:
        name: Its header.
        kind: "number", "date", "text", "empty" if training had no value in it, or "unused"
            for one that is left out. An empty one is encoded as 0, whatever it holds later.
        levels: The values of a text column that each get an encoded column. "" is a gap.
        capped: Whether training had more levels than those, which are then all coded as none.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = ()
    capped: bool = False

    @property
    def is_needed(self) -> bool:
        """Whether new rows must have this column."""
        return self.kind not in ("empty", "unused")

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return {"text": len(self.levels), "unused": 0}.get(self.kind, 1)


def is_id_name(name: str) -> bool:
    """Whether a header reads like `id`, `customer_id`, `OrderID` or `row`."""
    return _ID_NAME.search(name) is not None


def learn_column(name: str, cells: pd.Series) -> Column:
    """Decides how a column is encoded. One whose values name the rows is "unused"."""
    kind = _kind(name, cells)
    if kind == "text":
        return with_levels(name, cells, unless_id=True)
    if kind == "number" and is_id_name(name):
        values = to_numbers(name, cells)
        values = values[~np.isnan(values)]
        if (values == np.round(values)).all() and _names_rows(
            name, len(np.unique(values)), len(values)
        ):
            return Column(name, "unused")
    return Column(name, kind)


def one_hot(column: Column, cells: pd.Series) -> tuple[np.ndarray, str | None]:
    """Gives a 0/1 column per level, and a warning's text if some levels are new.

    A new level is NaN throughout, and so is a gap unless gaps are a level.
    """
    codes, texts = factorize(cells)
    found = np.array(locate(texts, column.levels), dtype=np.intp)
    table = (found[:, None] == np.arange(len(column.levels))).astype(np.float64)
    is_gap = np.array([text == "" for text in texts], dtype=bool)
    unseen = (found < 0) & ~is_gap & (not column.capped)
    table[unseen | ((found < 0) & is_gap)] = np.nan
    if not unseen.any():
        return table[codes], None
    examples = listing((texts[index] for index in np.flatnonzero(unseen)), limit=3)
    return table[codes], f"{unseen[codes].sum():,} in {quote(column.name)} ({examples})"


def _kind(name: str, cells: pd.Series) -> str:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return "text"
    if cells.dtype.kind in "biufcmM":
        return "date" if cells.dtype.kind == "M" else "number"
    inferred = types.infer_dtype(cells, skipna=True)
    if inferred in _NUMBER_TYPES:
        return "number"
    if inferred in _DATE_TYPES:
        return "date"
    if inferred.startswith("mixed"):
        present = cells.dropna()
        if not present.map(types.is_scalar).all():
            raise InputError(
                f"Column {quote(name)} holds lists or other objects. Flatten it or drop it."
            )
        if present.map(types.is_number).mean() > 0.5:
            return "number"  # So that the stray text is refused by its row.
    return "text"


def with_levels(name: str, cells: pd.Series, unless_id: bool = False) -> Column:
    """A text column with its commonest levels, or with those that its dtype declares."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        declared = tuple(dict.fromkeys(map(as_text, cells.dtype.categories.tolist())))
        if 0 < len(declared) <= _limits.MAX_LEVELS:
            return Column(name, "text", declared)
    _, rows = tally(cells)
    if list(rows) == [""]:
        return Column(name, "empty")
    if unless_id and _names_rows(name, len(rows) - ("" in rows), len(cells) - rows.get("", 0)):
        return Column(name, "unused")
    commonest = sorted(rows, key=lambda text: (-rows[text], fold(text)))[: _limits.MAX_LEVELS]
    return Column(name, "text", tuple(sorted(commonest, key=fold)), len(rows) > len(commonest))


def _names_rows(name: str, distinct: int, present: int) -> bool:
    if present < (3 if is_id_name(name) else 10):
        return False
    return distinct > (0.5 if distinct > _limits.MAX_LEVELS else 0.9) * present
