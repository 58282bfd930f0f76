"""Related rows that share no exact value: near copies, and rows interpolated between two others."""

import math
from typing import NamedTuple

import numpy as np

_NEIGHBOURS = 24
_PROBES = 128
_MOST_PAIRS = 400_000_000
_CHUNK_PAIRS = 4_000_000
_MOST_ANGLES = 40_000_000
_GAP = 1.5
# How much more often a rare row's nearest neighbour must be rare than its further ones.
_LEAST_CONTRAST = 0.2
_LEAST_SHARE = 0.25
_STRAIGHT = -0.999995  # The cosine of the angle at a row that lies between two others.


class Links(NamedTuple):
    """Rows, one near neighbour of each, and their distance over that of the row's furthest."""

    rows: np.ndarray
    neighbours: np.ndarray
    length: np.ndarray


def clump_links(x: np.ndarray, y: np.ndarray) -> Links | None:
    """Links to each row's nearest neighbours, if the rare rows lie in clumps.

    Among independent rows, j·log(dⱼ₊₁/dⱼ) has one exponential distribution for every neighbour j,
    whatever the density. The edges of clumps make it larger for the first few.
    """
    if x.shape[1] < 3 or len(x) <= 2 * _NEIGHBOURS:
        return None

    def search(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nearest = _nearest(x, rows)
        return nearest, np.linalg.norm(x[nearest] - x[rows, None], axis=2) + 1e-9

    nearest, distances = search(_probes(np.flatnonzero(y), len(x)))
    if y[nearest[:, 0]].mean() < y[nearest[:, _NEIGHBOURS // 2 :]].mean() + _LEAST_CONTRAST:
        return None
    gaps = np.diff(np.log(distances)) * np.arange(1, _NEIGHBOURS)
    running = gaps.mean(0).cumsum() / np.arange(1, _NEIGHBOURS)
    if running.max() < _GAP * gaps[:, _NEIGHBOURS // 2 :].mean():
        return None
    rows = np.argsort(~y, kind="stable")[: _MOST_PAIRS // len(x)]  # The rare rows matter most.
    parts = [search(part) for part in np.array_split(rows, len(rows) // 1024 + 1)]
    nearest, distances = map(np.vstack, zip(*parts, strict=True))
    length = distances / distances[:, -1:]
    return Links(np.repeat(rows, _NEIGHBOURS), nearest.ravel(), length.ravel())


def interpolated(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """For each row, two between which it lies [n, 2], or -1, if one class alone has many such."""
    sides = [np.flatnonzero(side) for side in (y, ~y)]
    if x.shape[1] < 3 or min(map(len, sides)) <= _NEIGHBOURS:
        return None

    def share(rows: np.ndarray) -> float:
        probes = _probes(np.arange(len(rows)), len(rows))
        return float((_between(x[rows], probes)[:, 0] >= 0).mean())

    # Oversampling seldom leaves its class the larger, but may have made the two equal.
    shares = [share(sides[0]), share(sides[1]) if len(sides[1]) < 2 * len(sides[0]) else 0]
    rows, others = sides if shares[0] >= shares[1] else sides[::-1]
    if max(shares) < _LEAST_SHARE or share(others) > max(shares) / 10:
        return None
    sources = np.full((len(x), 2), -1)
    # A row's neighbours may all lie on other segments, until those have been taken out.
    while len(rows) > 3 and len(rows) ** 2 <= 4 * _MOST_PAIRS:
        # They may have been chosen on another scale, so a few rows can afford to look further.
        count = max(_NEIGHBOURS, math.isqrt(_MOST_ANGLES // len(rows)))
        count = min(count, len(rows) - 1)
        parts = np.array_split(np.arange(len(rows)), len(rows) * count**2 // _CHUNK_PAIRS + 1)
        ends = np.vstack([_between(x[rows], part, count) for part in parts])
        if not (found := ends[:, 0] >= 0).any():
            break
        sources[rows[found]] = rows[ends[found]]
        rows = rows[~found]
    return sources if (sources >= 0).any() else None


def _between(x: np.ndarray, rows: np.ndarray, count: int = _NEIGHBOURS) -> np.ndarray:
    """The furthest two neighbours between which each of the rows lies, or -1."""
    nearest = _nearest(x, rows, count)
    steps = x[nearest] - x[rows, None]
    lengths = np.linalg.norm(steps, axis=2)
    steps /= lengths[..., None] + 1e-12
    spans = (steps @ steps.transpose(0, 2, 1) < _STRAIGHT) * (lengths[..., None] + lengths[:, None])
    spans = spans.reshape(len(rows), -1)
    places = np.column_stack(np.divmod(spans.argmax(1), nearest.shape[1]))
    return np.where(spans.any(1)[:, None], np.take_along_axis(nearest, places, 1), -1)


def _probes(rows: np.ndarray, candidates: int) -> np.ndarray:
    most = int(np.clip(_CHUNK_PAIRS // candidates, _PROBES // 4, _PROBES))
    return np.random.default_rng(0).permutation(rows)[:most]


def _nearest(x: np.ndarray, rows: np.ndarray, count: int = _NEIGHBOURS) -> np.ndarray:
    """Each of the rows' nearest others, nearest first. The core's search would have to compile."""
    squares = np.einsum("nd,nd->n", x, x)
    count = min(count, len(x) - 1)
    found = []
    for part in np.array_split(rows, min(len(rows), len(rows) * len(x) // _CHUNK_PAIRS + 1)):
        distances = squares - 2 * x[part] @ x.T
        distances[np.arange(len(part)), part] = np.inf
        near = np.argpartition(distances, count - 1)[:, :count]
        found.append(np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(), 1))
    return np.vstack(found)
