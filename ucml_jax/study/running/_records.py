"""The adapter for JAX method records: all splits, folds and settings in one compiled program."""

import dataclasses
import math
import sys
from typing import Any

import jax
import numpy as np

from ucml_jax import sweep
from ucml_jax._core.arrays import pad_to
from ucml_jax._core.method import Axes, Method, checked_axes, two_class_threshold
from ucml_jax._core.status import Status
from ucml_jax.splits import Splits
from ucml_jax.study.methods import Contender
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import Cell, by_width, one_hot, setting_text, with_held_out
from ucml_jax.study.running._seeding import seed_key

_WIDTHS = (16, 64)
_MOST_PADDED_ROWS = 6144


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
    common: dict[str, Any] = {"metrics": (), "x_per_split": True}
    if _shares_programs(method, grid, x) and not trial.dataset.classes:
        # UCML's ridge is relative to the mean over the columns, which those of zeros would lower.
        width = next(width for width in _WIDTHS if x.shape[-1] <= width)
        method = method.with_params(ridge=method.params["ridge"] * width / x.shape[-1])
        x, common["bucket"] = pad_to(x, [*x.shape[:2], width]), "coarse"
    data = seed_key(protocol.seed), x, trial.dataset.y, trial.splits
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
    held_out = _out_of_fold(method, trial, x, settings, common)
    return [
        with_held_out(cell, protocol, trial.dataset.y[train], row[train])
        for cell, row, train in zip(cells, held_out, trial.splits.train, strict=True)
    ]


def _shares_programs(method: Method, grid: Axes, x: np.ndarray) -> bool:
    """Whether this is UCML's own fast solver on a small table.

    Its fits take far less time than compiling, and columns of zeros change nothing in them.
    """
    ucml = sys.modules.get("ucml_jax.ucml")  # An import would tie every record's cells to UCML's.
    if ucml is None or method not in (ucml.method(), ucml.method(soft=True)):
        return False
    is_small = x.ndim == 3 and x.shape[1] <= _MOST_PADDED_ROWS and x.shape[2] <= _WIDTHS[-1]
    is_fast = method.params["solver"] == "fast" and method.params["ablation"] in (None, "nocost")
    return is_small and is_fast and grid.keys() <= {"sigma2_scale", "cost_scale"}


def _out_of_fold(
    method: Any, trial: Trial, x: np.ndarray, settings: list[dict[str, Any]], common: dict[str, Any]
) -> np.ndarray:
    """Each training row's score [split, n] from the fold that held it out, at its setting."""
    scores = np.full(x.shape[:2], np.nan)
    data = seed_key(trial.protocol.seed), x, trial.dataset.y, trial.folds
    for setting in {tuple(setting.values()): setting for setting in settings}.values():
        result = sweep.run(method.with_params(**setting), *data, keep_scores=True, **common)
        chose_it = np.array([other == setting for other in settings])
        scores[chose_it] = np.fmax.reduce(np.asarray(result.scores), axis=1)[chose_it]
    return scores
