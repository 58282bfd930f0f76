"""Importing the user's object that `module:attribute` names."""

import contextlib
import os
import pkgutil
import sys
from collections.abc import Iterator
from typing import Any

from ucml_jax._base.errors import InputError


@contextlib.contextmanager
def imported(kind: str, path: str) -> Iterator[Any]:
    """Yields the object. An error in importing it, or in the block, becomes an `InputError`."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        yield pkgutil.resolve_name(path)
    except Exception as error:  # The user's module can raise anything.
        raise InputError(
            f"Cannot load the {kind} {path}: {type(error).__name__}: {error}. "
            "Give module:attribute, with the module installed or in the current folder."
        ) from error


def imported_function(kind: str, name: Any) -> Any:
    """The function that `module:function` names. Anything else stays as it is."""
    if not isinstance(name, str) or ":" not in name:
        return name
    with imported(kind, name) as found:
        if not callable(found):
            raise TypeError("it is not a function")
        return found
