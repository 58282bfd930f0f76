"""Finding a key: the columns whose values name an entity, such as a customer, with many rows.

A beam search looks for the columns whose cells hold rows with agreeing errors. That could also be
a real effect of those columns, so a key must look like a name as well.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ucml_jax.data._related.residuals import Residuals, binned, combined
from ucml_jax.data._types.columns import is_id_name

Key: TypeAlias = tuple[int, ...]

LARGEST_SHARE = 0.15
"""A cell with more of the rows is no entity, but a placeholder such as "guest"."""

_LEAST_Z = 5.0
_LEAST_CORRELATION = 0.08
_BEAM = 3
_MOST_CANDIDATES = 24
_MOST_COLUMNS = 8
_MOST_TRIED = 40
_FINE_BINS = 100
_CELLS_PER_BIN = 10
_LEAST_CELLS = 30
_LEAST_NAMED_CELLS = 10
# A text column with fewer levels than this, and more rows in each than this, is a category.
_CATEGORY_LEVELS = 100
_CATEGORY_ROWS = 50
_LEAST_EXCESS = 1.5


class Coded(NamedTuple):
    """A column as codes from 0, which for numbers and dates are in their order."""

    name: str
    codes: np.ndarray
    is_ordered: bool


def cells_of(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Each row's cell in some columns' codes. Each row of a placeholder's cell is on its own."""
    cell = functools.reduce(combined, columns)
    is_placeholder = (np.bincount(cell) > LARGEST_SHARE * len(cell))[cell]
    return np.where(is_placeholder, cell.max() + is_placeholder.cumsum(), cell)


def agrees(residuals: Residuals, cell: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the cells hold agreeing errors that the groups do not keep together yet."""
    z, correlation = residuals.agreement(cell, groups)
    return z >= _LEAST_Z and correlation >= _LEAST_CORRELATION


def is_named_key(column: Coded) -> bool:
    """Whether a column is called an ID and repeats, which needs no evidence from the labels."""
    distinct = column.codes.max() + 1
    return is_id_name(column.name) and _LEAST_CELLS <= distinct < 0.9 * len(column.codes)


def candidate_keys(columns: Sequence[Coded], residuals: Residuals) -> Iterator[Key]:
    """The keys that look like an entity's, from the strongest agreement down."""

    @functools.lru_cache(64)
    def cell_of(key: Key) -> np.ndarray:
        last = columns[key[-1]].codes
        return combined(cell_of(key[:-1]), last) if key[1:] else last

    found: dict[frozenset[int], float] = {}

    def z(key: Key) -> float:
        if frozenset(key) not in found:
            found[frozenset(key)] = residuals.agreement(cell_of(key)).z
        return found[frozenset(key)]

    repeating = [(at,) for at, c in enumerate(columns) if 0 < c.codes.max() < len(c.codes) - 5]
    ranked: list[Key] = sorted(repeating, key=z, reverse=True)
    candidates = [key[0] for key in ranked[:_MOST_CANDIDATES]]
    for size in range(2, _MOST_COLUMNS + 1):
        best = max(found.values(), default=0)
        longer = {
            frozenset((*k, c)): (*k, c) for k in ranked[:_BEAM] for c in candidates if c not in k
        }
        ranked = sorted(longer.values(), key=z, reverse=True)
        if not ranked or (size > 2 and z(ranked[0]) < 1.02 * best):
            break
    strong = [tuple(sorted(key)) for key, value in found.items() if value >= _LEAST_Z]
    # Of nearly equal keys the shorter comes first, since a needless column could split an entity.
    strong.sort(key=lambda key: -z(key) * 0.97 ** len(key))
    for key in strong[:_MOST_TRIED] + [key for key in strong[_MOST_TRIED:] if len(key) == 1]:
        if _looks_like_a_name([columns[at] for at in key], cell_of(key), residuals):
            yield key


def _looks_like_a_name(key: list[Coded], cell: np.ndarray, residuals: Residuals) -> bool:
    """It has many small cells, and their labels are not a smooth function of their values."""
    sizes = np.bincount(cell)
    if len(key) == 1 and is_id_name(key[0].name):
        return len(sizes) >= _LEAST_NAMED_CELLS
    shares = sizes[sizes <= LARGEST_SHARE * len(cell)] / len(cell)
    if len(sizes) < _LEAST_CELLS or shares @ shares > shares.sum() ** 2 / _LEAST_CELLS:
        return False
    numbers = sorted((c for c in key if c.is_ordered), key=lambda c: c.codes.max())
    if len(key) == 1 and not numbers:
        return len(sizes) >= _CATEGORY_LEVELS or sizes.mean() <= _CATEGORY_ROWS
    # A day that is spelled as two numbers has no more pairs than chance gives it.
    is_fine_grid = len(numbers) == len(key) and numbers[-1].codes.max() >= 20
    chance = np.prod([_pair_share(column.codes) for column in key])
    if not is_fine_grid and _pair_share(cell) < _LEAST_EXCESS * chance:
        return False
    if not numbers:
        return True
    # Films of seven minutes are mostly cartoons, but they are not one film.
    bins = min(_FINE_BINS, len(sizes) // _CELLS_PER_BIN)
    finer = (combined(binned(c.codes, True, bins), binned(c.codes, False)) for c in numbers)
    left = residuals.without(finer).agreement(cell)
    half = residuals.agreement(cell).correlation / 2
    if left.z < _LEAST_Z or left.correlation < half:
        return False
    others = [column.codes for column in key if column is not numbers[-1]]
    order = np.lexsort([numbers[-1].codes, *others])
    rank = np.empty_like(cell)
    rank[order] = np.cumsum(np.diff(cell[order], prepend=-1) != 0)
    between_neighbours = residuals.agreement(rank // 2, cell).correlation
    return between_neighbours < half


def _pair_share(codes: np.ndarray) -> float:
    """The chance that two rows have one code."""
    sizes = np.bincount(codes).astype(float)
    return float(sizes @ (sizes - 1)) / max(1, len(codes) * (len(codes) - 1))


def repeats_by_chance(columns: Sequence[np.ndarray], cell: np.ndarray, y: np.ndarray) -> bool:
    """Whether the columns have so few combinations that new rows will equal training rows too."""
    for side in (y, ~y):
        chance = np.prod([_pair_share(codes[side]) for codes in columns])
        if _pair_share(cell[side]) > 10 * chance:
            return False
    return bool(np.prod(list(map(_pair_share, columns))) * len(y) >= 1)
