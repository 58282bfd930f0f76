"""The ways of dividing rows: at random, by group, in time order, or as supplied."""

import heapq
import math

import numpy as np

from ucml_jax import splits
from ucml_jax._errors import InputError
from ucml_jax.data import Dataset
from ucml_jax.splits import Splits

SCHEMES = {
    "auto": "",
    "halves": "stratified half splits",
    "stratified": "folds of repeated stratified cross-validation",
    "grouped": "folds of repeated grouped cross-validation",
    "time": "time-ordered splits",
    "supplied": "supplied folds",
}


def choose_scheme(dataset: Dataset, asked: str) -> str:
    """Resolves `auto`, and refuses a scheme that does not suit the data."""
    needs = {
        "time": (dataset.time, "--time=COLUMN"),
        "grouped": (dataset.groups, "--groups=COLUMN or --keep_duplicates_together"),
        "supplied": (dataset.folds, "a folder of KEEL folds"),
    }
    if asked == "auto":
        return next((name for name, (held, _) in needs.items() if held is not None), "stratified")
    if asked in needs and needs[asked][0] is None:
        raise InputError(f"--validation={asked} needs {needs[asked][1]}.")
    if dataset.time is not None and asked != "time":
        raise InputError(f"--validation={asked} would ignore --time. Give --validation=time.")
    if dataset.groups is not None and asked == "supplied":
        raise InputError("Supplied folds cannot keep groups together. Give --validation=grouped.")
    return "grouped" if asked == "stratified" and dataset.groups is not None else asked


def outer(dataset: Dataset, scheme: str, num_splits: int, num_folds: int, seed: int) -> Splits:
    """Masks [split, n]."""
    y, groups = dataset.y, dataset.groups
    if scheme == "supplied":
        test = np.unique(np.asarray(dataset.folds))[:, None] == dataset.folds
        return Splits(~test, test)
    if scheme == "time":
        drawn = _forward(dataset, np.ones(len(y), bool), num_splits, start=0.5)
        if not (drawn.train.any(1) & drawn.test.any(1)).all():
            raise InputError(
                f"There are too few different times, or groups that end early, for {num_splits} "
                "time-ordered splits. Lower --num_splits."
            )
        return drawn
    if scheme == "halves" and groups is None:
        return splits.stratified(y, num_splits, seed=seed)
    if (fewest := np.bincount(y, minlength=2).min()) < 3:
        raise InputError(f"Validation needs at least 3 rows of each class, but one has {fewest}.")
    everything = np.ones((num_splits, len(y)), bool)
    count = 2 if scheme == "halves" else num_folds
    repeats = _random_folds(dataset, Splits(everything, ~everything), count, seed)
    if scheme == "halves":
        return Splits(repeats.train[:, 0], repeats.test[:, 0])
    return Splits(*(masks.reshape(-1, len(y))[:num_splits] for masks in repeats))


def inner(dataset: Dataset, within: Splits, num_folds: int, seed: int) -> Splits:
    """Masks [split, fold, n] inside the training parts, under the same rules as the splits."""
    if dataset.time is None:
        return _random_folds(dataset, within, num_folds, seed)
    parts = [_forward(dataset, rows, num_folds, start=0.5) for rows in within.train]
    return Splits(*map(np.stack, zip(*parts, strict=True)))


def _random_folds(dataset: Dataset, within: Splits, num_folds: int, seed: int) -> Splits:
    y, groups = dataset.y.astype(bool), dataset.groups
    if groups is None:
        return splits.folds(y, num_folds, within=within, seed=seed)
    fewest = min(len(np.unique(groups[part & side])) for part in within.train for side in (y, ~y))
    if fewest < 2:
        raise InputError(
            "Grouped validation needs each class in at least 2 groups of every training part, "
            f"but one is in {fewest}. Use smaller groups, or more rows."
        )
    num_folds = min(num_folds, fewest)
    fold_of = np.full(within.train.shape, -1)
    for index, part in enumerate(within.train):
        random = np.random.default_rng([seed, 3, index])
        fold_of[index, part] = _deal_groups(groups[part], y[part], num_folds, random)
    test = fold_of[:, None, :] == np.arange(num_folds)[None, :, None]
    return Splits(within.train[:, None, :] & ~test, test)


def _deal_groups(
    groups: np.ndarray, y: np.ndarray, num_folds: int, random: np.random.Generator
) -> np.ndarray:
    """Gives each row's fold. Groups come in random order, each to the fold that is most short.

    scikit-learn's `StratifiedGroupKFold` sorts groups by size, so its repeats can be all alike.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    positives, negatives = np.bincount(codes, y), np.bincount(codes, ~y)
    fold_of = np.full(len(positives), -1)
    for counts in (positives, negatives):
        heap = sorted((counts[fold_of == fold].sum(), fold) for fold in range(num_folds))
        for group in random.permutation(np.flatnonzero((counts > 0) & (fold_of < 0))):
            total, fold = heap[0]
            heapq.heapreplace(heap, (total + counts[group], fold))
            fold_of[group] = fold
    return fold_of[codes]


def _forward(dataset: Dataset, rows: np.ndarray, count: int, start: float) -> Splits:
    """Cuts the rows after the earliest share `start` into periods, each tested on all before it.

    Rows of one time stay together, and the groups in a test period are withheld from training.
    """
    time = np.asarray(dataset.time)
    ordered = np.sort(time[rows])
    times = np.unique(ordered)
    shares = start + (1 - start) * np.arange(count) / count
    cuts = np.searchsorted(times, ordered[(shares * len(ordered)).astype(int)])
    # Where many rows share a time, move the cuts apart so that each period has a time of its own.
    steps = np.arange(count)
    cuts = np.maximum.accumulate(cuts.clip(min=1) - steps).clip(max=len(times) - count) + steps
    edges = np.append(times[cuts.clip(min=0)], math.inf)[:, None]
    train, test = rows & (time < edges[:-1]), rows & (time >= edges[:-1]) & (time < edges[1:])
    if dataset.groups is not None:
        train &= ~np.array([np.isin(dataset.groups, dataset.groups[period]) for period in test])
    return Splits(train, test)
