"""Reading a Parquet file, or a folder of them as Spark, Dask and pandas write it."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import count, listing
from ucml_jax.data._read import source
from ucml_jax.data._read.frames import Frame, plain_type
from ucml_jax.data._read.options import Options
from ucml_jax.data._read.source import Source, damage_reported

SUFFIXES = (".parquet", ".pq")
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_CAUTIOUS_ROWS = 256  # Read at a time where nothing tells how large they will be.


def part_files(folder: Path) -> list[Path]:
    """Gives a Parquet folder's files in the order of their numbers, or none for another folder."""
    files = [
        path
        for path in _below(folder)
        if path.is_file() and not path.name.startswith((".", "_"))  # Such as _SUCCESS.
    ]
    if not any(path.suffix.lower() in SUFFIXES for path in files):
        return []
    if (folder / "_delta_log").exists():
        raise InputError(f"{folder} is a Delta table, which keeps old rows. Export it as Parquet.")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def open_parquet(path: Path, options: Options) -> Source:
    """Reads the schema. Columns keep their stored types, and `key=value` folders add columns."""
    parts = _parts(path)
    names = parts[0].names
    if not names or len(set(names)) < len(names):
        raise InputError(f"{path} needs columns with distinct names, and has {listing(names)}.")
    limits.check_size(path, 0, len(names))
    for part in parts:
        if (part.names, part.types) != (names, parts[0].types):
            raise InputError(
                f"{part.path} has other columns or types than {parts[0].path}. Give a folder "
                "that holds one table, or one file."
            )
    return Source(
        str(path),
        f"Parquet, {count(len(parts), 'file')}" if path.is_dir() else "Parquet",
        names,
        _batches(parts, len(names)),
        "row",
        options.decimal or ".",
        declared=dict.fromkeys(parts[0].text, "text"),
        typed=True,
        rows=sum(part.rows for part in parts),
        size=sum(part.size for part in parts),
    )


def check_ahead(path: Path) -> None:
    """Refuses a table whose repeated text would pass the limit, without decoding any of it."""
    size = 0
    for part in _parts(path):
        with damage_reported(part.path, "Parquet"):
            for piece in part.pieces(max(1, source.BATCH_CELLS // len(part.names))):
                size += int(_decoded_sizes(piece).sum())
                limits.check_bytes(path, size)


class _Part:
    """One file: its stored columns, then its named range index, then its folders' keys."""

    def __init__(self, path: Path, folders: tuple[str, ...]) -> None:
        from pyarrow import parquet  # Slow to import, and seldom needed.

        self.path = path
        # Spark's timestamps reach 9999-12-31, which overflows the default of nanoseconds.
        self._open = functools.partial(parquet.ParquetFile, path, coerce_int96_timestamp_unit="us")
        with damage_reported(path, "Parquet"), self._open() as file:
            schema, footer = file.schema_arrow, file.metadata
            fields = [field for field in schema if not _UNNAMED_INDEX.fullmatch(field.name)]
            groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
            self.rows = footer.num_rows
            self.size = sum(group.total_byte_size for group in groups)
            self._ranges = _named_ranges(schema, self.rows)
            self._stored = [field.name for field in fields]
            self._keys = {
                unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                for key, _, value in (folder.partition("=") for folder in folders)
                if unquote(key) not in self._stored
            }
            self.names = [name.strip() for name in (*self._stored, *self._ranges, *self._keys)]
            self.types = [plain_type(pa.nulls(0, field.type)).type for field in fields]
            self.text = [
                field.name.strip()
                for field, plain in zip(fields, self.types, strict=True)
                if plain == pa.string() and not pa.types.is_decimal(field.type)
            ]

    def tables(self, width: int) -> Iterator[pa.Table]:
        """Yields the rows in pieces of bounded size, however often a long text is repeated."""
        start = 0
        with damage_reported(self.path, "Parquet"):
            for piece in self.pieces(max(1, source.BATCH_CELLS // width)):
                rows = np.arange(start, start := start + len(piece))
                columns = [plain_type(column) for column in piece.columns]
                columns += [index.start + rows * index.step for index in self._ranges.values()]
                keys = (pa.scalar(key, pa.string()) for key in self._keys.values())
                table = pa.table([*columns, *(pa.repeat(k, len(rows)) for k in keys)], self.names)
                table.validate(full=True)  # Damaged text would otherwise fail while being typed.
                yield table

    def pieces(self, most: int) -> Iterator[pa.RecordBatch]:
        """Reads repeated text as a dictionary, whose size once decoded is known beforehand."""
        with self._open() as file:
            footer = file.metadata
        coded, delta = set(), set()
        for group in map(footer.row_group, range(footer.num_row_groups)):
            fitting = source.BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)
            most = min(most, fitting + 1) if group.num_rows else most
            for chunk in map(group.column, range(group.num_columns)):
                encodings = " ".join(chunk.encodings)
                if chunk.physical_type.endswith("BYTE_ARRAY") and "DICTIONARY" in encodings:
                    coded.add(chunk.path_in_schema)
                if "DELTA_" in encodings:  # Arrow cannot read these as a dictionary.
                    delta.add(chunk.path_in_schema)
                if "DELTA_BYTE_ARRAY" in encodings or chunk.num_values > group.num_rows:
                    most = min(most, _CAUTIOUS_ROWS)
        with self._open(read_dictionary=list((coded - delta) & set(self._stored))) as file:
            for batch in file.iter_batches(most, columns=self._stored):
                pieces = np.cumsum(_decoded_sizes(batch)) // source.BATCH_BYTES
                _, firsts, lengths = np.unique(pieces, return_index=True, return_counts=True)
                yield from map(batch.slice, firsts, lengths)


def _parts(path: Path) -> list[_Part]:
    files = part_files(path) if path.is_dir() else [path]
    return [_Part(file, file.relative_to(path).parts[:-1]) for file in files]


def _below(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        yield from _below(path) if "=" in path.name and path.is_dir() else [path]


def _named_ranges(schema: pa.Schema, rows: int) -> dict[str, range]:
    """Finds an evenly spaced index with a name, which pandas stores in its metadata alone."""
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict) and index["name"] not in (None, *schema.names)
    }
    return {name: index for name, index in ranges.items() if len(index) == rows}


def _decoded_sizes(batch: pa.RecordBatch) -> np.ndarray:
    """The bytes that each row takes from the dictionaries."""
    sizes = np.zeros(len(batch), np.int64)
    for column in batch.columns:
        if pa.types.is_dictionary(column.type):
            lengths = pc.binary_length(plain_type(column.dictionary))
            sizes += lengths.take(column.indices).fill_null(0).to_numpy()
    return sizes


def _batches(parts: list[_Part], width: int) -> Iterator[Frame]:
    """Joins small pieces, so that a folder of many files is read in as few batches as one file."""
    held: list[pa.Table] = []
    done = rows = size = 0

    def joined() -> Frame:
        columns = [column.combine_chunks() for column in pa.concat_tables(held).columns]
        return Frame(columns, pd.RangeIndex(done, done + rows) + 1)

    for table in (table for part in parts for table in part.tables(width)):
        size += table.nbytes
        if held and (size > source.BATCH_BYTES or (rows + len(table)) * width > source.BATCH_CELLS):
            yield joined()
            held, done, rows, size = [], done + rows, 0, table.nbytes
        held.append(table)
        rows += len(table)
    if held:
        yield joined()
