"""The adapter for scikit-learn classifiers, tuned on the same folds and criterion as records."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid

from ucml_jax import metrics
from ucml_jax._base.errors import InputError
from ucml_jax._core.method import Method
from ucml_jax._core.status import Status
from ucml_jax._core.training_set import num_classes
from ucml_jax._runtime.timing import timed_warm
from ucml_jax.study.methods import Contender
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import (
    Cell,
    form_for,
    one_hot,
    setting_text,
    with_caveat,
    with_held_out,
)
from ucml_jax.study.running._results import measure
from ucml_jax.study.running._seeding import (
    Folds,
    has_all_classes,
    inner_folds,
    seeded,
    with_inner_folds,
)
from ucml_jax.sweep._settings import best_setting

_FOLDS_FAILED = Status.FOLDS_FAILED.label
_RANKING_METRICS = ("roc_auc", "average_precision", "macro_roc_auc", "macro_average_precision")


def run(contender: Contender, trial: Trial) -> list[Cell]:
    """Tunes, fits and scores on a trial's one split."""
    protocol = trial.protocol
    (train,), (test,) = trial.splits
    form = contender.columns
    if form == "encoded" and isinstance(record := contender.parameters.get("method"), Method):
        form = form_for(record)  # The classifier of `as_classifier` leaves scaling to its record.
    x = trial.rows(0, form)
    rows = x[train]
    y = trial.dataset.y[train]
    if not has_all_classes(y, trial):
        return [Cell(Status.MISSING_CLASS.label, message=Status.MISSING_CLASS.advice)]
    layout = x.shape[1], trial.dataset.pattern_shape
    if protocol.search:
        settings = contender.draw(*layout, protocol.search, protocol.seed)
    else:
        settings = list(ParameterGrid(contender.grid_for(*layout)))
    estimator = seeded(contender.method, trial, 0)
    folds = inner_folds(trial, 0)
    scorable = [fold for fold in folds if len(settings) > 1 and has_all_classes(y[fold[1]], trial)]
    errors: list[str] = []
    search = estimator, settings, rows, y, scorable, trial, errors
    scored, tuning, _ = timed_warm(_validation_scores, *search)
    if len(errors) == scored.size > 0:
        return [Cell("error", message=f"Every inner fit failed. {errors[0]}")]
    # A tie goes to the earlier setting.
    setting = settings[best_setting(scored, np.zeros(scored.shape), np.arange(len(settings)))]
    estimator.set_params(**clone(setting, safe=False))
    cell = _fitted(with_inner_folds(estimator, trial, 0), rows, y, x[test], trial)
    if cell.scores is None:
        return [cell]

    fits = scored.size
    # An estimator that cross-validates itself has these scores already.
    held_out = getattr(estimator, "held_out_decision_function_", None)
    if protocol.needs_held_out and held_out is None:
        held_out, seconds, _ = timed_warm(_out_of_fold, estimator, rows, y, folds, errors)
        tuning += seconds
        fits += len(folds)
    params = setting_text(setting)
    cell = dataclasses.replace(cell, params=params, fits=fits + 1, tune_seconds=tuning)
    if len(settings) > 1 and np.isnan(scored).all():
        cell = with_caveat(
            cell, _FOLDS_FAILED, "No inner fold could be scored, so nothing was tuned."
        )
    elif errors:
        count = f"{len(errors)} of the {fits} inner fits failed, so only the others were used."
        cell = with_caveat(cell, _FOLDS_FAILED, f"{count} {errors[0]}")
    return [with_held_out(cell, protocol, y, held_out)]


def _fitted(estimator: Any, rows: Any, y: np.ndarray, tested: Any, trial: Trial) -> Cell:
    with warnings.catch_warnings(record=True, action="always") as caught:
        _, fitting, _ = timed_warm(estimator.fit, rows, y)
        scores, scoring, _ = timed_warm(_scores, estimator, tested, num_classes(y))
        predicted = estimator.predict(tested)
        probabilities = _probabilities(estimator, tested)
    if not np.isfinite(scores).all():
        return Cell(Status.NON_FINITE.label, message="The method gave a score that is not finite.")
    if np.shape(predicted) != (len(tested),) or not np.isin(predicted, y).all():
        labels = "a class's number" if trial.dataset.classes else "0 or 1"
        raise InputError(f"predict must give {labels} for each row, as a classifier does.")
    unfinished = [each.message for each in caught if issubclass(each.category, ConvergenceWarning)]
    return Cell(
        status=(Status.MAX_STEPS if unfinished else Status.OK).label,
        scores=scores,
        predicted=one_hot(np.asarray(predicted), trial),
        message=str(unfinished[0]).partition("\n")[0] if unfinished else "",
        probabilities=probabilities,
        fit_seconds=fitting,
        score_seconds=scoring,
    )


def _out_of_fold(estimator: Any, x: Any, y: Any, folds: Folds, errors: list[str]) -> np.ndarray:
    scores = np.full(len(y), np.nan)
    # The fit on all rows has passed these checks, which are much of a small ensemble's time.
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for fit, held in folds:
            with _recording_errors(errors):
                fitted = clone(estimator).fit(x.take(fit, axis=0), y[fit])
                scores[held] = _scores(fitted, x.take(held, axis=0), 2)
    return scores


def _validation_scores(
    estimator: Any,
    settings: list[dict[str, Any]],
    x: Any,
    y: np.ndarray,
    folds: Folds,
    trial: Trial,
    errors: list[str],
) -> np.ndarray:
    """The criterion [fold, setting], negated if lower is better. It is NaN where a fit raised."""
    criterion = trial.protocol.criterion
    function = metrics.find(criterion)
    is_of_labels = not callable(function) and criterion not in _RANKING_METRICS
    scored = np.full((len(folds), len(settings)), np.nan)
    for at in np.ndindex(scored.shape):
        fit, held = folds[at[0]]
        rows = x.take(held, axis=0)
        with _recording_errors(errors):
            fitted = clone(estimator).set_params(**clone(settings[at[1]], safe=False))
            fitted.fit(x.take(fit, axis=0), y[fit])
            predicted = np.zeros(len(held), int)
            if is_of_labels or metrics.input_of(criterion) == "labels":
                predicted = np.asarray(fitted.predict(rows))
                scores = one_hot(predicted, trial)
            elif metrics.input_of(criterion) == "probabilities":
                if (scores := _probabilities(fitted, rows)) is None:
                    raise InputError("The criterion needs predict_proba. Choose another.")
            else:
                scores = _scores(fitted, rows, num_classes(y))
            found = measure(y[held], scores, predicted, {"criterion": criterion}, scores)
            scored[at] = found["criterion"]
    return -scored if metrics.lower_is_better(criterion) else scored


@contextlib.contextmanager
def _recording_errors(errors: list[str]) -> Iterator[None]:
    """An inner fit may fail, as SMOTE does on too few positives, and leave the others to decide."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        errors.append(" ".join(f"{type(error).__name__}: {error}".split()))


def _probabilities(estimator: Any, x: Any) -> Any:
    if not hasattr(estimator, "predict_proba"):
        return None
    found = np.asarray(estimator.predict_proba(x), float)
    return found[:, 1] if found.shape[1] == 2 else found


def _scores(estimator: Any, x: Any, count: int) -> np.ndarray:
    # Unlike a softmax's logits, probabilities can be compared between rows.
    prefers_probabilities = count > 2 or not hasattr(estimator, "decision_function")
    if prefers_probabilities and (found := _probabilities(estimator, x)) is not None:
        return found
    if hasattr(estimator, "decision_function"):
        shape = (len(x), count) if count > 2 else (len(x),)
        return np.asarray(estimator.decision_function(x), float).reshape(shape)
    predicted = np.asarray(estimator.predict(x), float)
    return np.eye(count)[predicted.astype(int)] if count > 2 else predicted
