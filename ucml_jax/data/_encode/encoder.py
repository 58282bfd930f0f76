"""Turning a table into the standardised float64 matrix that every method takes."""

import dataclasses
import math
import warnings
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from ucml_jax._base import limits
from ucml_jax._base.errors import BrokenFeedError, InputError
from ucml_jax._base.notices import Notice, row_name
from ucml_jax._base.text import count, listing, match_columns, quote
from ucml_jax.data._encode import saved_encoder
from ucml_jax.data._encode.expansion import expand, measure
from ucml_jax.data._encode.moments import blocks
from ucml_jax.data._read.frames import Frame, TypedColumn, as_frame
from ucml_jax.data._read.options import parse_options, saved_options
from ucml_jax.data._types import columns as _columns
from ucml_jax.data._types.columns import Column
from ucml_jax.data._types.frame_reader import FrameReader
from ucml_jax.data._types.robust import MIN_SHARED_ROWS

# Encoded values stop at this many deviations, so that their squares are finite in float32.
LARGEST = 1e6
_MOST_NOTICES = 5
# From so many rows on, a column without any value is a broken feed and not a few gaps.
_LEAST_EMPTY_ROWS = 10


class UnseenLevelWarning(UserWarning):
    """A text column holds values that the training rows did not."""


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """Types, imputes, one-hot encodes, centres and scales a table as its training rows dictate.

    A table is a pandas, polars or Arrow data frame, a 2-D array, a list of dicts, one dict or a
    row Series. Its cells are typed by the rules for a file's.

    >>> encoder = Encoder.fit({"size": [1.0, 3.0], "colour": ["red", "blue"]})
    >>> encoder.encoded_names
    ('size', 'colour=blue', 'colour=red')
    >>> encoder.transform({"colour": "red", "size": None})
    array([[ 0., -1.,  1.]])

    Attributes:
        columns: Each input column's name, kind and levels.
        mean: The training mean of each encoded column, which also fills its gaps.
        scale: The training deviation of each. A constant column has 0, and is encoded as 0.
        by_name: Whether training's columns had names, by which they are then matched.
        read_options: Training's `missing`, `thousands`, `decimal`, `date_format` and `day_first`,
            as `read_table` takes them. They apply to every later table.
        decimal_comma: Whether training's numbers showed a decimal comma, which settles `1,234`.
        robust: Whether it was fitted with that option.
    """

    columns: tuple[Column, ...]
    mean: np.ndarray
    scale: np.ndarray
    by_name: bool
    read_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    decimal_comma: bool = False
    robust: bool = False

    @classmethod
    def fit(
        cls,
        table: Any,
        *,
        robust: bool = False,
        mark_gaps: bool = False,
        declared_levels: bool = True,
        read_options: Mapping[str, Any] | None = None,
        calendar: bool = False,
    ) -> Self:
        """Learns how to encode a table. The defaults are the papers' plain standardisation.

        Args:
            table: Training rows only.
            robust: Encode as the estimators do. Far values are drawn in, now and in later rows, and
                a column that spans many orders of magnitude is scaled by rank. No level of fewer
                than five rows and no single row's value is kept, so `to_dict` may be shared.
            mark_gaps: Add an indicator for each column of numbers or dates that has gaps. With
                `robust`, a frequent code such as -999 also gets one, and loses its magnitude.
            declared_levels: Give a categorical column the levels of its dtype, so that all parts of
                a table have one width. Otherwise they are learnt from the rows, as for other text.
            read_options: Any of `read_table`'s `missing`, `text`, `number`, `thousands`,
                `decimal`, `date_format` and `day_first`.
            calendar: Add each date's weekday, month and hour. One with a time zone is taken in UTC.

        Returns:
            The encoder.
        """
        frame = as_frame(table)
        if not len(frame) or not len(frame.columns):
            raise InputError(
                f"The table has {count(len(frame), 'row')} and "
                f"{count(len(frame.columns), 'column')}. It needs at least one of each."
            )
        reader = FrameReader.for_training(frame, read_options or {})
        columns = _columns.learn_columns(reader, robust, mark_gaps, declared_levels, calendar)
        if not any(column.width for column in columns):
            names = listing(column.name for column in columns)
            raise InputError(f"Every column looks like an ID ({names}). Add some measurements.")
        return cls(
            columns,
            *measure(columns, _typed(columns, reader, {})),
            by_name=frame.names is not None,
            read_options=saved_options(reader.options),
            decimal_comma=reader.decimal == ",",
            robust=robust,
        )

    def refit(self, table: Any) -> Self:
        """Learns the levels, means and scales anew.

        Args:
            table: Some of the rows that it was fitted on.

        Returns:
            An encoder with the same kinds, lest a text column pass for an ID on fewer rows. A
            constant column stays so.
        """
        reader = self._reader(as_frame(table))
        columns = tuple(
            _columns.relearn_column(column, reader, index, self.robust)
            for index, column in enumerate(self.columns)
        )
        mean, scale = measure(columns, _typed(columns, reader, {}))
        constant = set(np.array(self.encoded_names)[self.scale == 0])
        varies = [name not in constant for column in columns for name in column.encoded_names]
        return dataclasses.replace(self, columns=columns, mean=mean, scale=scale * varies)

    def transform(
        self,
        table: Any,
        *,
        notices: list[str] | None = None,
        level_codes: bool = False,
        scaled: bool = True,
    ) -> np.ndarray:
        """Encodes rows. Each row's result depends on it alone, and not on what holds it.

        Args:
            table: Rows with training's columns.
            notices: A list to which to add what would otherwise be warnings.
            level_codes: Append each text column's level as an unscaled whole number, which also
                tells the rare levels apart. A level that training lacked is 0.
            scaled: Centre and scale the columns. Otherwise gaps are only filled with the mean.

        Returns:
            A float64 array [rows, width], or wider with the codes.
        """
        matrix, far = expand(self.columns, self.typed(table, notices=notices), level_codes)
        if far:
            message = "Cells far outside training's range are drawn in to its edge"
            _notify(notices, f"{message}: {'; '.join(far[:_MOST_NOTICES])}.")
        if not scaled:
            own = matrix[:, : self.width]
            np.copyto(own, self.mean, where=np.isnan(own))
            return matrix
        scale = np.where(self.scale > 0, self.scale, np.nan)
        for block in blocks(matrix[:, : self.width]):
            with np.errstate(over="ignore", invalid="ignore"):
                block -= self.mean
                block /= scale
            block[np.isnan(block)] = 0.0
            np.clip(block, -LARGEST, LARGEST, out=block)
        return matrix

    def typed(
        self, table: Any, *, notices: list[str] | None = None, entity: Container[str] = ()
    ) -> Frame:
        """Types a table's cells once, for several calls of `transform` and `typed_columns`.

        Args:
            table: Rows with training's columns.
            notices: As for `transform`.
            entity: The columns in which new levels are expected, and get no notice.

        Returns:
            The rows in a form that only this encoder takes.
        """
        frame = as_frame(table)
        if frame.typed_for is self.columns:
            return frame
        unseen: dict[str, str] = {}
        typed = _typed(self.columns, self._reader(frame), unseen)
        needed = {
            c.name: v for c, v in zip(self.columns, typed.columns, strict=True) if c.is_needed
        }
        if len(typed) and not typed.is_part:
            empty = [name for name, v in needed.items() if math.isnan(v[0]) and np.isnan(v).all()]
            check_filled(self.columns, empty, len(typed))
        if len(needed) > 1 and len(rows := _empty_rows(needed.values())):
            first = row_name(typed, rows[0])
            _notify(
                notices,
                f"Scored {count(len(rows), 'row')} without any value (the first is {first}).",
            )
        if mismatch := self._names_mismatch(frame):
            _notify(notices, f"{mismatch}, so the columns are matched by position.")
        if reports := [report for name, report in unseen.items() if name not in entity]:
            rare = ", or too rare there to keep," * any(column.pooled for column in self.columns)
            message = f"Levels not seen in training{rare} are treated as unknown"
            _notify(notices, f"{message}: {'; '.join(reports)}.", UnseenLevelWarning)
        return typed

    def typed_columns(
        self, table: Any, names: Container[str] | None = None
    ) -> Iterator[TypedColumn]:
        """Types a table's cells as `transform` does, but neither fills nor scales them.

        Args:
            table: Rows with training's columns.
            names: Training's names of the columns that are wanted; by default all in `kinds`.

        Yields:
            Each column's `name`, `kind`, `levels` and float `values`, in which a gap is NaN. Dates
            are days since 1970, and text has the level codes of `transform`.
        """
        frame = as_frame(table)
        reader = None if frame.typed_for is self.columns else self._reader(frame)
        for index, column in enumerate(self.columns):
            if column.is_needed and (names is None or column.name in names):
                values = column.values(reader, index, {}) if reader else frame.columns[index]
                yield TypedColumn(
                    column.name, column.kind, column.levels, np.asarray(values, float)
                )

    @property
    def width(self) -> int:
        """The number of encoded columns."""
        return len(self.mean)

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each column that is used, as `read_table(kinds=...)` takes them."""
        return {column.name: column.reading_kind for column in self.columns if column.is_needed}

    @property
    def sources(self) -> tuple[str, ...]:
        """For each encoded column, the name of the input column that it comes from."""
        return tuple(column.name for column in self.columns for _ in range(column.width))

    @property
    def encoded_names(self) -> tuple[str, ...]:
        """A name for each encoded column, such as `age`, `age is missing` or `colour=red`."""
        return tuple(name for column in self.columns for name in column.encoded_names)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What was left out or cut short, as sentences for the user."""
        varying = {name for name, scale in zip(self.sources, self.scale, strict=True) if scale}
        groups = {
            _columns.ID_NOTICE: lambda c: not c.width,
            "No effect, being constant or empty": lambda c: (
                c.width and c.name not in varying and not c.pooled
            ),
            f"No effect, having no value that {MIN_SHARED_ROWS} rows share": lambda c: (
                c.pooled and c.name not in varying
            ),
            f"Only the {limits.MAX_LEVELS} commonest levels are told apart": lambda c: (
                c.capped and c.width == limits.MAX_LEVELS
            ),
            f"Levels of fewer than {MIN_SHARED_ROWS} rows are not kept": lambda c: (
                c.pooled and c.name in varying
            ),
            "Scaled by rank, as the values span many orders of magnitude": lambda c: c.by_rank,
        }
        shared = [
            f"{reason}: {listing(names)}."
            for reason, applies in groups.items()
            if (names := [column.name for column in self.columns if applies(column)])
        ]
        if codes := [
            f"{' and '.join(map(column.spelled, column.sentinels))} in {quote(column.name)}"
            for column in self.columns
            if column.sentinels
        ]:
            more = f" and {len(codes) - _MOST_NOTICES:,} more" * (len(codes) > _MOST_NOTICES)
            shared.append(
                "Taken as a code without a magnitude, being frequent and apart from the other "
                f"values: {', '.join(codes[:_MOST_NOTICES])}{more}."
            )
        own = [column for column in self.columns if column.notice]
        notices = [*shared, *(column.notice for column in own[:_MOST_NOTICES])]
        if others := [column.name for column in own[_MOST_NOTICES:]]:
            notices.append(f"There are such cells in {listing(others)} too.")
        return tuple(Notice("column", notice) for notice in notices)

    def to_dict(self) -> dict[str, Any]:
        """Gives the encoder as strict JSON values, from which `from_dict` restores it exactly."""
        return saved_encoder.to_json(vars(self))

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """Restores a saved encoder.

        Args:
            saved: What `to_dict` gave, in this or any earlier release. Anything else raises
                `InputError`.

        Returns:
            The encoder.
        """
        return cls(**saved_encoder.from_json(saved))

    def _reader(self, frame: Frame) -> FrameReader:
        if frame.typed_for is not None:
            raise InputError("These rows were typed by another encoder. Give the table itself.")
        names, decimal = [column.name for column in self.columns], ".,"[self.decimal_comma]
        options = parse_options(self.read_options)
        return FrameReader(frame, names, self._positions(frame, names), options, decimal)

    def _positions(self, frame: Frame, names: list[str]) -> list[int]:
        """Finds each training column in `frame`. An unused one need not be there."""
        if not self.by_name or frame.names is None or frame.names == tuple(names):
            if len(frame.columns) != len(names):
                raise InputError(
                    f"The rows have {count(len(frame.columns), 'column')}, but training had "
                    f"{len(names):,}. Give the same columns in the same order."
                )
            return list(range(len(names)))
        positions = match_columns(names, frame.names)
        missing = [
            column.name
            for column, position in zip(self.columns, positions, strict=True)
            if column.is_needed and position < 0
        ]
        if missing:
            raise BrokenFeedError(
                f"Columns used in training are missing: {listing(missing, limit=20)}. "
                "Add them, or fit a model without them."
            )
        return positions

    def _names_mismatch(self, frame: Frame) -> str | None:
        """Says if only one side has column names. Those that pandas makes up are none."""
        if self.by_name == (frame.names is not None):
            return None
        names = frame.names or (column.name for column in self.columns)
        if all(name == str(position) for position, name in enumerate(names)):
            return None
        if self.by_name:
            return "Training had column names, but these rows have none"
        return "These rows have column names, but training had none"


def check_filled(columns: tuple[Column, ...], empty: Collection[str], rows: int) -> None:
    """Refuses rows without any value, and many rows that all lack one that training always had."""
    if not (lacking := [c.name for c in columns if c.complete and c.name in empty]):
        return
    if all(column.name in empty for column in columns if column.is_needed):
        raise BrokenFeedError(
            "No column that the model uses holds a value. Fill in those you know."
        )
    if rows >= _LEAST_EMPTY_ROWS:
        raise BrokenFeedError(
            f"Columns without a gap in training are empty in all {rows:,} rows: "
            f"{listing(lacking)}. Fill them in, or fit a model without them."
        )


def _typed(columns: tuple[Column, ...], reader: FrameReader, unseen: dict[str, str]) -> Frame:
    values: Any = reader.plain_matrix() if all(c.kind == "number" for c in columns) else None
    if values is None:
        values = [column.values(reader, index, unseen) for index, column in enumerate(columns)]
    frame = reader.frame
    return Frame(values, frame.index, tuple(reader.names), is_part=frame.is_part, typed_for=columns)


def _empty_rows(columns: Iterable[np.ndarray]) -> np.ndarray:
    first, *others = columns
    rows = np.flatnonzero(np.isnan(first))
    for values in others if len(rows) else ():
        rows = rows[np.isnan(values[rows])]
    return rows


def _notify(notices: list[str] | None, text: str, category: type[Warning] = UserWarning) -> None:
    if notices is None:
        warnings.warn(text, category, stacklevel=4)
    else:
        notices.append(Notice("column", text))
