"""Scalers and feature maps, which are fitted on the training rows and compose with any method."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import check_row_shape, keep_rows, safe_sqrt
from ucml_jax._core.method import Composed, Method, Params, accept, prepared, same_width
from ucml_jax._core.training_set import Bounds, TrainingSet

__all__ = [
    "Composed",
    "Scaling",
    "Transform",
    "compose",
    "min_max",
    "standardize",
    "standardize_columns",
    "standardize_whole",
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Transform:
    """A map of rows, as a record of pure functions.

    Attributes:
        fit: `(key, TrainingSet, params) -> state`. In front of a method with `multiclass`, it sees
            integer labels, as the method does.
        apply: `(state, x) -> x`.
        params: Each parameter's default, as in `Method`.
        structural: The parameters that change shapes or code, as in `Method`.
        check: Refuses invalid parameters, as in `Method`.
        width: `(params, dim) -> count` of the columns that it gives, for a sweep's memory budget.
    """

    fit: Callable[[jax.Array, TrainingSet, Params], Any]
    apply: Callable[[Any, jax.Array], jax.Array]
    params: Params = dataclasses.field(default_factory=dict, compare=False)
    structural: tuple[str, ...] = ()
    check: Callable[[Params], None] = accept
    width: Callable[[Params, int], int] = same_width


@dataclasses.dataclass(frozen=True)
class _Composition:
    """Holds the composed functions, so that composing the same parts twice compiles once."""

    transform: Transform
    method: Method

    def prepare(self, key: jax.Array, data: TrainingSet, params: Params) -> Composed:
        state = self.transform.fit(jax.random.fold_in(key, 2**31 - 1), data, params)
        mapped = dataclasses.replace(data, x=self.transform.apply(state, data.x))
        return Composed(state, prepared(self.method, key, mapped, params))

    def fit(self, state: Composed, params: Params) -> tuple[Composed, Any]:
        model, info = self.method.fit(state.model, params)
        return Composed(state.transform, model), info

    def score(self, model: Composed, x: jax.Array) -> jax.Array:
        return self.method.score(model.model, self.transform.apply(model.transform, x))

    def check(self, params: Params) -> None:
        self.transform.check(params)
        self.method.check(params)

    def width(self, params: Params, dim: int) -> int:
        return max(dim, self.method.width(params, self.transform.width(params, dim)))

    def workspace(self, params: Params, bounds: Bounds, dim: int) -> int:
        return self.method.workspace(params, bounds, self.transform.width(params, dim))


_COMPOSITIONS: dict[_Composition, _Composition] = {}


def compose(transform: Transform | None, method: Method) -> Method:
    """Puts a transform in front of a method.

    Args:
        transform: Fitted on the training rows; `None` says that the rows are to stay unscaled, even
            in a study.
        method: Trained on the transformed rows.

    Returns:
        A method with the parameters of both, whose model is a `Composed`. It takes several
        classes if `method` does.
    """
    if transform is None:
        return dataclasses.replace(method, scalers=(None, *method.scalers))
    if shared := transform.params.keys() & method.params.keys():
        raise InputError(f"The transform and the method both have {sorted(shared)}: rename one.")
    parts = _Composition(transform, method)
    parts = _COMPOSITIONS.setdefault(parts, parts)  # Bound methods compare by identity.
    return dataclasses.replace(
        method,
        prepare=parts.prepare,
        fit=parts.fit,
        score=parts.score,
        check=parts.check,
        width=parts.width,
        workspace=parts.workspace,
        params={**transform.params, **method.params},
        structural=transform.structural + method.structural,
        scalers=(transform, *method.scalers),
        prepare_params=(*transform.params, *method.prepare_params),
    )


class Scaling(NamedTuple):
    """A scaler's state: rows become (x - centre)·factor. A constant column has factor 0."""

    centre: jax.Array
    factor: jax.Array


def _reciprocal(x: jax.Array) -> jax.Array:
    return jnp.where(x == 0, 0, 1 / jnp.where(x == 0, 1, x))


def _moments(data: TrainingSet, whole: bool) -> Scaling:
    """Each column's mean, and its own deviation or the root mean square of them all."""
    # Measured from one of the rows, a constant column has a deviation of exactly zero.
    origin = data.x[jnp.argmax(data.mask)]
    count = jnp.maximum(data.mask.sum(), 1).astype(data.x.dtype)
    shifted = keep_rows(data.mask, data.x - origin[None])
    mean = shifted.sum(0) / count
    # Dividing by a power of two is exact, and keeps the squares from overflowing or vanishing.
    largest = jax.lax.stop_gradient(abs(shifted).max(0))
    if whole:
        largest = jnp.full_like(largest, largest.max())
    unit = jnp.ldexp(jnp.ones_like(largest), jnp.frexp(largest)[1])
    variance = (keep_rows(data.mask, (shifted - mean[None]) / unit[None]) ** 2).sum(0) / count
    if whole:
        variance = jnp.full_like(variance, variance.mean())
    return Scaling(origin + mean, _reciprocal(safe_sqrt(variance) * unit))


def _fit_standardize(key: jax.Array, data: TrainingSet, params: Params) -> Scaling:
    return _moments(data, whole=data.x.ndim > 2)


def _fit_columns(key: jax.Array, data: TrainingSet, params: Params) -> Scaling:
    return _moments(data, whole=False)


def _fit_whole(key: jax.Array, data: TrainingSet, params: Params) -> Scaling:
    return _moments(data, whole=True)


def _fit_min_max(key: jax.Array, data: TrainingSet, params: Params) -> Scaling:
    low = keep_rows(data.mask, data.x, jnp.inf).min(0)
    high = keep_rows(data.mask, data.x, -jnp.inf).max(0)
    if data.x.ndim > 2:
        low = jnp.full_like(low, low.min())
        high = jnp.full_like(high, high.max())
    return Scaling(low, _reciprocal(high - low))


def _scale(state: Scaling, x: jax.Array) -> jax.Array:
    check_row_shape(x, state.centre.shape)
    return (x - state.centre[None]) * state.factor[None]


standardize = Transform(fit=_fit_standardize, apply=_scale)
"""`standardize_columns` for rows [n, dim], and `standardize_whole` for patterns [n, p, q]."""

standardize_columns = Transform(fit=_fit_columns, apply=_scale)
"""Gives each column of the training rows, or each entry of a pattern, mean 0 and deviation 1."""

standardize_whole = Transform(fit=_fit_whole, apply=_scale)
"""Subtracts the mean training pattern, and divides by one number, so that the mean variance is 1.

A pixel that is nearly always blank stays small, where a deviation of its own would magnify it.
"""

min_max = Transform(fit=_fit_min_max, apply=_scale)
"""Maps each column of the training rows onto [0, 1], and patterns [n, p, q] as a whole."""

# The choices of a scaler under which a column of zeros stays one, and changes no other.
IGNORE_ZERO_COLUMNS = (None, standardize, min_max)
