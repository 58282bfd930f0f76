"""An open file whose layout is known, and whose cells are still to be typed."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ucml_jax._errors import InputError
from ucml_jax._text import count

BATCH_CELLS = 1_000_000
BATCH_BYTES = 50_000_000

# Spaces of every width, and the NULs and byte-order marks that exports leave behind.
PADDING = " \t\r\n\0\u00a0\u2009\u200b\u202f\u3000\ufeff"

Row = tuple[int, list[str]]  # A line's number, from 1, and its cells.


class Batch(NamedTuple):
    """Consecutive rows, as an Arrow array per column, and the line on which each row starts."""

    lines: np.ndarray
    columns: list[pa.Array]


@dataclasses.dataclass
class Source:
    """What every format's reader gives. `notices` are complete once `batches` is exhausted."""

    name: str  # The file's, for messages.
    description: str  # How it is being read.
    names: list[str]  # The columns' headers.
    batches: Iterator[Batch]  # Cells are stripped text, unless `typed`.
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


def extent(cells: list[str]) -> int:
    """The number of cells up to the last one that holds something."""
    length = len(cells)
    while length and not cells[length - 1].strip(PADDING):
        length -= 1
    return length


def in_batches(
    rows: Iterable[Row | Batch],
    width: int,
    name: str,
    unit: str,
    notices: list[str],
    keep_empty: bool = False,
) -> Iterator[Batch]:
    """Checks each row's width, skips blank lines, and gathers the rest into columns.

    A row of empty cells is skipped too, unless `keep_empty` and a filled row follows it. A `Batch`
    among the rows is known to be regular, and is passed on as it is.
    """
    lines: list[int] = []
    cells: list[str] = []
    size = blank = skipped = 0
    for item in _without_empty_tail(rows, width) if keep_empty else rows:
        if isinstance(item, Batch):
            yield from [_gather(lines, cells, width), item] if lines else [item]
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
            if extent(row) > width or (len(row) < width and unit == "line"):
                raise wrong_width(name, unit, (line, row), width)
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


def _without_empty_tail(rows: Iterable[Row | Batch], width: int) -> Iterator[Row | Batch]:
    """Drops the empty rows that a spreadsheet saves below a table, in a workbook or as text."""
    held: list[Row] = []
    for item in rows:
        if isinstance(item, Batch) or extent(item[1]) or (width == 1 and item[1] == [""]):
            yield from (*held, item)
            held.clear()
        else:
            held.append((item[0], item[1][:2]))  # Two cells tell it from a blank line.


def wrong_width(name: str, unit: str, row: Row, width: int) -> InputError:
    """Builds the error for a row that has more or fewer fields than the header."""
    line, cells = row
    if len(cells) < width:
        found, remedy = len(cells), "Complete it, leaving unknown cells empty, or delete it"
    elif unit == "row":
        found, remedy = extent(cells), "Name every column, or clear the cells beside the table"
    else:
        found, remedy = extent(cells), "Name every column, and quote cells that hold the separator"
    return InputError(
        f"{name}, {unit} {line}: the row has {count(found, 'field')}, but the header has "
        f"{width:,}. {remedy}."
    )


def _gather(lines: list[int], cells: list[str], width: int) -> Batch:
    flat = pc.utf8_trim(pa.array(cells, pa.string()), PADDING)
    firsts = np.arange(0, len(cells), width)
    return Batch(np.array(lines), [flat.take(firsts + column) for column in range(width)])
