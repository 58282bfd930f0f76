"""The largest inputs that are accepted. The docs state them."""

from ucml_jax._base.errors import InputError

MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 100_000_000
MAX_ENCODED_CELLS = 250_000_000
MAX_LEVELS = 50
MAX_CLASSES = 100
MAX_FILE_BYTES = 2_000_000_000
MAX_WORKBOOK_BYTES = 500_000_000  # Once unzipped.
MAX_LINE_CHARACTERS = 5_000_000
MAX_CELL_CHARACTERS = 131_072  # In a CSV file. It is also the default of Python's `csv`.
MAX_EMPTY_ROWS = 1_048_576  # Beyond one for each filled row. A spreadsheet can save so many.
MAX_REJECTS = 100_000  # The unreadable rows that may be set aside.

MAX_GRID_CELLS = 1_000_000
MAX_LANDMARKS = 4096
MAX_DEEP_SETS = 128


def check_size(source: object, rows: int, columns: int) -> None:
    """Refuses a table that has grown, or is declared to be, past a limit."""
    for size, limit, noun, remedy in (
        (columns, MAX_COLUMNS, "columns", "Keep only the useful ones"),
        (rows, MAX_ROWS, "rows", "Use a sample of them"),
        (rows * columns, MAX_CELLS, "cells", "Use fewer rows or columns"),
    ):
        if size > limit:
            raise InputError(f"{source} has more than {limit:,} {noun}, the limit. {remedy}.")


def is_large(rows: int, columns: int, size: int) -> bool:
    """Whether a table is past a tenth of a limit, so that it pays to count the rest first."""
    return 10 * max(rows / MAX_ROWS, rows * columns / MAX_CELLS, size / MAX_FILE_BYTES) > 1


def check_bytes(source: object, size: int) -> None:
    """Refuses a file, or the cells read from it so far, past the limit on what is held whole."""
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{source} holds more than {MAX_FILE_BYTES:,} bytes, the limit. Use a sample of it."
        )


def check_line(source: object, characters: int) -> None:
    """Refuses a line of text, or a worksheet's row, that is too long."""
    if characters > MAX_LINE_CHARACTERS:
        raise InputError(
            f"{source} has a line of more than {MAX_LINE_CHARACTERS:,} characters, the limit. "
            "Give a table with one row on each line."
        )
