"""Compiling large programs, and freeing old ones before their mappings exhaust the process."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Generic, ParamSpec, TypeVar

import jax
from jax.extend.core import get_opaque_trace_state

from ucml_jax._core.arrays import on_cpu

P = ParamSpec("P")
R = TypeVar("R")

# This pass makes two or three kernels of each small reduction, which takes a quarter of the time to
# compile. Long sums of floats do not rely on it for their accuracy, and an unknown name is ignored.
_CPU_OPTIONS = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}

# Linux aborts a process at 65,530 mappings by default, and a large program takes over a thousand.
MAX_MAPPINGS = 30_000
_MAPPINGS = Path("/proc/self/maps")
# Counting takes milliseconds, and few programs can be compiled or loaded in this time.
_SECONDS_BETWEEN_COUNTS = 0.25
_last_count = -math.inf


class Program(Generic[P, R]):
    """`jax.jit` with the options that compile a whole fit soonest on a CPU.

    JAX takes options only for the outermost program, so under a transformation it does without.
    """

    def __init__(self, function: Callable[P, R], static_argnums: tuple[int, ...]) -> None:
        self.plain = jax.jit(function, static_argnums=static_argnums)
        self.quick = jax.jit(function, static_argnums=static_argnums, compiler_options=_CPU_OPTIONS)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        trace = get_opaque_trace_state()
        with jax.core.eval_context():
            is_outermost = trace == get_opaque_trace_state()
        return (self.quick if is_outermost and on_cpu() else self.plain)(*args, **kwargs)


def program(*static_argnums: int) -> Callable[[Callable[P, R]], Program[P, R]]:
    """A decorator that makes a `Program`."""
    return lambda function: Program(function, static_argnums)


def count_mappings() -> int:
    """This process's memory mappings on Linux, and 0 on a system that does not list them."""
    return _MAPPINGS.read_bytes().count(b"\n") if _MAPPINGS.exists() else 0


def release_programs_if_crowded() -> None:
    """Clears JAX's in-memory caches if the process holds too many memory mappings.

    Call it before work that may compile. It changes no result, and is safe while tracing.
    """
    global _last_count
    if time.monotonic() - _last_count < _SECONDS_BETWEEN_COUNTS:
        return
    if count_mappings() > MAX_MAPPINGS:
        jax.clear_caches()
    _last_count = time.monotonic()
