"""Reading text files whose cells are divided by a separator."""

import contextlib
import csv
import gzip
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from ucml_jax._errors import InputError
from ucml_jax.data import _limits
from ucml_jax.data._header import looks_numeric, take_head, with_header
from ucml_jax.data._options import Options
from ucml_jax.data._source import Row, Source, extent

# In order of preference: commas also turn up inside numbers and text.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)


def text_lines(path: Path, encoding: str) -> Generator[str, None, None]:
    """Yields a file's lines with their ends, without a byte-order mark."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            line = file.readline(_limits.MAX_LINE_CHARACTERS + 1).removeprefix("\ufeff")
            while line:
                if len(line) > _limits.MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{path} has a line of more than {_limits.MAX_LINE_CHARACTERS:,} "
                        "characters, the limit. Give a table with one row on each line."
                    )
                yield line
                line = file.readline(_limits.MAX_LINE_CHARACTERS + 1)
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Name its encoding, such as --encoding=cp1252 or "
            "--encoding=utf-16, or save it as CSV UTF-8."
        ) from None
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy it again.") from None


def open_delimited(lines: Iterator[str], name: str, options: Options) -> Source:
    """Finds the separator and the header from the first lines."""
    head = list(itertools.islice(lines, 50))
    separator = options.separator
    if head and (declared := _SEPARATOR_LINE.fullmatch(head[0])):
        separator, head[0] = separator or declared[1], "\n"
    separator = separator or max(_SEPARATORS, key=lambda mark: _plausibility(head, mark))
    rows = _split(itertools.chain(head, lines), separator, name)
    divided = _SEPARATORS.get(separator, repr(separator))
    source = with_header(rows, name, f"{options.encoding} text, {divided}", "line", options)
    if separator != ";":  # Semicolons come from places where 1.234 is more than a thousand.
        source.decimal = source.decimal or "."
    return source


def _split(lines: Iterable[str], separator: str, name: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {start}: a quoted cell does not end where it should, or a cell is too "
            f'long ({error}). Close the quote, and write a quote inside a cell as "".'
        ) from None


def _plausibility(lines: list[str], separator: str) -> tuple[int, ...]:
    """Ranks a separator by whether it gives a row of names, then by how many rows agree."""
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):  # Lenient: a fault is reported when the file is read.
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [row for _, row in take_head(enumerate(reader)) if extent(row)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or widths.total() < len(rows) / 3:
        return (0, separator == ",")  # One column, or the wrong separator.
    width, agreeing = widths.most_common(1)[0]
    first = next(row for row in rows if len(row) > max(1, width - 2))
    has_names = not any(looks_numeric(cell.strip()) for cell in first)
    return (1, agreeing + 3 * has_names)
