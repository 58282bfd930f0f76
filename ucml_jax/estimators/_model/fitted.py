"""The one value that a fit or a model file gives, and all that can be computed from it."""

import dataclasses
import functools
import warnings
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import locate_labels
from ucml_jax._core.method import Method
from ucml_jax._core.status import Status
from ucml_jax.data import Encoder
from ucml_jax.data._read.frames import Frame, as_array
from ucml_jax.estimators._families.ensemble import Ensemble
from ucml_jax.estimators._fitting.calibration import Calibration, compress_tails
from ucml_jax.estimators._fitting.operating_point import check_settings, head_threshold
from ucml_jax.estimators._fitting.thresholds import Threshold
from ucml_jax.estimators._model.amounts import amounts_of
from ucml_jax.estimators._model.inputs import as_table
from ucml_jax.estimators._model.profile import Profile
from ucml_jax.estimators._model.rules import parse_rule
from ucml_jax.estimators._model.scoring import head_scorers


class Origin(NamedTuple):
    """What `fit_file` notes about its table, beside the spellings that the encoder holds."""

    target: str | None = None
    other_labels: tuple[str, ...] = ()  # Those that were joined to make the negative class.
    headerless_width: int | None = None  # All its columns, if it had no header.


class Validation(NamedTuple):
    """The rows that got an out-of-fold score: their classes, their weights, and how it was done."""

    codes: np.ndarray
    weight: np.ndarray
    description: str
    rows: np.ndarray | None = None  # Their mask among the training rows. Not in model files.
    amounts: np.ndarray | None = None  # What a miss of each costs.
    rows_per_day: float | None = None  # If their times were dates.

    def on_training_rows(self, values: np.ndarray) -> np.ndarray:
        """Spreads these rows' values over all training rows, with NaN for the others."""
        if self.rows is None:
            raise AttributeError("A model file does not keep the training rows' held-out scores.")
        spread = np.full((len(self.rows), *values.shape[1:]), np.nan)
        spread[self.rows] = values
        return spread

    def prevalence(self, index: int) -> float:
        """A class's share of the weight."""
        return float(np.average(self.codes == index, weights=self.weight))

    def weight_at(self, index: int, prevalence: float | None) -> np.ndarray:
        """The weights that give a class another prevalence."""
        if prevalence is None:
            return self.weight
        own = self.prevalence(index)
        factors = prevalence / own, (1 - prevalence) / (1 - own)
        return self.weight * np.where(self.codes == index, *factors)


class Head(NamedTuple):
    """The classifier of one class against the rest. Two classes need one, and more one each."""

    code: int  # The class's place among the classes.
    sign: int  # -1 if the class is the larger side, since a method always scores the smaller.
    model: Any  # The method's model, as NumPy arrays.
    scores: np.ndarray  # The method's out-of-fold score for each validation row.
    calibration: Calibration  # From those scores to the log-odds of the smaller side.
    status: Status  # That of the final fit.
    shift: float = 0.0  # What another prevalence adds to the log-odds.
    threshold: Threshold = Threshold(0.0)  # On the log-odds, or the log of the expected loss.
    member_scores: np.ndarray | None = None  # A blend's, like `scores`. Not in model files.

    def log_odds(self, scores: Any) -> np.ndarray:
        """The class's log-odds at the method's scores."""
        slope, intercept, _ = self.calibration
        linear = slope * np.asarray(scores, float) + intercept
        return compress_tails(self.sign * linear + self.shift)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedModel:
    """An estimator's `fitted_`: the immutable value that its file, summary and report all read.

    Only a fit or `load` builds one. Its names with a leading underscore are for this package alone.

    Attributes:
        classes: The sorted labels.
        class_sizes: The number of training rows of each.
        encoder: The fitted encoder of the columns.
        title: The estimator and its settings, in a line.
        threshold: The threshold rule or probability that is in force.
        prevalence: The prevalence that is in force, or `None` for training's.
        amount: The column that says what a miss of each row costs, if there is one.
        recipe: The keywords with which `fit_file` read the training table, such as `drop` and
            `time`, or `None` if the model does not record them.
        training_sha256: The hash of each training file.
        sha256: The hash of the file that it was loaded from, unless it has changed since.
    """

    classes: np.ndarray
    class_sizes: np.ndarray
    encoder: Encoder
    title: str = ""
    threshold: Any = 0.5
    prevalence: float | None = None
    amount: str | None = None
    recipe: dict[str, Any] | None = None
    training_sha256: tuple[str, ...] = ()
    sha256: str | None = None

    _method: Method
    _heads: tuple[Head, ...]
    _width: int  # The models' columns, with padding.
    _pattern_shape: tuple[int, ...] | None
    _validation: Validation
    _fit_notices: tuple[str, ...]
    _params: dict[str, Any] = dataclasses.field(default_factory=dict)  # The estimator's.
    _details: str = ""  # A further section of the summary.
    _origin: Origin = dataclasses.field(default_factory=Origin)
    _profile: Profile | None = None

    @property
    def positive_index(self) -> int | None:
        """The positive class's place in `classes`, or `None` if there are more than two."""
        return self._heads[0].code if len(self.classes) == 2 else None

    @property
    def notices(self) -> list[str]:
        """The notices of the fit, and then those of the threshold."""
        return [*self._fit_notices] + [
            (f"{self.classes[head.code]}: " if len(self._heads) > 1 else "") + shortfall
            for head in self._heads
            if (shortfall := head.threshold.shortfall)
        ]

    def encode(self, X: Any, *, notices: list[str] | None = None) -> np.ndarray:
        """Checks rows against those of training, and encodes them.

        Args:
            X: Rows or patterns, as the estimator's `predict` takes them.
            notices: A list to which to add what would otherwise be warnings.

        Returns:
            The standardised rows [n, encoder.width]. For a model with trees, the level codes of
            `Encoder.transform` follow. For one with an `amount`, that comes last.
        """
        return self._encode_table(self._as_table(X), notices)

    def _as_table(self, X: Any) -> Frame:
        table, shape = as_table(X)
        if shape != self._pattern_shape:
            given, fitted = (
                f"patterns of shape {each}" if each else "rows"
                for each in (shape, self._pattern_shape)
            )
            raise InputError(f"X has {given}, but training had {fitted}.")
        if table.names is None and len(table.columns) != len(self.encoder.columns):
            name = self.title.partition("(")[0]
            raise InputError(
                f"X has {len(table.columns)} features, but {name} is expecting "
                f"{len(self.encoder.columns)} features as input."
            )
        return table

    def _encode_table(self, table: Frame, notices: list[str] | None) -> np.ndarray:
        x = self.encoder.transform(table, notices=notices, level_codes=self._has_trees)
        if self.amount is None:
            return x
        columns, said = self.encoder.typed_columns(table, [self.amount]), list[str]()
        amounts = amounts_of(columns, self.amount, self._mean_amount, said)
        for notice in said:
            warnings.warn(notice, stacklevel=4) if notices is None else notices.append(notice)
        return np.column_stack([x, amounts])

    def encode_labels(self, y: Any) -> np.ndarray:
        """Finds labels among the classes, whatever their type or letter case.

        Args:
            y: Labels [n]. One that training joined into the negative class counts as that class.

        Returns:
            Each label's place in `classes`, or -1 for a gap or an unknown label.
        """
        codes, distinct = pd.factorize(as_array(y).ravel())
        others, index = self._origin.other_labels, self.positive_index
        found = np.array([*locate_labels(distinct, [*self.classes.tolist(), *others]), -1])
        return np.where(found < len(self.classes), found, 0 if index else 1)[codes]

    def classify(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores encoded rows.

        Args:
            x: Rows from `encode`.

        Returns:
            Each row's predicted place in `classes` [n], and its probabilities [n, classes].
        """
        log_odds = self._log_odds(x)
        codes = self._codes(self._margins(log_odds, x))
        if self.positive_index is None:
            return codes, special.softmax(special.log_expit(log_odds), axis=1)
        return codes, special.expit(log_odds * ([-1, 1] if self.positive_index else [1, -1]))

    @property
    def sources(self) -> tuple[str | None, ...]:
        """The input column behind each of `encode`'s. The amount at the end has none."""
        coded = (c.name for c in self.encoder.columns if self._has_trees and c.kind == "text")
        return (*self.encoder.sources, *coded, *[None] * (self.amount is not None))

    @property
    def _has_trees(self) -> bool:
        return isinstance(self._heads[0].model, Ensemble)

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        """Each input column's places among `encode`'s."""
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.sources):
            if name is not None:
                places.setdefault(name, []).append(place)
        return places

    @functools.cached_property
    def _background(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A row for each distinct background value of each column, with NaN in the other columns.

        With them come each row's column, and its share of that column's background.
        """
        width, parts = len(self.sources), []
        typical = np.zeros((1, width)) if self._profile is None else self._profile.background
        for owner, places in enumerate(self._places.values()):
            values, counts = np.unique(typical[:, places], axis=0, return_counts=True)
            rows = np.full((len(values), width), np.nan)
            rows[:, places] = values
            parts.append((rows, np.full(len(rows), owner), counts / len(typical)))
        rows, owners, shares = map(np.concatenate, zip(*parts, strict=True))
        return rows, owners, shares

    @functools.cached_property
    def _mean_amount(self) -> float:
        return float(np.mean(1.0 if self._validation.amounts is None else self._validation.amounts))

    @functools.cached_property
    def _flags_by_loss(self) -> bool:
        return self.amount is not None and not parse_rule(self.threshold).is_probability

    @property
    def _status(self) -> Status:
        return max(head.status for head in self._heads)

    @property
    def _threshold_levels(self) -> np.ndarray:
        """Each head's least probability, or expected loss, that is flagged."""
        values = [head.threshold.value for head in self._heads]
        return np.exp(values) if self._flags_by_loss else special.expit(values)

    def _log_odds(self, x: np.ndarray) -> np.ndarray:
        """Each head's log-odds [n, heads] for encoded rows."""
        pairs = zip(self._heads, head_scorers(self), strict=True)
        columns = [head.log_odds(score(x)) for head, score in pairs]
        if np.isnan(columns).any():
            raise InputError("The model gives a row no score, so it is damaged. Fit it again.")
        return np.column_stack(columns)

    def _held_out_log_odds(self) -> np.ndarray:
        return np.column_stack([head.log_odds(head.scores) for head in self._heads])

    def _priorities(self, log_odds: np.ndarray, x: np.ndarray) -> np.ndarray:
        """What the threshold is set on: the log-odds, or the log of probability times amount."""
        if not self._flags_by_loss:
            return log_odds
        return special.log_expit(log_odds) + np.log(x[:, -1:].clip(1e-9 * self._mean_amount or 1))

    def _margins(self, log_odds: np.ndarray, x: np.ndarray) -> np.ndarray:
        """How far the rows `x`, which have these log-odds, pass each head's threshold."""
        margins = self._priorities(log_odds, x) - [head.threshold.value for head in self._heads]
        return np.where(margins == 0, np.finfo(float).tiny, margins)  # Reaching it is passing it.

    def _held_out_margins(self) -> np.ndarray:
        return self._margins(self._held_out_log_odds(), np.c_[self._validation.amounts])

    def _decision_values(self, margins: np.ndarray) -> np.ndarray:
        index = self.positive_index
        return margins if index is None else margins[:, 0] * (1 if index else -1)

    def _codes(self, margins: np.ndarray) -> np.ndarray:
        index = self.positive_index
        return margins.argmax(1) if index is None else np.where(margins[:, 0] > 0, index, 1 - index)

    def _adjusted(self, threshold: Any, prevalence: float | None) -> Self:
        """Applies a threshold rule at a deployment prevalence. It needs no refit."""
        validation, heads = self._validation, []
        given = {"alerts_per_day": validation.rows_per_day, "alert_cost": self.amount}
        check_settings(threshold, prevalence, len(self.classes), given)
        settings: dict[str, Any] = {"threshold": threshold, "prevalence": prevalence}
        adjusted = dataclasses.replace(self, sha256=None, **settings)
        for head in self._heads:
            own = validation.prevalence(head.code)
            head = head._replace(shift=float(special.logit(prevalence or own) - special.logit(own)))
            heads.append(head._replace(threshold=head_threshold(adjusted, head)))
        return dataclasses.replace(adjusted, _heads=tuple(heads))
