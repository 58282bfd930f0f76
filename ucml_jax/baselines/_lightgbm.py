"""LightGBM as it comes, and tuned."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from scipy.stats import loguniform, randint, uniform
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import average_precision_score
from sklearn.model_selection import ParameterSampler

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import lightgbm_remedy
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


def default_lightgbm() -> BaseEstimator:
    """Builds a single-threaded LightGBM classifier."""
    try:
        from lightgbm import LGBMClassifier
    except (ImportError, OSError) as error:
        raise InputError(f"The lightgbm methods cannot run. {lightgbm_remedy(error)}") from error
    return LGBMClassifier(n_jobs=1, verbose=-1)


@dataclass(repr=False, eq=False)
class TunedLightGBMClassifier(RareClassifier):
    """The LightGBM `estimator` under the random settings with the best average precision.

    Attributes:
        best_estimator_: LightGBM at those settings, fitted on all rows.
        held_out_decision_function_: The training rows' out-of-fold scores at those settings.
    """

    estimator: BaseEstimator
    n_trials: int = 20
    n_folds: int = 5
    _takes_frames = True

    def predict_proba(self, x: ArrayLike) -> np.ndarray:
        """LightGBM's own probabilities [n, 2]."""
        return expit(self.decision_function(x)[:, None] * [-1, 1])

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        space = {**_SEARCH_SPACE, "random_state": [draw_seed(rng)]}
        folds, best = validation_folds(y, self.n_folds, rng), -np.inf
        for setting in ParameterSampler(space, self.n_trials, random_state=draw_seed(rng)):
            trial, scores = clone(self.estimator).set_params(**setting), np.empty(len(y))
            for fit, held in folds:
                trial.fit(x.take(fit, axis=0), y[fit])
                scores[held] = trial.predict(x.take(held, axis=0), raw_score=True)
            merit = np.mean([average_precision_score(y[held], scores[held]) for _, held in folds])
            if merit > best:
                best, self.best_estimator_, self.held_out_decision_function_ = merit, trial, scores
        self.best_estimator_.fit(x, y)

    def _decide(self, x: np.ndarray) -> np.ndarray:
        return self.best_estimator_.predict(x, raw_score=True)
