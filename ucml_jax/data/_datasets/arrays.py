"""Arrays and `.npz` files as tables, and the columns of a table as matrix patterns."""

import hashlib
import math
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import row_name
from ucml_jax._base.text import listing, quote
from ucml_jax.data._read.source import damage_reported
from ucml_jax.data._types.table import Table

Shape = tuple[int, int]

_MEMBERS = ("x", "y", "groups", "time")


def array_table(
    name: str, x: Any, y: Any, groups: Any = None, time: Any = None
) -> tuple[Table, Shape | None]:
    """A table with the columns of `x`, a pattern's row by row, and then `y`, `groups` and `time`.

    The shape is that of the patterns, or `None` for rows [n, dim].
    """
    rows = _numbers(name, x)
    if rows.ndim == 3:
        shape = rows.shape[1], rows.shape[2]
        names = [f"pixel_{i}_{j}" for i, j in np.ndindex(shape)]
    else:
        shape = None
        names = [f"x{j}" for j in range(rows.shape[1])]
    given = {"y": y, "groups": groups, "time": time}
    columns = {
        role: _column(name, role, values, len(rows))
        for role, values in given.items()
        if role == "y" or values is not None
    }
    frame = pd.DataFrame(rows.reshape(len(rows), -1), columns=names).assign(**columns)
    table = Table(name=name, frame=frame, description="arrays", target="y", unused=(*columns,)[1:])
    return table, shape


def content_hash(table: Table) -> str:
    """A hash of a table's values and of its columns' names, which give any pattern's shape."""
    rows = pd.util.hash_pandas_object(table.frame, index=False).to_numpy()
    return hashlib.sha256(rows.tobytes() + " ".join(table.frame.columns).encode()).hexdigest()


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """The arrays `x` and `y` of a file, and any `groups` and `time`. Nothing is unpickled."""
    if not path.is_file():
        raise InputError(f"{path} does not exist, or is not a file.")
    limits.check_bytes(path, path.stat().st_size)
    with damage_reported(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        found = [member.removesuffix(".npy") for member in archive.namelist()]
        if not {"x", "y"} <= set(found):
            raise InputError(
                f"{path} needs arrays called x and y, but holds {listing(found) or 'none'}. "
                "Write it with np.savez(path, x=patterns, y=labels)."
            )
        return {name: _read_member(path, archive, name) for name in _MEMBERS if name in found}


def parse_shape(shape: Any) -> Shape | None:
    """Takes (p, q), or text such as `28x28`."""
    if shape is None:
        return None
    sides = shape
    if isinstance(shape, str):
        match = re.fullmatch(r"\W*(\d{1,9})\s*[x×,]\s*(\d{1,9})\W*", shape.replace("-", "_"))
        sides = [int(side) for side in match.groups()] if match else []
    is_pair = isinstance(sides, tuple | list) and len(sides) == 2
    if not is_pair or not all(isinstance(side, int | np.integer) and side > 0 for side in sides):
        raise InputError(
            f"--pattern_shape must be a pattern's rows and columns, such as 28x28, not {shape!r}."
        )
    return int(sides[0]), int(sides[1])


def check_patterns(name: str, features: pd.DataFrame, shape: Shape) -> None:
    """Refuses columns that do not fill matrices of this shape with finite numbers."""
    p, q = shape
    if p * q != features.shape[1]:
        raise InputError(
            f"Patterns of {p}x{q} need {p * q:,} columns, but {name} has {features.shape[1]:,} "
            "beside its labels. Correct --pattern_shape, or --drop the columns that are no pixels."
        )
    for column, dtype in features.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(
                f"{name}: patterns hold numbers, but column {quote(column)} does not. --drop it."
            )
    finite = np.isfinite(features.to_numpy(np.float64))
    if not finite.all():
        row, place = np.argwhere(~finite)[0]
        raise InputError(
            f"{name}: patterns need finite numbers, but {quote(features.columns[place])} is "
            f"missing or infinite in {row_name(features, row)}. Fill such "
            "values, or leave those patterns out."
        )


def column_major(name: str, features: pd.DataFrame, shape: Shape) -> pd.DataFrame:
    """Reorders columns that list a pattern row by row, so that they list it column by column."""
    check_patterns(name, features, shape)
    return features.iloc[:, np.arange(features.shape[1]).reshape(shape).ravel(order="F")]


def _numbers(name: str, x: Any) -> np.ndarray:
    if hasattr(x, "toarray"):
        raise InputError(f"{name}: x is sparse. Convert it with `.toarray()`.")
    try:
        rows = np.asanyarray(x)
    except ValueError:
        raise InputError(f"{name}: the rows of x differ in shape. Pad or crop them.") from None
    _check_shape(name, rows.shape)
    if rows.dtype.kind not in "biuf":
        raise InputError(
            f"{name}: x must hold real numbers, not {rows.dtype}. Give a table with text or dates "
            "to data.load, as a CSV or Parquet file."
        )
    return np.ma.filled(rows.astype(np.float64), np.nan)


def _check_shape(name: object, shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3) or min(shape) < 1:
        hint = " Average the colour channels, or set them side by side." * (len(shape) == 4)
        raise InputError(
            f"{name}: x has shape {shape}. Give rows [n, dim] or patterns [n, p, q].{hint}"
        )
    limits.check_size(name, shape[0], math.prod(shape[1:]))


def _column(name: str, role: str, values: Any, length: int) -> pd.Series:
    array = np.asarray(values)
    if array.shape not in ((length,), (length, 1)) or array.dtype.kind not in "biufMOSU":
        raise InputError(
            f"{name}: {role} must have a number or a word for each of the {length:,} rows of x, "
            f"but has shape {array.shape} and type {array.dtype}."
        )
    if array.dtype.kind == "S":
        array = np.char.decode(array, errors="replace")
    if role == "time" and array.dtype.kind in "iuf":
        return pd.Series(array.ravel(), dtype=np.float64)
    if array.dtype.kind == "f":
        array = array.astype(np.float64)
    column = pd.Series(array.ravel())
    return column if array.dtype.kind in "fM" else column.astype("string")


def _read_member(path: Path, archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Checks an array's header against the limits before any memory is taken for it."""
    with archive.open(f"{name}.npy") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        if dtype.hasobject:
            raise InputError(
                f"{path}: {name} holds Python objects, and unpickling them could run code. Save "
                f"it as numbers or text, as with {name}.astype(float) or {name}.astype(str)."
            )
        if name == "x":
            _check_shape(path, shape)
        else:
            limits.check_size(path, math.prod(shape), 1)
        limits.check_bytes(path, math.prod(shape) * dtype.itemsize)
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
