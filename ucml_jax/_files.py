"""Writing a file so that a failed or killed run leaves the previous one whole."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ucml_jax._errors import InputError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path with the same file name, and moves it onto `path` on success."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write to {path}: it is not a regular file. Give a file's name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        scratch.replace(target)
