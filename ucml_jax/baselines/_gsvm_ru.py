"""Granular SVM with repetitive undersampling (Tang et al., 2009)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.svm import SVC

from ucml_jax.baselines._base import RareClassifier, validation_folds


class Granules:
    """Successive layers of majority support vectors, peeled from the rows as they are needed."""

    def __init__(self, x: np.ndarray, y: np.ndarray, svm: SVC) -> None:
        self.x, self.y, self.svm = x, y, svm
        self.layer = np.zeros(len(y), int)  # 0 for the minority and for rows still in the pool.

    def rows(self, rounds: int, combine: bool) -> np.ndarray:
        """Marks the minority plus granule number `rounds`, or plus all granules up to it.

        Once the pool is empty, the last granule stands for any later one.
        """
        while self.layer.max() < rounds and not self.layer[self.y == 0].all():
            pool = np.flatnonzero(self.layer == 0)
            support = pool[clone(self.svm).fit(self.x[pool], self.y[pool]).support_]
            self.layer[support[self.y[support] == 0]] = self.layer.max() + 1
        newest = min(rounds, self.layer.max())
        oldest = 1 if combine else newest
        return (self.y == 1) | ((oldest <= self.layer) & (self.layer <= newest))

    def fit(self, rounds: int, combine: bool) -> SVC:
        """Fits an SVM on those rows."""
        rows = self.rows(rounds, combine)
        return clone(self.svm).fit(self.x[rows], self.y[rows])


def choose_aggregation(validate: Callable[[int, bool], float], max_rounds: int) -> tuple[int, bool]:
    """Returns the number of rounds, and whether to combine their granules or keep the newest.

    Round 2 settles the second question. The search stops at the first round without gain.
    """
    best, combine = validate(1, False), False
    for rounds in range(2, max_rounds + 1):
        options = (False, True) if rounds == 2 else (combine,)
        score, combine = max((validate(rounds, option), option) for option in options)
        if score <= best:
            return rounds - 1, combine
        best = score
    return max_rounds, combine


@dataclass(repr=False, eq=False)
class GSVMRUClassifier(RareClassifier):
    """An RBF SVM on the minority plus the granules with the best cross-validated G-mean.

    Each validation fold extracts granules of its own, so held-out rows shape none of them. Every
    SVM has γ = `relative_gamma`/dim and the `class_weight`. Balanced weights make a granule several
    times larger than the paper's unweighted SVM does.
    """

    C: float = 1.0
    relative_gamma: float = 0.3
    n_folds: int = 3
    max_rounds: int = 10
    class_weight: str | None = "balanced"

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        svm = SVC(C=self.C, gamma=self.relative_gamma / x.shape[1], class_weight=self.class_weight)
        folds = [
            (Granules(x[train], y[train], svm), held_out)
            for train, held_out in validation_folds(y, self.n_folds, rng)
        ]

        def validate(rounds: int, combine: bool) -> float:
            predicted = np.empty_like(y)
            for granules, held_out in folds:
                predicted[held_out] = granules.fit(rounds, combine).predict(x[held_out])
            return np.sqrt(predicted[y == 1].mean() * (1 - predicted[y == 0].mean()))

        self.rounds_, self.combine_ = choose_aggregation(validate, self.max_rounds)
        self.estimator_ = Granules(x, y, svm).fit(self.rounds_, self.combine_)
