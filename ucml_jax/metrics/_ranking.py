"""Metrics of the order in which scores put the rows.

These are traced and take masks. `_core.curve` has the two areas for the host, where they take
weights and need no compiling.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core.arrays import check_per_row, check_values, class_masks, on_cpu

# Up to this many rows, a CPU compares each rare positive with them all sooner than it sorts them.
_MAX_COMPARED_ROWS = 4096
_POSITIVES_AT_ONCE = 16


class _Curve(NamedTuple):
    """For each positive, counts of the rows that score higher, or at least as high."""

    positive: jax.Array
    fp_before: jax.Array
    tp: jax.Array
    fp: jax.Array
    positives: jax.Array
    negatives: jax.Array
    is_defined: jax.Array

    def mean_over_positives(self, per_row: jax.Array) -> jax.Array:
        return self.if_defined(jnp.where(self.positive, per_row, 0).sum() / self.positives)

    def if_defined(self, value: jax.Array) -> jax.Array:
        return jnp.where(self.is_defined, value, jnp.nan)


def roc_auc(y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
    """The area under the ROC curve.

    Args:
        y: Labels [n].
        scores: Scores [n], higher for the positive class.
        mask: Which rows are real [n]; all by default.

    Returns:
        The chance that a positive outscores a negative, with a tie counting one half.
    """
    return areas(y, scores, mask)["roc_auc"]


def average_precision(y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
    """The area under the precision-recall curve, without interpolation.

    Args:
        y: Labels [n].
        scores: Scores [n], higher for the positive class.
        mask: Which rows are real [n]; all by default.

    Returns:
        The mean, over positives, of the precision among the rows that score at least as high.
    """
    return areas(y, scores, mask)["average_precision"]


def precision_at_recall(
    y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None = None, *, recall: ArrayLike = 0.8
) -> jax.Array:
    """The best precision of any threshold that finds a given share of these rows' positives.

    Args:
        y: Labels [n].
        scores: Scores [n], higher for the positive class.
        mask: Which rows are real [n]; all by default.
        recall: The least recall, above 0 and at most 1.

    Returns:
        The highest point of the precision-recall curve at or beyond that recall.
    """
    curve = _curve(y, scores, mask)
    least = _rate("recall", recall, curve) * curve.positives
    precision = curve.tp / jnp.maximum(curve.tp + curve.fp, 1)
    reaches = curve.positive & (curve.tp >= least * (1 - _rounding(curve)))
    return curve.if_defined(jnp.where(reaches, precision, 0).max() + 0 * least)


def recall_at_fpr(
    y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None = None, *, fpr: ArrayLike = 0.01
) -> jax.Array:
    """The best recall of any threshold that flags at most a given share of these rows' negatives.

    Args:
        y: Labels [n].
        scores: Scores [n], higher for the positive class.
        mask: Which rows are real [n]; all by default.
        fpr: The highest false-positive rate, above 0 and at most 1.

    Returns:
        The highest point of the ROC curve up to that rate, without interpolation.
    """
    curve = _curve(y, scores, mask)
    most = _rate("fpr", fpr, curve) * curve.negatives
    is_found = curve.fp <= most * (1 + _rounding(curve))
    return curve.mean_over_positives(is_found.astype(most.dtype)) + 0 * most


def partial_auc(
    y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None = None, *, max_fpr: ArrayLike = 0.1
) -> jax.Array:
    """The area under the ROC curve up to a false-positive rate, as scikit-learn scales it.

    Args:
        y: Labels [n].
        scores: Scores [n], higher for the positive class.
        mask: Which rows are real [n]; all by default.
        max_fpr: Where the area ends, above 0 and at most 1.

    Returns:
        The area with McClish's correction, so that guessing gives 1/2 and a perfect order 1.
    """
    curve = _curve(y, scores, mask)
    limit = _rate("max_fpr", max_fpr, curve)
    # A positive's share of the recall rises linearly while the negatives that tie with it pass.
    start = curve.fp_before / curve.negatives
    end = curve.fp / curve.negatives
    rising = jnp.clip(limit - start, 0, end - start)
    ramp = rising**2 / (2 * jnp.where(end > start, end - start, 1))
    area = curve.mean_over_positives(ramp + jnp.maximum(limit - end, 0))
    by_chance = limit**2 / 2
    return (1 + (area - by_chance) / (limit - by_chance)) / 2


def areas(y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None) -> dict[str, jax.Array]:
    """ROC AUC and average precision, from one curve."""
    curve = _curve(y, scores, mask)
    outscored_by = (curve.fp_before + curve.fp) / (2 * curve.negatives)
    return {
        "roc_auc": curve.mean_over_positives(1 - outscored_by),
        "average_precision": curve.mean_over_positives(curve.tp / (curve.tp + curve.fp)),
    }


def _curve(y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None) -> _Curve:
    positive, negative = class_masks(y, mask)
    check_per_row("scores", scores, len(positive))
    values = jnp.asarray(scores, jnp.result_type(float))
    has_nan = (jnp.isnan(values) & (positive | negative)).any()
    is_defined = positive.any() & negative.any() & ~has_nan
    count = _by_comparing if on_cpu() and len(values) <= _MAX_COMPARED_ROWS else _by_sorting
    is_counted, *counts = count(jax.lax.stop_gradient(values), positive, negative)
    counts += [positive.sum(), negative.sum()]
    fp_before, tp, fp, positives, negatives = (each.astype(values.dtype) for each in counts)
    return _Curve(is_counted, fp_before, tp, fp, positives, negatives, is_defined)


def _by_sorting(values: jax.Array, positive: jax.Array, negative: jax.Array) -> list[jax.Array]:
    ranked, positive, negative = jax.lax.sort((-values, positive, negative), is_stable=False)
    tp = jnp.cumsum(positive)
    fp = jnp.cumsum(negative)
    ends_run = jnp.append(ranked[1:] != ranked[:-1], True)

    def after_run(total: jax.Array) -> jax.Array:
        return jax.lax.cummin(jnp.where(ends_run, total, len(total)), reverse=True)

    fp_before = jax.lax.cummax(jnp.append(0, jnp.where(ends_run, fp, 0)[:-1]))
    return [positive, fp_before, after_run(tp), after_run(fp)]


@jax.jit  # Or the loop would compile anew on every eager call.
def _by_comparing(values: jax.Array, positive: jax.Array, negative: jax.Array) -> list[jax.Array]:
    width = _POSITIVES_AT_ONCE
    room = len(values) + width
    places = jnp.where(positive, jnp.cumsum(positive, dtype=jnp.int32) - 1, room)
    gathered = jnp.zeros(room, values.dtype).at[places].set(values, mode="drop")
    # No comparison with NaN holds.
    of_positives, of_negatives = (jnp.where(side, values, jnp.nan) for side in (positive, negative))

    def compare(chunk: jax.Array, table: jax.Array) -> jax.Array:
        own = jax.lax.dynamic_slice_in_dim(gathered, chunk * width, width)[:, None]
        passes = of_negatives[None] > own, of_positives[None] >= own, of_negatives[None] >= own
        counts = jnp.stack([each.sum(1, dtype=jnp.int32) for each in passes])
        return jax.lax.dynamic_update_slice_in_dim(table, counts, chunk * width, axis=1)

    positives = positive.sum(dtype=jnp.int32)
    table = jnp.zeros_like(gathered, jnp.int32, (3, room))
    table = jax.lax.fori_loop(jnp.int32(0), -(-positives // width), compare, table)
    return [jnp.arange(room, dtype=jnp.int32) < positives, *table]


def _rate(name: str, value: ArrayLike, curve: _Curve) -> jax.Array:
    """A checked rate. A traced one outside its range becomes NaN, and so does the metric."""
    message = f"{name} must be above 0 and at most 1, such as 0.05 for 5%."
    is_valid = check_values(lambda rate: (rate > 0) & (rate <= 1), message, value)
    return jnp.where(is_valid, jnp.asarray(value, curve.tp.dtype), jnp.nan)


def _rounding(curve: _Curve) -> float:
    """A relative slack, so that 7 rows of 100 count as 0.07 however the product rounds."""
    return 2 * float(jnp.finfo(curve.tp.dtype).eps)
