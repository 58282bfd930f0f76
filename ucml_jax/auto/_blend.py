"""How much each member counts, from out-of-fold scores."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax import metrics
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import as_float, class_masks, keep_rows, pad_to, safe_sqrt
from ucml_jax._core.training_set import bucket_size

BLENDS = ("weighted", "mean", "best")
"""Weights that follow the evidence, equal weights, or the single best member."""

_SHARPNESS = 1.5
# A member with a smaller share is left out, and then costs nothing to score.
_LEAST_SHARE = 0.01
_NEWTON_STEPS = 12
_LEAST_PADDED_ROWS = 6_144


class Blend(NamedTuple):
    """The blend's score is Σ weights·scores. Each field has one value per member.

    Attributes:
        weights: `share` over the deviation of the member's scores.
        share: How much the member counts; these sum to 1.
        roc_auc: The member's own, out of fold.
        average_precision: Likewise.
    """

    weights: jax.Array
    share: jax.Array
    roc_auc: jax.Array
    average_precision: jax.Array


@functools.partial(jax.jit, static_argnames="blend")
def choose_blend(
    scores: ArrayLike, y: ArrayLike, mask: ArrayLike | None = None, *, blend: str = "weighted"
) -> Blend:
    """Weighs members by their out-of-fold scores.

    With L a member's summed log loss after Platt scaling and n₊ the minority's size, its share is
    proportional to exp(-1.5·L / √n₊). Chance differences in L grow like √n₊ and real ones like n₊,
    so a few positives give nearly the plain mean and many give nearly the best member. A member
    whose score is constant gets no share.

    >>> y = jnp.arange(200) < 40
    >>> noise = jax.random.normal(jax.random.key(0), (200, 2))
    >>> print(choose_blend(noise + jnp.outer(y, jnp.array([0.0, 3.0])), y).share)
    [0. 1.]

    Args:
        scores: Each member's scores [n, member].
        y: Labels [n]: 1 for the minority, else 0.
        mask: The rows that count; all by default.
        blend: One of `BLENDS`.

    Returns:
        Each member's weight, share and own figures.
    """
    check_name("blend", blend, BLENDS)
    minority, majority = class_masks(y, mask)
    used = minority | majority
    values = keep_rows(used, as_float(scores))
    count, positives = (side.sum().clip(1).astype(values.dtype) for side in (used, minority))
    centred = keep_rows(used, values - values.sum(0, keepdims=True) / count)
    spread = safe_sqrt((centred**2).sum(0) / count)
    varies = spread > 1e-6 * abs(values).max(0)
    factor = jnp.where(varies, 1 / jnp.where(varies, spread, 1), 0)

    def judge(column: jax.Array) -> tuple[jax.Array, ...]:
        ranking = metrics.roc_auc, metrics.average_precision
        figures = (jnp.nan_to_num(metric(minority, column, used)) for metric in ranking)
        return _platt_loss(column, minority, majority), *figures

    loss, *figures = jax.lax.map(judge, (centred * factor[None]).T)
    merit = -(blend != "mean") * _SHARPNESS * loss / jnp.sqrt(positives)
    merit = jnp.where(varies | ~varies.any(), merit, -jnp.inf)
    if blend == "best":
        share = jax.nn.one_hot(jnp.argmax(merit), len(loss), dtype=loss.dtype)
    else:
        share = jax.nn.softmax(merit)
        share = jnp.where((share >= _LEAST_SHARE) | (share == share.max()), share, 0)
        share /= share.sum()
    return Blend(share * factor, share, *(figure.astype(loss.dtype) for figure in figures))


def fit_blend(scores: Any, y: Any, blend: str = "weighted") -> Blend:
    """Runs `choose_blend` from the host, padded so that tables of most sizes share one program.

    Args:
        scores: Each member's out-of-fold scores [n, member]. A row with a NaN is left out.
        y: Labels [n]: 1 for the minority, else 0.
        blend: One of `BLENDS`.

    Returns:
        The blend, as NumPy arrays.
    """
    scores, y = np.asarray(scores), np.asarray(y)
    if scores.ndim != 2 or y.shape != scores.shape[:1]:
        raise InputError(f"Give scores [n, member] and y [n], not {scores.shape} and {y.shape}.")
    rows = max(_LEAST_PADDED_ROWS, bucket_size(len(y)))
    padded = (pad_to(each, [rows]) for each in (scores, y, ~np.isnan(scores).any(1)))
    return jax.tree.map(np.array, choose_blend(*padded, blend=blend))


def _platt_loss(score: jax.Array, minority: jax.Array, majority: jax.Array) -> jax.Array:
    """The least summed log loss of a rising logistic curve, against Platt's smoothed targets.

    This runs on traced, masked rows, which the host's `estimators.platt_scaling` cannot.
    """
    positives, negatives = (side.sum().clip(1).astype(score.dtype) for side in (minority, majority))
    target = jnp.where(minority, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    used = (minority | majority).astype(score.dtype)

    def loss(line: jax.Array) -> jax.Array:
        z = line[0] * score + line[1]
        return (used * (jax.nn.softplus(z) - target * z)).sum()

    def step(_: jax.Array, line: jax.Array) -> jax.Array:
        p = jax.nn.sigmoid(line[0] * score + line[1])
        error, curvature = used * (p - target), used * p * (1 - p)
        total = curvature.sum() + 1e-6
        middle = (curvature * score).sum() / total
        slope = (error * (score - middle)).sum() / (
            (curvature * (score - middle) ** 2).sum() + 1e-6
        )
        slope = jnp.minimum(slope, line[0])  # The curve may not fall.
        move = jnp.stack([slope, error.sum() / total - slope * middle])
        # A full step overshoots wildly when the positives lie many deviations out.
        lengths = jnp.array([1, 1 / 4, 1 / 32, 1 / 1024, 0], score.dtype)
        trials = line[None] - lengths[:, None] * move[None]
        return trials[jnp.nanargmin(jax.vmap(loss)(trials))]

    start = jnp.stack([jnp.zeros_like(score[0]), jnp.log(positives / negatives)])
    return loss(jax.lax.fori_loop(0, _NEWTON_STEPS, step, start))
