"""Sending Ctrl-C again after Python has dropped it."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

_RETRY_SECONDS = 0.05


@contextlib.contextmanager
def retrying_interrupts() -> Iterator[None]:
    """Stops the block soon after a Ctrl-C that was dropped, where it would run on to its end.

    One that comes during garbage collection is raised in JAX's callback, which may not raise. That
    is about one in twenty in a short command.
    """
    report = sys.unraisablehook
    retries: list[threading.Timer] = []

    def retry(dropped: Any) -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            return report(dropped)
        retries.append(threading.Timer(_RETRY_SECONDS, signal.raise_signal, [signal.SIGINT]))
        retries[-1].start()  # At once, it would be dropped in this hook.

    sys.unraisablehook = retry
    try:
        yield
    finally:
        sys.unraisablehook = report
        for timer in retries:
            timer.cancel()
