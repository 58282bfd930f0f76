"""How sweeps and studies are told their metrics: by name, or as functions."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ucml_jax._base.errors import InputError
from ucml_jax._core.parts import checked_signature

# A built-in metric's name, or `f(y, scores, mask) -> scalar`.
Metric = str | Callable[[Any, Any, Any], Any]
Metrics = Metric | Iterable[Metric] | Mapping[str, Metric]


def named_metrics(metrics: Metrics, reserved: Collection[str] = ()) -> dict[str, Metric]:
    """Each metric by its name in the results, which for a function must not be `reserved`."""
    pairs: list[tuple[Any, Any]]
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        pairs = [(getattr(each, "__name__", each), each) for each in listed]
    found: dict[str, Metric] = {}
    for name, metric in pairs:
        if not (isinstance(name, str) and (callable(metric) or isinstance(metric, str))):
            raise InputError(
                f"{metric!r} is no metric. Give a name, or a function as {{'name': f}}, where "
                "f(y, scores, mask) returns one number."
            )
        if callable(metric):
            checked_signature(f"The metric {name}", metric, ("y", "scores", "mask"))
        if found.setdefault(name, metric) != metric or (name != metric and name in reserved):
            raise InputError(f"The name {name!r} is taken. Give the metric another.")
    return found


def macro_form(metric: Any, available: Collection[str]) -> Any:
    """`macro_f1` for `f1`, and so on, where only that form is available."""
    is_missing = isinstance(metric, str) and metric not in available
    return f"macro_{metric}" if is_missing and f"macro_{metric}" in available else metric


def one_number(name: str, value: Any) -> Any:
    """What a user's metric returned, having refused any other shape."""
    if not isinstance(value, int | float) and getattr(value, "shape", None) != ():
        found = getattr(value, "shape", type(value).__name__)
        raise InputError(f"The metric {name} must return one number, not {found}.")
    return value
