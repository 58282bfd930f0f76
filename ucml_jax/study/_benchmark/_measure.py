"""What the benchmark's cases share: the data, the splits and the clock."""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ucml_jax import data, splits


class Comparison(NamedTuple):
    """One row of the table, in seconds. `note` says how the two sides' answers compare."""

    case: str
    ours: float
    compile: float | None
    peer: str
    theirs: float
    note: str = ""
    agrees: bool = True


class Workload:
    """The paper's protocol on one data set, with each split encoded by its training half."""

    def __init__(self, name: str, num_splits: int, seed: int, repeats: int) -> None:
        self.dataset = data.load(name)
        self.name = os.path.abspath(name) if os.path.exists(name) else name
        self.num_splits, self.seed, self.repeats = num_splits, seed, repeats
        self.key, self.y = jax.random.key(seed), self.dataset.y.astype(bool)
        self.halves = splits.stratified(self.y, num_splits, seed=seed)
        self.folds = splits.folds(self.y, seed=seed, within=self.halves)
        table = self.dataset.features
        self.x = np.stack([data.Encoder.fit(table[t]).transform(table) for t in self.halves.train])

    def warm(self, function: Callable[[], Any]) -> tuple[Any, float, float]:
        """The result, the median warm time, and how much longer the first call took."""
        result, first = timed(function)
        warm = statistics.median(timed(function)[1] for _ in range(self.repeats))
        return result, warm, max(0.0, first - warm)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """A call's result and its seconds, having waited for any work on the device."""
    start = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return result, time.perf_counter() - start
