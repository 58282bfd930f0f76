"""Finished cells in one SQLite file, whose transactions survive a kill and a second writer.

Every later release must open a version 1 store: add tables or columns, and change none.
"""

import contextlib
import itertools
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import print_status
from ucml_jax.study.running._cells import STAGES, Cell
from ucml_jax.study.running._keys import Key, Provenance

VERSION = 1
STORE_FILE = "cells.sqlite"

_WAIT_SECONDS = 600
_TRY_SECONDS = 0.5  # Python cannot act on Ctrl-C while SQLite waits.

_KEYED = """data TEXT NOT NULL, method TEXT NOT NULL, settings TEXT NOT NULL, rows TEXT NOT NULL,
    split INTEGER NOT NULL, seed INTEGER NOT NULL, {},
    PRIMARY KEY (data, method, settings, rows, split, seed)"""
# A version 1 store may lack all tables but the first.
_TABLES = {
    "cells": _KEYED.format(
        """status TEXT NOT NULL, scores BLOB, predicted BLOB, params TEXT NOT NULL,
        message TEXT NOT NULL, seconds REAL NOT NULL, compile_seconds REAL NOT NULL,
        fits INTEGER NOT NULL, devices INTEGER NOT NULL"""
    ),
    "extras": _KEYED.format("held_out BLOB, probabilities BLOB"),
    "checksums": _KEYED.format("crc32 INTEGER NOT NULL"),
    "runs": _KEYED.format(
        "tune_seconds REAL, fit_seconds REAL, score_seconds REAL, unfinished_run TEXT"
    ),
    "provenance": "settings TEXT PRIMARY KEY, hashes TEXT NOT NULL",
}
_EXTRAS = ("held_out", "probabilities")
_ARRAYS = {"scores": "<f8", "predicted": "?", "held_out": "<f8", "probabilities": "<f8"}
_VALUES = (
    *("status", "scores", "predicted", "params", "message"),
    *("seconds", "compile_seconds", "fits", "devices"),
)
_FIELDS = (*_VALUES, *_EXTRAS, *STAGES)


def read_store(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Reads every stored cell, including those that older code made and no run would reuse.

    Args:
        folder: The folder that holds `cells.sqlite`.

    Returns:
        A row per cell, with the columns of the tables `cells` and `extras`, and the
        times in `runs`. Blobs are arrays.
    """
    if not (Path(folder) / STORE_FILE).is_file():
        raise InputError(f"There is no {STORE_FILE} in {folder}. Give a study's --store folder.")
    with contextlib.closing(Store(folder)) as store:
        return pd.DataFrame(store.select(), columns=[*Key._fields, *_FIELDS])


class Store:
    """The cells in a folder. With `None` for the folder, they last until it is closed."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._path = ":memory:" if folder is None else str(Path(folder) / STORE_FILE)
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(self._path, timeout=_TRY_SECONDS)
        except sqlite3.DatabaseError as error:
            raise self._unusable(error) from error
        [(version,)] = self._execute("PRAGMA user_version")
        if version > VERSION:
            self.close()
            raise InputError(
                f"{self._path} is a version {version} store, and this release reads up to version "
                f"{VERSION}. Upgrade ucml_jax, or give another --store."
            )
        self._transaction(self._add_tables)
        if version == 0:
            self._execute(f"PRAGMA user_version = {VERSION}")

    def _add_tables(self) -> None:
        for name, columns in _TABLES.items():
            try:
                self._database.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
            except sqlite3.OperationalError as error:
                if name == "cells" or not error.sqlite_errorname.startswith("SQLITE_READONLY"):
                    raise
                self._database.execute(f"CREATE TEMP TABLE {name} ({columns})")

    def select(self, **values: Any) -> list[dict[str, Any]]:
        """The cells that have these values, each with all of its columns."""
        names = (*Key._fields, *_FIELDS, "crc32")
        rows = self._query(names, ["extras", "checksums", "runs"], values)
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

    def get(self, key: Key, **values: Any) -> Cell | None:
        """The cell with this key and these values, if there is one."""
        found = self.select(**key._asdict(), **values)
        return Cell(**{name: found[0][name] for name in _FIELDS}) if found else None

    def provenances(self, key: Key) -> dict[str, Provenance]:
        """What made each cell whose key has other `settings` at most; empty if it is not known."""
        rest = {name: value for name, value in key._asdict().items() if name != "settings"}
        rows = self._query(["settings", "hashes"], ["provenance"], rest)
        try:
            return {settings: json.loads(hashes or "{}") for settings, hashes in rows}
        except json.JSONDecodeError as error:
            raise self._unusable(error) from error

    def _query(self, names: Sequence[str], tables: list[str], values: dict[str, Any]) -> list[Any]:
        joined = " NATURAL LEFT JOIN ".join(["cells", *tables])
        where = " AND ".join([f"{name} = :{name}" for name in values] or ["1"])
        return self._execute(f"SELECT {', '.join(names)} FROM {joined} WHERE {where}", values)

    def put(self, keys: list[Key], cells: list[Cell], origin: Provenance, run: str | None) -> None:
        """Saves all of the cells, or none of them. They belong to `run` until `finish`."""
        rows = [key._asdict() | vars(cell) for key, cell in zip(keys, cells, strict=True)]
        for row, (name, dtype) in itertools.product(rows, _ARRAYS.items()):
            row[name] = None if row[name] is None else np.asarray(row[name], dtype).tobytes()
        rows = [row | {"crc32": _checksum(row), "unfinished_run": run} for row in rows]
        tables = {"cells": _VALUES, "extras": _EXTRAS, "checksums": ("crc32",)}
        tables["runs"] = (*STAGES, "unfinished_run")

        def replace() -> None:
            for table, columns in tables.items():
                names = (*Key._fields, *columns)
                values = f"({', '.join(names)}) VALUES (:{', :'.join(names)})"
                self._database.executemany(f"REPLACE INTO {table} {values}", rows)
            known = keys[0].settings, json.dumps(origin)
            self._database.execute("REPLACE INTO provenance VALUES (?, ?)", known)

        self._transaction(replace)

    def finish(self, run: str) -> None:
        """Notes that a run has ended, so that no later one resumes it."""
        self._execute("UPDATE runs SET unfinished_run = NULL WHERE unfinished_run = ?", [run])

    def close(self) -> None:
        """Closes the file."""
        self._database.close()

    def _execute(self, statement: str, values: Any = ()) -> list[Any]:
        return self._transaction(lambda: self._database.execute(statement, values).fetchall())

    def _transaction(self, work: Callable[[], Any]) -> Any:
        """Does the work and commits it, trying again while another program holds the file."""
        deadline = time.monotonic() + _WAIT_SECONDS
        for attempt in itertools.count():
            try:
                with self._database:
                    return work()
            except sqlite3.DatabaseError as error:
                is_held = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not is_held or time.monotonic() > deadline:
                    raise self._unusable(error) from error
            if attempt == 1:
                print_status(f"note: Waiting for another program to let go of {self._path}.")

    def _unusable(self, error: Exception) -> InputError:
        return InputError(
            f"Cannot use the store {self._path}: {error}. Give another folder with --store."
        )


def _checksum(row: dict[str, Any]) -> int:
    """Of a cell's blobs. SQLite checks its own structure, but not the values in it."""
    return zlib.crc32(b"".join(row[name] or b"" for name in _ARRAYS))
