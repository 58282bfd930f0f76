"""How a metric says which way is better, and what it takes."""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from ucml_jax._base.errors import check_name

Input = Literal["scores", "labels", "probabilities"]
Function = TypeVar("Function", bound=Callable[..., Any])


def declare(
    *, lower_is_better: bool = False, input: Input = "scores"
) -> Callable[[Function], Function]:
    """Says how sweeps and studies are to treat a metric `f(y, values, mask)` of your own.

    >>> from ucml_jax import metrics
    >>> @metrics.declare(lower_is_better=True, input="labels")
    ... def cost(y, predicted, mask):
    ...     c = metrics.counts(y, predicted, mask)
    ...     return c.fp + 20 * c.fn
    >>> metrics.lower_is_better(cost), metrics.input_of(cost)
    (True, 'labels')

    Args:
        lower_is_better: Settings are chosen by its lowest value, and that value ranks first.
        input: What `values` holds: the method's `"scores"`, the `"labels"` that its threshold
            predicts, or its `"probabilities"`.

    Returns:
        A decorator. It leaves the function that it is given unchanged, and returns a marked one.
    """
    check_name("input of a metric", input, ("scores", "labels", "probabilities"))

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def metric(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        vars(metric).update(lower_is_better=lower_is_better, input=input)
        return metric

    return decorate
