"""The one form that rows take on their way to an encoder, from a file or from any library.

A file's batches, typed chunks and tables in memory are all a `Frame`. `Table`, `Labelled` and
`Dataset` stay beside it because users receive them: each is a pandas frame with what is known of
it after reading, after choosing the labels, and after choosing the positive class.
"""

import dataclasses
import datetime
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import as_text, listing

Stored: TypeAlias = np.ndarray | pa.ChunkedArray
"""A column's cells. NumPy holds numbers, and objects of several types. Arrow holds the rest."""

# In a DataFrame's `attrs`, the columns that a reader took for text. It is JSON, because pandas
# copies `attrs` deeply at every step and writes them into Parquet files.
_TEXT_COLUMNS = "ucml_jax.text_columns"
_FEW_ROWS = 64
_ONE_TYPE = {"string", "empty", "boolean", "integer", "floating", "mixed-integer-float"}
_ONE_TYPE |= {"decimal", "bytes", "timedelta", "date", "datetime"}
_EXACT_DIGITS = 15  # float64 holds every whole number of so many digits.
_PLAIN = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.float16(): pa.float32(),
}


@dataclasses.dataclass(frozen=True, eq=False)
class Frame:
    """A table's columns, whatever held them."""

    columns: Sequence[Stored] | np.ndarray  # An array [width, rows] if one dtype holds them all.
    index: pd.Index  # What messages call each row.
    names: tuple[str, ...] | None = None
    text: tuple[str, ...] = ()  # The columns that are text, whatever they look like.
    is_part: bool = False  # Whether these are some rows of a table, which may all lack a value.
    typed_for: object = None  # The `Encoder.columns` whose `TypedColumn.values` these are.

    def __len__(self) -> int:
        return len(self.index)

    def take(self, mask: np.ndarray) -> Self:
        """The rows in a mask."""
        if mask.all():
            return self
        if isinstance(self.columns, np.ndarray):
            columns = self.columns.T[mask].T
        else:
            columns = [
                c[mask] if isinstance(c, np.ndarray) else c.filter(mask) for c in self.columns
            ]
        return dataclasses.replace(self, columns=columns, index=self.index[mask], is_part=True)


class TypedColumn(NamedTuple):
    """A column as an encoder reads it, before any scaling.

    Attributes:
        name: Its header in training.
        kind: "number", "date" or "text".
        levels: A text column's commonest levels.
        values: Numbers, days since 1970, or level codes, with NaN for gaps. The `levels` count
            from 1 and rarer ones follow. A level that training lacked is 0.
    """

    name: str
    kind: str
    levels: tuple[str, ...]
    values: np.ndarray


def as_frame(table: Any) -> Frame:
    """Takes any data frame, a 2-D array, records, one record, a row Series or a dict of columns."""
    if (named := as_named_frame(table)) is not None:
        return named
    array = as_array(table)
    if array.ndim != 2:
        raise InputError(f"Expected a table of shape [rows, columns], got {array.shape}.")
    limits.check_size("The table", 0, array.shape[1])
    columns = array.T if array.dtype.kind in "biuf" else [_stored(cells) for cells in array.T]
    return Frame(columns, pd.RangeIndex(len(array)))


def as_named_frame(table: Any) -> Frame | None:
    """Like `as_frame`, but gives `None` for an array, whose columns have no names."""
    if isinstance(table, Frame):
        return table
    if isinstance(table, np.ndarray):
        return _of_pandas(pd.DataFrame(table)) if table.dtype.names else None
    if isinstance(table, pd.DataFrame):
        return _of_pandas(table)
    if _is_record(table):
        is_column = [
            isinstance(cell, Iterable) and not np.isscalar(cell) for _, cell in table.items()
        ]
        return _of_columns(table) if is_column and all(is_column) else _of_records([table])
    if isinstance(table, list | tuple):
        return _of_records(table) if table and _is_record(table[0]) else None
    if isinstance(table, pa.Table | pa.RecordBatch):
        return Frame(pa.table(table).columns, pd.RangeIndex(len(table)), _names(table.column_names))
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError("The data frame is lazy. Collect its rows first, as with `.collect()`.")
    if not isinstance(frame, nw.DataFrame):
        return None
    columns = [
        _stored(np.fromiter(cells.to_list(), object, len(cells)))
        if cells.dtype in (nw.Object, nw.Int128, nw.UInt128)  # Arrow has no such types.
        else _chunked(cells.to_arrow())
        for cells in frame.iter_columns()
    ]
    return Frame(columns, pd.RangeIndex(len(frame)), _names(frame.columns))


def as_array(values: Any) -> np.ndarray:
    """An array in which masked cells are gaps, and a list keeps its numbers beside its text."""
    if hasattr(values, "toarray"):
        raise InputError("Sparse matrices are not supported. Convert with `.toarray()`.")
    if np.ma.is_masked(values):
        gap: Any = np.nan if values.dtype.kind in "biuf" else None
        return np.where(values.mask, gap, values.data)
    array = np.asarray(values)
    is_spelled = array.dtype.kind in "US" and not isinstance(values, np.ndarray)
    return np.asarray(values, object) if is_spelled else array


def plain_type(array: Any) -> Any:
    """Gives an Arrow array's values in one of the few types that typing knows.

    Every kind of string becomes `string`, and a dictionary is decoded. UUIDs are spelled out, and
    so are whole decimals that may be too long for float64, as databases store IDs.
    """
    stored = array.type
    if pa.types.is_dictionary(stored):
        # The values are made plain first, since Arrow cannot decode a dictionary of views.
        values = plain_type(pa.array([], stored.value_type)).type
        return array.cast(pa.dictionary(stored.index_type, values)).cast(values)
    if pa.types.is_decimal(stored) and stored.scale == 0 and stored.precision > _EXACT_DIGITS:
        return array.cast(pa.string())
    if stored == pa.uuid():
        return _chunked(pa.array([cell and str(cell) for cell in array.to_pylist()], pa.string()))
    if isinstance(stored, pa.BaseExtensionType) or stored not in _PLAIN:
        return array
    return array.cast(_PLAIN[stored])


def mark_text_columns(frame: pd.DataFrame, names: Iterable[str]) -> None:
    """Keeps these columns text when the frame, or a part of it, is typed again."""
    if names := list(names):
        frame.attrs[_TEXT_COLUMNS] = json.dumps(names)


def check_aligned(table: Any, **per_row: Any) -> None:
    """Refuses a pandas argument that has the table's index in another order."""
    for name, values in per_row.items():
        if isinstance(table, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame):
            ours, theirs = table.index, values.index
            if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
                raise InputError(
                    f"X and {name} have the same index in different orders. Give "
                    f"{name}.loc[X.index] to pair them by index, or {name}.to_numpy() to pair "
                    "them by position."
                )


def _is_record(value: Any) -> bool:
    # SciPy's dok matrices are dicts.
    return isinstance(value, Mapping | pd.Series) and not hasattr(value, "toarray")


def _of_pandas(frame: pd.DataFrame) -> Frame:
    names, dtypes = _names(frame.columns.tolist()), frame.dtypes.tolist()
    are_numbers = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    if are_numbers and len(set(dtypes)) == 1:
        return Frame(frame.to_numpy().T, frame.index, names)
    marked = set(json.loads(frame.attrs.get(_TEXT_COLUMNS, "[]")))
    # A marked column that has since been converted is what its dtype says.
    text = [n for n, dtype in zip(names, dtypes, strict=True) if n in marked and dtype.kind == "O"]
    # In a few rows, making a Series of each column would take longer than scoring them.
    few = enumerate(dtypes if len(frame) <= _FEW_ROWS else ())
    floats = [at for at, dtype in few if isinstance(dtype, np.dtypes.Float64DType)]
    columns = dict(zip(floats, frame.take(floats, axis=1).to_numpy().T, strict=True))
    others = [at for at in range(len(names)) if at not in columns]
    rest = frame.take(others, axis=1) if floats else frame
    columns |= {at: _stored(cells) for at, (_, cells) in zip(others, rest.items(), strict=True)}
    return Frame([columns[at] for at in range(len(names))], frame.index, names, tuple(text))


def _of_records(records: Sequence[Any]) -> Frame:
    """A key that only some records have is a gap in the others."""
    if not all(map(_is_record, records)):
        raise InputError("The list mixes records with other values. Give a dict for every row.")
    for series in (record for record in records if isinstance(record, pd.Series)):
        _names(series.index.tolist())
    rows = [dict(record.items()) for record in records]
    keys = list(dict.fromkeys(key for row in rows for key in row))
    names = _names(keys)
    cells = (np.fromiter((row.get(key) for row in rows), object, len(rows)) for key in keys)
    return Frame([_stored(column) for column in cells], pd.RangeIndex(len(rows)), names)


def _of_columns(columns: Any) -> Frame:
    try:
        frame = pd.DataFrame(dict(columns.items()))
    except (TypeError, ValueError) as error:
        raise InputError(f"The dict's values are not the columns of a table: {error}.") from None
    return _of_pandas(frame)


def _names(labels: Sequence[object]) -> tuple[str, ...]:
    limits.check_size("The table", 0, len(labels))
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        repeated = [name for name, times in Counter(names).items() if times > 1]
        raise InputError(f"Column names are repeated: {listing(repeated)}. Rename them.")
    return names


def _stored(cells: pd.Series | np.ndarray) -> Stored:
    dtype = cells.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = np.asarray(cells.array.codes)  # type: ignore[union-attr]
        indices, levels = pa.array(codes, mask=codes < 0), _levels(dtype.categories)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, levels, safe=False)])
    if isinstance(dtype, np.dtype | pd.SparseDtype) and dtype.kind in "biufc":
        return np.asarray(cells)
    if dtype.kind in "biufmM" or isinstance(dtype, pd.StringDtype | pd.ArrowDtype):
        return _arrow(cells)
    return _of_objects(np.asarray(cells, object))


def _levels(categories: pd.Index) -> pa.Array:
    if isinstance(categories.dtype, pd.StringDtype):  # One row need not spell thousands of levels.
        return _arrow(categories.array).combine_chunks().cast(pa.string())
    return pa.array(list(map(as_text, categories.tolist())), pa.string())


def _of_objects(cells: np.ndarray) -> Stored:
    """Arrow holds objects of one type. It would coerce a mixture, such as 5 into a date."""
    kind = pd.api.types.infer_dtype(cells, skipna=True)
    if kind == "date" and any(isinstance(cell, datetime.datetime) for cell in cells):
        return cells  # Arrow would cut the times off.
    try:
        return _arrow(cells) if kind in _ONE_TYPE else cells
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return cells  # Such as whole numbers past 64 bits, or an infinite decimal.


def _arrow(cells: Any) -> pa.ChunkedArray:
    return _chunked(pa.array(cells, from_pandas=True))


def _chunked(array: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
