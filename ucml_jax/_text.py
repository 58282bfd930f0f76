"""Comparing and showing the names, labels and levels that people type."""

import sys
import unicodedata
from collections.abc import Container, Iterable, Sequence

import numpy as np

from ucml_jax._errors import unknown_name


def fold(text: str) -> str:
    """Gives the form in which texts are equal whatever their case and surrounding spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def locate(wanted: Iterable[str], among: Sequence[str]) -> list[int]:
    """Finds each text by its exact spelling, else by its only folded match, else gives -1."""
    exact = {text: position for position, text in enumerate(among)}
    folded: dict[str, int] = {}
    for position, key in enumerate(map(fold, among)):
        folded[key] = -1 if key in folded else position
    return [exact[text] if text in exact else folded.get(fold(text), -1) for text in wanted]


def match_columns(wanted: Sequence[str], among: Sequence[str]) -> list[int]:
    """Like `locate`, but when both `a` and `A` are wanted, neither stands in for the other."""
    own = set(wanted)
    return [
        -1 if position < 0 or (among[position] != name and among[position] in own) else position
        for name, position in zip(wanted, locate(wanted, among), strict=True)
    ]


def find_column(name: str, among: Sequence[str], flag: str) -> str:
    """Gives the header that `name` means, or an error that lists the columns."""
    position = locate([name], among)[0]
    if position < 0:
        raise unknown_name(f"{flag} column", name, map(printable, among))
    return among[position]


def as_text(value: object) -> str:
    """Spells a value as a table would, so that 1, 1.0 and "1" are the same level."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def count(number: int, noun: str) -> str:
    """Writes "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Quotes the first few items, for a message."""
    items = list(items)
    shown = ", ".join(quote(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def quote(item: object) -> str:
    """Quotes a user's text for a message: on one line, and cut short if it is long."""
    text = str(item)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def printable(text: str) -> str:
    """Escapes what a terminal would act on instead of showing."""
    return text if text.isprintable() else repr(text)[1:-1]


def print_status(line: str) -> None:
    """Prints progress or a notice on standard error, apart from the results.

    Args:
        line: What to say.
    """
    print(line, file=sys.stderr, flush=True)


def aligned(
    rows: Sequence[Sequence[str]], left: Container[int] = (0,), indent: str = "", rule: bool = False
) -> str:
    """A text table, flush right but for the columns in `left`. `rule` underlines its first row."""
    widths = [max(map(_screen_width, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]] if rule else rows

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - _screen_width(cell))
        return cell + padding if index in left else padding + cell

    lines = ("  ".join(padded(*cell) for cell in enumerate(row)) for row in rows)
    return "\n".join(indent + line.rstrip() for line in lines)


def _screen_width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)
