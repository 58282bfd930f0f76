"""Loading a classification problem by name, from a file or from arrays."""

import dataclasses
import hashlib
import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._base.files import sha256_of
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import fold, listing, quote
from ucml_jax.data._datasets import arrays, named
from ucml_jax.data._datasets.dataset import Dataset
from ucml_jax.data._read.options import Options, as_tuple, parse_options
from ucml_jax.data._types.columns import ID_NOTICE
from ucml_jax.data._types.labelled import Labelled, split_table
from ucml_jax.data._types.roles import Roles
from ucml_jax.data._types.table import Table, data_files


def load(
    name_or_path: str | os.PathLike[str],
    *,
    target: str | None = None,
    positive: object = None,
    drop: Iterable[str] = (),
    groups: str | None = None,
    time: str | None = None,
    keep_duplicates_together: bool = False,
    drop_missing_time: bool = False,
    multiclass: bool = False,
    pattern_shape: tuple[int, int] | str | None = None,
    **options: Any,
) -> Dataset:
    """Loads one of `dataset_names()`, a file, or a folder of KEEL folds.

    >>> glass = load("glass5")
    >>> glass.features.shape, int(glass.y.sum())
    ((214, 9), 9)

    Those names win over a file that is called the same; write `./glass5` for the file. The other
    members of `DATASET_GROUPS`, and the other classes of its matrix patterns, load by name too,
    unless a file or folder has that name.

    Args:
        name_or_path: The data. An `.npz` file holds the arrays `x` and `y` of `from_arrays`, and
            may hold its `groups` and `time`.
        target: The label column. KEEL and ARFF files have a default.
        positive: The class to find, against all others. By default, the rarer of two.
        drop: As for `split_table`.
        groups: As for `split_table`.
        time: As for `split_table`.
        keep_duplicates_together: As for `split_table`.
        drop_missing_time: As for `split_table`.
        multiclass: Keep all classes if there are more than two and `positive` names none. By
            default, such data is refused.
        pattern_shape: (p, q) or `"PxQ"`, if the feature columns are the entries of a matrix, row by
            row, as `images.reshape(n, -1)` lists them.
        **options: How to read a file, as for `read_table`. Named sets need none.

    Returns:
        The features as they were read, and numbered labels.
    """
    roles = Roles(target, as_tuple(drop), groups, time, keep_duplicates_together, drop_missing_time)
    reading = parse_options(options)
    shape = None
    if name := named.known_name(name_or_path):
        if name in named.MULTICLASS and positive is None and not multiclass:
            raise InputError(
                f"{name} has more than two classes. Name one with --positive to find it against "
                "the rest, or choose a binary data set."
            )
        table, digest, shape, own_positive, own_roles = named.read_named(name)
        positive = own_positive if positive is None else positive
        if groups is None and time is None:
            roles = dataclasses.replace(roles, **own_roles)
        elif "time" in own_roles:  # That column only repeats a feature.
            roles = dataclasses.replace(roles, drop=(*roles.drop, own_roles["time"]))
        reading = Options()
    elif (path := Path(name_or_path)).suffix.lower() == ".npz":
        table, shape = arrays.array_table(str(path), **arrays.read_npz(path))
        name, digest = _identify(path)
        roles = _with_array_roles(roles, table)
        reading = Options()
    else:
        table = roles.read(path, reading)
        name, digest = _identify(path)
    defaults = vars(Options())
    choices = {k: v for k, v in vars(reading).items() if v != defaults[k]}
    origin = _Origin(name, table, digest, shape, choices)
    return _dataset(origin, roles, positive, multiclass, pattern_shape)


def from_arrays(
    x: ArrayLike,
    y: ArrayLike,
    *,
    name: str = "data",
    positive: object = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    keep_duplicates_together: bool = False,
    multiclass: bool = False,
    pattern_shape: tuple[int, int] | str | None = None,
) -> Dataset:
    """Makes a data set of arrays, as `load` does of an `.npz` file.

    >>> images = np.random.default_rng(0).random((40, 6, 5))
    >>> dataset = from_arrays(images, ["crack"] * 4 + ["sound"] * 36)
    >>> dataset.pattern_shape, dataset.positive, int(dataset.y.sum())
    ((6, 5), 'crack', 4)

    Args:
        x: Rows [n, dim], in which NaN is a gap, or matrix patterns [n, p, q].
        y: Labels [n], as numbers or text.
        name: What a study's results call it.
        positive: As for `load`.
        groups: Values [n], equal for rows that a split must keep together.
        time: Numbers or dates [n] that order the rows.
        keep_duplicates_together: As for `split_table`.
        multiclass: As for `load`.
        pattern_shape: As for `load`.

    Returns:
        A copy of the rows, and numbered labels.
    """
    table, shape = arrays.array_table(name, x, y, groups, time)
    roles = _with_array_roles(Roles(keep_duplicates_together=keep_duplicates_together), table)
    origin = _Origin(name, table, arrays.content_hash(table), shape, {})
    return _dataset(origin, roles, positive, multiclass, pattern_shape)


class _Origin(NamedTuple):
    """A table, the hash of its source, its patterns' own shape, and how it was read."""

    name: str
    table: Table
    digest: str
    shape: arrays.Shape | None
    choices: dict[str, Any]


def _with_array_roles(roles: Roles, table: Table) -> Roles:
    """The arrays `groups` and `time` take those roles, unless a column was named for them."""
    found = {role: getattr(roles, role) or role for role in table.unused}
    return dataclasses.replace(roles, **found)  # type: ignore[arg-type]


def _dataset(
    origin: _Origin, roles: Roles, positive: object, multiclass: bool, pattern_shape: object
) -> Dataset:
    rows = split_table(origin.table, **vars(roles))
    keeps_all = multiclass and positive is None and len(rows.classes) > 2
    classes = tuple(rows.classes) if keeps_all else ()
    # A benchmark's problem is to find the rarer class, whatever its file calls that.
    takes_rarest = classes or (positive is None and origin.table.target and len(rows.classes) == 2)
    label = list(rows.classes)[-1] if takes_rarest else rows.positive_class(positive)
    y = pd.Index(classes).get_indexer(rows.labels) if classes else rows.labels == label

    shape = _pattern_shape(origin, arrays.parse_shape(pattern_shape), rows.features.shape[1])
    features = arrays.column_major(origin.name, rows.features, shape) if shape else rows.features

    defaults = vars(Roles())
    choices = origin.choices | {k: v for k, v in vars(roles).items() if v != defaults[k]}
    choices |= {} if positive is None else {"positive": label}
    choices |= {} if shape in (None, origin.shape) else {"pattern_shape": shape}
    digest = origin.digest
    if choices:
        digest = _sha256(digest + json.dumps(choices, sort_keys=True))

    notices = [*rows.notices]
    if classes:
        notices.append(_sizes_notice(rows))
    else:
        notices += _class_notices(rows, label, positive is not None)
    if rows.id_columns and not shape:
        notices.append(Notice("column", f"{ID_NOTICE}: {listing(rows.id_columns)}."))
    return Dataset(
        name=origin.name,
        features=features.reset_index(drop=True),
        y=y.astype(np.int64),
        positive=label,
        sha256=digest,
        pattern_shape=shape,
        groups=rows.groups,
        time=rows.time,
        folds=rows.folds,
        notices=tuple(notices),
        classes=classes,
    )


def _pattern_shape(origin: _Origin, asked: arrays.Shape | None, width: int) -> arrays.Shape | None:
    """Patterns keep their own shape, unless some of their columns were set aside."""
    if origin.shape is None or math.prod(origin.shape) != width:
        return asked
    if asked not in (None, origin.shape):
        p, q = origin.shape
        raise InputError(f"{origin.name} holds patterns of {p}x{q}. Leave --pattern_shape out.")
    return origin.shape


def _identify(path: Path) -> tuple[str, str]:
    """Gives a file's or a folder's short name and hash."""
    if path.is_dir():
        digests = [sha256_of(file) for file in data_files(path)]
        return re.sub(r"(?<=.)-\d+-fold$", "", path.resolve().name), _sha256("".join(digests))
    return Path(path.name.removesuffix(".gz")).stem, sha256_of(path)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _sizes_notice(rows: Labelled) -> Notice:
    most, *_, fewest = (f"{quote(label)} ({size:,})" for label, size in rows.classes.items())
    return Notice(
        "reading",
        f"Telling {len(rows.classes)} classes apart, from {most} down to {fewest}. "
        "--positive finds one against the rest instead.",
    )


def _class_notices(rows: Labelled, label: str, was_named: bool) -> list[Notice]:
    others = [other for other in rows.classes if other != label]
    if len(others) > 1:
        text = f"Finding {quote(label)} against {listing(others)} together."
    elif was_named:
        return []
    elif rows.classes[label] == rows.classes[others[0]]:
        text = f"The classes are equal in size. Finding {quote(label)}; --positive changes that."
    elif fold(others[0]) == "positive":
        text = f"The class called 'positive' is the larger, so {quote(label)} is the one to find."
    else:
        return []
    return [Notice("reading", text)]
