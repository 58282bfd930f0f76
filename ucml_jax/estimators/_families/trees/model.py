"""The fitted tree members, and the inputs that they take."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ucml_jax.data import Encoder
from ucml_jax.estimators._families.trees import forest
from ucml_jax.estimators._families.trees import statistics as _statistics
from ucml_jax.estimators._families.trees.forest import Forest
from ucml_jax.estimators._families.trees.statistics import Statistics

_CHUNK_VALUES = 2**23


class Trees(NamedTuple):
    """Each member's forest by name. Its features are the encoded columns, then the statistics."""

    statistics: Statistics
    forests: dict[str, Forest]


class Inputs(NamedTuple):
    """What the columns of `Encoder.transform(level_codes=True)` are, by their places."""

    numbers: list[int]  # With dates and their parts.
    gaps: list[tuple[int, int]]  # A number, and the indicator of its gaps.
    flags: list[int]  # Those indicators, and one-hot levels.
    codes: list[int]  # Each text column's level as a number. They follow all the others.


def inputs_of(encoder: Encoder) -> Inputs:
    """Tells the trees which columns are numbers, gaps and categories."""
    found, start = Inputs([], [], [], []), 0
    for column in encoder.columns:
        places = list(range(start, start := start + column.width))
        if column.kind == "text":
            found.flags.extend(places)
            found.codes.append(encoder.width + len(found.codes))
            continue
        if column.marks_gaps:
            found.flags.append(indicator := places.pop(1))
            found.gaps.extend((place, indicator) for place in places)
        found.numbers.extend(places)
    return found


def tree_inputs(inputs: Inputs, x: np.ndarray) -> np.ndarray:
    """Encoded rows as float32, with their gaps back as NaN and their flags as 0 or 1."""
    rows = x.astype(np.float32)
    rows[:, inputs.flags] = rows[:, inputs.flags] > 0
    places, indicators = np.array(inputs.gaps, np.intp).reshape(-1, 2).T
    rows[:, places] = np.where(rows[:, indicators] > 0, np.nan, rows[:, places])
    return rows


def tree_scorer(
    statistics: Statistics, forests: Sequence[Forest], encoder: Encoder
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from encoded rows to each forest's log-odds over the base rate [n, forest]."""
    inputs, scorers = inputs_of(encoder), list(map(forest.forest_scorer, forests))

    def scores(x: np.ndarray) -> np.ndarray:
        found, size = np.zeros((len(x), len(forests))), max(1, _CHUNK_VALUES // x.shape[1])
        for start in range(0, len(x), size):
            rows = tree_inputs(inputs, x[start : start + size])
            rows = np.hstack([rows[:, : encoder.width], _statistics.look_up(statistics, rows)])
            found[start : start + size] = np.column_stack([scorer(rows) for scorer in scorers])
        return found

    return scores


def trees_layout(names: Iterable[str]) -> Trees:
    """The named members' arrays, each with its axes in its place."""

    def own(axes: str, place: int) -> str:
        return axes.replace("trees nodes", f"trees{place} nodes{place}")

    forests = {
        name: jax.tree.map(lambda axes, place=place: own(axes, place), forest.LAYOUT)
        for place, name in enumerate(names)
    }
    return Trees(_statistics.LAYOUT, forests)


def check_trees(trees: Trees, encoder: Encoder) -> None:
    """Refuses arrays from a file that could not be scored safely."""
    keys, cells, _ = trees.statistics
    width = encoder.width + len(inputs_of(encoder).codes)
    if keys.shape[1] != width or (cells[1:] <= cells[:-1]).any() or (len(keys) and not len(cells)):
        raise ValueError("bad statistics")
    if not all(forest.is_sound(f, encoder.width + 2 * len(keys)) for f in trees.forests.values()):
        raise ValueError("bad trees")
