"""A plain-text account of a file, for `ucml inspect`."""

import heapq
import os
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import aligned, count, fold, label_key, listing, printable, quote
from ucml_jax.data._datasets import named as _named
from ucml_jax.data._encode.encoder import Encoder
from ucml_jax.data._leaks import leak_notices
from ucml_jax.data._read.frames import as_frame
from ucml_jax.data._read.levels import tally
from ucml_jax.data._related import find_relations
from ucml_jax.data._types.columns import Column, learn_columns
from ucml_jax.data._types.frame_reader import FrameReader
from ucml_jax.data._types.labelled import (
    Labelled,
    duplicate_codes,
    find_id_columns,
    split_table,
)
from ucml_jax.data._types.robust import MIN_SHARED_ROWS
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
    labelled = split_table(table, **vars(roles)) if "target" in parts.values() else None
    features = labelled.features if labelled else table.frame.drop(columns=list(parts))
    # As an estimator learns them. That needs no matrix, for which the table may be too large.
    reader = FrameReader.for_training(as_frame(features), {})
    columns = learn_columns(
        reader, robust=True, mark_gaps=True, declared_levels=False, calendar=False
    )
    uses = parts | {column.name: _use(column, features[column.name]) for column in columns}
    summaries = [_summarise(name, cells, uses[name]) for name, cells in table.frame.items()]
    lines.append(aligned([_Summary._fields, *summaries], left=(0, 1, 4, 5)))
    if labelled:
        lines += ["", *_class_lines(labelled, positive)]
        duplicates = labelled.duplicates
        notices = [notice for notice in labelled.notices if notice.kind != "validation"]
        notices += _findings(labelled, columns, positive)
    else:
        binary = [
            row.column for row in summaries if row.distinct == "2" and row.use not in parts.values()
        ]
        hint = f" Columns with two values: {listing(binary)}." if binary else ""
        lines += ["", f"Give --target=COLUMN to count the classes.{hint}"]
        duplicates = rows - int(duplicate_codes(features, find_id_columns(features)).max()) - 1
        notices = list(table.notices)
    lines += ["", f"Duplicate rows: {duplicates:,}"]
    return "\n".join([*lines, *(f"Note: {notice}" for notice in notices)])


def _findings(rows: Labelled, columns: tuple[Column, ...], named: object) -> list[Notice]:
    """The related rows and the leaks that a fit would find."""
    encoder = Encoder(columns, np.zeros(0), np.zeros(0), by_name=True)
    if len(rows.classes) < 2 or not encoder.kinds:
        return []
    is_binary = named is not None or len(rows.classes) == 2
    label = rows.positive_class(named) if is_binary else list(rows.classes)[-1]
    y = rows.labels == label
    labels = y if is_binary else rows.labels
    found = find_relations(
        rows.features, labels, groups=rows.groups, time=rows.time, encoder=encoder
    )
    suspects = {*encoder.kinds} - ({*found.key} if len(found.key) == 1 else set())
    leaks = leak_notices(encoder.typed_columns(rows.features, suspects), y, label)
    return [Notice("validation", found.description)] * bool(found.description) + leaks


def _summarise(name: str, cells: pd.Series, use: str) -> _Summary:
    kind = {"f": "number", "M": "date"}.get(cells.dtype.kind, "text")
    key = label_key if use == "target" and cells.dtype != "category" else fold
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
    gaps = cells.isna().sum()
    return _Summary(_shortened(name, 40), kind, f"{gaps:,}", f"{distinct:,}", values, use)


def _use(column: Column, cells: pd.Series) -> str:
    """What a fit makes of a column."""
    if column.kind == "unused":
        return "left out: ID-like"
    if column.kind == "empty":
        return "no effect: " + (f"no value in {MIN_SHARED_ROWS} rows" if column.pooled else "empty")
    is_constant = not column.capped if column.kind == "text" else cells.nunique() == 1
    if is_constant and column.width == 1:
        return "no effect: constant"
    if is_constant and column.kind != "text":
        return "feature: only its gaps"
    details = {
        f"its {len(column.levels)} commonest levels": column.capped or column.pooled,
        f"and {column.rare_count:,} more in trees": column.rare_count,
        f"{' and '.join(map(column.spelled, column.sentinels))} as a code": column.sentinels,
        "by rank": column.by_rank,
        "far values drawn in": column.notice,
    }
    return ": ".join(filter(None, ["feature", ", ".join(k for k, v in details.items() if v)]))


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
