"""Ctrl-C that cannot be lost, and cleaning up when the process is told to end."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

_interrupted = False


@contextlib.contextmanager
def lasting_interrupts() -> Iterator[None]:
    """After Ctrl-C, the block ends in `KeyboardInterrupt`, whatever became of the first one.

    Python drops an exception in a finaliser or a garbage collector's callback, of which JAX has
    one. A library that is being imported may also catch it, or turn it into an `ImportError`.
    """
    global _interrupted

    def interrupt(*_: Any) -> None:
        global _interrupted
        _interrupted = True
        raise KeyboardInterrupt

    with _handling(signal.SIGINT, signal.default_int_handler, interrupt) as is_handled:
        if not is_handled:
            yield
            return
        try:
            yield
        finally:
            was_interrupted = _interrupted
            _interrupted = False
            if was_interrupted:
                raise KeyboardInterrupt


def stop_if_interrupted() -> None:
    """Raises an interrupt that was lost. Call it before a step that cannot be undone."""
    if _interrupted:
        raise KeyboardInterrupt


@contextlib.contextmanager
def on_termination(clean_up: Callable[[], object]) -> Iterator[None]:
    """Cleans up before SIGTERM ends the process. A long compiled call would delay both."""

    def terminate(*_: Any) -> None:
        clean_up()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        sys.exit(128 + signal.SIGTERM)  # A container's first process outlives that signal.

    with _handling(signal.SIGTERM, signal.SIG_DFL, terminate):
        yield


@contextlib.contextmanager
def _handling(number: int, default: Any, handler: Callable[..., None]) -> Iterator[bool]:
    """Sets a handler and says so, unless the program has its own or this thread may not."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(number) != default:
        yield False
        return
    signal.signal(number, handler)
    try:
        yield True
    finally:
        signal.signal(number, default)
