"""From typed columns to the matrix of encoded ones, before it is centred and scaled."""

import dataclasses
import itertools

import numpy as np

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax.data._encode.moments import moments
from ucml_jax.data._types.columns import Column
from ucml_jax.data._types.frame_reader import FrameReader
from ucml_jax.data._types.robust import robust_scalings

# That of a 0/1 column with as many gaps as values. A smaller one would make a rare gap an outlier.
_INDICATOR_SCALE = 0.5
_OUTLIER = (
    "far from its other values, so it is drawn in towards them. If it stands for a gap, name it in "
    "--missing or read_options."
)


def expand(
    columns: tuple[Column, ...], reader: FrameReader, level_codes: bool = False
) -> tuple[np.ndarray, list[str]]:
    """Gives the matrix with NaN for gaps, and a report of each column's new levels.

    With `level_codes`, each text column has one more at the end of the matrix.
    """
    rows, (*starts, width) = len(reader.frame), _starts(columns)
    if rows * width > limits.MAX_ENCODED_CELLS:
        raise InputError(
            f"{rows:,} rows encode to {width:,} columns, past the limit of "
            f"{limits.MAX_ENCODED_CELLS:,} cells. Use fewer rows, or drop some text columns."
        )
    is_plain = width == len(columns) and all(column.kind == "number" for column in columns)
    if is_plain and (matrix := reader.plain_matrix()) is not None:
        return matrix, []
    coded = [index for index, column in enumerate(columns) if level_codes and column.kind == "text"]
    matrix, unseen = np.empty((rows, width + len(coded))), []
    for index, (column, start) in enumerate(zip(columns, starts, strict=True)):
        if column.kind == "text":
            codes, texts = reader.levels(index, column)
            block, report = column.one_hot(codes, texts)
            if level_codes:
                matrix[:, width + coded.index(index)] = column.level_codes(texts)[codes]
            matrix[:, start : start + column.width] = block
            unseen += [report] if report else []
        elif column.kind == "empty":
            matrix[:, start] = np.nan
        elif column.kind != "unused":
            matrix[:, start] = values = reader.numbers(index, column.kind)
            if column.marks_gaps:
                matrix[:, start + 1] = np.isnan(values)
            if column.calendar:
                matrix[:, start + 1 + column.marks_gaps : start + column.width] = _calendar(values)
    return matrix, unseen


def _calendar(days: np.ndarray) -> np.ndarray:
    """The weekday from Monday's 0, the month from 1 and the hour [n, 3], of days since 1970."""
    hours = np.rint(np.nan_to_num(days) * 86_400_000).astype(np.int64) // 3_600_000
    months = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64)
    parts = np.column_stack([(hours // 24 + 3) % 7, months % 12 + 1, hours % 24])
    return np.where(np.isnan(days)[:, None], np.nan, parts)


def apply_knots(columns: tuple[Column, ...], matrix: np.ndarray) -> None:
    """Maps the columns that are scaled robustly, in place."""
    for column, start in zip(columns, _starts(columns), strict=False):
        if column.knots:
            matrix[:, start] = np.interp(matrix[:, start], *column.knots)


def measure(
    columns: tuple[Column, ...], reader: FrameReader, robust: bool
) -> tuple[tuple[Column, ...], np.ndarray, np.ndarray]:
    """The columns, with their knots and with the empty ones marked, and the means and scales."""
    (matrix, _), starts = expand(columns, reader), _starts(columns)
    if robust:
        columns = _with_knots(columns, reader, matrix)
        apply_knots(columns, matrix)
    present, mean, scale = moments(matrix)
    for column, start in zip(columns, starts, strict=False):
        if column.marks_gaps and scale[start + 1]:
            scale[start + 1] = _INDICATOR_SCALE
    columns = tuple(
        Column(column.name, "empty") if column.width == 1 and not present[start] else column
        for column, start in zip(columns, starts, strict=False)
    )
    return columns, mean, scale


def _with_knots(
    columns: tuple[Column, ...], reader: FrameReader, matrix: np.ndarray
) -> tuple[Column, ...]:
    starts, learnt = _starts(columns), list(columns)
    ordered = [index for index, column in enumerate(columns) if column.kind in ("number", "date")]
    scalings = robust_scalings(matrix, (starts[index] for index in ordered))
    for index, (knots, by_rank, outlier) in zip(ordered, scalings, strict=True):
        if knots or columns[index].knots:
            notice = "" if outlier is None else f"{reader.cell(index, outlier)}, {_OUTLIER}"
            learnt[index] = dataclasses.replace(
                columns[index], knots=knots, by_rank=by_rank, notice=notice
            )
    return tuple(learnt)


def _starts(columns: tuple[Column, ...]) -> list[int]:
    """Where each column's encoded ones start, and then the width."""
    return list(itertools.accumulate((column.width for column in columns), initial=0))
