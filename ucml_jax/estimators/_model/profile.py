"""What a model keeps about its training columns: to notice drift, and to give reasons."""

from typing import Any, NamedTuple

import numpy as np

from ucml_jax._base.limits import MAX_LEVELS
from ucml_jax.data._read.frames import TypedColumn

QUANTILES = np.arange(1, 20) / 20
# A column's cells. Text has new levels, then each common one, and then all rare ones. Numbers have
# the values below the first quantile, those equal to it, those below the next, and so on.
NEW, GAP, CELLS = 0, MAX_LEVELS + 2, MAX_LEVELS + 3
_LARGEST = np.finfo(np.float32).max


class Profile(NamedTuple):
    """A summary of each column in `Encoder.kinds`. Side 1 is the positive class, and 0 the rest.

    Attributes:
        quantiles: Those of numbers and dates, and zeros for text.
        counts: The rows in each cell. A level that only one row has counts as new, which
            estimates how many of the later rows will have a new one.
        magnitudes: The count, sum and sum of squares of log₁₀|x| over the numbers other than 0.
        reliance: The root mean square change in log-odds when the column alone takes another of
            its values, over the largest such change.
        background: Encoded rows in which each column runs through its typical values. A model
            without trees has one row of zeros, which are the means.
    """

    quantiles: Any
    counts: Any
    magnitudes: Any
    reliance: Any
    background: Any


LAYOUT = Profile(
    f"columns {len(QUANTILES)}", f"2 columns {CELLS}", "2 columns 3", "columns", "typical inputs"
)


def tally(column: TypedColumn, quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column's counts [CELLS] and magnitudes [3], which add up over chunks of rows."""
    known, counts = column.values[~np.isnan(column.values)], np.zeros(CELLS)
    counts[GAP] = len(column.values) - len(known)
    if column.kind == "text":
        counts[:GAP] = np.bincount(known.clip(max=GAP - 1).astype(np.intp), minlength=GAP)
        return counts, np.zeros(3)
    ordered = np.sort(rounded(known))
    ends = np.column_stack([ordered.searchsorted(quantiles, side) for side in ("left", "right")])
    sizes = np.diff(np.maximum.accumulate(ends.ravel()), prepend=0, append=len(known))
    counts[: len(sizes)] = sizes
    logs = np.log10(abs(ordered[ordered != 0]), dtype=np.float64)
    return counts, np.array([len(logs), logs.sum(), np.square(logs).sum()])


def rounded(values: np.ndarray) -> np.ndarray:
    """In float32, so that 0.1 ties with itself whichever precision its file had."""
    return values.clip(-_LARGEST, _LARGEST).astype(np.float32)
