"""Fitting a method on each fold and on all rows, and calibrating it."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from ucml_jax._errors import InputError
from ucml_jax._method import Method
from ucml_jax._status import Status
from ucml_jax._training_set import Bounds
from ucml_jax.data import Encoder, UnseenLevelWarning
from ucml_jax.data._text import count, quote
from ucml_jax.estimators import _padding
from ucml_jax.estimators._calibration import calibrate
from ucml_jax.estimators._folds import Folds
from ucml_jax.estimators._heads import Head, Validation
from ucml_jax.estimators._inputs import Table
from ucml_jax.estimators._progress import progress

MAX_WIDTH = 5_000
MAX_CELLS = 100_000_000
MAX_ROWS_TIMES_MODELS = 20_000_000

_FEW_ROWS = 10


class Learner(NamedTuple):
    """What training needs to know about a method. `MethodClassifier` describes each part."""

    method: Callable[[float], Method]
    pads_columns: bool
    needs_bounds: bool


class Problem(NamedTuple):
    """Checked training data. `wanted` holds the index of each class that gets a head."""

    table: Table
    classes: np.ndarray
    codes: np.ndarray
    weight: np.ndarray
    wanted: list[int]
    folds: Folds


class Trained(NamedTuple):
    """The outcome. `width` counts the models' columns, with padding."""

    encoder: Encoder
    width: int
    heads: list[Head]
    validation: Validation
    notices: list[str]


def train(learner: Learner, problem: Problem, seed: int, verbose: bool) -> Trained:
    """Fits every head on every fold and then on all rows, with one compiled program."""
    classes, codes, weight = problem.classes, problem.codes, problem.weight
    used = weight > 0
    trains = np.vstack([problem.folds.masks.train, used]) & used
    tests = problem.folds.masks.test & used
    encoder = Encoder.fit(problem.table if used.all() else _rows(problem.table, used))
    _check_size(len(codes), encoder, len(problem.wanted))
    sides = [_smaller_side(codes == index, used) for index in problem.wanted]
    rows = _padding.padded_rows(len(codes))
    bounds = [
        _padding.shared_bounds(y, trains)
        if learner.needs_bounds
        else [Bounds(rows, rows)] * len(trains)
        for y in sides
    ]

    key, models = jax.random.key(seed), []
    totals = np.zeros((len(sides), len(codes)))
    statuses = np.full((len(sides), len(trains)), int(Status.MISSING_CLASS))
    with progress("Fitting", "fit", statuses.size, verbose) as bar:
        for fold, x in _encoded(problem.table, encoder, trains):
            part, is_final = trains[fold], fold == len(tests)
            width = max(x.shape[1], encoder.width)
            width = _padding.padded_width(rows, width) if learner.pads_columns else width
            method = learner.method(max(1, x[part].any(0).sum()) / width)
            for head, y in enumerate(sides):
                data = _padding.padded_set(
                    x[part], y[part], weight[part], (rows, width), bounds[head][fold]
                )
                model, info = method.train(key, data)
                statuses[head, fold] = getattr(info, "status", Status.OK)
                if is_final:
                    models.append(jax.tree.map(np.array, model))
                else:
                    test = tests[fold]
                    totals[head, test] += _padding.apply_in_chunks(
                        method.score, model, x[test], width
                    )
                bar.update()
    if (worst := Status(statuses[:, -1].max())).failed:
        raise InputError(f"The fit failed ({worst.label}). {worst.advice}")

    failed = [Status(code).failed for code in statuses[:, :-1].max(0)]
    scored = tests.any(0) & ~tests[failed].any(0) & np.isfinite(totals).all(0)
    _check_scored(classes, codes[scored])
    validation = Validation(codes[scored], weight[scored], problem.folds.description)
    heads = []
    for index, y, model, total, status in zip(
        problem.wanted, sides, models, totals, statuses, strict=True
    ):
        scores = total[scored] / tests.sum(0)[scored]
        sign = 1 if y[codes == index].all() else -1
        calibration = calibrate(y[scored], scores, validation.weight)
        heads.append(Head(index, sign, model, scores, calibration, int(status[-1])))
    notices = [*encoder.notices, *filter(None, [problem.folds.notice])]
    notices += _notices(classes, heads, statuses, validation)
    return Trained(encoder, width, heads, validation, notices)


def _rows(table: Table, mask: np.ndarray) -> Table:
    return table.loc[mask] if isinstance(table, pd.DataFrame) else table[mask]


def _smaller_side(y: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Of equal sides it is the first row's, so that the labels' names never matter."""
    surplus = 2 * y[used].sum() - used.sum()
    return y if surplus < 0 or (surplus == 0 and y[used][0]) else ~y


def _encoded(
    table: Table, encoder: Encoder, trains: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each fit's place and all rows, imputed, encoded and scaled by its training part alone."""
    kept = pd.DataFrame(table, copy=False).iloc[:, [column.is_needed for column in encoder.columns]]
    for fold, part in enumerate(trains):
        if not part.any():
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnseenLevelWarning)
            is_final = fold == len(trains) - 1
            x = (
                encoder.transform(table)
                if is_final
                else Encoder.fit(kept.loc[part]).transform(kept)
            )
        yield fold, x.astype(jax.dtypes.canonicalize_dtype(np.float64), copy=False)


def _check_size(rows: int, encoder: Encoder, heads: int) -> None:
    if not encoder.scale.any():
        raise InputError(f"Every column is constant or empty. {Status.NO_VARIANCE.advice}")
    for size, limit, what, remedy in (
        (encoder.width, MAX_WIDTH, "encoded columns", "Drop some columns"),
        (rows * encoder.width, MAX_CELLS, "encoded cells", "Use fewer rows or columns"),
        (rows * heads, MAX_ROWS_TIMES_MODELS, "rows times models", "Use fewer rows or classes"),
    ):
        if size > limit:
            raise InputError(f"There are {size:,} {what}, and the limit is {limit:,}. {remedy}.")


def _check_scored(classes: np.ndarray, codes: np.ndarray) -> None:
    sizes = np.bincount(codes, minlength=len(classes))
    if not sizes.all():
        raise InputError(
            f"No row of the class {quote(classes[sizes.argmin()])} could be validated, as no fold "
            "both trains on every class and tests on this one. Use other folds, groups or times."
        )


def _notices(
    classes: np.ndarray, heads: list[Head], statuses: np.ndarray, validation: Validation
) -> Iterator[str]:
    for head, codes in zip(heads, statuses, strict=True):
        whose = f" for {quote(classes[head.index])}" if len(heads) > 1 else ""
        for status in map(Status, sorted(set(codes.tolist()) - {Status.OK})):
            folds = np.count_nonzero(codes[:-1] == status)
            places = ["the final fit"] if head.status == status else []
            places += [count(int(folds), "fold")] if folds else []
            dropped = " Their rows are left out of validation." if status.failed else ""
            where = " and ".join(places)
            yield f"Status {status.label}{whose} in {where}. {status.advice}{dropped}"
        if not head.calibration.informative:
            yield (
                f"The validation scores{whose} are no better than chance, so the probabilities "
                "stay near the prevalence."
            )
    sizes = np.bincount(validation.codes)
    if sizes.min() < _FEW_ROWS:
        yield (
            f"Only {count(sizes.min(), 'row')} of {quote(classes[sizes.argmin()])} could be "
            "validated, so the probabilities and the threshold are rough."
        )
