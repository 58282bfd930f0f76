"""From a file to a fitted model, and from a file to a file of predictions."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit

from ucml_jax import data
from ucml_jax._errors import InputError
from ucml_jax._files import check_output
from ucml_jax._limits import check_size
from ucml_jax._messages import collecting_warnings, notes, percent, row_name
from ucml_jax._progress import progress
from ucml_jax._read_options import as_tuple, parse_options
from ucml_jax._text import count, listing, locate, match_columns, quote
from ucml_jax.estimators import _explain
from ucml_jax.estimators._base import MethodClassifier
from ucml_jax.estimators._fitted import FittedModel, Origin

Model = TypeVar("Model", bound=MethodClassifier)

MAX_REASONS = 20
_MOST_WARNINGS = 5
_NOT_CSV = (".xlsx", ".xls", ".parquet", ".tsv", ".json", ".gz", ".zip")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Predictions:
    """What `predict_file` wrote. As text, it is what `ucml predict` prints.

    Attributes:
        path: The CSV file.
        rows: How many rows it has.
        counts: The rows predicted as the positive class, or as each of more than two classes.
        notices: How the table was read, and what the model had not seen in it.
    """

    path: Path
    rows: int
    counts: dict[Any, int]
    notices: list[str]

    def __str__(self) -> str:
        shares = ", ".join(
            f"{rows:,} {quote(label)} ({percent(rows / self.rows)})"
            for label, rows in self.counts.items()
        )
        wrote = f"Wrote {count(self.rows, 'row')} to {self.path}. Predicted: {shares}."
        return "\n".join(filter(None, [wrote, notes(self.notices)]))


def fit_file(
    model: Model, path: str | os.PathLike[str], *, positive: object = None, **options: Any
) -> Model:
    """Fits an estimator on a labelled table, as `ucml fit` does.

    Args:
        model: The estimator.
        path: The table. If it brings folds, as a KEEL folder does, they take the place of `cv`.
        positive: The class to find, against all others. By default it is the rarer of two, and
            with more classes each is fitted against the rest.
        **options: Those of `data.read_labelled`, such as `target`, `drop`, `groups` and `time`.

    Returns:
        The estimator.
    """
    rows = data.read_labelled(path, **options)
    positive = model.pos_label if positive is None else positive
    labels, notices, others = rows.labels, list(rows.notices), []
    params: dict[str, Any] = {}
    if positive is None and len(rows.classes) > 2:
        notices.append("To find one class against all the others, name it with --positive.")
    else:
        params["pos_label"] = label = rows.positive_class(positive)
        if len(rows.classes) > 2:
            others = [other for other in rows.classes if other != label]
            labels = np.where(labels == label, label, f"not {label}")
            notices.append(f"Finding {quote(label)} against {listing(others)} together.")
    if rows.folds is not None and rows.groups is None and rows.time is None:
        params["cv"] = PredefinedSplit(rows.folds)
    own = {name: getattr(model, name) for name in params}
    try:
        model.set_params(**params).fit(rows.features, labels, groups=rows.groups, time=rows.time)
    finally:
        model.set_params(**own)  # This file's label and folds would not suit the next.
    spelling = ("missing", "thousands", "decimal", "date_format")
    reading = parse_options({name: options.get(name) for name in spelling})
    spelled = {name: getattr(reading, name) for name in spelling}
    origin = Origin(rows.target, tuple(others), day_first=rows.day_first, **spelled)
    joined = *notices, *model.fitted_._fit_notices
    return model._adopt(dataclasses.replace(model.fitted_, _origin=origin, _fit_notices=joined))


def predict_file(
    model: MethodClassifier,
    path: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    keep: Iterable[str] = (),
    reasons: int = 0,
    ranked: bool = False,
    **options: Any,
) -> Predictions:
    """Writes a CSV row for each row of a table of any length.

    The columns are those kept, `prediction`, and `probability` of the positive class. With more
    than two classes that is the predicted class's, and `probability_LABEL` follows for each.

    Args:
        model: A fitted estimator.
        path: The table. It is read with training's column types and spellings of gaps, numbers
            and dates, unless `options` say otherwise.
        output: The CSV file.
        keep: Columns to copy as they are written, such as an ID.
        reasons: For each flagged row, name up to this many columns that raise its probability most.
        ranked: Put the most probable rows first, each with its `line` in the table. This holds all
            the predictions in memory.
        **options: Those of `data.read_table`.

    Returns:
        The counts and notices.
    """
    fitted = model._checked()
    check_output("output", output, path)
    if not 0 <= reasons <= MAX_REASONS:
        raise InputError(f"--reasons must be from 0 to {MAX_REASONS}, not {reasons}.")
    if Path(output).suffix.lower() in _NOT_CSV:
        raise InputError(f"Predictions are written as CSV, so {output} would mislead. Use .csv.")
    if ranked and model.pos_label_ is None:
        raise InputError("--ranked needs one positive class. Fit the model with --positive.")
    keep, notices, totals = as_tuple(keep), list[str](), Counter[Any]()

    def predictions() -> Iterator[pd.DataFrame]:
        unseen: list[str] = []
        filled, empty_rows, first_empty = set[str](), 0, ""
        reading = _reading_options(fitted, path, options, aside=keep)
        with progress("Scoring", "row", model.verbose) as bar:
            for table in data.read_chunks(path, keep=keep, **reading):
                frame, names, kept = table.frame, list(table.frame.columns), table.kept
                present = frame.notna()
                filled.update(frame.columns[present.any()])
                if (is_empty := ~present.any(axis=1)).any():
                    empty_rows += int(is_empty.sum())
                    first_empty = first_empty or row_name(frame, int(is_empty.argmax()))
                with collecting_warnings(data.UnseenLevelWarning, unseen):
                    x = fitted.encode(
                        frame if fitted.encoder.by_name else frame.drop(columns=kept.columns)
                    )
                result = _predicted(fitted, x, reasons, model.verbose).set_index(frame.index)
                totals.update(result["prediction"].value_counts().to_dict())
                notices.extend(table.notices)
                yield _joined(kept, result, ranked)
                bar.update(len(frame))
                if ranked:
                    check_size("The ranked list", totals.total(), kept.shape[1] + result.shape[1])
        notices.extend(_empty_column_notices(reading["kinds"], filled))
        if empty_rows:
            notices.append(
                f"Scored {count(empty_rows, 'row')} without any value (the first is {first_empty})."
            )
        notices.extend(unseen[:_MOST_WARNINGS])
        if later := unseen[_MOST_WARNINGS:]:
            notices.append(
                f"There are unseen levels in {count(len(later), 'more part')} of the file."
            )
        known = [column.name for column in fitted.encoder.columns if column.kind == "unused"]
        if not keep and (ids := [names[i] for i in match_columns(known, names) if i >= 0]):
            notices.append(f"To copy an ID column such as {quote(ids[0])}, name it with --keep.")

    chunks: Iterable[pd.DataFrame] = predictions()
    if ranked:
        chunks = [pd.concat(chunks).sort_values("probability", ascending=False, kind="stable")]
    data.write_csv(chunks, output)
    found = model.classes_ if model.pos_label_ is None else np.array([model.pos_label_])
    counts = {label: totals[label] for label in found.tolist()}
    return Predictions(path=Path(output), rows=totals.total(), counts=counts, notices=notices)


def read_test_file(
    model: MethodClassifier,
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    **options: Any,
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """Reads a labelled table as the model's training table was read.

    Args:
        model: A fitted estimator.
        path: The table.
        target: The column of labels; by default that of training.
        **options: Those of `data.read_table`, which replace training's.

    Returns:
        The features, the labels spelled as the model's classes are, and notices.
    """
    origin = model._checked()._origin
    target = target or origin.target
    reading = _reading_options(model.fitted_, path, options, aside=[target] if target else [])
    rows = data.read_labelled(path, target=target, **reading)
    labels = rows.spelled_as([*model.classes_.tolist(), *origin.other_labels])
    if origin.other_labels:
        negative = model.classes_[model.classes_ != model.pos_label_].item()
        labels[pd.Series(labels).isin(origin.other_labels).to_numpy()] = negative
    # Advice on flags that only `ucml fit` has would mislead here.
    notices = [n for n in rows.notices if "--drop" not in n and "--keep_duplicates" not in n]
    filled = rows.features.columns[rows.features.count() > 0]
    return rows.features, labels, notices + _empty_column_notices(reading["kinds"], filled)


def _reading_options(
    fitted: FittedModel, path: str | os.PathLike[str], given: dict[str, Any], aside: Iterable[str]
) -> dict[str, Any]:
    """Adds training's column types, and its spellings of gaps, numbers and dates.

    A model without column names takes the table's columns in order, but for those set `aside`.
    """
    origin, asked = fitted._origin, parse_options(given)
    options = given | {
        "missing": (*origin.missing, *asked.missing),
        "date_format": asked.date_format or origin.date_format,
        "day_first": asked.day_first or origin.day_first,
    }
    # A mark that is now given the other role loses its old one.
    if not asked.thousands and origin.thousands != asked.decimal:
        options["thousands"] = origin.thousands
    if not asked.decimal:
        options["decimal"] = origin.decimal
    if fitted.encoder.by_name:
        return options | {"kinds": fitted.encoder.kinds}
    head = next(data.read_chunks(path, kinds={}, **options))
    headers, columns = list(head.frame.columns), fitted.encoder.columns
    taken = locate(aside, headers)
    names = [name for position, name in enumerate(headers) if position not in taken]
    if len(names) > len(columns) and head.target in names:
        names.remove(head.target)
    # Any other number of columns is refused by the encoder.
    pairs = zip(names, columns, strict=True) if len(names) == len(columns) else ()
    return options | {"kinds": {name: column.kind for name, column in pairs if column.is_needed}}


def _empty_column_notices(needed: Iterable[str], filled: Iterable[str]) -> list[str]:
    """Names the columns that the model needs and that are not among those holding a value."""
    needed = list(needed)
    found = zip(needed, match_columns(needed, list(filled)), strict=True)
    empty = [name for name, position in found if position < 0]
    return [f"Used by the model, but empty in every row: {listing(empty)}."] if empty else []


def _predicted(fitted: FittedModel, x: np.ndarray, reasons: int, verbose: bool) -> pd.DataFrame:
    (codes, probabilities), index = fitted.classify(x), fitted.positive_index
    columns = {"prediction": fitted.classes[codes]}
    if index is None:
        flagged = codes != fitted.class_sizes.argmax()
        columns["probability"] = probabilities[np.arange(len(x)), codes]
        for label, column in zip(fitted.classes, probabilities.T, strict=True):
            columns[f"probability_{label}"] = column
    else:
        flagged, columns["probability"] = codes == index, probabilities[:, index]
    names = np.full((len(x), reasons), None)
    if reasons and flagged.any():
        falls = _explain.contributions(fitted, x[flagged], verbose)
        names[flagged] = _explain.main_reasons(falls, reasons)
    return pd.DataFrame(columns | {f"reason_{i + 1}": column for i, column in enumerate(names.T)})


def _joined(kept: pd.DataFrame, result: pd.DataFrame, with_line: bool) -> pd.DataFrame:
    if with_line:
        result.insert(0, "line", result.index)
    if clashes := [name for name in kept.columns if name in result.columns]:
        raise InputError(f"--keep {quote(clashes[0])} has the name of an output column. Rename it.")
    return pd.concat([kept, result], axis=1)
