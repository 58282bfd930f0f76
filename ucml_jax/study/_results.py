"""Turning cells' scores into metrics. Nothing here is stored, so a new metric costs no fits."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from ucml_jax import metrics
from ucml_jax._training_set import bucket_size
from ucml_jax.study._cells import Cell, Job

_METRIC_COLUMNS = (
    *("tp", "fp", "fn", "tn", "precision", "recall", "f1", "f2"),
    *("balanced_precision", "balanced_f1", "balanced_f2", "gmean", "roc_auc", "average_precision"),
)
_PLACE = ("dataset", "method", "split")
_TIMINGS = ("seconds", "compile_seconds", "fits", "devices", "reused")


@dataclasses.dataclass(frozen=True, eq=False)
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
        for number, test, cell in zip(trial.numbers, trial.splits.test, cells, strict=True):
            row = {"dataset": trial.dataset.name, "method": contender.name, "split": number}
            details = vars(cell) | {"failed": cell.scores is None, "reused": reused}
            answer = details.pop("scores"), details.pop("predicted")
            values = dict.fromkeys(metrics.NAMES, np.nan)
            if cell.scores is not None:
                values = measure(trial.dataset.y[test], *answer)
            rows.append({**row, **values, **details, **trial.tags})
            scores.append(cell.scores)
    return Results(pd.DataFrame(rows), scores)


def measure(y: np.ndarray, scores: Any, predicted: Any) -> dict[str, float]:
    """Every metric of one test part, in float64. Parts of similar size share a program."""
    columns = np.zeros((4, max(4096, bucket_size(len(y)))))
    columns[:, : len(y)] = y, scores, predicted, np.ones(len(y))
    with jax.enable_x64(True):
        return dict(zip(metrics.NAMES, np.asarray(_measure(columns)).tolist(), strict=True))


@jax.jit
def _measure(columns: jax.Array) -> jax.Array:
    y, scores, predicted, mask = columns[0], columns[1], columns[2] > 0, columns[3] > 0
    values = metrics.evaluate(y, scores, 0.0, mask)
    values |= metrics.from_counts(metrics.counts(y, predicted, mask))
    return jnp.stack([values[name].astype(scores.dtype) for name in metrics.NAMES])


def results_file(frame: pd.DataFrame, extra: Iterable[str]) -> pd.DataFrame:
    """The columns of `results.csv`, which one seed decides, followed by the `extra` ones."""
    names = dict.fromkeys([*_PLACE, *_METRIC_COLUMNS, "params", "status", *extra])
    counts: Mapping[str, str] = dict.fromkeys(metrics.Counts._fields, "Int64")
    figures = dict.fromkeys(metrics.NAMES, 6)
    table = frame.astype(dict.fromkeys(metrics.NAMES, float)).round(figures)
    return table.astype(counts)[list(names)]


def timings_file(frame: pd.DataFrame, extra: Iterable[str]) -> pd.DataFrame:
    """The columns of `timings.csv`, which differ from run to run."""
    table = frame[[*_PLACE, *extra, *_TIMINGS, "status", "message"]]
    return table.round({"seconds": 6, "compile_seconds": 6})
