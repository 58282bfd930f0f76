"""An open file whose layout is known, and whose cells are still to be typed."""

import contextlib
import csv
import dataclasses
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import count, quote
from ucml_jax.data._read.frames import Frame
from ucml_jax.data._read.rejects import TEXT, Rejects

BATCH_CELLS = 1_000_000
BATCH_BYTES = 50_000_000

# Spaces of every width, and the NULs and byte-order marks that exports leave behind.
PADDING = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"

Row = tuple[int, list[str]]  # A line's number, from 1, and its cells.


Item = TypeVar("Item", bound=Row | Frame)


@dataclasses.dataclass
class Source:
    """What every format's reader gives. `notices` are complete once `batches` is exhausted."""

    name: str  # The file's, for messages. A table in memory has none.
    description: str  # How it is being read.
    names: list[str]  # The columns' headers.
    batches: Iterator[Frame]  # Indexed by line. Cells are stripped text, unless `typed`.
    unit: str = "line"  # What the format calls a row's place, "line" or "row".
    decimal: str | None = "."  # None if the head of the file leaves the mark in doubt.
    # For a column that the file describes, its kind or its levels.
    declared: dict[str, str | tuple[str, ...]] = dataclasses.field(default_factory=dict)
    target: str | None = None  # The column that the file marks as the class.
    typed: bool = False  # Whether the format stores types.
    rows: int = 0  # Their number, if it is known beforehand.
    # For each column of dates whose order is known so far, whether the day is first.
    day_first: dict[str, bool] = dataclasses.field(default_factory=dict)
    notices: list[str] = dataclasses.field(default_factory=list)
    size: int = 0  # Bytes once decompressed, if they are known beforehand.
    date_formats: dict[str, str] = dataclasses.field(default_factory=dict)  # Declared by the file.
    unused: tuple[str, ...] = ()  # The columns that the file marks as neither input nor class.


def extent(cells: list[str]) -> int:
    """The number of cells up to the last one that holds something."""
    length = 0 if is_empty(cells) else len(cells)
    while length and not cells[length - 1].strip(PADDING):
        length -= 1
    return length


def is_empty(cells: list[str]) -> bool:
    """Whether no cell holds anything."""
    return not "".join(cells).strip(PADDING)


def take_lines(lines: Iterable[str], most: int, characters: int) -> list[str]:
    """Takes `most` lines, or fewer if they reach so many characters."""
    taken = []
    for line in itertools.islice(lines, most):
        taken.append(line)
        characters -= len(line)
        if characters <= 0:
            break
    return taken


def within_limits(
    rows: Iterable[Item], name: str, width: int = limits.MAX_COLUMNS
) -> Iterator[Item]:
    """Refuses a flood of empty rows or cells, which take time but add nothing to the table."""
    empty_rows = empty_cells = 0
    for item in rows:
        if isinstance(item, Frame):
            empty_rows -= len(item)
            empty_cells -= len(item) * width
        else:
            line, row = item
            if (content := "".join(row)).strip(PADDING):
                empty_rows, empty_cells = empty_rows - 1, empty_cells + len(row) - 2 * width
            else:
                empty_rows, empty_cells = empty_rows + 1, empty_cells + len(row) + len(content)
            if len(row) > limits.MAX_COLUMNS:
                limits.check_size(name, 0, len(row) - 1)  # The last may follow a last separator.
            if empty_rows > limits.MAX_EMPTY_ROWS or empty_cells > limits.MAX_CELLS:
                raise InputError(
                    f"{name} has more than {limits.MAX_EMPTY_ROWS:,} empty rows or "
                    f"{limits.MAX_CELLS:,} empty cells beside its table, the limit, by row "
                    f"{line:,}. Delete them."
                )
        yield item


@contextlib.contextmanager
def damage_reported(path: object, kind: str) -> Iterator[None]:
    """Turns whatever a library raises while it reads a binary file into an `InputError`."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except MemoryError as error:
        raise InputError(f"{path} is damaged, or too large for the memory. Use a part.") from error
    except Exception as error:  # Zip, XML and Thrift parsers share no narrower class.
        raise InputError(
            f"{path} cannot be read as {kind} ({quote(error)}). Check that its extension is "
            "right, and that it is whole and has no password."
        ) from error


def in_batches(
    rows: Iterable[Row | Frame],
    width: int,
    name: str,
    unit: str,
    notices: list[str],
    keep_empty: bool = False,
    rejects: Rejects | None = None,
) -> Iterator[Frame]:
    """Checks each row's width, skips blank lines, and gathers the rest into columns.

    A row of empty cells is skipped too, unless `keep_empty` and a filled row follows it. A `Frame`
    among the rows is known to be regular, and is passed on with any few rows before it.
    """
    lines: list[int] = []
    cells: list[str] = []
    size = blank = skipped = 0
    rows = within_limits(rows, name, width)
    for item in _without_empty_tail(rows, width) if keep_empty else rows:
        if isinstance(item, Frame):
            parts = [_gather(lines, cells, width), item] if lines else [item]
            yield from [_joined(*parts)] if 0 < len(cells) < BATCH_CELLS / 10 else parts
            lines, cells, size, skipped = [], [], 0, blank
            continue
        line, row = item
        content = "".join(row)
        # A table of one column writes a missing value as "", which is a row.
        if not content.strip(PADDING) and not (width == 1 and row == [""] and unit == "line"):
            if not (keep_empty and (len(row) > 1 or unit == "row")):
                blank += 1
                continue
            row = [""] * width
        if len(row) != width:
            # A worksheet does not store the empty cells at the end of a row.
            if not is_empty(row[width:]) or (len(row) < width and unit == "line"):
                if rejects is None:
                    raise wrong_width(name, unit, (line, row), width)
                csv.writer(joined := io.StringIO()).writerow(row)
                rejects.add(line, _widths(row, width), {TEXT: joined.getvalue()[:-2]})
                continue
            row = row[:width] + [""] * (width - len(row))
        if len(cells) >= BATCH_CELLS or size >= BATCH_BYTES:
            yield _gather(lines, cells, width)
            lines, cells, size = [], [], 0
        skipped = blank
        size += len(content)
        lines.append(line)
        cells += row
    if skipped:
        notices.append(f"Skipped {count(skipped, 'empty row')}.")
    if lines:
        yield _gather(lines, cells, width)


def _without_empty_tail(rows: Iterable[Row | Frame], width: int) -> Iterator[Row | Frame]:
    """Drops the empty rows that a spreadsheet saves below a table, in a workbook or as text."""
    held: list[Row] = []
    for item in rows:
        if isinstance(item, Frame) or not is_empty(item[1]) or (width == 1 and item[1] == [""]):
            yield from (*held, item)
            held.clear()
        else:
            held.append((item[0], item[1][:2]))  # Two cells tell it from a blank line.


def wrong_width(name: str, unit: str, row: Row, width: int) -> InputError:
    """Builds the error for a row that has more or fewer fields than the table has columns."""
    line, cells = row
    if len(cells) < width:
        remedy = "Complete it, leaving unknown cells empty, or delete it"
    elif unit == "row":
        remedy = "Clear the cells beside the table, or name every column"
    else:
        remedy = "Quote cells that hold the separator, or name every column"
    return InputError(f"{name}, {unit} {line}: {_widths(cells, width)}. {remedy}.")


def _widths(cells: list[str], width: int) -> str:
    found = len(cells) if len(cells) < width else extent(cells)
    return f"the row has {count(found, 'field')}, but the table has {count(width, 'column')}"


def _joined(first: Frame, second: Frame) -> Frame:
    pairs = zip(first.columns, second.columns, strict=True)
    return Frame([pa.concat_arrays(pair) for pair in pairs], first.index.append(second.index))


def _gather(lines: list[int], cells: list[str], width: int) -> Frame:
    flat = pc.utf8_trim(pa.array(cells, pa.string()), PADDING)
    firsts = np.arange(0, len(cells), width)
    return Frame([flat.take(firsts + column) for column in range(width)], pd.Index(lines))
