"""Training on a sample of each class, where a class has more rows than a method needs."""

from typing import NamedTuple, TypeAlias

import numpy as np

EXACT_ROWS = 10_000
"""Up to this many rows, the limits that are `"auto"` do not apply."""

RowLimits: TypeAlias = tuple[int | None, int | None]
"""The most minority and majority rows that one fit trains on. `None` is no limit."""


class Sizes(NamedTuple):
    """The number of rows on each side."""

    minority: int
    majority: int


def sizes_of(y: np.ndarray, mask: np.ndarray) -> Sizes:
    """Counts the rows in `mask`, where y marks the minority."""
    return Sizes(int(np.count_nonzero(mask & y)), int(np.count_nonzero(mask & ~y)))


def sampled(y: np.ndarray, parts: np.ndarray, limits: RowLimits | None, seed: int) -> np.ndarray:
    """Masks [fit, n] of a random sample, within the limits, of each training part [fit, n].

    The last part holds all the others. Its sample is drawn, and theirs are their shares of it, so
    that the folds which calibrate a model have its class ratio. The majority is never cut to fewer
    rows than the minority keeps.
    """
    if limits is None:
        return parts
    random, whole = np.random.default_rng([seed, 1]), parts[-1]
    rare, common = (random.permutation(np.flatnonzero(side & whole)) for side in (y, ~y))
    rare, sample = rare[: limits[0]], np.zeros_like(whole)
    sample[rare] = sample[common[: limits[1] and max(limits[1], len(rare))]] = True
    return parts & sample


def scaled_up(
    y: np.ndarray, weight: np.ndarray, part: np.ndarray, sample: np.ndarray
) -> tuple[np.ndarray, float]:
    """The sample's weights, with each side's total as in `part`, and its `TrainingSet.thinning`."""
    weights, stands_for = weight[sample], [1.0, 1.0]
    for side, (whole, kept) in enumerate(zip(sizes_of(y, part), sizes_of(y, sample), strict=True)):
        if 0 < kept < whole:
            members = ~y if side else y
            weights[members[sample]] *= (
                weight[part & members].sum() / weights[members[sample]].sum()
            )
            stands_for[side] = whole / kept
    return weights, stands_for[1] / stands_for[0]


def notice(whole: Sizes, kept: Sizes) -> str | None:
    """What a sample left out, if anything."""
    cuts = [
        f"{some:,} of the {rows:,} {side} rows"
        for side, some, rows in zip(Sizes._fields, kept, whole, strict=True)
        if some < rows
    ]
    return f"Trained on a random {' and '.join(cuts)}; validation used all." if cuts else None
