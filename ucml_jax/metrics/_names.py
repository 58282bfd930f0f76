"""What sweeps and studies must know of a metric: its name, its direction and its input."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax.metrics._counts import (
    Counts,
    counts,
    discriminant_power,
    negative_likelihood_ratio,
    positive_likelihood_ratio,
    youden,
)
from ucml_jax.metrics._declare import Input, declare
from ucml_jax.metrics._probabilities import brier, calibration_error, log_loss
from ucml_jax.metrics._ranking import partial_auc, precision_at_recall, recall_at_fpr


def lower_is_better(metric: str | Callable[..., Any]) -> bool:
    """Tells a metric's direction.

    Args:
        metric: A built-in name, or a function.

    Returns:
        Whether it is an error, such as `log_loss` or `fn`, or was declared as one.
    """
    return metric in ("fp", "fn") or bool(_declared(metric, "lower_is_better", False))


def input_of(metric: str | Callable[..., Any]) -> Input:
    """Tells what a metric's function takes after the true labels.

    Args:
        metric: A function, or a name that `find` turns into one.

    Returns:
        `"scores"`, `"labels"` or `"probabilities"`, as in `declare`.
    """
    return _declared(metric, "input", "scores")


def find(metric: Any) -> Any:
    """Turns one of `FURTHER_NAMES` into its function `f(y, values, mask)`.

    >>> print(find("recall_at_fpr=50%")([1, 0, 1, 0], [4.0, 3.0, 2.0, 1.0], None))
    1.0

    Args:
        metric: A name. `precision_at_recall`, `recall_at_fpr` and `partial_auc` may end in their
            rate, as in `precision_at_recall=0.9` or `recall_at_fpr=5%`.

    Returns:
        The same function on every call. Any other name, and a function, come back unchanged.
    """
    if not isinstance(metric, str):
        return metric
    name, has_rate, _ = metric.partition("=")
    return _at_rate(metric) if has_rate and name in _RATES else _FUNCTIONS.get(metric, metric)


def _declared(metric: Any, name: str, default: Any) -> Any:
    function = find(metric)
    while isinstance(function, functools.partial) and not hasattr(function, name):
        function = function.func
    return getattr(function, name, default)


@functools.cache  # A sweep compiles anew for a new function.
def _at_rate(text: str) -> Callable[..., jax.Array]:
    name, _, number = text.partition("=")
    try:
        rate = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError:
        rate = 0.0
    if not 0 < rate <= 1:
        raise InputError(f"{text!r} needs a rate above 0 and at most 1, as in {name}=0.2 or 20%.")
    return functools.partial(_FUNCTIONS[name], **{_RATES[name]: rate})


def _of_labels(function: Callable[[Counts], jax.Array], lower: bool = False) -> Any:
    @declare(lower_is_better=lower, input="labels")
    def metric(y: ArrayLike, predicted: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
        return function(counts(y, predicted, mask))

    metric.__name__ = function.__name__
    return metric


_RATES = {"precision_at_recall": "recall", "recall_at_fpr": "fpr", "partial_auc": "max_fpr"}
_FUNCTIONS = {
    function.__name__: function
    for function in (
        _of_labels(youden),
        _of_labels(positive_likelihood_ratio),
        _of_labels(negative_likelihood_ratio, lower=True),
        _of_labels(discriminant_power),
        precision_at_recall,
        recall_at_fpr,
        partial_auc,
        log_loss,
        brier,
        calibration_error,
    )
}

FURTHER_NAMES = tuple(_FUNCTIONS)
"""The metrics that sweeps and studies compute on request. `log_loss`, `brier` and
`calibration_error` take any number of classes, and the others two."""
