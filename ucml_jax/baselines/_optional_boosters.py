"""CatBoost and XGBoost, with their own handling of categories. Both are optional dependencies."""

import importlib.util
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight

from ucml_jax._base.errors import InputError


def default_catboost() -> BaseEstimator:
    """Builds the classifier, or says how to install the library."""
    if importlib.util.find_spec("catboost") is None:
        raise InputError("The method catboost needs CatBoost. Run: pip install catboost")
    return NativeCatBoostClassifier()


@dataclass(repr=False, eq=False)
class NativeCatBoostClassifier(ClassifierMixin, BaseEstimator):
    """CatBoost, told that a data frame's categorical columns are its categories.

    A parameter that is `None` is left to the library. `n_jobs` is its number of threads.
    """

    n_estimators: int | None = None
    learning_rate: float | None = None
    depth: int | None = None
    l2_leaf_reg: float | None = None
    random_state: int | None = None
    n_jobs: int = 1

    def fit(self, x: Any, y: Any) -> Self:
        """Fits the library's classifier."""
        from catboost import CatBoostClassifier

        params = self.get_params() | {"verbose": False, "allow_writing_files": False}
        params["thread_count"] = params.pop("n_jobs")
        frame = _with_named_gaps(x)
        categories = list(frame.select_dtypes(object))
        self.estimator_ = CatBoostClassifier(**params, cat_features=categories)
        self.classes_ = self.estimator_.fit(frame, y).classes_
        return self

    def predict_proba(self, x: Any) -> np.ndarray:
        """CatBoost's own probabilities [n, classes]."""
        return self.estimator_.predict_proba(_with_named_gaps(x), thread_count=self.n_jobs)

    def predict(self, x: Any) -> np.ndarray:
        """Each row's most probable class."""
        return self.classes_[self.predict_proba(x).argmax(1)]


def _with_named_gaps(x: Any) -> pd.DataFrame:
    """CatBoost refuses a gap among categories, and advises making it a level."""
    frame = pd.DataFrame(x).copy()
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.codes.astype(str).astype(object)
    return frame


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
