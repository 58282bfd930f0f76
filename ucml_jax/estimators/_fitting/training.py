"""Encoding the training rows, fitting every head, and calibrating it."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.progress import waiting
from ucml_jax._base.text import count, find_column, quote
from ucml_jax._core.curve import Curve
from ucml_jax._core.status import Status
from ucml_jax.data import Encoder
from ucml_jax.data._leaks import leak_notices
from ucml_jax.data._read.frames import Frame
from ucml_jax.data._types.times import days_spanned
from ucml_jax.estimators._families.ensemble import Ensemble
from ucml_jax.estimators._fitting.calibration import platt_scaling
from ucml_jax.estimators._fitting.problem import (
    MAX_CELLS,
    MAX_ROWS_TIMES_MODELS,
    MAX_WIDTH,
    Problem,
    check_limit,
)
from ucml_jax.estimators._model.amounts import amounts_of
from ucml_jax.estimators._model.fitted import FittedModel, Head, Validation
from ucml_jax.estimators._model.profile import learn_profile

if TYPE_CHECKING:
    from ucml_jax.estimators._classifiers.base import MethodClassifier

_FEW_ROWS = 10
# In standard errors. Folds share training rows and a blend is chosen on these same scores, so the
# ROC AUC of shuffled labels varies more than the Mann-Whitney statistic does.
_CHANCE_ERRORS = 3.0


def train(learner: "MethodClassifier", problem: Problem) -> FittedModel:
    """Fits every head on every fold and then on all rows."""
    classes, codes, used = problem.classes, problem.codes, problem.weight > 0
    table, said = problem.table.take(used), list[str]()
    with waiting("Encoding the columns", problem.verbose):
        encoder = _fit_encoder(learner, table, len(codes))
    _check_size(len(codes), encoder, len(problem.wanted))
    amount, amounts = learner.amount, None
    if amount is not None:
        names = [column.name for column in encoder.columns]
        amount = find_column(str(amount), names, "--amount")
        amounts = amounts_of(encoder.typed_columns(table, [amount]), amount, None, said)
    fits = learner._fit_heads(problem, encoder)
    scored = problem.scored_rows(fits.scores)
    weight = problem.weight[scored]
    amounts = None if amounts is None else amounts[scored[used]]
    daily = None if problem.days is None else _rows_per_day(problem.days[used], scored[used])
    description, heads = problem.folds.description, []
    validation = Validation(codes[scored], weight, description, scored, amounts, daily)
    for at, (index, y) in enumerate(zip(problem.wanted, problem.sides, strict=True)):
        scores, sign = fits.scores[at, scored], 1 if y[codes == index].all() else -1
        calibration, status = (
            platt_scaling(y[scored], scores, weight),
            Status(fits.statuses[at, -1]),
        )
        members = (
            None if fits.member_scores is None else fits.member_scores[at, scored].astype("f4")
        )
        heads.append(
            Head(index, sign, fits.models[at], scores, calibration, status, member_scores=members)
        )
    told = _with_all_levels(encoder) if isinstance(fits.models[0], Ensemble) else encoder
    rare = min(problem.wanted, key=lambda index: np.count_nonzero(codes[used] == index))
    y = codes[used] == rare
    notices = [*told.notices, *said, *filter(None, [problem.folds.notice]), *fits.notices]
    notices += _notices(classes, heads, fits.statuses, validation)
    notices += leak_notices(encoder.typed_columns(table), y, classes[rare])
    fitted = FittedModel(
        classes=classes,
        class_sizes=np.bincount(codes[used]),
        encoder=encoder,
        amount=amount,
        _method=learner._method(1.0),
        _heads=tuple(heads),
        _width=fits.width,
        _pattern_shape=problem.pattern_shape,
        _validation=validation,
        _fit_notices=tuple(notices),
    )
    with waiting("Profiling the columns", problem.verbose):
        return dataclasses.replace(fitted, _profile=learn_profile(fitted, table, y))


def _rows_per_day(days: np.ndarray, scored: np.ndarray) -> float:
    """Over the calendar days that validation spans."""
    within = days[(days[scored].min() <= days) & (days <= days[scored].max())]
    return len(within) / days_spanned(within)


def _fit_encoder(learner: "MethodClassifier", table: Frame, rows: int) -> Encoder:
    """Marks gaps, unless the columns have fixed places or the indicators would pass a limit."""
    is_free = not learner._has_fixed_columns()
    fit = functools.partial(
        Encoder.fit,
        table,
        robust=True,
        declared_levels=not is_free,
        calendar=learner._reads_calendar,
        read_options=learner.read_options,
    )
    encoder = fit(mark_gaps=is_free)
    is_too_wide = encoder.width > min(MAX_WIDTH, MAX_CELLS / rows)
    return fit() if is_too_wide and any(c.marks_gaps for c in encoder.columns) else encoder


def _with_all_levels(encoder: Encoder) -> Encoder:
    """The encoder as its notices should have it, where trees tell the rare levels apart."""
    columns = [
        dataclasses.replace(c, capped=False) if c.rare_levels else c for c in encoder.columns
    ]
    return dataclasses.replace(encoder, columns=tuple(columns))


def _by_chance(y: np.ndarray) -> float:
    """The ROC AUC that scores without any signal stay below."""
    variance = (len(y) + 1) / (12 * int(y.sum()) * int((~y).sum()))
    return min(1.0, 0.5 + _CHANCE_ERRORS * variance**0.5)


def _check_size(rows: int, encoder: Encoder, heads: int) -> None:
    if not encoder.scale.any():
        raise InputError(f"Every column is constant or empty. {Status.NO_VARIANCE.advice}")
    check_limit(encoder.width, MAX_WIDTH, "encoded columns", "Drop some columns")
    check_limit(rows * encoder.width, MAX_CELLS, "encoded cells", "Use fewer rows or columns")
    check_limit(
        rows * heads, MAX_ROWS_TIMES_MODELS, "rows times models", "Use fewer rows or classes"
    )


def _notices(
    classes: np.ndarray, heads: list[Head], statuses: np.ndarray, validation: Validation
) -> Iterator[str]:
    for head, codes in zip(heads, statuses, strict=True):
        whose = f" for {quote(classes[head.code])}" if len(heads) > 1 else ""
        for status in map(Status, sorted(set(codes.tolist()) - {Status.OK})):
            folds = np.count_nonzero(codes[:-1] == status)
            places = ["the final fit"] if head.status == status else []
            places += [count(int(folds), "fold")] if folds else []
            dropped = " Their rows are left out of validation." if status.failed else ""
            where = " and ".join(places)
            yield f"Status {status.label}{whose} in {where}. {status.advice}{dropped}"
        y = (validation.codes == head.code) == (head.sign > 0)
        auc, chance = Curve.of(y, head.scores, validation.weight).roc_auc(), _by_chance(y)
        if auc < chance or not head.calibration.informative:
            yield (
                f"The validation scores{whose} are no better than chance: their ROC AUC is "
                f"{auc:.2f}, and with so many rows shuffled labels can reach {chance:.2f}."
            )
    sizes = np.bincount(validation.codes)
    if sizes.min() < _FEW_ROWS:
        yield (
            f"Only {count(sizes.min(), 'row')} of {quote(classes[sizes.argmin()])} could be "
            "validated, so the probabilities and the threshold are rough."
        )
