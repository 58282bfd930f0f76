"""The five scalings on which the machines work, in the order of `VIEWS`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax import _linalg
from ucml_jax._arrays import einsum, keep_rows, safe_sqrt
from ucml_jax._nystroem import ShuffledClasses
from ucml_jax.auto._relevance import relevance, screening

# Added to the covariance's eigenvalues, so that whitening does not blow up mere rounding.
_SHRINKAGE = 0.03
# Values closer than this, in deviations, tie in rank.
_TIE = 1e-4


class Views(NamedTuple):
    """What maps standardised rows to each scaling.

    Attributes:
        whitening: The inverse root [dim, dim] of the covariance. It exposes small differences
            between correlated columns, and of all whitenings it turns the axes least.
        knots: The rows [m, dim] among which a value is ranked. They are the landmarks, so ranks
            are finest where the minority lies.
        knot_weights: 1 [m] for a real knot, else 0.
        rank_factor: What gives each column [dim] of ranks deviation 1.
        relevance: The learned weight [dim] of each column.
        screening: The weight [dim] that screening gives it.
    """

    whitening: jax.Array
    knots: jax.Array
    knot_weights: jax.Array
    rank_factor: jax.Array
    relevance: jax.Array
    screening: jax.Array


def fit_views(
    classes: ShuffledClasses,
    x: jax.Array,
    y: jax.Array,
    mask: jax.Array,
    chosen: jax.Array,
    real: jax.Array,
) -> tuple[Views, jax.Array]:
    """Fits the scalings to rows whose padding is zero, and gives those rows [view, n, dim] too."""
    share = mask.astype(x.dtype) / mask.sum().clip(1).astype(x.dtype)

    def centred(rows: jax.Array) -> jax.Array:
        return rows - einsum("n,nd->d", share, rows)[None]

    covariance = einsum("na,nb->ab", centred(x) * share[:, None], centred(x))
    values, vectors = _linalg.eigh(jnp.nan_to_num(covariance, posinf=0, neginf=0))
    factors = jax.lax.rsqrt(values.clip(0) + _SHRINKAGE)
    knots, weights = keep_rows(real, x[chosen]), real.astype(x.dtype)
    ranks = _ranks(x, knots, weights)
    spread = safe_sqrt(einsum("n,nd->d", share, centred(ranks) ** 2))
    views = Views(
        whitening=einsum("ak,bk->ab", vectors * factors[None], vectors),
        knots=knots,
        knot_weights=weights,
        rank_factor=jnp.where(spread > 1e-3, 1 / spread.clip(1e-3), 0),
        relevance=relevance(classes, x, y),
        screening=screening(x, y, mask),
    )
    return views, _stacked(views, x, ranks)


def apply_views(views: Views, x: jax.Array) -> jax.Array:
    """Standardised rows [n, dim] in each scaling [view, n, dim]."""
    return _stacked(views, x, _ranks(x, views.knots, views.knot_weights))


def _stacked(views: Views, x: jax.Array, ranks: jax.Array) -> jax.Array:
    whitened = einsum("na,ab->nb", x, views.whitening)
    weighted = (x * weights[None] for weights in (views.relevance, views.screening))
    return jnp.stack([x, whitened, ranks * views.rank_factor[None], *weighted])


def _ranks(x: jax.Array, knots: jax.Array, weights: jax.Array) -> jax.Array:
    """The knots below each value, less those above it."""

    def add(total: jax.Array, knot: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        return total + knot[1] * ((x.T - knot[0][:, None]) / _TIE).clip(-1, 1), None

    return jax.lax.scan(add, jnp.zeros_like(x.T), (knots, weights))[0].T
