"""A rising map of a numeric column that keeps a few far values from setting its scale.

The map is piecewise linear, and constant beyond its last knots. Most columns need none.
"""

from collections.abc import Iterable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

_SAMPLE_ROWS = 20_000
# The fences lie this many spreads beyond the deciles, which is 6.4 deviations of a normal column.
_REACH = 2.0
# Distances past a fence in spreads, and what they become.
_FAR = np.array([0, 1, 10, 1e2, 1e3, 1e4, 1e5, 1e6])
_DRAWN_IN = np.array([0, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0])
# Shares at equal steps of a normal column. Between them, a lognormal one's second largest step is
# exp(σ) times its median step, while a cluster that lies apart makes only the largest one long.
_STEPS = np.vectorize(NormalDist().cdf)(np.linspace(-1.75, 1.75, 8))
_MOST_GROWTH = 8.0
_KNOT_SHARES = np.vectorize(NormalDist().cdf)(np.linspace(-4, 4, 129))
# Up to this many distinct values, this many spreads past a fence, are named as outliers.
_FEW, _OUTLYING = 3, 10.0


class Knots(NamedTuple):
    """Rising values, and what each is mapped to."""

    values: tuple[float, ...]
    mapped: tuple[float, ...]


class Scaling(NamedTuple):
    """A column's map, whether it goes by rank, and the row of an outlier that is worth naming."""

    knots: Knots | None = None
    by_rank: bool = False
    outlier: int | None = None


def robust_scalings(matrix: np.ndarray, columns: Iterable[int]) -> list[Scaling]:
    """Learns the maps of some columns, in which NaN is a gap. Offset and unit do not matter."""
    lows, highs = np.fmin.reduce(matrix), np.fmax.reduce(matrix)
    rows: Any = slice(None)
    if len(matrix) > _SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(matrix), _SAMPLE_ROWS, replace=False))
    with np.errstate(over="ignore", invalid="ignore"):
        return [_scaling(matrix[:, i], matrix[rows, i], lows[i], highs[i]) for i in columns]


def _scaling(values: np.ndarray, sample: np.ndarray, low: float, high: float) -> Scaling:
    sample = np.sort(sample[~np.isnan(sample)])
    if len(sample) < 10:
        return Scaling()
    # Among distinct values, one that fills many rows, such as 0 or a code like -999, counts once.
    distinct = sample[np.append(True, sample[1:] > sample[:-1])]
    lower, upper = distinct[(len(distinct) + 1) // 4], distinct[-1 - (len(distinct) + 1) // 4]
    is_far = np.fmax(lower - distinct, distinct - upper) > (_REACH + _OUTLYING) * (upper - lower)
    if upper > lower and is_far.sum() <= _FEW:
        sample = sample[~np.isin(sample, distinct[is_far])]
    first, last = sample[len(sample) // 10], sample[-1 - len(sample) // 10]
    spread = max(last - first, upper - lower)
    fences = first - _REACH * spread, last + _REACH * spread
    # Outside these sizes, the knots would round to one value or overflow.
    if not 1e-12 * abs(first) < spread < 1e290 or (fences[0] <= low and high <= fences[1]):
        return Scaling()

    steps = np.diff(sample[(_STEPS * len(sample)).astype(int)])
    steps = np.sort(steps[steps > 0])
    if len(steps) > 4 and steps[-2] > _MOST_GROWTH * np.median(steps):
        return Scaling(_normal_scores(sample), by_rank=True)
    knots = np.concatenate([fences[0] - spread * _FAR[::-1], fences[1] + spread * _FAR])
    width = (fences[1] - fences[0]) / spread
    mapped = np.concatenate([-_DRAWN_IN[::-1], width + _DRAWN_IN])
    beyond = np.fmax(fences[0] - values, values - fences[1])
    is_few = 0 < len(np.unique(values[beyond > _OUTLYING * spread])) <= _FEW
    outlier = int(np.nanargmax(beyond)) if is_few else None
    return Scaling(Knots(tuple(knots.tolist()), tuple(mapped.tolist())), outlier=outlier)


def _normal_scores(sample: np.ndarray) -> Knots:
    """Maps sorted values to the normal quantiles of their ranks. Ties take their middle rank."""
    knots = np.unique(sample[(_KNOT_SHARES * len(sample)).astype(int)])
    ranks = (sample.searchsorted(knots, "left") + sample.searchsorted(knots, "right")) / 2
    return Knots(tuple(knots.tolist()), tuple(map(NormalDist().inv_cdf, ranks / len(sample))))
