"""Turning cells' scores into metrics. Nothing here is stored, so a new metric costs no fits."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from ucml_jax import metrics
from ucml_jax._arrays import pad_to
from ucml_jax._training_set import bucket_size
from ucml_jax.estimators import choose_threshold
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
            cell failed, and where the test rows lack a class that it needs.
        scores: For each row of `frame`, the test rows' scores, or `None` where the cell failed.
    """

    frame: pd.DataFrame
    scores: list[np.ndarray | None]


def collect(finished: Iterable[tuple[Job, list[Cell], bool]]) -> Results:
    """Measures each job's cells. The flag says whether they came from the store."""
    rows, scores = [], []
    for (contender, trial), cells, reused in finished:
        y = trial.dataset.y
        for number, train, test, cell in zip(trial.numbers, *trial.splits, cells, strict=True):
            row = {"dataset": trial.dataset.name, "method": contender.name, "split": number}
            details = {name: vars(cell)[name] for name in _DETAILS}
            details |= {"failed": cell.scores is None, "reused": reused}
            values = dict.fromkeys(metrics.NAMES, np.nan)
            if cell.scores is not None:
                values = measure(y[test], cell.scores, cell.predicted)
            if trial.protocol.calibrate:
                values |= _calibrated(cell, y[train], y[test])
            rows.append({**row, **values, **details, **trial.tags})
            scores.append(cell.scores)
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


def measure(y: np.ndarray, scores: Any, predicted: Any) -> dict[str, float]:
    """Computes every metric of one test part, in float64. Parts of similar size share a program.

    Args:
        y: Labels [n]: 1 for the positive class, else 0.
        scores: Scores [n], higher for the positive class.
        predicted: Which rows [n] were called positive.

    Returns:
        Each of `metrics.NAMES`.
    """
    columns = np.array([y, scores, predicted, np.ones(len(y))], float)
    columns = pad_to(columns, (4, max(4096, bucket_size(len(y)))))
    with jax.enable_x64(True):
        return dict(zip(metrics.NAMES, np.asarray(_measure(columns)).tolist(), strict=True))


@jax.jit
def _measure(columns: jax.Array) -> jax.Array:
    y, scores, predicted, mask = columns[0], columns[1], columns[2] > 0, columns[3] > 0
    values = metrics.evaluate(y, scores, 0.0, mask)
    values |= metrics.from_counts(metrics.counts(y, predicted, mask))
    return jnp.stack([values[name].astype(scores.dtype) for name in metrics.NAMES])
