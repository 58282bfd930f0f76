"""Each column's mean and deviation, in one pass over a matrix of any size and magnitude."""

from collections.abc import Iterator

import numpy as np

_BLOCK_CELLS = 2**16  # What a processor's cache holds.
_FEWEST_ROWS = 256


def blocks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    """Views of consecutive rows, few enough that many passes over them cost little."""
    size = max(_FEWEST_ROWS, _BLOCK_CELLS // matrix.shape[1])
    return (matrix[start : start + size] for start in range(0, len(matrix), size))


def moments(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's count, mean and deviation of the values that are not NaN.

    A column that varies no more than rounding does has a deviation of 0.
    """
    parts = zip(*(_of_block(block.T.copy()) for block in blocks(matrix)), strict=True)
    lows, highs, counts, means, deviations = map(np.array, parts)
    middle, radius = _span(np.fmin.reduce(lows), np.fmax.reduce(highs))
    shares = counts / np.maximum(counts.sum(0), 1)
    offsets = (np.where(counts > 0, means, middle) - middle) / _divisor(radius)
    offset = (shares * offsets).sum(0)
    variance = (shares * ((deviations / _divisor(radius)) ** 2 + (offsets - offset) ** 2)).sum(0)
    return counts.sum(0), middle + radius * offset, radius * np.sqrt(variance)


def _of_block(columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """The range, count, mean and deviation of the columns [width, rows], which it overwrites."""
    low, high = np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)
    middle, radius = _span(low, high)
    # Sums run over values in [-1, 1], so no offset or magnitude can spoil them.
    columns -= middle[:, None]
    columns /= _divisor(radius)[:, None]
    gaps = np.isnan(columns)
    present = columns.shape[1] - (gaps.sum(1) if gaps.any() else np.zeros(len(columns), int))
    columns[gaps] = 0.0
    mean = columns.sum(1) / np.maximum(present, 1)
    columns -= mean[:, None]
    columns[gaps] = 0.0
    deviation = np.sqrt(np.einsum("ij,ij->i", columns, columns) / np.maximum(present, 1))
    return low, high, present, middle + radius * mean, radius * deviation


def _span(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.nan_to_num(low), np.nan_to_num(high)
    middle, radius = low / 2 + high / 2, high / 2 - low / 2
    return middle, np.where(radius > 2 * np.finfo(np.float64).eps * np.abs(middle), radius, 0.0)


def _divisor(radius: np.ndarray) -> np.ndarray:
    return np.where(radius > 0, radius, np.inf)
