"""Progress on standard error: a bar on a terminal, and a few plain lines in a log."""

import sys
import threading
import time
from collections.abc import Collection, Iterator
from typing import Any, ClassVar, Self

from tqdm import tqdm

_FIRST_LINE_SECONDS = 2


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


def progress(
    task: str, unit: str, shown: bool, items: Collection[Any] | None = None
) -> tqdm | _Lines:
    """Iterate over it, or call its `update` inside a `with` block. A bar clears itself."""
    if shown and not sys.stderr.isatty():
        return _Lines(task, unit, items)
    return _Bar(items, task, unit=unit, disable=not shown, mininterval=1, leave=False)
