"""What a model keeps about its training columns: to notice drift, and to give reasons."""

from typing import Any, NamedTuple

import numpy as np

from ucml_jax._base.limits import MAX_LEVELS
from ucml_jax.data._types.columns import Column

QUANTILES = np.arange(1, 20) / 20
# A column's bins. Numbers have the values below the first quantile, those equal to it, those below
# the next, and so on. Text has new levels and then each common one. Its rarer levels are dealt out
# to the bin `RARE` and to any that follow `GAP`.
NEW = 0
RARE = MAX_LEVELS + 1
GAP = RARE + 1
_LARGEST = np.finfo(np.float32).max


class Profile(NamedTuple):
    """A summary of each column in `Encoder.kinds`. Side 1 is the positive class, and 0 the rest.

    Every value in it is shared by five rows, or is a statistic of at least five.

    Attributes:
        quantiles: Those of numbers and dates, and zeros for text.
        counts: The rows in each bin, rounded to multiples of five. Those of `NEW` estimate how many
            of the later rows will have a level that the encoder does not know.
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
    f"columns {len(QUANTILES)}", "2 columns bins", "2 columns 3", "columns", "typical inputs"
)


def tally(
    column: Column, values: np.ndarray, quantiles: np.ndarray, bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """A typed column's counts [bins] and magnitudes [3], which add up over chunks of rows."""
    known = column.without_sentinels(values)
    known = known[~np.isnan(known)]
    counts = np.zeros(bins)
    counts[GAP] = len(values) - len(known)
    if column.kind == "text":
        codes = known.astype(np.intp)
        rare = np.r_[RARE, GAP + 1 : bins]
        codes = np.where(codes < RARE, codes, rare[(codes - RARE) % len(rare)])
        return counts + np.bincount(codes, minlength=bins), np.zeros(3)
    ordered = np.sort(rounded(known))
    ends = np.column_stack([ordered.searchsorted(quantiles, side) for side in ("left", "right")])
    sizes = np.diff(np.maximum.accumulate(ends.ravel()), prepend=0, append=len(known))
    counts[: len(sizes)] = sizes
    logs = np.log10(abs(ordered[ordered != 0]), dtype=np.float64)
    return counts, np.array([len(logs), logs.sum(), np.square(logs).sum()])


def rounded(values: np.ndarray) -> np.ndarray:
    """In float32, so that 0.1 ties with itself whichever precision its file had."""
    return values.clip(-_LARGEST, _LARGEST).astype(np.float32)
