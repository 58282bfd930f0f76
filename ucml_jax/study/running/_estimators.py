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

from ucml_jax._core.status import Status
from ucml_jax._core.training_set import num_classes
from ucml_jax.study.methods import Contender
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import Cell, one_hot, setting_text, with_held_out
from ucml_jax.study.running._results import measure
from ucml_jax.study.running._seeding import (
    Folds,
    has_all_classes,
    inner_folds,
    seeded,
    with_inner_folds,
)

_RANKING_METRICS = ("roc_auc", "average_precision", "macro_roc_auc", "macro_average_precision")


def run(contender: Contender, trial: Trial) -> list[Cell]:
    """Tunes, fits and scores on a trial's one split."""
    return [_cell(contender, trial)]


def _cell(contender: Contender, trial: Trial) -> Cell:
    protocol, train, test = trial.protocol, trial.splits.train[0], trial.splits.test[0]
    x = trial.rows(0, contender.columns)
    rows, y = x[train], trial.dataset.y[train]
    if not has_all_classes(y, trial):
        return Cell(Status.MISSING_CLASS.label, message=Status.MISSING_CLASS.advice)
    folds = inner_folds(trial, 0)
    estimator = seeded(contender.method, trial, 0)
    grid = contender.grid_for(x.shape[1], trial.dataset.pattern_shape)
    with warnings.catch_warnings(action="ignore"):
        setting, fits = _search(estimator, grid, rows, y, folds, trial)
        estimator.set_params(**clone(setting, safe=False))
    with_inner_folds(estimator, trial, 0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator.fit(rows, y)
        scores, predicted = _scores(estimator, x[test], num_classes(y)), estimator.predict(x[test])
    if not np.isfinite(scores).all():
        return Cell(Status.NON_FINITE.label, message="The method gave a score that is not finite.")
    if np.shape(predicted) != (test.sum(),) or not np.isin(predicted, y).all():
        labels = "a class's number" if trial.dataset.classes else "0 or 1"
        return Cell(
            "error", message=f"predict must give {labels} for each row, as a classifier does."
        )
    unfinished = [each.message for each in caught if issubclass(each.category, ConvergenceWarning)]
    cell = Cell(
        status=(Status.MAX_STEPS if unfinished else Status.OK).label,
        scores=scores,
        predicted=one_hot(np.asarray(predicted), trial),
        params=setting_text(setting),
        message=str(unfinished[0]).partition("\n")[0] if unfinished else "",
        fits=fits + 1,
    )
    if protocol.calibrate and hasattr(estimator, "predict_proba"):
        cell = dataclasses.replace(cell, probabilities=estimator.predict_proba(x[test])[:, 1])
    if not protocol.needs_held_out:
        return cell
    # An estimator that cross-validates itself has these scores already.
    held_out = getattr(estimator, "held_out_decision_function_", None)
    if held_out is None:
        held_out = _out_of_fold(estimator, rows, y, folds)
        cell = dataclasses.replace(cell, fits=cell.fits + len(folds))
    return with_held_out(cell, protocol, y, held_out)


def _out_of_fold(estimator: Any, x: Any, y: np.ndarray, folds: Folds) -> np.ndarray:
    scores = np.full(len(y), np.nan)
    # The fit on all rows has passed these checks, which are much of a small ensemble's time.
    unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
    with warnings.catch_warnings(action="ignore"), unchecked:
        for fit, held in folds:
            fitted = clone(estimator).fit(x.take(fit, axis=0), y[fit])
            scores[held] = _scores(fitted, x.take(held, axis=0), 2)
    return scores


def _search(
    estimator: Any,
    grid: dict[str, list[Any]],
    x: Any,
    y: np.ndarray,
    folds: Folds,
    trial: Trial,
) -> tuple[dict[str, Any], int]:
    """The best setting and the fits that it took. A tie goes to the earlier values."""
    criterion, count = trial.protocol.criterion, num_classes(y)
    scorable = [(fit, held) for fit, held in folds if has_all_classes(y[held], trial)]
    num_settings = math.prod(map(len, grid.values()))
    if num_settings == 1 or not scorable:
        return {name: values[0] for name, values in grid.items()}, 0

    def judge(fitted: Any, rows: Any, labels: np.ndarray) -> float:
        if callable(criterion) or criterion in _RANKING_METRICS:
            scores, predicted = _scores(fitted, rows, count), np.zeros(len(rows), int)
        else:
            predicted = np.asarray(fitted.predict(rows))
            scores = one_hot(predicted, trial)
        return measure(labels, scores, predicted, {"criterion": criterion})["criterion"]

    search = GridSearchCV(estimator, grid, scoring=judge, cv=scorable, refit=False)
    return search.fit(x, y).best_params_, num_settings * len(scorable)


def _scores(estimator: Any, x: Any, count: int) -> np.ndarray:
    if count > 2:  # Unlike a softmax's logits, probabilities can be compared between rows.
        for name in ("predict_proba", "decision_function"):
            if hasattr(estimator, name):
                return np.asarray(getattr(estimator, name)(x), float).reshape(len(x), count)
        return np.eye(count)[np.asarray(estimator.predict(x), int)]
    if hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(x), float).reshape(len(x))
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(x), float)[:, 1]
    return np.asarray(estimator.predict(x), float)
