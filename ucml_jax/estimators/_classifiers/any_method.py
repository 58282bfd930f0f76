"""Any `Method` as an estimator."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp

from ucml_jax import transforms
from ucml_jax._base.errors import InputError
from ucml_jax._core.method import Method, two_class_threshold
from ucml_jax.estimators._classifiers.base import MethodClassifier
from ucml_jax.estimators._families.problem import Encoding
from ucml_jax.estimators._families.record import Record
from ucml_jax.estimators._fitting.spec import Shape


def as_classifier(method: Method, **parameters: Any) -> MethodClassifier:
    """Makes a scikit-learn classifier of any method, with calibration and a tuned threshold.

    Text is one-hot encoded and gaps are filled, but scaling is left to the method's own scaler.
    Several classes are fitted each against the rest. Keep it with pickle: it has no model file.

    >>> from ucml_jax import hokashyap
    >>> as_classifier(hokashyap.method(), c=0.1, threshold="f1").get_params()["c"]
    0.1

    Args:
        method: The record.
        **parameters: Those of `MethodClassifier`, and the method's own. `set_params`, and so
            `GridSearchCV`, takes both kinds too.

    Returns:
        The estimator, whose `fit` also takes `sample_weight`.
    """
    if not isinstance(method, Method):
        raise InputError(f"Give a Method, such as linear.method(), not {type(method).__name__}.")
    return RecordClassifier(method=method).set_params(**parameters)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class RecordClassifier(MethodClassifier):
    """What `as_classifier` makes."""

    method: Method

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Fits as `MethodClassifier.fit` does. The weights reach the method's `TrainingSet`."""
        return self._fit(X, y, sample_weight, groups, time)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, the method's parameters are listed too."""
        return (dict(self.method.params) if deep else {}) | super().get_params(deep=False)

    def set_params(self, **params: Any) -> Self:
        """Sets the estimator's parameters, and then the method's."""
        own = {name: params.pop(name) for name in self.get_params(deep=False) if name in params}
        super().set_params(**own)
        self.method = self.method.with_params(**params)
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return "as_classifier(...)"

    def _learner(self, shape: Shape) -> Record:
        method = self.method
        if method.multiclass:
            threshold = two_class_threshold(method)
            method = dataclasses.replace(method, score=_Margin(method.score), threshold=threshold)
        if shape.pattern_shape is not None:
            method = transforms.compose(_folding(shape.pattern_shape), method)
        encoding = Encoding("none", is_fixed=shape.pattern_shape is not None)
        return Record(method=method, encoding=encoding)

    def _title(self) -> str:
        return "a Method with calibration and a tuned threshold"


@dataclasses.dataclass(frozen=True)
class _Margin:
    """Class 1's score less class 0's. Equal ones share a compiled program."""

    score: Callable[[Any, jax.Array], jax.Array]

    def __call__(self, model: Any, x: jax.Array) -> jax.Array:
        return jnp.diff(self.score(model, x))[:, 0]


@functools.cache
def _folding(shape: tuple[int, ...]) -> transforms.Transform:
    """Gives patterns back their shape, since the encoder stacks their columns."""
    return transforms.Transform(fit=_nothing, apply=functools.partial(_folded, shape))


def _nothing(*_: Any) -> None:
    return None


def _folded(shape: tuple[int, ...], state: None, x: jax.Array) -> jax.Array:
    return jnp.swapaxes(x.reshape(len(x), *shape[::-1]), 1, 2)
