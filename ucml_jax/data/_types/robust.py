"""Keeping far values and codes such as -999 from setting a column's scale.

What is learnt here goes into model files. So each figure is a value that `MIN_SHARED_ROWS`
rows share, or comes from means of so many rows, and none is the value of a single row.
"""

import itertools
import re
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

MIN_SHARED_ROWS = 5
_SAMPLE_ROWS = 20_000
# A spread is the distance between a column's outer deciles, or 2.56 deviations of a normal column.
_DEVIATIONS = 2.56
# The fences lie this many spreads beyond the deciles.
_REACH = 2.0
# Distances past a fence in spreads, and what they become.
_FAR = np.array([0, 1, 10, 1e2, 1e3, 1e4, 1e5, 1e6])
_DRAWN_IN = np.array([0, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0])
# Shares at equal steps of a normal column. Between them, a lognormal one's second largest step is
# exp(σ) times its median step, while a cluster that lies apart makes only the largest one long.
_STEPS = np.vectorize(NormalDist().cdf)(np.linspace(-1.75, 1.75, 8))
_MOST_GROWTH = 8.0
_KNOT_SHARES = np.vectorize(NormalDist().cdf)(np.linspace(-4, 4, 129))
# Up to this many distinct values, this many spreads past a fence, are outliers.
_FEW, _OUTLYING = 3, 10.0
# The least distance in spreads from a column's centre to its bounds. A trend in time is not
# extrapolated, so that of dates lies just past the ends of an even run of them.
_LEAST_BOUND = {"number": 3.0, "date": 0.75}
_LEAST_SENTINEL_SHARE = 0.01
_USUAL_SENTINEL = re.compile(r"-1|-?9+(\.9+)?")


class Knots(NamedTuple):
    """A piecewise linear map: rising values, and what each becomes. It is constant beyond them."""

    values: tuple[float, ...]
    mapped: tuple[float, ...]


class Scaling(NamedTuple):
    """The fields of `Column` with these names, and how many cells are outliers."""

    bounds: tuple[float, float] | None = None
    knots: Knots | None = None
    by_rank: bool = False
    outliers: int = 0


@np.errstate(over="ignore", invalid="ignore")
def robust_scaling(values: np.ndarray, kind: str) -> Scaling:
    """Learns a column's bounds and its map, which most need not have. NaN is a gap.

    Offset and unit do not matter.
    """
    values = values[~np.isnan(values)]
    if not len(values) or (low := values.min()) == (high := values.max()):
        return Scaling()
    sample = _sorted_sample(values)
    if len(sample) < 2 * MIN_SHARED_ROWS:
        return Scaling(_bounds(sample.mean(), _DEVIATIONS * sample.std(), low, high, kind))
    usual = sample[len(sample) // 2]
    if np.count_nonzero(values != usual) < MIN_SHARED_ROWS:
        # The mean and deviation would give the few others away, so they keep only their side.
        step = 10 ** np.floor(np.log10(abs(values[values != usual] - usual).min()))
        return Scaling(knots=_knots(usual + step * np.arange(-1, 2), np.arange(-1.0, 2)))

    lower, upper = _distinct_quartiles(sample)
    is_far = np.fmax(lower - sample, sample - upper) > (_REACH + _OUTLYING) * (upper - lower)
    if upper > lower and len(np.unique(sample[is_far])) <= _FEW:
        sample = sample[~is_far]
    if not len(sample := microaggregated(sample)):
        return Scaling()
    lower, upper = _distinct_quartiles(sample)
    first, last = sample[len(sample) // 10], sample[-1 - len(sample) // 10]
    spread = max(last - first, upper - lower) or _DEVIATIONS * values.std()
    if not (bounds := _bounds(first / 2 + last / 2, spread, low, high, kind)):
        return Scaling()
    fences = first - _REACH * spread, last + _REACH * spread
    if fences[0] <= low and high <= fences[1]:
        return Scaling(bounds)

    steps = np.diff(sample[(_STEPS * len(sample)).astype(int)])
    steps = np.sort(steps[steps > 0])
    if len(steps) > 4 and steps[-2] > _MOST_GROWTH * np.median(steps):
        return Scaling(bounds, _normal_scores(sample), by_rank=True)
    knots = np.concatenate([fences[0] - spread * _FAR[::-1], fences[1] + spread * _FAR])
    mapped = np.concatenate([-_DRAWN_IN[::-1], (fences[1] - fences[0]) / spread + _DRAWN_IN])
    outliers = values[np.fmax(fences[0] - values, values - fences[1]) > _OUTLYING * spread]
    is_few = len(np.unique(outliers)) <= _FEW
    return Scaling(bounds, _knots(knots, mapped), outliers=len(outliers) * is_few)


@np.errstate(over="ignore", invalid="ignore")
def find_sentinels(values: np.ndarray, kind: str) -> tuple[float, ...]:
    """The frequent values at either end of a column that stand apart from all the rest."""
    sample = _sorted_sample(values[~np.isnan(values)])
    distinct, counts = np.unique(sample, return_counts=True)
    is_frequent = counts >= max(MIN_SHARED_ROWS, _LEAST_SENTINEL_SHARE * len(sample))
    # How many values could be cut off each end, so that the innermost of them is frequent.
    cuts = [[*np.flatnonzero(end[:_FEW])[::-1] + 1, 0] for end in (is_frequent, is_frequent[::-1])]
    for below, above in sorted(itertools.product(*cuts), key=sum, reverse=True)[:-1]:
        stop = len(distinct) - above
        if stop - below < 2 or counts[below:stop].sum() < MIN_SHARED_ROWS:
            continue
        ends = [distinct[:below][is_frequent[:below]], distinct[stop:][is_frequent[stop:]]]
        rest = sample[counts[:below].sum() : counts[:stop].sum()]
        if all(_stand_apart(end, rest, kind) for end in ends if len(end)):
            return tuple(np.concatenate(ends).tolist())
    return ()


def microaggregated(ordered: np.ndarray) -> np.ndarray:
    """Sorted values, in which those that few rows share are replaced by means of adjacent ones."""
    counts = np.unique(ordered, return_counts=True)[1]
    is_shared = np.repeat(counts >= MIN_SHARED_ROWS, counts)
    own = ordered[~is_shared]
    if len(own) < MIN_SHARED_ROWS:
        return ordered[is_shared]
    group = np.arange(len(own)) * (len(own) // MIN_SHARED_ROWS) // len(own)
    means = np.bincount(group, own / np.bincount(group)[group])
    return np.sort(np.concatenate([ordered[is_shared], means[group]]))


def _stand_apart(codes: np.ndarray, rest: np.ndarray, kind: str) -> bool:
    """Whether values on one side of the sorted `rest` are too far from it to be measurements."""
    gap = np.fmax(rest[0] - codes, codes - rest[-1]).min()
    extent = rest[-1 - len(rest) // 100] - rest[len(rest) // 100] or rest[-1] - rest[0]
    is_usual = kind == "number" and any(_USUAL_SENTINEL.fullmatch(f"{c:.7g}") for c in codes)
    if not is_usual and (len(codes) > 1 or gap <= extent):
        return False
    steps = np.diff(np.unique(rest))
    if is_usual:
        is_only_negative = codes.max() < 0 <= rest[0] and len(steps) >= 4
        return bool(is_only_negative or gap > max(extent / 5, 3 * np.median(steps)))
    is_count = kind == "number" and codes[0] == 0 < rest[0] and not (rest % 1).any()
    return bool(gap > _OUTLYING * extent or (len(steps) >= 10 and not is_count))


def _sorted_sample(values: np.ndarray) -> np.ndarray:
    if len(values) > _SAMPLE_ROWS:
        values = np.random.default_rng(0).choice(values, _SAMPLE_ROWS, replace=False)
    return np.sort(values)


def _distinct_quartiles(ordered: np.ndarray) -> tuple[float, float]:
    """Among distinct values, one that fills many rows, such as 0, counts once."""
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    return distinct[(len(distinct) + 1) // 4], distinct[-1 - (len(distinct) + 1) // 4]


def _bounds(
    centre: float, spread: float, low: float, high: float, kind: str
) -> tuple[float, float] | None:
    """Doubles the least bounds until they hold all values, so that they show neither extreme."""
    if not 1e-12 * abs(centre) < spread < 1e290:  # They would round to one value, or overflow.
        return None
    least = _LEAST_BOUND[kind] * spread
    doublings = np.ceil(np.log2(np.fmax(np.array([centre - low, high - centre]) / least, 1)))
    bounds = np.nan_to_num(centre + least * 2**doublings * [-1, 1])
    return float(bounds[0]), float(bounds[1])


def _knots(values: np.ndarray, mapped: np.ndarray) -> Knots | None:
    is_rising = np.isfinite(values).all() and (np.diff(values) > 0).all()
    return Knots(tuple(values.tolist()), tuple(mapped.tolist())) if is_rising else None


def _normal_scores(sample: np.ndarray) -> Knots | None:
    """Maps sorted values to the normal quantiles of their ranks. Ties take their middle rank."""
    knots = np.unique(sample[(_KNOT_SHARES * len(sample)).astype(int)])
    ranks = (sample.searchsorted(knots, "left") + sample.searchsorted(knots, "right")) / 2
    return _knots(knots, np.vectorize(NormalDist().inv_cdf)(ranks / len(sample)))
