"""Columns that give the label away, as one that is filled in after the outcome does."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from ucml_jax._base.notices import Notice, percent
from ucml_jax._base.text import listing, quote
from ucml_jax._core.curve import Curve
from ucml_jax.data._read.frames import TypedColumn

_LEAST_ROWS = 30
_LEAST_POSITIVES = 5
_MOST_PER_CLASS = 20_000
_MOST_NOTICES = 8
# The Matthews correlation from which a rule on one column almost separates the classes.
_SEPARATES = 0.9
# A flag for one cause of the outcome: the least precision, recall and positives of its rows.
_FLAG = (0.98, 0.1, 15)
_FEW_VALUES = 50
_FOLLOWS_ORDER = 0.99


class _Sample(NamedTuple):
    y: np.ndarray
    weight: np.ndarray  # The rows that each stands for.

    def counts(self, flagged: np.ndarray) -> tuple[float, float]:
        return self.weight @ (flagged & self.y), self.weight @ (flagged & ~self.y)

    def separation(self, tp: np.ndarray | float, fp: np.ndarray | float) -> np.ndarray:
        """The Matthews correlation of a rule with these counts."""
        p, n = self.counts(np.ones_like(self.y))
        spread = np.maximum((tp + fp) * (p + n - tp - fp) * p * n, 1e-9)
        return (tp * n - fp * p) / np.sqrt(spread)


def leak_notices(columns: Iterable[TypedColumn], y: np.ndarray, label: object) -> list[Notice]:
    """Names the columns that alone almost tell the rows of `label`, where `y` is true.

    The rows must be in their file's order.
    """
    if len(y) < _LEAST_ROWS or min(y.sum(), (~y).sum()) < _LEAST_POSITIVES:
        return []
    rare = y if 2 * y.sum() <= len(y) else ~y
    whose = quote(label) if rare is y else f"not {quote(label)}"
    random, sides = np.random.default_rng(0), (np.flatnonzero(rare), np.flatnonzero(~rare))
    kept = [random.choice(side, min(len(side), _MOST_PER_CLASS), replace=False) for side in sides]
    rows = np.sort(np.concatenate(kept))
    weight = np.where(rare[rows], *(len(a) / len(b) for a, b in zip(sides, kept, strict=True)))
    sample, found = _Sample(rare[rows], weight), {}
    is_sorted = np.count_nonzero(np.diff(y)) <= 2
    for column in columns:
        column = column._replace(values=column.values[rows])
        if is_sorted and _follows_order(column):
            found[column.name] = "follows the order of the rows, which are sorted by label"
        elif sign := next(_signs(column, sample, whose), None):
            found[column.name] = sign
    notices = [f"Possible leak: {quote(name)} {sign}." for name, sign in found.items()][
        :_MOST_NOTICES
    ]
    if others := list(found)[_MOST_NOTICES:]:
        notices.append(f"Possible leaks: also {listing(others)}.")
    remedy = "Leave out, with --drop, any column that is not known before the outcome is."
    return [Notice("leak", text) for text in (*notices, remedy)] if found else []


def _follows_order(column: TypedColumn) -> bool:
    known = column.values[~np.isnan(column.values)]
    if column.kind == "text" or len(known) < len(column.values) / 2 or not np.ptp(known):
        return False
    return abs(np.corrcoef(pd.Series(known).rank(), np.arange(len(known)))[0, 1]) > _FOLLOWS_ORDER


def _signs(column: TypedColumn, sample: _Sample, whose: str) -> Iterator[str]:
    """The ways in which a column gives the label away, the plainest first."""
    values, gaps, total = column.values, np.isnan(column.values), sample.weight @ sample.y

    def figures(tp: float, fp: float) -> str:
        recall, precision = percent(tp / total), percent(tp / (tp + fp))
        return f"finds {recall} of the rows that are {whose}, at a precision of {precision}"

    distinct, cell, sizes = np.unique(values, return_inverse=True, return_counts=True)
    positives = np.bincount(cell, sample.weight * sample.y)
    rules = {"its gaps": [sample.counts(gaps), sample.counts(~gaps)], "its values": []}
    if column.kind == "text" or len(distinct) <= _FEW_VALUES:
        # Each row is judged by the others of its value, or else rare values would always be right.
        others = np.bincount(cell, sample.weight)[cell] - sample.weight
        is_flagged = 2 * (positives[cell] - sample.weight * sample.y) > others
        rules["its values"].append(sample.counts(is_flagged))
    if column.kind != "text":
        for scores in (values, -values):
            curve = Curve.of(sample.y, np.where(gaps, -np.inf, scores), sample.weight)
            best = sample.separation(curve.tp, curve.fp).argmax()
            rules["its values"].append((curve.tp[best], curve.fp[best]))
    for by, outcomes in rules.items():
        for tp, fp in outcomes:
            if sample.separation(tp, fp) >= _SEPARATES:
                yield f"alone, by {by}, {figures(tp, fp)}"

    flags = {"is empty": gaps, "is filled in": ~gaps}
    common = np.flatnonzero(~np.isnan(distinct) & (positives >= _FLAG[1] * total))
    flags |= {f"is {_value(column, distinct[place])}": cell == place for place in common}
    if sizes.max() > len(values) / 2 and not np.isnan(usual := distinct[sizes.argmax()]):
        flags[f"is not {_value(column, usual)}"] = ~gaps & (values != usual)
    for condition, is_flagged in flags.items():
        tp, fp = sample.counts(is_flagged)
        if tp >= max(_FLAG[0] * (tp + fp), _FLAG[1] * total, _FLAG[2]):
            yield f"alone, where it {condition}, {figures(tp, fp)}"


def _value(column: TypedColumn, value: float) -> str:
    if column.kind == "text":
        return quote(column.levels[int(value) - 1]) if 0 < value <= len(column.levels) else "rare"
    return str(np.datetime64(int(value), "D")) if column.kind == "date" else f"{value:g}"
