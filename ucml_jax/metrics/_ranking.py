"""Metrics of the order in which scores put the rows.

These are traced and take masks. `_core.curve` has the two areas for the host, where they take
weights and need no compiling.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core.arrays import check_per_row, check_values, class_masks


class _Curve(NamedTuple):
    """The rows by falling score, each with the counts before and after its run of tied rows."""

    positive: jax.Array
    fp_before: jax.Array
    tp: jax.Array
    fp: jax.Array
    is_defined: jax.Array

    def mean_over_positives(self, per_row: jax.Array) -> jax.Array:
        return self.if_defined(jnp.where(self.positive, per_row, 0).sum() / self.tp[-1])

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
    least = _rate("recall", recall, curve) * curve.tp[-1]
    precision = curve.tp / jnp.maximum(curve.tp + curve.fp, 1)
    reaches = curve.tp >= least * (1 - _rounding(curve))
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
    most = _rate("fpr", fpr, curve) * curve.fp[-1]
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
    start = curve.fp_before / curve.fp[-1]
    end = curve.fp / curve.fp[-1]
    rising = jnp.clip(limit - start, 0, end - start)
    ramp = rising**2 / (2 * jnp.where(end > start, end - start, 1))
    area = curve.mean_over_positives(ramp + jnp.maximum(limit - end, 0))
    by_chance = limit**2 / 2
    return (1 + (area - by_chance) / (limit - by_chance)) / 2


def areas(y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None) -> dict[str, jax.Array]:
    """ROC AUC and average precision, from one sort."""
    curve = _curve(y, scores, mask)
    outscored_by = (curve.fp_before + curve.fp) / (2 * curve.fp[-1])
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
    ranked, positive, negative = jax.lax.sort((-values, positive, negative), is_stable=False)
    tp = jnp.cumsum(positive).astype(values.dtype)
    fp = jnp.cumsum(negative).astype(values.dtype)
    ends_run = jnp.append(ranked[1:] != ranked[:-1], True)

    def after_run(total: jax.Array) -> jax.Array:
        return jax.lax.cummin(jnp.where(ends_run, total, jnp.inf), reverse=True)

    fp_before = jax.lax.cummax(jnp.append(0, jnp.where(ends_run, fp, 0)[:-1]))
    return _Curve(positive, fp_before, after_run(tp), after_run(fp), is_defined)


def _rate(name: str, value: ArrayLike, curve: _Curve) -> jax.Array:
    """A checked rate. A traced one outside its range becomes NaN, and so does the metric."""
    message = f"{name} must be above 0 and at most 1, such as 0.05 for 5%."
    is_valid = check_values(lambda rate: (rate > 0) & (rate <= 1), message, value)
    return jnp.where(is_valid, jnp.asarray(value, curve.tp.dtype), jnp.nan)


def _rounding(curve: _Curve) -> float:
    """A relative slack, so that 7 rows of 100 count as 0.07 however the product rounds."""
    return 2 * float(jnp.finfo(curve.tp.dtype).eps)
