"""RUSBoost, with a new sample wherever an unlucky one would end the boosting."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from ucml_jax._base.errors import InputError
from ucml_jax.baselines._base import RareClassifier, draw_seed


@dataclass(repr=False, eq=False)
class RedrawnRUSBoostClassifier(RareClassifier):
    """RUSBoost (Seiffert et al., 2010): AdaBoost.M2 of small trees, each on a balanced sample.

    A round whose tree is no better than chance on all rows is drawn again, up to `max_draws` times.
    imbalanced-learn's version boosts hard votes, and at high ratios stops within a few rounds.

    Attributes:
        estimators_: The trees.
        estimator_weights_: The vote of each.
    """

    n_estimators: int = 50
    max_draws: int = 100
    max_depth: int = 3

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        weight = np.full(len(y), 1 / len(y))
        self.estimators_: list[DecisionTreeClassifier] = []
        self.estimator_weights_: list[float] = []
        while len(self.estimators_) < self.n_estimators:
            for _ in range(self.max_draws):
                tree = self._tree(x, y, weight, rng)
                right = tree.predict_proba(x)[np.arange(len(y)), y]
                if (loss := max(weight @ (1 - right), 1e-10)) < 0.5:
                    break
            else:
                break
            self.estimators_.append(tree)
            self.estimator_weights_.append(np.log((1 - loss) / loss))
            weight = weight * (loss / (1 - loss)) ** right
            weight /= weight.sum()
        if not self.estimators_:
            raise InputError(
                f"RUSBoost found no first tree better than chance in {self.max_draws} draws. "
                "Use another method on this data."
            )

    def _tree(
        self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, rng: np.random.Generator
    ) -> DecisionTreeClassifier:
        sides = [rng.permutation(np.flatnonzero(y == label)) for label in (0, 1)]
        rows = np.concatenate([side[: min(map(len, sides))] for side in sides])
        tree = DecisionTreeClassifier(max_depth=self.max_depth, random_state=draw_seed(rng))
        return tree.fit(x[rows], y[rows], sample_weight=weight[rows])

    def _decide(self, x: np.ndarray) -> np.ndarray:
        votes = [tree.predict_proba(x)[:, 1] - 0.5 for tree in self.estimators_]
        return np.average(votes, axis=0, weights=self.estimator_weights_)
