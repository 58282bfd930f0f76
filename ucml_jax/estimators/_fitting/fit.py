"""Fitting: from a `FitSpec` and rows to a `FittedModel`."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._base.progress import waiting
from ucml_jax._base.text import count, find_column, listing, quote
from ucml_jax._core.curve import Curve
from ucml_jax._core.status import Status
from ucml_jax.data import Encoder
from ucml_jax.data._leaks import leak_notices
from ucml_jax.data._read.frames import Frame
from ucml_jax.data._related import Relations, find_relations
from ucml_jax.estimators._families.problem import (
    MAX_CELLS,
    MAX_ROWS_TIMES_MODELS,
    MAX_WIDTH,
    Fits,
    Problem,
    check_limit,
)
from ucml_jax.estimators._fitting import folds, operating_point
from ucml_jax.estimators._fitting.clocks import without_clocks
from ucml_jax.estimators._fitting.profiling import learn_profile
from ucml_jax.estimators._fitting.spec import FitSpec, Rows
from ucml_jax.estimators._fitting.validation import periods_of, validation_of
from ucml_jax.estimators._model import inputs
from ucml_jax.estimators._model.amounts import amounts_of
from ucml_jax.estimators._model.calibration import equal_medians, platt_scaling, within_classes
from ucml_jax.estimators._model.fitted import FittedModel, Head, Validation
from ucml_jax.estimators._model.rules import parse_rule

_FEW_ROWS = 10
# In standard errors. Folds share training rows and a blend is chosen on these same scores, so the
# ROC AUC of shuffled labels varies more than the Mann-Whitney statistic does.
_CHANCE_ERRORS = 3.0
_UNUSABLE_TIME = (
    "A class occurs only early or only late in {}, so validation could not test later rows on "
    "earlier ones. Drop that time, unless new rows will span the same dates."
)


def fit(spec: FitSpec, rows: Rows) -> FittedModel:
    """Fits every head on every fold and then on all rows, and calibrates it.

    Whatever can be refused is refused before any model is fitted. The result's threshold is still
    a probability of 1/2, which `operating_point.adjusted` replaces.
    """
    classes = rows.classes
    used = rows.weight > 0
    table = rows.table.take(used)
    wanted, is_guessed = _wanted_classes(spec, rows)
    seed = inputs.as_seed(spec.random_state)
    operating_point.check_point(spec.point, len(classes), True, spec.amount)
    with waiting("Encoding the columns", spec.verbose):
        encoder = _fit_encoder(spec, table)
    _check_size(len(used), encoder, len(wanted))
    notices: list[str] = []
    amount, amounts = None, None
    if spec.amount is not None:
        amount = find_column(str(spec.amount), [c.name for c in encoder.columns], "--amount")
        amounts = np.zeros(len(used))
        amounts[used] = amounts_of(encoder.typed_columns(table, [amount]), amount, None, notices)
    with waiting("Looking for related rows", spec.verbose):
        relations = _relations(spec, rows, encoder)
    if relations.time_columns and not folds.allows_time_order(
        spec.cv, classes, rows.codes, relations, used, seed
    ):
        notices.append(Notice("validation", _UNUSABLE_TIME.format(listing(relations.time_columns))))
        relations = relations._replace(time=None, time_columns=(), days=None)
    operating_point.check_point(spec.point, len(classes), relations.days is not None, amount)
    labelled = classes, rows.codes, relations, used, seed
    made = folds.make_folds(spec.cv, *labelled)
    validation = functools.partial(validation_of, rows, relations, made, amounts)
    whole = encoder
    if relations.time is not None and not spec.learner.encoding.is_fixed:
        encoder, hidden = without_clocks(encoder, table, relations.time[used])
        notices += hidden
    problem = Problem(
        table=rows.table,
        encoder=encoder,
        classes=classes,
        codes=rows.codes,
        weight=within_classes(rows.codes, rows.weight),
        wanted=wanted,
        folds=made.masks,
        statistic_folds=folds.statistic_folds(spec.cv, made.masks, *labelled),
        seed=seed,
        verbose=spec.verbose,
        periods=periods_of(relations, made),
        key=relations.key,
    )
    if parse_rule(spec.point.threshold).is_target:  # Even perfect scores may be too few for it.
        tested = problem.scored_rows(np.where(made.masks.test.any(0) & used, 0.0, np.nan)[None])
        perfect = (rows.codes[tested] == wanted[0]).astype(float)
        operating_point.validated_threshold(validation(tested), wanted[0], perfect, spec.point)

    fits = spec.learner.fit(problem)
    validated = validation(problem.scored_rows(fits.scores))
    heads = tuple(_heads(problem, fits, validated))
    rare = min(wanted, key=rows.shape.class_sizes.__getitem__)
    y = rows.codes[used] == rare
    reads_codes = spec.learner.reads_codes(heads[0].model)
    notices[:0] = (_with_all_levels(whole) if reads_codes else whole).notices
    notices += [Notice("validation", text) for text in (_found(relations), made.notice) if text]
    notices += [*fits.notices, *_notices(classes, heads, fits.statuses, validated)]
    # An entity's name does give its own rows' labels away, but validation has allowed for that.
    suspects = {*encoder.kinds} - ({*relations.key} if len(relations.key) == 1 else set())
    notices += leak_notices(encoder.typed_columns(table, suspects), y, classes[rare])
    fitted = FittedModel(
        classes=classes,
        class_sizes=rows.shape.class_sizes,
        encoder=encoder,
        title=spec.title,
        amount=amount,
        kind=spec.learner,
        heads=heads,
        width=fits.width,
        pattern_shape=rows.shape.pattern_shape,
        validation=validated,
        fit_notices=tuple(notices),
        params=spec.params,
        entity=relations.key,
        positive_is_guessed=is_guessed,
        holds_unsaved_rows=spec.learner.holds_rows,
    )
    with waiting("Profiling the columns", spec.verbose):
        return dataclasses.replace(fitted, profile=learn_profile(fitted, table, y))


def _wanted_classes(spec: FitSpec, rows: Rows) -> tuple[list[int], bool]:
    """The classes that get a head, and whether the positive one of two is a guess."""
    if len(rows.classes) > 2:
        if spec.pos_label is not None:
            raise InputError("pos_label needs two classes. To find one of more, fit on y == label.")
        return list(range(len(rows.classes))), False
    index, is_guessed = inputs.positive_index(rows.classes, rows.shape.class_sizes, spec.pos_label)
    if is_guessed:
        operating_point.require_symmetry(spec.point, rows.classes, spec.amount)
    return [index], is_guessed


def _fit_encoder(spec: FitSpec, table: Frame) -> Encoder:
    """Marks gaps, unless the columns have fixed places or the indicators would pass a limit."""
    encoding = spec.learner.encoding
    fitted = functools.partial(
        Encoder.fit,
        table,
        robust=encoding.scaling == "columns",
        declared_levels=encoding.is_fixed,
        calendar=encoding.calendar,
        read_options=spec.read_options,
    )
    encoder = fitted(mark_gaps=not encoding.is_fixed)
    is_too_wide = encoder.width > min(MAX_WIDTH, MAX_CELLS / len(table))
    if is_too_wide and any(column.marks_gaps or column.sentinels for column in encoder.columns):
        encoder = fitted()
    return encoding.scaled(encoder)


def _relations(spec: FitSpec, rows: Rows, encoder: Encoder) -> Relations:
    """Those of the rows that have a weight, as if the others had been deleted."""
    if not folds.seeks_relations(spec.cv):
        return Relations(rows.groups, rows.time, days=rows.days)
    used = rows.weight > 0
    places = np.flatnonzero(used)
    found = find_relations(
        rows.table.take(used),
        rows.codes[used],
        groups=None if rows.groups is None else inputs.as_groups(rows.groups[used], len(places)),
        time=None if rows.time is None else rows.time[used],
        encoder=encoder,
    )

    def spread(values: np.ndarray | None, filler: int = 0) -> Any:
        if values is None:
            return None
        whole = np.full((len(used), *values.shape[1:]), filler, values.dtype)
        whole[used] = values
        return whole

    sources = (
        None if found.sources is None else np.where(found.sources < 0, -1, places[found.sources])
    )
    return found._replace(
        groups=spread(found.groups),
        time=spread(found.time),
        days=spread(found.days) if rows.time is None else rows.days,
        sources=spread(sources, -1),
    )


def _found(relations: Relations) -> str:
    """What was found and done, in a sentence."""
    if not relations.description:
        return ""
    done = {
        "kept related rows in one fold": relations.groups is not None,
        "tested only later rows": bool(relations.time_columns),
        "tested no oversampled row": relations.sources is not None,
    }
    steps = " and ".join(step for step, applies in done.items() if applies)
    return relations.description.removesuffix(".") + f", so validation {steps}" * bool(steps) + "."


def _heads(problem: Problem, fits: Fits, validation: Validation) -> Iterator[Head]:
    scored = validation.rows
    for at, (index, y) in enumerate(zip(problem.wanted, problem.sides, strict=True)):
        scores = fits.scores[at, scored]
        members, known = (
            None if each is None else each[at, scored]
            for each in (fits.member_scores, fits.known_scores)
        )
        yield Head(
            code=index,
            sign=1 if y[problem.codes == index].all() else -1,
            model=fits.models[at],
            scores=scores,
            calibration=platt_scaling(
                y[scored], equal_medians(scores, validation.periods), validation.calibration_weight
            ),
            status=Status(fits.statuses[at, -1]),
            member_scores=None if members is None else members.astype(np.float32),
            known_scores=known,
        )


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
    classes: np.ndarray, heads: tuple[Head, ...], statuses: np.ndarray, validation: Validation
) -> Iterator[Notice]:
    for head, codes in zip(heads, statuses, strict=True):
        whose = f" for {quote(classes[head.code])}" if len(heads) > 1 else ""
        for status in map(Status, sorted(set(codes.tolist()) - {Status.OK})):
            folds = np.count_nonzero(codes[:-1] == status)
            places = ["the final fit"] if head.status == status else []
            places += [count(int(folds), "fold")] if folds else []
            dropped = " Their rows are left out of validation." if status.failed else ""
            where = " and ".join(places)
            text = f"Status {status.label}{whose} in {where}. {status.advice}{dropped}"
            yield Notice("training", text)
        y = (validation.codes == head.code) == (head.sign > 0)
        scores = equal_medians(head.scores, validation.periods)
        auc = Curve.of(y, scores, validation.calibration_weight).roc_auc()
        chance = _by_chance(y)
        if auc < chance or not head.calibration.informative:
            yield Notice(
                "validation",
                f"The validation scores{whose} are no better than chance: their ROC AUC is "
                f"{auc:.2f}, and with so many rows shuffled labels can reach {chance:.2f}.",
            )
    sizes = np.bincount(validation.codes)
    if sizes.min() < _FEW_ROWS:
        yield Notice(
            "validation",
            f"Only {count(sizes.min(), 'row')} of {quote(classes[sizes.argmin()])} could be "
            "validated, so the probabilities and the threshold are rough.",
        )
