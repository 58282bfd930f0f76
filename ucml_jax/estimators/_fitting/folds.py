"""The inner folds, whose scores calibrate a model and set its threshold, with their description."""

import numbers
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from ucml_jax import splits
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import count, quote
from ucml_jax._core import folds as _folds
from ucml_jax.data._related import Relations

DEFAULT_FOLDS = 5
_GAP = 0.03  # As a share of the time that the rows span.


class Folds(NamedTuple):
    """Masks [fold, n], their description, and a notice if there are fewer than were asked for."""

    masks: splits.Splits
    description: str
    notice: str | None = None


def seeks_relations(cv: Any) -> bool:
    """Whether `cv` leaves the folds to us, and does not say that the rows are independent."""
    return cv is None or isinstance(cv, numbers.Real)


def make_folds(
    cv: Any,
    classes: np.ndarray,
    codes: np.ndarray,
    relations: Relations,
    used: np.ndarray,
    seed: int,
) -> Folds:
    """Folds from a number, `"rows"`, a scikit-learn splitter, or pairs of row indices.

    Those that we make are of the `used` rows alone, as if the others had been deleted.
    """
    groups = relations.groups
    time = relations.time
    cv = DEFAULT_FOLDS if cv is None or (isinstance(cv, str) and cv == "rows") else cv
    if isinstance(cv, numbers.Real | str):
        if not isinstance(cv, numbers.Integral) or not 2 <= int(cv) <= 100:
            raise InputError(
                f"The number of folds (cv) must be from 2 to 100, or 'rows', not {cv!r}."
            )
        real = used if relations.sources is None else used & (relations.sources[:, 0] < 0)
        groups = None if groups is None else pd.factorize(groups[real])[0]
        folds = (
            _stratified(int(cv), classes, codes[real], groups, seed)
            if time is None
            else _in_time_order(int(cv), classes, codes[real], groups, time[real])
        )
        train, test = _folds.on_all_rows(folds.masks, real)
        if relations.sources is not None:
            train = _with_oversampled(train | (used & ~real), relations.sources)
        return folds._replace(masks=splits.Splits(train, test))
    if time is not None:
        raise InputError("time makes its own folds. Give cv as a number, or leave time out.")
    pairs = check_cv(cv).split(np.empty((len(codes), 1)), codes, groups)
    masks = splits.from_indices(pairs, len(codes))
    if (masks.train & masks.test).any():
        raise InputError("cv puts a row in both the training and the test part of a fold.")
    return Folds(masks, count(len(masks.train), "given fold"))


def allows_time_order(
    cv: Any,
    classes: np.ndarray,
    codes: np.ndarray,
    relations: Relations,
    used: np.ndarray,
    seed: int,
) -> bool:
    """Whether every class is tested by some fold in time order that trains on all of them."""
    try:
        train, test = make_folds(cv, classes, codes, relations, used, seed).masks
    except InputError:
        return False
    is_whole = [len(np.unique(codes[rows])) == len(classes) for rows in train]
    return len(np.unique(codes[test[is_whole].any(0)])) == len(classes)


def statistic_folds(
    cv: Any,
    folds: splits.Splits,
    classes: np.ndarray,
    codes: np.ndarray,
    relations: Relations,
    used: np.ndarray,
    seed: int,
) -> splits.Splits:
    """Those for target statistics. Given folds serve if they test most rows, in small parts."""
    are_given = not (cv is None or np.isscalar(cv))
    if are_given and len(folds.test) > 2 and folds.test[:, used].any(0).mean() > 0.5:
        return folds
    if not are_given and len(folds.test) == DEFAULT_FOLDS:
        return folds
    try:
        return make_folds(DEFAULT_FOLDS, classes, codes, relations, used, seed).masks
    except InputError:  # Given folds may test a class that lies within one group.
        return folds


def _with_oversampled(train: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """An oversampled row is never tested, and trains only where the rows that made it do."""
    made = np.flatnonzero(sources[:, 0] >= 0)
    while not (kept := train[:, sources[made, 0]] & train[:, sources[made, 1]])[
        train[:, made]
    ].all():
        train[:, made] &= kept
    return train


def _stratified(
    wanted: int, classes: np.ndarray, codes: np.ndarray, groups: np.ndarray | None, seed: int
) -> Folds:
    unit = "row" if groups is None else "group"
    groups = np.arange(len(codes)) if groups is None else groups
    spread = _folds.groups_per_class(codes, groups, len(classes))
    fewest = f"The class {quote(classes[np.argmin(spread)])} has {count(min(spread), unit)}"
    if min(spread) < 2:
        raise InputError(f"{fewest}, and validation needs at least 2. Use finer groups, or none.")
    number = min(wanted, *spread)
    fold_of = _folds.stratify_classes(codes, groups, number, np.random.default_rng(seed))
    description = f"{number} stratified folds" + (" of whole groups" if unit == "group" else "")
    notice = f"{fewest}, so there are {number} folds, not {wanted}." if number < wanted else None
    return Folds(splits.Splits(*_folds.held_out(fold_of, number)), description, notice)


def _in_time_order(
    wanted: int, classes: np.ndarray, codes: np.ndarray, groups: np.ndarray | None, time: np.ndarray
) -> Folds:
    rare = np.bincount(codes).argmin()
    ends = _folds.period_ends(time, codes == rare, wanted)
    name = quote(classes[rare])
    if not len(ends):
        raise InputError(
            f"Nearly all rows of {name} share one time, so none can be tested on earlier ones. "
            "Use a finer time, or none."
        )
    notice = f"The times of {name} allow {count(len(ends), 'fold')}, not {wanted}."
    description = f"{count(len(ends), 'fold')} in time order"
    description += "" if groups is None else ", with groups kept apart"
    train, test = _folds.time_folds(time, ends, groups)
    masks = splits.Splits(_with_gaps(train, test, time, codes), test)
    return Folds(masks, description, notice if len(ends) < wanted else None)


def _with_gaps(
    train: np.ndarray, test: np.ndarray, time: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Leaves out the rows just before each test period, unless that takes most of a class.

    A storm that straddles the boundary would reward a model for expecting its last day forever.
    """
    gap = _GAP * np.ptp(np.quantile(time, [0.02, 0.98]))
    starts = np.where(test, time, np.inf).min(1, keepdims=True)
    earlier = train & (time < starts - gap)
    classes = codes[:, None] == np.unique(codes)
    is_enough = (3 * (earlier.astype(int) @ classes) >= train.astype(int) @ classes).all(1)
    return np.where(is_enough[:, None], earlier, train)
