"""Progress on standard error."""

import sys
import threading
from collections.abc import Iterable

from tqdm import tqdm


class _Bar(tqdm):
    """With a lock of its own. tqdm's is a semaphore, which a study's worker leaks when killed."""


_Bar.set_lock(threading.RLock())


def progress(task: str, unit: str, shown: bool, items: Iterable[object] | None = None) -> tqdm:
    """A bar that clears itself. A terminal gets it at once, and a log only after a while."""
    delay = 0 if shown and sys.stderr.isatty() else 2
    return _Bar(items, task, unit=unit, disable=not shown, delay=delay, mininterval=1, leave=False)
