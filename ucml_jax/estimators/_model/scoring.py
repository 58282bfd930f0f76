"""A fitted model's arrays on the device, which stay there for as long as the model lives."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import numpy as np

from ucml_jax import auto
from ucml_jax.estimators._families.ensemble import Ensemble
from ucml_jax.estimators._families.trees.forest import joined
from ucml_jax.estimators._families.trees.model import tree_scorer
from ucml_jax.estimators._model.padding import Scorer

if TYPE_CHECKING:
    from ucml_jax.estimators._model.fitted import FittedModel

Score: TypeAlias = Callable[[np.ndarray], np.ndarray]

# Outside the model, so that a pickle or a copy of it takes none of this along.
_READY: "weakref.WeakKeyDictionary[FittedModel, list[Score]]" = weakref.WeakKeyDictionary()


def used_member_scores(model: auto.Model, x: jax.Array) -> jax.Array:
    """The one program with which kernel machines score both their folds and later rows."""
    return auto.member_scores(model, x, skip_unused=True)


def head_scorers(fitted: "FittedModel") -> list[Score]:
    """For each head, the function from encoded rows to the method's scores."""
    if fitted not in _READY:
        _READY[fitted] = [_scorer(fitted, head.model) for head in fitted._heads]
    return _READY[fitted]


def _scorer(fitted: "FittedModel", model: Any) -> Score:
    width = fitted.encoder.width
    sizes = fitted._width, fitted.class_sizes.sum()
    if isinstance(model, auto.Model):
        members = Scorer(used_member_scores, model, *sizes, is_dear=True)
        return lambda x: (members(x[:, :width]) * model.blend.weights).sum(1)
    if not isinstance(model, Ensemble):
        record = Scorer(fitted._method.score, model, *sizes)
        return lambda x: record(x[:, :width])
    statistics, forests = model.trees
    others, weights = np.split(model.blend.weights, [-len(forests)])
    parts = [_scorer(fitted, model.kernels)] if others.any() else []
    if used := [(forests[n], w) for n, w in zip(sorted(forests), weights, strict=True) if w > 0]:
        trees = tree_scorer(statistics, [joined(*zip(*used, strict=True))], fitted.encoder)
        parts.append(lambda x: trees(x)[:, 0])
    return lambda x: sum((part(x) for part in parts), np.zeros(len(x)))
