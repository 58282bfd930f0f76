"""Turning cells' scores into metrics. Nothing here is stored, so a new metric costs no fits."""

import dataclasses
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
from ucml_jax.estimators import choose_threshold
from ucml_jax.metrics import (
    MULTICLASS_NAMES,
    NAMES,
    evaluate_classes,
)
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import Cell, Job

_DETAILS = ("status", "params", "message", "seconds", "compile_seconds", "fits", "devices")

CALIBRATED_METRICS = ("tuned_f1", "tuned_gmean", "brier", "own_brier")
"""The further columns of a protocol that calibrates."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Results:
    """The outcome of `evaluate`.

    Attributes:
        frame: A row per data set, method and split, with every metric in `metrics.NAMES`, `params`,
            `status`, `failed`, `message`, the timings and any tags. A metric is NaN where the
            cell failed, and where the test rows lack a class that it needs. Data with several
            classes has the metrics of `metrics.evaluate_classes` instead.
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
    taken = [*own, *NAMES, *CALIBRATED_METRICS, *_DETAILS, *trial.tags]
    found = named_metrics(
        metrics, [*taken, "dataset", "method", "name", "split", "failed", "reused"]
    )
    for name in (metric for metric in found.values() if isinstance(metric, str)):
        check_name("metric", name, own)
    return found


def collect(finished: Iterable[tuple[Job, list[Cell], bool]], metrics: Metrics = ()) -> Results:
    """Measures each job's cells. The flag says whether they came from the store."""
    rows, scores = [], []
    for (contender, trial), cells, reused in finished:
        y, further = trial.dataset.y, further_metrics(metrics, trial)
        for number, train, test, cell in zip(trial.numbers, *trial.splits, cells, strict=True):
            row = {"dataset": trial.dataset.name, "method": contender.name, "split": number}
            details = {name: vars(cell)[name] for name in _DETAILS}
            details |= {"failed": cell.scores is None, "reused": reused}
            values = dict.fromkeys([*built_in_metrics(trial), *further], np.nan)
            own, predicted = cell.scores, np.asarray(cell.predicted)
            if own is not None and trial.dataset.classes:
                shape = -1, len(trial.dataset.classes)
                own, predicted = own.reshape(shape), predicted.reshape(shape).argmax(1)
            if own is not None:
                values |= measure(y[test], own, predicted, further)
            if trial.protocol.calibrate:
                values |= _calibrated(cell, y[train], y[test])
            rows.append({**row, **values, **details, **trial.tags})
            scores.append(own)
    return Results(frame=pd.DataFrame(rows), scores=scores)


def _calibrated(cell: Cell, train_y: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Applies to the test rows the thresholds and the Platt curve of the out-of-fold scores."""
    from scipy.special import expit

    from ucml_jax.estimators import platt_scaling

    values = dict.fromkeys(CALIBRATED_METRICS, np.nan)
    if cell.probabilities is not None:
        values["own_brier"] = np.mean((cell.probabilities - y) ** 2)
    if cell.scores is None or cell.held_out is None:
        return values
    scored = np.isfinite(cell.held_out)
    labels, held_out = train_y[scored] == 1, cell.held_out[scored]
    if len(np.unique(labels)) < 2:
        return values
    for rule in ("f1", "gmean"):
        threshold, _ = choose_threshold(labels, held_out, rule)
        values[f"tuned_{rule}"] = measure(y, cell.scores, cell.scores >= threshold)[rule]
    slope, intercept, _ = platt_scaling(labels, held_out)
    return values | {"brier": np.mean((expit(slope * cell.scores + intercept) - y) ** 2)}


def measure(y: np.ndarray, scores: Any, predicted: Any, metrics: Metrics = ()) -> dict[str, float]:
    """Computes every metric of one test part, in float64.

    Args:
        y: Labels [n]: 1 for the positive class, else 0; or several classes, numbered from 0.
        scores: Scores [n], higher for the positive class; or [n, classes].
        predicted: The predicted labels [n].
        metrics: Further ones, as for `sweep.run`.

    Returns:
        Each of `metrics.NAMES`, or for several classes those of `metrics.evaluate_classes`, and the
        further ones.
    """
    further, is_binary = named_metrics(metrics), np.ndim(scores) == 1
    values = _binary_metrics(np.asarray(y), scores, np.asarray(predicted)) if is_binary else {}
    with jax.enable_x64(True):
        means = {}
        if not is_binary or any(isinstance(m, str) and m not in NAMES for m in further.values()):
            columns = np.column_stack([y, predicted, np.ones(len(y)), scores]).astype(float)
            found = jax.device_get(
                _measure_classes(pad_to(columns, [max(4096, bucket_size(len(y)))]))
            )
            means = {name: float(found[name]) for name in (*MULTICLASS_NAMES, *found)}
        values, known = values or means, means | values
        labels, used = np.asarray(y, bool if is_binary else np.int32), np.ones(len(y), bool)
        for name, metric in further.items():
            if isinstance(metric, str):
                check_name("metric", metric, known)
                values[name] = known[metric]
            else:
                arrays = jax.device_put((labels, np.asarray(scores, float), used))
                values[name] = float(one_number(name, metric(*arrays)))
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


@jax.jit
def _measure_classes(columns: jax.Array) -> dict[str, jax.Array]:
    scores = columns[:, 3] if columns.shape[1] == 4 else columns[:, 3:]
    return evaluate_classes(columns[:, 0], scores, columns[:, 2] > 0, columns[:, 1])
