"""Reading text files whose cells are divided by a separator.

Python's `csv` defines how a line is divided, and finds every fault. Arrow divides the blocks on
which the two must agree, since `csv` alone takes twice as long. Arrow alone will not do: it
knows no line numbers, and lets a stray quote swallow the rows below it.
"""

import contextlib
import csv
import dataclasses
import gzip
import itertools
import math
import re
import zlib
from collections import Counter, deque
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import quote
from ucml_jax.data._read import source as _source
from ucml_jax.data._read.frames import Frame
from ucml_jax.data._read.header import looks_numeric, take_head, with_header
from ucml_jax.data._read.options import Options
from ucml_jax.data._read.rejects import TEXT, Rejects
from ucml_jax.data._read.source import PADDING, Row, Source, extent, take_lines

# In order of preference: commas also turn up inside numbers and text.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_LIBSVM = re.compile(r"[-+]?[\d.]+(\s+qid:\d+)?(\s+\d+:[-+\d.eE]+)+\s*(#.*\s*)?")
# The first bytes of formats that turn up under a text file's name.
_SIGNATURES = {
    b"PK\3\4": "is a zip archive. Unpack it, or name it .xlsx if it is a workbook",
    b"PAR1": "is Parquet. Name it .parquet",
    b"\x1f\x8b": "is compressed with gzip. Unpack it, or add .gz to its name",
    b"\xd0\xcf\x11\xe0": "is an old Excel workbook. Save it as .xlsx",
}


def text_lines(path: Path, encoding: str, whole: bool) -> Generator[str, None, None]:
    """Yields a file's lines with their ends. One that is to be held `whole` has a limited size."""
    longest = limits.MAX_LINE_CHARACTERS
    # Most files end before it pays to measure the rest.
    unmeasured = limits.MAX_FILE_BYTES / 10 if whole and _is_gzip(path) else math.inf
    with _open_text(path, encoding) as file:
        line = file.readline(longest + 1).removeprefix("\ufeff")
        while line:
            if len(line) > longest:
                limits.check_line(path, len(line))
            if (unmeasured := unmeasured - len(line)) < 0:
                with gzip.open(path) as packed:
                    limits.check_bytes(path, packed.seek(limits.MAX_FILE_BYTES + 1))
                unmeasured = math.inf
            yield line
            line = file.readline(longest + 1)


def check_ahead(path: Path, encoding: str, width: int, above: int) -> None:
    """Counts the rows without dividing them, and refuses a file that is past a limit.

    Blank lines, line breaks between quotes and the first `above` lines do not count.
    """
    rows, size, quoted = -above, 0, False
    with _open_text(path, encoding) as file:
        while block := file.read(1 << 20).encode(errors="replace"):
            codes = np.frombuffer(block, np.uint8)
            ends = (codes == ord("\n")) | (codes == ord("\r"))
            if quoted or b'"' in block:
                inside = np.logical_xor.accumulate(codes == ord('"')) ^ quoted
                ends, quoted = ends & ~inside, bool(inside[-1])
            rows += int(np.count_nonzero(ends[1:] & ~ends[:-1]))
            size += len(block)
            limits.check_size(path, rows, width)
            limits.check_bytes(path, size)


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextlib.contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    opener = gzip.open if _is_gzip(path) else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            yield file
    except UnicodeError:
        with opener(path, "rb") as raw:
            start = raw.read(4)
        for signature, remedy in _SIGNATURES.items():
            if start.startswith(signature):
                raise InputError(f"{path} {remedy}.") from None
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
    head = take_lines(itertools.islice(lines, above, None), 50, limits.MAX_LINE_CHARACTERS)
    separator = options.separator
    if head and (declared := _SEPARATOR_LINE.fullmatch(head[0])):
        separator, head[0] = separator or declared[1], "\n"
    separator = separator or _find_separator(head, name)
    splitter = _Splitter(itertools.chain(head, lines), separator, name, above, options.rejects)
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
    rejects: Rejects | None
    ahead: deque[str] = dataclasses.field(default_factory=deque)  # These come before `lines`.

    def rows(self, to_end: bool = True) -> Iterator[Row]:
        """Gives all the rows that are left, or else those that start in `ahead`."""
        taken: list[str] = []  # The lines of one row.

        def lines() -> Iterator[str]:
            while line := self.ahead.popleft() if self.ahead else next(self.lines, ""):
                taken.append(line)
                yield line

        def reader() -> Iterator[list[str]]:
            return csv.reader(lines(), delimiter=self.separator, skipinitialspace=True, strict=True)

        rows = reader()
        while to_end or self.ahead:
            taken.clear()
            try:
                if (cells := next(rows, None)) is None:
                    return
                if max(map(len, cells), default=0) > limits.MAX_CELL_CHARACTERS:
                    raise csv.Error("field limit")  # Another library may have lifted csv's own.
            except csv.Error as error:
                self._reject(taken, error)
                rows = reader()
            else:
                line = self.done + 1
                self.done += len(taken)
                yield line, cells

    def remainder(self, width: int) -> Iterator[Row | Frame]:
        """Gives the rest of the file: as whole batches where it is regular, else row by row."""
        yield from self.rows(to_end=False)
        while block := take_lines(self.lines, _source.BATCH_CELLS // width, _source.BATCH_BYTES):
            if columns := _regular_columns(block, self.separator, width):
                self.done += len(block)
                yield Frame(columns, pd.RangeIndex(self.done - len(block), self.done) + 1)
            else:
                self.ahead += block
                yield from self.rows(to_end=False)

    def _reject(self, taken: list[str], error: csv.Error) -> None:
        """Sets a row's first line aside, and puts back those that an open quote swallowed."""
        cause = "a quoted cell does not end where it should"
        remedy = 'Close the quote, and write an inner quote as ""'
        if "field limit" in str(error):
            cause = f"a cell has more than {limits.MAX_CELL_CHARACTERS:,} characters, the limit"
            cause += ", since its quote stays open past the line's end" * (len(taken) > 1)
            remedy = "Shorten it, or close a quote that was left open"
        self.done += 1
        if self.rejects is None:
            raise InputError(f"{self.name}, line {self.done}: {cause}. {remedy}.") from None
        self.rejects.add(self.done, cause, {TEXT: taken[0].rstrip("\r\n")})
        self.ahead.extendleft(reversed(taken[1:]))


def _regular_columns(block: list[str], separator: str, width: int) -> list[pa.Array] | None:
    """Has Arrow divide lines, if each is one full row whose quotes enclose whole cells."""
    if separator == " " or not separator.isascii():
        return None
    content = "".join(block).encode()
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'("([^"\r\n]|"")*"|[^"{ends}]*)'
    if b'"' in content:
        is_regular = pc.match_substring_regex(pa.scalar(content), f"^{cell}([{ends}]{cell})*$")
        if not is_regular.as_py():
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
    longest = max(map(len, block))
    if longest > limits.MAX_CELL_CHARACTERS:
        longest = max(pc.max(pc.binary_length(cells)).as_py() or 0 for cells in table.columns)
    if len(table) != len(block) or longest > limits.MAX_CELL_CHARACTERS:
        return None
    columns = [pc.utf8_trim(column.combine_chunks(), PADDING) for column in table.columns]
    characters = sum(pc.binary_length(cells).to_numpy() for cells in columns)
    return columns if np.all(characters) else None


def _find_separator(lines: list[str], name: str) -> str:
    """Takes the separator that divides the lines best, and refuses those that leave a doubt."""
    fits = {mark: _fit(lines, mark) for mark in _SEPARATORS}
    best = max(fits, key=lambda mark: fits[mark].rows + 3 * fits[mark].has_names)
    bars, commas = fits["|"], fits[","]
    if best == "|" and commas.rows >= bars.rows and commas.width > bars.width:
        raise InputError(
            f"{name} can be divided at commas or at bars, as in {quote(lines[0].strip())}. Give "
            "--separator=, or --separator='|'. If the bars start comments, remove those first."
        )
    if fits[best].rows:
        return best
    filled = [line for line in lines if line.strip()]
    if filled and sum(map(bool, map(_LIBSVM.fullmatch, filled))) > len(filled) / 2:
        raise InputError(f"{name}: LIBSVM files are not supported. Save it as .csv or .parquet.")
    words = [line.split() for line in filled]
    is_even = len({len(row) for row in words}) == 1 and len(words[0]) > 1
    if is_even and all(any(map(looks_numeric, row)) for row in words[1:] or [[]]):
        raise InputError(
            f"{name} seems to be divided by spaces, as in {quote(filled[0].strip())}. Give "
            "--separator=space, or --separator=comma if it is one column."
        )
    return ","  # One column.


class _Fit(NamedTuple):
    """How many rows have the commonest width, and whether the first of them has no number."""

    rows: int
    width: int
    has_names: bool


def _fit(lines: list[str], separator: str) -> _Fit:
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):  # Lenient: a fault is reported when the file is read.
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [row for _, row in take_head(enumerate(reader)) if extent(row)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or widths.total() < len(rows) / 3:
        return _Fit(0, 1, False)  # One column, or the wrong separator.
    width, agreeing = widths.most_common(1)[0]
    first = next(row for row in rows if len(row) > max(1, width - 2))
    return _Fit(agreeing, width, not any(looks_numeric(cell.strip()) for cell in first))
