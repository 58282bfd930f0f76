"""Finished cells in one SQLite file, whose transactions survive a kill and a second writer.

Every later release must open a version 1 store: add tables or columns, and change none.
"""

import contextlib
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from ucml_jax._errors import InputError
from ucml_jax.study._cells import Cell, Job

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
    settings = contender.settings() | {
        "criterion": protocol.criterion if contender.grid else None,
        "tune_threshold": protocol.tune_threshold,
        "float64": jax.dtypes.canonicalize_dtype(float) == np.float64,
    }
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    shared = data_hash, contender.name, digest, trial.split_hash()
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
        if version > VERSION:
            self.close()
            raise InputError(
                f"{self._path} is a version {version} store, and this release reads up to version "
                f"{VERSION}. Upgrade ucml_jax, or give another --store."
            )

    def get(self, key: Key) -> Cell | None:
        """The cell with this key, if there is one."""
        matches = " AND ".join(f"{name} = ?" for name in Key._fields)
        with self._explained():
            query = f"SELECT {', '.join(_VALUES)} FROM cells WHERE {matches}"
            found = self._database.execute(query, key).fetchall()
        if not found:
            return None
        status, scores, predicted, *rest = found[0]
        if scores is not None:
            scores, predicted = np.frombuffer(scores, "<f8"), np.frombuffer(predicted, bool)
        return Cell(status, scores, predicted, *rest)

    def put(self, keys: Sequence[Key], cells: Sequence[Cell]) -> None:
        """Saves all of the cells, or none of them."""
        rows = []
        for key, cell in zip(keys, cells, strict=True):
            values = vars(cell).copy()
            if cell.scores is not None:
                values["scores"] = np.asarray(cell.scores, "<f8").tobytes()
                values["predicted"] = np.asarray(cell.predicted, bool).tobytes()
            rows.append(key._asdict() | values)
        names = (*Key._fields, *_VALUES)
        statement = f"REPLACE INTO cells ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        with self._explained(), self._database:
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
