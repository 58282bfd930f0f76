"""The error raised for a user's mistake."""

import difflib
from collections.abc import Collection, Iterable


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message names the cause and the remedy."""


class BrokenFeedError(InputError):
    """Later rows lack a column that the model needs, or all its values, or can hardly be read."""


class NewerFileError(InputError):
    """Something saved is not damaged, but has a part that only a later release knows."""


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """Builds the error for a name outside `valid`: all choices if few, else the nearest."""
    choices = list(valid)
    if len(choices) <= 40:
        hint = f"Choose from: {', '.join(choices) or 'none'}"
    else:
        nearest = difflib.get_close_matches(str(name), choices, n=5, cutoff=0.0)
        hint = f"Nearest matches: {', '.join(nearest)}"
    return InputError(f"Unknown {kind} {name!r}. {hint}.")


def check_name(kind: str, name: object, valid: Collection[str]) -> None:
    """Refuses a name outside `valid`."""
    if name not in valid:
        raise unknown_name(kind, name, valid)


def columns_of(results: Iterable[str], names: str | Iterable[str]) -> list[str]:
    """One name or several as a list, having refused any that the results lack."""
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in results:
            raise unknown_name("column of the results", name, map(str, results))
    return listed
