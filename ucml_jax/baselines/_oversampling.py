"""Classifiers that balance the classes with synthetic minority rows: MWMOTE and the SMOTEs."""

from dataclasses import dataclass

import numpy as np
from imblearn.over_sampling import SMOTE, BorderlineSMOTE, RandomOverSampler
from imblearn.under_sampling import EditedNearestNeighbours
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, clone
from sklearn.neighbors import NearestNeighbors

from ucml_jax.baselines._base import RareClassifier, draw_seed


@dataclass(repr=False, eq=False)
class OversampledClassifier(RareClassifier):
    """Fits `estimator` after adding synthetic minority rows until the classes are level."""

    estimator: BaseEstimator

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        n_majority, n_minority = np.bincount(y)
        if n_minority == 1:  # There is nothing to interpolate between.
            x, y = RandomOverSampler(random_state=draw_seed(rng)).fit_resample(x, y)
        elif n_minority < n_majority:
            x = np.vstack([x, self.synthesise(x, y, rng)])
            y = np.pad(y, (0, len(x) - len(y)), constant_values=1)
        x, y = self.cleaned(x, y)
        self.estimator_ = clone(self.estimator)
        if "random_state" in self.estimator_.get_params():
            self.estimator_.set_params(random_state=draw_seed(rng))
        self.estimator_.fit(x, y)

    def _decide(self, x: np.ndarray) -> np.ndarray:
        if hasattr(self.estimator_, "decision_function"):
            return self.estimator_.decision_function(x)
        return self.estimator_.predict_proba(x)[:, 1] - 0.5

    def synthesise(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns as many new minority rows as the minority falls short of the majority."""
        raise NotImplementedError

    def cleaned(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The oversampled rows that are trained on."""
        return x, y


@dataclass(repr=False, eq=False)
class SMOTEClassifier(OversampledClassifier):
    """SMOTE (Chawla et al., 2002), or Borderline-SMOTE2 (Han et al., 2005) with `borderline`.

    Neighbourhoods shrink to the rows that exist. Where no minority row counts as borderline,
    all of them are used. With `undersample`, the majority rows among whose three nearest rows the
    minority then prevails are removed (edited nearest neighbours, Wilson 1972).
    """

    borderline: bool = False
    n_neighbors: int = 5
    border_neighbors: int = 10
    undersample: bool = False

    def cleaned(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.undersample or len(y) <= 3:
            return x, y
        editor = EditedNearestNeighbours(sampling_strategy=[0], kind_sel="mode")
        rows, labels = editor.fit_resample(x, y)
        return (x, y) if labels.all() else (rows, labels)

    def synthesise(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        settings = {
            "k_neighbors": min(self.n_neighbors, int(y.sum()) - 1),
            "random_state": draw_seed(rng),
        }
        if self.borderline:
            m_neighbors = min(self.border_neighbors, len(y) - 1)
            sampler = BorderlineSMOTE(kind="borderline-2", m_neighbors=m_neighbors, **settings)
            new_rows = sampler.fit_resample(x, y)[0][len(x) :]
            if len(new_rows):
                return new_rows
        return SMOTE(**settings).fit_resample(x, y)[0][len(x) :]


@dataclass(repr=False, eq=False)
class MWMOTEClassifier(OversampledClassifier):
    """Majority-weighted minority oversampling (Barua et al., 2014).

    Minority rows that border majority rows lie close to are drawn most often, and each is
    interpolated with a partner from its own cluster, so no new row bridges two clusters.
    """

    noise_neighbors: int = 5
    border_neighbors: int = 3
    closeness_cap: float = 5.0
    cluster_spread: float = 3.0

    def synthesise(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        minority, majority = x[y == 1], x[y == 0]
        kept = self.supported_rows(x, y)
        weights = self.selection_weights(minority, majority, kept)
        seeds = rng.choice(len(minority), len(majority) - len(minority), p=weights)

        clusters = self._clusters(minority, kept)
        partners = np.empty_like(seeds)
        for cluster in np.unique(clusters):
            inside = clusters[seeds] == cluster
            partners[inside] = rng.choice(np.flatnonzero(clusters == cluster), inside.sum())
        steps = rng.random((len(seeds), 1))
        return minority[seeds] + steps * (minority[partners] - minority[seeds])

    def supported_rows(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Marks the minority rows with a minority neighbour, or all of them if none has one."""
        rows = np.flatnonzero(y)
        neighbours = _nearest(x, x[rows], self.noise_neighbors + 1)[1]
        kept = ((y[neighbours] == 1) & (neighbours != rows[:, None])).any(axis=1)
        return kept if kept.any() else ~kept

    def selection_weights(
        self, minority: np.ndarray, majority: np.ndarray, kept: np.ndarray
    ) -> np.ndarray:
        """Gives each minority row x the probability ∝ Σ_y C(y, x)² / Σ_x' C(y, x').

        y runs over the border majority rows. The closeness C is min(dim/‖y − x‖, cap) for the
        nearer half of the minority and 0 for the rest; the paper's scale factor cancels.
        """
        border = np.unique(_nearest(majority, minority[kept], self.border_neighbors)[1])
        distances, rows = _nearest(minority, majority[border], len(minority) // 2)
        closeness = 1 / np.maximum(distances / minority.shape[1], 1 / self.closeness_cap)
        information = closeness**2 / closeness.sum(axis=1, keepdims=True)
        weights = np.bincount(rows.ravel(), information.ravel(), minlength=len(minority))
        return weights / weights.sum()

    def _clusters(self, minority: np.ndarray, kept: np.ndarray) -> np.ndarray:
        to_nearest_other = np.sort(cdist(minority[kept], minority), axis=1)[:, 1]
        cut = self.cluster_spread * to_nearest_other.mean()
        return fcluster(linkage(minority, "average"), cut, "distance")


def _nearest(rows: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    search = NearestNeighbors(n_neighbors=min(k, len(rows)), algorithm="brute")
    return search.fit(rows).kneighbors(queries)
