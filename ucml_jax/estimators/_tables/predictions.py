"""From a file of rows to a file of predictions."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator

from ucml_jax import data
from ucml_jax._base.errors import InputError
from ucml_jax._base.files import check_output
from ucml_jax._base.limits import check_size
from ucml_jax._base.notices import Notice, notes, percent
from ucml_jax._base.progress import progress
from ucml_jax._base.text import count, find_column, quote
from ucml_jax._core.method import is_count
from ucml_jax.data._encode.encoder import check_filled
from ucml_jax.data._read.frames import Frame, TypedColumn
from ucml_jax.data._read.options import as_tuple, parse_options
from ucml_jax.data._read.rejects import Rejects
from ucml_jax.data._types.table import read_frames, to_pandas
from ucml_jax.data._write import csv_writer
from ucml_jax.estimators._model import explain
from ucml_jax.estimators._model.amounts import amounts_of
from ucml_jax.estimators._model.drift import BROKEN_SHARE, Monitor, drift_notices
from ucml_jax.estimators._model.fitted import FittedModel, fitted_of
from ucml_jax.estimators._model.rules import parse_rule
from ucml_jax.estimators._tables.files import empty_column_notices, reading_options
from ucml_jax.estimators._tables.recipe import present

MAX_REASONS = 20
_MOST_WARNINGS = 5
_CHANCE = 0.025  # One tail of a 95% interval, by which `evaluate` judges a budget too.
_NOT_CSV = (".xlsx", ".xls", ".parquet", ".tsv", ".json", ".gz", ".zip")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Predictions:
    """What `predict_file` wrote. As text, it is what `ucml predict` prints.

    Attributes:
        path: The CSV file.
        rows: How many rows it has.
        counts: The table's rows predicted as the positive class, or as each of more than two.
        notices: How the table was read, what the model had not seen in it, and what has drifted.
        scored: How many rows the table has, if only the `top` ones were written.
        rejected: How many rows could not be read, and were set aside.
    """

    path: Path
    rows: int
    counts: dict[Any, int]
    notices: list[str]
    scored: int | None = None
    rejected: int = 0

    def __str__(self) -> str:
        shares = ", ".join(
            f"{rows:,} {quote(label)} ({percent(rows / (self.scored or self.rows))})"
            for label, rows in self.counts.items()
        )
        rows = f"the top {self.rows:,} of " * bool(self.scored) + count(
            self.scored or self.rows, "row"
        )
        wrote = f"Wrote {rows} to {self.path}. Predicted: {shares}."
        return "\n".join(filter(None, [wrote, notes(self.notices)]))


def predict_file(
    model: BaseEstimator,
    path: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    keep: Iterable[str] = (),
    reasons: int = 0,
    ranked: bool = False,
    top: int | None = None,
    amount: str | None = None,
    rejects: str | os.PathLike[str] | None = None,
    check: Callable[[Predictions], object] | None = None,
    **options: Any,
) -> Predictions:
    """Writes a CSV row for each row of a table of any length.

    The columns are those kept, `prediction`, and `probability` of the positive class. With more
    than two classes that is the predicted class's, and `probability_LABEL` follows for each.

    Args:
        model: A fitted estimator.
        path: The table. It is read with training's column types and spellings of gaps, numbers
            and dates, unless `options` say otherwise.
        output: The CSV file. Only an earlier file of predictions is replaced.
        keep: Columns to copy as they are written, such as an ID.
        reasons: For each flagged row, or each of the `top` ones, give up to this many columns that
            raise its probability most, with their values and their effects on the log-odds.
        ranked: Put the most probable rows first, each with its `line` in the table. This holds all
            the predictions in memory.
        top: Write only so many of the first rows of that ranking, and hold no others in memory.
        amount: A column that says what a miss of each row costs; by default the model's, if any.
            It adds `expected_loss`, which is probability times amount, and ranks by that.
        rejects: A CSV file for the rows that cannot be read, each with its line and its cause. The
            others are then scored, each with its `line`. By default such a row is an error.
        check: Is given the result before any file is written. If it raises an error, none is.
        **options: Those of `data.read_table`.

    Returns:
        The counts and notices.
    """
    fitted = fitted_of(model)
    check_output("output", output, path, kind="predictions")
    if not 0 <= reasons <= MAX_REASONS:
        raise InputError(f"--reasons must be from 0 to {MAX_REASONS}, not {reasons}.")
    for file in map(Path, filter(None, [output, rejects])):
        if file.suffix.lower() in _NOT_CSV:
            raise InputError(f"Rows are written as CSV, so {file} would mislead. Use .csv.")
    if rejects:
        check_output("--rejects", rejects, path, kind="rejects")
        if Path(rejects).resolve() == Path(output).resolve():
            raise InputError("--rejects and --output are one file. Give two names.")
    if top is not None and not is_count(top):
        raise InputError(f"--top must be a whole number from 1, not {top}.")
    for flag, value in {"top": top, "ranked": ranked, "amount": amount}.items():
        if value and model.pos_label_ is None:
            raise InputError(f"--{flag} needs one positive class. Fit the model with --positive.")
    if amount and not fitted.encoder.by_name:
        raise InputError("--amount needs a model that was fitted with column names.")
    unreadable = Rejects()
    reader = _Reader(fitted, as_tuple(keep), amount or fitted.amount, reasons > 0)
    chunks = reader.chunks(path, options, unreadable if rejects else None, model.verbose)
    if top:
        chunks = iter([_best(chunks, top, reader.merit)])
    has_lines = bool(top or ranked or rejects)
    outputs: Iterable[pd.DataFrame] = (
        _output(fitted, chunk, reasons, bool(top), has_lines, model.verbose) for chunk in chunks
    )
    if ranked and not top:
        outputs = [_ranked(outputs, reader.merit)]
    with csv_writer(output) as write:
        for chunk in outputs:
            write(chunk)
        found = model.classes_ if model.pos_label_ is None else np.array([model.pos_label_])
        total = reader.totals.total()
        predictions = Predictions(
            path=Path(output),
            rows=min(total, top or total),
            counts={label: reader.totals[label] for label in found.tolist()},
            notices=[*_rejected(len(unreadable.rows), total, rejects), *reader.notices],
            scored=total if top and top < total else None,
            rejected=len(unreadable.rows),
        )
        if check is not None:
            check(predictions)
        if rejects:  # First, so that there are never predictions without it.
            data.write_csv(unreadable.table(), rejects)
    return predictions


def _rejected(rows: int, scored: int, file: object) -> Iterator[Notice]:
    if rows:
        yield Notice("reading", f"Set aside {count(rows, 'unreadable row')} for {file}.")
    if rows > 1 and (share := rows / (rows + scored)) >= BROKEN_SHARE:
        yield Notice("broken_feed", f"Broken feed: {percent(share)} of the rows cannot be read.")


class _Scored(NamedTuple):
    """Rows with their predictions. The last two fields are for reasons, and else have no column."""

    kept: pd.DataFrame
    result: pd.DataFrame
    cells: pd.DataFrame
    x: pd.DataFrame

    def take(self, places: np.ndarray) -> "_Scored":
        return _Scored._make(part.iloc[places] for part in self)


class _Reader:
    """Scores a file's chunks, and gathers what is to be said about all of them."""

    def __init__(
        self, fitted: FittedModel, keep: tuple[str, ...], amount: str | None, explains: bool
    ) -> None:
        self._fitted = fitted
        self._keep = keep
        self._amount = amount
        self._explains = explains
        self._monitor = Monitor(fitted)
        self._warnings: list[str] = []
        self._filled: set[str] = set()  # The model's columns that have held a value.
        self.totals = Counter[Any]()
        self.notices: list[str] = []
        self.merit = "expected_loss" if amount else "probability"

    def chunks(
        self,
        path: str | os.PathLike[str],
        options: dict[str, Any],
        rejects: Rejects | None,
        verbose: bool,
    ) -> Iterator[_Scored]:
        encoder = self._fitted.encoder
        further = {"kinds": {self._amount: "number"}} if self._amount else {}
        reading = reading_options(self._fitted, path, options | further, aside=self._keep)
        parsed = parse_options(reading | {"keep": self._keep})
        chunks = read_frames(Path(path), dataclasses.replace(parsed, rejects=rejects))
        with progress("Scoring", "row", verbose) as bar:
            for frame, kept, found in chunks:
                self.notices += [Notice("reading", text) for text in found]
                yield self._scored(frame, kept)
                bar.update(len(frame))
        if rejects is not None and not self.totals.total():
            raise rejects.refusal()
        check_filled(encoder.columns, encoder.kinds.keys() - self._filled, self.totals.total())
        self.notices += empty_column_notices(encoder.kinds, self._filled)
        texts = self._warnings[:_MOST_WARNINGS]
        if later := self._warnings[_MOST_WARNINGS:]:
            texts.append(f"Later parts of the file gave {count(len(later), 'more such note')}.")
        if not encoder.by_name:
            texts.append("Training had no column names, so the columns are matched by position.")
        unused = [column.name for column in encoder.columns if column.kind == "unused"]
        if not self._keep and (ids := present(unused, list(frame.names or ()))):
            texts.append(f"To copy an ID column such as {quote(ids[0])}, name it with --keep.")
        self.notices += [Notice("column", text) for text in texts]
        self.notices += drift_notices(self._monitor.changes())
        self.notices += self._overshoot()

    def _overshoot(self) -> Iterator[Notice]:
        """A budget is the one target that needs no labels."""
        name, budget = parse_rule(self._fitted.threshold)
        if name == "budget":
            rows = self.totals.total()
            flagged = self.totals[self._fitted.classes.tolist()[self._fitted.heads[0].code]]
            if special.bdtrc(flagged - 1, rows, budget) < _CHANCE:
                yield Notice(
                    "missed_target",
                    f"The model overshoots its alert budget: it flags {percent(flagged / rows)} of "
                    f"the rows, and the budget is {percent(budget)}.",
                )

    def _scored(self, frame: Frame, kept: pd.DataFrame) -> _Scored:
        fitted = self._fitted
        if not fitted.encoder.by_name:
            pairs = zip(frame.names or (), frame.columns, strict=True)
            columns = [column for name, column in pairs if name not in kept]
            frame = dataclasses.replace(frame, columns=columns, names=None)
        typed = fitted.encoder.typed(
            fitted.as_table(frame), notices=self._warnings, entity=fitted.entity
        )
        needed = fitted.encoder.typed_columns(typed)
        self._filled.update(c.name for c in needed if not np.isnan(c.values).all())
        x = fitted.encode_table(typed, self._warnings)
        codes, probabilities = fitted.classify(x)
        self._monitor.add(typed, codes)
        self.totals.update(
            dict(zip(fitted.classes.tolist(), np.bincount(codes).tolist(), strict=False))
        )
        index = fitted.positive_index
        own = probabilities[np.arange(len(x)), codes if index is None else index]
        result = {"prediction": fitted.classes[codes], "probability": own}
        if index is None:
            names = (f"probability_{label}" for label in fitted.classes)
            result |= dict(zip(names, probabilities.T, strict=True))
        if self._amount:
            result["expected_loss"] = own * self._amounts(frame, x)
        cells = encoded = pd.DataFrame(index=frame.index)
        if self._explains:
            cells = to_pandas(dataclasses.replace(frame, names=frame.names or typed.names))
            encoded = pd.DataFrame(x, frame.index, copy=False)
        return _Scored(kept, pd.DataFrame(result, frame.index), cells, encoded)

    def _amounts(self, frame: Frame, x: np.ndarray) -> np.ndarray:
        if self._amount == self._fitted.amount:
            return x[:, -1]
        names = list(frame.names or ())
        name = find_column(str(self._amount), names, "--amount")
        values = frame.columns[names.index(name)]
        column = TypedColumn(
            name, "number" if isinstance(values, np.ndarray) else "text", (), values
        )
        return amounts_of([column], name, 0.0, self._warnings)  # A stream has no mean yet.


def _order(merit: pd.Series) -> np.ndarray:
    return np.argsort(-merit.to_numpy(), kind="stable")


def _best(chunks: Iterable[_Scored], top: int, merit: str) -> _Scored:
    """The first rows of the ranking. Of equal ones, the earlier wins."""
    held: list[_Scored] = []
    for chunk in chunks:
        held.append(chunk.take(np.sort(_order(chunk.result[merit])[:top])))
        if (rows := sum(len(each.result) for each in held)) > 2 * top:
            held = [_merged(held, top, merit)]
        check_size("The ranked list", min(rows, top), sum(part.shape[1] for part in chunk))
    return _merged(held, top, merit)


def _merged(chunks: list[_Scored], top: int, merit: str) -> _Scored:
    joined = _Scored._make(pd.concat(parts) for parts in zip(*chunks, strict=True))
    return joined.take(_order(joined.result[merit])[:top])


def _ranked(outputs: Iterable[pd.DataFrame], merit: str) -> pd.DataFrame:
    held = []
    for output in outputs:
        held.append(output)
        check_size("The ranked list", sum(map(len, held)), output.shape[1])
    whole = pd.concat(held)
    return whole.iloc[_order(whole[merit])]


def _output(
    fitted: FittedModel, rows: _Scored, reasons: int, is_top: bool, has_lines: bool, verbose: bool
) -> pd.DataFrame:
    kept, result, index = rows.kept, rows.result.copy(), fitted.positive_index
    if reasons:
        passed = fitted.classes[fitted.class_sizes.argmax() if index is None else 1 - index]
        places = np.flatnonzero((result["prediction"] != passed).to_numpy() | is_top)
        falls = explain.contributions(fitted, rows.x.to_numpy()[places], verbose)
        found = explain.reason_columns(falls, rows.cells.iloc[places], reasons)
        found = found.set_axis(places).reindex(range(len(result))).set_axis(result.index)
        result = pd.concat([result, found], axis=1)
    if has_lines:
        result.insert(0, "line", result.index)
    if clashes := [name for name in kept.columns if name in result.columns]:
        raise InputError(f"--keep {quote(clashes[0])} has the name of an output column. Rename it.")
    return pd.concat([kept, result], axis=1)
