"""Progress on standard error."""

import sys

from tqdm import tqdm


def progress(task: str, unit: str, total: int | None, shown: bool) -> tqdm:
    """A bar that clears itself. A terminal gets it at once, and a log only after a while."""
    delay = 0 if shown and sys.stderr.isatty() else 2
    return tqdm(
        desc=task,
        unit=unit,
        total=total,
        disable=not shown,
        delay=delay,
        mininterval=1,
        leave=False,
    )
