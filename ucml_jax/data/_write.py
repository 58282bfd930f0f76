"""Writing CSV that a spreadsheet shows as it is."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from ucml_jax._base.files import replacing

# A spreadsheet that divides at semicolons or tabs ignores the quotes of a comma-separated cell.
_PART = re.compile(r"[^;\t\n]+")
_FORMULA = re.compile(r'[\s"]*[-=+@＝＋－＠]')
_RISKY = re.compile(r"[-=+@＝＋－＠\t\r]")
_NUMBER = re.compile(r"[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def write_csv(frames: pd.DataFrame | Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """Writes a table as UTF-8 without its index. A failure leaves any previous file whole.

    Text that a spreadsheet would run as a formula gets an apostrophe in front, in the header
    too. So does such text after a semicolon, a tab or a line break, where some spreadsheets start
    a new cell. Numbers such as -1 stay as they are, even when they are held as text.

    Args:
        frames: A table, or its chunks in order, which are then written as they come.
        path: The file to write.
    """
    with csv_writer(path) as write:
        for chunk in [frames] if isinstance(frames, pd.DataFrame) else frames:
            write(chunk)


@contextlib.contextmanager
def csv_writer(path: str | os.PathLike[str]) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Takes chunks for `write_csv`'s file, which appears only if the block raises nothing."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:

        def write(chunk: pd.DataFrame) -> None:
            safe = chunk.copy(deep=False)
            for position, dtype in enumerate(chunk.dtypes):
                if dtype.kind not in "biufmM":
                    cells = chunk.iloc[:, position].astype(object)
                    safe.isetitem(position, cells.map(_inert, na_action="ignore"))
            header = False if file.tell() else [_inert(name) for name in chunk.columns]
            safe.to_csv(file, header=header, index=False, lineterminator="\n")

        yield write


def _inert(value: object) -> str:
    text = str(value)
    if not _RISKY.search(text):  # The quick answer for most cells.
        return text
    if "\r" in text:  # Before Python 3.13 a lone one goes unquoted, and would start a new row.
        text = re.sub(r"\r(?!\n)", "\n", text)
    return ("'" if text.startswith("\t") else "") + _PART.sub(_guarded, text)


def _guarded(part: re.Match[str]) -> str:
    text = part[0]
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text.strip()) else text
