"""The views: the scalings of standardised rows on which the machines work."""

import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from ucml_jax._core import linalg
from ucml_jax._core.arrays import einsum, extent, map_leading, safe_sqrt
from ucml_jax._core.nystroem import ShuffledClasses
from ucml_jax.auto._relevance import relevance, screening

# Added to the covariance's eigenvalues, so that whitening does not blow up mere rounding.
_SHRINKAGE = 0.03
# Values closer than this, in deviations, tie in rank.
TIE = 1e-4


class Rows(NamedTuple):
    """The training rows, whose padding is zero, and their landmarks."""

    x: jax.Array
    y: jax.Array
    mask: jax.Array
    share: jax.Array  # The mask over its sum.
    classes: ShuffledClasses
    landmarks: jax.Array  # Averages of rows [m, dim].


@jax.tree_util.register_pytree_with_keys_class
class Views(types.SimpleNamespace):
    """The arrays that a model's views have learnt, as a pytree with an attribute for each."""

    def tree_flatten_with_keys(self) -> tuple[list[Any], tuple[str, ...]]:
        return [(jax.tree_util.GetAttrKey(k), v) for k, v in vars(self).items()], tuple(vars(self))

    @classmethod
    def tree_unflatten(cls, names: Iterable[str], arrays: Iterable[Any]) -> "Views":
        return cls(**dict(zip(names, arrays, strict=True)))


# A view's arrays by name, and the training rows in that view.
Learnt: TypeAlias = tuple[dict[str, jax.Array], jax.Array]


class View(NamedTuple):
    """A scaling: how it is learnt, how it maps rows [n, dim], and the axes of its arrays."""

    fit: Callable[[Rows], Learnt]
    apply: Callable[[Views, jax.Array], jax.Array]
    axes: dict[str, str]


def fit_views(rows: Rows) -> tuple[Views, jax.Array]:
    """Fits every view, and also gives the training rows in each [view, n, dim]."""
    arrays, scaled = zip(*(view.fit(rows) for view in SCALINGS.values()), strict=True)
    return _joined(arrays), jnp.stack(scaled)


def apply_views(views: Views, names: Iterable[str], x: jax.Array) -> jax.Array:
    """Standardised rows [n, dim] in each of the named views [view, n, dim]."""
    return jnp.stack([SCALINGS[name].apply(views, x) for name in names])


def views_layout(names: Iterable[str]) -> Views:
    """The named views' arrays, each with its axes in its place."""
    return _joined(SCALINGS[name].axes for name in names)


def _joined(parts: Iterable[dict[str, Any]]) -> Views:
    return Views(**{name: value for part in parts for name, value in part.items()})


def _centred(rows: Rows, values: jax.Array) -> jax.Array:
    return values - einsum("n,nd->d", rows.share, values)[None]


def _fit_whitened(rows: Rows) -> Learnt:
    """The covariance's inverse root, which exposes small differences between correlated columns.

    Of all whitenings it turns the axes least.
    """
    centred = _centred(rows, rows.x)
    covariance = einsum("na,nb->ab", centred * rows.share[:, None], centred)
    values, vectors = linalg.eigh(jnp.nan_to_num(covariance, posinf=0, neginf=0))
    factors = jax.lax.rsqrt(values.clip(0) + _SHRINKAGE)
    whitening = einsum("ak,bk->ab", vectors * factors[None], vectors)
    return {"whitening": whitening}, einsum("na,ab->nb", rows.x, whitening)


def _fit_ranked(rows: Rows) -> Learnt:
    """Ranks among the landmarks, which are finest where the minority lies, with deviation 1."""
    knots = rows.landmarks
    weights = jnp.ones_like(knots[:, 0])  # In older model files, padding has weight 0.
    ranks = map_leading(lambda x: _ranks(x, knots, weights), rows.x, extent(rows.mask))
    spread = safe_sqrt(einsum("n,nd->d", rows.share, _centred(rows, ranks) ** 2))
    factor = jnp.where(spread > 1e-3, 1 / spread.clip(1e-3), 0)
    return {"knots": knots, "knot_weights": weights, "rank_factor": factor}, ranks * factor[None]


def _ranks(x: jax.Array, knots: jax.Array, weights: jax.Array) -> jax.Array:
    """The knots below each value, less those above it."""

    def add(total: jax.Array, knot: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        return total + knot[1] * ((x.T - knot[0][:, None]) / TIE).clip(-1, 1), None

    return jax.lax.scan(add, jnp.zeros_like(x.T), (knots, weights), unroll=8)[0].T


def _weighted(name: str, learn: Callable[[Rows], jax.Array]) -> View:
    """A view that multiplies each column by a learnt weight."""

    def fit(rows: Rows) -> Learnt:
        weights = learn(rows)
        return {name: weights}, rows.x * weights[None]

    return View(fit, lambda views, x: x * getattr(views, name)[None], {name: "width"})


# Model files hold these names, so an entry may be added but never changed or removed.
SCALINGS = {
    "standard": View(lambda rows: ({}, rows.x), lambda views, x: x, {}),
    "whitened": View(
        _fit_whitened,
        lambda views, x: einsum("na,ab->nb", x, views.whitening),
        {"whitening": "width width"},
    ),
    "ranked": View(
        _fit_ranked,
        lambda views, x: _ranks(x, views.knots, views.knot_weights) * views.rank_factor[None],
        {"knots": "landmarks width", "knot_weights": "landmarks", "rank_factor": "width"},
    ),
    "learned": _weighted("relevance", lambda rows: relevance(rows.classes, rows.x, rows.y)),
    "screened": _weighted("screening", lambda rows: screening(rows.x, rows.y, rows.mask)),
}
VIEWS = tuple(SCALINGS)
"""The scalings on which the kernel machines work. A machine's name starts with its view."""
