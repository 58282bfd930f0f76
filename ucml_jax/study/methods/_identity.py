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
import uuid
import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import jax
import numpy as np
from absl import flags

from ucml_jax._core.method import Method
from ucml_jax.study.methods._source import library_version

# The attributes in which decorators and flags hold what they stand for.
_WRAPPED: dict[Any, tuple[str, ...]] = {
    staticmethod | classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
    type(jax.jit(abs)): ("__wrapped__",),
    type(functools.cache(abs)): ("__wrapped__",),
    flags.FlagHolder: ("value",),
}

_GLOBAL_GENERATOR = vars(np.random)["rand"].__self__


def fingerprint(settings: dict[str, Any], modules: tuple[str, ...]) -> tuple[Any, frozenset[str]]:
    """The settings as JSON values, and the modules that they reach beside those given."""
    walk = _Walk(set(modules))
    try:
        return walk.described(settings), frozenset(walk.modules)
    except Exception as error:  # The user's objects can raise anything.
        message = f"Cannot tell whether a method has changed ({error!r}), so it is recomputed."
        warnings.warn(message, stacklevel=2)
        return {"unknown": uuid.uuid4().hex}, frozenset(walk.modules)


@dataclasses.dataclass
class _Walk:
    """A traversal of objects, which notes the modules that it meets."""

    modules: set[str]
    # By id, each object's number. The object is kept too, or another could take its id.
    seen: MutableMapping[int, tuple[int, Any]] = dataclasses.field(default_factory=dict)
    count: int = 0

    def described(self, value: Any) -> Any:
        """A method, a parameter or a grid, as readable JSON values."""
        kind = type(value)
        if value is None or isinstance(value, str | int | float):
            return value
        if kind is dict:
            return {str(name): self.described(item) for name, item in value.items()}
        if kind in (list, tuple):
            return [self.described(item) for item in value]
        if isinstance(value, np.ndarray | np.generic):
            return self.described(value.tolist())
        if inspect.isclass(value):
            return self._name(value) + (self._hash(value) if _is_users(value.__module__) else "")
        # A study clones an estimator, which drops its fitted state unless it is frozen.
        if hasattr(kind, "get_params") and kind.__name__ != "FrozenEstimator":
            return {self.described(kind): self.described(value.get_params(deep=False))}
        if isinstance(value, Method):
            return {self.described(kind): self.described(vars(value))}
        # From Python 3.14 a `functools.partial` is a routine, though it has no name.
        is_named = inspect.isroutine(value) and hasattr(value, "__qualname__")
        return (value.__qualname__ if is_named else kind.__name__) + self._hash(value)

    def _name(self, value: Any) -> str:
        self.modules.add(value.__module__ or "builtins")
        return f"{value.__module__}.{value.__qualname__}"

    def _hash(self, value: Any) -> str:
        contents = _Walk(self.modules)._contents(value)
        return " " + hashlib.sha256(repr(contents).encode()).hexdigest()[:16]

    def _contents(self, value: Any) -> Any:
        """The user's code and data that `value` reaches, without line numbers or addresses."""
        if value is None or isinstance(value, str | int | float | complex | np.generic):
            return value
        if isinstance(value, bytes):
            return hashlib.sha256(value).digest()
        if isinstance(value, set | frozenset):  # No member's part may depend on those before it.
            walks = ((_Walk(self.modules, ChainMap({}, self.seen), self.count), v) for v in value)
            return sorted(repr(walk._contents(member)) for walk, member in walks)
        if type(value) is tuple:
            return [self._contents(item) for item in value]
        if id(value) in self.seen:
            return {"again": self.seen[id(value)][0]}
        self.count += 1
        self.seen[id(value)] = self.count, value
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
        if isinstance(value, flags.FlagValues):
            return [value.flag_values_dict()]
        if value is _GLOBAL_GENERATOR:
            return ["NumPy's global generator"]  # It is seeded anew in each process.
        try:  # Any other object is the state that pickle would save.
            state = value.__reduce_ex__(4)
        except Exception:  # A lock or an open file has none.
            items = dict(value) if isinstance(value, Mapping) else getattr(value, "__dict__", None)
            return [type(value), items]
        return [state] if isinstance(state, str) else [_listed(part) for part in state]

    def _function_parts(self, function: Any) -> list[Any]:
        code, known = function.__code__, function.__globals__
        cells = [c.cell_contents for c in function.__closure__ or () if c != types.CellType()]
        module = known.get("__name__")  # `functools.wraps` would disguise `__module__`.
        self.modules.add(module or "__main__")
        if not _is_users(module):
            return [module, code.co_qualname, getattr(function, "__wrapped__", None), *cells]
        steps = [step for each in _nested(code) for step in dis.get_instructions(each)]
        used, names, imported = cells, [], ""
        for step in steps:
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in known:
                used.append(known[step.argval])
            elif step.opname == "IMPORT_NAME":
                self.modules.add(imported := step.argval or "__main__")
            elif step.opname == "IMPORT_FROM":
                self.modules.add(f"{imported}.{step.argval}")
            elif isinstance(step.argval, str):
                names.append(step.argval)
        return [
            code,
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
            *_read(used, names),
        ]


def _read(used: list[Any], names: list[str]) -> Iterator[Any]:
    """The objects, and what code with these names can read from flags and the user's modules."""
    waiting, opened = list(used), set()
    for each in waiting:  # It grows, as for `package.settings.RATE`.
        if isinstance(each, flags.FlagValues):
            yield [(name, each[name].value) for name in names if name in each]
            continue
        if inspect.ismodule(each) and _is_users(each.__name__) and each not in opened:
            opened.add(each)
            waiting += [vars(each)[name] for name in names if name in vars(each)]
        yield each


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
