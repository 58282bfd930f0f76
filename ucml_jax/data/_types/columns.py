"""What the encoder learns about one column: its kind, its levels, or that it names rows."""

import dataclasses
import functools
import re
import zlib
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
import pandas as pd

from ucml_jax._base import limits
from ucml_jax._base.text import level_key, listing, locator, quote, value_key
from ucml_jax.data._read.levels import MISSING_TEXT, factorize, merge
from ucml_jax.data._types.robust import MIN_SHARED_ROWS, Knots

Kind = Literal["number", "date", "text", "empty", "unused"]
CALENDAR = ("weekday", "month", "hour")
ID_NOTICE = "Left out as ID-like, since most values occur once"

_MOST_RARE_LEVELS = 100_000
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_]|^(index|row([\W_]?(number|no))?|unnamed: \d+)$)"
    r"|[a-z](Id|ID)$"
)


@dataclasses.dataclass(frozen=True)
class Column:
    """One input column of an `Encoder`.

    Attributes:
        name: Its header.
        kind: "number", "date", "text", "empty" if training had no value in it, or "unused"
            for one that is left out. An empty one is encoded as 0, whatever it holds later.
        levels: The values of a text column that each get an encoded column. "" is a gap.
        capped: Whether training had more levels than those, which are then all coded as none.
        rare_levels: The CRC-32 of each further level that is kept, sorted and in hexadecimal.
        knots: The map that a number or date passes through before it is centred, if any.
        by_rank: Whether that map gives the normal quantile of a value's rank.
        marks_gaps: Whether a second encoded column is 1 where a number or date is missing.
        notice: What the user should know about this column's training cells.
        calendar: Whether a date's weekday, month and hour follow as further encoded columns.
        pooled: Whether training had levels of too few rows to keep, which count as new ones.
        sentinels: Codes such as -999. Each has an indicator after that of gaps, and no magnitude.
        bounds: The range to which a number or date is clipped. It holds all training rows.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    capped: bool = False
    rare_levels: str = dataclasses.field(default="", repr=False)
    knots: Knots | None = dataclasses.field(default=None, repr=False)
    by_rank: bool = False
    marks_gaps: bool = False
    notice: str = ""
    calendar: bool = False
    pooled: bool = False
    sentinels: tuple[float, ...] = ()
    bounds: tuple[float, float] | None = dataclasses.field(default=None, repr=False)

    @property
    def is_needed(self) -> bool:
        """Whether new rows must have this column."""
        return self.kind not in ("empty", "unused")

    @property
    def reading_kind(self) -> str:
        """How a file's column must be read, so that a level such as `NA` is not taken for a gap."""
        is_literal = any(level and level_key(level) in MISSING_TEXT for level in self.levels)
        return "literal" if is_literal else self.kind

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        ordered = 1 + self.marks_gaps + len(self.sentinels) + len(CALENDAR) * self.calendar
        return {"text": len(self.levels), "unused": 0}.get(self.kind, ordered)

    @property
    def encoded_names(self) -> list[str]:
        """Their names."""
        own = [f"{self.name}={level}" for level in self.levels]
        codes = [f"is {self.spelled(value)}" for value in self.sentinels]
        parts = [*["is missing"] * self.marks_gaps, *codes, *CALENDAR * self.calendar]
        return own or [self.name, *(f"{self.name} {part}" for part in parts)][: self.width]

    @functools.cached_property
    def _place(self) -> Callable[[str], int]:
        return locator(self.levels, level_key, value_key)

    @functools.cached_property
    def _rare_codes(self) -> dict[int, int]:
        checksums = np.unique(np.frombuffer(bytes.fromhex(self.rare_levels), ">u4")).tolist()
        return {checksum: code for code, checksum in enumerate(checksums, len(self.levels) + 1)}

    def spelled(self, value: float) -> str:
        """A number, or a date that is given as days since 1970, for a message."""
        return str(np.datetime64(int(value // 1), "D")) if self.kind == "date" else f"{value:.7g}"

    def without_gaps(self, texts: Iterable[str], missing: Iterable[str]) -> list[str]:
        """Empties the user's spellings of a gap, and the usual ones that are not trained levels."""
        markers = set(map(level_key, missing))
        return [
            ""
            if (markers and level_key(text) in markers)
            or (level_key(text) in MISSING_TEXT and self._place(text) < 0)
            else text
            for text in texts
        ]

    def level_codes(self, texts: list[str]) -> np.ndarray:
        """Numbers the `levels` from 1, and then the `rare_levels`. Any other text is 0."""
        found = np.array([self._place(text) + 1 for text in texts], dtype=np.intp)
        for index in np.flatnonzero(found == 0).tolist() if self.rare_levels else ():
            found[index] = self._rare_codes.get(_checksum(texts[index]), 0)
        return found

    def one_hot(self, codes: np.ndarray, texts: list[str]) -> tuple[np.ndarray, str | None]:
        """Gives a 0/1 column per level, and a warning's text if some levels are new.

        A new level is NaN throughout, and so is a gap unless gaps are a level. Past the cap on
        levels, a new one is coded as the rare ones are.
        """
        found = np.array([self._place(text) for text in texts], dtype=np.intp)
        table = (found[:, None] == np.arange(len(self.levels))).astype(np.float64)
        absent = np.flatnonzero(found < 0).tolist()
        table[[index for index in absent if not (self.capped and texts[index])]] = np.nan
        new = [index for index in absent if texts[index] and not self._is_rare(texts[index])]
        if not new:
            return table[codes], None
        examples = listing((texts[index] for index in new), limit=3)
        return table[codes], f"{np.isin(codes, new).sum():,} in {quote(self.name)} ({examples})"

    def _is_rare(self, text: str) -> bool:
        are_too_many = self.capped and not self.rare_levels and not self.pooled
        return are_too_many or _checksum(text) in self._rare_codes


def is_id_name(name: str) -> bool:
    """Whether a header reads like `id`, `customer_id`, `OrderID` or `row`."""
    return _ID_NAME.search(name) is not None


def learn_column(name: str, cells: pd.Series) -> Column:
    """Decides how a typed column is encoded. One whose values name the rows is "unused"."""
    if cells.dtype.kind in "biuf":
        return number_column(name, cells.to_numpy(np.float64, na_value=np.nan))
    if cells.dtype.kind == "M":
        return Column(name, "date")
    declared = cells.dtype.categories if isinstance(cells.dtype, pd.CategoricalDtype) else ()
    return declared_column(name, map(str, declared)) or text_column(name, *factorize(cells))


def number_column(name: str, values: np.ndarray) -> Column:
    """A column of numbers, unless they are whole and distinct under a name like `id`."""
    if is_id_name(name):
        values = values[~np.isnan(values)]
        is_whole = (values == np.round(values)).all()
        if is_whole and _names_rows(name, len(np.unique(values)), len(values)):
            return Column(name, "unused")
    return Column(name, "number")


def declared_column(name: str, levels: Iterable[str]) -> Column | None:
    """A text column with the levels that its dtype declares, unless they are none or too many."""
    distinct = tuple(dict.fromkeys(levels))
    return Column(name, "text", distinct) if 0 < len(distinct) <= limits.MAX_LEVELS else None


def text_column(
    name: str, codes: np.ndarray, texts: list[str], is_refit: bool = False, least_rows: int = 1
) -> Column:
    """A text column with its commonest levels. On a refit it never passes for an ID."""
    _, rows = merge(codes, texts, level_key)
    if list(rows) == [""]:
        return Column(name, "empty")
    if not is_refit and _names_rows(name, len(rows) - ("" in rows), len(codes) - rows.get("", 0)):
        return Column(name, "unused")
    kept = [text for text, size in rows.items() if size >= least_rows]
    kept.sort(key=lambda text: (-rows[text], level_key(text)))
    pooled = len(set(rows) - {""}) > len(set(kept) - {""})
    if not any(kept):
        return Column(name, "empty", pooled=True)
    common, rare = kept[: limits.MAX_LEVELS], kept[limits.MAX_LEVELS :]
    checksums = sorted(set(map(_checksum, rare if len(rare) <= _MOST_RARE_LEVELS else ())))
    others = sum(size for text, size in rows.items() if text) - sum(rows[t] for t in common if t)
    return Column(
        name,
        "text",
        tuple(sorted(common, key=level_key)),
        capped=bool(rare) or others >= least_rows,
        rare_levels=np.array(checksums, ">u4").tobytes().hex(),
        pooled=pooled,
    )


def without_small_levels(column: Column, codes: np.ndarray, texts: list[str]) -> Column:
    """Keeps the places of declared levels, but not the names of those that few rows have."""
    sizes = np.bincount(column.level_codes(texts)[codes], minlength=len(column.levels) + 1)[1:]
    levels = tuple(
        level if size >= MIN_SHARED_ROWS else f"(rare level {place + 1})"
        for place, (level, size) in enumerate(zip(column.levels, sizes, strict=True))
    )
    return dataclasses.replace(column, levels=levels, pooled=levels != column.levels)


def _checksum(text: str) -> int:
    return zlib.crc32(value_key(text).encode(errors="backslashreplace"))


def _names_rows(name: str, distinct: int, present: int) -> bool:
    if present < (3 if is_id_name(name) else 10):
        return False
    return distinct > (0.5 if distinct > limits.MAX_LEVELS else 0.9) * present
