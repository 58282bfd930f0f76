"""Target statistics: how common the rare class is among the rows that share some columns' values.

A key is a set of columns, and a cell is one combination of their values. A training row must not
see its own label, so its statistics come from the folds that would train a model to test it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ucml_jax.data._types.robust import MIN_SHARED_ROWS
from ucml_jax.splits import Splits

Key: TypeAlias = tuple[int, ...]

# The positives that are added to a cell's count and to its expected count.
_PRIOR = 1.0
# Standardised numbers are equal when they round to the same of this many steps per deviation.
STEPS = 4096
GAP_STEPS = 2.0**40


class Statistics(NamedTuple):
    """The statistics of all training rows, with which new rows are scored.

    Attributes:
        keys: Each key's columns, as a mask [key, column].
        cells: The hashes of all keys' cells, sorted.
        values: Each cell's log ratio of positives to those expected, and its share of the rows.
    """

    keys: Any
    cells: Any
    values: Any


LAYOUT = Statistics("bool keys inputs", "long cells", "cells 2")


def cell_hashes(x: np.ndarray, key: Key, steps: int = STEPS) -> np.ndarray:
    """A 64-bit hash [n] of the key and of each row's values in it. Model files depend on it."""
    return _hashes_of_keys(x, np.array([sorted(key)]), steps)[:, 0]


def _hashes_of_keys(x: np.ndarray, columns: np.ndarray, steps: int) -> np.ndarray:
    """The hashes [n, key] for each key's sorted columns [key, place], padded with -1."""
    hashes = np.zeros((len(x), len(columns)), np.uint64)
    for column in columns.T:
        own = column >= 0
        values = np.rint(x[:, column[own]] * steps)
        bits = np.where(np.isnan(values), GAP_STEPS, values).astype(np.int64).view(np.uint64)
        hashes[:, own] = mixed(mixed(hashes[:, own] + (column[own] + 1).astype(np.uint64)) + bits)
    return hashes.view(np.int64)


def mixed(bits: Any) -> Any:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def cross_fit(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    keys: Sequence[Key],
    part: np.ndarray,
    folds: Splits,
) -> tuple[Statistics, np.ndarray]:
    """Learns the statistics of the rows in `part`, and gives features [n, 2·keys] for all rows.

    A row outside `part` gets those statistics. One inside gets those of the part's rows that train
    the first fold to test it, or zeros if no fold does. No other row's label is read.
    """
    features = np.zeros((len(x), len(keys), 2), np.float32)
    hashes, tables = [np.zeros(0, np.int64)], [np.zeros((0, 2), np.float32)]
    fold_of = np.where(part & folds.test.any(0), folds.test.argmax(0), -1)
    for place, key in enumerate(keys):
        distinct, cell = np.unique(cell_hashes(x, key), return_inverse=True)
        table = _table(cell, y, weight * part)
        features[~part, place] = table[cell[~part]]
        for fold in np.unique(fold_of[fold_of >= 0]):
            rows = fold_of == fold
            features[rows, place] = _table(cell, y, weight * (part & folds.train[fold]))[cell[rows]]
        hashes.append(distinct[table[:, 1] > 0])
        tables.append(table[table[:, 1] > 0])
    cells, first = np.unique(np.concatenate(hashes), return_index=True)
    masks = np.array([np.isin(np.arange(x.shape[1]), key) for key in keys], bool)
    statistics = Statistics(masks.reshape(-1, x.shape[1]), cells, np.concatenate(tables)[first])
    return statistics, features.reshape(len(x), -1)


def _table(cell: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    positives, share = (
        np.bincount(cell, weight * y),
        np.bincount(cell, weight) / (weight.sum() or 1),
    )
    ratio = (positives + _PRIOR) / (share * positives.sum() + _PRIOR)
    # A smaller cell would give its rows' labels away. It reads as a new one: neither high nor low.
    is_kept = np.bincount(cell, weight > 0) >= MIN_SHARED_ROWS
    return (np.column_stack([np.log(ratio), share]) * is_kept[:, None]).astype(np.float32)


def is_sound(statistics: Statistics, width: int) -> bool:
    """Whether arrays from a file can be looked up for rows of this width."""
    keys, cells, _ = statistics
    return keys.shape[1] == width and bool((cells[1:] > cells[:-1]).all())


def look_up(statistics: Statistics, x: np.ndarray, steps: int = STEPS) -> np.ndarray:
    """The values of new rows' cells, key by key. A cell that training lacked has zeros."""
    keys, cells, values = statistics
    width = len(keys) * values.shape[1]
    if not len(cells):
        return np.zeros((len(x), width), np.float32)
    columns = np.argsort(~keys, axis=1, kind="stable")[:, : keys.sum(1).max()]
    hashes = _hashes_of_keys(x, np.where(np.take_along_axis(keys, columns, 1), columns, -1), steps)
    found = cells.searchsorted(hashes).clip(max=len(cells) - 1)
    return (values[found] * (cells[found] == hashes)[..., None]).reshape(len(x), width)
