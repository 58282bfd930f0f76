"""Progress on standard error: a bar on a terminal, and a few plain lines in a log."""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, Self

from tqdm import tqdm

_FIRST_LINE_SECONDS = 2
_COMPILING = "/jax/core/compile/backend_compile_duration"


class _Bar(tqdm):
    """With a lock of its own. tqdm's is a semaphore, which a study's worker leaks when killed."""


_Bar.set_lock(threading.RLock())


class _Lines:
    """A line each time that the task's age has doubled. A task within another one is silent."""

    _open: ClassVar[list["_Lines"]] = []

    def __init__(self, task: str, unit: str, items: Collection[Any] | None) -> None:
        self._task, self._unit, self._items = task, unit, items
        self._start, self._due, self._done = time.monotonic(), float(_FIRST_LINE_SECONDS), 0

    def __enter__(self) -> Self:
        self._open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.remove(self)

    def __iter__(self) -> Iterator[Any]:
        with self:
            for item in () if self._items is None else self._items:
                yield item
                self.update()

    def update(self, steps: int = 1) -> None:
        self._done += steps
        seconds = time.monotonic() - self._start
        if seconds >= self._due and self._open[:1] == [self]:
            self._due = 2 * seconds
            total = "" if self._items is None else f" of {len(self._items):,}"
            line = f"{self._task}: {self._unit} {self._done:,}{total}, after {seconds:.0f} s"
            print(line, file=sys.stderr)


@contextlib.contextmanager
def waiting(task: str, shown: bool = True) -> Iterator[None]:
    """Names a step that has no progress to show, if it lasts."""
    timer = _timer(f"{task}...")
    if shown:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


@functools.cache
def announce_compiling(line: str) -> None:
    """From now on, says once in this process that a long wait is for the compiler."""
    import jax

    timers: list[threading.Timer] = []
    was_printed = threading.Event()

    def started(event: str, *_: object, **__: object) -> None:
        if event == _COMPILING and not was_printed.is_set():
            wait = _FIRST_LINE_SECONDS / 2  # Tracing came first.
            timers.append(_timer(line, was_printed.set, wait))
            timers[-1].start()

    def ended(event: str, *_: object, **__: object) -> None:
        while event == _COMPILING and timers:
            timers.pop().cancel()

    jax.monitoring.register_scalar_listener(started)
    jax.monitoring.register_event_duration_secs_listener(ended)


def _timer(
    line: str, then: Callable[[], None] = lambda: None, seconds: float | None = None
) -> threading.Timer:
    def say() -> None:
        _Bar.write(line, sys.stderr)
        then()

    timer = threading.Timer(seconds or _FIRST_LINE_SECONDS, say)
    timer.daemon = True
    return timer


def progress(
    task: str, unit: str, shown: bool, items: Collection[Any] | None = None
) -> tqdm | _Lines:
    """Iterate over it, or call its `update` inside a `with` block. A bar clears itself."""
    if shown and not sys.stderr.isatty():
        return _Lines(task, unit, items)
    return _Bar(items, task, unit=unit, disable=not shown, mininterval=1, leave=False)
