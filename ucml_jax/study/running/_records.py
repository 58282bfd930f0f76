"""The adapter for JAX method records: all splits, folds and settings in one compiled program."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from ucml_jax import sweep
from ucml_jax._method import checked_axes, two_class_threshold
from ucml_jax._status import Status
from ucml_jax.splits import Splits
from ucml_jax.study.methods import Contender
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import Cell, by_width, one_hot, setting_text, with_held_out
from ucml_jax.study.running._seeding import seed_key


def run(contender: Contender, trial: Trial) -> list[Cell]:
    """Tunes, fits and scores on every split."""
    cells: dict[int, Cell] = {}
    for at, x in by_width(trial):
        outer, inner = (Splits(s.train[at], s.test[at]) for s in (trial.splits, trial.folds))
        part = dataclasses.replace(trial, splits=outer, folds=inner)
        cells.update(zip(at, _cells(contender, part, x), strict=True))
    return [cells[position] for position in sorted(cells)]


def _cells(contender: Contender, trial: Trial, x: np.ndarray) -> list[Cell]:
    method, protocol = contender.method, trial.protocol
    grid = checked_axes(method, contender.grid_for(x.shape[-1], trial.dataset.pattern_shape))
    num_settings, num_folds = math.prod(map(len, grid.values())), trial.folds.train.shape[1]
    data = seed_key(protocol.seed), x, trial.dataset.y, trial.splits
    common: dict[str, Any] = {"metrics": (), "x_per_split": True}
    if num_settings > 1:
        chosen = sweep.select(
            method, *data, trial.folds, grid, criterion=protocol.criterion, **common
        )
        settings, codes, scores = chosen.params, chosen.status, chosen.scores
    else:
        settings = [{name: values[0] for name, values in grid.items()}] * len(x)
        result = sweep.run(method.with_params(**settings[0]), *data, keep_scores=True, **common)
        codes, scores = result.status, np.asarray(result.scores)

    fits = 1 + num_folds * (num_settings * (num_settings > 1) + protocol.needs_held_out)
    cells = []
    for setting, code, row, test in zip(settings, codes, scores, trial.splits.test, strict=True):
        status, own = Status(code), row[test]
        labels = own.argmax(1) if own.ndim == 2 else own >= two_class_threshold(method)
        cells.append(
            Cell(
                status=status.label,
                scores=None if status.failed else own.astype(float),
                predicted=None if status.failed else one_hot(labels, trial),
                params=setting_text(setting),
                message=status.advice if status else "",
                fits=fits,
                devices=min(jax.local_device_count(), len(x)),
            )
        )
    if not protocol.needs_held_out:
        return cells
    held_out = _out_of_fold(method, trial, x, settings)
    return [
        with_held_out(cell, protocol, trial.dataset.y[train], row[train])
        for cell, row, train in zip(cells, held_out, trial.splits.train, strict=True)
    ]


def _out_of_fold(
    method: Any, trial: Trial, x: np.ndarray, settings: list[dict[str, Any]]
) -> np.ndarray:
    """Each training row's score [split, n] from the fold that held it out, at its setting."""
    scores = np.full(x.shape[:2], np.nan)
    data = seed_key(trial.protocol.seed), x, trial.dataset.y, trial.folds
    for setting in {tuple(setting.values()): setting for setting in settings}.values():
        result = sweep.run(
            method.with_params(**setting), *data, metrics=(), keep_scores=True, x_per_split=True
        )
        chose_it = np.array([other == setting for other in settings])
        scores[chose_it] = np.fmax.reduce(np.asarray(result.scores), axis=1)[chose_it]
    return scores
