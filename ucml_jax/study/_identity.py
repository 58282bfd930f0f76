"""What a method is, as JSON values that are the same in every process, for the store's keys.

A library's code is known by its name and version. The user's own has no version, and in a notebook
it has no file either, so it is known by its bytecode and by what that refers to.
"""

import dataclasses
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

# The attributes in which decorators and partial functions hold what they wrap.
_WRAPPED: dict[Any, tuple[str, ...]] = {
    staticmethod | classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
    functools.partial: ("func", "args", "keywords"),
}


def described(value: Any) -> Any:
    """A method, a parameter or a grid."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(name): described(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [described(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return described(value.tolist())
    if inspect.isclass(value):
        return _name(value) + (_code_hash(value) if _is_users(value) else "")
    if inspect.ismethod(value):
        return [value.__name__, described(value.__self__)]
    if inspect.isfunction(value) and value.__module__.startswith("ucml_jax."):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__qualname__, *described(closure)]
    if hasattr(value, "get_params"):
        return {described(type(value)): described(value.get_params(deep=False))}
    if dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value) if field.compare]
        return {described(type(value)): {n: described(getattr(value, n)) for n in fields}}
    import cloudpickle

    return [hashlib.sha256(cloudpickle.dumps(value)).hexdigest(), _code_hash(value)]


def _package(value: Any) -> str:
    return (value.__module__ or "").partition(".")[0]


def _version(value: Any) -> str:
    return str(getattr(sys.modules.get(_package(value)), "__version__", ""))


def _name(value: Any) -> str:
    return f"{value.__module__}.{value.__qualname__} {_version(value)}"


def _is_users(value: Any) -> bool:
    package = _package(value)
    return package == "__main__" or not (_version(value) or package in sys.stdlib_module_names)


def _code_hash(value: Any) -> str:
    return hashlib.sha256(repr(_code(value, set())).encode()).hexdigest()[:16]


def _code(value: Any, seen: set[int]) -> Any:
    """The user's code that `value` reaches, with its constants and without its line numbers."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return value
    if isinstance(value, set | frozenset):
        return sorted(repr(_code(item, set(seen))) for item in value)
    if isinstance(value, np.ndarray):
        is_plain = not value.dtype.hasobject
        return hashlib.sha256(value.tobytes()).digest() if is_plain else _code((*value.flat,), seen)
    if isinstance(value, tuple):
        return [_code(item, seen) for item in value]
    if inspect.iscode(value):
        return value.co_code, value.co_names, _code(value.co_consts, seen)
    for kind, names in _WRAPPED.items():
        if isinstance(value, kind):
            return [_code(getattr(value, name), seen) for name in names]
    is_named = inspect.isclass(value) or inspect.isfunction(value)
    if not is_named and hasattr(type(value), "get_params"):
        return _code((type(value), *value.get_params(deep=False).items()), seen)
    if not is_named and not isinstance(value, list | dict):
        return _code(inspect.getattr_static(value, "__wrapped__", type(value)), seen)
    if is_named and not _is_users(value):
        return _name(value)
    if id(value) in seen:
        return getattr(value, "__qualname__", None)
    seen.add(id(value))
    return _code(tuple(_members(value)), seen)


def _members(value: Any) -> list[Any]:
    if isinstance(value, list | dict):
        return list(value.items()) if isinstance(value, dict) else value
    if inspect.isclass(value):
        # Python adds attributes of its own as a class is used, such as __slotnames__.
        own = vars(value).items()
        return [*value.__bases__, *((n, v) for n, v in own if callable(v) or n[:2] != "__")]
    used = [value.__globals__[n] for n in _names(value.__code__) if n in value.__globals__]
    closure = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
    return [value.__code__, value.__defaults__, value.__kwdefaults__, *closure, *used]


def _names(code: Any) -> list[str]:
    inner = filter(inspect.iscode, code.co_consts)
    return [*code.co_names, *(name for each in inner for name in _names(each))]
