"""The Self-paced Ensemble of Liu et al. (2020)."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from ucml_jax.baselines._base import RareClassifier, draw_seed


def sampling_probabilities(errors: np.ndarray, pace: float, n_bins: int) -> np.ndarray:
    """Spreads over each equal-width bin of `errors` a share ∝ 1/(its mean error + `pace`)."""
    bins = np.digitize(errors, np.linspace(errors.min(), errors.max(), n_bins + 1)[1:-1])
    sizes, totals = np.bincount(bins)[bins], np.bincount(bins, errors)[bins]
    weights = 1 / (totals / sizes + pace) / sizes
    return weights / weights.sum()


@dataclass(repr=False, eq=False)
class SelfPacedClassifier(RareClassifier):
    """Trees on balanced samples, whose majority rows grow harder from one tree to the next."""

    n_estimators: int = 50
    n_bins: int = 5

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        minority, majority = x[y == 1], x[y == 0]
        size = min(len(minority), len(majority))
        labels = np.repeat([0, 1], [size, len(minority)])
        self.estimators_ = []
        probabilities, summed_errors = None, np.zeros(len(majority))
        for members in range(1, self.n_estimators + 1):
            sample = rng.choice(majority, size, replace=False, p=probabilities)
            tree = DecisionTreeClassifier(random_state=draw_seed(rng))
            self.estimators_.append(tree.fit(np.vstack([sample, minority]), labels))
            summed_errors += tree.predict_proba(majority)[:, 1]
            pace = np.tan(np.pi * members / (2 * self.n_estimators))
            probabilities = sampling_probabilities(summed_errors / members, pace, self.n_bins)

    def _decide(self, x: np.ndarray) -> np.ndarray:
        return np.mean([tree.predict_proba(x)[:, 1] for tree in self.estimators_], axis=0) - 0.5
