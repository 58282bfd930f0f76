"""Keeping the time itself from a model that will score later rows.

Every later row lies beyond training's range in such a column. Trees would expect their last days
forever, a line would run away, and kernels would fade, so no threshold would hold.
"""

import dataclasses

import numpy as np

from ucml_jax._base.notices import Notice
from ucml_jax._base.text import listing
from ucml_jax.data import Encoder
from ucml_jax.data._read.frames import Frame

_LEAST_ROWS = 15  # Fewer could lie apart by chance.
_MOST_ROWS = 2_000


def without_clocks(
    encoder: Encoder, table: Frame, time: np.ndarray
) -> tuple[Encoder, list[Notice]]:
    """Makes constant each encoded column whose first and last fifths in time do not overlap."""
    rank = np.argsort(np.argsort(time, kind="stable"))
    size = len(rank) // 5 + 1
    is_sampled = rank % (size // _MOST_ROWS + 1) == 0
    first, last = (
        np.quantile(encoder.transform(table.take(rows & is_sampled), notices=[]), [0.01, 0.99], 0)
        for rows in (rank < size, rank >= len(rank) - size)
    )
    is_clock = (first[1] < last[0]) | (last[1] < first[0])
    scale = np.where(is_clock, 0, encoder.scale)
    if size < _LEAST_ROWS or not (is_clock.any() and scale.any()):
        return encoder, []
    names = listing(np.array(encoder.encoded_names)[is_clock].tolist())
    text = f"Not used, since later rows will lie beyond all of training's values: {names}."
    return dataclasses.replace(encoder, scale=scale), [Notice("column", text)]
