"""LightGBM with balanced class weights, as it comes and tuned. It is an optional dependency."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import loguniform, randint, uniform
from sklearn.base import BaseEstimator
from sklearn.model_selection import RandomizedSearchCV

from ucml_jax._errors import InputError
from ucml_jax.baselines._base import RareClassifier, draw_seed, validation_folds

_SEARCH_SPACE = {
    "n_estimators": randint(50, 401),
    "learning_rate": loguniform(0.01, 0.3),
    "num_leaves": randint(4, 64),
    "min_child_samples": randint(2, 41),
    "subsample": uniform(0.6, 0.4),
    "subsample_freq": [1],
    "colsample_bytree": uniform(0.5, 0.5),
    "reg_lambda": loguniform(1e-3, 10),
}


def balanced_lightgbm() -> BaseEstimator:
    """Builds a single-threaded LightGBM classifier with balanced class weights."""
    try:
        from lightgbm import LGBMClassifier
    except ImportError as error:
        raise InputError(
            "The lightgbm methods need LightGBM, which is not installed. Run: pip install lightgbm"
        ) from error
    return LGBMClassifier(class_weight="balanced", n_jobs=1, verbose=-1)


@dataclass(repr=False, eq=False)
class TunedLightGBMClassifier(RareClassifier):
    """The LightGBM `estimator` under the random settings with the best average precision."""

    estimator: BaseEstimator
    n_trials: int = 20
    n_folds: int = 5
    random_state: int | None = None

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        self.search_ = RandomizedSearchCV(
            self.estimator,
            {**_SEARCH_SPACE, "random_state": [draw_seed(rng)]},
            n_iter=self.n_trials,
            scoring="average_precision",
            cv=validation_folds(y, self.n_folds, rng),
            error_score="raise",
            random_state=draw_seed(rng),
        ).fit(x, y)

    def _decide(self, x: np.ndarray) -> np.ndarray:
        return self.search_.best_estimator_.predict(x, raw_score=True)
