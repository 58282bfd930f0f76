"""The figures of one evaluation, which its findings, tables and plots all read."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax.estimators import MethodClassifier
from ucml_jax.report._statistics import Confusion, Estimate


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """An `Evaluation`'s fields, which it describes."""

    model: MethodClassifier
    name: str
    positive: Any
    x: np.ndarray = dataclasses.field(repr=False)
    y: np.ndarray = dataclasses.field(repr=False)
    probability: np.ndarray = dataclasses.field(repr=False)
    flagged: np.ndarray = dataclasses.field(repr=False)
    counts: Confusion
    metrics: dict[str, Estimate]
    cost: float
    seed: int
    notices: tuple[str, ...]
    drift: tuple[str, ...] = ()
    amounts: np.ndarray | None = dataclasses.field(default=None, repr=False)
    days: float | None = None
    segments: pd.DataFrame | None = dataclasses.field(default=None, repr=False)
    other: "Outcome | None" = dataclasses.field(default=None, repr=False)
    differences: dict[str, Estimate] | None = None
    sha256: str | None = None
