"""Telling a last row of totals from a case, whether a table comes whole or in chunks."""

import re

import numpy as np
import pandas as pd

TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|totale|sum|summe|gesamt|итого|合计|合計)( ?:)?")


class Totals:
    """The last row so far that holds anything, and a summary of the rows above it."""

    def __init__(self) -> None:
        self._last: pd.DataFrame | None = None
        self._rows = 0
        self._sums: np.ndarray | float = 0.0
        self._largest: np.ndarray | float = np.nan
        self._words: set[tuple[str, str]] = set()  # Such as "total", where it is a column's level.

    def add(self, frame: pd.DataFrame) -> None:
        """Takes the next rows."""
        if frame.iloc[-1].isna().all():
            frame = frame.dropna(how="all")
        if len(frame):
            for above in (self._last, frame.iloc[:-1]):
                if above is not None and len(above):
                    self._summarise(above)
            self._last = frame.iloc[-1:].copy()

    def line(self) -> int | None:
        """The last row's line, if it is headed "Total" or sums every column of numbers."""
        if self._last is None or self._rows < 2 or not self._is_totals(self._last):
            return None
        return int(self._last.index[0])

    @np.errstate(over="ignore", invalid="ignore")
    def _summarise(self, frame: pd.DataFrame) -> None:
        numbers = frame.select_dtypes("float64")
        self._rows += len(frame)
        self._sums = self._sums + numbers.sum().to_numpy(float)
        self._largest = np.fmax(self._largest, numbers.max().to_numpy(float))
        for name, cells in frame.select_dtypes(exclude=["float64", "datetime"]).items():
            words = cells[cells.astype("string").str.fullmatch(TOTAL.pattern, na=False)]
            self._words.update((name, word) for word in words.unique())

    @np.errstate(over="ignore", invalid="ignore")
    def _is_totals(self, row: pd.DataFrame) -> bool:
        last = row.select_dtypes("float64").to_numpy(float)[0]
        is_sum = np.isclose(last, self._sums, rtol=1e-4, atol=0)
        for name, cell in row.iloc[0].items():
            if isinstance(cell, str) and TOTAL.fullmatch(cell) and (name, cell) not in self._words:
                return bool(is_sum.any() or row.iloc[0].isna().any())
        if self._rows < 5 or is_sum.sum() < 2 or not (is_sum | np.isnan(last)).all():
            return False
        return bool((last > 2 * self._largest).any())
