"""Reading text files whose cells are divided by a separator."""

import contextlib
import csv
import dataclasses
import gzip
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ucml_jax import _limits
from ucml_jax._errors import InputError
from ucml_jax._read_options import Options
from ucml_jax.data import _source
from ucml_jax.data._header import looks_numeric, take_head, with_header
from ucml_jax.data._source import PADDING, Batch, Row, Source, extent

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
    above = max((options.header_line or 0) - 1, 0)
    head = list(itertools.islice(lines, above, above + 50))
    separator = options.separator
    if head and (declared := _SEPARATOR_LINE.fullmatch(head[0])):
        separator, head[0] = separator or declared[1], "\n"
    separator = separator or max(_SEPARATORS, key=lambda mark: _plausibility(head, mark))
    splitter = _Splitter(itertools.chain(head, lines), separator, name, above)
    description = f"{options.encoding} text, {_SEPARATORS.get(separator, repr(separator))}"
    source = with_header(splitter.rows(), name, description, "line", options, splitter.remainder)
    if separator != ";":  # Semicolons come from places where 1.234 is more than a thousand.
        source.decimal = source.decimal or "."
    return source


@dataclasses.dataclass
class _Splitter:
    """Divides lines into cells. `done` is the number of the last line that was divided."""

    lines: Iterator[str]
    separator: str
    name: str
    done: int

    def rows(self, block: Sequence[str] = ()) -> Iterator[Row]:
        """Gives the rows that start in `block`, or without one, all that are left."""
        lines, start = itertools.chain(block, self.lines), self.done
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                line, self.done = self.done + 1, start + reader.line_num
                yield line, cells
                if block and reader.line_num >= len(block):
                    return
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {self.done + 1}: a quoted cell does not end where it should, "
                f'or a cell is too long ({error}). Close the quote, and write an inner quote as "".'
            ) from None

    def remainder(self, width: int) -> Iterator[Row | Batch]:
        """Gives the rest of the file: as whole batches where it is regular, else row by row."""
        while block := self._next_block(width):
            if columns := _regular_columns(block, self.separator, width):
                self.done += len(block)
                yield Batch(np.arange(self.done - len(block), self.done) + 1, columns)
            else:
                yield from self.rows(block)

    def _next_block(self, width: int) -> list[str]:
        block, size = [], 0
        for line in itertools.islice(self.lines, _source.BATCH_CELLS // width):
            block.append(line)
            size += len(line)
            if size >= _source.BATCH_BYTES:
                break
        return block


def _regular_columns(block: list[str], separator: str, width: int) -> list[pa.Array] | None:
    """Has Arrow divide lines, which is quicker, if each is one full row with simple quoting."""
    content = "".join(block).encode()
    has_quotes = b'"' in content
    if separator == " " or not separator.isascii() or content.count(b'"') % 2:
        return None
    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(content) + 1
            ),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(block):
        return None
    columns = [pc.utf8_trim(column.combine_chunks(), PADDING) for column in table.columns]
    if has_quotes and any(pc.any(pc.match_substring(cells, '"')).as_py() for cells in columns):
        return None
    characters = sum(pc.binary_length(cells).to_numpy() for cells in columns)
    return columns if np.all(characters) else None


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
