"""Writing a file so that a failed or killed run leaves the previous one whole."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ucml_jax._errors import InputError


def check_output(
    name: str, output: str | os.PathLike[str], *inputs: str | os.PathLike[str]
) -> None:
    """Refuses, before any long work, an output that cannot be written or would replace an input."""
    target = Path(output)
    if target.exists() and not target.is_file():
        raise InputError(f"{name}={output} is not a regular file. Give a file's name.")
    if target.exists() and any(Path(path).exists() and target.samefile(path) for path in inputs):
        raise InputError(f"{name}={output} would overwrite an input. Give another name.")
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{name}={output} cannot be written in {folder}. Give another folder.")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path with the same file name, and moves it onto `path` on success.

    A file that is replaced keeps its permissions.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write to {path}: it is not a regular file. Give a file's name.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)


def write_text(text: str, path: Path) -> None:
    """Writes lines as UTF-8. A failure leaves any previous file whole."""
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")
