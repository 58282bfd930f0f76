"""Typing the cells of a table in memory by the rules for a file's."""

import dataclasses
import datetime
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._base.text import as_text, find_column, quote
from ucml_jax.data._read.arrow import plain_type
from ucml_jax.data._read.frames import Frame, Stored
from ucml_jax.data._read.header import HEAD_ROWS, find_decimal
from ucml_jax.data._read.levels import factorize, is_na_a_level
from ucml_jax.data._read.options import Options, parse_options
from ucml_jax.data._read.source import Source
from ucml_jax.data._types.cells import Cells, are_long_codes, without_markers
from ucml_jax.data._types.columns import (
    Column,
    declared_column,
    number_column,
    text_column,
    without_small_levels,
)
from ucml_jax.data._types.robust import MIN_SHARED_ROWS, find_sentinels

_SAVED = ("missing", "thousands", "decimal", "date_format", "day_first")


class FrameCells(Cells):
    """A frame's column. Its faults name a row, and their remedies name `read_options`."""

    def _option(self, name: str, *values: str) -> str:
        value = (
            repr(list(values) if name in ("missing", "text") else values[0]) if values else "..."
        )
        return f"read_options={{{name!r}: {value}}}"

    def _fault(self, row: int, cause: str, remedy: str) -> InputError:
        return InputError(f"{self.place(row)}, which {cause}. {remedy}.")

    def place(self, row: int) -> str:
        """Names a cell's column, value and row."""
        value = quote(as_text(self.cells[row].as_py()))
        return f"Column {quote(self.name)} has {value} in {self.source.unit} {self.lines[row]}"


@dataclasses.dataclass
class FrameReader:
    """Types a frame's columns, each of which is called for by its place in training."""

    frame: Frame
    names: Sequence[str]  # Training's.
    positions: Sequence[int]  # Where the frame has those columns.
    options: Options
    decimal: str = "."  # The mark for cells that leave it open, as 1,234 does.

    @classmethod
    def for_training(cls, frame: Frame, read_options: Mapping[str, Any]) -> Self:
        """Checks the user's options against the frame."""
        if not isinstance(read_options, Mapping):
            raise InputError("read_options must be a dict, such as {'missing': [-999]}.")
        for name in read_options:
            check_name("key of read_options", name, (*_SAVED, "text"))
        options = parse_options(read_options)
        names = frame.names or [f"x{index}" for index in range(len(frame.columns))]
        text = [find_column(name, names, "text") for name in options.text]
        options = dataclasses.replace(options, text=(*frame.text, *text))
        return cls(frame, names, range(len(names)), options)

    def learn_columns(
        self, mark_gaps: bool, declared_levels: bool, robust: bool = False
    ) -> tuple[Column, ...]:
        """Decides each column's kind and levels, and notes its decimal mark or date order."""
        text, columns = set(self.options.text), []
        least_rows = MIN_SHARED_ROWS if robust else 1
        for index, name in enumerate(self.names):
            levels = self._declared(index)
            values, notice = (
                (None, "") if name in text or levels is not None else self._infer(index)
            )
            if values is None:
                column = declared_column(name, levels or ()) if declared_levels else None
                if column and robust:
                    column = without_small_levels(column, *self.levels(index, column))
                column = column or self._text_column(index, least_rows)
            else:
                column = (
                    Column(name, "date")
                    if values.dtype.kind == "M"
                    else number_column(name, values)
                )
                if column.kind == "date":
                    values = (values - np.datetime64(0, "us")) / np.timedelta64(1, "D")
                present = np.count_nonzero(~np.isnan(values))
                if column.width and 0 < present < min(least_rows, len(values)):
                    column = Column(name, "empty", pooled=True)
                elif mark_gaps and column.width and present:
                    sentinels = find_sentinels(values, column.kind) if robust else ()
                    column = dataclasses.replace(
                        column, marks_gaps=bool(present < len(values)), sentinels=sentinels
                    )
            columns.append(dataclasses.replace(column, notice=notice) if notice else column)
        return tuple(columns)

    def numbers(self, index: int, kind: str) -> np.ndarray:
        """A column of numbers, or of dates as days since 1970, with NaN for gaps."""
        if kind == "date":
            dates = self._cells(index).convert("date")
            return (dates - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        values = self._plain_numbers(index)
        return np.asarray(self._cells(index).convert("number")) if values is None else values

    def plain_matrix(self) -> np.ndarray | None:
        """The quick way for all columns at once, if one array holds them as finite numbers."""
        columns, positions = self.frame.columns, list(self.positions)
        if not isinstance(columns, np.ndarray) or self.options.missing:
            return None
        rows = columns.T if positions == list(range(len(columns))) else columns.T[:, positions]
        matrix = np.array(rows, np.float64, order="C")
        return None if np.isinf(matrix).any() else matrix

    def levels(self, index: int, column: Column) -> tuple[np.ndarray, list[str]]:
        """Each cell's index into a text column's distinct texts, among which a gap is empty."""
        codes, texts = self._distinct(index)
        return codes, column.without_gaps(texts, self.options.missing)

    def declares(self, index: int, column: Column) -> bool:
        """Whether a column's levels are those of its dtype."""
        return tuple(dict.fromkeys(self._declared(index) or ())) == column.levels

    def _stored(self, index: int) -> Stored:
        stored = self.frame.columns[self.positions[index]]
        if isinstance(stored, pa.ChunkedArray) and pa.types.is_nested(stored.type):
            raise _nested(self.names[index])
        return stored

    def _declared(self, index: int) -> list[str] | None:
        stored = self._stored(index)
        if isinstance(stored, np.ndarray) or not pa.types.is_dictionary(stored.type):
            return None
        return [as_text(each) for chunk in stored.chunks for each in chunk.dictionary.to_pylist()]

    def _distinct(self, index: int) -> tuple[np.ndarray, list[str]]:
        stored = self._stored(index)
        if isinstance(stored, np.ndarray) and stored.dtype == object:
            stored = self._spelled(index, ".")
        return factorize(stored)

    def _text_column(self, index: int, least_rows: int) -> Column:
        codes, texts = self._distinct(index)
        column = Column(self.names[index], "text", ("NA",) if is_na_a_level(texts) else ())
        texts = column.without_gaps(texts, self.options.missing)
        return text_column(column.name, codes, texts, least_rows=least_rows)

    def _infer(self, index: int) -> tuple[np.ndarray | None, str]:
        """A column's numbers or dates, or `None` if it is text, and any notice."""
        values, stored = self._plain_numbers(index), self._stored(index)
        if values is not None and (stored.dtype.kind == "f" or not are_long_codes(values)):
            return values, ""
        cells = self._cells(index)
        values = cells.convert("")
        self.options = dataclasses.replace(self.options, day_first=cells.source.day_first)
        if not isinstance(values, np.ndarray) or values.dtype == object:
            return None, " ".join(cells.source.notices)
        if values.dtype.kind == "f":
            self.decimal = cells.source.decimal or self.decimal
        return values, ""

    def _plain_numbers(self, index: int) -> np.ndarray | None:
        """The quick way, for numbers that NumPy holds and that are not infinite."""
        stored = self._stored(index)
        if not isinstance(stored, np.ndarray) or stored.dtype.kind not in "biuf":
            return None
        values = np.ascontiguousarray(stored, np.float64)
        if self.options.missing:
            values = without_markers(values, self.options.missing, stored.dtype == np.float32)
        return None if np.isinf(values).any() else values

    def _cells(self, index: int) -> FrameCells:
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
        found = find_decimal([(0, [cell.strip() for cell in head if isinstance(cell, str)])])
        decimal = self.options.decimal or found or self.decimal
        if isinstance(stored, np.ndarray):
            stored = self._spelled(index, decimal)
        unit, day_first = str(self.frame.index.name or "row"), dict(self.options.day_first or {})
        source = Source("", "", [name], iter(()), unit, decimal, typed=True, day_first=day_first)
        return FrameCells(name, stored, self.frame.index, source, self.options)

    def _spelled(self, index: int, decimal: str) -> pa.ChunkedArray:
        cells = [_spelled(self.names[index], cell, decimal) for cell in self._stored(index)]
        return pa.chunked_array([cells], pa.string())


def saved_options(options: Options) -> dict[str, Any]:
    """The options that were set, and that also hold for later tables."""
    return {name: value for name in _SAVED if (value := getattr(options, name))}


def _nested(name: str) -> InputError:
    return InputError(f"Column {quote(name)} holds lists or other objects. Flatten it or drop it.")


def _spelled(name: str, cell: object, decimal: str) -> str | None:
    """One of a mixture of objects, as a file would hold it."""
    if isinstance(cell, Mapping | list | tuple | set | np.ndarray):
        raise _nested(name)
    if pd.isna(cell):
        return None
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        cell = pd.Timedelta(cell).total_seconds()
    text = as_text(cell).encode(errors="backslashreplace").decode()
    return text.replace(".", decimal) if isinstance(cell, numbers.Number) else text
