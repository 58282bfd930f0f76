"""Loading a package's public names on first use."""

import gc
import importlib
import time
from collections.abc import Callable, Mapping
from typing import Any

IMPORT_TIME = time.time()
"""When the library was imported. A source file that is newer may not be the code that runs."""


def lazy_names(
    package: str, names: list[str], homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, given its `__name__` and `__all__`.

    `homes` has the submodule that defines each name; any other name is itself a submodule.
    """

    def load(name: str) -> Any:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = _import(f"{package}.{homes.get(name, name)}")
        return getattr(module, name) if name in homes else module

    return load, lambda: names


def _import(name: str) -> Any:
    """Importing makes many objects and little garbage, so the collector waits until it is done."""
    if not gc.isenabled():
        return importlib.import_module(name)
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.enable()
