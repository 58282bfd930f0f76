"""Turning a table into the standardised float64 matrix that every method takes."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from ucml_jax import _limits, _series
from ucml_jax._errors import InputError
from ucml_jax._messages import row_name
from ucml_jax._text import count, listing, match_columns, quote
from ucml_jax.data import _columns
from ucml_jax.data._columns import Column
from ucml_jax.data._moments import blocks, moments

# Encoded values stop at this many deviations, so that their squares are finite in float32.
_LARGEST = 1e6


class UnseenLevelWarning(UserWarning):
    """A text column holds values that the training rows did not."""


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """Imputes, one-hot encodes, centres and scales a table as its training rows dictate.

    >>> train = pd.DataFrame({"size": [1.0, 3.0], "colour": ["red", "blue"]})
    >>> encoder = Encoder.fit(train)
    >>> encoder.encoded_names
    ('size', 'colour=blue', 'colour=red')
    >>> encoder.transform(pd.DataFrame({"colour": ["red"], "size": [None]}))
    array([[ 0., -1.,  1.]])

    Attributes:
        columns: Each input column's name, kind and levels.
        mean: The training mean of each encoded column, which also fills its gaps.
        scale: The training deviation of each. A constant column has 0, and is encoded as 0.
        by_name: Whether it was fitted on a DataFrame, whose columns are then matched by name.
    """

    columns: tuple[Column, ...]
    mean: np.ndarray
    scale: np.ndarray
    by_name: bool

    @classmethod
    def fit(cls, table: Any) -> Self:
        """Learns how to encode a table.

        Args:
            table: A DataFrame or 2-D array, of training rows only.

        Returns:
            The encoder.
        """
        frame = _as_frame(table)
        if 0 in frame.shape:
            rows, width = frame.shape
            raise InputError(
                f"The table has {count(rows, 'row')} and {count(width, 'column')}. "
                "It needs at least one of each."
            )
        by_name = isinstance(table, pd.DataFrame)
        names = _names(frame) if by_name else [f"x{index}" for index in range(frame.shape[1])]
        columns = tuple(
            Column(name, "number")
            if _series.is_plain_number(dtype) and not _columns.is_id_name(name)
            else _columns.learn_column(name, frame.iloc[:, index])
            for index, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True))
        )
        if not any(column.width for column in columns):
            raise InputError(
                f"Every column looks like an ID ({listing(names)}). Add some measurements."
            )
        return cls(*_measured(columns, frame), by_name)

    def refit(self, table: Any) -> Self:
        """Learns the levels, means and scales anew.

        Args:
            table: Some of the rows that it was fitted on.

        Returns:
            An encoder with the same kinds, lest a text column pass for an ID on fewer rows.
        """
        frame = _as_frame(table)
        columns = tuple(
            _columns.with_levels(c.name, frame.iloc[:, index]) if c.kind == "text" else c
            for index, c in enumerate(self.columns)
        )
        return type(self)(*_measured(columns, frame), self.by_name)

    def transform(self, table: Any) -> np.ndarray:
        """Encodes rows. Each row's result depends on it alone.

        Args:
            table: A DataFrame or 2-D array with training's columns.

        Returns:
            A float64 array [rows, width].
        """
        frame = _as_frame(table)
        by_name = self.by_name and isinstance(table, pd.DataFrame)
        matrix, unseen = _expand(self.columns, frame, self._positions(frame, by_name))
        if unseen:
            message = f"Levels not seen in training are treated as unknown: {'; '.join(unseen)}."
            warnings.warn(message, UnseenLevelWarning, stacklevel=2)
        scale = np.where(self.scale > 0, self.scale, np.nan)
        for block in blocks(matrix):
            with np.errstate(over="ignore", invalid="ignore"):
                block -= self.mean
                block /= scale
            block[np.isnan(block)] = 0.0
            np.clip(block, -_LARGEST, _LARGEST, out=block)
        return matrix

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return len(self.mean)

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each column that is used, as `read_table(kinds=...)` takes them."""
        return {column.name: column.kind for column in self.columns if column.is_needed}

    @property
    def sources(self) -> tuple[str, ...]:
        """For each encoded column, the name of the input column that it comes from."""
        return tuple(column.name for column in self.columns for _ in range(column.width))

    @property
    def encoded_names(self) -> tuple[str, ...]:
        """A name for each encoded column, such as `age` or `colour=red`."""
        return tuple(
            f"{column.name}={column.levels[index]}" if column.levels else column.name
            for column in self.columns
            for index in range(column.width)
        )

    @property
    def notices(self) -> tuple[str, ...]:
        """What was left out or cut short, as sentences for the user."""
        varying = {name for name, scale in zip(self.sources, self.scale, strict=True) if scale}
        groups = {
            _columns.ID_NOTICE: lambda c: not c.width,
            "No effect, being constant or empty": lambda c: c.width and c.name not in varying,
            f"Only the {_limits.MAX_LEVELS} commonest levels are told apart": lambda c: c.capped,
        }
        return tuple(
            f"{reason}: {listing(names)}."
            for reason, applies in groups.items()
            if (names := [column.name for column in self.columns if applies(column)])
        )

    def to_dict(self) -> dict[str, Any]:
        """Gives the encoder as strict JSON values, from which `from_dict` restores it exactly."""
        return {
            "columns": [{**vars(c), "levels": list(c.levels)} for c in self.columns],
            "mean": self.mean.tolist(),
            "scale": self.scale.tolist(),
            "by_name": self.by_name,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """Restores a saved encoder.

        Args:
            saved: What `to_dict` gave. Anything else raises `InputError`.

        Returns:
            The encoder.
        """
        _require_fields(saved, "fields", columns=list, mean=list, scale=list, by_name=bool)
        _require(0 < len(saved["columns"]) <= _limits.MAX_COLUMNS, "number of columns")
        columns = tuple(map(_restore_column, saved["columns"]))
        _require(len({column.name for column in columns}) == len(columns), "column names")
        width = sum(column.width for column in columns)
        for key in ("mean", "scale"):
            _require(0 < width == len(saved[key]), key)
            _require(all(type(value) is float for value in saved[key]), key)
        mean, scale = np.array(saved["mean"]), np.array(saved["scale"])
        _require(np.isfinite(mean).all(), "mean")
        _require((np.isfinite(scale) & (scale >= 0)).all(), "scale")
        return cls(columns, mean, scale, saved["by_name"])

    def _positions(self, frame: pd.DataFrame, by_name: bool) -> list[int]:
        """Finds each training column in `frame`. An unused one need not be there."""
        if not by_name:
            if frame.shape[1] != len(self.columns):
                raise InputError(
                    f"The rows have {count(frame.shape[1], 'column')}, but training had "
                    f"{len(self.columns):,}. Give the same columns in the same order."
                )
            return list(range(len(self.columns)))
        positions = match_columns([column.name for column in self.columns], _names(frame))
        missing = [
            column.name
            for column, position in zip(self.columns, positions, strict=True)
            if column.is_needed and position < 0
        ]
        if missing:
            raise InputError(
                f"Columns used in training are missing: {listing(missing, limit=20)}. "
                "Add them, with empty cells where the values are unknown."
            )
        return positions


def _measured(
    columns: tuple[Column, ...], frame: pd.DataFrame
) -> tuple[tuple[Column, ...], np.ndarray, np.ndarray]:
    """The columns, with those that hold no value marked, and the encoded means and scales."""
    matrix, _ = _expand(columns, frame, list(range(len(columns))))
    present, mean, scale = moments(matrix)
    ends = np.cumsum([column.width for column in columns])
    columns = tuple(
        Column(column.name, "empty") if column.width == 1 and not present[end - 1] else column
        for column, end in zip(columns, ends, strict=True)
    )
    return columns, mean, scale


def _as_frame(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        frame = table
    elif hasattr(table, "toarray"):
        raise InputError("Sparse matrices are not supported. Convert with `.toarray()`.")
    else:
        array = np.asarray(table)
        if array.dtype.kind in "US":  # Mixed rows in a list must keep their numbers.
            array = np.asarray(table, dtype=object)
        if array.ndim != 2:
            raise InputError(f"Expected a table of shape [rows, columns], got {array.shape}.")
        frame = pd.DataFrame(array, copy=False)
    _limits.check_size("The table", 0, frame.shape[1])
    return frame


def _names(frame: pd.DataFrame) -> list[str]:
    names = [str(name) for name in frame.columns.tolist()]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"Column names are repeated: {listing(repeated)}. Rename them.")
    return names


def _expand(
    columns: tuple[Column, ...], frame: pd.DataFrame, positions: list[int]
) -> tuple[np.ndarray, list[str]]:
    """Gives the unscaled matrix with NaN for gaps, and a report of each column's new levels."""
    widths = [column.width for column in columns]
    if len(frame) * sum(widths) > _limits.MAX_ENCODED_CELLS:
        raise InputError(
            f"{len(frame):,} rows encode to {sum(widths):,} columns, past the limit of "
            f"{_limits.MAX_ENCODED_CELLS:,} cells. Use fewer rows, or drop some text columns."
        )
    starts = np.cumsum([0, *widths])
    matrix = np.empty((len(frame), starts[-1]))
    dtypes = frame.dtypes.tolist()
    plain, unseen = [], []
    for index, (column, position) in enumerate(zip(columns, positions, strict=True)):
        if column.kind == "number" and _series.is_plain_number(dtypes[position]):
            plain.append(index)
        elif column.kind == "text":
            block, report = _columns.one_hot(column, frame.iloc[:, position])
            matrix[:, starts[index] : starts[index + 1]] = block
            unseen += [report] if report else []
        elif column.kind == "empty":
            matrix[:, starts[index]] = np.nan
        elif column.kind != "unused":
            convert = _series.to_days if column.kind == "date" else _series.to_numbers
            matrix[:, starts[index]] = convert(column.name, frame.iloc[:, position])
    chosen = [positions[index] for index in plain]
    numbers = frame if chosen == list(range(frame.shape[1])) else frame.iloc[:, chosen]
    where = slice(None) if len(plain) == starts[-1] else starts[plain]
    matrix[:, where] = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    if np.isinf(matrix).any():
        row, encoded = np.argwhere(np.isinf(matrix))[0]
        name = columns[np.searchsorted(starts, encoded, side="right") - 1].name
        raise InputError(
            f"Column {quote(name)} has infinity in {row_name(frame, row)}. "
            "Replace it with a finite number, or leave it missing."
        )
    return matrix, unseen


def _restore_column(saved: Any) -> Column:
    _require_fields(saved, "column", name=str, kind=str, levels=list, capped=bool)
    levels = saved["levels"]
    _require(saved["kind"] in _columns.KINDS, "column kind")
    _require(bool(levels) == (saved["kind"] == "text"), "levels")
    _require(all(type(level) is str for level in levels), "levels")
    _require(len(set(levels)) == len(levels) <= _limits.MAX_LEVELS, "levels")
    return Column(saved["name"], saved["kind"], tuple(levels), saved["capped"])


def _require_fields(saved: Any, what: str, **fields: type) -> None:
    _require(isinstance(saved, Mapping) and set(saved) == set(fields), what)
    _require(all(type(saved[key]) is kind for key, kind in fields.items()), what)


def _require(holds: object, what: str) -> None:
    if not holds:
        raise InputError(f"The saved encoder is damaged (bad {what}). Fit the model again.")
