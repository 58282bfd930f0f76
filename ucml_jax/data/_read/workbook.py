"""Reading a sheet of an Excel workbook. Importing openpyxl is slow, so this is imported late."""

import contextlib
import datetime
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError, unknown_name
from ucml_jax._base.text import listing, locate, quote
from ucml_jax.data._read.header import take_head, with_header
from ucml_jax.data._read.options import Options
from ucml_jax.data._read.source import PADDING, Row, Source, damage_reported, within_limits

_KIND = "an Excel workbook"
_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # As a carriage return is stored.
# Read from the XML, since openpyxl takes an absent attribute for true.
_UNCALCULATED = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_FORMULA = re.compile(rb"[<:]f[ />]")


@contextlib.contextmanager
def open_workbook(path: Path, options: Options) -> Iterator[Source]:
    """Opens the chosen sheet, or the first visible one that holds a table."""
    with damage_reported(path, _KIND), zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{path} unzips to more than {limits.MAX_WORKBOOK_BYTES:,} bytes, the limit. "
                "Save the sheet as CSV."
            )
        has_formulas = _mentions(archive, "xl/worksheets/", _FORMULA)
        uncalculated = _mentions(archive, "xl/workbook", _UNCALCULATED)
    with contextlib.ExitStack() as stack:
        book = stack.enter_context(_loaded(path, saved_values=True))
        sheet, others = _choose_sheet(book, path, options.sheet)
        name = f"{path} (sheet {quote(sheet.title)})" if others else str(path)
        cells = _stored_cells(sheet, path)
        if has_formulas:
            written = stack.enter_context(_loaded(path, saved_values=False))[sheet.title]
            unsaved = (None, 0) if uncalculated else (None,)  # XlsxWriter saves 0 for each.
            cells = _with_saved_values(cells, _stored_cells(written, path), unsaved, path)
        rows = _rows(cells, path, options.decimal or ".")
        description = f"Excel, sheet {quote(sheet.title)}"
        source = with_header(rows, name, description, "row", options, lambda width: rows)
        source.decimal = source.decimal or "."
        if others:
            source.notices.append(
                f"Read the sheet {quote(sheet.title)}. --sheet chooses another: {listing(others)}."
            )
        yield source


def _mentions(archive: zipfile.ZipFile, prefix: str, pattern: re.Pattern[bytes]) -> bool:
    names = (name for name in archive.namelist() if name.startswith(prefix))
    return any(pattern.search(archive.read(name)) for name in names)


def _loaded(path: Path, saved_values: bool) -> contextlib.AbstractContextManager[Any]:
    # Its warnings concern styles, which are not read.
    with damage_reported(path, _KIND), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(
            path, read_only=True, data_only=saved_values, keep_links=False
        )
    return contextlib.closing(book)


def _choose_sheet(book: Any, path: Path, title: str | None) -> tuple[Any, list[str]]:
    """Gives the sheet to read, and the titles of the others that the user may have meant."""
    if title is not None:
        titles = [sheet.title for sheet in book.worksheets]
        if (position := locate([str(title)], titles)[0]) < 0:
            raise unknown_name("--sheet", title, titles)
        return book.worksheets[position], []
    is_table = {
        sheet: sum(sum(map(bool, row)) > 1 for _, row in head) > 1
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
        and (head := take_head(within_limits(_rows(_stored_cells(sheet, path), path), str(path))))
    }
    if not is_table:
        raise InputError(f"{path} is empty. It needs a sheet with a header and rows.")
    # Sheets with a table come before a cover page's single column of remarks.
    first, *others = sorted(is_table, key=lambda sheet: not is_table[sheet])
    return first, [other.title for other in others]


def _stored_cells(sheet: Any, path: Path) -> Iterator[list[Any]]:
    """Yields each row's cells, without those that openpyxl adds to reach a far one."""
    sheet.reset_dimensions()  # Some programs store wrong ones, which would cut the table short.
    added = 0
    with damage_reported(path, _KIND):
        for row in sheet.iter_rows():
            cells = [cell for cell in row if cell is not EMPTY_CELL]
            if (added := added + len(row) - len(cells)) > limits.MAX_CELLS:
                raise InputError(
                    f"{path} spans more than {limits.MAX_CELLS:,} cells, the limit. Delete the "
                    "columns to the right of the table, or save the sheet as CSV."
                )
            yield cells


def _with_saved_values(
    rows: Iterator[list[Any]], written: Iterator[list[Any]], unsaved: tuple[Any, ...], path: Path
) -> Iterator[list[Any]]:
    """Refuses a formula whose value is in `unsaved`. `written` is read only as far as needed."""
    formulas = enumerate(written)
    for number, cells in enumerate(rows):
        # A formula that gave "" has the type of text.
        doubtful = [cell.data_type == "n" and cell.value in unsaved for cell in cells]
        if any(doubtful):
            row = next(row for at, row in formulas if at == number)
            for cell in itertools.compress(row, doubtful):
                if cell.data_type == "f":
                    raise InputError(
                        f"{path}, sheet {quote(cell.parent.title)}, cell {cell.coordinate}: the "
                        "formula has no saved value, as when a program wrote it. Open the "
                        "workbook in a spreadsheet, recalculate it and save it again."
                    )
        yield cells


def _rows(rows: Iterator[list[Any]], path: Path, decimal: str = ".") -> Iterator[Row]:
    """Spells each row, up to its last filled cell."""
    for number, cells in enumerate(rows, 1):
        spelled = ((cell.column - 1, _spelled(cell.value, decimal)) for cell in cells)
        filled = {column: text for column, text in spelled if text.strip(PADDING)}
        limits.check_line(path, sum(map(len, filled.values())))  # Cells can share a long string.
        row = [""] * (max(filled, default=-1) + 1)
        for column, text in filled.items():
            row[column] = text
        yield number, row


def _spelled(value: object, decimal: str) -> str:
    if isinstance(value, str):
        return _CONTROL.sub(lambda code: chr(int(code[1], 16)), value) if "_x" in value else value
    if isinstance(value, datetime.timedelta):  # A format such as [h]:mm.
        value = value.total_seconds()
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return "" if value is None else str(value).removesuffix(" 00:00:00")
