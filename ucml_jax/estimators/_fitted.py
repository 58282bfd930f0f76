"""The one value that a fit or a model file gives, and all that can be computed from it."""

import dataclasses
import numbers
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special

from ucml_jax._errors import InputError
from ucml_jax._frames import as_array
from ucml_jax._method import Method
from ucml_jax._rules import parse_rule
from ucml_jax._status import Status
from ucml_jax._text import locate_labels
from ucml_jax.data import Encoder
from ucml_jax.estimators._calibration import Calibration, compress_tails
from ucml_jax.estimators._ensemble import Ensemble
from ucml_jax.estimators._inputs import as_table
from ucml_jax.estimators._padding import apply_in_chunks
from ucml_jax.estimators._thresholds import Threshold, choose_threshold
from ucml_jax.estimators._trees._model import tree_scores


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
    threshold: Threshold = Threshold(0.0)  # On the log-odds.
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
    """

    classes: np.ndarray
    class_sizes: np.ndarray
    encoder: Encoder
    title: str = ""
    threshold: Any = 0.5
    prevalence: float | None = None

    _method: Method
    _heads: tuple[Head, ...]
    _width: int  # The models' columns, with padding.
    _pattern_shape: tuple[int, ...] | None
    _validation: Validation
    _fit_notices: tuple[str, ...]
    _params: dict[str, Any] = dataclasses.field(default_factory=dict)  # The estimator's.
    _details: str = ""  # A further section of the summary.
    _origin: Origin = dataclasses.field(default_factory=Origin)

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
            `Encoder.transform` follow.
        """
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
        return self.encoder.transform(table, notices=notices, level_codes=self._has_trees)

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
        if self.positive_index is None:
            return self._codes(log_odds), special.softmax(special.log_expit(log_odds), axis=1)
        signs = [-1, 1] if self.positive_index else [1, -1]
        return self._codes(log_odds), special.expit(log_odds * signs)

    @property
    def _has_trees(self) -> bool:
        return isinstance(self._heads[0].model, Ensemble)

    @property
    def _sources(self) -> tuple[str, ...]:
        """The input column behind each of `encode`'s."""
        coded = (c.name for c in self.encoder.columns if self._has_trees and c.kind == "text")
        return (*self.encoder.sources, *coded)

    @property
    def _status(self) -> Status:
        return max(head.status for head in self._heads)

    @property
    def _threshold_probabilities(self) -> np.ndarray:
        return special.expit([head.threshold.value for head in self._heads])

    def _log_odds(self, x: np.ndarray) -> np.ndarray:
        """Each head's log-odds [n, heads] for encoded rows."""
        columns = [head.log_odds(self._scores(head.model, x)) for head in self._heads]
        if np.isnan(columns).any():
            raise InputError("The model gives a row no score, so it is damaged. Fit it again.")
        return np.column_stack(columns)

    def _scores(self, model: Any, x: np.ndarray) -> np.ndarray:
        if not isinstance(model, Ensemble):
            sizes = self._width, self.class_sizes.sum()
            return apply_in_chunks(self._method.score, model, x[:, : self.encoder.width], *sizes)
        kernels, trees = np.split(model.blend.weights, [-len(model.trees.forests)])
        total = (tree_scores(model.trees, self.encoder, x, trees > 0) * trees).sum(1)
        return total + self._scores(model.kernels, x) if kernels.any() else total

    def _held_out_log_odds(self) -> np.ndarray:
        return np.column_stack([head.log_odds(head.scores) for head in self._heads])

    def _margins(self, log_odds: np.ndarray) -> np.ndarray:
        margins = log_odds - [head.threshold.value for head in self._heads]
        return np.where(margins == 0, np.finfo(float).tiny, margins)  # Reaching it is passing it.

    def _decision_values(self, log_odds: np.ndarray) -> np.ndarray:
        margins, index = self._margins(log_odds), self.positive_index
        return margins if index is None else margins[:, 0] * (1 if index else -1)

    def _codes(self, log_odds: np.ndarray) -> np.ndarray:
        margins, index = self._margins(log_odds), self.positive_index
        return margins.argmax(1) if index is None else np.where(margins[:, 0] > 0, index, 1 - index)

    def _adjusted(self, threshold: Any, prevalence: float | None) -> Self:
        """Applies a threshold rule at a deployment prevalence. It needs no refit."""
        check_settings(threshold, prevalence, len(self.classes))
        rule, validation, heads = parse_rule(threshold), self._validation, []
        for head in self._heads:
            own = validation.prevalence(head.code)
            head = head._replace(shift=float(special.logit(prevalence or own) - special.logit(own)))
            if rule.name == "method":
                value = head.log_odds(self._method.threshold)
                # A tie goes to the smaller side.
                chosen = Threshold(float(np.nextafter(value, np.inf if head.sign < 0 else value)))
            elif rule.name == "probability":
                chosen = Threshold(float(special.logit(rule.number)))
            else:
                y, log_odds = validation.codes == head.code, head.log_odds(head.scores)
                weight = validation.weight_at(head.code, prevalence)
                chosen = choose_threshold(y, log_odds, threshold, sample_weight=weight)
            heads.append(head._replace(threshold=chosen))
        settings = {"threshold": threshold, "prevalence": prevalence}
        return dataclasses.replace(self, _heads=tuple(heads), **settings)


def check_settings(threshold: Any, prevalence: Any, num_classes: int) -> None:
    """Refuses a threshold or a prevalence that cannot be applied."""
    rule = parse_rule(threshold).name
    # Each class could meet its requirement alone, but not once they compete for the rows.
    if num_classes > 2 and rule in ("recall", "precision", "budget"):
        raise InputError(
            f"The threshold {threshold} needs two classes, but there are {num_classes}. Find one "
            "class against the rest, or use another rule."
        )
    if prevalence is None:
        return
    if not (isinstance(prevalence, numbers.Real) and 0 < float(prevalence) < 1):
        raise InputError(f"The prevalence must be a share between 0 and 1, not {prevalence!r}.")
    if num_classes > 2:
        raise InputError(f"A prevalence needs two classes, but there are {num_classes}.")
