"""Compiling a whole fit without one XLA pass, which saves a fifth of a first study on a CPU."""

import functools
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

import jax
from jax.extend.core import get_opaque_trace_state

from ucml_jax._runtime.serial_lapack import call_serially

P = ParamSpec("P")
R = TypeVar("R")

# This pass makes two or three kernels of each reduction. Long sums of floats do not rely on it for
# their accuracy. XLA ignores a name that it does not know, so a test watches the effect.
_CPU_OPTIONS = {"xla_disable_hlo_passes": "tree_reduction_rewriter"}


class Program(Generic[P, R]):
    """`jax.jit` with the options that compile a whole fit soonest on a CPU, where it cannot hang.

    JAX takes options only for the outermost program, so under a transformation it does without.
    """

    def __init__(self, function: Callable[P, R], static_argnums: tuple[int, ...]) -> None:
        @functools.wraps(function)
        def safe(*args: P.args, **kwargs: P.kwargs) -> R:
            return call_serially(lambda: self.plain(*args, **kwargs))

        self.plain = jax.jit(function, static_argnums=static_argnums)
        self.quick = jax.jit(safe, static_argnums=static_argnums, compiler_options=_CPU_OPTIONS)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        trace = get_opaque_trace_state()
        with jax.core.eval_context():
            is_outermost = trace == get_opaque_trace_state()
        compiles_for_cpu = (
            jax.default_backend() == "cpu" and not jax.config.values["jax_disable_jit"]
        )
        return (self.quick if is_outermost and compiles_for_cpu else self.plain)(*args, **kwargs)


def program(*static_argnums: int) -> Callable[[Callable[P, R]], Program[P, R]]:
    """A decorator that makes a `Program`."""
    return lambda function: Program(function, static_argnums)
