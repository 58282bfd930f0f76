"""Comparing and showing the names, labels and levels that people type."""

import decimal
import functools
import re
import sys
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence

import numpy as np

from ucml_jax._base.errors import unknown_name

_INVISIBLE = "\0\u200b\ufeff "
# What a cell gains on its way through a column of floats or of timestamps.
_ADDED_ZEROS = re.compile(r"([-+]?\d+)\.0|(\d{4}-\d\d-\d\d)[ t]00:00:00")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.ASCII)
_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def fold(text: str) -> str:
    """Gives the form in which texts are equal whatever their case and surrounding spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def level_key(text: str) -> str:
    """Gives the form in which texts are one level, as `Web` and `web` or `100` and `100.0` are."""
    key = fold(text).strip(_INVISIBLE)
    match = _ADDED_ZEROS.fullmatch(key)
    return match[1] or match[2] if match else key


def value_key(text: str) -> str:
    """Also equates what a library reads as one value: `007` and `7`, or `true` and `1`."""
    key = level_key(text)
    if _PLAIN_NUMBER.fullmatch(key):
        return str(_EXACT.normalize(decimal.Decimal(key)))
    return {"false": "0", "true": "1"}.get(key, key)


def label_key(label: str) -> str:
    """Equates `Fraud` with `fraud.`, and `1` with `+1`, `1.0` and Weka's `'1'`."""
    bare = re.sub(r"^'(.+)'$", r"\1", fold(label))
    return re.sub(r"^\+?(-?\d+)([.,]0+)?$", r"\1", re.sub(r"\b\.$", "", bare))


def locator(among: Sequence[str], *keys: Callable[[str], str]) -> Callable[[str], int]:
    """Builds a search by exact spelling, and then for the only match under each key in turn.

    It gives a text's place in `among`, or -1.
    """
    tables: dict[Callable[[str], str], dict[str, int]] = {key: {} for key in (str, *keys)}
    for key, table in tables.items():
        for position, form in enumerate(map(key, among)):
            table[form] = -1 if form in table and key is not str else position
    return functools.partial(_search, tables)


def _search(tables: dict[Callable[[str], str], dict[str, int]], text: str) -> int:
    found = (table.get(key(text), -1) for key, table in tables.items())
    return next((position for position in found if position >= 0), -1)


def locate(wanted: Iterable[str], among: Sequence[str]) -> list[int]:
    """Finds each text by its exact spelling, else by its only folded match, else gives -1."""
    return list(map(locator(among, fold), wanted))


def locate_labels(labels: Iterable[object], classes: Iterable[object]) -> list[int]:
    """Finds each label among the classes whatever their types, so that 1 is "1", or gives -1."""

    def spell(label: object) -> str:
        return label if isinstance(label, str) else as_text(label)  # Classes may differ by a space.

    search = locator(list(map(spell, classes)), fold, label_key, value_key)
    return [search(spell(label)) for label in labels]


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
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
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
