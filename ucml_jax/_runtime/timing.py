"""Timing a call apart from the compiling that it sets off."""

import time
from collections.abc import Callable
from typing import Any

import jax


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """A call's result and its seconds, having waited for any work on the device."""
    start = time.perf_counter()
    result = jax.block_until_ready(function(*arguments))
    return result, time.perf_counter() - start


def timed_warm(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float, float]:
    """A call's result, and its seconds outside and inside JAX's tracing and compiling."""
    spans = []

    def note(event: str, start_time: float, end_time: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(note)
    try:
        result, seconds = timed(function, *arguments)
    finally:
        jax.monitoring.unregister_event_time_span_listener(note)
    compiling = reached = 0.0
    for start, end in sorted(spans):  # They nest: a traced function traces those that it calls.
        compiling += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return result, seconds - compiling, compiling
