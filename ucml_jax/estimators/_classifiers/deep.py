"""DeepUCML as an estimator."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from ucml_jax import deep, ucml
from ucml_jax._base.limits import MAX_DEEP_SETS
from ucml_jax._core import axes
from ucml_jax._core.method import require_count
from ucml_jax.estimators._classifiers.base import encoding_of
from ucml_jax.estimators._classifiers.multiset import MultisetClassifier
from ucml_jax.estimators._families.record import Record
from ucml_jax.estimators._families.sampling import Sizes
from ucml_jax.estimators._fitting.spec import Shape


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class DeepUCMLClassifier(MultisetClassifier):
    """UCML's sets and votes on the features of a small network, in a design of our own.

    The fitted model holds the features of some training rows, so `save` needs `keep_rows`.
    `MethodClassifier` describes the fitted attributes and the other parameters.

    Args:
        soft: `True` uses the soft score, and `False` the sets' vote.
        within_weight: The weight of `deep.within_term` in the loss.
        between_weight: That of `deep.between_term`.
        uncorrelated_weight: That of `deep.uncorrelated_term`.
        cost_scale: The cost of a miss in the between term, as a multiple of the class ratio. It
            shapes the features; real costs belong in `threshold`.
        steps: The number of AdamW steps, whatever the number of rows.
        learning_rate: The first step's rate, which falls linearly to zero.
        weight_decay: AdamW's decay, times the root of the minority's size. More is smoother.
        hidden_units: The width of the layer that the sets share.
        n_sets: The number of sets, whatever the class ratio.
        max_set_size: The most rows that a set keeps as neighbours, half of each class.
        batch_size: The rows of each class that each set gets in a step.
    """

    soft: bool = True
    within_weight: float = 1.0
    between_weight: float = 1.0
    uncorrelated_weight: float = 0.1
    cost_scale: float = 0.25
    steps: int = 300
    learning_rate: float = 0.01
    weight_decay: float = 10.0
    hidden_units: int = 64
    n_sets: int = 16
    max_set_size: int = 128
    batch_size: int = 16

    def _projection(self) -> Callable[[Any, jax.Array], jax.Array]:
        return deep.project

    def _set_mask(self, model: Any) -> np.ndarray:
        return model.sets.set_mask

    def _learner(self, shape: Shape) -> Record:
        require_count("n_sets", vars(self), 1, MAX_DEEP_SETS)
        method = deep.method(soft=self._is_soft(), scaler=None)
        values = vars(self) | {"num_sets": self.n_sets}
        method = method.with_params(**{name: values[name] for name in method.params})
        per_set = max(int(self.steps) * self.batch_size, self.max_set_size // 2)
        return Record(
            method=method,
            axes=deep.Model._make([*axes.NETWORK, ucml.Model(*axes.multiset("hidden"))]),
            encoding=encoding_of(shape),
            holds_rows=True,
            needs_bounds=False,
            pads_columns=True,
            row_limits=(per_set, per_set * self.n_sets),  # As many as a fit reads.
            limit_notices=functools.partial(_limit_notices, int(self.steps)),
        )

    def _title(self) -> str:
        return "DeepUCML, our own design, with " + ("the soft score" if self.soft else "the vote")


def _limit_notices(steps: int, whole: Sizes, kept: Sizes) -> Iterator[str]:
    if kept != whole:
        yield f"That is all that {steps:,} steps read."
