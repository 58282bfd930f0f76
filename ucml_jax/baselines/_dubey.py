"""The undersampling ensemble with feature selection of Dubey et al. (2014)."""

from dataclasses import dataclass
from itertools import cycle, product

import numpy as np
from scipy.cluster.vq import vq
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.svm import SVC

from ucml_jax.baselines._base import RareClassifier, validation_folds

# Penalties, as shares of the smallest one that selects no feature.
_PENALTY_SHARES = (0.5, 0.2, 0.05)


def k_medoids(x: np.ndarray, k: int, max_iter: int, rng: np.random.Generator) -> np.ndarray:
    """Picks `k` distinct rows by alternating k-medoids from a random start.

    Under squared Euclidean distance a cluster's medoid is the member nearest to its mean, so no
    pairwise distances are needed.
    """
    medoids = rng.choice(len(x), k, replace=False)
    for _ in range(max_iter):
        cluster = vq(x, x[medoids], check_finite=False)[0]
        cluster[medoids] = np.arange(k)  # Duplicate rows would leave a cluster empty.
        sizes = np.bincount(cluster)
        means = np.column_stack([np.bincount(cluster, column) / sizes for column in x.T])
        offsets = x - means[cluster]
        by_cluster_then_offset = np.lexsort([np.vecdot(offsets, offsets), cluster])
        previous, medoids = medoids, by_cluster_then_offset[np.cumsum(sizes) - sizes]
        if np.array_equal(previous, medoids):
            break
    return medoids


def sparse_logistic(x: np.ndarray, y: np.ndarray, penalty: np.ndarray, steps: int) -> np.ndarray:
    """Solves a batch of L1 logistic regressions by accelerated proximal gradient (FISTA).

    Each minimises its mean log loss plus penalty·‖w‖₁, with a free intercept. Rows x are [samples,
    n, dim], their shared labels [n], `penalty` [samples, penalties], and w [samples, penalties,
    dim]. The problems are so small that a library call for each would be nearly all overhead.
    """
    design = np.concatenate([x - x.mean(axis=1, keepdims=True), np.ones_like(x[..., :1])], axis=2)
    step_size = 4 / np.linalg.norm(design, ord=2, axis=(1, 2), keepdims=True) ** 2
    shrink = step_size * len(y) * penalty[..., None] * np.append(np.ones(x.shape[2]), 0)
    weights = ahead = np.zeros_like(shrink)
    for step in range(steps):
        moved = ahead - step_size * ((expit(ahead @ design.mT) - y) @ design)
        previous, weights = weights, moved - np.clip(moved, -shrink, shrink)
        ahead = weights + step / (step + 3) * (weights - previous)
    return weights[..., :-1]


@dataclass(repr=False, eq=False)
class DubeyClassifier(RareClassifier):
    """RBF SVMs that vote, each fitted on the minority and as many majority medoids.

    Every set ranks the features by stability selection: how often L1 logistic regression picks
    them on random halves of the set. All the SVMs use the features with the best mean rank. The
    share that is kept and the SVMs' C are chosen by validation inside the sets, which saves a
    search from finding the medoids again for every candidate.
    """

    n_sets: int = 30
    feature_shares: tuple[float, ...] = (1.0, 0.5, 0.25)
    c_values: tuple[float, ...] = (1.0, 10.0)
    n_subsamples: int = 20
    logistic_steps: int = 50
    medoid_steps: int = 5

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        minority, majority = x[y == 1], x[y == 0]
        k = min(len(minority), len(majority))
        blocks = [
            majority[k_medoids(majority, k, self.medoid_steps, rng)] for _ in range(self.n_sets)
        ]
        ranks = [rankdata(-self._stability(block, minority, rng)) for block in blocks]
        self.ranking_ = np.argsort(np.mean(ranks, axis=0), kind="stable")

        sets = np.array([np.vstack([block, minority]) for block in blocks])
        labels = np.repeat([0, 1], [k, len(minority)])
        folds = validation_folds(labels, 5, rng)

        def accuracy(candidate: tuple[np.ndarray, float]) -> float:
            features, c = candidate
            hits = [
                SVC(C=c).fit(rows[train], labels[train]).predict(rows[held_out]) == labels[held_out]
                for rows, (train, held_out) in zip(sets[..., features], cycle(folds))
            ]
            return np.concatenate(hits).mean()

        tops = [self.ranking_[: int(np.ceil(s * x.shape[1]))] for s in self.feature_shares]
        self.features_, self.c_ = max(product(tops, self.c_values), key=accuracy)
        self.estimators_ = [SVC(C=self.c_).fit(rows, labels) for rows in sets[..., self.features_]]

    def _stability(
        self, block: np.ndarray, minority: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns each feature's share of the subsamples and penalties that select it."""
        half = (len(block) + 1) // 2
        y = np.repeat([0, 1], half)
        samples = np.array(
            [
                np.vstack([rng.choice(rows, half, replace=False) for rows in (block, minority)])
                for _ in range(self.n_subsamples)
            ]
        )
        selects_none = np.abs((y - 0.5) @ samples).max(axis=1) / len(y)
        penalty = np.outer(selects_none, _PENALTY_SHARES)
        return (sparse_logistic(samples, y, penalty, self.logistic_steps) != 0).mean(axis=(0, 1))

    def _decide(self, x: np.ndarray) -> np.ndarray:
        return np.mean([svm.predict(x[:, self.features_]) for svm in self.estimators_], 0) - 0.5
