"""A plain-text account of a file, for `ucml inspect`."""

import os
import unicodedata
from pathlib import Path
from typing import Any

import pandas as pd

from ucml_jax._errors import InputError
from ucml_jax.data import _columns
from ucml_jax.data._labelled import Labelled, duplicate_codes, split_table
from ucml_jax.data._roles import parse_arguments
from ucml_jax.data._text import count, listing, printable, quote


def describe(path: str | os.PathLike[str], *, positive: object = None, **options: Any) -> str:
    """Says how a file is read and what it holds. Takes the arguments of `load`."""
    roles, reading = parse_arguments(options)
    table = roles.read(Path(path), reading)
    rows, width = table.frame.shape
    lines = [
        f"{printable(table.name)}: {count(rows, 'row')}, {count(width, 'column')}",
        f"Read as: {table.description}",
        "",
    ]
    parts = roles.resolve(table).by_column
    lines += _aligned(
        [("column", "type", "gaps", "distinct", "values", "use")]
        + [_column_row(name, cells, parts.get(name)) for name, cells in table.frame.items()],
        right=(2, 3),
    )
    if "target" in parts.values():
        labelled = split_table(table, **vars(roles))
        lines += ["", *_class_lines(labelled, positive)]
        duplicates, notices = labelled.duplicates, labelled.notices
    else:
        binary = [name for name, cells in table.frame.items() if cells.nunique() == 2]
        hint = f" Columns with two values: {listing(binary)}." if binary else ""
        lines += ["", f"Give --target=COLUMN to count the classes.{hint}"]
        features = table.frame.drop(columns=list(parts))
        duplicates = rows - int(duplicate_codes(features).max()) - 1 if features.size else 0
        notices = table.notices
    lines += ["", f"Duplicate rows: {duplicates:,}"]
    return "\n".join([*lines, *(f"Note: {notice}" for notice in notices)])


def _column_row(name: str, cells: pd.Series, role: str | None) -> tuple[str, ...]:
    kind = {"f": "number", "M": "date"}.get(cells.dtype.kind, "text")
    distinct = cells.nunique()
    if not distinct:
        values = ""
    elif kind == "text":
        counts = cells.value_counts()
        shown = [_shortened(str(level), 16) for level in counts.index[: min(3, distinct)]]
        values = ", ".join(shown + ["..."] * (distinct > 3))
    elif kind == "date":
        values = f"{cells.min().date()} to {cells.max().date()}"
    else:
        values = f"{cells.min():.10g} to {cells.max():.10g}"
    use = role or _use(name, cells, distinct)
    return _shortened(name, 40), kind, f"{cells.isna().sum():,}", f"{distinct:,}", values, use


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
        verdict = f"The positive class is {quote(positive)}, with {ratio:,.3g} other rows for each."
    except InputError as error:
        if named is not None:
            raise
        verdict = str(error)  # The classes are still worth showing.
    cells = [
        (_shortened(label, 40), f"{size:,}", f"{size / len(rows.labels):.2%}")
        for label, size in rows.classes.items()
    ]
    return [*_aligned([("class", "rows", "share"), *cells], right=(1, 2)), verdict]


def _shortened(text: str, limit: int) -> str:
    text = printable(unicodedata.normalize("NFC", text))
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _aligned(rows: list[tuple[str, ...]], right: tuple[int, ...]) -> list[str]:
    widths = [max(map(_screen_width, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - _screen_width(cell))
        return padding + cell if index in right else cell + padding

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]


def _screen_width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)
