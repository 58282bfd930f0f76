"""The fitted tree members, and the inputs that they take."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ucml_jax.data import Encoder
from ucml_jax.estimators._families.trees import forest
from ucml_jax.estimators._families.trees.forest import Forest
from ucml_jax.estimators._families.trees.statistics import (
    LAYOUT,
    Key,
    Statistics,
    is_sound,
    look_up,
)

_CHUNK_VALUES = 2**23


class Trees(NamedTuple):
    """Each member's forest by name. Its features are the encoded columns, then the statistics."""

    statistics: Statistics
    forests: dict[str, Forest]


class Places(NamedTuple):
    """What the columns of `Encoder.transform(level_codes=True)` are, by their places."""

    numbers: list[int]  # With dates and their parts.
    gaps: list[tuple[int, int]]  # A number, and the indicator of its gaps.
    flags: list[int]  # Those indicators, and one-hot levels.
    codes: list[int]  # Each text column's level as a number. They follow all the others.


def inputs_of(encoder: Encoder) -> Places:
    """Tells the trees which columns are numbers, gaps and categories."""
    found, start = Places([], [], [], []), 0
    for column in encoder.columns:
        places = list(range(start, start := start + column.width))
        if column.kind == "text":
            found.flags.extend(places)
            found.codes.append(encoder.width + len(found.codes))
            continue
        flags = (
            [places.pop(1) for _ in range(column.marks_gaps + len(column.sentinels))]
            if places
            else []
        )
        found.flags.extend(flags)
        found.gaps.extend((place, flag) for place in places for flag in flags)
        found.numbers.extend(places)
    return found


def key_of(encoder: Encoder, names: Sequence[str]) -> Key:
    """The places of the named columns' values or level codes; none if one of them is left out."""
    places = inputs_of(encoder)
    texts = [column.name for column in encoder.columns if column.kind == "text"]
    found = {encoder.sources[place]: place for place in reversed(places.numbers)}
    found |= dict(zip(texts, places.codes, strict=True))
    return tuple(sorted(found[name] for name in names)) if found.keys() >= {*names} else ()


def tree_inputs(inputs: Places, x: np.ndarray) -> np.ndarray:
    """Encoded rows as float32, with their gaps back as NaN and their flags as 0 or 1."""
    rows = x.astype(np.float32)
    rows[:, inputs.flags] = rows[:, inputs.flags] > 0
    places, indicators = np.array(inputs.gaps, np.intp).reshape(-1, 2).T
    row, gap = np.nonzero(rows[:, indicators])
    rows[row, places[gap]] = np.nan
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
            rows = np.hstack([rows[:, : encoder.width], look_up(statistics, rows)])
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
    return Trees(LAYOUT, forests)


def check_trees(trees: Trees, encoder: Encoder) -> None:
    """Refuses arrays from a file that could not be scored safely."""
    keys = trees.statistics.keys
    if not is_sound(trees.statistics, encoder.width + len(inputs_of(encoder).codes)):
        raise ValueError("bad statistics")
    if not all(forest.is_sound(f, encoder.width + 2 * len(keys)) for f in trees.forests.values()):
        raise ValueError("bad trees")
