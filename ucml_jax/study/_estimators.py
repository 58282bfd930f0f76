"""The adapter for scikit-learn classifiers, tuned on the same folds and criterion as records."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from ucml_jax._status import Status
from ucml_jax.estimators import MethodClassifier
from ucml_jax.study._cells import Cell, setting_text, with_held_out
from ucml_jax.study._contender import Contender
from ucml_jax.study._protocol import RANKING_METRICS, Trial
from ucml_jax.study._results import measure

Folds = list[tuple[np.ndarray, np.ndarray]]

_DEFAULT_CV = 5


def run_estimator(contender: Contender, trial: Trial, x: np.ndarray) -> list[Cell]:
    """Tunes, fits and scores on every split, given the encoded rows [split, n, width]."""
    return [_run_split(contender, trial._part([position]), rows) for position, rows in enumerate(x)]


def _run_split(contender: Contender, trial: Trial, x: np.ndarray) -> Cell:
    protocol, train, test = trial.protocol, trial.splits.train[0], trial.splits.test[0]
    rows, y = x[train], trial.dataset.y[train]
    if not _has_both(y):
        return Cell(Status.MISSING_CLASS.label, message=Status.MISSING_CLASS.advice)
    folds = _folds(trial)
    estimator = for_split(contender.method, trial)
    grid = contender._grid_for(x.shape[1], trial.dataset.pattern_shape)
    with warnings.catch_warnings(action="ignore"):
        setting, fits = _search(estimator, grid, rows, y, folds, protocol.criterion)
        estimator.set_params(**clone(setting, safe=False))
    follow_groups_and_time(estimator, trial)
    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator.fit(rows, y)
        scores, predicted = _scores(estimator, x[test]), estimator.predict(x[test])
    if not np.isfinite(scores).all():
        return Cell(Status.NON_FINITE.label, message="The method gave a score that is not finite.")
    if np.shape(predicted) != (test.sum(),) or not np.isin(predicted, (0, 1)).all():
        return Cell("error", message="predict must give 0 or 1 for each row, as a classifier does.")
    unfinished = [each.message for each in caught if issubclass(each.category, ConvergenceWarning)]
    cell = Cell(
        status=(Status.MAX_STEPS if unfinished else Status.OK).label,
        scores=scores,
        predicted=np.asarray(predicted) == 1,
        params=setting_text(setting),
        message=str(unfinished[0]).partition("\n")[0] if unfinished else "",
        fits=fits + 1,
    )
    if protocol.calibrate and hasattr(estimator, "predict_proba"):
        cell = dataclasses.replace(cell, probabilities=estimator.predict_proba(x[test])[:, 1])
    if not protocol._needs_held_out:
        return cell
    # An estimator that cross-validates itself has these scores already.
    held_out = getattr(estimator, "held_out_decision_function_", None)
    if held_out is None:
        held_out = _out_of_fold(estimator, rows, y, folds)
        cell = dataclasses.replace(cell, fits=cell.fits + len(folds))
    return with_held_out(cell, protocol, y, held_out)


def _out_of_fold(estimator: Any, x: np.ndarray, y: np.ndarray, folds: Folds) -> np.ndarray:
    scores = np.full(len(y), np.nan)
    # The fit on all rows has passed these checks, which are much of a small ensemble's time.
    unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
    with warnings.catch_warnings(action="ignore"), unchecked:
        for fit, held in folds:
            scores[held] = _scores(clone(estimator).fit(x[fit], y[fit]), x[held])
    return scores


def _folds(trial: Trial) -> Folds:
    """The usable inner folds of a trial's one split, as indices among its training rows."""
    train = trial.splits.train[0]
    masks = zip(trial.folds.train[0][:, train], trial.folds.test[0][:, train], strict=True)
    return [
        (np.flatnonzero(fit), np.flatnonzero(held))
        for fit, held in masks
        if _has_both(trial.dataset.y[train][fit]) and held.any()
    ]


def for_split(estimator: Any, trial: Trial) -> Any:
    """A copy for a trial's one split, in which every `random_state` follows from the seed.

    One of our own estimators also takes the protocol's number of folds, unless it was given one.
    """
    estimator = clone(estimator)
    if isinstance(estimator, MethodClassifier) and estimator.cv == _DEFAULT_CV:
        estimator.set_params(cv=trial.protocol.num_folds)
    names = sorted(n for n in estimator.get_params() if n.split("__")[-1] == "random_state")
    random = np.random.default_rng([trial.protocol.seed, 2, trial.numbers[0]])
    seeds = random.integers(2**31 - 1, size=len(names))
    return estimator.set_params(**dict(zip(names, seeds.tolist(), strict=True)))


def follow_groups_and_time(estimator: Any, trial: Trial) -> None:
    """Gives one of our own estimators a split's inner folds, where its own would mix those."""
    is_structured = trial.dataset.groups is not None or trial.dataset.time is not None
    if is_structured and isinstance(estimator, MethodClassifier):
        estimator.set_params(cv=_folds(trial))


def _search(
    estimator: Any,
    grid: dict[str, list[Any]],
    x: np.ndarray,
    y: np.ndarray,
    folds: Folds,
    criterion: str,
) -> tuple[dict[str, Any], int]:
    """The best setting and the fits that it took. A tie goes to the earlier values."""
    scorable = [(fit, held) for fit, held in folds if _has_both(y[held])]
    num_settings = math.prod(map(len, grid.values()))
    if num_settings == 1 or not scorable:
        return {name: values[0] for name, values in grid.items()}, 0

    def judge(fitted: Any, rows: np.ndarray, labels: np.ndarray) -> float:
        answer = _scores(fitted, rows) if criterion in RANKING_METRICS else fitted.predict(rows)
        return measure(labels, answer, answer == 1)[criterion]

    search = GridSearchCV(estimator, grid, scoring=judge, cv=scorable, refit=False)
    return search.fit(x, y).best_params_, num_settings * len(scorable)


def _scores(estimator: Any, x: np.ndarray) -> np.ndarray:
    if hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(x), float).reshape(len(x))
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(x), float)[:, 1]
    return np.asarray(estimator.predict(x), float)


def _has_both(y: np.ndarray) -> bool:
    return 0 < y.sum() < len(y)
