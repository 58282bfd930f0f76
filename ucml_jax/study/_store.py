"""Finished cells in one SQLite file, whose transactions survive a kill and a second writer.

Every later release must open a version 1 store: add tables or columns, and change none.
"""

import contextlib
import hashlib
import itertools
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ucml_jax._errors import InputError
from ucml_jax.study._cells import Cell, Job
from ucml_jax.study._jobs import uses_float64

VERSION = 1
FILE_NAME = "cells.sqlite"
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
# Only a protocol that calibrates has values for this table, and a version 1 store may lack it.
_EXTRA_SCHEMA = """
CREATE TABLE IF NOT EXISTS extras (
    data TEXT NOT NULL, method TEXT NOT NULL, settings TEXT NOT NULL, rows TEXT NOT NULL,
    split INTEGER NOT NULL, seed INTEGER NOT NULL, held_out BLOB, probabilities BLOB,
    PRIMARY KEY (data, method, settings, rows, split, seed)
)"""
_EXTRAS = ("held_out", "probabilities")
_ARRAYS = {"scores": "<f8", "predicted": "?", "held_out": "<f8", "probabilities": "<f8"}
_VALUES = (
    *("status", "scores", "predicted", "params", "message"),
    *("seconds", "compile_seconds", "fits", "devices"),
)


class Key(NamedTuple):
    """What a cell depends on. `data`, `settings` and `rows` are hashes."""

    data: str
    method: str
    settings: str
    rows: str
    split: int
    seed: int


def keys_of(job: Job, data_hash: str) -> list[Key]:
    """The keys of a job's cells. Each names all rows of the job, since a batch is padded as one."""
    contender, trial = job
    protocol = trial.protocol
    settings = contender._settings() | {
        "criterion": protocol.criterion if contender.grid else None,
        "tune_threshold": protocol.tune_threshold,
        "float64": uses_float64(),
    }
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    shared = data_hash, contender.name, digest, trial._split_hash()
    return [Key(*shared, number, protocol.seed) for number in trial.numbers]


class Store:
    """The cells in a folder. With `None` for the folder, they last until it is closed."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._path = ":memory:" if folder is None else str(Path(folder) / FILE_NAME)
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
                self._database.execute(_EXTRA_SCHEMA)
        if version > VERSION:
            self.close()
            raise InputError(
                f"{self._path} is a version {version} store, and this release reads up to version "
                f"{VERSION}. Upgrade ucml_jax, or give another --store."
            )

    def get(self, key: Key) -> Cell | None:
        """The cell with this key, if there is one."""
        names = (*_VALUES, *_EXTRAS)
        query = (
            f"SELECT {', '.join(names)} FROM cells NATURAL LEFT JOIN extras "
            f"WHERE {' AND '.join(f'{name} = ?' for name in Key._fields)}"
        )
        with self._explained():
            found = self._database.execute(query, key).fetchall()
        if not found:
            return None
        values = dict(zip(names, found[0], strict=True))
        for name, dtype in _ARRAYS.items():
            values[name] = None if values[name] is None else np.frombuffer(values[name], dtype)
        return Cell(**values)

    def put(self, keys: Sequence[Key], cells: Sequence[Cell]) -> None:
        """Saves all of the cells, or none of them."""
        rows = [key._asdict() | vars(cell) for key, cell in zip(keys, cells, strict=True)]
        for row, (name, dtype) in itertools.product(rows, _ARRAYS.items()):
            row[name] = None if row[name] is None else np.asarray(row[name], dtype).tobytes()
        with self._explained(), self._database:
            self._replace("cells", _VALUES, rows)
            self._replace("extras", _EXTRAS, rows)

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
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"Cannot use the store {self._path}: {error}. Give another folder with --store."
            ) from error
