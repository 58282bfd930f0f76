"""Reading several files as one table."""

import dataclasses
import datetime
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import listing, match_columns, quote
from ucml_jax.data._read.frames import mark_text_columns
from ucml_jax.data._read.options import Options
from ucml_jax.data._types.roles import Roles
from ucml_jax.data._types.table import Table

_KINDS = {"f": "numbers", "M": "dates"}


def read_stacked(paths: Sequence[Path], roles: Roles, options: Options) -> Table:
    """The files' rows in turn. Columns match by name, and one that is text in any is so in all."""
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Give at least one file, and each only once.")
    tables: list[Table] = []
    for path in paths:
        tables.append(table := roles.read(path, options))
        limits.check_size("The table", sum(len(t.frame) for t in tables), table.frame.shape[1])
        if not options.day_first:  # One file may settle what a later one leaves open.
            options = dataclasses.replace(options, day_first=table.day_first)
    if len(tables) == 1:
        return tables[0]
    frames = [_renamed(table, tables[0]) for table in tables]
    kinds = {name: _kind(name, tables, frames) for name in frames[0]}
    text = [name for name, kind in kinds.items() if kind == "text"]
    for at, (path, frame) in enumerate(zip(paths, frames, strict=True)):
        if again := [name for name in text if frame[name].dtype.kind in _KINDS]:
            as_text = dataclasses.replace(options, text=(*options.text, *again))
            frames[at] = frame = _renamed(roles.read(path, as_text), tables[0])
        for name in (name for name, kind in kinds.items() if kind.startswith("dates")):
            dates = pd.to_datetime(frame[name], utc=True).dt.as_unit("us")  # It may be empty here.
            zones = {_zone(other[name]) for other in frames if other[name].notna().any()}
            frame[name] = dates.dt.tz_convert(zones.pop() if len(zones) == 1 else "UTC")
        frame.index = frame.index.astype(str) + f" of {path.name}"
    stacked = pd.concat(frames).rename_axis(tables[0].frame.index.name)
    mark_text_columns(stacked, text)
    notices = tuple(Notice(n.kind, f"{Path(t.name).name}: {n}") for t in tables for n in t.notices)
    return dataclasses.replace(
        tables[0], frame=stacked, notices=notices, folds=None, day_first=tables[-1].day_first
    )


def _renamed(table: Table, first: Table) -> pd.DataFrame:
    wanted, own = list(first.frame.columns), list(table.frame.columns)
    places = match_columns(wanted, own)
    absent = [name for name, place in zip(wanted, places, strict=True) if place < 0]
    further = [name for place, name in enumerate(own) if place not in places]
    for lacking, other, names in (table, first, absent), (first, table, further):
        if names:
            raise InputError(
                f"{lacking.name} lacks {listing(names)}, which {other.name} has. Give files with "
                "the same columns."
            )
    return table.frame.iloc[:, places].set_axis(wanted, axis=1).copy()


def _kind(name: str, tables: list[Table], frames: list[pd.DataFrame]) -> str:
    found = {
        _KINDS.get(frame[name].dtype.kind, "text")
        + " with a time zone" * bool(_zone(frame[name])): table.name
        for table, frame in zip(tables, frames, strict=True)
        if frame[name].notna().any()
    }
    if len(found) > 1 and "text" not in found:
        ways = " and ".join(f"{kind} in {file}" for kind, file in found.items())
        raise InputError(f"Column {quote(name)} holds {ways}. Write it in one way.")
    return "text" if "text" in found else next(iter(found), "")


def _zone(cells: pd.Series) -> datetime.tzinfo | None:
    return getattr(cells.dtype, "tz", None)
