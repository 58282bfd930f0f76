"""Dates with their time zones, and times of day and durations."""

import contextlib
import datetime
import functools
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import row_name
from ucml_jax._base.text import quote

ISO = "ISO8601"
LOCAL = "local"  # The zone of times that name none.
CLOCK = (
    r"(?i)^(?:(?P<days>-?\d+) days?,? ?\+?)?(?:(?P<sign>-?)(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?)?$"
)
_OFFSET = r"(?i)[t ]\d[\d:.,]* ?(?P<offset>z|utc|gmt|[-+]\d\d(?::?\d\d)?)$"
_FAR_YEAR = re.compile(r"\b(0\d|1[0-6]|2[2-9]|[3-9]\d)\d\d\b")


def parse_dates(text: pa.ChunkedArray, form: str) -> np.ndarray:
    """Microseconds, in UTC where a cell has an offset, and NaT for a cell of another form."""
    try:
        parsed = pd.to_datetime(text.to_pandas(), format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"Bad --date_format: {error}. An example is %d/%m/%Y.") from None
    dates = parsed.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True)
    if (unread := np.isnat(dates)).sum() > text.null_count:
        dates[unread] = [_far_date(cell or "", form) for cell in text.filter(unread).to_pylist()]
    return dates


@functools.lru_cache(64)
def _far_date(cell: str, form: str) -> np.datetime64:
    """Reads such as 9999-12-31, which pandas 2 cannot hold in its nanoseconds."""
    if _FAR_YEAR.search(cell):
        with contextlib.suppress(ValueError):
            if form == ISO:
                date = datetime.datetime.fromisoformat(
                    re.sub(r"[/.](?=\d\d\b)", "-", cell, count=2)
                )
            else:
                date = datetime.datetime.strptime(cell, form)
            return np.datetime64(date.replace(tzinfo=None)) - np.timedelta64(date.utcoffset() or 0)
    return np.datetime64("NaT", "us")


def offsets(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """The offset from UTC with which each cell ends, or null."""
    return pc.struct_field(pc.extract_regex(text, _OFFSET), "offset")


def common_zone(spellings: pa.ChunkedArray) -> str:
    """The one offset that all cells have, such as "+09:00", and else "UTC"."""
    digits = (re.sub(r"[^-+\d]", "", each) for each in spellings.drop_null().unique().to_pylist())
    zone, *others = {f"{each[:3] or '+00'}:{each[3:] or '00'}" for each in digits}
    return "UTC" if others or zone[1:] == "00:00" else zone


def as_days(dates: np.ndarray) -> np.ndarray:
    """Days since 1970, with NaN for a gap."""
    return (dates - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def to_seconds(text: pa.ChunkedArray) -> np.ndarray:
    """Reads cells such as 13:05, 1:05 PM or 2 days 03:00:00. Any other is NaN."""
    parts = pc.extract_regex(pc.ascii_lower(text), CLOCK)
    days, hours, minutes, seconds = (
        pc.replace_substring_regex(pc.struct_field(parts, name), "^$", "0").cast("f8").to_numpy()
        for name in ("days", "hours", "minutes", "seconds")
    )
    sign, half = (pc.struct_field(parts, name).to_numpy() for name in ("sign", "half"))
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "pm"))
    return 86_400 * days + np.where(sign == "-", -1, 1) * (3600 * hours + 60 * minutes + seconds)


def days_spanned(days: np.ndarray) -> float:
    """From the first time to the last. A date without a time of day stands for all of it."""
    return float(np.ptp(days) + (not np.ptp(days) or bool((days % 1 == 0).all())))


def to_days(name: str, cells: pd.Series) -> np.ndarray:
    """Gives dates, or ISO 8601 text, as days since 1970 in UTC. It takes no gaps."""
    if cells.dtype.kind == "M":
        dates = pd.to_datetime(cells, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    else:
        dates = parse_dates(
            pa.chunked_array([cells.astype("string").to_numpy(object, na_value=None)], pa.string()),
            ISO,
        )
    if (unread := np.isnat(dates)).any():
        row = int(unread.argmax())
        raise InputError(
            f"Column {quote(name)} has {quote(cells.iloc[row])} in {row_name(cells, row)}, "
            "where a date such as 2024-01-31 is expected. Correct it."
        )
    return as_days(dates)
