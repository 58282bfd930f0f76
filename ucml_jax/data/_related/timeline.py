"""Finding the column that says when each row happened, if the labels depend on it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ucml_jax.data._read.frames import TypedColumn
from ucml_jax.data._related.entities import Coded
from ucml_jax.data._related.residuals import Residuals, combined

_LEAST_Z = 4.0
# These two are tried for every column.
_LEAST_BATCH_Z = 5.0
_LEAST_SLOPE_Z = 8.0
_PERIODS = (4, 32)
# Dates that span more days than this are taken for an attribute, as dates of birth are, unless
# they have a time of day or the rows are in their order.
_LONGEST_SPAN = 15 * 365
_BIRTH = {"birth", "birthday", "birthdate", "born", "dob"}
_RUNNING = {"date", "day", "week", "period", "timestamp"}
_TIMES = _RUNNING | {"time", "step", "month", "quarter", "year"}


class Timeline(NamedTuple):
    """The columns that spell a time, and a number for each row that rises with it."""

    names: tuple[str, ...]
    values: np.ndarray
    is_dated: bool = False  # Whether the values are days since 1970.


def timelines(columns: Sequence[TypedColumn]) -> Iterator[Timeline]:
    """Those that could be the rows' times. The latest dates come first, as an event is the last."""
    words = {column.name: _words(column.name) for column in columns}
    usable = [
        column
        for column in columns
        if not _BIRTH & {*words[column.name]} and np.isnan(column.values).mean() < 0.05
    ]
    dates = [column for column in usable if column.kind == "date"]
    for column in sorted(dates, key=lambda column: -np.nanmedian(column.values)):
        values = _filled(column.values)
        is_brief = np.ptp(np.quantile(values, [0.02, 0.98])) <= _LONGEST_SPAN
        if is_brief or (values % 1).any() or _is_sorted(values) or column.name.lower() == "date":
            yield Timeline((column.name,), values, is_dated=True)
    numbers = [c for c in usable if c.kind == "number" and "per" not in words[c.name]]
    by_unit = {(words[column.name] or [""])[-1]: column for column in numbers}
    parts = [by_unit[unit] for unit in ("year", "month", "day") if unit in by_unit]
    if len(parts) > 1 and "month" in by_unit:
        values = np.sum([_filled(c.values) * 100.0**-at for at, c in enumerate(parts)], axis=0)
        yield Timeline(tuple(column.name for column in parts), values)
    for column in numbers:
        own = words[column.name]
        if not _TIMES & {*own}:
            continue
        values = _filled(column.values)
        # A day of the month or of the week comes round again.
        is_running = (own[-1] in _RUNNING or "date" in own) and len(np.unique(values)) > 31
        if is_running or _is_sorted(values):
            yield Timeline((column.name,), values)


def labels_follow(
    time: np.ndarray, residuals: Residuals, groups: np.ndarray, columns: Sequence[Coded]
) -> bool:
    """Whether errors agree within a time or a period, or a column's effect changes over time."""
    ranks = np.unique(time, return_inverse=True)[1]
    sizes = np.bincount(ranks)
    position = ((sizes.cumsum() - sizes) / len(ranks))[ranks]
    periods = [(position * count).astype(np.intp) for count in _PERIODS]
    if any(residuals.agreement(cell, groups).z >= _LEAST_Z for cell in (*periods, ranks)):
        return True
    slopes = (c.codes - c.codes.mean() for c in columns if c.is_ordered and c.codes.any())
    if any(
        residuals.times(slope / slope.std()).agreement(periods[0], groups).z >= _LEAST_SLOPE_Z
        for slope in slopes
    ):
        return True
    # They may agree only within a batch, such as one day's work of one machine.
    batches = (combined(ranks, column.codes) for column in columns)
    return any(residuals.agreement(batch, groups).z >= _LEAST_BATCH_Z for batch in batches)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _filled(values: np.ndarray) -> np.ndarray:
    """A row without a time counts as the earliest, so it is trained on and never tested."""
    return np.where(np.isnan(values), np.nanmin(values), values)


def _is_sorted(values: np.ndarray) -> bool:
    return bool(np.ptp(values) and abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) > 0.9)
