"""Results by a column's levels, ranges or periods."""

import numpy as np
import pandas as pd

from ucml_jax.data._read.frames import TypedColumn
from ucml_jax.report import _statistics

_MOST_LEVELS = 20
_MOST_PERIODS = 16
_RANGES = 5
_LEAST_POSITIVES = 5  # Resampling fewer gives intervals that are far too narrow.
_PERIODS = {"D": "%Y-%m-%d", "W": "week of %Y-%m-%d", "M": "%Y-%m", "Q": "", "Y": "%Y"}


def segment_table(
    column: TypedColumn,
    y: np.ndarray,
    probability: np.ndarray,
    flagged: np.ndarray,
    seed: int,
    effect: float,
) -> pd.DataFrame:
    """A row per segment, with its sizes, and each metric widened by the design effect."""
    known = ~np.isnan(column.values)
    codes, names = _segments(column._replace(values=column.values[known]))
    segment, records = np.full(len(y), len(names)), {}
    segment[known] = codes
    for code in np.unique(segment):
        rows = segment == code
        areas = _statistics.ranking(y[rows], probability[rows], seed)
        if y[rows].sum() < _LEAST_POSITIVES:
            areas = {name: _statistics.Estimate(each.value) for name, each in areas.items()}
        estimates = _statistics.Confusion.of(y[rows], flagged[rows]).rates() | areas
        records[code] = {
            "rows": int(rows.sum()),
            "positives": int(y[rows].sum()),
            **_statistics.widened(estimates, effect),
        }
    index = pd.Index([[*names, "(empty)"][code] for code in records], name=column.name)
    return pd.DataFrame(list(records.values()), index)


def _segments(column: TypedColumn) -> tuple[np.ndarray, list[str]]:
    values = column.values
    if column.kind == "text":
        sizes = np.bincount(values.astype(np.intp), minlength=len(column.levels) + 1)
        common = np.argsort(-sizes[1 : len(column.levels) + 1], kind="stable")[:_MOST_LEVELS]
        places = pd.Index(common + 1.0).get_indexer(values)
        names = [column.levels[place] for place in common]
        return np.where(places < 0, len(names), places), [*names, "(all others)"]
    if column.kind == "date":
        return _periods(pd.DatetimeIndex(np.floor(values).astype("datetime64[D]")))
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= _MOST_LEVELS:
        return codes, [f"{value:.10g}" for value in distinct]
    edges = np.quantile(values, np.arange(1, _RANGES) / _RANGES, method="inverted_cdf")
    ranges = pd.Series(values).groupby(np.unique(edges).searchsorted(values))
    spans = zip(ranges.min(), ranges.max(), strict=True)
    names = [f"{a:,.6g}" if a == b else f"{a:,.6g} to {b:,.6g}" for a, b in spans]
    return ranges.ngroup().to_numpy(), names


def _periods(dates: pd.DatetimeIndex) -> tuple[np.ndarray, list[str]]:
    """The shortest of days, weeks, months, quarters and years of which there are few."""
    for unit, pattern in _PERIODS.items():
        codes, periods = pd.factorize(dates.to_period(unit), sort=True)
        if len(periods) <= _MOST_PERIODS:
            return codes, [
                p.start_time.strftime(pattern) or f"{p.year} Q{p.quarter}" for p in periods
            ]
    years = dates.year.to_numpy()
    span = -(-(np.ptp(years) + 1) // _MOST_PERIODS)
    starts = range(years.min(), years.max() + 1, span)
    return (years - years.min()) // span, [f"{year} to {year + span - 1}" for year in starts]
