"""Fitting a method on each fold and on all rows, and calibrating it."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from ucml_jax import auto
from ucml_jax._curve import Curve
from ucml_jax._errors import InputError
from ucml_jax._frames import Frame
from ucml_jax._progress import progress
from ucml_jax._status import Status, status_of
from ucml_jax._text import count, quote
from ucml_jax._training_set import Bounds
from ucml_jax.data import Encoder
from ucml_jax.estimators import _padding, _sampling
from ucml_jax.estimators._calibration import platt_scaling
from ucml_jax.estimators._fitted import FittedModel, Head, Validation
from ucml_jax.estimators._folds import Folds

if TYPE_CHECKING:
    from ucml_jax.estimators._base import MethodClassifier

MAX_WIDTH = 5_000
MAX_CELLS = 100_000_000
MAX_ROWS_TIMES_MODELS = 20_000_000

_FEW_ROWS = 10
# In standard errors. Folds share training rows and a blend is chosen on these same scores, so the
# ROC AUC of shuffled labels varies more than the Mann-Whitney statistic does.
_CHANCE_ERRORS = 3.0


class Problem(NamedTuple):
    """Checked training data. `wanted` holds the index of each class that gets a head."""

    table: Frame
    pattern_shape: tuple[int, ...] | None
    classes: np.ndarray
    codes: np.ndarray
    weight: np.ndarray
    wanted: list[int]
    folds: Folds


def train(learner: "MethodClassifier", problem: Problem, seed: int, verbose: bool) -> FittedModel:
    """Fits every head on every fold and then on all rows, with one compiled program."""
    classes, codes, weight = problem.classes, problem.codes, problem.weight
    used, row_limits, blending = weight > 0, learner._row_limits(), learner._blend()
    trains = np.vstack([problem.folds.masks.train, used]) & used
    tests = problem.folds.masks.test & used
    encoder = _fit_encoder(learner, problem.table.take(used), len(codes))
    sides = [_smaller_side(codes == index, used) for index in problem.wanted]
    samples = np.array([_sampling.sampled(y, trains, row_limits, seed) for y in sides])
    record, most_rows = learner._method(1.0), int(samples.sum(-1).max())
    mapped_width = record.width(record.params, encoder.width)
    _check_size(len(codes), encoder, len(sides), most_rows * mapped_width)
    rows = _padding.padded_rows(most_rows, mapped_width)
    width = _padding.padded_width(rows, encoder.width) if learner._pads_columns() else encoder.width
    bounds = [
        _padding.shared_bounds(y, masks, mapped_width)
        if learner._needs_bounds
        else [Bounds(rows, rows)] * len(trains)
        for y, masks in zip(sides, samples, strict=True)
    ]
    needed = samples.any(0) | np.vstack([tests, np.zeros_like(used)])

    key, models = jax.random.key(seed), []
    totals: np.ndarray | None = None
    statuses = np.full((len(sides), len(trains)), int(Status.MISSING_CLASS))
    with progress("Fitting", "fit", verbose, range(statuses.size)) as bar:
        for fold, x, varying in _encoded(problem.table, encoder, trains, needed):
            is_final = fold == len(tests)
            method = learner._method(max(1, varying) / width)
            for head, y in enumerate(sides):
                sample = samples[head, fold]
                data = _padding.padded_set(
                    x[sample[needed[fold]]],
                    y[sample],
                    *_sampling.scaled_up(y, weight, trains[fold], sample),
                    (rows, width),
                    bounds[head][fold],
                )
                model, info = method.train(key, data)
                statuses[head, fold] = status_of(info)
                if is_final:
                    models.append(jax.tree.map(np.array, model))
                else:
                    test = tests[fold]
                    score = auto.member_scores if blending else method.score
                    held = _padding.apply_in_chunks(
                        score, model, x[test[needed[fold]]], width, int(used.sum())
                    )
                    if totals is None:
                        totals = np.zeros((len(sides), len(codes), *held.shape[1:]))
                    totals[head, test] += held
                bar.update()
    if (worst := Status(statuses[:, -1].max())).failed:
        raise InputError(f"The fit failed ({worst.label}). {worst.advice}")

    failed = [Status(code).failed for code in statuses[:, :-1].max(0)]
    totals = np.full((len(sides), len(codes)), np.nan) if totals is None else totals
    is_finite = np.isfinite(totals).all(axis=(0, *range(2, totals.ndim)))
    scored = tests.any(0) & ~tests[failed].any(0) & is_finite
    _check_scored(classes, codes[scored])
    validation = Validation(codes[scored], weight[scored], problem.folds.description, scored)
    raw = totals[:, scored] / tests.sum(0)[scored].reshape(-1, *[1] * (totals.ndim - 2))
    heads = []
    for index, y, model, scores, status in zip(
        problem.wanted, sides, models, raw, statuses, strict=True
    ):
        members = None
        if blending:
            blend, members = auto.fit_blend(scores, y[scored], blending), scores.astype("f4")
            model, scores = model._replace(blend=blend), scores @ blend.weights
        sign = 1 if y[codes == index].all() else -1
        calibration = platt_scaling(y[scored], scores, validation.weight)
        final = Status(status[-1])
        heads.append(Head(index, sign, model, scores, calibration, final, member_scores=members))
    notices = [*encoder.notices, *filter(None, [problem.folds.notice])]
    for index, y, sample in zip(problem.wanted, sides, samples[:, -1], strict=True):
        sizes = _sampling.sizes_of(y, used), _sampling.sizes_of(y, sample)
        whose = f"{classes[index]}: " if len(heads) > 1 else ""
        limits = filter(None, [_sampling.notice(*sizes), *learner._limit_notices(*sizes)])
        notices += [whose + limit for limit in limits]
    notices += _notices(classes, heads, statuses, validation)
    return FittedModel(
        classes=classes,
        class_sizes=np.bincount(codes[used]),
        encoder=encoder,
        _method=record,
        _heads=tuple(heads),
        _width=width,
        _pattern_shape=problem.pattern_shape,
        _validation=validation,
        _fit_notices=tuple(notices),
    )


def _fit_encoder(learner: "MethodClassifier", table: Frame, rows: int) -> Encoder:
    """Marks gaps, unless the columns have fixed places or the indicators would pass a limit."""
    is_free = not learner._has_fixed_columns()
    fit = functools.partial(
        Encoder.fit,
        table,
        robust=True,
        declared_levels=not is_free,
        read_options=learner.read_options,
    )
    encoder = fit(mark_gaps=is_free)
    is_too_wide = encoder.width > min(MAX_WIDTH, MAX_CELLS / rows)
    return fit() if is_too_wide and any(c.marks_gaps for c in encoder.columns) else encoder


def _by_chance(y: np.ndarray) -> float:
    """The ROC AUC that scores without any signal stay below."""
    variance = (len(y) + 1) / (12 * int(y.sum()) * int((~y).sum()))
    return min(1.0, 0.5 + _CHANCE_ERRORS * variance**0.5)


def _smaller_side(y: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Of equal sides it is the first row's, so that the labels' names never matter."""
    surplus = 2 * y[used].sum() - used.sum()
    return y if surplus < 0 or (surplus == 0 and y[used][0]) else ~y


def _encoded(
    table: Frame, encoder: Encoder, trains: np.ndarray, needed: np.ndarray
) -> Iterator[tuple[int, np.ndarray, int]]:
    """Each fit's place, its `needed` rows, and how many of their columns vary.

    The rows are imputed, encoded and scaled by the fit's training part alone.
    """
    for fold, part in enumerate(trains):
        if not part.any():
            continue
        own = encoder if fold == len(trains) - 1 else encoder.refit(table.take(part))
        x = own.transform(table.take(needed[fold]), notices=[])  # A fold may lack a level.
        x = x.astype(jax.dtypes.canonicalize_dtype(np.float64), copy=False)
        yield fold, x, int(np.count_nonzero(own.scale))


def _check_size(rows: int, encoder: Encoder, heads: int, features: int) -> None:
    if not encoder.scale.any():
        raise InputError(f"Every column is constant or empty. {Status.NO_VARIANCE.advice}")
    for size, limit, what, remedy in (
        (encoder.width, MAX_WIDTH, "encoded columns", "Drop some columns"),
        (rows * encoder.width, MAX_CELLS, "encoded cells", "Use fewer rows or columns"),
        (rows * heads, MAX_ROWS_TIMES_MODELS, "rows times models", "Use fewer rows or classes"),
        (features, MAX_CELLS, "features to train on", "Use fewer landmarks, or limit the rows"),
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
