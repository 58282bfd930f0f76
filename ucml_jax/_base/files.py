"""Writing a file so that a failed or killed run leaves the previous one whole."""

import contextlib
import errno
import functools
import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

from ucml_jax._base.errors import InputError
from ucml_jax._base.signals import on_termination, stop_if_interrupted

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_SCRATCH_PREFIX = ".writing-"
_DAY_SECONDS = 86_400
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# How each kind of output begins.
_OUTPUTS = {
    "exported ONNX": rb"(?s)\x08.\x12\x08ucml_jax",
    "model": rb"(?s)PK\x03\x04.{26}model\.json",
    "predictions": rb'(.*,)?prediction,probability(,"?(probability_|expected_loss|reason_1).*)?\n',
    "rejects": rb"rejected_line,rejected_cause,",
    "report": rb"(?s)<!doctype html>.{0,600}<title>Evaluation on ",
}


def as_paths(paths: Paths) -> list[Path]:
    """Takes one path or several."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def check_output(
    name: str, output: str | os.PathLike[str], *inputs: str | os.PathLike[str], kind: str = ""
) -> None:
    """Refuses, before any long work, an output that cannot be written or would replace an input.

    With a `kind` from `_OUTPUTS`, only an empty file or an earlier output of it may be replaced.
    """
    target = Path(output)
    if target.exists() and not target.is_file():
        raise InputError(f"{name}={output} is not a regular file. Give a file's name.")
    if target.exists() and any(Path(path).exists() and target.samefile(path) for path in inputs):
        raise InputError(f"{name}={output} would overwrite an input. Give another name.")
    if kind and target.exists():
        with target.open("rb") as file:
            start = file.read(1 << 16)
        if start and not re.match(_OUTPUTS[kind], start):
            raise InputError(
                f"{name}={output} exists, and is not an earlier {kind} file. Give another name, "
                "or delete it first."
            )
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{name}={output} cannot be written in {folder}. Give another folder.")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path with the same file name, and moves it onto `path` on success.

    A file that is replaced keeps its permissions. A failure to write names `path`.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write to {path}: it is not a regular file. Give a file's name.")
    folder = target.parent / f"{_SCRATCH_PREFIX}{uuid.uuid4().hex}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(target)
        with _scratch_folder(folder):
            scratch = folder / target.name
            scratch.touch()
            yield scratch
            if target.exists():
                shutil.copymode(target, scratch)
            stop_if_interrupted()
            scratch.replace(target)
    except OSError as error:
        if error.errno not in _NO_ROOM and folder.name not in str(error.filename):
            raise  # It names its own file, or comes from reading an input.
        message = f"Cannot write {path}: {error.strerror}. Any earlier file is unchanged."
        raise OSError(error.errno, message) from error


def sha256_of(path: Path) -> str:
    """A file's hash, as `sha256sum` prints it. A folder's is that of its files' hashes, by path."""
    if path.is_dir():
        parts = (sha256_of(file) for file in sorted(path.rglob("[!.]*")) if file.is_file())
        return hashlib.sha256("".join(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(text: str, path: Path) -> None:
    """Writes lines as UTF-8. A failure leaves any previous file whole."""
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


@contextlib.contextmanager
def _scratch_folder(folder: Path) -> Iterator[None]:
    """Makes the folder, holds its lock, and removes it."""
    remove = functools.partial(shutil.rmtree, folder, ignore_errors=True)
    with on_termination(remove):
        try:
            # On Windows, a file would take a private folder's access list with it.
            folder.mkdir(0o777 if os.name == "nt" else 0o700)
            with _locking(folder):
                yield
        finally:
            remove()


def _remove_abandoned(target: Path) -> None:
    """Removes the scratch folders beside `target` whose writers were killed.

    One for another file gets a day, because on some shared disks a lock holds on one host only.
    """
    for folder in target.parent.glob(_SCRATCH_PREFIX + "[0-9a-f]" * 32):
        with contextlib.suppress(OSError):  # It is another user's, or has just gone.
            is_old = time.time() - folder.stat().st_mtime > _DAY_SECONDS
            if not folder.is_symlink() and (is_old or (folder / target.name).exists()):
                with _locking(folder) as is_abandoned:
                    pass
                if is_abandoned:
                    shutil.rmtree(folder)


@contextlib.contextmanager
def _locking(folder: Path) -> Iterator[bool]:
    """Whether it got the folder's lock, which ends with its holder. Not every disk has locks."""
    import filelock

    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / folder.name, timeout=0))
        except (OSError, NotImplementedError):
            is_held = False
        else:
            is_held = True
        yield is_held
