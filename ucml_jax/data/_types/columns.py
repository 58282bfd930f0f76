"""What the encoder learns about one column: its kind, its levels, or that it names rows."""

import dataclasses
import functools
import re
import zlib
from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd

from ucml_jax._base import limits
from ucml_jax._base.text import count, level_key, listing, locator, quote, value_key
from ucml_jax.data._read.levels import MISSING_TEXT, is_na_a_level, merge, tally
from ucml_jax.data._types.cells import is_id_name
from ucml_jax.data._types.frame_reader import FrameReader
from ucml_jax.data._types.robust import MIN_SHARED_ROWS, Knots, find_sentinels, robust_scaling

Kind = Literal["number", "date", "text", "empty", "unused"]
CALENDAR = ("weekday", "month", "hour")
ID_NOTICE = "Left out as ID-like, since most values occur once"

_MOST_RARE_LEVELS = 100_000
# What a level such as 19.99 becomes in float32, and 100.0 with a decimal comma. 1,000 is neither.
_LONG_FRACTION = re.compile(r"-?\d+\.\d{4,}")
_COMMA_FRACTION = re.compile(r"-?\d+,(\d\d?|\d{4,})")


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
        zone: The time zone of training's dates, or "local" if they had none.
        complete: Whether training had no gap in it. Only a robust encoder notes that.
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
    zone: str = ""
    complete: bool = False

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
    def rare_count(self) -> int:
        """The number of `rare_levels`."""
        return len(self._rare_codes)

    @property
    def encoded_names(self) -> list[str]:
        """Their names."""
        own = [f"{self.name}={level}" for level in self.levels]
        codes = [f"is {self.spelled(value)}" for value in self.sentinels]
        parts = [*["is missing"] * self.marks_gaps, *codes, *CALENDAR * self.calendar]
        return own or [self.name, *(f"{self.name} {part}" for part in parts)][: self.width]

    @functools.cached_property
    def _place(self) -> Callable[[str], int]:
        return locator(self.levels, level_key, value_key, _respelled_key)

    @functools.cached_property
    def _rare_codes(self) -> dict[int, int]:
        checksums = np.unique(np.frombuffer(bytes.fromhex(self.rare_levels), ">u4")).tolist()
        return {checksum: code for code, checksum in enumerate(checksums, len(self.levels) + 1)}

    def spelled(self, value: float) -> str:
        """A number, or a date that is given as days since 1970, for a message."""
        return str(np.datetime64(int(value // 1), "D")) if self.kind == "date" else f"{value:.7g}"

    def texts(self, reader: FrameReader, index: int) -> tuple[np.ndarray, list[str]]:
        """Each cell's index into the distinct texts, among which a gap is empty.

        The usual spellings of a gap count as one unless they are trained levels.
        """
        codes, texts = reader.texts(index)
        markers = set(map(level_key, reader.options.missing))
        keys = map(level_key, texts)
        return codes, [
            "" if key in markers or (key in MISSING_TEXT and self._place(text) < 0) else text
            for key, text in zip(keys, texts, strict=True)
        ]

    def level_code(self, text: str) -> int:
        """Numbers the `levels` from 1, and then the `rare_levels`. Any other text is 0."""
        if (place := self._place(text)) >= 0 or not self.rare_levels:
            return place + 1
        rare = self._rare_codes
        return rare.get(_checksum(text)) or rare.get(_checksum(_respelled(text)), 0)

    def values(self, reader: FrameReader, index: int, unseen: dict[str, str]) -> np.ndarray:
        """The `TypedColumn.values` of later rows. It adds a report of new levels to `unseen`."""
        if not self.is_needed:
            return np.broadcast_to(np.nan, len(reader.frame))
        if self.kind != "text":
            return reader.days(index, self.zone) if self.kind == "date" else reader.numbers(index)
        codes, texts = self.texts(reader, index)
        found = np.array([self.level_code(text) if text else np.nan for text in texts], float)
        values, new = found[codes], np.flatnonzero(found == 0)
        were_too_many = self.capped and not self.rare_levels and not self.pooled
        if len(new) and not were_too_many:
            examples = listing((texts[at] for at in new), limit=3)
            unseen[self.name] = f"{(values == 0).sum():,} in {quote(self.name)} ({examples})"
        return values

    def is_sentinel(self, values: np.ndarray) -> np.ndarray:
        """A mask [sentinel, row]. A code such as -999.9 may be stored in either precision."""
        codes = np.array(self.sentinels)[:, None]
        return abs(values - codes) <= np.fmin(1e-3, abs(codes) / 1e7) * (codes % 1 != 0)

    def without_sentinels(self, values: np.ndarray) -> np.ndarray:
        """The values, with gaps for the sentinels."""
        return (
            np.where(self.is_sentinel(values).any(0), np.nan, values) if self.sentinels else values
        )


def learn_columns(
    reader: FrameReader, robust: bool, mark_gaps: bool, declared_levels: bool, calendar: bool
) -> tuple[Column, ...]:
    """Decides how each column is encoded. `Encoder.fit` describes the options."""
    columns = []
    for index, name in enumerate(reader.names):
        kind, notice = reader.infer(index)
        if kind == "text":
            # Whether NA is a level decides what the gaps are.
            column = Column(name, kind, ("NA",) * is_na_a_level(reader.texts(index)[1]))
            column = _with_levels(column, reader, index, robust, declared_levels)
        else:
            column = Column(name, kind)
            if kind == "date":
                column = Column(name, kind, calendar=calendar, zone=reader.zone(index))
            column = _ordered_column(column, column.values(reader, index, {}), robust, mark_gaps)
        columns.append(dataclasses.replace(column, notice=notice) if notice else column)
    return tuple(columns)


def relearn_column(column: Column, reader: FrameReader, index: int, robust: bool) -> Column:
    """Learns a column's levels or scaling on some of its training rows, and keeps its kind."""
    if column.kind == "text" and reader.declared(index) != column.levels:
        learnt = _with_levels(column, reader, index, robust, is_refit=True)
        return dataclasses.replace(learnt, complete=column.complete and learnt.is_needed)
    if column.kind in ("number", "date") and robust:
        return _with_scaling(column, column.values(reader, index, {}))
    return column


def is_id_column(name: str, cells: pd.Series) -> bool:
    """Whether an encoder leaves out a column of a `Table`, since its values name the rows."""
    if cells.dtype.kind in "biuf":
        return _are_ids(name, cells.to_numpy(np.float64, na_value=np.nan))
    is_declared = cells.dtype == "category" and len(cells.dtype.categories) <= limits.MAX_LEVELS
    return (
        cells.dtype.kind != "M"
        and not is_declared
        and _names_rows(name, tally(cells, level_key)[1])
    )


def _ordered_column(column: Column, values: np.ndarray, robust: bool, mark_gaps: bool) -> Column:
    present = np.count_nonzero(~np.isnan(values))
    if column.kind == "number" and _are_ids(column.name, values):
        return Column(column.name, "unused")
    if present < (min(MIN_SHARED_ROWS, len(values)) if robust else 1):
        return Column(column.name, "empty", pooled=bool(present))
    if mark_gaps and present < len(values):
        column = dataclasses.replace(column, marks_gaps=True)
    if not robust:
        return column
    sentinels = find_sentinels(values, column.kind) if mark_gaps else ()
    column = dataclasses.replace(column, sentinels=sentinels, complete=bool(present == len(values)))
    return _with_scaling(column, values)


def _with_scaling(column: Column, values: np.ndarray) -> Column:
    measured = column.without_sentinels(values)
    bounds, knots, by_rank, outliers = robust_scaling(measured, column.kind)
    notice = (
        f"Column {quote(column.name)} has {count(outliers, 'cell')} far from the rest, drawn in "
        "towards it. If that stands for a gap, name it in --missing or read_options."
    )
    return dataclasses.replace(
        column, bounds=bounds, knots=knots, by_rank=by_rank, notice=notice if outliers else ""
    )


def _with_levels(
    column: Column,
    reader: FrameReader,
    index: int,
    robust: bool,
    declared_levels: bool = False,
    is_refit: bool = False,
) -> Column:
    """A text column with its declared or its commonest levels. A refit never finds an ID."""
    name = column.name
    codes, texts = column.texts(reader, index)
    least_rows = MIN_SHARED_ROWS if robust else 1
    rows = merge(codes, list(map(_respelled, texts)), level_key)[1]
    declared = reader.declared(index) if declared_levels else ()
    if 0 < len(declared) <= limits.MAX_LEVELS:
        # A small level keeps its place, so that the width is the same, but not its name.
        levels = tuple(
            f"(rare level {place})"
            if robust and rows.get(_respelled(level), 0) < least_rows
            else level
            for place, level in enumerate(declared, 1)
        )
        return Column(name, "text", levels, pooled=levels != declared)
    if not is_refit and _names_rows(name, rows):
        return Column(name, "unused")
    kept = [text for text, size in rows.items() if size >= least_rows]
    kept.sort(key=lambda text: (-rows[text], level_key(text)))
    pooled = any(text and size < least_rows for text, size in rows.items())
    if not any(kept):
        return Column(name, "empty", pooled=pooled)
    common, rare = kept[: limits.MAX_LEVELS], kept[limits.MAX_LEVELS :]
    checksums = sorted(set(map(_checksum, rare if len(rare) <= _MOST_RARE_LEVELS else ())))
    others = len(codes) - sum(rows.get(text, 0) for text in {"", *common})
    return Column(
        name,
        "text",
        tuple(sorted(common, key=level_key)),
        capped=bool(rare) or others >= least_rows,
        rare_levels=np.array(checksums, ">u4").tobytes().hex(),
        pooled=pooled,
        complete=robust and "" not in rows,
    )


def _respelled(text: str) -> str:
    """Undoes what float32 or a decimal comma does to a level that is a number."""
    if _LONG_FRACTION.fullmatch(text) and abs(value := float(text)) < 1e7:
        return str(np.float32(value)) if float(np.float32(value)) == value else text
    return text.replace(",", ".") if _COMMA_FRACTION.fullmatch(text) else text


def _respelled_key(text: str) -> str:
    return value_key(_respelled(text))


def _checksum(text: str) -> int:
    return zlib.crc32(value_key(text).encode(errors="backslashreplace"))


def _are_ids(name: str, values: np.ndarray) -> bool:
    """Whether numbers are whole and distinct, under a name like `id`."""
    if not is_id_name(name) or ((values := values[~np.isnan(values)]) % 1).any():
        return False
    return _are_distinct(name, len(np.unique(values)), len(values))


def _names_rows(name: str, rows: dict[str, int]) -> bool:
    sizes = [size for text, size in rows.items() if text]
    return _are_distinct(name, len(sizes), sum(sizes))


def _are_distinct(name: str, distinct: int, present: int) -> bool:
    if present < (3 if is_id_name(name) else 10):
        return False
    return distinct > (0.5 if distinct > limits.MAX_LEVELS else 0.9) * present
