"""Reading a table of any supported format, whole or in chunks."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import count, find_column, listing, match_columns
from ucml_jax.data._read import arff, delimited, parquet
from ucml_jax.data._read.frames import Frame, as_frame, mark_text_columns
from ucml_jax.data._read.options import Options, parse_options
from ucml_jax.data._read.rejects import TEXT, Rejects
from ucml_jax.data._read.source import Source
from ucml_jax.data._types.cells import Cells, gaps_of
from ucml_jax.data._types.totals import Totals

T = TypeVar("T")

_UNSUPPORTED = {
    *(".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".feather", ".arrow", ".pkl"),
    *(".npy", ".npz", ".mat", ".h5", ".hdf5", ".rds", ".rdata", ".sav", ".dta", ".libsvm"),
}
_ARCHIVES = {".zip", ".7z", ".rar", ".tar", ".bz2", ".xz", ".zst"}
_FOLD_FILE = re.compile(r"(.+)-(\d+)(tra|tst)\.dat", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """A file's rows, and how they were read.

    Attributes:
        name: The file's path, for messages.
        frame: Columns of float64, datetime64 with any time zone, strings or declared categories.
            The index is each row's line in the file, so that later errors can name it.
        description: The format, separator and so on, in a line.
        notices: What the user should know about the reading, as sentences.
        target: The class column of a KEEL or ARFF file.
        folds: For a folder of KEEL folds, the fold in which each row is a test row.
        kept: The columns named by `keep`, as text exactly as written.
        day_first: For each column of dates such as 25/01/2024, whether the day comes first.
        decimal: The decimal mark that the file was read with, or None if it leaves that open.
        unused: The columns that a KEEL file's `@inputs` leaves out, which `split_table` drops.
    """

    name: str
    frame: pd.DataFrame
    description: str
    notices: tuple[Notice, ...] = ()
    target: str | None = None
    folds: np.ndarray | None = None
    kept: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    day_first: dict[str, bool] = dataclasses.field(default_factory=dict)
    decimal: str | None = None
    unused: tuple[str, ...] = ()


def read_table(path: str | os.PathLike[str], **options: Any) -> Table:
    """Reads a CSV, TSV, Excel, Parquet, KEEL or ARFF file, or a folder of KEEL folds.

    Args:
        path: The file. Text may be compressed with gzip, and Parquet may be a folder of parts.
        **options: Any of these. All but the last two have a command-line flag of the same name.

            - `encoding`: of a text file; UTF-8 by default.
            - `separator`, `decimal`: found from the head of the file by default.
            - `thousands`: the mark that groups digits; never guessed.
            - `sheet`: the name of a workbook's sheet.
            - `header_line`: the line of the column names, from 1; 0 if there are none.
            - `date_format`: a `strptime` format.
            - `missing`: further spellings of a missing value.
            - `text`: columns to read as text, whatever they hold.
            - `number`: columns to read as numbers, although they look like codes.
            - `keep`: columns to copy to `Table.kept`.
            - `kinds`: `Encoder.kinds`, to type columns as in training. All other columns are
              then text exactly as written, no type is guessed, and rows of empty cells are kept.
            - `day_first`: training's `Table.day_first`, which then holds for those columns.

    Returns:
        The rows, and how they were read.

    Raises:
        InputError: naming the line or column at fault, and the remedy.
    """
    return read_whole(Path(path), parse_options(options))


def read_chunks(
    path: str | os.PathLike[str], *, kinds: dict[str, str], **options: Any
) -> Iterator[Table]:
    """Reads a file of any length, about a million cells at a time.

    Args:
        path: The file.
        kinds: `Encoder.kinds`, so that all chunks have the same columns and types.
        **options: The others of `read_table`.

    Yields:
        Consecutive rows. Each notice comes once, with the first chunk that can give it.
    """
    parsed = parse_options({**options, "kinds": kinds})
    if _holds_folds(Path(path)):
        yield _read_folds(Path(path), parsed)
    else:
        yield from itertools.starmap(_table, _chunks(Path(path), parsed))


def read_frames(path: Path, options: Options) -> Iterator[tuple[Frame, pd.DataFrame, list[str]]]:
    """The chunks of `read_chunks` as an encoder takes them, with the kept columns and notices."""
    if _holds_folds(path):  # Its rows have no lines by which to set them aside.
        table = _read_folds(path, dataclasses.replace(options, rejects=None))
        frame = dataclasses.replace(as_frame(table.frame), is_part=True)
        yield frame, table.kept, list(table.notices)
    else:
        yield from ((frame, kept, source.notices) for source, frame, kept in _chunks(path, options))


def read_header(path: Path, options: Options) -> Source:
    """A table's `names` and `target`, without its rows."""
    path = data_files(path)[0] if _holds_folds(path) else path
    with _open(path, dataclasses.replace(options, rejects=Rejects())) as source:
        return source


def _chunks(path: Path, options: Options) -> Iterator[tuple[Source, Frame, pd.DataFrame]]:
    day_first = _date_orders(path, options)
    totals = Totals()
    with _open(path, options) as source:
        source.day_first |= day_first
        batch = _first_batch(source, options)
        for following in itertools.chain(source.batches, [None]):
            written = dict(zip(source.names, batch.columns, strict=True))
            causes: dict[int, str] = {}
            frame, kept = _typed(
                source, [batch], options, causes=causes if options.rejects else None
            )
            undivided: Any = written[TEXT].tolist() if TEXT in written else ()
            for row in np.flatnonzero(undivided).tolist():
                causes[row] = f"its cells are still in the column {TEXT}"
                if options.rejects is None:
                    raise InputError(f"{path}, line {frame.index[row]}: {causes[row]}. Move them.")
            if (line := totals.line_of(source, frame)) and following is None:
                if options.rejects is None or line not in frame.index:
                    raise _totals_error(source, line)
                causes[frame.index.get_loc(line)] = "this looks like a totals row"
            if causes and options.rejects is not None:
                for row, cause in causes.items():
                    cells = {name: column[row].as_py() for name, column in written.items()}
                    options.rejects.add(int(frame.index[row]), cause, cells)
                is_readable = ~np.isin(np.arange(len(frame)), list(causes))
                frame = frame.take(is_readable)
                kept = kept[is_readable]
            if len(frame):
                yield source, frame, kept
                source.notices.clear()
            batch = following or batch


def read_whole(path: Path, options: Options, also_text: dict[str, str] | None = None) -> Table:
    """Does the work of `read_table`.

    `also_text` maps further text columns to their flags. These hold labels or IDs, in which the
    user's spellings of a gap, such as 0 or -1, are ordinary values.
    """
    if _holds_folds(path):
        return _read_folds(path, options, also_text)
    with _open(path, options, whole=True) as source:
        try:
            extra = [find_column(name, source.names, by) for name, by in (also_text or {}).items()]
        except InputError as error:  # The sheet or the header may have been misjudged.
            raise InputError(" ".join([str(error), *source.notices])) from None
        batches = _all_batches(path, source, options)
        options = dataclasses.replace(options, text=(*options.text, *extra))
        frame, kept = _typed(source, batches, options, labels=extra)
        if line := Totals().line_of(source, frame):
            raise _totals_error(source, line)
        return _table(source, frame, kept)


def fold_files(folder: Path) -> list[tuple[Path, Path]]:
    """Gives the training and test file of each of KEEL's folds, in order."""
    matches = [(_FOLD_FILE.fullmatch(path.name), path) for path in folder.iterdir()]
    files = {
        (match[1], int(match[2]), match[3].lower()): path
        for match, path in matches
        if match and not path.name.startswith(".")
    }
    stems = sorted({stem for stem, _, _ in files})
    if len(stems) != 1:
        raise InputError(
            f"{folder} is a folder. Give a file, a folder of Parquet files, or one with the folds "
            "of one KEEL data set (NAME-5-1tra.dat, NAME-5-1tst.dat and so on). It has "
            f"{listing(stems) or 'neither'}."
        )
    stem, numbers = stems[0], range(1, max(2, *(number for _, number, _ in files)) + 1)
    for number in numbers:
        for part in ("tra", "tst"):
            if (stem, number, part) not in files:
                raise InputError(f"{folder} lacks {stem}-{number}{part}.dat. Add it.")
    return [(files[stem, number, "tra"], files[stem, number, "tst"]) for number in numbers]


def data_files(folder: Path) -> list[Path]:
    """Gives the files that together hold each of a folder's rows once."""
    return parquet.part_files(folder) or [test for _, test in fold_files(folder)]


def _holds_folds(path: Path) -> bool:
    return path.is_dir() and not parquet.part_files(path)


@contextlib.contextmanager
def _open(path: Path, options: Options, whole: bool = False) -> Iterator[Source]:
    suffix, inner = path.suffix.lower(), Path(path.name.lower().removesuffix(".gz")).suffix
    if not (path.is_file() or path.is_dir()):
        cause = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give the path of a saved table.")
    if path.is_file() and inner in _UNSUPPORTED | _ARCHIVES:
        remedy = "Unpack it" if inner in _ARCHIVES else "Save it as .csv, .xlsx or .parquet"
        remedy += ". A study or data.load takes an .npz file of x and y" * (inner[:3] == ".np")
        raise InputError(f"{path}: {inner} files are not supported. {remedy}.")
    with contextlib.ExitStack() as stack:
        if path.is_dir() or suffix in parquet.SUFFIXES:
            source = parquet.open_parquet(path, options)
        elif suffix in (".xlsx", ".xlsm"):
            from ucml_jax.data._read.workbook import open_workbook

            source = stack.enter_context(open_workbook(path, options))
        else:
            lines = delimited.text_lines(path, options.encoding, whole)
            stack.callback(lines.close)
            opening = arff.opening_lines(lines)
            everything = itertools.chain(opening, lines)
            if arff.is_arff(opening):
                source = arff.open_arff(everything, str(path), options.rejects)
            else:
                source = delimited.open_delimited(everything, str(path), options)
        source.day_first = _by_header(options.day_first or {}, source)
        yield source


def _all_batches(path: Path, source: Source, options: Options) -> list[Frame]:
    """Reads every row, or refuses the table as soon as it is known to be past a limit."""
    width, is_counted = len(source.names), False
    limits.check_bytes(path, max(source.size, path.stat().st_size))
    limits.check_size(path, source.rows, width)
    batches, rows, size = [], 0, 0
    for batch in itertools.chain([_first_batch(source, options)], source.batches):
        batches.append(batch)
        rows += len(batch)
        size += sum(column.nbytes for column in batch.columns)
        limits.check_size(path, rows, width)
        limits.check_bytes(path, size)
        if not is_counted and limits.is_large(rows, width, size):
            if source.typed:
                parquet.check_ahead(path)
            elif source.unit == "line":
                delimited.check_ahead(path, options.encoding, width, int(batches[0].index[0]) - 1)
            is_counted = True
    return batches


def _first_batch(source: Source, options: Options) -> Frame:
    batch = next(source.batches, None)
    if batch is None and options.rejects and options.rejects.rows:
        raise options.rejects.refusal()
    if batch is None:
        raise InputError(f"{source.name} has column names but no rows. Give a file with data.")
    return batch


def _date_orders(path: Path, options: Options) -> dict[str, bool]:
    """Reads ahead as far as it takes to tell day from month, as a whole reading would."""
    if options.date_format or "date" not in (options.kinds or {}).values():
        return {}
    options = dataclasses.replace(options, rejects=options.rejects and Rejects())
    with _open(path, options) as source:
        kinds = _column_kinds(source, options).items()
        dates = {at: name for at, (name, kind) in enumerate(kinds) if kind == "date"}
        names = {at: name for at, name in dates.items() if name not in source.date_formats}
        while names and (batch := next(source.batches, None)):
            for at, name in list(names.items()):
                cells = pa.chunked_array([batch.columns[at]])
                if not Cells(name, cells, batch.index, source, options).leaves_order_open():
                    del names[at]
        return source.day_first


def _typed(
    source: Source,
    batches: list[Frame],
    options: Options,
    labels: Collection[str] = (),
    causes: dict[int, str] | None = None,
) -> tuple[Frame, pd.DataFrame]:
    """Converts each column once, and gives the kept ones as written. It empties the batches.

    With `causes`, a faulty cell becomes a gap, and its cause is added to them.
    """
    index = pd.Index(np.concatenate([batch.index for batch in batches]), name=source.unit)
    kept = dict.fromkeys(find_column(name, source.names, "--keep") for name in options.keep)
    columns, literal = {}, dataclasses.replace(options, missing=())
    for name, kind in _column_kinds(source, options).items():
        # Popping frees each column's text as soon as it has been converted.
        text = pa.chunked_array([batch.columns.pop(0) for batch in batches])  # type: ignore[union-attr]
        is_label = name in labels or name == source.target
        own = literal if is_label else options
        if name in source.date_formats:
            own = dataclasses.replace(own, date_format=source.date_formats[name])
        cells = Cells(name, text, index, source, own)
        values = cells.convert(kind) if causes is None else cells.convert_readable(kind, causes)
        is_spacer = not kind and name.startswith("Unnamed: ") and gaps_of(values).all()
        if not is_spacer:
            columns[name] = values
        if name in kept:
            kept[name] = cells.convert("verbatim").to_pandas().array  # type: ignore[union-attr]
    is_text = (
        not isinstance(v, np.ndarray) and not pa.types.is_timestamp(v.type)
        for v in columns.values()
    )
    inferred = tuple(itertools.compress(columns, is_text)) if options.kinds is None else ()
    frame = Frame(list(columns.values()), index, tuple(columns), inferred, is_part=True)
    return frame, pd.DataFrame(kept, index=index)


def to_pandas(typed: Frame) -> pd.DataFrame:
    """A file's typed columns, of which those that were found to be text stay so."""
    columns = (c if isinstance(c, np.ndarray) else c.to_pandas().array for c in typed.columns)
    frame = pd.DataFrame(dict(zip(typed.names or (), columns, strict=True)), index=typed.index)
    mark_text_columns(frame, typed.text)
    return frame


def _table(source: Source, typed: Frame, kept: pd.DataFrame) -> Table:
    return Table(
        name=source.name,
        frame=to_pandas(typed),
        description=source.description,
        notices=tuple(Notice("reading", text) for text in source.notices),
        target=source.target,
        kept=kept,
        day_first=dict(source.day_first),
        decimal=source.decimal,
        unused=source.unused,
    )


def _totals_error(source: Source, line: int) -> InputError:
    place = f"{source.name}, {source.unit} {line}"
    return InputError(f"{place}: this looks like a totals row. Delete it.")


def _by_header(values: Mapping[str, T], source: Source) -> dict[str, T]:
    """Spells training's column names as the file does, and leaves out those that it lacks."""
    found = zip(match_columns(list(values), source.names), values.values(), strict=True)
    return {source.names[position]: value for position, value in found if position >= 0}


def _column_kinds(source: Source, options: Options) -> dict[str, str | tuple[str, ...]]:
    """Gives what `Cells.convert` is to make of each column."""
    kinds = {name: source.declared.get(name, "") for name in source.names}
    nominal = {name: levels for name, levels in kinds.items() if isinstance(levels, tuple)}
    if options.kinds is not None:
        kinds = dict.fromkeys(source.names, "verbatim")
        kinds |= _by_header(options.kinds, source)
    for name in options.text:
        column = find_column(name, source.names, "--text")
        kinds[column] = kinds[column] if kinds[column] in ("verbatim", "literal") else "text"
    kinds |= {find_column(name, source.names, "--number"): "number" for name in options.number}
    for name, levels in nominal.items():
        if kinds[name] in ("text", "literal", "verbatim"):
            kinds[name] = levels
    return kinds


def _read_folds(folder: Path, options: Options, also_text: dict[str, str] | None = None) -> Table:
    """Joins the test files, which together hold each row once."""
    files = fold_files(folder)
    tests = [read_whole(test, options, also_text) for _, test in files]
    sizes = [len(test.frame) for test in tests]
    limits.check_size(folder, sum(sizes), tests[0].frame.shape[1])
    for (training, _), test in zip(files, tests, strict=True):
        if not test.frame.dtypes.equals(tests[0].frame.dtypes):
            raise InputError(f"{test.name} has other columns than {tests[0].name}. Correct it.")
        rows = len(read_whole(training, options, also_text).frame)
        if rows != sum(sizes) - len(test.frame):
            raise InputError(
                f"{training} has {count(rows, 'row')}, but the other folds' test files have "
                f"{sum(sizes) - len(test.frame):,}. Give folds that partition one data set."
            )
    index = pd.RangeIndex(1, sum(sizes) + 1, name="row")
    return Table(
        name=str(folder),
        frame=pd.concat([test.frame for test in tests]).set_axis(index),
        description=f"KEEL, {len(tests)} folds",
        notices=tests[0].notices,
        target=tests[0].target,
        folds=np.repeat(np.arange(len(tests)), sizes),
        kept=pd.concat([test.kept for test in tests]).set_axis(index),
        decimal=tests[0].decimal,
        unused=tests[0].unused,
    )
