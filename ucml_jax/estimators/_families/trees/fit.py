"""Fitting the tree members on each fold and on all rows, with statistics of each fit's own."""

import functools
from collections import Counter
from collections.abc import Callable
from concurrent import futures
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import special

from ucml_jax.data import Encoder
from ucml_jax.estimators._families.trees import boosting
from ucml_jax.estimators._families.trees.combinations import MOST_KEYS, find_combinations
from ucml_jax.estimators._families.trees.forest import Forest
from ucml_jax.estimators._families.trees.members import FIRST, Member
from ucml_jax.estimators._families.trees.model import Trees, inputs_of
from ucml_jax.estimators._families.trees.statistics import Key, Statistics, cross_fit
from ucml_jax.splits import Splits

Fit: TypeAlias = tuple[np.ndarray, np.ndarray]  # The masks of its training and its test rows.

# A category with more levels than this gets a target statistic beside its one-hot columns.
_FEW_LEVELS = 8
# On fewer rows, the search for keys is twice as slow in threads, which contend for Python's lock.
_ROWS_FOR_THREADS = 10_000


class Rows(NamedTuple):
    """The training rows from `tree_inputs`. No mask holds a row without weight.

    Attributes:
        folds: Those that validate.
        statistic_folds: Those by which target statistics are cross-fitted inside any fit.
        entity: The key that names an entity. No fold could see its statistic, so it gets none.
    """

    x: np.ndarray
    weight: np.ndarray
    encoder: Encoder
    folds: Splits
    statistic_folds: Splits
    entity: Key = ()
    in_time_order: bool = False


def fit_trees(
    rows: Rows,
    y: np.ndarray,
    members: dict[str, Member],
    seed: int,
    advance: Callable[[int], object],
) -> tuple[Trees, np.ndarray]:
    """Gives the trees of all rows, and the out-of-fold scores [n, member] by sorted name.

    A fold whose training rows lack a class is passed over, and a row without a score has NaN.
    """
    x, weight, encoder, folds, statistic_folds, *_ = rows
    pairs = zip(folds.train, folds.test, strict=True)
    usable = [(a, b) for a, b in pairs if b.any() and 0 < y[a].sum() < a.sum()]
    fits = [(np.ones(len(y), bool), np.zeros(len(y), bool)), *usable]
    tested = np.sum([test for _, test in fits], axis=0)
    rare_rows = int(min(y.sum(), (~y).sum()))
    totals = {name: np.zeros(len(y)) for name in members}
    forests, rounds, learnt = dict[str, Forest](), dict[str, int](), list[Statistics]()

    def held_out(name: str) -> np.ndarray:
        return np.where(tested > 0, totals[name] / tested.clip(1), np.nan)

    def binned(keys: list[list[Key]] | None, place: int) -> boosting.Binned:
        features, fit = x[:, : encoder.width], fits[place]
        if keys:
            statistics, extra = cross_fit(x, y, weight, keys[place], fit[0], statistic_folds)
            learnt.extend([statistics] if place == 0 else [])
            features = np.hstack([features, extra])
        return boosting.binned(features, y, weight, *fit, shared)

    with boosting.thread_pool(len(y)) as (pool, shared):
        for uses_statistics in (False, True):
            stage = {n: m for n, m in members.items() if m.uses_statistics == uses_statistics}
            keys = _keys_of_fits(rows, y, held_out(FIRST), fits, pool) if uses_statistics else None
            # The first batch has the fit on all rows, and settles the rounds of the later ones.
            for start in range(0, len(fits), boosting.FITS_AT_ONCE):
                batch = range(start, len(fits))[: boosting.FITS_AT_ONCE]
                data = list(pool.map(functools.partial(binned, keys), batch))
                for name, member in stage.items():
                    params = member.params(len(y), rare_rows, encoder.width) | {"seed": seed}
                    boosted = boosting.boost(
                        data, params, pool, rounds.get(name), advance, rows.in_time_order
                    )
                    rounds[name] = boosted.rounds
                    forests |= {name: boosted.forest} if boosted.forest else {}
                    for place, scores in zip(batch, boosted.scores, strict=True):
                        totals[name][fits[place][1]] += scores
                del data
    return Trees(learnt[0], forests), np.column_stack([held_out(name) for name in sorted(members)])


def _keys_of_fits(
    rows: Rows, y: np.ndarray, scores: np.ndarray, fits: list[Fit], pool: futures.Executor
) -> list[list[Key]]:
    """Each fold finds keys of its own, so that its test rows do not choose them.

    The blend trusts a member for what it did on the folds. So the fit on all rows also gets the
    keys that several folds share.
    """
    each: Any = pool.map if len(y) >= _ROWS_FOR_THREADS else map
    own, *folds = each(lambda fit: _keys(rows, y, np.where(fit[0], scores, np.nan)), fits)
    votes = Counter(key for keys in folds for key in keys if key not in own)
    shared = [key for key, count in votes.most_common(MOST_KEYS) if count > len(folds) / 4]
    return [own + shared, *folds]


def _keys(rows: Rows, y: np.ndarray, scores: np.ndarray) -> list[Key]:
    """The categories of many levels, and the combinations found among the rows with a score."""
    inputs, texts = inputs_of(rows.encoder), (c for c in rows.encoder.columns if c.kind == "text")
    levels = zip(inputs.codes, (len(column.levels) for column in texts), strict=True)
    single: list[Key] = [
        (code,) for code, count in levels if count > _FEW_LEVELS and (code,) != rows.entity
    ]
    known = ~np.isnan(scores)
    if not 0 < y[known].sum() < known.sum():
        return single
    log_odds = scores + special.logit(np.average(y[known], weights=rows.weight[known]))
    fold_of = rows.statistic_folds.test.argmax(0)
    found = find_combinations(
        rows.x, y, rows.weight, log_odds, fold_of, inputs.numbers, inputs.codes
    )
    return list(dict.fromkeys([*single, *found]))
