"""Telling a last row of totals from a case, whether a table comes whole or in chunks."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ucml_jax.data._read.frames import Frame
from ucml_jax.data._read.source import Source
from ucml_jax.data._types.cells import TOTAL, gaps_of


class Totals:
    """Follows a table's typed chunks."""

    def __init__(self) -> None:
        self._line: int | None = None
        self._rows = 0
        self._sums: np.ndarray | float = 0.0
        self._largest: np.ndarray | float = np.nan
        self._words = Counter[tuple[int, str]]()  # By column, where "total" may be a level.

    @np.errstate(over="ignore", invalid="ignore")
    def line_of(self, source: Source, frame: Frame) -> int | None:
        """Takes more rows. Gives the last one's line, if it is headed "Total" or sums all."""
        if source.target or source.typed:
            return None
        gaps = np.array([gaps_of(column) for column in frame.columns]).reshape(-1, len(frame))
        if not len(filled := np.flatnonzero(~gaps.all(0))):
            return self._line
        end, is_headed = filled[-1], False
        for place, column in enumerate(frame.columns):
            if isinstance(column, pa.ChunkedArray) and column.type == pa.string():
                words = column.filter(pc.match_substring_regex(column, f"^(?:{TOTAL.pattern})$"))
                self._words.update((place, word) for word in words.to_pylist())
                is_headed |= self._words[place, column[end].as_py()] == 1
        numbers = [column for column in frame.columns if isinstance(column, np.ndarray)]
        last = np.array([column[end] for column in numbers])
        sums = self._sums + np.array([np.nansum(column[:end]) for column in numbers])
        largest = np.fmax(self._largest, [np.fmax.reduce(c[:end], initial=np.nan) for c in numbers])
        above = self._rows + len(filled) - 1
        is_sum = np.isclose(last, sums, rtol=1e-4, atol=0)
        if is_headed:
            is_totals = above >= 2 and (is_sum.any() or gaps[:, end].any())
        else:
            sums_all = above >= 5 and is_sum.sum() >= 2 and (is_sum | np.isnan(last)).all()
            is_totals = sums_all and (last > 2 * largest).any()
        self._line = int(frame.index[end]) if is_totals else None
        self._rows = above + 1
        self._sums = sums + np.nan_to_num(last)
        self._largest = np.fmax(largest, last)
        return self._line
