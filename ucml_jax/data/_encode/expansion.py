"""From typed columns to the matrix of encoded ones, before it is centred and scaled."""

import itertools
from collections.abc import Sequence

import numpy as np

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import quote
from ucml_jax.data._encode.moments import moments
from ucml_jax.data._read.frames import Frame
from ucml_jax.data._types.columns import Column

# That of a 0/1 column with as many gaps as values. A smaller one would make a rare gap an outlier.
_INDICATOR_SCALE = 0.5
_FAR_DAYS = 3650


def expand(
    columns: Sequence[Column], typed: Frame, level_codes: bool = False
) -> tuple[np.ndarray, list[str]]:
    """Gives the matrix with NaN for gaps, and a report of each column's far cells.

    With `level_codes`, each text column has one more at the end of the matrix.
    """
    *starts, width = _starts(columns)
    if len(typed) * width > limits.MAX_ENCODED_CELLS:
        raise InputError(
            f"{len(typed):,} rows encode to {width:,} columns, past the limit of "
            f"{limits.MAX_ENCODED_CELLS:,} cells. Use fewer rows, or drop some text columns."
        )
    if isinstance(typed.columns, np.ndarray) and width == len(columns):
        matrix = np.array(typed.columns.T, np.float64, order="C")
        return matrix, _draw_in(columns, matrix)
    coded = sum(column.kind == "text" for column in columns) if level_codes else 0
    matrix, code_places = np.empty((len(typed), width + coded)), itertools.count(width)
    for column, values, start in zip(columns, typed.columns, starts, strict=True):
        if column.kind == "text":
            matrix[:, start : start + column.width] = _one_hot(column, values)
            if level_codes:
                matrix[:, next(code_places)] = np.nan_to_num(values, nan=column.level_code(""))
        elif column.width:
            for place, part in enumerate(_parts(column, values), start):
                matrix[:, place] = part
    return matrix, _draw_in(columns, matrix)


def measure(columns: Sequence[Column], typed: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the scale of each encoded column."""
    mean, scale = moments(expand(columns, typed)[0])[1:]
    for column, start in zip(columns, _starts(columns), strict=False):
        indicators = scale[start + 1 : start + 1 + column.marks_gaps + len(column.sentinels)]
        indicators[indicators > 0] = _INDICATOR_SCALE
    return mean, scale


def _one_hot(column: Column, codes: np.ndarray) -> np.ndarray:
    """A 0/1 column per level. A new level is NaN throughout, as is a gap unless it is a level.

    Where training had further levels, a new one is coded as they are.
    """
    size, gap = len(column.levels), column.level_code("")
    # Its rows: an unknown level, each common one, a rare one, and a gap that is no level.
    table = np.eye(size + 3, size, -1)
    table[[-1] if column.capped else [0, -1]] = np.nan
    gap = gap if 0 < gap <= size else -1
    return table[np.nan_to_num(codes.clip(max=size + 1), nan=gap).astype(np.intp)]


def _parts(column: Column, values: np.ndarray) -> list[np.ndarray]:
    """The encoded columns of a number or a date."""
    parts = [np.isnan(values)] if column.marks_gaps else []
    parts += list(column.is_sentinel(values)) if column.sentinels else []
    values = column.without_sentinels(values)
    return [values, *parts, *(_calendar(values).T if column.calendar else ())]


def _calendar(days: np.ndarray) -> np.ndarray:
    """The weekday from Monday's 0, the month from 1 and the hour [n, 3], of days since 1970."""
    hours = np.rint(np.nan_to_num(days) * 86_400_000).astype(np.int64) // 3_600_000
    months = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64)
    parts = np.column_stack([(hours // 24 + 3) % 7, months % 12 + 1, hours % 24])
    return np.where(np.isnan(days)[:, None], np.nan, parts)


def _draw_in(columns: Sequence[Column], matrix: np.ndarray) -> list[str]:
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


def _starts(columns: Sequence[Column]) -> list[int]:
    """Where each column's encoded ones start, and then the width."""
    return list(itertools.accumulate((column.width for column in columns), initial=0))
