"""How the user asks for a file to be read."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError, unknown_name
from ucml_jax._base.text import fold, quote
from ucml_jax.data._read.rejects import Rejects

_KINDS = ("number", "date", "text", "literal")
# The options that a model keeps, since they hold for later tables too.
SAVED = ("missing", "thousands", "decimal", "date_format", "day_first")
_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclasses.dataclass(frozen=True)
class Options:
    """The options of `read_table`, which describes them. None is "find it from the file"."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    kinds: Mapping[str, str] | None = None
    day_first: Mapping[str, bool] | None = None
    rejects: Rejects | None = None  # Where unreadable rows go. It is no keyword of the user's.


def parse_options(given: Mapping[str, Any]) -> Options:
    """Checks keyword arguments, and fills in what they imply."""
    valid = [field.name for field in dataclasses.fields(Options) if field.name != "rejects"]
    for name in given.keys() - valid:
        raise unknown_name("reading option", name, valid)
    values = {name: value for name, value in given.items() if value is not None}
    for name in values.keys() & {"missing", "text", "number", "keep"}:
        values[name] = as_tuple(values[name])
    for name in values.keys() & {"separator", "decimal", "thousands"}:
        mark = values[name] = _SPELLED_OUT.get(str(values[name]), str(values[name]))
        if len(mark) != 1 or mark.isalnum() or mark in '"\r\n':
            raise InputError(f"--{name} must be one punctuation mark, tab or space, not {mark!r}.")
    if values.get("thousands") in (".", ","):
        values.setdefault("decimal", "," if values["thousands"] == "." else ".")
    options = Options(**values)
    spellings = [*options.missing, options.date_format, options.separator, options.thousands]
    try:
        "".join(map(str, spellings)).encode()
    except UnicodeEncodeError:  # Such as bytes from a terminal that is not set to UTF-8.
        raise InputError("A reading option is not valid Unicode. Type it in UTF-8.") from None
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {options.decimal!r}.")
    if options.decimal and options.decimal == options.thousands:
        raise InputError("--decimal and --thousands must differ.")
    for name in {*map(fold, options.text)} & {*map(fold, options.number)}:
        raise InputError(f"{quote(name)} is given as both --text and --number. Choose one.")
    if not 0 <= (options.header_line or 0) <= limits.MAX_ROWS:
        raise InputError("--header_line must be a line's number, or 0 if there is no header.")
    for kind in set((options.kinds or {}).values()) - {*_KINDS}:
        raise unknown_name("column kind", kind, _KINDS)
    return options


def saved_options(options: Options) -> dict[str, Any]:
    """Those of `SAVED` that are set."""
    return {name: value for name in SAVED if (value := getattr(options, name))}


def as_tuple(names: str | Iterable[str]) -> tuple[str, ...]:
    """Takes one name or several."""
    is_several = isinstance(names, Iterable) and not isinstance(names, str)
    return tuple(map(str, names)) if is_several else (str(names),)
