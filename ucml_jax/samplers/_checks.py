"""What every built-in sampler does first: check its parameters, and set weightless rows aside."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import all_finite, check_values, keep_rows
from ucml_jax._core.method import Params, require, require_count
from ucml_jax._core.status import Status
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.samplers._resampled import Resampled, with_status

Sampler = Callable[..., TrainingSet]
_Sampler = TypeVar("_Sampler", bound=Sampler)

MAX_K = 16
"""The default of `max_k`, the static number of neighbours of which a traced `k` uses the first."""

_NEIGHBOUR_COUNTS = ("k", "m", "k_candidates")
_SHARES = ("ratio", "balance_threshold")
_SIZES = {"max_k": 1024, "num_clusters": 4096}


def sampler(**choices: tuple[Any, ...]) -> Callable[[_Sampler], _Sampler]:
    """Compiles a sampler, with its float parameters traced, and checks them on each call.

    `choices` lists the values that some static parameters may take. The result has a `check`, by
    which a composed method refuses bad values before it compiles.
    """

    def check(params: Params) -> Any:
        for name, values in choices.items():
            require(params[name] in values, name, params, f"one of {values}")
        return _in_range(params)

    def decorate(function: Any) -> Any:
        defaults = function.__kwdefaults__
        static = [name for name, value in defaults.items() if not isinstance(value, float)]

        @functools.partial(jax.jit, static_argnames=static)
        def compiled(key: jax.Array, data: TrainingSet, is_valid: Any, **params: Any) -> Resampled:
            used = data.mask & (data.weight > 0)
            data = dataclasses.replace(data, x=keep_rows(used, data.x), mask=used)
            data = with_status(
                data, (~is_valid, Status.INVALID_INPUT), (~all_finite(data.x), Status.NON_FINITE)
            )
            traced = {n: v.astype(data.x.dtype) for n, v in params.items() if n not in static}
            return function(key, data, **params | traced)

        @functools.wraps(function)
        def checked(key: jax.Array, data: TrainingSet, **given: Any) -> Resampled:
            if not isinstance(data, TrainingSet):
                raise InputError("A sampler takes (key, data), with data from training_set(x, y).")
            inspect.signature(function).bind(key, data, **given)
            params = defaults | {name: _hashable(value) for name, value in given.items()}
            return compiled(key, data, check(params), **params)

        vars(checked)["check"] = check
        return checked

    return decorate


def _in_range(params: Params) -> Any:
    """Whether traced parameters are in their ranges. Concrete ones that are not are refused."""
    for name in params.keys() & _SIZES.keys():
        require_count(name, params, 1, _SIZES[name])
    is_valid = True
    for name in params.keys() & _SHARES:
        message = f"Parameter {name} must be above 0 and at most 1."
        is_valid &= check_values(lambda value: (value > 0) & (value <= 1), message, params[name])
    for name in params.keys() & _NEIGHBOUR_COUNTS:
        most = params["max_k"]
        message = f"Parameter {name} must be an integer from 1 to {most}. For more, raise max_k."
        is_valid &= check_values(functools.partial(_is_count, most), message, params[name])
    return is_valid


def _is_count(most: int, value: Any) -> Any:
    return (value >= 1) & (value <= most) & (value % 1 == 0)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple | range) else value
