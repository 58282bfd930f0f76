"""Fuzzy memberships: how much each training row counts in the loss.

A masked row gets 0 and affects no other row. A study may add columns of zeros before the entropy
and the balanced membership, so those must not count columns.
"""

import functools
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import (
    as_float,
    as_mask,
    as_vectors,
    check_values,
    class_masks,
    keep_rows,
    safe_sqrt,
)
from ucml_jax._core.neighbours import nearest_neighbours


def entropy_membership(
    x: ArrayLike,
    y: ArrayLike,
    k: ArrayLike = 10,
    mask: ArrayLike | None = None,
    *,
    max_k: int | None = None,
    max_candidates: int | None = None,
    majority_weight: ArrayLike = 1.0,
) -> jax.Array:
    """EMatMHKS's membership: 1 - H, times the class ratio n₊/n₋ for a majority row.

    H = -p ln p - (1 - p) ln(1 - p), where p is the minority's share of the k nearest other rows.

    Args:
        x: Rows [n, dim] or patterns [n, p, q].
        y: Labels [n]: 1 for the minority, else 0.
        k: The number of neighbours; all other rows if there are fewer.
        mask: Which rows are real.
        max_k: The static size of the search, needed when `k` is traced. Under a `vmap` over `k`,
            one search then serves every value. A traced `k` above it gives NaN, which fails a fit.
        max_candidates: Bounds the search, as in `nearest_neighbours`. It is exact by default.
        majority_weight: How many times a majority neighbour counts in p, for rows among which the
            majority has been thinned.

    Returns:
        Memberships [n].

    >>> x, y = jnp.array([[0.0], [1], [2], [10], [11]]), jnp.array([0, 0, 0, 1, 1])
    >>> [round(float(s), 3) for s in entropy_membership(x, y, k=2)]
    [0.667, 0.667, 0.667, 0.307, 0.307]
    """
    entropy = _entropy(x, y, k, mask, majority_weight, _search_size(k, max_k), max_candidates)
    return (1 - entropy) * balanced_membership(y, mask, dtype=entropy.dtype)


def binned_entropy_membership(
    x: ArrayLike,
    y: ArrayLike,
    k: ArrayLike = 10,
    mask: ArrayLike | None = None,
    *,
    max_k: int | None = None,
    max_candidates: int | None = None,
    majority_weight: ArrayLike = 1.0,
    beta: ArrayLike = 0.05,
    bins: int = 10,
) -> jax.Array:
    """EFSVM's membership (Fan et al. 2017): 1 for the minority, and 1 - β(l - 1) for the majority.

    l is the row's bin among `bins` of equal width over the majority's entropies, and is 1 for all
    when those are equal.

    Args:
        x: Rows [n, dim] or patterns [n, p, q].
        y: Labels [n]: 1 for the minority, else 0.
        k: The number of neighbours.
        mask: Which rows are real [n]; all by default.
        max_k: As in `entropy_membership`.
        max_candidates: As in `entropy_membership`.
        majority_weight: As in `entropy_membership`.
        beta: β.
        bins: The number of bins.

    Returns:
        Memberships [n].
    """
    entropy = _entropy(x, y, k, mask, majority_weight, _search_size(k, max_k), max_candidates)
    minority, majority = class_masks(y, mask)
    low, high = jnp.where(majority, entropy, 1).min(), jnp.where(majority, entropy, 0).max()
    place = (entropy - low) / jnp.where(high > low, high - low, 1)
    penalty = jnp.asarray(beta, entropy.dtype) * jnp.minimum(jnp.floor(place * bins), bins - 1)
    return jnp.where(majority, 1 - penalty, minority.astype(entropy.dtype))


def balanced_membership(
    y: ArrayLike, mask: ArrayLike | None = None, *, dtype: jax.typing.DTypeLike = float
) -> jax.Array:
    """The membership under which both classes weigh the same.

    Args:
        y: Labels [n]: 1 for the minority, else 0.
        mask: Which rows are real [n]; all by default.
        dtype: The float type of the result.

    Returns:
        1 for the minority and n₊/n₋ for the majority [n].
    """
    minority, majority = (side.astype(dtype) for side in class_masks(y, mask))
    return minority + majority * minority.sum() / jnp.maximum(majority.sum(), 1)


def uniform_membership(
    y: ArrayLike, mask: ArrayLike | None = None, *, dtype: jax.typing.DTypeLike = float
) -> jax.Array:
    """MatMHKS's membership, under which all rows weigh the same.

    Args:
        y: Labels [n]: 1 for the minority, else 0.
        mask: Which rows are real [n]; all by default.
        dtype: The float type of the result.

    Returns:
        1 for every real row [n].
    """
    return as_mask(mask, jnp.shape(y)[0]).astype(dtype)


def fsvm_membership(
    x: ArrayLike, y: ArrayLike, mask: ArrayLike | None = None, *, delta: ArrayLike = 1e-6
) -> jax.Array:
    """Lin and Wang's 2002 membership: 1 - d / (the class's largest d + δ).

    d is the distance to the centre of the row's own class.

    Args:
        x: Rows [n, dim] or patterns [n, p, q].
        y: Labels [n]: 1 for the minority, else 0.
        mask: Which rows are real [n]; all by default.
        delta: δ, which keeps the furthest row's membership above 0.

    Returns:
        Memberships [n].
    """
    return _linear_decay(_centre_distances(x, y, mask, "own_centre"), y, mask, delta)


def fsvm_cil_membership(
    x: ArrayLike,
    y: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    distance: str = "own_centre",
    decay: str = "linear",
    beta: ArrayLike = 0.5,
    delta: ArrayLike = 1e-6,
    scores: ArrayLike | None = None,
) -> jax.Array:
    """Batuwita and Palade's 2010 membership: f(d), times n₊/n₋ for a majority row.

    Args:
        x: Rows [n, dim] or patterns [n, p, q].
        y: Labels [n]: 1 for the minority, else 0.
        mask: Which rows are real.
        distance: d is the distance to the `"own_centre"` of the row's class, to the
            `"overall_centre"`, or to a first classifier's `"hyperplane"`.
        decay: `"linear"` is f = 1 - d / (the class's largest d + δ), and `"exponential"` is
            f = 2 / (1 + exp(βd)).
        beta: β.
        delta: δ.
        scores: For `"hyperplane"`, the first classifier's decision values [n]; d is their size.

    Returns:
        Memberships [n].
    """
    check_name("distance", distance, DISTANCES)
    check_name("decay", decay, DECAYS)
    if distance != "hyperplane":
        d = _centre_distances(x, y, mask, distance)
    elif scores is None:
        raise InputError("The hyperplane distance needs a first classifier's scores.")
    else:
        d = keep_rows(as_mask(mask, jnp.shape(y)[0]), abs(jnp.asarray(scores, as_float(x).dtype)))
    if decay == "linear":
        closeness = _linear_decay(d, y, mask, delta)
    else:
        closeness = 2 * jax.nn.sigmoid(-jnp.asarray(beta, d.dtype) * d)
    return closeness * balanced_membership(y, mask, dtype=d.dtype)


DISTANCES = ("own_centre", "overall_centre", "hyperplane")
DECAYS = ("linear", "exponential")


def _search_size(k: Any, max_k: int | None) -> int:
    if max_k is None and isinstance(k, jax.core.Tracer):
        raise InputError("With a traced k, pass the static size max_k too.")
    _check_k(k, k if max_k is None else max_k)
    return max_k or int(k)


def _check_k(k: ArrayLike, max_k: ArrayLike) -> Any:
    message = "k must be an integer from 1 up, and at most max_k."
    return check_values(lambda k: (k >= 1) & (k <= max_k) & (k % 1 == 0), message, k)


@functools.partial(jax.jit, static_argnums=(5, 6))
def _entropy(
    x: jax.Array,
    y: jax.Array,
    k: jax.Array,
    mask: jax.Array | None,
    majority_weight: jax.Array,
    max_k: int,
    max_candidates: int | None,
) -> jax.Array:
    x, y = jnp.asarray(x), jnp.asarray(y)
    chex.assert_equal_shape_prefix([x, y], 1)
    nearest = nearest_neighbours(x, max_k, mask, max_candidates=max_candidates)
    counted = (nearest >= 0) & (jnp.arange(max_k, dtype=jnp.int32) < k.astype(jnp.int32))[None, :]
    dtype, is_minority = as_float(x).dtype, class_masks(y, mask)[0][nearest]
    positive = (counted & is_minority).sum(1).astype(dtype)
    negative = (counted & ~is_minority).sum(1).astype(dtype) * jnp.asarray(majority_weight, dtype)
    # Taking the smaller side gives p and 1 - p the very same entropy, and a pure one exactly 0.
    share = jnp.minimum(positive, negative) / jnp.maximum(positive + negative, 1)
    return jnp.where(_check_k(k, max_k), entr(share) + entr(1 - share), jnp.nan)


def _centre_distances(x: ArrayLike, y: ArrayLike, mask: ArrayLike | None, to: str) -> jax.Array:
    rows = as_vectors(as_float(x))
    minority, majority = class_masks(y, mask)
    distances = jnp.zeros(len(rows), rows.dtype)
    for group in (minority, majority) if to == "own_centre" else (minority | majority,):
        centre = keep_rows(group, rows).sum(0) / jnp.maximum(group.sum(), 1).astype(rows.dtype)
        distances += safe_sqrt((keep_rows(group, rows - centre[None]) ** 2).sum(1))
    return distances


def _linear_decay(
    d: jax.Array, y: ArrayLike, mask: ArrayLike | None, delta: ArrayLike
) -> jax.Array:
    minority, majority = class_masks(y, mask)
    radius = jnp.where(minority, keep_rows(minority, d).max(), keep_rows(majority, d).max())
    margin = jnp.asarray(delta, d.dtype)
    return keep_rows(minority | majority, jnp.maximum(radius - d + margin, 0) / (radius + margin))
