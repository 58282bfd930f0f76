"""What a method is, in values that are the same in every process, for the store's keys.

This follows the objects that a method holds. The code that they can run is known by its files.
"""

import dataclasses
import functools
import hashlib
import inspect
import sys
import types
import uuid
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from ucml_jax._core.method import Method

# Their classifiers depend on nothing but their parameters and their rows.
_TRUSTED_LIBRARIES = (
    "ucml_jax jax jaxlib optax numpy scipy pandas sklearn imblearn lightgbm xgboost catboost"
)
_DECORATED: Any = type(jax.jit(abs)), type(functools.cache(abs))


def fingerprint(settings: Any) -> tuple[Any, frozenset[str]]:
    """The settings as JSON values, and the modules that define the code among them."""
    walk = _Walk()
    try:
        return walk.described(settings), frozenset(walk.modules)
    except Exception as error:  # The user's objects can raise anything.
        message = f"Cannot tell whether a method has changed ({error!r}), so it is recomputed."
        warnings.warn(message, stacklevel=2)
        return {"unknown": uuid.uuid4().hex}, frozenset(walk.modules)


def is_user_code(module: str) -> bool:
    """Whether a module may read what the store cannot see, such as a file or a global variable."""
    return module.partition(".")[0] not in (*_TRUSTED_LIBRARIES.split(), *sys.stdlib_module_names)


@dataclasses.dataclass
class _Walk:
    """A traversal of objects, which notes the modules that it meets."""

    modules: set[str] = dataclasses.field(default_factory=set)
    # By id, each object's description. The object is kept too, or another could take its id.
    seen: dict[int, tuple[Any, Any]] = dataclasses.field(default_factory=dict)
    is_cloned: bool = True  # A study clones an estimator, which drops its fitted state.

    def described(self, value: Any) -> Any:
        """Parameters as they are, and any other object as its name and a hash of its parts."""
        kind = type(value)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return {str(name): self.described(item) for name, item in value.items()}
        if kind in (list, tuple):
            return [self.described(item) for item in value]
        if isinstance(value, np.ndarray | np.generic) and value.size <= 100:
            return self.described(value.tolist())
        if self.is_cloned and hasattr(kind, "get_params") and kind.__name__ != "FrozenEstimator":
            return {self.described(kind): self.described(value.get_params(deep=False))}
        if isinstance(value, Method):
            return {"Method": self.described(vars(value))}
        if id(value) not in self.seen:
            self.seen[id(value)] = "itself", value
            name = getattr(value, "__qualname__", kind.__name__)
            inside = dataclasses.replace(self, is_cloned=False)
            parts = repr(inside.described(inside._parts(value))).encode()
            self.seen[id(value)] = f"{name} {hashlib.sha256(parts).hexdigest()[:16]}", value
        return self.seen[id(value)][0]

    def _parts(self, value: Any) -> Any:
        if isinstance(value, bytes | complex):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(repr(self.described(member)) for member in value)
        if inspect.iscode(value):
            return [value.co_code, value.co_names, value.co_consts]
        if inspect.ismodule(value):
            self.modules.add(value.__name__)
            return value.__name__
        if inspect.isfunction(value):
            module = value.__globals__.get("__name__", "__main__")  # `wraps` hides `__module__`.
            self.modules.add(module)
            cells = [c.cell_contents for c in value.__closure__ or () if c != types.CellType()]
            code = value.__code__ if is_user_code(module) else value.__code__.co_qualname
            return [module, code, value.__defaults__, value.__kwdefaults__, cells]
        if inspect.isclass(value):
            self.modules.add(value.__module__)
            own = [*value.__bases__, *filter(inspect.isfunction, vars(value).values())]
            return [value.__module__, own if is_user_code(value.__module__) else None]
        if hasattr(value, "rvs"):  # A distribution holds NumPy's global generator.
            return [value.rvs(random_state=seed) for seed in range(16)]
        if isinstance(value, _DECORATED):
            return value.__wrapped__
        try:  # Any other object is the state that pickle would save.
            state = value.__reduce_ex__(4)
        except Exception:  # A lock or an open file has none.
            return [type(value), getattr(value, "__dict__", None)]
        return [type(value), *(tuple(p) if isinstance(p, Iterator) else p for p in state)]
