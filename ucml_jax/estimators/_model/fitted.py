"""The one value that a fit or a model file gives, and all that can be computed from it."""

import dataclasses
import functools
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils.validation import check_is_fitted

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import locate_labels
from ucml_jax._core.status import Status
from ucml_jax.data import Encoder
from ucml_jax.data._read.frames import Frame, as_array
from ucml_jax.estimators._model.amounts import amounts_of
from ucml_jax.estimators._model.calibration import Calibration, compress_tails, equal_prevalence
from ucml_jax.estimators._model.inputs import as_table
from ucml_jax.estimators._model.profile import Profile
from ucml_jax.estimators._model.rules import Threshold, parse_rule
from ucml_jax.estimators._model.scoring import Inputs, ModelKind, Score


class Origin(NamedTuple):
    """What `fit_file` notes about its table, beside the spellings that the encoder holds."""

    target: str | None = None
    other_labels: tuple[str, ...] = ()  # Those that were joined to make the negative class.
    headerless_width: int | None = None  # All its columns, if it had no header.


def design_effect(groups: np.ndarray) -> float:
    """Kish's design effect if each group has one outcome: the mean size of a row's group."""
    sizes = np.bincount(groups).astype(float)
    return float(sizes @ sizes / len(groups)) if len(groups) else 1.0


class Validation(NamedTuple):
    """The rows that got an out-of-fold score: their classes, their weights, and how it was done."""

    codes: np.ndarray
    weight: np.ndarray
    description: str
    rows: np.ndarray | None = None  # Their mask among the training rows. Not in model files.
    amounts: np.ndarray | None = None  # What a miss of each costs.
    rows_per_day: float | None = None  # If their times were dates.
    groups: np.ndarray | None = None  # A code that related rows share.
    periods: np.ndarray | None = None  # In time order, the fold that tested each.

    def on_training_rows(self, values: np.ndarray) -> np.ndarray:
        """Spreads these rows' values over all training rows, with NaN for the others."""
        if self.rows is None:
            raise AttributeError("A model file does not keep the training rows' held-out scores.")
        spread = np.full((len(self.rows), *values.shape[1:]), np.nan)
        spread[self.rows] = values
        return spread

    @property
    def calibration_weight(self) -> np.ndarray:
        """The weights under which every period has the same prevalence."""
        return equal_prevalence(self.codes, self.weight, self.periods)

    @property
    def design_effect(self) -> float:
        """How many of these rows count as one independent row."""
        return 1.0 if self.groups is None else design_effect(self.groups)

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
    known_scores: np.ndarray | None = None  # Like `scores`, had each row's entity been known.

    def log_odds(self, scores: Any) -> np.ndarray:
        """The class's log-odds at the method's scores."""
        slope, intercept, _ = self.calibration
        linear = slope * np.asarray(scores, float) + intercept
        return compress_tails(self.sign * linear + self.shift)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedModel:
    """An estimator's `fitted_`: the immutable value that its file, summary and report all read.

    Only a fit or `load` builds one. The fields that are not listed here may change in any release.

    Attributes:
        classes: The sorted labels.
        class_sizes: The number of training rows of each.
        encoder: The fitted encoder of the columns.
        title: The estimator and its settings, in a line.
        threshold: The threshold rule or probability that is in force.
        confidence: The chance with which a target of recall or precision holds, if it has one.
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
    confidence: float | None = None
    prevalence: float | None = None
    amount: str | None = None
    recipe: dict[str, Any] | None = None
    training_sha256: tuple[str, ...] = ()
    sha256: str | None = None

    kind: ModelKind
    heads: tuple[Head, ...]
    width: int  # The models' columns, with padding.
    pattern_shape: tuple[int, ...] | None
    validation: Validation
    fit_notices: tuple[str, ...]
    params: dict[str, Any] = dataclasses.field(default_factory=dict)  # The estimator's.
    origin: Origin = dataclasses.field(default_factory=Origin)
    profile: Profile | None = None
    entity: tuple[str, ...] = ()  # The columns that name an entity, whose new values are expected.
    positive_is_guessed: bool = False  # Neither the labels nor their sizes showed which it is.
    holds_unsaved_rows: bool = False  # Its arrays give training rows back, and are in no file yet.

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out what is derived, such as the arrays on the device."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def positive_index(self) -> int | None:
        """The positive class's place in `classes`, or `None` if there are more than two."""
        return self.heads[0].code if len(self.classes) == 2 else None

    @property
    def notices(self) -> list[str]:
        """The notices of the fit, and then those of the threshold."""
        return [*self.fit_notices] + [
            Notice("threshold", f"{self.classes[head.code]}: " * (len(self.heads) > 1) + shortfall)
            for head in self.heads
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
        return self.encode_table(self.as_table(X), notices)

    def as_table(self, X: Any) -> Frame:
        """Rows or patterns as a table, if they have training's shape."""
        table, shape = as_table(X)
        if shape != self.pattern_shape:
            given, fitted = (
                f"patterns of shape {each}" if each else "rows"
                for each in (shape, self.pattern_shape)
            )
            raise InputError(f"X has {given}, but training had {fitted}.")
        if table.names is None and len(table.columns) != len(self.encoder.columns):
            name = self.title.partition("(")[0]
            raise InputError(
                f"X has {len(table.columns)} features, but {name} is expecting "
                f"{len(self.encoder.columns)} features as input."
            )
        return table

    def encode_table(self, table: Frame, notices: list[str] | None) -> np.ndarray:
        """As `encode`, for what `as_table` gives."""
        table = self.encoder.typed(table, notices=notices, entity=self.entity)
        x = self.encoder.transform(table, notices=notices, level_codes=self.reads_codes)
        if self.amount is None:
            return x
        columns, found = self.encoder.typed_columns(table, [self.amount]), list[str]()
        amounts = amounts_of(columns, self.amount, self.mean_amount, found)
        for notice in found:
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
        others, index = self.origin.other_labels, self.positive_index
        found = np.array([*locate_labels(distinct, [*self.classes.tolist(), *others]), -1])
        return np.where(found < len(self.classes), found, 0 if index else 1)[codes]

    def classify(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores encoded rows.

        Args:
            x: Rows from `encode`.

        Returns:
            Each row's predicted place in `classes` [n], and its probabilities [n, classes].
        """
        log_odds = self.log_odds(x)
        codes = self.codes(self.margins(log_odds, x))
        if self.positive_index is None:
            return codes, special.softmax(special.log_expit(log_odds), axis=1)
        return codes, special.expit(log_odds * ([-1, 1] if self.positive_index else [1, -1]))

    @property
    def sources(self) -> tuple[str | None, ...]:
        """The input column behind each of `encode`'s. The amount at the end has none."""
        coded = (c.name for c in self.encoder.columns if self.reads_codes and c.kind == "text")
        return (*self.encoder.sources, *coded, *[None] * (self.amount is not None))

    @property
    def reads_codes(self) -> bool:
        """Whether encoded rows have level codes, as trees need."""
        return self.kind.reads_codes(self.heads[0].model)

    @property
    def inputs(self) -> Inputs:
        """What the heads' models take."""
        return Inputs(self.encoder, self.width, int(self.class_sizes.sum()))

    @functools.cached_property
    def _scorers(self) -> list[Score]:
        return [self.kind.scorer(head.model, self.inputs) for head in self.heads]

    @functools.cached_property
    def places(self) -> dict[str, list[int]]:
        """Each input column's places among `encode`'s."""
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.sources):
            if name is not None:
                places.setdefault(name, []).append(place)
        return places

    @functools.cached_property
    def background(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A row for each distinct background value of each column, with NaN in the other columns.

        With them come each row's column, and its share of that column's background.
        """
        width, parts = len(self.sources), []
        typical = np.zeros((1, width)) if self.profile is None else self.profile.background
        for owner, places in enumerate(self.places.values()):
            values, counts = np.unique(typical[:, places], axis=0, return_counts=True)
            rows = np.full((len(values), width), np.nan)
            rows[:, places] = values
            parts.append((rows, np.full(len(rows), owner), counts / len(typical)))
        rows, owners, shares = map(np.concatenate, zip(*parts, strict=True))
        return rows, owners, shares

    @functools.cached_property
    def mean_amount(self) -> float:
        """What a gap in the amount counts as."""
        return float(np.mean(1.0 if self.validation.amounts is None else self.validation.amounts))

    @functools.cached_property
    def flags_by_loss(self) -> bool:
        """Whether the threshold is one of expected loss, and not of probability."""
        return self.amount is not None and not parse_rule(self.threshold).is_probability

    @property
    def status(self) -> Status:
        """The worst of the final fits."""
        return max(head.status for head in self.heads)

    @property
    def threshold_levels(self) -> np.ndarray:
        """Each head's least probability, or expected loss, that is flagged."""
        values = [head.threshold.value for head in self.heads]
        return np.exp(values) if self.flags_by_loss else special.expit(values)

    def log_odds(self, x: np.ndarray) -> np.ndarray:
        """Each head's log-odds [n, heads] for encoded rows."""
        pairs = zip(self.heads, self._scorers, strict=True)
        columns = [head.log_odds(score(x)) for head, score in pairs]
        if np.isnan(columns).any():
            raise InputError("The model gives a row no score, so it is damaged. Fit it again.")
        return np.column_stack(columns)

    def held_out_log_odds(self) -> np.ndarray:
        """The validation rows' log-odds [n, heads]."""
        return np.column_stack([head.log_odds(head.scores) for head in self.heads])

    def priorities(self, log_odds: np.ndarray, x: np.ndarray) -> np.ndarray:
        """What the threshold is set on: the log-odds, or the log of probability times amount."""
        if not self.flags_by_loss:
            return log_odds
        return special.log_expit(log_odds) + np.log(x[:, -1:].clip(1e-9 * self.mean_amount or 1))

    def margins(self, log_odds: np.ndarray, x: np.ndarray) -> np.ndarray:
        """How far the rows `x`, which have these log-odds, pass each head's threshold."""
        margins = self.priorities(log_odds, x) - [head.threshold.value for head in self.heads]
        return np.where(margins == 0, np.finfo(float).tiny, margins)  # Reaching it is passing it.

    def held_out_margins(self) -> np.ndarray:
        """How far the validation rows pass each head's threshold."""
        return self.margins(self.held_out_log_odds(), np.c_[self.validation.amounts])

    def decision_values(self, margins: np.ndarray) -> np.ndarray:
        """Margins as scikit-learn's `decision_function` has them."""
        index = self.positive_index
        return margins if index is None else margins[:, 0] * (1 if index else -1)

    def codes(self, margins: np.ndarray) -> np.ndarray:
        """The place in `classes` that margins predict."""
        index = self.positive_index
        return margins.argmax(1) if index is None else np.where(margins[:, 0] > 0, index, 1 - index)


def fitted_of(estimator: Any) -> FittedModel:
    """An estimator's `fitted_`. One that has none raises scikit-learn's `NotFittedError`."""
    check_is_fitted(estimator)
    return estimator.fitted_
