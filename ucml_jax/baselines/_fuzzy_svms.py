"""The fuzzy SVMs that the EMatMHKS paper compares with: RBF SVMs on weighted rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from ucml_jax import hokashyap
from ucml_jax._core.arrays import pad_to
from ucml_jax._core.training_set import bucket_size
from ucml_jax.baselines._base import RareClassifier

_fsvm = jax.jit(hokashyap.fsvm_membership)
_fsvm_cil = jax.jit(hokashyap.fsvm_cil_membership, static_argnames=("distance", "decay"))
_efsvm = jax.jit(hokashyap.binned_entropy_membership, static_argnames="k")


def _on_padded_rows(membership: Callable[..., jax.Array], **arguments: Any) -> np.ndarray:
    """Calls a membership with its arrays padded to a bucket, so that folds share one program."""
    length = len(arguments["y"])
    for name, value in {**arguments, "mask": np.ones(length, bool)}.items():
        if isinstance(value, np.ndarray):
            arguments[name] = pad_to(value, [bucket_size(length)])
    return np.asarray(membership(**arguments), np.float64)[:length]


@dataclass(repr=False, eq=False)
class FuzzySVM(RareClassifier):
    """An RBF SVM, with γ = `relative_gamma`/dim, in which a row's slack costs C × its membership.

    It draws nothing at random.
    """

    C: float = 10.0
    relative_gamma: float = 1.0

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        self.estimator_ = self._svm(x).fit(x, y, self.memberships(x, y))

    def _svm(self, x: np.ndarray) -> SVC:
        return SVC(C=self.C, gamma=self.relative_gamma / x.shape[1])

    def memberships(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Returns each training row's weight."""
        raise NotImplementedError


class FSVMClassifier(FuzzySVM):
    """Lin and Wang (2002): a row counts less the further it is from its class's centre."""

    def memberships(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _on_padded_rows(_fsvm, x=x, y=y)


@dataclass(repr=False, eq=False)
class FSVMCILClassifier(FuzzySVM):
    """Batuwita and Palade (2010): a decaying membership, times n₊/n₋ for the majority.

    `distance`, `decay` and `beta` are those of `hokashyap.fsvm_cil_membership`. The hyperplane is
    that of an unweighted SVM.
    """

    distance: str = "own_centre"
    decay: str = "exponential"
    beta: float = 0.5

    def memberships(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        settings: dict[str, Any] = {"distance": self.distance, "decay": self.decay}
        if self.distance == "hyperplane":
            settings["scores"] = self._svm(x).fit(x, y).decision_function(x)
        return _on_padded_rows(_fsvm_cil, x=x, y=y, beta=self.beta, **settings)


@dataclass(repr=False, eq=False)
class EFSVMClassifier(FuzzySVM):
    """Fan et al. (2017): a majority row counts less the more mixed its neighbours' classes are."""

    n_neighbors: int = 10
    beta: float = 0.05

    def memberships(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _on_padded_rows(_efsvm, x=x, y=y, k=self.n_neighbors, beta=self.beta)


@dataclass(repr=False, eq=False)
class BFSVMClassifier(FuzzySVM):
    """Wang, Wang and Lai (2005): each row enters as positive with weight s, negative with 1 − s.

    s is the probability from a logistic regression with balanced class weights. Copies lighter
    than `min_weight` are left out, which saves time; 0 is the paper's method exactly.
    """

    min_weight: float = 0.05

    def _fit(self, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        positive = self.memberships(x, y)
        weights, labels = np.concatenate([1 - positive, positive]), np.repeat([0, 1], len(y))
        kept = weights >= self.min_weight
        self.estimator_ = self._svm(x).fit(np.vstack([x, x])[kept], labels[kept], weights[kept])

    def memberships(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        first_stage = LogisticRegression(class_weight="balanced", max_iter=1000)
        return first_stage.fit(x, y).predict_proba(x)[:, 1]
