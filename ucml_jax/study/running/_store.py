"""Finished cells in one SQLite file, whose transactions survive a kill and a second writer.

Every later release must open a version 1 store: add tables or columns, and change none.
"""

import contextlib
import itertools
import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax.study.running._cells import Cell
from ucml_jax.study.running._keys import Key, Provenance

VERSION = 1
STORE_FILE = "cells.sqlite"
"""The name of the store's file in its folder."""

_WAIT_SECONDS = 600

_SCHEMA = """
CREATE TABLE IF NOT EXISTS cells (
    data TEXT NOT NULL, method TEXT NOT NULL, settings TEXT NOT NULL, rows TEXT NOT NULL,
    split INTEGER NOT NULL, seed INTEGER NOT NULL,
    status TEXT NOT NULL, scores BLOB, predicted BLOB, params TEXT NOT NULL, message TEXT NOT NULL,
    seconds REAL NOT NULL, compile_seconds REAL NOT NULL, fits INTEGER NOT NULL,
    devices INTEGER NOT NULL,
    PRIMARY KEY (data, method, settings, rows, split, seed)
)"""
_KEYED = """data TEXT NOT NULL, method TEXT NOT NULL, settings TEXT NOT NULL, rows TEXT NOT NULL,
    split INTEGER NOT NULL, seed INTEGER NOT NULL, {},
    PRIMARY KEY (data, method, settings, rows, split, seed)"""
# A version 1 store may lack these tables. Only a protocol that calibrates has values for the first.
_OPTIONAL_TABLES = {
    "extras": _KEYED.format("held_out BLOB, probabilities BLOB"),
    "checksums": _KEYED.format("crc32 INTEGER NOT NULL"),
    "provenance": "settings TEXT PRIMARY KEY, hashes TEXT NOT NULL",
}
_EXTRAS = ("held_out", "probabilities")
_ARRAYS = {"scores": "<f8", "predicted": "?", "held_out": "<f8", "probabilities": "<f8"}
_VALUES = (
    *("status", "scores", "predicted", "params", "message"),
    *("seconds", "compile_seconds", "fits", "devices"),
)


def read_store(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Reads every stored cell, including those that older code made and no run would reuse.

    Args:
        folder: The folder that holds `cells.sqlite`.

    Returns:
        A row per cell, with the columns of the tables `cells` and `extras`. Blobs are arrays.
    """
    if not (Path(folder) / STORE_FILE).is_file():
        raise InputError(f"There is no {STORE_FILE} in {folder}. Give a study's --store folder.")
    with contextlib.closing(Store(folder)) as store:
        return pd.DataFrame(store.select(), columns=[*Key._fields, *_VALUES, *_EXTRAS])


class Store:
    """The cells in a folder. With `None` for the folder, they last until it is closed."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._path = ":memory:" if folder is None else str(Path(folder) / STORE_FILE)
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._database = sqlite3.connect(self._path, timeout=_WAIT_SECONDS)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._database.executescript(
                    f"BEGIN IMMEDIATE; {_SCHEMA}; PRAGMA user_version = {VERSION}; COMMIT"
                )
            if version <= VERSION:
                self._add_optional_tables()
        if version > VERSION:
            self.close()
            raise InputError(
                f"{self._path} is a version {version} store, and this release reads up to version "
                f"{VERSION}. Upgrade ucml_jax, or give another --store."
            )

    def _add_optional_tables(self) -> None:
        for name, columns in _OPTIONAL_TABLES.items():
            try:
                self._database.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_READONLY"):
                    raise
                self._database.execute(f"CREATE TEMP TABLE {name} ({columns})")

    def select(self, **key: Any) -> list[dict[str, Any]]:
        """The cells that have the given parts of a key, each with all of its columns."""
        names = (*Key._fields, *_VALUES, *_EXTRAS, "crc32")
        rows = self._query(", ".join(names), "extras NATURAL LEFT JOIN checksums", key)
        return [self._decoded(dict(zip(names, row, strict=True))) for row in rows]

    def _decoded(self, cell: dict[str, Any]) -> dict[str, Any]:
        with contextlib.suppress(ValueError, TypeError):  # The bytes make no array.
            if cell.pop("crc32") in (None, _checksum(cell)):
                stored = (name for name in _ARRAYS if cell[name] is not None)
                return cell | {name: np.frombuffer(cell[name], _ARRAYS[name]) for name in stored}
        raise InputError(
            f"The store {self._path} is damaged: the scores of {cell['method']} on split "
            f"{cell['split']} are not as they were saved. Run the study again with --fresh."
        )

    def get(self, key: Key) -> Cell | None:
        """The cell with this key, if there is one."""
        found = self.select(**key._asdict())
        return Cell(**{name: found[0][name] for name in (*_VALUES, *_EXTRAS)}) if found else None

    def provenances(self, key: Key) -> dict[str, Provenance]:
        """What made each cell whose key has other `settings` at most; empty if it is not known."""
        rest = {name: value for name, value in key._asdict().items() if name != "settings"}
        rows = self._query("settings, hashes", "provenance", rest)
        with self._explained():
            return {settings: json.loads(hashes or "{}") for settings, hashes in rows}

    def _query(self, columns: str, joined: str, key: dict[str, Any]) -> list[Any]:
        where = " AND ".join([f"{name} = :{name}" for name in key] or ["1"])
        query = f"SELECT {columns} FROM cells NATURAL LEFT JOIN {joined} WHERE {where}"
        with self._explained():
            return self._database.execute(query, key).fetchall()

    def put(self, keys: Sequence[Key], cells: Sequence[Cell], provenance: Provenance) -> None:
        """Saves all of the cells, or none of them."""
        rows = [key._asdict() | vars(cell) for key, cell in zip(keys, cells, strict=True)]
        for row, (name, dtype) in itertools.product(rows, _ARRAYS.items()):
            row[name] = None if row[name] is None else np.asarray(row[name], dtype).tobytes()
        with self._explained(), self._database:
            self._replace("cells", _VALUES, rows)
            self._replace("extras", _EXTRAS, rows)
            self._replace("checksums", ["crc32"], [row | {"crc32": _checksum(row)} for row in rows])
            known = keys[0].settings, json.dumps(provenance)
            self._database.execute("REPLACE INTO provenance VALUES (?, ?)", known)

    def _replace(self, table: str, values: Sequence[str], rows: list[dict[str, Any]]) -> None:
        names = (*Key._fields, *values)
        statement = f"REPLACE INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        self._database.executemany(statement, rows)

    def close(self) -> None:
        """Closes the file."""
        self._database.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise InputError(
                f"Cannot use the store {self._path}: {error}. Give another folder with --store."
            ) from error


def _checksum(row: dict[str, Any]) -> int:
    """Of a cell's blobs. SQLite checks its own structure, but not the values in it."""
    return zlib.crc32(b"".join(row[name] or b"" for name in _ARRAYS))
