"""Putting a sampler in front of a method, or of another sampler."""

import dataclasses
import inspect
from collections.abc import Collection
from typing import Any, Self

import jax
import jax.numpy as jnp

from ucml_jax import transforms
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import keep_rows
from ucml_jax._core.learner import IgnoresZeroColumns
from ucml_jax._core.method import Method, Params, accept, prepared
from ucml_jax._core.parts import UserStep, unwrapped, user_step
from ucml_jax._core.status import Info, Status, has_failed, info_fields, status_of
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.samplers._checks import Sampler
from ucml_jax.samplers._over import smote_nc
from ucml_jax.samplers._resampled import (
    Resampled,
    as_resampled,
    grown_bounds,
    largest_class,
    with_status,
)


@dataclasses.dataclass(frozen=True)
class _Step:
    """A sampler, and for each of its parameters the name that it has beside the others."""

    function: Sampler
    names: tuple[tuple[str, str], ...]
    defaults: Params = dataclasses.field(compare=False)

    @classmethod
    def of(cls, sampler: Sampler, taken: Collection[str]) -> Self:
        own = user_step("A sampler", sampler, ("key", "data")).params
        names = {name: f"{_name_of(sampler)}_{name}" if name in taken else name for name in own}
        if shared := sorted(set(names.values()) & set(taken)):
            raise InputError(f"Two parts have the parameter {shared[0]}: rename one's function.")
        return cls(sampler, tuple(names.items()), {names[name]: own[name] for name in own})

    def own(self, params: Params) -> dict[str, Any]:
        return {name: params[public] for name, public in self.names}

    def check(self, params: Params) -> None:
        getattr(unwrapped(self.function), "check", accept)(self.own(params))

    def __call__(self, key: jax.Array, data: TrainingSet, params: Params) -> Resampled:
        """Runs the sampler, and makes up for what a user's own function may leave undone."""
        result = self.function(key, data, **self.own(params))
        arrays = [getattr(result, name, None) for name in ("x", "y", "mask", "weight", "parents")]
        lengths = {len(array) for array in arrays if array is not None}
        if not isinstance(result, TrainingSet) or len(lengths) > 1:
            raise InputError(
                "A sampler must return a TrainingSet. To drop rows, return "
                "dataclasses.replace(data, mask=...). To add some, return samplers.add_rows(...)."
            )
        bounds = result.bounds
        if len(result.x) > len(data.x) and bounds == data.bounds:
            bounds = grown_bounds(bounds, len(result.x))
        weight = keep_rows(result.mask, result.weight)
        return as_resampled(dataclasses.replace(result, weight=weight, bounds=bounds))


def _name_of(sampler: Sampler) -> str:
    return getattr(unwrapped(sampler), "__name__", "").strip("<>_") or "sampler"


@dataclasses.dataclass(frozen=True)
class _Chain:
    """Two samplers in turn. Unlike a closure it compares by value, so it compiles once."""

    first: _Step
    second: _Step

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter
        parameters = [kind(name, kind.POSITIONAL_OR_KEYWORD) for name in ("key", "data")]
        parameters += [kind(n, kind.KEYWORD_ONLY, default=v) for n, v in self.defaults.items()]
        return inspect.Signature(parameters)

    @property
    def __name__(self) -> str:
        return _name_of(self.first.function)

    @property
    def defaults(self) -> dict[str, Any]:
        return {**self.first.defaults, **self.second.defaults}

    def check(self, params: Params) -> None:
        self.first.check(params)
        self.second.check(params)

    def __call__(self, key: jax.Array, data: TrainingSet, **given: Any) -> Resampled:
        for name in given:
            check_name("parameter", name, self.defaults)
        params = self.defaults | given
        return self.second(
            jax.random.fold_in(key, 2**31 - 3), self.first(key, data, params), params
        )


def chain(first: Sampler, second: Sampler) -> Sampler:
    """Runs one sampler after another, as for SMOTE followed by cleaning.

    Args:
        first: The sampler that gets the given rows.
        second: The sampler that gets the first one's result.

    Returns:
        A sampler with the parameters of both. One of the second's that the first has too takes
        its function's name in front, as in `edited_neighbours_k`.
    """
    before = _Step.of(first, ())
    return _Chain(before, _Step.of(second, before.defaults))


@dataclasses.dataclass(frozen=True)
class _Composition:
    """Holds the composed functions, so that composing the same parts twice compiles once."""

    step: _Step
    method: Method

    def prepare(self, key: jax.Array, data: TrainingSet, params: Params) -> tuple[Any, jax.Array]:
        resampled = self.step(jax.random.fold_in(key, 2**31 - 2), data, params)
        lacks_class = ~resampled.class_masks().any(1).all()
        resampled = with_status(resampled, (lacks_class, Status.MISSING_CLASS))
        return prepared(self.method, key, resampled, params), resampled.status

    def fit(self, state: tuple[Any, jax.Array], params: Params) -> tuple[Any, Any]:
        inner, sampled = state
        model, info = self.method.fit(inner, params)
        fitted = jnp.asarray(status_of(info), jnp.int32)
        status = jnp.where(has_failed(sampled) | (fitted == int(Status.OK)), sampled, fitted)
        if "status" in getattr(info, "_fields", ()):
            return model, info._replace(status=status)
        return model, Info(status) if info is None else {**info_fields(info), "status": status}

    def check(self, params: Params) -> None:
        self.step.check(params)
        self.method.check(params)

    def workspace(self, params: Params, bounds: Any, dim: int) -> int:
        size = largest_class(bounds)
        copies = 32 * (bounds.num_classes - 1) * size * self.method.width(params, dim)
        return copies + self.method.workspace(params, grown_bounds(bounds, size), dim)


_COMPOSITIONS: dict[_Composition, _Composition] = {}
_REPLACED = ("prepare", "fit", "check", "workspace")


def compose(sampler: Sampler | None, method: Method) -> Method:
    """Resamples a method's training rows, and never the rows that it scores.

    If the method begins with a scaler or another transform, that is fitted on the given rows and
    applied first, so distances are those that the method sees.

    Args:
        sampler: `f(key, data, *, ...)`, ours or your own; `None` leaves the method as it is. Each
            keyword-only parameter whose default is a float is traced, and the others are static.
        method: Trained on the resampled rows.

    Returns:
        A method with the same kind of model, and the parameters of both. One of the sampler's that
        the method has too takes its function's name in front, as in `smote_k`. Where the method's
        own status is OK, it reports the sampler's.
    """
    if not isinstance(method, Method):
        raise InputError(
            "compose takes a sampler and then a ucml_jax.Method, such as linear.method()."
        )
    if sampler is None:
        return method
    step = _Step.of(sampler, method.params)
    transform, inner = _decomposed(method)
    parts = _Composition(step, inner)
    parts = _COMPOSITIONS.setdefault(parts, parts)  # Bound methods compare by identity.
    parameters = UserStep("sampler", sampler, step.defaults)
    resampling = dataclasses.replace(inner, **{name: getattr(parts, name) for name in _REPLACED})
    whole = transforms.compose(transform, parameters.add_to(resampling, in_prepare=True))
    record = dataclasses.replace(method, **{name: getattr(whole, name) for name in _REPLACED})
    record = parameters.add_to(record, in_prepare=True)
    can_pad = _ignores_zero_columns(sampler) and method.pad_columns == IgnoresZeroColumns.of(method)
    return IgnoresZeroColumns.vouched(record, can_pad)


def _decomposed(method: Method) -> tuple[transforms.Transform | None, Method]:
    """The two arguments of the `transforms.compose` that made a method, if one did."""
    parts = getattr(method.prepare, "__self__", None)
    if isinstance(parts, transforms._Composition) and method.fit == parts.fit:
        return parts.transform, parts.method
    return None, method


def _ignores_zero_columns(sampler: Sampler) -> bool:
    function = unwrapped(sampler)
    if isinstance(function, _Chain):
        return all(_ignores_zero_columns(s.function) for s in (function.first, function.second))
    return hasattr(function, "check") and function is not smote_nc
