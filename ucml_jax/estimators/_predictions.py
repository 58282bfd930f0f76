"""From a file of rows to a file of predictions."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax import data
from ucml_jax._errors import InputError
from ucml_jax._files import check_output
from ucml_jax._frames import as_frame
from ucml_jax._limits import check_size
from ucml_jax._messages import notes, percent, row_name
from ucml_jax._progress import progress
from ucml_jax._read_options import as_tuple
from ucml_jax._text import count, match_columns, quote
from ucml_jax.estimators import _explain
from ucml_jax.estimators._base import MethodClassifier
from ucml_jax.estimators._fitted import FittedModel
from ucml_jax.estimators._tables import empty_column_notices, reading_options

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
    by_name = fitted.encoder.by_name

    def predictions() -> Iterator[pd.DataFrame]:
        unseen: list[str] = []
        filled, empty_rows, first_empty = set[str](), 0, ""
        reading = reading_options(fitted, path, options, aside=keep)
        with progress("Scoring", "row", model.verbose) as bar:
            for table in data.read_chunks(path, keep=keep, **reading):
                frame, names, kept = table.frame, list(table.frame.columns), table.kept
                present = frame.notna()
                filled.update(frame.columns[present.any()])
                if (is_empty := ~present.any(axis=1)).any():
                    empty_rows += int(is_empty.sum())
                    first_empty = first_empty or row_name(frame, int(is_empty.argmax()))
                rows = as_frame(frame if by_name else frame.drop(columns=kept.columns))
                rows = rows if by_name else dataclasses.replace(rows, names=None)
                x = fitted.encode(rows, notices=unseen)
                result = _predicted(fitted, x, reasons, model.verbose).set_index(frame.index)
                totals.update(result["prediction"].value_counts().to_dict())
                notices.extend(table.notices)
                yield _joined(kept, result, ranked)
                bar.update(len(frame))
                if ranked:
                    check_size("The ranked list", totals.total(), kept.shape[1] + result.shape[1])
        if not by_name:
            notices.append("Training had no column names, so the columns are matched by position.")
        notices.extend(empty_column_notices(reading["kinds"], filled))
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
