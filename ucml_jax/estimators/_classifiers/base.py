"""The scikit-learn face of any `Method`."""

import abc
import dataclasses
import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from ucml_jax._base.notices import of_kind
from ucml_jax._core.programs import release_programs_if_crowded
from ucml_jax._core.status import Status
from ucml_jax._runtime.threads import guarded_threads
from ucml_jax.data._read.frames import check_aligned
from ucml_jax.estimators._families.problem import Encoding, Learner
from ucml_jax.estimators._fitting.fit import fit
from ucml_jax.estimators._fitting.operating_point import OperatingPoint, adjusted
from ucml_jax.estimators._fitting.spec import FitSpec, Shape, checked_rows
from ucml_jax.estimators._model import explain
from ucml_jax.estimators._model.fitted import FittedModel, fitted_of
from ucml_jax.estimators._model.rules import CONFIDENCE, UnreachableTargetError
from ucml_jax.estimators._model.summary import describe

_DEFAULT_RULE = "balanced_accuracy"


def encoding_of(shape: Shape) -> Encoding:
    """Rows are scaled column by column, and patterns as a whole."""
    return Encoding() if shape.pattern_shape is None else Encoding("whole", is_fixed=True)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class MethodClassifier(ClassifierMixin, BaseEstimator, metaclass=abc.ABCMeta):
    """What all our estimators share: encoding, inner folds, calibration and thresholds.

    A subclass is a dataclass whose fields are its further parameters.

    Args:
        threshold: A rule of `choose_threshold`, a probability, or `"method"` for the method's own
            uncalibrated decision. With dates as `time` it can be `"alerts_per_day=N"`, and with an
            `amount`, `"alert_cost=A"`.
        confidence: The chance that `recall=R` or `precision=P` holds on new rows. A target that the
            rows cannot support raises `UnreachableTargetError`. `None` meets it in validation only.
        prevalence: The positive class's share where the model will be used, if it differs from
            training. Probabilities and the threshold follow it.
        pos_label: The positive one of two classes. By default it is the rarer, or of two of
            similar size 1, true or yes.
        cv: The inner folds. With a number, they keep related rows together and follow a time on
            which the labels depend. `"rows"` is five plain folds, for rows that are independent. A
            scikit-learn splitter, or pairs of row indices, are used as they are.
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
        notices_: Everything that was found, left out, capped or not reached, each as a `Notice`.
        encoder_: The fitted `ucml_jax.data.Encoder`.
        pattern_shape_: (p, q) if it was fitted on patterns [n, p, q], else `None`.
        fitted_: All that was learnt, as one `FittedModel`.
    """

    threshold: str | float = _DEFAULT_RULE
    confidence: float | None = CONFIDENCE
    prevalence: float | None = None
    pos_label: Any = None
    cv: Any = 5
    random_state: Any = 0
    verbose: bool = False
    read_options: dict[str, Any] | None = None
    amount: str | None = None

    # Under scikit-learn's metadata routing, the inner folds get these without being asked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True, "time": True}

    @abc.abstractmethod
    def _learner(self, shape: Shape) -> Learner:
        """What the subclass's parameters ask to be fitted. It refuses a bad one."""

    @abc.abstractmethod
    def _title(self) -> str:
        """What the method is, in a few words."""

    def _details(self) -> str:
        """A further section of the summary."""
        return ""

    def spec(self, shape: Shape) -> FitSpec:
        """Turns the parameters into one value, which later changes to them cannot alter.

        Args:
            shape: Each class's rows, and the shape of any patterns.

        Returns:
            What `fit` fits.
        """
        params = self.get_params(deep=False)
        shared = [field.name for field in dataclasses.fields(MethodClassifier)]
        own = type(self)(**{name: value for name, value in params.items() if name not in shared})
        return FitSpec(
            learner=self._learner(shape),
            title=f"{' '.join(repr(own).split())}: {self._title()}",
            params=params,
            point=OperatingPoint(self.threshold, self.prevalence, self.confidence),
            pos_label=self.pos_label,
            cv=self.cv,
            random_state=self.random_state,
            verbose=self.verbose,
            read_options=self.read_options,
            amount=self.amount,
        )

    def fit(self, X: Any, y: Any, *, groups: Any = None, time: Any = None) -> Self:
        """Fits the model, then calibrates it and sets its threshold on out-of-fold scores.

        Args:
            X: An array [n, dim] or [n, p, q], a pandas, polars or Arrow table, or a list of dicts.
                It may hold text, dates and gaps.
            y: Labels [n] of any kind.
            groups: Values [n]. The inner folds keep rows with equal ones together. By default the
                rows of one entity are found.
            time: Numbers or dates [n]. Each inner fold then trains on earlier rows only. By default
                such a column of X is found, if the labels depend on it.

        Returns:
            The estimator.
        """
        return self._fit(X, y, None, groups, time)

    @property
    def held_out_decision_function_(self) -> np.ndarray:
        """The training rows' `decision_function` out of fold; NaN for a row that no fold tested."""
        fitted = fitted_of(self)
        values = fitted.decision_values(fitted.held_out_margins())
        return fitted.validation.on_training_rows(values)

    def decision_function(self, X: Any) -> np.ndarray:
        """How far the log-odds pass the threshold: [n] for `classes_[1]`, or else [n, classes]."""
        fitted = fitted_of(self)
        x = fitted.encode(X)
        return fitted.decision_values(fitted.margins(fitted.log_odds(x), x))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class, by the threshold."""
        fitted = fitted_of(self)
        return fitted.classes[fitted.classify(fitted.encode(X))[0]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities [n, classes], in the order of `classes_`."""
        fitted = fitted_of(self)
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
        fitted = fitted_of(self)
        check_aligned(X, y=y, sample_weight=sample_weight)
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
        falls = explain.contributions(fitted_of(self), self.fitted_.encode(X), self.verbose)
        return falls.set_axis(X.index) if isinstance(X, pd.DataFrame) else falls

    def set_threshold(self, threshold: Any) -> Self:
        """Changes the fitted model's threshold, from its saved validation scores.

        Args:
            threshold: As the parameter of that name.

        Returns:
            The estimator.
        """
        fitted = fitted_of(self)
        return self._adjust(fitted, OperatingPoint(threshold, fitted.prevalence, self.confidence))

    def set_prevalence(self, prevalence: float | None) -> Self:
        """Shifts the fitted model to another prevalence, and applies its threshold rule again.

        Args:
            prevalence: The positive class's share, or `None` for that of training.

        Returns:
            The estimator.
        """
        fitted = fitted_of(self)
        return self._adjust(fitted, OperatingPoint(fitted.threshold, prevalence, self.confidence))

    def summary(self) -> str:
        """The cross-validated results at the current threshold, and all notices, as text."""
        return describe(fitted_of(self), self._details())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> Self:
        self.__dict__.pop("fitted_", None)  # A refit that fails must not pass for fitted.
        rows = checked_rows(X, y, sample_weight, groups, time)
        spec = self.spec(rows.shape)
        with guarded_threads():
            release_programs_if_crowded()
            fitted = fit(spec, rows)
        if fitted.status in (Status.MAX_STEPS, Status.COLLAPSED):
            warnings.warn(fitted.status.advice, ConvergenceWarning, stacklevel=3)
        if leaks := of_kind("leak", fitted.notices):
            warnings.warn(" ".join(leaks), stacklevel=3)
        try:
            return self._adjust(fitted, spec.point)
        except UnreachableTargetError as error:
            point = dataclasses.replace(spec.point, threshold=error.best or _DEFAULT_RULE)
            self._adjust(fitted, point)
            error.add_note(f"The fit is kept as the error's model, with {self.threshold}.")
            self.threshold = spec.point.threshold  # A refit must ask for the same again.
            error.model = self
            raise

    def _adjust(self, fitted: FittedModel, point: OperatingPoint) -> Self:
        self.set_fitted(adjusted(fitted, point))
        for notice in self.notices_[len(fitted.fit_notices) :]:
            warnings.warn(notice, stacklevel=3)
        return self

    def set_fitted(self, fitted: FittedModel) -> Self:
        """Takes a fitted value as its own, and shows it in scikit-learn's attributes.

        Args:
            fitted: The `fitted_` of an estimator with the same parameters.

        Returns:
            The estimator.
        """
        self.fitted_ = fitted
        self.classes_ = fitted.classes
        self.encoder_ = fitted.encoder
        self.pattern_shape_ = fitted.pattern_shape
        self.threshold = fitted.threshold
        self.prevalence = fitted.prevalence
        self.status_, self.notices_ = fitted.status, fitted.notices
        index, levels = fitted.positive_index, fitted.threshold_levels
        self.pos_label_: Any = None if index is None else fitted.classes[index]
        self.threshold_ = levels if index is None else float(levels[0])
        self.n_features_in_ = len(fitted.encoder.columns)
        self.__dict__.pop("feature_names_in_", None)
        if fitted.encoder.by_name:
            self.feature_names_in_ = np.array([c.name for c in fitted.encoder.columns], object)
        return self
