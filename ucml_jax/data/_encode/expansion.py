"""From typed columns to the matrix of encoded ones, before it is centred and scaled."""

import dataclasses
import itertools

import numpy as np

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import count, quote
from ucml_jax.data._encode.moments import moments
from ucml_jax.data._types.columns import Column
from ucml_jax.data._types.frame_reader import FrameReader
from ucml_jax.data._types.robust import robust_scaling

# That of a 0/1 column with as many gaps as values. A smaller one would make a rare gap an outlier.
_INDICATOR_SCALE = 0.5
_FAR_DAYS = 3650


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
            for place, part in enumerate(_parts(column, reader.numbers(index, column.kind)), start):
                matrix[:, place] = part
    return matrix, unseen


def _parts(column: Column, values: np.ndarray) -> list[np.ndarray]:
    """The encoded columns of a number or a date."""
    gaps = [np.isnan(values)] if column.marks_gaps else []
    codes = [_equals(values, sentinel) for sentinel in column.sentinels]
    if codes:
        values = np.where(np.any(codes, axis=0), np.nan, values)
    return [values, *gaps, *codes, *(_calendar(values).T if column.calendar else ())]


def _equals(values: np.ndarray, sentinel: float) -> np.ndarray:
    """A code such as -999.9 may have been stored in either precision."""
    return abs(values - sentinel) <= (
        0 if sentinel.is_integer() else min(1e-3, abs(sentinel) / 1e7)
    )


def _calendar(days: np.ndarray) -> np.ndarray:
    """The weekday from Monday's 0, the month from 1 and the hour [n, 3], of days since 1970."""
    hours = np.rint(np.nan_to_num(days) * 86_400_000).astype(np.int64) // 3_600_000
    months = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64)
    parts = np.column_stack([(hours // 24 + 3) % 7, months % 12 + 1, hours % 24])
    return np.where(np.isnan(days)[:, None], np.nan, parts)


def draw_in(columns: tuple[Column, ...], matrix: np.ndarray) -> list[str]:
    """Clips and maps the robustly scaled columns in place, and reports the cells that lie far."""
    starts, far = _starts(columns), []
    bounded = [index for index, column in enumerate(columns) if column.bounds]
    if bounded and len(matrix):
        places = [starts[index] for index in bounded]
        low, high = np.transpose([columns[index].bounds for index in bounded])
        is_past = (np.fmin.reduce(matrix)[places] < low) | (np.fmax.reduce(matrix)[places] > high)
        for at in np.flatnonzero(is_past):
            column, values = columns[bounded[at]], matrix[:, places[at]]
            clipped = values.clip(low[at], high[at])
            slack = _FAR_DAYS if column.kind == "date" else high[at] - low[at]
            if (is_far := abs(values - clipped) > slack).any():
                first = column.spelled(values[is_far.argmax()])
                far.append(f"{is_far.sum():,} in {quote(column.name)} ({first})")
            values[:] = clipped
    for column, start in zip(columns, starts, strict=False):
        if column.knots:
            matrix[:, start] = np.interp(matrix[:, start], *column.knots)
    return far


def measure(
    columns: tuple[Column, ...], reader: FrameReader, robust: bool
) -> tuple[tuple[Column, ...], np.ndarray, np.ndarray]:
    """The columns, with their knots and with the empty ones marked, and the means and scales."""
    (matrix, _), starts = expand(columns, reader), _starts(columns)
    if robust:
        columns = tuple(
            _scaled(column, matrix[:, start]) if column.kind in ("number", "date") else column
            for column, start in zip(columns, starts, strict=False)
        )
        draw_in(columns, matrix)
    present, mean, scale = moments(matrix)
    for column, start in zip(columns, starts, strict=False):
        indicators = scale[start + 1 : start + 1 + column.marks_gaps + len(column.sentinels)]
        indicators[indicators > 0] = _INDICATOR_SCALE
    columns = tuple(
        Column(column.name, "empty", pooled=column.pooled)
        if column.width == 1 and not present[start]
        else column
        for column, start in zip(columns, starts, strict=False)
    )
    return columns, mean, scale


def _scaled(column: Column, values: np.ndarray) -> Column:
    bounds, knots, by_rank, outliers = robust_scaling(values, column.kind)
    notice = (
        f"Column {quote(column.name)} has {count(outliers, 'cell')} far from the rest, drawn in "
        "towards it. If that stands for a gap, name it in --missing or read_options."
    )
    return dataclasses.replace(
        column, bounds=bounds, knots=knots, by_rank=by_rank, notice=notice if outliers else ""
    )


def _starts(columns: tuple[Column, ...]) -> list[int]:
    """Where each column's encoded ones start, and then the width."""
    return list(itertools.accumulate((column.width for column in columns), initial=0))
