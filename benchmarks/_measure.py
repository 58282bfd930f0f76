"""What the benchmark's cases share: the data, the splits and the clock."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.metrics import roc_auc_score

from ucml_jax import data, splits
from ucml_jax._base.errors import InputError
from ucml_jax._runtime.timing import timed, timed_warm

# A child starts with its parent's peak memory, so this small parent stands in between.
_PEAK = """
import resource, subprocess, sys
if status := subprocess.run(sys.argv[1:]).returncode:
    sys.exit(status)
unit = 1 if sys.platform == "darwin" else 1024
print(unit * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Plan(NamedTuple):
    """The settings of the cases on generated tables. `share` scales their sizes."""

    seed: int
    repeats: int
    share: float
    estimators: list[str]


class Run(NamedTuple):
    """A classifier's seconds, of which the first two leave out compiling, and its ROC AUC."""

    fit: float
    predict: float
    compile: float
    auc: float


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


def fit_and_predict(model: Any, train: tuple[Any, Any], test: tuple[Any, Any]) -> Run:
    """Times a scikit-learn classifier on pairs of rows and labels."""
    _, fit, first = timed_warm(model.fit, *train)
    probabilities, predict, second = timed_warm(model.predict_proba, test[0])
    return Run(fit, predict, first + second, roc_auc_score(test[1], probabilities[:, 1]))


def python(folder: str, *arguments: str) -> str:
    """Runs Python with its compilation cache in `folder`, and returns what it printed."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder) / "cache")}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise InputError(f"A timed command failed: {done.stderr.strip().splitlines()[-1:]}")
    return done.stdout


def with_peak(folder: str, *arguments: str) -> tuple[str, int]:
    """`python`, and the bytes of that process's peak resident memory."""
    printed = python(folder, "-c", _PEAK, sys.executable, *arguments)
    printed, _, peak = printed.rstrip().rpartition("\n")
    return printed, int(peak)
