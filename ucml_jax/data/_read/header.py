"""Finding the header and the decimal mark in the first rows of a CSV file or a worksheet."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Callable, Container, Iterator

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import count, listing
from ucml_jax.data._read.frames import Frame
from ucml_jax.data._read.levels import MISSING_NUMBER
from ucml_jax.data._read.options import Options
from ucml_jax.data._read.source import (
    PADDING,
    Row,
    Source,
    extent,
    in_batches,
    within_limits,
    wrong_width,
)

HEAD_ROWS = 1000
HEAD_CELLS = 30_000

looks_numeric = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?").fullmatch

# A number that can be read only with this decimal mark. "1,234" and "1.234" prove nothing.
_PROOF = r"[-+]?(?![1-9]\d{{0,2}}\{0}\d{{3}}$)(\d*|\d{{1,3}}(\{1}\d{{3}})+)\{0}\d+([eE][-+]?\d+)?"
_PROVES = {mark: re.compile(_PROOF.format(mark, other)).fullmatch for mark, other in (".,", ",.")}


def with_header(
    rows: Iterator[Row],
    name: str,
    description: str,
    unit: str,
    options: Options,
    remainder: Callable[[int], Iterator[Row | Frame]],
) -> Source:
    """Reads the head of `rows`, and gives the source of those below the header.

    What follows the head comes from `remainder`, which is told the table's width.
    """
    first = options.header_line or 0
    rows = itertools.dropwhile(lambda row: row[0] < first, rows)
    keep_empty = options.kinds is not None  # Each row to be scored must get its result.
    seen = take_head(within_limits(rows, name), keep_empty and options.header_line == 0)
    head = [(line, [cell.strip(PADDING) for cell in row]) for line, row in seen if extent(row)]
    if not head or (first and head[0][0] != first):
        raise InputError(
            f"{name} has nothing on {unit} {first}. Check --header_line."
            if first
            else f"{name} is empty. It needs a header and rows."
        )
    notices = []
    if options.header_line == 0:
        # A line of text without a separator cannot be a row of a wider table.
        wide = (at for at, (_, row) in enumerate(head) if len(row) > 1 or unit == "row")
        position = next(wide, 0)
        line, body = head[position - 1][0] if position else 0, head[position:]
        width = max(extent(row) for _, row in body)
        if unit == "line":  # A worksheet's rows end at their last filled cell.
            width = min(width, statistics.mode(len(row) for _, row in body))
        names = [f"column{index + 1}" for index in range(width)]
        description += ", no header"
    else:
        position = 0 if first else _find_header(head, name, unit)
        (line, cells), body = head[position], head[position + 1 :]
        names = _column_names(cells, f"{name}, {unit} {line}")
        description += f", header on {unit} {line}"
        if not first and _is_second_header(body, options):
            raise InputError(
                f"{name}, {unit} {body[0][0]}: {listing(body[0][1], limit=4)} looks like a second "
                f"header. Give --header_line={body[0][0]} if those are the names, or delete the "
                f"row, or give --header_line={line} if it is data."
            )
    if position:
        below = "header" if options.header_line is None else "table"
        notices.append(f"Skipped {count(position, unit)} of text above the {below}.")
    limits.check_size(name, 0, len(names))
    rest = itertools.chain((row for row in seen if row[0] > line), remainder(len(names)))
    batches = in_batches(rest, len(names), name, unit, notices, keep_empty, options.rejects)
    decimal = options.decimal or find_decimal([cell for _, row in body for cell in row])
    description += ", decimal comma" if decimal == "," else ""
    return Source(name, description, names, batches, unit, decimal, notices=notices)


def take_head(rows: Iterator[Row], with_leading_empty: bool = False) -> list[Row]:
    """Takes enough rows to judge the layout by: 20 or more, if the file has them."""
    head: list[Row] = []
    filled = cells = 0
    for line, row in rows:
        if filled or extent(row) or (with_leading_empty and len(row) > 1):
            head.append((line, row))
            filled += extent(row) > 0
            cells += len(row)
        if (filled and len(head) >= HEAD_ROWS) or (cells >= HEAD_CELLS and filled >= 20):
            break
    return head


def _find_header(head: list[Row], name: str, unit: str) -> int:
    """The header is the first row that spans the table and is mostly filled; titles are not."""
    rows = [row for _, row in head]
    # A first column of row labels often goes without a name.
    filled = [len(row) if len(row) > 1 and all(row[1:]) else sum(map(bool, row)) for row in rows]
    # The later half is taken to be data, however many lines the title takes.
    span = statistics.median_high(map(extent, rows[len(rows) // 2 :]))
    half = statistics.median_low(filled[len(rows) // 2 :]) / 2
    at = next(at for at, row in enumerate(rows) if extent(row) >= span and filled[at] > half)
    columns = _with_cells_below(rows[at:], MISSING_NUMBER)
    if any(_is_word_above_numbers(*column) for column in columns):
        return at
    if at and filled[at - 1] >= max(2, half) and extent(rows[at - 1]) < span:
        raise wrong_width(name, unit, head[at], extent(rows[at - 1]))
    if _looks_like_data(columns):
        raise InputError(
            f"{name} seems to have no header: {unit} {head[at][0]} holds "
            f"{listing(rows[at], limit=4)}. Add column names, or give --header_line=0 to number "
            f"the columns, or --header_line={head[at][0]} if those are the names."
        )
    return at


def _with_cells_below(rows: list[list[str]], gaps: Container[str]) -> list[tuple[str, list[str]]]:
    """Pairs each cell of the first row that is not a gap with the filled cells below it."""
    return [
        (cell, [row[index] for row in rows[1:] if index < len(row) and row[index]])
        for index, cell in enumerate(rows[0])
        if cell.lower() not in gaps
    ]


def _is_second_header(body: list[Row], options: Options) -> bool:
    """Whether the first row has no number, but different words above columns of numbers."""
    if not body or options.text or any(map(looks_numeric, body[0][1])):
        return False
    gaps = MISSING_NUMBER | {word.strip().lower() for word in options.missing}
    columns = _with_cells_below([row for _, row in body], gaps)
    return len({c for c, below in columns if len(below) > 1 and all(map(looks_numeric, below))}) > 1


def _is_word_above_numbers(cell: str, below: list[str]) -> bool:
    return not looks_numeric(cell) and sum(map(bool, map(looks_numeric, below))) > len(below) / 2


def _looks_like_data(columns: list[tuple[str, list[str]]]) -> bool:
    """Judges a would-be header from each of its cells and the cells below it."""
    recurring = sum(cell in below for cell, below in columns if not looks_numeric(cell))
    numbers = [cell for cell, _ in columns if looks_numeric(cell)]
    if not numbers:
        return recurring > len(columns) / 2
    # Evenly spaced whole numbers, such as positions or years, serve as names.
    if recurring or not all(number.isdigit() and len(number) < 10 for number in numbers):
        return True
    steps = {int(after) - int(before) for before, after in itertools.pairwise(numbers)}
    return not (len(steps) == 1 and min(steps) > 0 and (len(numbers) > 2 or numbers == ["0", "1"]))


def _column_names(cells: list[str], where: str) -> list[str]:
    if any("\0" in cell for cell in cells):
        raise InputError(f"{where}: this is not UTF-8 text. Give --encoding, such as utf-16-le.")
    names = [
        " ".join(cell.split()) or f"Unnamed: {index}"
        for index, cell in enumerate(cells[: extent(cells)])
    ]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(
            f"{where}: column names are repeated: {listing(repeated)}. Rename them, or give "
            "--header_line if the names are elsewhere."
        )
    return names


def find_decimal(cells: list[str]) -> str | None:
    """The decimal mark that most of the cells prove, if any does."""
    points, commas = (sum(mark in c and bool(_PROVES[mark](c)) for c in cells) for mark in ".,")
    if not points and not commas:
        return None
    return "," if commas > points else "."
