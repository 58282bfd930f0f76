"""A plain-text account of a file, for `ucml inspect`."""

import heapq
import os
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import aligned, count, fold, listing, printable, quote
from ucml_jax.data._datasets import named as _named
from ucml_jax.data._encode.encoder import Encoder
from ucml_jax.data._leaks import leak_notices
from ucml_jax.data._read.frames import as_frame
from ucml_jax.data._read.levels import tally
from ucml_jax.data._types import columns as _columns
from ucml_jax.data._types.frame_reader import FrameReader
from ucml_jax.data._types.labelled import (
    Labelled,
    duplicate_codes,
    find_id_columns,
    label_key,
    split_table,
)
from ucml_jax.data._types.roles import parse_arguments


class _Summary(NamedTuple):
    column: str
    type: str
    gaps: str
    distinct: str
    values: str
    use: str


def describe(path: str | os.PathLike[str], *, positive: object = None, **options: Any) -> str:
    """Says how a file is read and what it holds.

    Args:
        path: A file, or a data set's name.
        positive: As for `load`.
        **options: The other arguments of `load`.

    Returns:
        The text that `ucml inspect` prints.
    """
    roles, reading = parse_arguments(options)
    named = _named.known_name(path)
    table = _named.read_named(named)[0] if named else roles.read(Path(path), reading)
    rows, width = table.frame.shape
    lines = [
        f"{printable(table.name)}: {count(rows, 'row')}, {count(width, 'column')}",
        f"Read as: {table.description}",
        "",
    ]
    parts = roles.resolve(table).by_column
    summaries = [_summarise(name, cells, parts.get(name)) for name, cells in table.frame.items()]
    lines.append(aligned([_Summary._fields, *summaries], left=(0, 1, 4, 5)))
    if "target" in parts.values():
        labelled = split_table(table, **vars(roles))
        lines += ["", *_class_lines(labelled, positive)]
        duplicates, notices = labelled.duplicates, (*labelled.notices, *_leaks(labelled, positive))
    else:
        binary = [row.column for row in summaries if row.distinct == "2" and row.use == "feature"]
        hint = f" Columns with two values: {listing(binary)}." if binary else ""
        lines += ["", f"Give --target=COLUMN to count the classes.{hint}"]
        features = table.frame.drop(columns=list(parts))
        duplicates = rows - int(duplicate_codes(features, find_id_columns(features)).max()) - 1
        notices = table.notices
    lines += ["", f"Duplicate rows: {duplicates:,}"]
    return "\n".join([*lines, *(f"Note: {notice}" for notice in notices)])


def _leaks(rows: Labelled, named: object) -> list[str]:
    label = list(rows.classes)[-1] if named is None else rows.positive_class(named)
    frame = as_frame(rows.features)
    columns = FrameReader.for_training(frame, {}).learn_columns(False, False)
    # Typing needs no means or scales, and the table may be too large to encode.
    encoder = Encoder(columns, np.zeros(0), np.zeros(0), by_name=True)
    return leak_notices(encoder.typed_columns(frame), rows.labels == label, label)


def _summarise(name: str, cells: pd.Series, role: str | None) -> _Summary:
    kind = {"f": "number", "M": "date"}.get(cells.dtype.kind, "text")
    key = label_key if role == "target" and cells.dtype != "category" else fold
    levels = tally(cells.dropna(), key)[1] if kind == "text" else {}
    distinct = len(levels) or cells.nunique()
    if not distinct:
        values = ""
    elif kind == "text":
        shown = [_shortened(level, 16) for level in heapq.nlargest(3, levels, levels.__getitem__)]
        values = ", ".join(shown + ["..."] * (distinct > 3))
    elif kind == "date":
        values = f"{cells.min().date()} to {cells.max().date()}"
    else:
        values = f"{cells.min():.10g} to {cells.max():.10g}"
    use = role or _use(name, cells, distinct)
    gaps = cells.isna().sum()
    return _Summary(_shortened(name, 40), kind, f"{gaps:,}", f"{distinct:,}", values, use)


def _use(name: str, cells: pd.Series, distinct: int) -> str:
    column = _columns.learn_column(name, cells)
    if not column.width:
        return "left out: ID-like"
    if distinct <= 1 and column.width == 1:
        return "no effect: " + ("constant" if distinct else "empty")
    return f"feature: its {len(column.levels)} commonest levels" if column.capped else "feature"


def _class_lines(rows: Labelled, named: object) -> list[str]:
    try:
        positive = rows.positive_class(named)
        rare = rows.classes[positive]
        ratio = (len(rows.labels) - rare) / rare
        verdict = (
            f"The positive class is {quote(positive)}, at 1 : {ratio:,.{2 if ratio < 10 else 0}f}."
        )
    except InputError as error:
        if named is not None:
            raise
        verdict = str(error)  # The classes are still worth showing.
    cells = [
        (_shortened(label, 40), f"{size:,}", f"{size / len(rows.labels):.2%}")
        for label, size in rows.classes.items()
    ]
    return [aligned([("class", "rows", "share"), *cells]), verdict]


def _shortened(text: str, limit: int) -> str:
    text = printable(unicodedata.normalize("NFC", text))
    return text if len(text) <= limit else text[: limit - 3] + "..."
