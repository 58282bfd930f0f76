"""The adapter for JAX method records: all splits, folds and settings as one sweep."""

import dataclasses
import functools
import json
from typing import Any

import jax
import numpy as np

from ucml_jax import sweep
from ucml_jax._core.method import Method, two_class_threshold
from ucml_jax._core.status import Status
from ucml_jax._core.training_set import training_set
from ucml_jax._runtime.timing import timed_warm
from ucml_jax.study.methods import Contender
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import (
    STAGES,
    Cell,
    by_width,
    one_hot,
    setting_text,
    with_held_out,
)
from ucml_jax.sweep._settings import checked_settings

_OPTIONS: dict[str, Any] = {"metrics": (), "x_per_split": True, "bucket": "auto"}


def run(contender: Contender, trial: Trial) -> list[Cell]:
    """Tunes, fits and scores on every split."""
    cells: dict[int, Cell] = {}
    for at, x in by_width(contender.method, trial):
        cells.update(zip(at, _cells(contender, trial.subset(at), x), strict=True))
    return [cells[position] for position in sorted(cells)]


def with_stage_times(
    contender: Contender, trial: Trial, cells: list[Cell], seconds: float
) -> list[Cell]:
    """Times one split's fit and scoring alone. The rest of the batch's `seconds` went to tuning."""
    at = next((at for at, cell in enumerate(cells) if cell.scores is not None), None)
    if at is None:
        return cells
    chosen = {n: v for n, v in json.loads(cells[at].params).items() if n in contender.parameters}
    method = contender.method.with_params(**chosen)
    [(_, (x,))] = by_width(method, trial.subset([at]))
    train, test = (masks[at] for masks in trial.splits)
    data = training_set(x[train], trial.dataset.y[train])
    score = jax.jit(method.score)
    for _ in range(2):  # The first call also loads the programs.
        (model, _), fitting, _ = timed_warm(method.train, jax.random.key(0), data)
        _, scoring, _ = timed_warm(score, model, x[test])
    rest = max(0, seconds * cells[at].devices / len(cells) - fitting - scoring)
    times = zip(STAGES, (rest * (cells[at].fits > 1), fitting, scoring), strict=True)
    stages: dict[str, Any] = dict(times)
    return [dataclasses.replace(cell, **stages) for cell in cells]


def _cells(contender: Contender, trial: Trial, x: np.ndarray) -> list[Cell]:
    method = contender.method
    protocol = trial.protocol
    layout = x[0, 0].size, trial.dataset.pattern_shape
    grid: Any = contender.grid_for(*layout)
    if protocol.search:
        grid = contender.draw(*layout, protocol.search, protocol.seed)
    candidates = checked_settings(method, grid).each()
    data = jax.random.key(protocol.seed), x, trial.dataset.y, trial.splits
    result: Any
    held_out = None
    needs_held_out = protocol.needs_held_out
    if len(candidates) > 1:
        result = sweep.select(
            method,
            *data,
            trial.folds,
            grid,
            criterion=protocol.criterion,
            keep_held_out=needs_held_out,
            **_OPTIONS,
        )
        settings, messages, held_out = result.params, result.messages, result.held_out
    else:
        run = functools.partial(sweep.run, method.with_params(**candidates[0]), *data[:3])
        result = run(trial.splits, keep_scores=True, **_OPTIONS)
        settings = candidates * len(x)
        messages = [Status(code).advice if code else "" for code in result.status]
        if needs_held_out:
            by_fold = run(trial.folds, keep_scores=True, **_OPTIONS).scores
            held_out = np.fmax.reduce(np.asarray(by_fold), axis=1)
    held_out = np.full(x.shape[:2], np.nan) if held_out is None else held_out.astype(float)

    per_fold = len(candidates) if len(candidates) > 1 else needs_held_out
    cells = []
    for at, (train, test) in enumerate(zip(*trial.splits, strict=True)):
        status = Status(result.status[at])
        cell = Cell(
            status.label,
            params=setting_text(settings[at]),
            message=messages[at],
            fits=1 + trial.folds.train.shape[1] * per_fold,
            devices=min(jax.local_device_count(), len(x)),
        )
        if not status.failed:
            cell = _with_scores(cell, method, np.asarray(result.scores)[at][test], trial)
        cells.append(with_held_out(cell, protocol, trial.dataset.y[train], held_out[at][train]))
    return cells


def _with_scores(cell: Cell, method: Method, scores: np.ndarray, trial: Trial) -> Cell:
    labels = scores.argmax(1) if scores.ndim == 2 else scores >= two_class_threshold(method)
    scores = scores.astype(float)
    if method.logits:
        from scipy.special import expit, softmax

        probabilities = softmax(scores, 1) if scores.ndim == 2 else expit(scores)
        cell = dataclasses.replace(cell, probabilities=probabilities)
    return dataclasses.replace(cell, scores=scores, predicted=one_hot(labels, trial))
