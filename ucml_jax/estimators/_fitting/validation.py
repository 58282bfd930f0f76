"""What a model keeps of its validation rows, to calibrate and to set any threshold later."""

import numpy as np

from ucml_jax.data._related import Relations
from ucml_jax.data._types.robust import MIN_SHARED_ROWS
from ucml_jax.data._types.times import days_spanned
from ucml_jax.estimators._fitting.folds import Folds
from ucml_jax.estimators._fitting.spec import Rows
from ucml_jax.estimators._model.fitted import Validation


def periods_of(relations: Relations, folds: Folds) -> np.ndarray | None:
    """If the folds are in time order, each row's period: the last fold that trains before it."""
    if relations.time is None:
        return None
    starts = [relations.time[test].min() for test in folds.masks.test if test.any()]
    return (np.searchsorted(np.sort(starts), relations.time, "right") - 1).clip(0)


def validation_of(
    rows: Rows, relations: Relations, folds: Folds, amounts: np.ndarray | None, scored: np.ndarray
) -> Validation:
    """The validation of the `scored` rows. No weight or amount in it is one row's own."""
    codes = rows.codes[scored]
    periods = periods_of(relations, folds)
    rows_per_day = None
    if (days := relations.days) is not None:
        within = (rows.weight > 0) & (days[scored].min() <= days) & (days <= days[scored].max())
        rows_per_day = int(within.sum()) / days_spanned(days[within])
    return Validation(
        codes=codes,
        weight=_shared(codes, rows.weight[scored]),
        description=folds.description,
        rows=scored,
        amounts=None if amounts is None else _shared(codes, amounts[scored]),
        rows_per_day=rows_per_day,
        groups=None
        if relations.groups is None or relations.by_chance
        else relations.groups[scored],
        periods=None if periods is None else periods[scored],
    )


def _shared(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Replaces each value that few rows of a class have by the mean of a run of similar ones."""
    shared = values.astype(float)
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        _, place, sizes = np.unique(values[rows], return_inverse=True, return_counts=True)
        unusual = rows[sizes[place] < MIN_SHARED_ROWS]
        rows = unusual if len(unusual) >= MIN_SHARED_ROWS or not len(unusual) else rows
        rows = rows[np.argsort(values[rows], kind="stable")]
        run = np.arange(len(rows)) * (len(rows) // MIN_SHARED_ROWS) // max(1, len(rows))
        shared[rows] = (np.bincount(run, values[rows]) / np.bincount(run))[run]
    return shared
