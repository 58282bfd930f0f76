"""What a method is, in values that are the same in every process, for the store's keys.

A library's code is known by its version, and ours by its source files. The user's may have no file,
as in a notebook, or be newer on disk than in memory, so it is also known by its bytecode and by all
that this refers to.
"""

import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from ucml_jax._source import library_version

# The attributes in which decorators hold what they wrap.
_WRAPPED: dict[Any, tuple[str, ...]] = {
    staticmethod | classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
}


class Fingerprint(NamedTuple):
    """All that decides a method's results.

    Attributes:
        settings: Its parameters and grid as JSON values, with hashes for the user's own code.
        modules: The modules that its classes and functions come from.
    """

    settings: dict[str, Any]
    modules: frozenset[str]


def fingerprint(settings: dict[str, Any], modules: tuple[str, ...]) -> Fingerprint:
    """Describes the settings, and adds the modules that they reach to those given."""
    walk = _Walk(set(modules))
    return Fingerprint(walk.described(settings), frozenset(walk.modules))


@dataclasses.dataclass
class _Walk:
    """A traversal of objects, which notes the modules that it meets."""

    modules: set[str]
    seen: dict[int, Any] = dataclasses.field(default_factory=dict)  # Keeps the ids in use.

    def described(self, value: Any) -> Any:
        """A method, a parameter or a grid, as readable JSON values."""
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return {str(name): self.described(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.described(item) for item in value]
        if isinstance(value, np.ndarray | np.generic):
            return self.described(value.tolist())
        if inspect.isclass(value):
            return self._name(value) + (self._hash(value) if _is_users(value.__module__) else "")
        if hasattr(value, "get_params"):
            return {self.described(type(value)): self.described(value.get_params(deep=False))}
        if dataclasses.is_dataclass(value):
            fields = {
                f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.compare
            }
            return {self.described(type(value)): self.described(fields)}
        return f"{getattr(value, '__qualname__', type(value).__name__)}{self._hash(value)}"

    def _name(self, value: Any) -> str:
        self.modules.add(value.__module__ or "builtins")
        return f"{value.__module__}.{value.__qualname__}"

    def _hash(self, value: Any) -> str:
        self.seen = {}
        return " " + hashlib.sha256(repr(self._contents(value)).encode()).hexdigest()[:16]

    def _contents(self, value: Any) -> Any:
        """The user's code and data that `value` reaches, without line numbers or addresses."""
        if value is None or isinstance(value, str | int | float | complex | np.generic):
            return value
        if isinstance(value, bytes):
            return hashlib.sha256(value).digest()
        if isinstance(value, set | frozenset):
            return sorted(repr(_Walk(self.modules, dict(self.seen))._contents(v)) for v in value)
        if type(value) is tuple:
            return [self._contents(item) for item in value]
        if id(value) in self.seen:
            return getattr(value, "__qualname__", list(self.seen).index(id(value)))
        self.seen[id(value)] = value
        return self._contents(tuple(self._parts(value)))

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, jax.Array):
            is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
            value = np.asarray(jax.random.key_data(value) if is_key else value)
        if isinstance(value, np.ndarray):
            cells = tuple(value.flat) if value.dtype.hasobject else value.tobytes()
            return [str(value.dtype), value.shape, cells]
        if inspect.iscode(value):
            return [value.co_code, value.co_names, value.co_consts]
        if inspect.ismodule(value):
            self.modules.add(value.__name__)
            return [value.__name__]
        if inspect.isfunction(value):
            return self._function_parts(value)
        if inspect.isclass(value):
            # Python adds attributes of its own as a class is used, such as __slotnames__.
            own = [(n, v) for n, v in vars(value).items() if callable(v) or n[:2] != "__"]
            return [self._name(value), *[*value.__bases__, *own] * _is_users(value.__module__)]
        for kind, names in _WRAPPED.items():
            if isinstance(value, kind):
                return [getattr(value, name) for name in names]
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):
            return [wrapped]
        try:  # Any other object is the state that pickle would save.
            state = value.__reduce_ex__(4)
        except Exception:  # A lock or an open file has none.
            return [type(value)]
        return [state] if isinstance(state, str) else [_listed(part) for part in state]

    def _function_parts(self, function: Any) -> list[Any]:
        cells = [c.cell_contents for c in function.__closure__ or () if c != types.CellType()]
        name, wrapped = self._name(function), getattr(function, "__wrapped__", None)
        if not _is_users(function.__module__):
            is_ours = name.startswith("ucml_jax.")
            return [name, wrapped, *cells * (is_ours or "<locals>" in name)]
        codes = list(_nested(function.__code__))
        names = [name for code in codes for name in code.co_names]
        steps = (step for code in codes for step in dis.get_instructions(code))
        self.modules |= {step.argval for step in steps if step.opname == "IMPORT_NAME"} - {""}
        used = [*cells, *(function.__globals__[n] for n in names if n in function.__globals__)]
        for each in used:  # It grows: `settings.RATE` names an attribute of a user's module.
            if inspect.ismodule(each) and _is_users(each.__name__):
                members = (vars(each)[n] for n in names if n in vars(each))
                used += [member for member in members if all(member is not u for u in used)]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, *used]


def _is_users(module: str | None) -> bool:
    package = (module or "__main__").partition(".")[0]
    is_known = package == "ucml_jax" or package in sys.stdlib_module_names
    return package == "__main__" or not (is_known or library_version(package))


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _nested(inner)


def _listed(part: Any) -> Any:
    return tuple(part) if isinstance(part, Iterator) else part
