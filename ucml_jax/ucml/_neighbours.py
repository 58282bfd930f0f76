"""Prediction: each set labels a row by its nearest training row in angle, and the sets vote."""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core.arrays import (
    as_float,
    chunk_elements,
    einsum,
    into_chunks,
    keep_rows,
    map_chunks,
    safe_sqrt,
)
from ucml_jax._core.method import refuse_composed
from ucml_jax._core.multiset import AnySets, Sets, cleaned

# Padding sits here in every coordinate, further from a unit vector than any other unit vector.
_FAR = 4.0
# Training rows compared per pass over a chunk of queries; more only lengthens compilation.
_ROWS_PER_PASS = 16


class Model(NamedTuple):
    """A fitted UCML classifier. It holds the projected training rows.

    Attributes:
        projections: W_j [v, dim, k]; k is 3 except in the ablations without the constraint.
        constant: The coordinate [v] appended to each set's projected rows, or `None`.
        majority: Each block's rows as unit vectors [m, k, v], or k + 1 with the constant.
        minority: The minority's rows as unit vectors in each set, of the same shape.
        set_mask: Which sets are real [v].
    """

    projections: jax.Array
    constant: jax.Array | None
    majority: jax.Array
    minority: jax.Array
    set_mask: jax.Array


class MulticlassModel(NamedTuple):
    """`Model`, for `MulticlassSets`.

    Attributes:
        projections: W_j [v, dim, k]; k is c + 1 except in the ablations without the constraint.
        constant: As in `Model`.
        rows: Each class's rows as unit vectors [c, m, k, v], or k + 1 with the constant.
        set_mask: Which sets are real [v].
    """

    projections: jax.Array
    constant: jax.Array | None
    rows: jax.Array
    set_mask: jax.Array


AnyModel = Model | MulticlassModel


@jax.jit
def build_model(
    sets: AnySets, projections: ArrayLike, constant_coordinate: ArrayLike | None = None
) -> AnyModel:
    """Makes a voting classifier from any projections.

    Args:
        sets: The balanced sets.
        projections: W_j [v, dim, k], such as the reshaped vectors of `solve_dense`.
        constant_coordinate: As in `Params`.

    Returns:
        The model, for `vote_share` or `soft_score`.
    """
    return model_of(cleaned(sets), as_float(projections), constant_coordinate)


def model_of(sets: Sets, projections: jax.Array, constant_coordinate: ArrayLike | None) -> AnyModel:
    """`build_model`, from cleaned sets."""
    (v, _, dim), m = sets.blocks.shape, len(sets.row_mask)
    chex.assert_shape(projections, (v, dim, None))
    features = einsum("vnd,vdk->kvn", sets.rows(), projections)
    constant = None
    if constant_coordinate is not None:
        size = safe_sqrt((features**2).sum((0, 2)) / sets.size())
        constant = jnp.asarray(constant_coordinate, size.dtype) * size
    units = jnp.stack([unit.T for unit in _unit_vectors(list(features), constant)[0]], axis=1)
    units = keep_rows(sets.real_rows(), units, _FAR)
    if sets.is_multiclass:
        by_class = units.reshape(sets.num_classes, m, *units.shape[1:])
        return MulticlassModel(projections, constant, by_class, sets.set_mask)
    return Model(projections, constant, units[:m], units[m:], sets.set_mask)


@jax.jit
def project(model: AnyModel, x: ArrayLike) -> jax.Array:
    """Computes each set's features W_jᵀx.

    Args:
        model: From `fit` or `build_model`.
        x: Rows [n, dim], standardised like the training rows.

    Returns:
        Features [n, v, k]; zero in a masked set.
    """
    return einsum("nd,vdk->nvk", _queries(model, x), model.projections)


@jax.jit
def vote_share(model: AnyModel, x: ArrayLike) -> jax.Array:
    """The paper's vote: each set labels a row by its nearest training row in angle.

    A tie inside a set goes to the majority, or among several classes to the lowest label.

    Args:
        model: From `fit` or `build_model`.
        x: Rows [n, dim], standardised like the training rows.

    Returns:
        The share [n] of sets whose nearest row is a minority row. The paper's label is share ≥ 1/2.
        For a `MulticlassModel`, each class's share [n, c].
    """

    def of_minority(d0: jax.Array, d1: jax.Array) -> jax.Array:
        return jnp.where(d1 < d0, 1, jnp.zeros_like(d0))

    def of_each_class(squares: jax.Array) -> jax.Array:
        return jax.nn.one_hot(squares.argmin(0), len(squares), dtype=squares.dtype, axis=0)

    return _mean_over_sets(model, x, of_minority, of_each_class)


@jax.jit
def soft_score(model: AnyModel, x: ArrayLike) -> jax.Array:
    """The mean over sets of d₀ / (d₀ + d₁). It is not in the paper.

    d₀ and d₁ are the distances between unit vectors to the nearest majority and minority row; a
    set gives 1/2 where both are zero. It ranks better than the vote, and is differentiable.
    Among several classes, class i gets (1/d_i) / Σ_l (1/d_l), which is the same for two.

    Args:
        model: From `fit` or `build_model`.
        x: Rows [n, dim], standardised like the training rows.

    Returns:
        Scores [n] from 0 to 1, higher for the minority. For a `MulticlassModel`, scores [n, c] that
        sum to 1 in each row.
    """

    def of_minority(squared0: jax.Array, squared1: jax.Array) -> jax.Array:
        d0, d1 = safe_sqrt(squared0), safe_sqrt(squared1)
        return jnp.where(d0 + d1 > 0, d0 / jnp.where(d0 + d1 > 0, d0 + d1, 1), 0.5)

    def of_each_class(squares: jax.Array) -> jax.Array:
        d = safe_sqrt(squares)
        closeness = jnp.where(d > 0, d.min(0, keepdims=True) / jnp.where(d > 0, d, 1), 1)
        return closeness / closeness.sum(0, keepdims=True)

    return _mean_over_sets(model, x, of_minority, of_each_class)


def _queries(model: AnyModel, x: ArrayLike) -> jax.Array:
    refuse_composed(model)
    rows = jnp.asarray(x, model.projections.dtype)
    chex.assert_shape(rows, (None, model.projections.shape[1]))
    return rows


def _mean_over_sets(
    model: AnyModel,
    x: ArrayLike,
    of_minority: Callable[[jax.Array, jax.Array], jax.Array],
    of_each_class: Callable[[jax.Array], jax.Array],
) -> jax.Array:
    """Averages a function of the squared distances [v, n] to each class's nearest row."""
    rows = _queries(model, x)
    v, _, k = model.projections.shape
    weights = model.set_mask.astype(rows.dtype)
    # A duplicate of a training row lands this close to it, not on it, through rounding.
    same = (8 * jnp.finfo(rows.dtype).eps) ** 2

    directions = jnp.moveaxis(model.projections, 2, 0).reshape(k * v, -1)

    def total(chunk: jax.Array) -> jax.Array:
        features = list(einsum("ad,dn->an", directions, chunk.T).reshape(k, v, -1))
        units, has_angle = _unit_vectors(features, model.constant)

        def nearest(known: jax.Array) -> jax.Array:
            square = _nearest(units, known)
            return jnp.where(has_angle & (square > same), square, 0)

        if isinstance(model, MulticlassModel):
            return einsum("v,cvn->nc", weights, of_each_class(jax.lax.map(nearest, model.rows)))
        shares = of_minority(nearest(model.majority), nearest(model.minority))
        return einsum("v,vn->n", weights, shares)

    sums, count = map_chunks(total, rows, chunk_elements() // v), jnp.maximum(weights.sum(), 1)
    # The compiler may multiply by a rounded 1/count, which would move a tie off the threshold.
    share = jnp.where(2 * sums == count, 0.5, jnp.where(sums == count, 1, sums / count))
    return keep_rows(jnp.isfinite(rows).all(1), share, jnp.nan)


def _unit_vectors(
    features: list[jax.Array], constant: jax.Array | None
) -> tuple[list[jax.Array], jax.Array]:
    """Normalises k features [v, n], and marks those that are not zero and so have an angle."""
    coordinates = list(features)
    if constant is not None:
        coordinates.append(jnp.broadcast_to(constant[:, None], features[0].shape))
    square = sum(coordinate**2 for coordinate in coordinates)
    has_angle = jnp.asarray(square > jnp.finfo(features[0].dtype).tiny ** 0.6)
    inverse = jax.lax.rsqrt(jnp.where(has_angle, square, 1))
    return [coordinate * inverse for coordinate in coordinates], has_angle


def _nearest(units: list[jax.Array], known: jax.Array) -> jax.Array:
    """The least squared distance [v, n] from each query to its set's known rows [m, k, v].

    Cosines crowd near 1, where float32 cannot order them, so differences are compared instead.
    Each pass is one vectorised loop over the queries; no distance matrix is ever stored.
    """

    def update(best: jax.Array, rows: jax.Array) -> tuple[jax.Array, None]:
        for row in jnp.unstack(rows[..., None]):
            best = _closer(best, units, row)
        return best, None

    passes = into_chunks(known, min(_ROWS_PER_PASS, 4 * _ROWS_PER_PASS // len(units)))
    start = jnp.full_like(units[0], _FAR**2)
    return (update(start, known) if len(passes) == 1 else jax.lax.scan(update, start, passes))[0]


@jax.jit  # Traced once, not once per row.
def _closer(best: jax.Array, units: list[jax.Array], row: jax.Array) -> jax.Array:
    square = sum((unit - known) ** 2 for unit, known in zip(units, row, strict=True))
    return jnp.where(square < best, square, best)  # Faster than the NaN-aware minimum.
