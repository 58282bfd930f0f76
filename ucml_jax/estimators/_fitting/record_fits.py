"""Fitting a `Method` on each fold and on all rows, with one compiled program."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import jax
import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.progress import progress
from ucml_jax._core.status import Status, status_of
from ucml_jax._core.training_set import Bounds
from ucml_jax.data import Encoder
from ucml_jax.estimators._fitting import sampling
from ucml_jax.estimators._fitting.problem import MAX_CELLS, Fits, Problem, check_limit
from ucml_jax.estimators._model import padding

if TYPE_CHECKING:
    from ucml_jax.estimators._classifiers.base import MethodClassifier


def fit_records(
    learner: "MethodClassifier",
    problem: Problem,
    encoder: Encoder,
    score: Callable[..., jax.Array] | None = None,
    gives_up: Callable[[np.ndarray], bool] = lambda scores: False,
) -> Fits:
    """Fits the learner's record for every head. Each fold is encoded by its own training rows.

    Args:
        learner: The estimator.
        problem: The training data.
        encoder: Fitted on all of it.
        score: Scores the folds with each member, in place of the record's own function.
        gives_up: Sees the scores so far after each fold but the last. Once it is true, only the fit
            on all rows follows.
    """
    weight, sides, used = problem.weight, problem.sides, problem.weight > 0
    trains = np.vstack([problem.folds.masks.train, used]) & used
    tests, limits = problem.folds.masks.test & used, learner._row_limits()
    samples = np.array([sampling.sampled(y, trains, limits, problem.seed) for y in sides])
    record, most_rows = learner._method(1.0), int(samples.sum(-1).max())
    mapped_width = record.width(record.params, encoder.width)
    remedy = "Use fewer landmarks, or limit the rows"
    check_limit(most_rows * mapped_width, MAX_CELLS, "features to train on", remedy)
    rows = padding.padded_rows(most_rows, mapped_width)
    width = padding.padded_width(rows, encoder.width) if learner._pads_columns() else encoder.width
    bounds = [
        padding.shared_bounds(y, masks, mapped_width)
        if learner._needs_bounds
        else [Bounds(rows, rows)] * len(trains)
        for y, masks in zip(sides, samples, strict=True)
    ]
    needed = samples.any(0) | np.vstack([tests, np.zeros_like(used)])

    key, models = jax.random.key(problem.seed), []
    totals: np.ndarray | None = None
    statuses = np.full((len(sides), len(trains)), int(Status.MISSING_CLASS))

    def held_out(folds: int) -> np.ndarray:
        """The mean scores of the first folds, with NaN for a row that one of them failed on."""
        if totals is None:
            return np.full((len(sides), len(used)), np.nan)
        failed = [Status(code).failed for code in statuses[:, :folds].max(0)]
        times = tests[:folds].sum(0) * ~tests[:folds][failed].any(0)
        return totals / np.where(times, times, np.nan).reshape(-1, *[1] * (totals.ndim - 2))

    last = len(tests)  # The folds before this one are fitted.
    with progress("Fitting", "fit", problem.verbose, range(statuses.size)) as bar:
        for fold in np.flatnonzero(trains.any(1)).tolist():
            is_final = fold == len(tests)
            if last <= fold < len(tests):
                statuses[:, fold] = Status.OK
                bar.update(len(sides))
                continue
            own = encoder if is_final else encoder.refit(problem.table.take(trains[fold]))
            # A fold may lack a level.
            x = own.transform(problem.table.take(needed[fold]), notices=[])
            x = x.astype(jax.dtypes.canonicalize_dtype(np.float64), copy=False)
            method = learner._method(max(1, int(np.count_nonzero(own.scale))) / width)
            for head, y in enumerate(sides):
                sample = samples[head, fold]
                data = padding.padded_set(
                    x[sample[needed[fold]]],
                    y[sample],
                    *sampling.scaled_up(y, weight, trains[fold], sample),
                    (rows, width),
                    bounds[head][fold],
                )
                model, info = method.train(key, data)
                statuses[head, fold] = status_of(info)
                if is_final:
                    models.append(jax.tree.map(np.array, model))
                else:
                    test = tests[fold]
                    sizes = width, int(used.sum())
                    scorer = padding.Scorer(score or method.score, model, *sizes, bool(score))
                    held = scorer(x[test[needed[fold]]])
                    if totals is None:
                        totals = np.zeros((len(sides), len(used), *held.shape[1:]))
                    totals[head, test] += held
                bar.update()
            if fold + 1 < len(tests) and gives_up(held_out(fold + 1)):
                last = fold + 1
    if (worst := Status(statuses[:, -1].max())).failed:
        raise InputError(f"The fit failed ({worst.label}). {worst.advice}")
    notices = list(_limit_notices(learner, problem, samples[:, -1]))
    return Fits(models, held_out(last), statuses, width, notices, gave_up=last < len(tests))


def _limit_notices(
    learner: "MethodClassifier", problem: Problem, samples: np.ndarray
) -> Iterator[str]:
    for index, y, sample in zip(problem.wanted, problem.sides, samples, strict=True):
        sizes = sampling.sizes_of(y, problem.weight > 0), sampling.sizes_of(y, sample)
        whose = f"{problem.classes[index]}: " if len(samples) > 1 else ""
        limits = filter(None, [sampling.notice(*sizes), *learner._limit_notices(*sizes)])
        yield from (whose + limit for limit in limits)
