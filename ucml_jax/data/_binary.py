"""Reading the formats that are not text: Excel workbooks and Parquet."""

import contextlib
import warnings
import zipfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ucml_jax import _limits
from ucml_jax._errors import InputError, unknown_name
from ucml_jax._read_options import Options
from ucml_jax._text import listing, locate, quote
from ucml_jax.data._arrow import plain_type
from ucml_jax.data._header import take_head, with_header
from ucml_jax.data._source import BATCH_CELLS, Batch, Row, Source, extent


@contextlib.contextmanager
def open_workbook(path: Path, options: Options) -> Iterator[Source]:
    """Opens the chosen sheet, or the first visible one that holds a table."""
    with _damage_reported(path, "an Excel workbook"), zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > _limits.MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{path} unzips to more than {_limits.MAX_WORKBOOK_BYTES:,} bytes, the limit. "
                "Save the sheet as CSV."
            )
    with (
        contextlib.closing(_load(path, saved_values=True)) as book,
        contextlib.ExitStack() as stack,
    ):
        titles = [sheet.title for sheet in book.worksheets]
        if options.sheet is None:
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            heads = {sheet: take_head(_rows(sheet, path, ".")) for sheet in visible}
            # Sheets with a table come before a cover page's single column of remarks.
            used = sorted(filter(heads.get, visible), key=lambda sheet: not _is_table(heads[sheet]))
            if not used:
                raise InputError(f"{path} is empty. It needs a sheet with a header and rows.")
            sheet, others = used[0], [other.title for other in used[1:]]
        elif (position := locate([str(options.sheet)], titles)[0]) >= 0:
            sheet, others = book.worksheets[position], []
        else:
            raise unknown_name("--sheet", options.sheet, titles)
        name = f"{path} (sheet {quote(sheet.title)})" if others else str(path)
        formulas = stack.enter_context(contextlib.closing(_formulas(path, sheet.title)))
        rows = _rows(sheet, path, options.decimal or ".", formulas)
        description = f"Excel, sheet {quote(sheet.title)}"
        source = with_header(rows, name, description, "row", options, lambda width: rows)
        source.decimal = source.decimal or "."
        if others:
            source.notices.append(
                f"Read the sheet {quote(sheet.title)}. --sheet chooses another: {listing(others)}."
            )
        yield source


@contextlib.contextmanager
def open_parquet(path: Path, options: Options) -> Iterator[Source]:
    """Opens a Parquet file, whose columns keep their stored types."""
    from pyarrow import parquet

    with _damage_reported(path, "Parquet"):
        file = parquet.ParquetFile(path)
    with file:
        stored = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        names = [name.strip() for name in stored]
        if not names or len(set(names)) < len(names):
            raise InputError(f"{path} needs columns with distinct names, and has {listing(names)}.")
        _limits.check_size(path, 0, len(names))

        def batches() -> Iterator[Batch]:
            start = 1
            with _damage_reported(path, "Parquet"):
                for batch in file.iter_batches(BATCH_CELLS // len(names), columns=stored):
                    columns = [plain_type(column) for column in batch.columns]
                    yield Batch(np.arange(start, start + len(batch)), columns)
                    start += len(batch)

        fields = zip(names, map(file.schema_arrow.field, stored), strict=True)
        declared: dict[str, Any] = {name: "text" for name, f in fields if _is_text(f.type)}
        yield Source(
            str(path),
            "Parquet",
            names,
            batches(),
            "row",
            options.decimal or ".",
            declared=declared,
            typed=True,
            rows=file.metadata.num_rows,
        )


def _is_table(head: list[Row]) -> bool:
    return sum(sum(map(bool, row)) > 1 for _, row in head) > 1


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) or kind in (pa.string(), pa.large_string())


def _load(path: Path, saved_values: bool) -> Any:
    import openpyxl  # Slow to import, and seldom needed.

    # Its warnings concern styles, which are not read.
    with _damage_reported(path, "an Excel workbook"), warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(
            path, read_only=True, data_only=saved_values, keep_links=False
        )


def _formulas(path: Path, title: str) -> Generator[tuple[int, set[str]], None, None]:
    """Yields each row's number, and the addresses of its cells that hold formulas."""
    with contextlib.closing(_load(path, saved_values=False)) as book:
        book[title].reset_dimensions()
        for number, cells in enumerate(book[title].iter_rows(), 1):
            yield number, {cell.coordinate for cell in cells if cell.data_type == "f"}


def _rows(
    sheet: Any, path: Path, decimal: str, formulas: Iterator[tuple[int, set[str]]] | None = None
) -> Iterator[Row]:
    """Yields each row, and an empty one without cells. With `formulas`, each needs a value."""

    def spell(value: object) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", decimal)
        return "" if value is None else str(value).removesuffix(" 00:00:00")

    sheet.reset_dimensions()  # Some programs store wrong ones, which would cut the table short.
    with _damage_reported(path, "an Excel workbook"):
        for number, cells in enumerate(sheet.iter_rows(), 1):
            _limits.check_size(path, number, 0)
            if formulas and (blanks := [cell.coordinate for cell in cells if _is_blank(cell)]):
                found = next(addresses for row, addresses in formulas if row == number)
                if unsaved := [address for address in blanks if address in found]:
                    raise InputError(
                        f"{path}, sheet {quote(sheet.title)}, cell {unsaved[0]}: the formula has "
                        "no saved value, as when a program wrote it. Open the workbook in a "
                        "spreadsheet and save it again."
                    )
            row = [spell(cell.value) for cell in cells]
            yield number, row if extent(row) else []


def _is_blank(cell: Any) -> bool:
    """Whether a cell is stored without a value. A formula that gave "" has the type of text."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")


@contextlib.contextmanager
def _damage_reported(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # Zip, XML and Thrift parsers share no narrower class.
        raise InputError(
            f"{path} cannot be read as {kind} ({quote(error)}). Check that its extension is "
            "right, and that it is whole and has no password."
        ) from error
