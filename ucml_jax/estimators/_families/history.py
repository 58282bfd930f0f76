"""The history of known entities: how far each one's labels departed from what the blend expected.

The blend is fitted and validated for entities that it has never seen. An entity that comes back
adds a random intercept to its score, and a new one adds nothing.
"""

import numpy as np
import pandas as pd
from scipy import special

from ucml_jax.data import Encoder
from ucml_jax.data._related.residuals import combined
from ucml_jax.data._types.robust import MIN_SHARED_ROWS
from ucml_jax.estimators._families.problem import Problem
from ucml_jax.estimators._families.trees import statistics
from ucml_jax.estimators._families.trees.model import inputs_of, key_of, tree_inputs
from ucml_jax.estimators._families.trees.statistics import Key, Statistics
from ucml_jax.estimators._model.calibration import platt_scaling
from ucml_jax.estimators._model.scoring import Score

LAYOUT = Statistics("bool 1 inputs", "long entities", "entities 1")
STEPS = 2**30  # To a deviation: enough to tell one customer's number from the next.

# The strengths of prior that are tried, in rows of the rare class.
_PRIORS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 16)
_LEAST_KAPPA = 0.6  # How far beyond chance the rows of a cell agree in an entity's attribute.
_LEAST_GAIN = 5.0  # In log likelihood, which the best prior must reach on held-out rows.


def fit(problem: Problem, scores: np.ndarray) -> tuple[list[Statistics], np.ndarray] | None:
    """Each head's intercepts, and its scores [head, n] with those that the other rows give.

    There are none unless the history of entities with enough rows to keep helps some head.
    """
    key = key_of(problem.encoder, problem.key)
    if not key:
        return None
    used = problem.weight > 0
    layout = inputs_of(problem.encoder)
    x = problem.encoder.transform(problem.table.take(used), notices=[], level_codes=True)
    is_unknown = (x[:, [place for place in key if place in layout.codes]] == 0).any(1)
    is_unknown |= np.isnan(tree_inputs(layout, x)[:, key]).all(1)
    if len(key) > 1:
        key = _with_attributes(x, key, [*layout.numbers, *layout.codes])
    hashes, entity, sizes = np.unique(
        statistics.cell_hashes(x, key, STEPS), return_inverse=True, return_counts=True
    )
    is_kept = sizes >= MIN_SHARED_ROWS
    is_kept[entity[is_unknown]] = False
    # A row is judged by its entity's other rows: those of other periods, and no copies of it.
    own = pd.util.hash_pandas_object(pd.DataFrame(x), index=False).factorize()[0]
    own = own if problem.periods is None else combined(entity, problem.periods[used])
    mask = np.isin(np.arange(x.shape[1]), key)[None]
    tables, known, helps = [], scores.copy(), False
    for head, y in enumerate(problem.sides):
        scored = ~np.isnan(scores[head, used])
        weight = problem.weight[used] * scored * is_kept[entity]
        slope, intercept, _ = platt_scaling(y, scores[head], problem.weight)
        log_odds = slope * np.nan_to_num(scores[head, used]) + intercept
        intercepts, held_out = _intercepts(y[used], log_odds, weight, entity, own)
        helps |= bool(intercepts.any())
        known[head, used] += held_out / slope
        values = (intercepts[is_kept, None] / slope).astype(np.float32)
        tables.append(Statistics(mask, hashes[is_kept], values))
    return (tables, known) if helps else None


def _with_attributes(x: np.ndarray, key: Key, places: list[int]) -> Key:
    """The key and all that stays the same in its cells, so that no stranger matches by chance."""

    def pairs(*columns: int) -> float:
        sizes = np.unique(statistics.cell_hashes(x, columns, STEPS), return_counts=True)[1]
        return float(sizes @ (sizes - 1))

    def is_fixed(place: int) -> bool:
        chance = pairs(place) / (len(x) * (len(x) - 1))
        return pairs(*key, place) / in_cells - chance > _LEAST_KAPPA * (1 - chance)

    in_cells = pairs(*key) or 1
    return tuple(sorted({*key, *filter(is_fixed, places)}))


def _intercepts(
    y: np.ndarray, log_odds: np.ndarray, weight: np.ndarray, entity: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each entity's shrunken log odds ratio, and each row's without the rows of its `own` code."""
    p = special.expit(log_odds)
    parts = weight * np.array([y, p, ~y, 1 - p])
    totals = np.array([np.bincount(entity, part) for part in parts])
    others = (totals[:, entity] - np.array([np.bincount(own, part)[own] for part in parts])).clip(0)

    def log_ratio(sums: np.ndarray, prior: float) -> np.ndarray:
        logs = np.log(sums + prior)
        return logs[0] - logs[1] - logs[2] + logs[3]

    def loss(z: np.ndarray) -> float:
        return float(weight @ (np.logaddexp(0, z) - y * z))

    prior = min(_PRIORS, key=lambda prior: loss(log_odds + log_ratio(others, prior)))
    helps = loss(log_odds) - loss(log_odds + log_ratio(others, prior)) >= _LEAST_GAIN
    return helps * log_ratio(totals, prior), helps * log_ratio(others, prior)


def scorer(table: Statistics) -> Score:
    """The function from encoded rows to what their entities add to the score."""
    return lambda x: statistics.look_up(table, x, STEPS)[:, 0].astype(float)


def check(table: Statistics, encoder: Encoder, has_codes: bool) -> None:
    """Refuses arrays from a file that could not be scored safely."""
    width = encoder.width + len(inputs_of(encoder).codes)
    if not (has_codes and statistics.is_sound(table, width)):
        raise ValueError("bad history")
