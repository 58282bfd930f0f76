"""Typing the cells of a table in memory by the rules for a file's."""

import dataclasses
import datetime
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._base.text import as_text, find_column, quote
from ucml_jax.data._read.frames import Frame, Stored, plain_type
from ucml_jax.data._read.header import HEAD_ROWS, find_decimal
from ucml_jax.data._read.levels import factorize
from ucml_jax.data._read.options import SAVED, Options, parse_options
from ucml_jax.data._read.source import Source
from ucml_jax.data._types import times
from ucml_jax.data._types.cells import Cells, are_long_codes, without_markers


@dataclasses.dataclass
class FrameReader:
    """Types a frame's columns, each at most once. Each is called for by its place in training."""

    frame: Frame
    names: Sequence[str]  # Training's.
    positions: Sequence[int]  # Where the frame has those columns.
    options: Options
    decimal: str = "."  # The mark for cells that leave it open, as 1,234 does.
    _converted: dict[int, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def for_training(cls, frame: Frame, read_options: Mapping[str, Any]) -> Self:
        """Checks the user's options against the frame."""
        if not isinstance(read_options, Mapping):
            raise InputError("read_options must be a dict, such as {'missing': [-999]}.")
        for name in read_options:
            check_name("key of read_options", name, (*SAVED, "text", "number"))
        options = parse_options(read_options)
        names = frame.names or [f"x{index}" for index in range(len(frame.columns))]
        text = [find_column(name, names, "text") for name in options.text]
        number = tuple(find_column(name, names, "number") for name in options.number)
        options = dataclasses.replace(options, text=(*frame.text, *text), number=number)
        return cls(frame, names, range(len(names)), options)

    def infer(self, index: int) -> tuple[Literal["number", "date", "text"], str]:
        """A column's kind and any notice. It notes the decimal mark or the order of a date."""
        is_number = self.names[index] in self.options.number
        if not is_number and (self.names[index] in self.options.text or self.is_declared(index)):
            return "text", ""
        values = self._plain_numbers(index)
        if values is not None and (
            self._stored(index).dtype.kind == "f" or not are_long_codes(values)
        ):
            return "number", ""
        cells = self._cells(index)
        converted = cells.convert("number" if is_number else "")
        self.options = dataclasses.replace(self.options, day_first=cells.source.day_first)
        notice = " ".join(cells.source.notices)
        if isinstance(converted, np.ndarray):
            self._converted[index] = converted
            self.decimal = cells.source.decimal or self.decimal
            return "number", notice
        if pa.types.is_timestamp(converted.type):
            self._converted[index] = converted
            return "date", notice
        return "text", notice

    def numbers(self, index: int) -> np.ndarray:
        """A column of numbers, with NaN for gaps."""
        values = self._plain_numbers(index)
        return self._convert(index, "number") if values is None else values

    def zone(self, index: int) -> str:
        """The time zone of a column of dates."""
        return self._convert(index, "date").type.tz or times.LOCAL

    def days(self, index: int, zone: str) -> np.ndarray:
        """Dates as days since 1970, with NaN for gaps. `zone` is training's, if it is known."""
        dates, name = self._convert(index, "date").to_numpy(), quote(self.names[index])
        is_local = self.zone(index) == times.LOCAL
        if not zone or is_local == (zone == times.LOCAL) or np.isnat(dates).all():
            return times.as_days(dates)
        if not is_local:
            raise InputError(
                f"Column {name} has a time zone, but had none in training. Give the same local "
                "times without it, as `.dt.tz_localize(None)` does."
            )
        if zone in ("UTC", "Etc/UTC", "+00:00"):  # Times from any place are converted to it.
            raise InputError(
                f"Column {name} has no time zone, but had one in training. Add each time's offset, "
                "as in 2024-01-31T09:00+01:00, or use `.dt.tz_localize`."
            )
        try:
            zoned = pd.DatetimeIndex(dates).tz_localize(
                zone, np.ones(len(dates), bool), "shift_forward"
            )
        except (KeyError, ValueError, OverflowError) as error:
            raise InputError(
                f"Column {name} cannot be read in training's zone {zone}. Add offsets."
            ) from error
        return times.as_days(zoned.tz_convert(None).to_numpy())

    def texts(self, index: int) -> tuple[np.ndarray, list[str]]:
        """Each cell's index into a column's distinct texts."""
        if index not in self._converted:
            stored = self._stored(index)
            is_mixed = isinstance(stored, np.ndarray) and stored.dtype == object
            self._converted[index] = factorize(self._spelled(index, ".") if is_mixed else stored)
        return self._converted[index]

    def is_declared(self, index: int) -> bool:
        """Whether a column's dtype is categorical."""
        stored = self._stored(index)
        return isinstance(stored, pa.ChunkedArray) and pa.types.is_dictionary(stored.type)

    def declared(self, index: int) -> tuple[str, ...]:
        """The levels of a column's dtype."""
        chunks = self._stored(index).chunks if self.is_declared(index) else ()
        return tuple(
            {as_text(text): 0 for chunk in chunks for text in chunk.dictionary.to_pylist()}
        )

    def plain_matrix(self) -> np.ndarray | None:
        """The quick way: all columns [width, rows], if one array holds them as finite numbers."""
        columns, positions = self.frame.columns, list(self.positions)
        if not isinstance(columns, np.ndarray) or self.options.missing:
            return None
        columns = columns if positions == list(range(len(columns))) else columns[positions]
        return None if np.isinf(columns).any() else columns

    def _stored(self, index: int) -> Any:
        stored: Stored = self.frame.columns[self.positions[index]]
        if isinstance(stored, pa.ChunkedArray) and pa.types.is_nested(stored.type):
            raise _nested(self.names[index])
        return stored

    def _convert(self, index: int, kind: str) -> Any:
        if index not in self._converted:
            self._converted[index] = self._cells(index).convert(kind)
        return self._converted[index]

    def _plain_numbers(self, index: int) -> np.ndarray | None:
        """The quick way, for numbers that NumPy holds and that are not infinite."""
        stored = self._stored(index)
        if not isinstance(stored, np.ndarray) or stored.dtype.kind not in "biuf":
            return None
        values = np.ascontiguousarray(stored, np.float64)
        if self.options.missing:
            values = without_markers(values, self.options.missing, stored.dtype == np.float32)
        return None if np.isinf(values).any() else values

    def _cells(self, index: int) -> Cells:
        """A column in Arrow. Text shows its decimal mark in its first rows, as a file does."""
        name, stored = self.names[index], self._stored(index)
        if isinstance(stored, pa.ChunkedArray):
            stored = plain_type(stored)
            head = stored[:HEAD_ROWS].to_pylist() if pa.types.is_string(stored.type) else []
        elif stored.dtype == object:
            head = stored[:HEAD_ROWS].tolist()
        elif stored.dtype.kind == "c":
            raise InputError(
                f"Column {quote(name)} has type {stored.dtype}. It needs real numbers."
            )
        else:
            head, stored = [], plain_type(pa.chunked_array([pa.array(stored, from_pandas=True)]))
        found = find_decimal([cell.strip() for cell in head if isinstance(cell, str)])
        decimal = self.options.decimal or found or self.decimal
        if isinstance(stored, np.ndarray):
            stored = self._spelled(index, decimal)
        unit, day_first = str(self.frame.index.name or "row"), dict(self.options.day_first or {})
        source = Source("", "", [name], iter(()), unit, decimal, typed=True, day_first=day_first)
        return Cells(name, stored, self.frame.index, source, self.options)

    def _spelled(self, index: int, decimal: str) -> pa.ChunkedArray:
        cells = [_spelled(self.names[index], cell, decimal) for cell in self._stored(index)]
        return pa.chunked_array([cells], pa.string())


def _nested(name: str) -> InputError:
    return InputError(f"Column {quote(name)} holds lists or other objects. Flatten it or drop it.")


def _spelled(name: str, cell: object, decimal: str) -> str | None:
    """One of a mixture of objects, as a file would hold it."""
    is_address = type(cell).__repr__ is object.__repr__ and type(cell).__str__ is object.__str__
    if is_address or isinstance(cell, Mapping | list | tuple | set | np.ndarray):
        raise _nested(name)
    if pd.isna(cell):
        return None
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        cell = pd.Timedelta(cell).total_seconds()
    text = as_text(cell).encode(errors="backslashreplace").decode()
    return text.replace(".", decimal) if isinstance(cell, numbers.Number) else text
