"""XGBoost, with its own handling of categories and gaps. It is an optional dependency."""

import importlib.util
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight

from ucml_jax._base.errors import InputError


def default_xgboost(class_weight: str | None = None) -> BaseEstimator:
    """Builds the classifier, or says how to install the library."""
    if importlib.util.find_spec("xgboost") is None:
        raise InputError("The xgboost methods need XGBoost. Run: pip install xgboost")
    return NativeXGBoostClassifier(class_weight=class_weight)


@dataclass(repr=False, eq=False)
class NativeXGBoostClassifier(ClassifierMixin, BaseEstimator):
    """XGBoost, whose class weights follow the training rows.

    With `class_weight="balanced"` the commonest class has weight 1, so on two classes it is the
    `scale_pos_weight` of negatives over positives. A parameter that is `None` is the library's.
    """

    class_weight: str | None = None
    n_estimators: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    min_child_weight: float | None = None
    subsample: float | None = None
    colsample_bytree: float | None = None
    reg_lambda: float | None = None
    random_state: int | None = None
    n_jobs: int = 1

    def fit(self, x: Any, y: Any) -> Self:
        """Fits the library's classifier."""
        from xgboost import XGBClassifier

        params = self.get_params()
        weight = compute_sample_weight(params.pop("class_weight"), y)
        self.estimator_ = XGBClassifier(**params, enable_categorical=True)
        self.classes_ = self.estimator_.fit(x, y, sample_weight=weight / weight.min()).classes_
        return self

    def predict_proba(self, x: Any) -> np.ndarray:
        """XGBoost's own probabilities [n, classes]."""
        return self.estimator_.predict_proba(x)

    def predict(self, x: Any) -> np.ndarray:
        """Each row's most probable class."""
        return self.estimator_.predict(x)
