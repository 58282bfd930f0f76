"""How methods are validated, and the splits that this gives on one data set."""

import dataclasses
import functools
import hashlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from ucml_jax import estimators, metrics
from ucml_jax._errors import InputError, unknown_name
from ucml_jax.data import Dataset, Encoder, UnseenLevelWarning
from ucml_jax.splits import Splits
from ucml_jax.study import _validation

METRICS = tuple(name for name in metrics.NAMES if name not in metrics.Counts._fields)
"""The metrics by which methods can be compared. Higher is better for each."""

RANKING_METRICS = ("roc_auc", "average_precision")
_MAX_SPLITS = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Protocol:
    """How every method in a study is validated and tuned. The defaults are the UCML paper's.

    Attributes:
        validation: `halves`, `stratified` (repeated k-fold), `grouped`, `time`, `supplied` (KEEL's
            folds), or `auto` for the one that the data calls for. Groups always stay together.
        num_splits: How many pairs of training and test rows. Supplied folds set their own number.
        num_folds: The folds inside each training part, and the k of k-fold validation.
        criterion: The metric by which settings are chosen on those folds.
        tune_threshold: A rule of `estimators.choose_threshold`, such as `f1`, by which each
            method's threshold is chosen on those folds. By default, each method keeps its own.
        calibrate: Also report `tuned_f1`, `tuned_gmean` and `brier`, from thresholds and Platt
            scaling that are fitted on those folds' scores, and `own_brier`, from a method's own
            probabilities.
        seed: Decides the splits and every method's random draws.
    """

    validation: str = "halves"
    num_splits: int = 20
    num_folds: int = 5
    criterion: str = "balanced_f1"
    tune_threshold: str | None = None
    calibrate: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.validation not in _validation.SCHEMES:
            raise unknown_name("validation", self.validation, _validation.SCHEMES)
        check_metrics([self.criterion])
        limits = {"num_splits": (1, _MAX_SPLITS), "num_folds": (2, 100), "seed": (0, 2**32 - 1)}
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {getattr(self, name)}.")
        if self.tune_threshold is not None:
            estimators.choose_threshold([0, 1], [0, 1], self.tune_threshold)  # Checks the rule.

    @property
    def _needs_held_out(self) -> bool:
        """Whether each method must score its training rows out of fold."""
        return self.calibrate or self.tune_threshold is not None

    def trial(self, dataset: Dataset) -> "Trial":
        """Draws the splits of a data set, and the folds inside them."""
        try:
            scheme = _validation.choose_scheme(dataset, self.validation)
            splits = _validation.outer(dataset, scheme, self.num_splits, self.num_folds, self.seed)
            return self.trial_on(dataset, splits, scheme)
        except InputError as error:
            raise InputError(f"{dataset.name}: {error}") from error

    def trial_on(self, dataset: Dataset, splits: Splits, scheme: str = "given") -> "Trial":
        """Draws the folds inside splits of your own, which are masks [split, n]."""
        folds = _validation.inner(dataset, splits, self.num_folds, self.seed)
        numbers = tuple(range(len(splits.train)))
        return Trial(
            dataset=dataset,
            protocol=self,
            scheme=scheme,
            splits=splits,
            folds=folds,
            numbers=numbers,
        )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    """A data set with the splits that all methods share. `Protocol.trial` makes one.

    Attributes:
        dataset: The rows.
        protocol: How methods are tuned.
        scheme: The kind of validation that drew the splits.
        splits: Masks [split, n].
        folds: Masks [split, fold, n] inside each training part.
        numbers: Each split's number.
        tags: Further columns for its rows of the results, which tell trials of one data set apart.
    """

    dataset: Dataset
    protocol: Protocol
    scheme: str
    splits: Splits
    folds: Splits
    numbers: tuple[int, ...]
    tags: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def test_ratio(self) -> float:
        """Test rows per training row, which says how much the splits overlap."""
        return float(self.splits.test.sum() / self.splits.train.sum())

    @functools.cached_property
    def _data_hash(self) -> str:
        """A hash of the file, of how it was read, and of the values that came out."""
        rows = pd.util.hash_pandas_object(self.dataset.features, index=False).to_numpy()
        source = f"{self.dataset.sha256} {self.dataset.pattern_shape}".encode()
        return hashlib.sha256(source + rows.tobytes() + self.dataset.y.tobytes()).hexdigest()

    def _split_hash(self) -> str:
        """A hash of all that says which rows train, validate and test."""
        masks = b"".join(np.packbits(mask).tobytes() for mask in (*self.splits, *self.folds))
        return hashlib.sha256(masks + repr(self.numbers).encode()).hexdigest()

    def _part(self, positions: Sequence[int]) -> Self:
        """The same trial with some of its splits."""
        at = list(positions)
        splits, folds = (Splits(s.train[at], s.test[at]) for s in (self.splits, self.folds))
        numbers = tuple(self.numbers[position] for position in at)
        return dataclasses.replace(self, splits=splits, folds=folds, numbers=numbers)

    def encoded(self, position: int) -> np.ndarray:
        """All rows [n, width], encoded and scaled as one split's training rows dictate."""
        features = self.dataset.features
        with warnings.catch_warnings(action="ignore", category=UnseenLevelWarning):
            return Encoder.fit(features[self.splits.train[position]]).transform(features)

    def _by_width(self) -> list[tuple[list[int], np.ndarray]]:
        """The splits that encode to each width, with their rows [split, n, width]."""
        tables = [self.encoded(position) for position in range(len(self.numbers))]
        groups: dict[int, list[int]] = {}
        for position, table in enumerate(tables):
            groups.setdefault(table.shape[1], []).append(position)
        return [(group, np.stack([tables[i] for i in group])) for group in groups.values()]


def check_metrics(names: Sequence[str]) -> None:
    """Refuses a metric that methods cannot be compared by."""
    for name in names or [""]:
        if name not in METRICS:
            raise unknown_name("metric", name, METRICS)
