"""Progress on standard error."""

from tqdm import tqdm


def progress(task: str, unit: str, total: int | None, shown: bool) -> tqdm:
    """A bar that appears only once the work has lasted a while, and clears itself at the end."""
    return tqdm(
        desc=task, unit=unit, total=total, disable=not shown, delay=2, mininterval=1, leave=False
    )
