"""A user's function in place of one step of a method, such as a similarity or a membership.

Its keyword-only parameters become parameters of the record, with the same defaults. The default's
type says how. A float is traced, so a grid over it compiles once. An int, a bool, a string, a tuple
or `None` is structural: it arrives as that Python value, and each value compiles anew. A parameter
with any other default, such as an array, stays the function's own.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._core.method import Method, Params

_TRACED = float | np.floating
_STRUCTURAL = int | np.integer | str | tuple | None


@dataclasses.dataclass(frozen=True)
class UserStep:
    """A function, with the parameters that it adds to a record. Build one with `user_step`."""

    role: str
    function: Callable[..., Any]
    params: Params = dataclasses.field(compare=False)

    def bind(self, params: Params) -> Callable[..., Any]:
        """The function, with its own parameters taken from the record's."""
        return functools.partial(self.function, **{name: params[name] for name in self.params})

    def add_to(self, record: Method, *, in_prepare: bool) -> Method:
        """Adds the parameters to a record, whose `prepare` sees them if `in_prepare`."""
        if shared := sorted(self.params.keys() & record.params.keys()):
            raise InputError(
                f"The {self.role} function has the parameter {shared[0]}, which the method has "
                "already: rename it in the function."
            )
        structural = [name for name, value in self.params.items() if not isinstance(value, _TRACED)]
        extended = dataclasses.replace(
            record,
            params={**record.params, **self.params},
            structural=(*record.structural, *structural),
            prepare_params=(*record.prepare_params, *(self.params if in_prepare else ())),
        )
        return extended.with_params(**self.params)


def user_step(role: str, function: Any, arguments: Sequence[str]) -> UserStep:
    """Reads a function's parameters, and refuses one that `arguments` alone cannot call.

    >>> user_step("decay", lambda x, *, rate=0.5, steps=3: x, ["x"]).params
    {'rate': 0.5, 'steps': 3}
    """
    parameters = checked_signature(role, function, arguments).parameters.values()
    named = (each for each in parameters if each.kind is each.KEYWORD_ONLY)
    params = {p.name: p.default for p in named if isinstance(p.default, _TRACED | _STRUCTURAL)}
    return UserStep(role, function, params)


def checked_signature(role: str, function: Any, arguments: Sequence[str]) -> inspect.Signature:
    """Refuses a function that `arguments` alone cannot call, or that `jit` cannot hold static."""
    try:
        signature = inspect.signature(function)
        signature.bind(*arguments)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{role} must be a function of ({', '.join(arguments)}), with a default for any other "
            f"parameter: {error}."
        ) from None
    if function.__hash__ is None:
        raise InputError(f"{role} must be hashable: use a plain function or a frozen dataclass.")
    return signature


@dataclasses.dataclass(frozen=True)
class WithStep:
    """A record's function, with a user's step, or several, as its first argument.

    Unlike `functools.partial`, it compares by value, so a record built twice compiles once.
    """

    function: Callable[..., Any]
    step: Hashable

    def __call__(self, *arguments: Any) -> Any:
        """Calls the function."""
        return self.function(self.step, *arguments)


def unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function inside any `functools.partial`."""
    return unwrapped(function.func) if isinstance(function, functools.partial) else function
