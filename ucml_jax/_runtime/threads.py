"""The threads that a computation relies on: JAX's, which a fork loses, and those of BLAS."""

import contextlib
import functools
import importlib
import os
import threading
from collections.abc import Iterator

import jax
import threadpoolctl

_limiting = threading.Lock()
_started_at_fork = False
_forked_after_start = False


@contextlib.contextmanager
def guarded_threads() -> Iterator[None]:
    """Holds BLAS to one thread, and refuses a process that was forked after JAX started.

    Use it as `with guarded_threads():` around work that runs JAX, or as `@guarded_threads()` on a
    method such as `fit`, where it adds a frame to a warning's `stacklevel`. Fetch the results
    inside it, since JAX computes asynchronously. It costs microseconds, and blocks can nest.

    JAX calls SciPy's BLAS for its factorisations, and idle BLAS threads spin, which takes the cores
    from JAX's own. The limit is the whole process's, and only the thread that set it can undo it.
    So a block that begins during another one leaves the limit to that one.
    """
    if _forked_after_start:
        raise RuntimeError(
            "This process was forked after JAX had started, and would hang without JAX's threads. "
            "Start it with multiprocessing.get_context('spawn'), or fork before loading a model."
        )
    with contextlib.ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_blas().limit(limits=1))
        yield


@functools.cache  # Finding the libraries takes milliseconds.
def _blas() -> threadpoolctl.ThreadpoolController:
    importlib.import_module("scipy.linalg")  # JAX would load its BLAS only later.
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _before_fork() -> None:
    """JAX's only public sign that it has started is its refusal of another number of devices."""
    global _started_at_fork
    devices = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", devices - 1)
    except RuntimeError:
        _started_at_fork = True
    else:
        jax.config.update("jax_num_cpu_devices", devices)


def _after_fork() -> None:
    global _forked_after_start
    _forked_after_start = _started_at_fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
