"""CatBoost at its defaults, with its own handling of categories. It is an optional dependency."""

import importlib.util
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin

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
