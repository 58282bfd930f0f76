"""Dividing a table into features, labels, groups and time."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.files import Paths, as_paths
from ucml_jax._base.labels import default_positive
from ucml_jax._base.notices import Notice, row_name
from ucml_jax._base.text import as_text, count, fold, label_key, listing, quote
from ucml_jax.data._read.levels import MISSING_TEXT, tally
from ucml_jax.data._read.options import as_tuple
from ucml_jax.data._types.cells import is_id_name
from ucml_jax.data._types.columns import is_id_column
from ucml_jax.data._types.roles import Roles, parse_arguments
from ucml_jax.data._types.stack import read_stacked
from ucml_jax.data._types.table import Table
from ucml_jax.data._types.times import to_days


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Labelled:
    """The rows of a table that have a label, with any number of classes.

    Attributes:
        features: The remaining columns. The index is still each row's line in the file.
        target: The header of the label column.
        labels: Each row's label, as text in the commonest of its spellings.
        classes: The number of rows of each label, from commonest to rarest.
        groups: A code for each row. Rows that share one belong on one side of a split.
        time: A number for each row, by which rows sort from earliest to latest.
        folds: For KEEL's supplied folds, the fold in which each row is a test row.
        id_columns: The features that look like IDs, which an `Encoder` leaves out.
        duplicates: How many rows repeat the features of an earlier one, ID-like columns aside.
        description: How the file was read.
        day_first: As in `Table`.
        notices: What the user should know, as sentences, the reader's among them.
        decimal: As in `Table`.
        is_dated: Whether `time` counts days since 1970, and not some unit of the file's own.
    """

    features: pd.DataFrame
    target: str
    labels: np.ndarray
    classes: dict[str, int]
    groups: np.ndarray | None
    time: np.ndarray | None
    folds: np.ndarray | None
    id_columns: tuple[str, ...]
    duplicates: int
    description: str
    day_first: dict[str, bool]
    notices: tuple[Notice, ...]
    decimal: str | None = None
    is_dated: bool = False

    def positive_class(self, named: object = None) -> str:
        """Finds the positive class.

        Args:
            named: Its label in any spelling. By default it is the rarer of exactly two, or of two
                of similar size the one that is spelled 1, true, yes or positive.

        Returns:
            The label.
        """
        column = f"Column {quote(self.target)}"
        summary = ", ".join(
            f"{quote(label)} ({rows:,})" for label, rows in list(self.classes.items())[-12:]
        )
        summary = f"..., {summary}" if len(self.classes) > 12 else summary
        if len(self.classes) == 1:
            raise InputError(f"{column} has only one class, {summary}. Two are needed.")
        if named is None and len(self.classes) > 2:
            raise InputError(
                f"{column} has {len(self.classes)} classes: {summary}. Name one with "
                "--positive to find it against the rest, or correct any that are misspelt."
            )
        if named is None:
            labels = list(self.classes)
            return labels[default_positive(labels, list(self.classes.values()))[0]]
        for label in self.classes:
            if label_key(label) == label_key(as_text(named)):
                return label
        raise InputError(f"{column} has no class {quote(named)}. Give --positive from {summary}.")


def read_labelled(path: Paths, **arguments: Any) -> Labelled:
    """Reads a file and divides it into features and labels.

    Args:
        path: The file, or a list of files with the same columns, whose rows then follow each other.
        **arguments: The keywords of `split_table` and of `read_table`. Labels, groups and dropped
            columns are read as text, to which `missing` does not apply.

    Returns:
        The labelled rows.
    """
    roles, options = parse_arguments(arguments)
    return split_table(read_stacked(as_paths(path), roles, options), **vars(roles))


def split_table(
    table: Table,
    *,
    target: str | None = None,
    drop: Iterable[str] = (),
    groups: str | None = None,
    time: str | None = None,
    keep_duplicates_together: bool = False,
    drop_missing_time: bool = False,
) -> Labelled:
    """Sets a table's label, group and time columns apart. Rows without a label are left out.

    Args:
        table: What `read_table` gave.
        target: The label column. KEEL and ARFF files have a default.
        drop: Columns that are not to be features.
        groups: A column whose equal values mark rows that a split must keep together.
        time: A column of numbers or dates that orders the rows.
        keep_duplicates_together: Whether rows with equal features also share a group.
        drop_missing_time: Whether rows without a time are left out, instead of refused.

    Returns:
        The labelled rows.
    """
    names = list(table.frame.columns)
    roles = Roles(target, as_tuple(drop), groups, time, drop_missing_time=drop_missing_time)
    roles = roles.resolve(table)
    target, groups, time, aside = roles.target, roles.groups, roles.time, set(roles.by_column)
    if not target:
        raise InputError(f"Name the label column with --target, one of {listing(names, 40)}.")
    if aside.issuperset(names):
        raise InputError(f"{table.name} has no column left to learn from. Keep at least one.")

    notices = list(table.notices)
    if time and drop_missing_time:
        table = _with_times(table, time, notices)
    labels, classes = _labels(table.frame[target], notices)
    labelled = labels != ""
    frame = table.frame if labelled.all() else table.frame[labelled]
    features = frame[[name for name in names if name not in aside]]
    id_columns = find_id_columns(features)
    copies = duplicate_codes(features, id_columns)
    duplicates = len(copies) - int(copies.max()) - 1
    codes = _group_codes(frame[groups]) if groups else None
    if keep_duplicates_together:
        codes = copies if codes is None else _join_groups(codes, copies)
    elif duplicates >= len(copies) / 100:
        text = f"{duplicates:,} of {len(copies):,} rows repeat the features of another."
        notices.append(Notice("validation", text))
    notices += _counter_notices(features)
    return Labelled(
        features=features,
        target=target,
        labels=labels[labelled],
        classes=classes,
        groups=codes,
        time=_times(frame[time]) if time else None,
        folds=None if table.folds is None else table.folds[labelled],
        id_columns=id_columns,
        duplicates=duplicates,
        description=table.description,
        day_first=table.day_first,
        notices=tuple(notices),
        decimal=table.decimal,
        is_dated=bool(time) and not _holds_numbers(frame[time]),
    )


def find_id_columns(features: pd.DataFrame) -> tuple[str, ...]:
    """Names the columns that an encoder fitted on all rows would leave out."""
    return tuple(name for name, cells in features.items() if is_id_column(name, cells))


def duplicate_codes(features: pd.DataFrame, ignored: tuple[str, ...]) -> np.ndarray:
    """Numbers the distinct rows from 0, going by the columns that are not ignored."""
    if len(ignored) == features.shape[1]:
        return np.arange(len(features))
    hashes = pd.util.hash_pandas_object(features.drop(columns=list(ignored)), index=False)
    return pd.factorize(hashes)[0]


def _with_times(table: Table, time: str, notices: list[Notice]) -> Table:
    timed = table.frame[time].notna().to_numpy()
    if timed.all():
        return table
    if not timed.any():
        raise InputError(
            f"Column {quote(time)} is empty. Give --time a column of dates or numbers."
        )
    first = row_name(table.frame, int(timed.argmin()))
    text = f"Left out {count((~timed).sum(), 'row')} without a time (the first is {first})."
    notices.append(Notice("reading", text))
    folds = None if table.folds is None else table.folds[timed]
    return dataclasses.replace(table, frame=table.frame[timed], folds=folds)


def _labels(cells: pd.Series, notices: list[Notice]) -> tuple[np.ndarray, dict[str, int]]:
    """Gives each row's label, "" where it has none, and the size of each class."""
    if isinstance(cells.dtype, pd.CategoricalDtype):  # Its header settles the classes.
        codes, sizes = tally(cells, str)
    else:
        codes, sizes = tally(
            cells, lambda text: "" if text.lower() in MISSING_TEXT else label_key(text)
        )
    labels = np.array(list(sizes), dtype=object)[codes]
    gaps = sizes.pop("", 0)
    if not sizes:
        raise InputError(f"Column {quote(cells.name)} is empty. Give --target a column of labels.")
    if len(sizes) > limits.MAX_CLASSES:
        raise InputError(
            f"Column {quote(cells.name)} has {len(sizes):,} different values, and the limit on "
            f"classes is {limits.MAX_CLASSES}. Give --target a column of class labels."
        )
    if gaps:
        first = row_name(cells, int((labels == "").argmax()))
        text = f"Left out {count(gaps, 'row')} without a label (the first is {first})."
        notices.append(Notice("reading", text))
    order = sorted(sizes, key=lambda label: (-sizes[label], fold(label)))
    return labels, {label: sizes[label] for label in order}


def _group_codes(cells: pd.Series) -> np.ndarray:
    _refuse_gaps(cells, "--groups", "delete those rows")
    return pd.factorize(tally(cells)[0])[0]


def _join_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Gives the finest groups that keep together the rows that share either code."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and seldom needed.

    second = second + first.max() + 1
    links = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][first].astype(np.intp)


def _times(cells: pd.Series) -> np.ndarray:
    _refuse_gaps(cells, "--time", "give --drop_missing_time to leave those rows out")
    if _holds_numbers(cells):
        return cells.astype(object).to_numpy(np.float64)
    return to_days(str(cells.name), cells)


def _holds_numbers(cells: pd.Series) -> bool:
    kind = cells.dtype.kind
    return kind == "f" or (kind != "M" and bool(cells.astype(str).str.isdecimal().all()))


def _refuse_gaps(cells: pd.Series, flag: str, remedy: str) -> None:
    if (gaps := cells.isna()).any():
        first = row_name(cells, int(gaps.argmax()))
        raise InputError(
            f"The {flag} column {quote(cells.name)} is empty in {first}, and has "
            f"{count(gaps.sum(), 'gap')} in all. Fill them, or {remedy}."
        )


def _counter_notices(features: pd.DataFrame) -> list[Notice]:
    """A row number under another name gives the label away in a file sorted by class."""
    return [
        Notice(
            "column",
            f"Column {quote(name)} counts the rows. Unless it is a measurement, --drop it.",
        )
        for name, cells in features.select_dtypes("float64").items()
        if len(cells) >= 20 and not is_id_name(name) and (np.diff(cells.to_numpy()) == 1).all()
    ]
