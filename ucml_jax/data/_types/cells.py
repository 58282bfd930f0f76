"""Deciding what a column's cells are, and converting them: numbers, dates or text."""

import contextlib
import dataclasses
import re
import shlex
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import as_text, listing, locate, quote
from ucml_jax.data._read.frames import Stored
from ucml_jax.data._read.levels import MISSING_NUMBER, MISSING_TEXT, is_na_a_level
from ucml_jax.data._read.options import Options
from ucml_jax.data._read.source import PADDING, Source
from ucml_jax.data._types import times

TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|totale|sum|summe|gesamt|итого|合计|合計)( ?:)?")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_]|^(index|row([\W_]?(number|no))?|unnamed: \d+)$)"
    r"|[a-z](Id|ID)$"
)
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d*)?$"
_COMMAS = _GROUPED.format(",", r"\.")
_SPACE = "[ \u00a0\u2009\u202f]"
# A quantity with a currency, a unit, grouped digits or an accountant's sign.
_DECORATED = (
    r"^[-+(<>~≈]? ?(\p{Sc}|R\$|US\$|USD |EUR |GBP |CHF )? ?-?\p{Nd}[\p{Nd}.,'\p{Zs}]*"
    r"([-)%]|\p{Sc}|[°\p{So}]?[\p{L}/²³]{0,8}\.?)$"
)
_ISO_DATE = r"^\d{4}[-/.]\d\d?[-/.]\d\d?([T ]\d.*)?$"
_LOCAL_DATE = (
    r"(?i)^(\d\d?[-/]\d\d?[-/](\d\d|\d{4})|\d\d?\.\d\d?\.\d{4}|\d\d?[- ]{MONTH}[- ]\d{2,4}"
    r"|{MONTH} \d\d?,? \d{4})(,? \d\d?:.*)?$"
).replace("{MONTH}", "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*")
_DAY_AND_MONTH = r"^\d\d?[-/.]\d\d?[-/.]"


class CellError(InputError):
    """Some of a column's cells cannot be read. The message names the first."""

    is_faulty: np.ndarray
    cause: str


class _AmbiguousOrderError(InputError):
    """Dates can be read with the day or the month first."""


@dataclasses.dataclass(frozen=True)
class Cells:
    """One column's cells, and what is needed to say where a fault lies."""

    name: str
    cells: pa.ChunkedArray
    lines: pd.Index
    source: Source
    options: Options

    def convert(self, kind: str | tuple[str, ...]) -> Stored:
        """Converts to "number", "date", "text" or the given levels. "" infers.

        Numbers come as float64 in NumPy, and the rest as Arrow's timestamps, strings or dictionary.
        In "literal" text only an empty cell or one of the user's spellings is a gap, and in
        "verbatim" text only an empty cell.
        """
        if isinstance(kind, tuple):
            return self._levels(kind)
        stored = self._stored(kind)
        if stored is not None:
            return stored
        text = self._as_strings()
        missing = self._missing
        if kind == "verbatim":
            return _without(text, frozenset({""}))
        if kind in ("text", "literal"):
            gaps = self._gaps(text) if kind == "text" else frozenset({""})
            return _without(text, gaps | missing)
        values = None if kind == "date" or missing else self._clean_numbers(text)
        if values is None:
            present = _without(text, MISSING_NUMBER | missing)
            if kind == "date" or (not kind and self._holds_dates(present)):
                return self._dates(present)
            if _holds_clocks(present):
                return self._seconds(present, required=kind == "number")
            values = self._numbers(present, required=kind == "number")
        if values is None or (not kind and self._holds_codes(text, values)):
            return self.convert("text")
        return self._finite(values)

    def convert_readable(self, kind: str | tuple[str, ...], causes: dict[int, str]) -> Stored:
        """As `convert`, with gaps for the faulty cells, whose causes it notes by position."""
        try:
            return self.convert(kind)
        except CellError as error:
            for row in np.flatnonzero(error.is_faulty).tolist():
                cell = f"column {quote(self.name)}: {quote(self.cells[row])}"
                causes.setdefault(row, f"{cell} {error.cause}")
            rest = pc.if_else(error.is_faulty, None if self.source.typed else "", self.cells)
        return dataclasses.replace(self, cells=rest).convert_readable(kind, causes)

    def leaves_order_open(self) -> bool:
        """Whether only later cells can tell if these dates have the day or the month first."""
        if self.name in self.source.day_first:
            return False
        text = _without(self._as_strings(), MISSING_NUMBER | self._missing)
        if not _matches(text, _DAY_AND_MONTH).any():
            return text.null_count == len(text)
        with contextlib.suppress(_AmbiguousOrderError, CellError):  # The reading will meet these.
            self.convert("date")
        return self.name not in self.source.day_first

    @property
    def _missing(self) -> frozenset[str]:
        return frozenset(word.strip().lower() for word in self.options.missing)

    def _gaps(self, text: pa.ChunkedArray) -> frozenset[str]:
        """The usual spellings of a gap in text, but for one that this column shows is a level."""
        if self.options.kinds is not None:  # Training has settled it.
            return MISSING_TEXT
        is_gap = pc.is_in(pc.utf8_lower(text), pa.array(list(MISSING_TEXT)))
        spellings = [*text.filter(is_gap).unique().to_pylist(), *[""][: text.null_count]]
        return frozenset({""}) if is_na_a_level(spellings) else MISSING_TEXT

    def _stored(self, kind: str) -> Stored | None:
        """Takes a column that the file stores as numbers or dates, if it is wanted as such."""
        stored, types = self.cells.type, pa.types
        if kind in ("", "date") and (types.is_timestamp(stored) or types.is_date(stored)):
            dates = self.cells.cast(pa.timestamp("us"), safe=False).to_numpy()
            return _timestamps(self._unmarked(dates), getattr(stored, "tz", None))
        if kind not in ("", "number"):
            return None
        if types.is_duration(stored):
            return self.cells.to_numpy() / np.timedelta64(1, "s")
        if types.is_nested(stored):
            remedy = f"Flatten the column, or {self._flags}"
            raise InputError(self._message(0, "is a nested value", remedy))
        numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
        if not any(test(stored) for test in numeric):
            return None
        # Arrow's cast of a decimal can miss the nearest float, and its parser cannot.
        cells = self.cells.cast(pa.string()) if types.is_decimal(stored) else self.cells
        values = cells.cast(pa.float64(), safe=False).to_numpy()
        if not kind and types.is_integer(stored) and are_long_codes(values):
            return None
        return self._finite(values)

    def _as_strings(self) -> pa.ChunkedArray:
        if not self.source.typed:
            return self.cells
        try:
            text = self.cells.cast(pa.string())
        except pa.ArrowException:
            spelled = [None if cell is None else str(cell) for cell in self.cells.to_pylist()]
            text = pa.chunked_array([spelled], pa.string())
        if pa.types.is_timestamp(self.cells.type):  # Arrow spells out midnight and microseconds.
            text = pc.replace_substring_regex(text, r"\.0+([-+Z]|$)", r"\1")
            text = pc.replace_substring_regex(text, " 00:00:00$", "")
        return pc.utf8_trim(text, PADDING)

    def _clean_numbers(self, text: pa.ChunkedArray) -> np.ndarray | None:
        """The quick way, for a column of nothing but plain numbers."""
        if self.source.decimal != "." or self.options.thousands:
            return None
        try:
            return text.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None

    def _numbers(self, text: pa.ChunkedArray, required: bool) -> np.ndarray | None:
        """Parses numbers. A column that is mostly not numbers gives None, unless `required`."""
        truth = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"]))
        if truth.null_count == text.null_count:
            return truth.cast(pa.float64()).to_numpy()
        if required and len(text) - truth.null_count > truth.null_count - text.null_count:
            stray = _mask(text.is_valid()) & _mask(truth.is_null())
            raise self._fault(stray, "is neither true nor false, unlike other cells", "Correct it")
        plain = self._plain(text)
        stray = _mask(text.is_valid()) & ~_matches(plain, _NUMBER)
        if self.source.decimal is None:
            stray |= _matches(text, _GROUPED.format(r"\.", ","))
        if not stray.any():
            return plain.cast(pa.float64()).to_numpy()
        if required or (not is_id_name(self.name) and self._is_mostly_numeric(text)):
            cause, remedy = self._diagnose(text[int(stray.argmax())].as_py(), required)
            if self.options.rejects is not None:  # The others get their own causes later.
                cells = text.filter(stray).to_pylist()
                stray[stray] = [self._diagnose(cell, required)[0] == cause for cell in cells]
            raise self._fault(stray, cause, remedy)
        return None

    def _seconds(self, text: pa.ChunkedArray, required: bool) -> np.ndarray:
        values = times.to_seconds(text)
        if (stray := _mask(text.is_valid()) & np.isnan(values)).any():
            remedy = "Write it like 13:05:00" + f", or {self._flags}" * (not required)
            raise self._fault(stray, "is not a time of day or a duration", remedy)
        if not required:
            self.source.notices.append(
                f"Column {quote(self.name)} holds times of day or durations, read as seconds."
            )
        return values

    def _plain(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """Rewrites numbers with a decimal point and without grouping."""
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
        if (mark := self.options.thousands) and mark != self.source.decimal:  # As in ARFF.
            mark = _SPACE if mark.isspace() else re.escape(mark)
            is_grouped = _matches(text, _GROUPED.format(mark, "[.,]"))
            text = pc.if_else(is_grouped, pc.replace_substring_regex(text, mark, ""), text)
        if self.source.decimal == ",":  # A point must then fail to parse.
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        return text

    def _is_mostly_numeric(self, text: pa.ChunkedArray) -> bool:
        distinct, counts = pc.value_counts(text.drop_null()).flatten()
        counts = counts.to_numpy()
        numeric = _matches(self._plain(distinct), _NUMBER) | _matches(distinct, r"^-?\d+[.,]\d+$")
        decorated = _matches(distinct, _DECORATED) & ~_matches(distinct, r"^\d+(\.\d+){3}$")
        if decorated.sum() > min(10, counts.sum() / 2):  # A few, such as 4G and 5G, are levels.
            numeric |= decorated
        return bool(numeric.mean() > 0.5 or counts[numeric].sum() >= counts.sum() / 2)

    def _diagnose(self, cell: str, required: bool) -> tuple[str, str]:
        if TOTAL.fullmatch(cell):
            return "looks like the start of a totals row", "Delete that row"
        if cell == self.name:
            return "repeats the header", "Delete that row"
        for mark, flag in ((",", ","), (r"\.", "."), (_SPACE, "space"), ("'", "'")):
            if re.match(_GROUPED.format(mark, "[.,]"), cell):
                remedy = f"Give {self._option('thousands', flag)} if that separates thousands"
                if re.fullmatch(r"[-+]?\d+[.,]\d+", cell):
                    option = self._option("decimal", flag)
                    return "is ambiguous", f"{remedy}, or {option} if it is a decimal mark"
                return "has grouped digits", remedy
        if match := re.fullmatch(r"[-+]?\d+([.,])\d+", cell):
            option = self._option("decimal", match[1])
            remedy = f"Use one mark throughout, and give {option} if it is this one"
            return "has another decimal mark than the table was read with", remedy
        if len(self.source.names) == 1 and not self.source.typed and len(cell.split()) > 1:
            return "is not a number", "Give --separator=space if spaces divide the columns"
        remedy = "Write a plain number such as -12.5, with no unit"
        if cell.startswith("#") or not any(map(str.isdigit, cell)):
            remedy = (
                f"Correct it, delete the row, or give {self._option('missing', cell)} for a gap"
            )
        return "is not a number", remedy if required else f"{remedy}; or {self._flags}"

    def _holds_codes(self, text: pa.ChunkedArray, values: np.ndarray) -> bool:
        """Whether whole numbers would lose leading zeros or trailing digits."""
        if (values[:1000] > np.floor(values[:1000])).any():  # The quick answer for most columns.
            return False
        text = text.filter(~np.isnan(values))
        if not pc.all(pc.ascii_is_decimal(text)).as_py():
            return False
        lengths = pc.binary_length(text).to_numpy()
        codes = _mask(pc.starts_with(text, "0")) & (lengths > 1) & (lengths == lengths.min())
        codes |= (lengths > 15) & are_long_codes(values)
        if codes.any() and not is_id_name(self.name):
            self.source.notices.append(
                f"Column {quote(self.name)} is read as text, to keep every digit of its codes. If "
                f"they are amounts, give {self._option('number', self.name)}."
            )
        return bool(codes.any())

    def _holds_dates(self, text: pa.ChunkedArray) -> bool:
        sample = text.drop_null()[:1000]
        is_date = _matches(sample, _ISO_DATE) | _matches(sample, _LOCAL_DATE)
        if self.options.date_format:
            is_date |= ~np.isnat(times.parse_dates(sample, self.options.date_format))
        return is_date.sum() > len(sample) / 2

    def _dates(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        present = _mask(text.is_valid())
        local = text.filter(_matches(text, _LOCAL_DATE))
        formats = [times.ISO]
        if self.options.date_format:
            formats.insert(0, self.options.date_format)
        elif len(local) > present.sum() / 2:
            formats = _possible_formats(local[0].as_py()) or formats
        readings = {form: times.parse_dates(text, form) for form in formats}
        if len(formats) == 2 and not self.options.date_format:
            form = self._choose_order(readings)
        else:
            form = min(formats, key=lambda form: np.isnat(readings[form]).sum())
        if (unread := present & np.isnat(readings[form])).any():
            if (is_serial := unread & _matches(text, r"^\d{5}([.,]\d+)?$")).any():
                remedy = "Format the column as dates, and save the file again"
                raise self._fault(is_serial, "looks like a spreadsheet's number for a date", remedy)
            option = self._option("date_format")
            remedy = f"Write it like 2024-01-31, or give {option}; or {self._flags}"
            raise self._fault(unread, "is not a date in a known form", remedy)
        dates = self._unmarked(readings[form])
        return _timestamps(dates, self._zone(text, ~np.isnat(dates), form))

    def _zone(self, text: pa.ChunkedArray, present: np.ndarray, form: str) -> str | None:
        """The time zone that the cells show, if they do."""
        if form != times.ISO and "%z" not in form.lower():
            return None
        offsets = times.offsets(text)
        is_zoned = _mask(offsets.is_valid()) & present
        if not is_zoned.any():
            return None if form == times.ISO else "UTC"
        if (local := present & ~is_zoned).any():
            remedy = "Give all times an offset such as +01:00, or none"
            if local.sum() > is_zoned.sum():
                raise self._fault(is_zoned, "has a time zone, unlike other cells", remedy)
            raise self._fault(local, "has no time zone, unlike other cells", remedy)
        return times.common_zone(offsets.filter(is_zoned))

    def _choose_order(self, readings: dict[str, np.ndarray]) -> str:
        """Picks from a day-first and a month-first format, and holds the column to that order."""
        (day_form, by_day), (month_form, by_month) = readings.items()
        fits = {True: ~np.isnat(by_day), False: ~np.isnat(by_month)}
        day_first = self.source.day_first.get(self.name)
        if day_first is None and (telling := fits[True] != fits[False]).any():
            day_first = self.source.day_first[self.name] = bool(fits[True][telling.argmax()])
        if day_first is None:
            if (differs := fits[True] & (by_day != by_month)).any():
                remedy = "Give " + " or ".join(self._option("date_format", f) for f in readings)
                cause = "may have the day or the month first"
                raise _AmbiguousOrderError(self._message(int(differs.argmax()), cause, remedy))
            return day_form
        if (against := fits[not day_first] & ~fits[day_first]).any():
            own, other = ("day", "month") if day_first else ("month", "day")
            flag = self._option("date_format", month_form if day_first else day_form)
            raise self._fault(
                against,
                f"has the {other} first, but training or an earlier row has the {own} first",
                f"Use one order throughout, and give {flag} if it is this one",
            )
        return day_form if day_first else month_form

    def _levels(self, levels: tuple[str, ...]) -> pa.ChunkedArray:
        distinct = self.cells.unique()
        spellings = distinct.to_pylist()
        found = np.array(locate(spellings, levels))
        indices = pc.index_in(self.cells, distinct).to_numpy()
        undeclared = ((found < 0) & ~np.isin(spellings, ["", "?", "<null>"]))[indices]
        if undeclared.any():
            remedy = f"Correct it, or add it to the header's {listing(levels)}"
            raise self._fault(undeclared, "is not a declared level", remedy)
        codes = pa.array(found[indices], pa.int32(), mask=found[indices] < 0)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, list(levels))])

    def _finite(self, values: np.ndarray) -> np.ndarray:
        """Turns the numbers that the user calls missing into gaps, and refuses infinity."""
        if self.options.missing:
            is_single = self.cells.type == pa.float32()
            values = without_markers(values, self.options.missing, is_single)
        if np.isinf(values).any():
            option = self._option("missing", "inf", "-inf")
            remedy = f"Write a finite number, or give {option} to treat infinity as a gap"
            raise self._fault(np.isinf(values), "is infinite", remedy)
        return values

    def _unmarked(self, dates: np.ndarray) -> np.ndarray:
        """Turns the dates that the user calls missing, such as 31/12/9999, into gaps."""
        for word in map(str.strip, self.options.missing):
            forms = _possible_formats(word) if re.match(_LOCAL_DATE, word) else []
            if len(forms) == 2 and self.name in self.source.day_first:
                del forms[self.source.day_first[self.name]]
            forms += [self.options.date_format] if self.options.date_format else []
            forms += [times.ISO] if re.match(_ISO_DATE, word) else []
            for form in forms:
                marker = times.parse_dates(pa.chunked_array([[word]]), form)
                dates = np.where(dates == marker, np.datetime64("NaT", "us"), dates)
        return dates

    @property
    def _flags(self) -> str:
        return f"give {self._option('text', self.name)} to read the column as text"

    def _option(self, name: str, *values: str) -> str:
        """How the user gives a reading option: as a flag for a file, and else in Python."""
        if self.source.name:
            return f"--{name}={','.join(map(_argument, values))}" if values else f"--{name}"
        value = list(values) if name in ("missing", "text", "number") else "".join(values) or "..."
        return f"read_options={{{name!r}: {value!r}}}"

    def _fault(self, is_faulty: np.ndarray, cause: str, remedy: str) -> CellError:
        error = CellError(self._message(int(is_faulty.argmax()), cause, remedy))
        error.is_faulty = is_faulty
        error.cause = cause
        return error

    def _message(self, row: int, cause: str, remedy: str) -> str:
        place = f"{self.source.unit} {self.lines[row]}"
        if self.source.name:
            cell = (
                f"{self.source.name}, {place}, column {quote(self.name)}: {quote(self.cells[row])}"
            )
        else:
            value = quote(as_text(self.cells[row].as_py()))
            cell = f"Column {quote(self.name)} has {value} in {place}, which"
        return f"{cell} {cause}. {remedy}."


def is_id_name(name: str) -> bool:
    """Whether a header reads like `id`, `customer_id`, `OrderID` or `row`."""
    return _ID_NAME.search(name) is not None


def gaps_of(values: Stored) -> np.ndarray:
    """Where a converted column has no value."""
    return np.isnan(values) if isinstance(values, np.ndarray) else _mask(values.is_null())


def without_markers(values: np.ndarray, missing: Iterable[str], is_single: bool) -> np.ndarray:
    """Turns the numbers among the user's spellings of a gap into NaN.

    If the values were stored in single precision, so was a marker such as -999.9.
    """
    words = (word.strip().replace(",", ".") for word in missing if not re.match(_COMMAS, word))
    markers = np.array([float(word) for word in words if re.match(_NUMBER, word)])
    with np.errstate(over="ignore"):
        markers = markers.astype(np.float32) if is_single else markers
    return np.where(np.isin(values, markers), np.nan, values)


def are_long_codes(values: np.ndarray) -> bool:
    """Whether most whole numbers have more digits than a float keeps. A few are outliers."""
    return bool((values >= 1e15).sum() > np.count_nonzero(~np.isnan(values)) / 2)


def _timestamps(dates: np.ndarray, zone: str | None) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(dates, from_pandas=True).cast(pa.timestamp("us", zone))])


def _holds_clocks(text: pa.ChunkedArray) -> bool:
    """Whether cells are times of day or durations. Such as "30 days" may also be one level."""
    sample = text.drop_null()[:1000]
    is_clock = _matches(sample, times.CLOCK)
    if not is_clock.any():
        return False
    return bool(is_clock.all() or (is_clock & _matches(sample, ":")).mean() > 0.5)


def _possible_formats(cell: str) -> list[str]:
    """Gives the `strptime` formats, day first and month first, of such as 1/2/2024 9:05 PM.

    A date that names its month has only one.
    """
    date, *clock = re.split(r"(?i)( \d\d?:\d\d)(:\d\d)?( ?)[AP]M$", cell)
    time = f" %I:%M{':%S' if clock[1] else ''}{clock[2]}%p" if clock else ""
    # pandas warns of a date that does not have the order asked for, so it gets one that has.
    date = re.sub(r"^\d\d?([-/.])\d\d?(?=[-/.])", r"13\g<1>11", date)
    guess = guess_datetime_format(date, dayfirst=date[0].isdigit())
    if not guess:
        return []
    if match := re.fullmatch(r"%[dm](.)%[dm](.*)", guess + time):
        return [f"%d{match[1]}%m{match[2]}", f"%m{match[1]}%d{match[2]}"]
    return [guess + time]


def _argument(text: str) -> str:
    if text == "'":
        return '"\'"'
    return shlex.quote(text) if text.isprintable() and len(text) <= 60 else "..."


def _mask(truths: pa.ChunkedArray) -> np.ndarray:
    return truths.fill_null(False).to_numpy(zero_copy_only=False)


def _matches(text: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return _mask(pc.match_substring_regex(text, pattern))


def _without(text: pa.ChunkedArray, missing: frozenset[str]) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(list(missing))), None, text)
