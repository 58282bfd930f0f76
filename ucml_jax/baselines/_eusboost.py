"""EUSBoost: boosting with evolutionary undersampling (Galar et al., 2013)."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import gen_batches

from ucml_jax.baselines import _chc
from ucml_jax.baselines._base import RareClassifier, draw_seed

_IMBALANCE_PENALTY = 0.2
_CHUNK_ROWS = 256


class SubsetFitness:
    """Scores subsets of the majority, given as bit sets, as 1-NN references beside the minority.

    The minority is always present, so a row is labelled majority exactly when a selected row other
    than itself is nearer than its nearest other minority row. Each majority row therefore claims a
    fixed set of rows, and a subset's leave-one-out labels are the union of its members' claims.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.n_majority, self.n_minority = np.bincount(y)
        self.classes = _chc.pack(np.array([y == 0, y == 1]))

        def distances_from(rows: np.ndarray) -> np.ndarray:
            distances = cdist(x[rows], x, "sqeuclidean")
            distances[np.arange(len(rows)), rows] = np.inf
            return distances

        minority, majority = _chunks(y == 1), _chunks(y == 0)
        to_minority = np.min([distances_from(rows).min(axis=0) for rows in minority], axis=0)
        self.claims = np.vstack([_chc.pack(distances_from(r) < to_minority) for r in majority])

    def base(self, subsets: np.ndarray) -> np.ndarray:
        """Returns the leave-one-out G-mean, less a penalty for unequal class sizes."""
        claimed = np.array(
            [
                np.bitwise_or.reduce(self.claims.compress(members, axis=0))
                for members in _chc.unpack(subsets, self.n_majority)
            ]
        )
        true_negatives, false_negatives = _chc.count(claimed & self.classes[:, None])
        gmean = np.sqrt(true_negatives / self.n_majority * (1 - false_negatives / self.n_minority))
        return gmean - _IMBALANCE_PENALTY * np.abs(1 - _chc.count(subsets) / self.n_minority)

    def diverse(self, subsets: np.ndarray, earlier: np.ndarray, share_left: float) -> np.ndarray:
        """Trades the base fitness against likeness to the subsets of `earlier` rounds."""
        likeness = yule_q(subsets, earlier, self.n_majority).max(axis=1)
        ratio = self.n_majority / self.n_minority
        return self.base(subsets) / share_left * 10 / ratio - likeness * share_left


def yule_q(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    """Yule's Q between each pair from two stacks of bit sets, or 0 where it is undefined."""
    both = _chc.count(first[:, None] & second)
    only_first, only_second = _chc.count(first)[:, None] - both, _chc.count(second) - both
    agree, differ = both * (size - both - only_first - only_second), only_first * only_second
    return (agree - differ) / np.maximum(agree + differ, 1)


def _chunks(mask: np.ndarray) -> list[np.ndarray]:
    rows = np.flatnonzero(mask)
    return [rows[batch] for batch in gen_batches(len(rows), _CHUNK_ROWS)]


@dataclass(repr=False, eq=False)
class EUSBoostClassifier(RareClassifier):
    """AdaBoost.M2 over trees, each fitted on the minority and an evolved subset of the majority.

    `evaluations` is the budget of each round's search; the paper's is 10,000.
    """

    n_estimators: int = 10
    population_size: int = 50
    evaluations: int = 10_000

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        self.subsets_ = self._evolve_subsets(x, y, rng)
        self.estimators_, self.estimator_weights_ = [], []
        weights = np.full(len(y), 1 / len(y))
        for subset in self.subsets_:
            rows = y == 1
            rows[y == 0] = subset
            tree = DecisionTreeClassifier(
                criterion="entropy", min_samples_leaf=2, random_state=draw_seed(rng)
            ).fit(x[rows], y[rows], sample_weight=weights[rows])
            # With two classes, the pseudo-loss is the weighted doubt in the true one.
            confidence = 1 - np.abs(y - _minority_probability(tree, x))
            loss = np.clip(weights @ (1 - confidence), 1e-10, 0.5 - 1e-10)
            beta = loss / (1 - loss)
            weights *= beta**confidence
            weights /= weights.sum()
            self.estimators_.append(tree)
            self.estimator_weights_.append(-np.log(beta))

    def _evolve_subsets(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Marks each round's majority rows. The search does not depend on the boosting weights."""
        fitness = SubsetFitness(x, y)
        search = partial(
            _chc.search,
            size=fitness.n_majority,
            population_size=self.population_size,
            evaluations=self.evaluations,
            rng=rng,
        )
        subsets = search(fitness.base)[None]
        for done in range(1, self.n_estimators):
            share_left = 1 - done / self.n_estimators
            found = search(partial(fitness.diverse, earlier=subsets, share_left=share_left))
            subsets = np.vstack([subsets, found])
        return _chc.unpack(subsets, fitness.n_majority)

    def _decide(self, x: np.ndarray) -> np.ndarray:
        votes = [_minority_probability(tree, x) for tree in self.estimators_]
        return np.average(votes, axis=0, weights=self.estimator_weights_) - 0.5


def _minority_probability(tree: DecisionTreeClassifier, x: np.ndarray) -> np.ndarray:
    return tree.predict_proba(x)[:, -1]  # The only column, when the subset is empty.
