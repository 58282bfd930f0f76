"""The kernel options that the linear estimators share."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import jax

from ucml_jax import kernels
from ucml_jax._core import axes
from ucml_jax._core.method import Method, require_count
from ucml_jax.transforms import Composed

Function = Callable[[Any, jax.Array], jax.Array]


class Options(Protocol):
    """An estimator's kernel parameters."""

    kernel: str | None
    gamma: float
    n_landmarks: int


def method(options: Options, linear: Method) -> Method:
    """The `linear` record on the features that the options ask for."""
    if options.kernel is None:
        return linear
    count = options.n_landmarks
    require_count("n_landmarks", vars(options), 2, kernels.MAX_LANDMARKS)
    return kernels.kernelize(
        linear,
        options.kernel,
        gamma=options.gamma,
        num_landmarks=count,
        landmarks="averages",
        scaler=None,
    )


def layout(options: Options, linear: Any) -> Any:
    """The layout of the whole model, given that of the linear one."""
    features = kernels.FeatureMap(*axes.FEATURE_MAP)
    return linear if options.kernel is None else Composed(features, linear)


def title(options: Options) -> str:
    """What to add to the method's title."""
    return "" if options.kernel is None else f", on our {options.kernel} kernel features"


@functools.cache
def mapped(function: Function, kernel: str | None) -> Function:
    """Makes a function of the linear model and its rows one of the whole model and raw rows."""
    if kernel is None:
        return function
    features = kernels.nystroem(kernel).apply
    return lambda model, x: function(model.model, features(model.transform, x))
