"""`transform` for the estimators that learn three features in each of several balanced sets."""

import abc
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from sklearn.base import TransformerMixin

from ucml_jax._base.errors import InputError
from ucml_jax._core.method import require
from ucml_jax.estimators._classifiers.base import MethodClassifier
from ucml_jax.estimators._model.fitted import fitted_of
from ucml_jax.estimators._model.scoring import Scorer

MAX_TRANSFORM_CELLS = 100_000_000
_BLOCK = 2**14


class MultisetClassifier(TransformerMixin, MethodClassifier):
    """What UCML and DeepUCML share."""

    soft: bool

    @abc.abstractmethod
    def _projection(self) -> Callable[[Any, jax.Array], jax.Array]:
        """The function from a fitted model and rows to their features [n, sets, 3]."""

    @abc.abstractmethod
    def _set_mask(self, model: Any) -> np.ndarray:
        """Which of a fitted model's sets are real."""

    def transform(self, X: Any) -> np.ndarray:
        """Each set's three features, as [n, 3·sets], with set j in columns 3j to 3j + 2.

        With more than two classes, each class's sets follow in turn. A result of over 100 million
        values is refused.
        """
        x, heads = fitted_of(self).encode(X), self.fitted_.heads
        columns = len(self.get_feature_names_out())
        if len(x) * columns > MAX_TRANSFORM_CELLS:
            raise InputError(
                f"{len(x):,} rows of {columns:,} features are past the limit of "
                f"{MAX_TRANSFORM_CELLS:,} values. Transform fewer rows at a time."
            )
        project, width = self._projection(), self.fitted_.width
        features = np.empty((len(x), columns))
        for start in range(0, len(x), _BLOCK):  # So that padded sets are never held for all rows.
            rows = slice(start, start + _BLOCK)
            parts = [
                Scorer(project, head.model, width)(x[rows])[:, self._set_mask(head.model)]
                for head in heads
            ]
            features[rows] = np.hstack(parts).reshape(-1, columns)
        return features

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns: `set0_0`, `set0_1`, `set0_2`, `set1_0` and so on."""
        sets = sum(int(self._set_mask(head.model).sum()) for head in fitted_of(self).heads)
        return np.array([f"set{j}_{k}" for j in range(sets) for k in range(3)], object)

    def _is_soft(self) -> bool:
        require(self.soft in (True, False), "soft", vars(self), "True or False")
        return bool(self.soft)
