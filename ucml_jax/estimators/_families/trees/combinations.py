"""Finding the combinations of columns whose cells explain what a first model got wrong.

Trees need many splits to single out one day of one month, or one agent of one company. A target
statistic of the combination needs none, so it pays to search for those that matter.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

from ucml_jax.estimators._families.trees.statistics import Key, cell_hashes

MOST_KEYS = 6
_MOST_COLUMNS = 10  # In one key.
_MOST_CANDIDATES = 32  # The columns that are combined: those that say most alone.
_MOST_PAIRS_TIMES_ROWS = 10_000_000
_MOST_SEEDS = 24  # The columns and pairs that are tried again for a further key.
_MOST_ROWS = 100_000
_BEAM = 3
_LEAST_Z = 3.5
_LEAST_GAIN = 0.1  # What a further column must add to z.
_BLOCKS = 5
# A number can join a key if its values have this many rows each, on average.
_LEAST_REPEATS = 8


class Residuals(NamedTuple):
    """A model's errors y - p and their variances p(1 - p), both weighted, and each row's block."""

    error: np.ndarray
    variance: np.ndarray
    block: np.ndarray

    def sums(self, cell: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
        """Each of the values, added up by [block, cell]."""
        size = cell.max() + 1
        place = self.block * size + cell
        return [np.bincount(place, each, _BLOCKS * size).reshape(-1, size) for each in values]

    def z(self, cell: np.ndarray) -> float:
        """How far errors agree within cells but across blocks, in deviations of pure chance.

        It is the sum of eᵢ·eⱼ over such pairs, in which each cell is divided by its variance + 1.
        """
        squares = (self.error**2 + self.variance) / 2  # Either alone misjudges rare positives.
        errors, variances, squares = self.sums(cell, self.error, self.variance, squares)
        shrinkage = 1 / (variances.sum(0) + 1)
        agreement, spread = (each.sum(0) ** 2 - (each**2).sum(0) for each in (errors, squares))
        return float(shrinkage @ agreement / np.sqrt(2 * shrinkage**2 @ spread.clip(0) + 1e-9))

    def correction(self, cell: np.ndarray) -> np.ndarray:
        """What each row's log-odds gain from the errors of its cell in the other blocks."""
        errors, variances = (s.sum(0) - s for s in self.sums(cell, self.error, self.variance))
        step = (errors / (variances + 1))[self.block, cell]
        return step * (step @ self.error) / (step**2 @ self.variance + 1e-9)


def find_combinations(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    log_odds: np.ndarray,
    fold_of: np.ndarray,
    columns: Sequence[int],
    categories: Sequence[int],
) -> list[Key]:
    """Picks keys one at a time, each by a beam search on the errors that the earlier ones leave.

    Args:
        x: The rows [n, inputs].
        y: Their labels.
        weight: Their weights.
        log_odds: A model's out-of-fold log-odds. Rows with NaN are not read.
        fold_of: Each row's fold. Errors within one are not compared, since it may hold a group.
        columns: Those that may join a key if their values repeat.
        categories: Those that may in any case.
    """
    rows = np.flatnonzero(~np.isnan(log_odds))
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
    if y[rows].all() or not y[rows].any():
        return []
    cells = {}
    for column in [*columns, *categories]:
        cell, distinct = pd.factorize(cell_hashes(x[rows, column, None], (0,)))
        if 1 < len(distinct) <= len(rows) / (1 if column in categories else _LEAST_REPEATS):
            cells[column] = cell
    y, weight, log_odds, found = y[rows], weight[rows], log_odds[rows], list[Key]()

    @functools.lru_cache(32)
    def cell_of(key: Key) -> np.ndarray:
        last = cells[key[-1]]
        return pd.factorize(cell_of(key[:-1]) * (last.max() + 1) + last)[0] if key[1:] else last

    def residuals_at(log_odds: np.ndarray) -> Residuals:
        # Errors with a mean other than zero would agree in every cell.
        bounded = log_odds.clip(-20, 20)
        shift = optimize.brentq(lambda b: weight @ (y - special.expit(bounded + b)), -99, 99)
        p = special.expit(bounded + shift)
        return Residuals(weight * (y - p), weight * p * (1 - p), fold_of[rows] % _BLOCKS)

    # Two columns can matter together though neither does alone, so all pairs are tried.
    plain = residuals_at(np.full(len(rows), log_odds.mean()))
    most = min(_MOST_CANDIDATES, math.isqrt(2 * _MOST_PAIRS_TIMES_ROWS // len(rows)))
    candidates = sorted(cells, key=lambda column: -plain.z(cells[column]))[:most]
    seeds: list[Key] = [key for size in (1, 2) for key in itertools.combinations(candidates, size)]
    while len(found) < MOST_KEYS:
        residuals = residuals_at(log_odds)
        z = functools.cache(lambda key, residuals=residuals: residuals.z(cell_of(key)))
        seeds = sorted(seeds, key=z, reverse=True)[:_MOST_SEEDS]
        if not (key := _best_key(seeds, candidates, z, found)):
            break
        found.append(tuple(sorted(key)))
        log_odds = log_odds + residuals.correction(cell_of(key))
    return found


def _best_key(
    ranked: list[Key], columns: list[int], z: Callable[..., float], taken: list[Key]
) -> Key:
    """Extends the best keys while that raises z. Gives none if the best could be chance."""
    best: Key = ()
    for step in range(_MOST_COLUMNS - 1):
        new = next((key for key in ranked if tuple(sorted(key)) not in taken), None)
        if not new or (best and z(new) < z(best) + _LEAST_GAIN and step > 1):
            break
        best = new if not best or z(new) >= z(best) + _LEAST_GAIN else best
        longer = {
            frozenset((*k, c)): (*k, c) for k in ranked[:_BEAM] for c in columns if c not in k
        }
        ranked = sorted(longer.values(), key=z, reverse=True)
    return best if best and z(best) >= _LEAST_Z else ()
