"""The scikit-learn face of any `Method`."""

import abc
import dataclasses
import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ucml_jax._base.errors import InputError
from ucml_jax._core.method import Method
from ucml_jax._core.programs import release_programs_if_crowded
from ucml_jax._core.status import Status
from ucml_jax._core.training_set import sample_weights
from ucml_jax._runtime.threads import guarded_threads
from ucml_jax.data import Encoder
from ucml_jax.data._read.frames import warn_if_misaligned
from ucml_jax.estimators._fitting.folds import make_folds
from ucml_jax.estimators._fitting.operating_point import check_settings
from ucml_jax.estimators._fitting.problem import Fits, Problem
from ucml_jax.estimators._fitting.record_fits import fit_records
from ucml_jax.estimators._fitting.sampling import RowLimits, Sizes
from ucml_jax.estimators._fitting.training import train
from ucml_jax.estimators._model import explain, inputs
from ucml_jax.estimators._model import summary as _summary
from ucml_jax.estimators._model.fitted import FittedModel


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class MethodClassifier(ClassifierMixin, BaseEstimator, metaclass=abc.ABCMeta):
    """What all our estimators share: encoding, inner folds, calibration and thresholds.

    A subclass is a dataclass whose fields are its further parameters.

    Args:
        threshold: A rule of `choose_threshold`, a probability, or `"method"` for the method's own
            uncalibrated decision. With dates as `time` it can be `"alerts_per_day=N"`, and with an
            `amount`, `"alert_cost=A"`.
        prevalence: The positive class's share where the model will be used, if it differs from
            training. Probabilities and the threshold follow it.
        pos_label: The positive one of two classes. By default it is the rarer.
        cv: The inner folds: their number, a scikit-learn splitter, or pairs of row indices.
        random_state: Seeds the folds and the method.
        verbose: Show the progress of long work on standard error.
        read_options: How X's cells are spelled, as any of `missing`, `text`, `thousands`,
            `decimal`, `date_format` and `day_first` in `data.read_table`. They are saved with the
            model, and apply to all later rows.
        amount: The name of a column of X that says what a miss of each row costs. Rows are then
            flagged by their expected loss, which is probability times amount, and threshold rules
            count each positive by its amount. Probabilities are unchanged.

    Attributes:
        classes_: The sorted labels.
        pos_label_: The positive class, or `None` if there are more than two.
        threshold_: The probability, or with `amount` the expected loss, from which a row is
            positive. With more than two classes there is one per class, and a row goes to the class
            whose log-odds pass it by most.
        status_: The worst `Status` of the final fits.
        notices_: Everything that was left out, shrunk, capped or not reached, as sentences.
        encoder_: The fitted `ucml_jax.data.Encoder`.
        pattern_shape_: (p, q) if it was fitted on patterns [n, p, q], else `None`.
        fitted_: All that was learnt, as one `FittedModel`.
    """

    threshold: str | float = "balanced_accuracy"
    prevalence: float | None = None
    pos_label: Any = None
    cv: Any = 5
    random_state: Any = 0
    verbose: bool = False
    read_options: dict[str, Any] | None = None
    amount: str | None = None

    # Whether the method reads `TrainingSet.bounds`. If not, new class counts never recompile.
    _needs_bounds: ClassVar[bool] = True
    # Whether a date also gives its weekday, month and hour.
    _reads_calendar: ClassVar[bool] = False
    # The rows of each class. `fit` sets it first, so that a method's limits can follow it.
    _sizes = np.zeros(2, int)

    @abc.abstractmethod
    def _method(self, fill: float) -> Method:
        """The record, for standardised rows in which the share `fill` of the columns is not 0."""

    @abc.abstractmethod
    def _layout(self, structure: Any) -> Any:
        """The model's pytree with each array's axes in its place, such as `"sets width 3"`.

        Model files name and check their arrays by it. `width` counts the columns, other names
        stand for any size, and a leading `bool`, `int` or `long` is a type. Axes may be reordered
        in a later release, but no field or axis may be renamed. `structure` is what `_structure`
        gave.
        """

    def _structure(self, model: Any) -> Any:
        """JSON values that name the model's parts, where the parameters do not settle them."""
        return None

    def _title(self) -> str:
        """What the method is, in a few words."""
        return "a custom method"

    def _pads_columns(self) -> bool:
        """Whether `_method` makes up for added columns of zeros, so tables can share programs."""
        return False

    def _has_fixed_columns(self) -> bool:
        """Whether the encoded columns fill a matrix of a given shape, so that none may be added."""
        return self.pattern_shape_ is not None

    def _fit_heads(self, problem: Problem, encoder: Encoder) -> Fits:
        """Fits each head on every fold and on all rows."""
        return fit_records(self, problem, encoder)

    def _details(self, fitted: FittedModel) -> str:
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
            X: An array [n, dim] or [n, p, q], a pandas, polars or Arrow table, or a list of dicts.
                It may hold text, dates and gaps.
            y: Labels [n] of any kind.
            groups: Values [n]. The inner folds keep rows with equal ones together.
            time: Numbers or dates [n]. Each inner fold then trains on earlier rows only.

        Returns:
            The estimator.
        """
        return self._fit(X, y, None, groups, time)

    @property
    def held_out_decision_function_(self) -> np.ndarray:
        """The training rows' `decision_function` out of fold; NaN for a row that no fold tested."""
        fitted = self._checked()
        values = fitted._decision_values(fitted._held_out_margins())
        return fitted._validation.on_training_rows(values)

    def decision_function(self, X: Any) -> np.ndarray:
        """How far the log-odds pass the threshold: [n] for `classes_[1]`, or else [n, classes]."""
        fitted = self._checked()
        x = fitted.encode(X)
        return fitted._decision_values(fitted._margins(fitted._log_odds(x), x))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, by the threshold."""
        fitted = self._checked()
        return fitted.classes[fitted.classify(fitted.encode(X))[0]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities [n, classes], in the order of `classes_`."""
        fitted = self._checked()
        return fitted.classify(fitted.encode(X))[1]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`.

        Args:
            X: The rows.
            y: Their labels, which match the classes across types, so that 1 is "1".
            sample_weight: How much each row counts.

        Returns:
            The share of the rows that get their label.
        """
        fitted = self._checked()
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        predicted = fitted.classify(fitted.encode(X))[0]
        return accuracy_score(fitted.encode_labels(y), predicted, sample_weight=sample_weight)

    def contributions(self, X: Any) -> pd.DataFrame:
        """Measures how much each input column raises each row's log-odds over its training mean.

        A model with trees compares with eight typical values of the column instead.

        Args:
            X: The rows.

        Returns:
            Per row and column, the change for the positive class, or of more the predicted one.
        """
        falls = explain.contributions(self._checked(), self.fitted_.encode(X), self.verbose)
        return falls.set_axis(X.index) if isinstance(X, pd.DataFrame) else falls

    def set_threshold(self, threshold: Any) -> Self:
        """Changes the fitted model's threshold, from its saved validation scores.

        Args:
            threshold: As the parameter of that name.

        Returns:
            The estimator.
        """
        return self._adjust(self._checked(), threshold, self.fitted_.prevalence)

    def set_prevalence(self, prevalence: float | None) -> Self:
        """Shifts the fitted model to another prevalence, and applies its threshold rule again.

        Args:
            prevalence: The positive class's share, or `None` for that of training.

        Returns:
            The estimator.
        """
        return self._adjust(self._checked(), self.fitted_.threshold, prevalence)

    def summary(self) -> str:
        """The cross-validated results at the current threshold, and all notices, as text."""
        return _summary.describe(self._checked())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> Self:
        self.__dict__.pop("fitted_", None)  # A refit that fails must not pass for fitted.
        table, self.pattern_shape_ = inputs.as_table(X)
        classes, codes = inputs.as_classes(y, len(table))
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, groups=groups, time=time)
        weight = sample_weights(sample_weight, len(table))
        if not weight.any():
            raise InputError("Sample weights are all zero. Give each class some weight.")
        weight = weight / weight[weight > 0].mean()  # Their unit must not act as a regulariser.
        self._sizes = sizes = inputs.class_sizes(classes, codes[weight > 0])
        time, days = (None, None) if time is None else inputs.as_times(time, len(table))
        given = {"alerts_per_day": days, "alert_cost": self.amount}
        check_settings(self.threshold, self.prevalence, len(classes), given)
        if len(classes) == 2:
            wanted = [inputs.positive_index(classes, sizes, self.pos_label)]
        elif self.pos_label is None:
            wanted = list(range(len(classes)))
        else:
            raise InputError("pos_label needs two classes. To find one of more, fit on y == label.")
        self._method(1.0)  # Refuses a bad parameter before any work is done.

        seed = inputs.as_seed(self.random_state)
        groups = None if groups is None else inputs.as_groups(groups, len(table))
        folds = make_folds(self.cv, classes, codes, groups, time, weight > 0, seed)
        parts = table, self.pattern_shape_, classes, codes, weight, wanted, folds, groups, time
        with guarded_threads():
            release_programs_if_crowded()
            fitted = self._described(train(self, Problem(*parts, seed, self.verbose, days)))
        if fitted._status in (Status.MAX_STEPS, Status.COLLAPSED):
            warnings.warn(fitted._status.advice, ConvergenceWarning, stacklevel=3)
        return self._adjust(fitted, self.threshold, self.prevalence)

    def _checked(self) -> FittedModel:
        check_is_fitted(self)
        return self.fitted_

    def _described(self, fitted: FittedModel) -> FittedModel:
        """Records the parameters in the model, so that later changes to them cannot alter it."""
        params, shared = self.get_params(), [f.name for f in dataclasses.fields(MethodClassifier)]
        own = type(self)(**{name: value for name, value in params.items() if name not in shared})
        title = f"{' '.join(repr(own).split())}: {self._title()}"
        details = self._details(fitted)
        return dataclasses.replace(fitted, title=title, _params=params, _details=details)

    def _adjust(self, fitted: FittedModel, threshold: Any, prevalence: float | None) -> Self:
        self._adopt(fitted._adjusted(threshold, prevalence))
        for notice in self.notices_[len(fitted._fit_notices) :]:
            warnings.warn(notice, stacklevel=3)
        return self

    def _adopt(self, fitted: FittedModel) -> Self:
        """Keeps a fitted value, and shows it in scikit-learn's attributes."""
        self.fitted_, self.classes_, self.encoder_ = fitted, fitted.classes, fitted.encoder
        self.threshold, self.prevalence = fitted.threshold, fitted.prevalence
        self.status_, self.notices_ = fitted._status, fitted.notices
        index, levels = fitted.positive_index, fitted._threshold_levels
        self.pos_label_: Any = None if index is None else fitted.classes[index]
        self.threshold_ = levels if index is None else float(levels[0])
        self.n_features_in_ = len(fitted.encoder.columns)
        self.__dict__.pop("feature_names_in_", None)
        if fitted.encoder.by_name:
            self.feature_names_in_ = np.array([c.name for c in fitted.encoder.columns], object)
        return self
