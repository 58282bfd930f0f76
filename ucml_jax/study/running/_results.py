"""Turning cells' scores into metrics. Nothing here is stored, so a new metric costs no fits."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import pad_to
from ucml_jax._core.curve import Curve
from ucml_jax._core.metric_names import Metric, Metrics, named_metrics, one_number
from ucml_jax._core.training_set import bucket_size
from ucml_jax.metrics import (
    MULTICLASS_NAMES,
    NAMES,
    evaluate_classes,
    find,
    input_of,
    lower_is_better,
)
from ucml_jax.study.protocol import Trial, check_metric, needs_calibration
from ucml_jax.study.running._cells import STAGES, Cell, Job

_DETAILS = ("status", "params", "message", "seconds", "compile_seconds", "fits", "devices")
_compiled = functools.cache(jax.jit)

CALIBRATED_METRICS = ("tuned_f1", "tuned_gmean", "brier", "own_brier")
"""The further columns of a protocol that calibrates."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Results:
    """The outcome of `evaluate`.

    Attributes:
        frame: A row per data set, method and split, with every metric in `metrics.NAMES`, `params`,
            `status`, `failed`, `message`, the timings and any tags. A metric is NaN where the
            cell failed, and where the test rows lack a class that it needs. Data with several
            classes has the metrics of `metrics.evaluate_classes` instead. Its
            `attrs["lower_is_better"]` lists the further metrics that are errors.
        scores: For each row of `frame`, the test rows' scores, or `None` where the cell failed.
    """

    frame: pd.DataFrame
    scores: list[np.ndarray | None]


def built_in_metrics(trial: Trial) -> list[str]:
    """The metrics that each cell of a trial has."""
    recalls = [f"recall_{label}" for label in range(len(trial.dataset.classes))]
    return [*MULTICLASS_NAMES, *recalls] if recalls else list(NAMES)


def further_metrics(metrics: Metrics, trial: Trial) -> dict[str, Metric]:
    """Checks the metrics that were asked for, before anything is fitted."""
    own = dict.fromkeys([*built_in_metrics(trial), *MULTICLASS_NAMES])
    taken = [*own, *NAMES, *CALIBRATED_METRICS, *_DETAILS, *STAGES, *trial.tags]
    found = named_metrics(
        metrics, [*taken, "dataset", "method", "name", "split", "failed", "reused"]
    )
    for name, metric in found.items():
        if metric not in own:
            check_metric("metric", metric, bool(trial.dataset.classes))
        if needs_calibration(metric) and not (trial.protocol.calibrate or trial.dataset.classes):
            raise InputError(
                f"{name} needs a protocol with calibrate=True. For a method's own probabilities, "
                "ask for own_brier, own_log_loss or own_calibration_error."
            )
    return found


def collect(finished: Iterable[tuple[Job, list[Cell], bool]], metrics: Metrics = ()) -> Results:
    """Measures each job's cells. The flag says whether they came from the store."""
    rows, scores = [], []
    for (contender, trial), cells, reused in finished:
        further = further_metrics(metrics, trial)
        calibrated = CALIBRATED_METRICS if trial.protocol.calibrate else ()
        undefined = dict.fromkeys([*built_in_metrics(trial), *further, *calibrated], np.nan)
        shape = (-1, len(trial.dataset.classes)) if trial.dataset.classes else (-1,)
        for at, (number, cell) in enumerate(zip(trial.numbers, cells, strict=True)):
            row = {"dataset": trial.dataset.name, "method": contender.name, "split": number}
            row |= undefined | ({} if cell.scores is None else _measured(cell, trial, at, further))
            row |= {name: vars(cell)[name] for name in (*_DETAILS, *STAGES)}
            rows.append(row | {"failed": cell.scores is None, "reused": reused, **trial.tags})
            scores.append(None if cell.scores is None else cell.scores.reshape(shape))
    frame = pd.DataFrame(rows).astype(dict.fromkeys(STAGES, float))
    frame.attrs["lower_is_better"] = error_metrics(metrics)
    return Results(frame=frame, scores=scores)


def error_metrics(metrics: Metrics) -> list[str]:
    """The columns of those metrics in which lower is better."""
    return [name for name, m in named_metrics(metrics).items() if lower_is_better(_unprefixed(m))]


def _unprefixed(metric: Metric) -> Metric:
    return metric.removeprefix("own_") if isinstance(metric, str) else metric


def _measured(cell: Cell, trial: Trial, at: int, further: dict[str, Metric]) -> dict[str, float]:
    """Probabilities are Platt's, but a method's own for `own_` names and among several classes."""
    y = trial.dataset.y[trial.splits.test[at]]
    scores, predicted = np.asarray(cell.scores), np.asarray(cell.predicted)
    own = cell.probabilities
    if classes := len(trial.dataset.classes):
        scores = scores.reshape(-1, classes)
        predicted = predicted.reshape(-1, classes).argmax(1)
        own = None if own is None else own.reshape(-1, classes)
    platt = own if classes else None
    tuned: dict[str, float] = {}
    if trial.protocol.calibrate:
        platt, tuned = _calibrated(cell, trial.dataset.y[trial.splits.train[at]], y)
    of_own = {name: _unprefixed(m) for name, m in further.items() if _unprefixed(m) != m}
    rest = {n: m for n, m in further.items() if n not in of_own and m not in CALIBRATED_METRICS[:2]}
    values = measure(y, scores, predicted, of_own, own) if of_own else {}
    return values | measure(y, scores, predicted, rest, platt) | tuned


def _calibrated(cell: Cell, train_y: np.ndarray, y: np.ndarray) -> tuple[Any, dict[str, float]]:
    """The test rows' probabilities by Platt's curve, and the columns of `CALIBRATED_METRICS`."""
    from scipy.special import expit

    from ucml_jax.estimators import choose_threshold, platt_scaling

    own = cell.probabilities
    values = {} if own is None else {"own_brier": np.mean((own - y) ** 2)}
    scores, held_out = np.asarray(cell.scores), np.asarray(cell.held_out)
    scored = np.isfinite(held_out)
    labels = train_y[scored] == 1
    if len(np.unique(labels)) < 2:
        return None, values
    for rule in ("f1", "gmean"):
        threshold, _ = choose_threshold(labels, held_out[scored], rule)
        values[f"tuned_{rule}"] = measure(y, scores, scores >= threshold)[rule]
    slope, intercept, _ = platt_scaling(labels, held_out[scored])
    probabilities = expit(slope * scores + intercept)
    return probabilities, values | {"brier": np.mean((probabilities - y) ** 2)}


def measure(
    y: np.ndarray, scores: Any, predicted: Any, metrics: Metrics = (), probabilities: Any = None
) -> dict[str, float]:
    """Computes every metric of one test part, in float64.

    Args:
        y: Labels [n]: 1 for the positive class, else 0; or several classes, numbered from 0.
        scores: Scores [n], higher for the positive class; or [n, classes].
        predicted: The predicted labels [n].
        metrics: Further ones, as for `sweep.run`.
        probabilities: Shaped as the scores, for metrics such as `log_loss`, which are else NaN.

    Returns:
        Each of `metrics.NAMES`, or for several classes those of `metrics.evaluate_classes`, and the
        further ones.
    """
    further = named_metrics(metrics)
    is_binary = np.ndim(scores) == 1
    values = _binary_metrics(np.asarray(y), scores, np.asarray(predicted)) if is_binary else {}
    labels = np.asarray(y, bool if is_binary else np.int32)
    inputs = {"scores": np.asarray(scores, float), "labels": np.asarray(predicted, labels.dtype)}
    inputs |= {} if probabilities is None else {"probabilities": np.asarray(probabilities, float)}
    used = np.ones(len(y), bool)

    def padded(*arrays: np.ndarray) -> list[Any]:  # So that few programs serve all test parts.
        return [pad_to(array, [max(4096, bucket_size(len(y)))]) for array in arrays]

    with jax.enable_x64(True):
        means = {}
        if not is_binary or any(m in MULTICLASS_NAMES and m not in NAMES for m in further.values()):
            arrays = padded(labels.astype(np.int32), inputs["scores"], used, inputs["labels"])
            found = jax.device_get(_compiled(evaluate_classes)(*arrays))
            means = {name: float(found[name]) for name in (*MULTICLASS_NAMES, *found)}
        known = means | values
        values = values or means
        for name, metric in further.items():
            function, given = find(metric), inputs.get(input_of(metric))
            if isinstance(function, str):
                check_name("metric", function, known)
                values[name] = known[function]
            elif given is None:
                values[name] = np.nan
            elif isinstance(metric, str):
                values[name] = float(_compiled(function)(*padded(labels, given, used)))
            else:
                arrays = jax.device_put([labels, given, used])
                values[name] = float(one_number(name, function(*arrays)))
    return values


def _binary_metrics(y: np.ndarray, scores: Any, predicted: np.ndarray) -> dict[str, float]:
    """`metrics.evaluate` on the host, where it needs no compiling."""
    if not (np.isin(y, (0, 1)).all() or np.isin(y, (-1, 1)).all()):
        raise InputError("y must be 1 for the positive class, and 0 (or -1) for all other rows.")
    y, alarm, scores = y > 0, predicted > 0, np.asarray(scores, float)
    tp, fp, fn, tn = (np.float64((a & b).sum()) for a in (alarm, ~alarm) for b in (y, ~y))
    values: dict[str, Any] = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    with np.errstate(divide="ignore", invalid="ignore"):
        recall, false_rate = tp / (tp + fn), fp / (fp + tn)
        for prefix, hit, wrong, missed in (
            ("", tp, fp, fn),
            ("balanced_", recall, false_rate, 1 - recall),
        ):
            known = 1 if hit + missed > 0 else np.nan
            values[f"{prefix}precision"] = known * (hit / (hit + wrong) if hit + wrong else 0)
            for beta in (1, 2):
                hits = (1 + beta**2) * hit
                values[f"{prefix}f{beta}"] = known * hits / (hits + beta**2 * missed + wrong)
        specificity, spread = tn / (fp + tn), np.sqrt((tp + fp) * (fn + tn) * (tp + fn) * (fp + tn))
        curve, is_ranked = Curve.of(y, scores), np.nan if np.isnan(scores).any() or y.all() else 1
        values |= {
            "recall": recall,
            "specificity": specificity,
            "accuracy": (tp + tn) / len(y),
            "balanced_accuracy": (recall + specificity) / 2,
            "gmean": np.sqrt(recall * specificity),
            "mcc": (tp * tn - fp * fn) / spread if spread else 0 * recall * specificity,
            "roc_auc": is_ranked * np.float64(curve.roc_auc()),
            "average_precision": is_ranked * np.float64(curve.average_precision()),
        }
    return {name: float(values[name]) for name in NAMES}
