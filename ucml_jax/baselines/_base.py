"""What the competing classifiers share: input checks, seeding and the decision rule."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import StratifiedKFold
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from ucml_jax._base.errors import InputError

Folds = list[tuple[np.ndarray, np.ndarray]]


@dataclass(repr=False, eq=False, kw_only=True)
class RareClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of standardised rows, with label 1 for the rare class and 0 for the rest.

    Subclasses are dataclasses of their settings. Their `_fit` sets `estimator_`, unless they have
    a `_decide` of their own.
    """

    random_state: int | None = None
    estimator_: Any = field(init=False)
    _needs_minority = True
    _takes_frames = False  # Whether `_fit` and `_decide` get categories and gaps as they come.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, x: ArrayLike, y: ArrayLike) -> Self:
        """Fits the classifier to rows `x` with labels `y`."""
        rows, labels = self._rows(x, reset=True), column_or_1d(y)
        check_consistent_length(rows, labels)
        self.classes_ = np.unique(labels)
        if self.classes_.tolist() != [0, 1]:
            raise InputError(
                f"{type(self).__name__} needs both labels 0 and 1 and no others, but got "
                f"{self.classes_[:5].tolist()}. Give the rare class 1 and all other rows 0."
            )
        self._fit(rows, labels.astype(int), np.random.default_rng(self.random_state))
        return self

    def decision_function(self, x: ArrayLike) -> np.ndarray:
        """Scores each row. Zero or more means the rare class."""
        check_is_fitted(self)
        return self._decide(self._rows(x, reset=False))

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Labels each row."""
        is_rare = self.decision_function(x) >= 0
        return self.classes_[is_rare.astype(int)]

    def _rows(self, x: ArrayLike, reset: bool) -> Any:
        as_given = self._takes_frames and hasattr(x, "dtypes")
        checks = {"dtype": np.float64, "ensure_all_finite": not self._takes_frames}
        return validate_data(self, x, reset=reset, skip_check_array=as_given, **checks)

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _decide(self, x: np.ndarray) -> np.ndarray:
        return self.estimator_.decision_function(x)


def draw_seed(rng: np.random.Generator) -> int:
    """Draws a seed for a library estimator."""
    return int(rng.integers(2**31 - 1))


def validation_folds(y: np.ndarray, n_folds: int, rng: np.random.Generator) -> Folds:
    """Cuts up to `n_folds` stratified folds, each with both classes on both sides.

    A class of one row cannot be held out, so then the training rows also validate. The draws
    are scikit-learn's and not those of `splits.folds`, since the published figures rest on them.
    """
    n_folds = min(n_folds, np.bincount(y).min())
    if n_folds < 2:
        return [(np.arange(len(y)), np.arange(len(y)))]
    return list(StratifiedKFold(n_folds, shuffle=True, random_state=draw_seed(rng)).split(y, y))
