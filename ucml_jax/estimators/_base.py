"""The scikit-learn face of any `Method`."""

import abc
import numbers
import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ucml_jax._errors import InputError
from ucml_jax._method import Method
from ucml_jax._status import Status
from ucml_jax._training_set import sample_weights
from ucml_jax.estimators import _explain, _inputs, _summary
from ucml_jax.estimators._folds import make_folds
from ucml_jax.estimators._heads import OWN_THRESHOLD, Decision, decide
from ucml_jax.estimators._padding import apply_in_chunks
from ucml_jax.estimators._sampling import RowLimits, Sizes
from ucml_jax.estimators._thresholds import parse_rule
from ucml_jax.estimators._training import Blender, Learner, Problem, Trained, train


class Origin(NamedTuple):
    """What `fit_file` notes about its table, so that later files are read in the same way."""

    target: str | None = None
    other_labels: tuple[str, ...] = ()  # Those that were joined to make the negative class.
    missing: tuple[str, ...] = ()  # The user's own spellings of a gap.
    thousands: str | None = None  # This and the next two are the user's flags.
    decimal: str | None = None
    date_format: str | None = None
    day_first: dict[str, bool] | None = None  # As the file's dates showed it.


class MethodClassifier(ClassifierMixin, BaseEstimator, metaclass=abc.ABCMeta):
    """What all our estimators share: encoding, inner folds, calibration and thresholds.

    A subclass gives `__init__`, `_method` and `_layout`, and has at least these parameters.

    Args:
        threshold: A rule of `choose_threshold`, a probability, or `"method"` for the method's own
            uncalibrated decision.
        prevalence: The positive class's share where the model will be used, if it differs from
            training. Probabilities and the threshold follow it.
        pos_label: The positive one of two classes. By default it is the rarer.
        cv: The inner folds: their number, a scikit-learn splitter, or pairs of row indices.
        random_state: Seeds the folds and the method.
        verbose: Show the progress of long work on standard error.

    Attributes:
        classes_: The sorted labels.
        pos_label_: The positive class, or `None` if there are more than two.
        threshold_: The probability from which a row is positive. With more than two classes there
            is one per class, and a row goes to the class whose log-odds pass it by most.
        status_: The worst `Status` of the final fits.
        notices_: Everything that was left out, shrunk, capped or not reached, as sentences.
        encoder_: The fitted `ucml_jax.data.Encoder`.
        pattern_shape_: (p, q) if it was fitted on patterns [n, p, q], else `None`.
    """

    threshold: Any
    prevalence: float | None
    pos_label: Any
    cv: Any
    random_state: Any
    verbose: bool

    # Whether the method reads `TrainingSet.bounds`. If not, new class counts never recompile.
    _needs_bounds: ClassVar[bool] = True
    # The rows of each class. `fit` sets it first, so that a method's limits can follow it.
    _sizes = np.zeros(2, int)

    @abc.abstractmethod
    def _method(self, fill: float) -> Method:
        """The record, for standardised rows in which the share `fill` of the columns is not 0."""

    @abc.abstractmethod
    def _layout(self) -> Any:
        """The model's pytree with each array's axes in its place, such as `"sets width 3"`.

        Model files name and check their arrays by it. `width` counts the columns, other names
        stand for any size, and a leading `bool` marks a mask. Axes may be reordered in a later
        release, but no field or axis may be renamed.
        """

    def _title(self) -> str:
        """What the method is, in a few words."""
        return "a custom method"

    def _pads_columns(self) -> bool:
        """Whether `_method` makes up for added columns of zeros, so tables can share programs."""
        return False

    def _blender(self) -> Blender | None:
        """How to weigh the model's members, if it has several."""
        return None

    def _details(self) -> str:
        """A further section of the summary."""
        return ""

    def _row_limits(self) -> RowLimits | None:
        """The most minority and majority rows that a fit trains on. `None` is no limit.

        Past a limit, each fit gets a seeded sample, whose weights keep each class's total and whose
        `TrainingSet.thinning` gives the true class ratio. All rows are still scored out of fold,
        and a notice tells of the sample.
        """
        return None

    def _limit_notices(self, whole: Sizes, kept: Sizes) -> Iterable[str]:
        """Sentences on the method's own limits, given the sizes before and after sampling."""
        return ()

    def fit(self, X: Any, y: Any, *, groups: Any = None, time: Any = None) -> Self:
        """Fits the model, then calibrates it and sets its threshold on out-of-fold scores.

        Args:
            X: An array [n, dim] or [n, p, q], or a DataFrame, which may hold text, dates and gaps.
            y: Labels [n] of any kind.
            groups: Values [n]. The inner folds keep rows with equal ones together.
            time: Numbers or dates [n]. Each inner fold then trains on earlier rows only.
        """
        return self._fit(X, y, None, groups, time)

    @property
    def held_out_decision_function_(self) -> np.ndarray:
        """The training rows' `decision_function` out of fold; NaN for a row that no fold tested."""
        check_is_fitted(self)
        if self._trained.scored is None:
            raise AttributeError("A model file does not keep held_out_decision_function_.")
        known = self._decision_values(self._log_odds(None))
        scores = np.full((len(self._trained.scored), *known.shape[1:]), np.nan)
        scores[self._trained.scored] = known
        return scores

    def decision_function(self, X: Any) -> np.ndarray:
        """How far the log-odds pass the threshold: [n] for `classes_[1]`, or else [n, classes]."""
        return self._decision_values(self._log_odds(self._encode(X)))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, by the threshold."""
        codes = self._codes(self._log_odds(self._encode(X)))
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities [n, classes], in the order of `classes_`."""
        return self._probabilities(self._log_odds(self._encode(X)))

    def contributions(self, X: Any) -> pd.DataFrame:
        """How much each input column raises each row's log-odds, against its training mean.

        They are the positive class's log-odds, or with more classes the predicted one's.
        """
        x = self._encode(X)
        return _explain.contributions(self, x, X.index if isinstance(X, pd.DataFrame) else None)

    def set_threshold(self, threshold: Any) -> Self:
        """Changes the fitted model's threshold, from its saved validation scores."""
        check_is_fitted(self)
        return self._decide(threshold, self._settings[1])

    def set_prevalence(self, prevalence: float | None) -> Self:
        """Shifts the fitted model to another prevalence, and applies its threshold rule again."""
        check_is_fitted(self)
        return self._decide(self._settings[0], prevalence)

    def summary(self) -> str:
        """The cross-validated results at the current threshold, and all notices, as text."""
        check_is_fitted(self)
        return _summary.describe(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "threshold_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> Self:
        self.__dict__.pop("threshold_", None)  # A refit that fails must not leave a mixed model.
        table, self.pattern_shape_ = _inputs.as_table(X)
        classes, codes = _inputs.as_classes(y, len(table))
        weight = sample_weights(sample_weight, len(table))
        if not weight.any():
            raise InputError("Sample weights are all zero. Give each class some weight.")
        weight = weight / weight[weight > 0].mean()  # Their unit must not act as a regulariser.
        self._sizes = sizes = _inputs.class_sizes(classes, codes[weight > 0])
        check_settings(self.threshold, self.prevalence, len(classes))
        if len(classes) == 2:
            wanted = [_inputs.positive_index(classes, sizes, self.pos_label)]
        elif self.pos_label is None:
            wanted = list(range(len(classes)))
        else:
            raise InputError("pos_label needs two classes. To find one of more, fit on y == label.")
        self._method(1.0)  # Refuses a bad parameter before any work is done.

        seed = _inputs.as_seed(self.random_state)
        groups = None if groups is None else _inputs.as_groups(groups, len(table))
        time = None if time is None else _inputs.as_times(time, len(table))
        folds = make_folds(self.cv, classes, codes, groups, time, weight > 0, seed)
        hooks = self._row_limits(), self._limit_notices, self._blender()
        learner = Learner(self._method, self._pads_columns(), self._needs_bounds, *hooks)
        problem = Problem(table, classes, codes, weight, wanted, folds)
        self._adopt(classes, sizes, train(learner, problem, seed, self.verbose))
        if self.status_ in (Status.MAX_STEPS, Status.COLLAPSED):
            warnings.warn(self.status_.advice, ConvergenceWarning, stacklevel=3)
        return self._decide(self.threshold, self.prevalence)

    def _adopt(self, classes: np.ndarray, sizes: np.ndarray, trained: Trained) -> None:
        """Takes on what a fit or a model file gave."""
        self._trained, self._sizes, self._origin = trained, sizes, Origin()
        self.classes_, self.encoder_ = classes, trained.encoder
        self.pos_label_ = classes[trained.heads[0].index] if len(classes) == 2 else None
        self.status_ = Status(max(head.status for head in trained.heads))
        self.n_features_in_ = len(trained.encoder.columns)
        self.__dict__.pop("feature_names_in_", None)
        if trained.encoder.by_name:
            self.feature_names_in_ = np.array([c.name for c in trained.encoder.columns], object)
        # Later changes to the parameters must not alter a fitted model.
        self._record, self._fitted_params = self._method(1.0), self.get_params()
        self._fitted_layout = self._layout()

    def _decide(self, threshold: Any, prevalence: float | None) -> Self:
        check_settings(threshold, prevalence, len(self.classes_))
        heads, validation, own = (
            self._trained.heads,
            self._trained.validation,
            self._record.threshold,
        )
        decisions = [decide(head, validation, threshold, prevalence, own) for head in heads]
        self._settle(threshold, prevalence, decisions)
        for notice in self.notices_[len(self._trained.notices) :]:
            warnings.warn(notice, stacklevel=3)
        return self

    def _settle(self, threshold: Any, prevalence: float | None, decisions: list[Decision]) -> None:
        self.threshold, self.prevalence = self._settings = threshold, prevalence
        self._decisions = decisions
        thresholds = special.expit([decision.threshold.value for decision in decisions])
        self.threshold_ = float(thresholds[0]) if len(decisions) == 1 else thresholds
        prefixes = [""] if len(decisions) == 1 else [f"{label}: " for label in self.classes_]
        self.notices_ = self._trained.notices + [
            prefix + decision.threshold.shortfall
            for prefix, decision in zip(prefixes, decisions, strict=True)
            if decision.threshold.shortfall
        ]

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        table, shape = _inputs.as_table(X)
        if shape != self.pattern_shape_:
            given, fitted = (
                f"patterns of shape {each}" if each else "rows"
                for each in (shape, self.pattern_shape_)
            )
            raise InputError(f"X has {given}, but training had {fitted}.")
        if not isinstance(table, pd.DataFrame) and table.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self.encoder_.transform(table)

    def _log_odds(self, x: np.ndarray | None) -> np.ndarray:
        """Each head's log-odds [n, heads] for encoded rows, or with `None` the validation rows."""
        columns, width = [], self._trained.width
        for head, decision in zip(self._trained.heads, self._decisions, strict=True):
            scores = (
                head.scores
                if x is None
                else apply_in_chunks(self._record.score, head.model, x, width, self._sizes.sum())
            )
            columns.append(head.log_odds(scores, decision.shift))
        return np.column_stack(columns)

    def _margins(self, log_odds: np.ndarray) -> np.ndarray:
        margins = log_odds - [decision.threshold.value for decision in self._decisions]
        return np.where(margins == 0, np.finfo(float).tiny, margins)  # Reaching it is passing it.

    def _decision_values(self, log_odds: np.ndarray) -> np.ndarray:
        margins = self._margins(log_odds)
        if self.pos_label_ is None:
            return margins
        return margins[:, 0] if self._trained.heads[0].index else -margins[:, 0]

    def _codes(self, log_odds: np.ndarray) -> np.ndarray:
        margins, index = self._margins(log_odds), self._trained.heads[0].index
        if self.pos_label_ is None:
            return margins.argmax(1)
        return np.where(margins[:, 0] > 0, index, 1 - index)

    def _probabilities(self, log_odds: np.ndarray) -> np.ndarray:
        if self.pos_label_ is None:
            return special.softmax(special.log_expit(log_odds), axis=1)
        return special.expit(log_odds * ([-1, 1] if self._trained.heads[0].index else [1, -1]))


def check_settings(threshold: Any, prevalence: Any, num_classes: int) -> None:
    """Refuses a threshold or a prevalence that cannot be applied."""
    rule = OWN_THRESHOLD if threshold == OWN_THRESHOLD else parse_rule(threshold).name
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
