"""Classification metrics in JAX, for one problem each; `vmap` adds batch axes.

Labels are 1 for the positive class, else 0 or -1; others are refused, or give NaN under `jit`.
Scores are compared in float32 unless JAX has float64 enabled, so pass log-odds in place of
probabilities that crowd near 1. A metric that needs a class is NaN when that class is absent, never
0, 1/2 or 1. A classifier that raises no alarm has precision 0 and MCC 0. "Balanced" means at equal
prevalence, where precision is TPR / (TPR + FPR). For several classes, see `evaluate_classes`.

>>> from ucml_jax import metrics
>>> c = metrics.counts(jnp.array([1, 1, 0, 0, 0, 0]), jnp.array([1, 0, 1, 0, 0, 0]))
>>> print(metrics.precision(c), f"{metrics.precision(metrics.balanced(c)):.3f}")
0.5 0.667
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import as_mask, class_masks, einsum, holds

__all__ = [
    "MULTICLASS_NAMES",
    "NAMES",
    "Counts",
    "accuracy",
    "average_precision",
    "balanced",
    "counts",
    "evaluate",
    "evaluate_classes",
    "fbeta",
    "from_counts",
    "gmean",
    "mcc",
    "precision",
    "recall",
    "roc_auc",
    "specificity",
]

NAMES = (
    *("tp", "fp", "fn", "tn", "precision", "recall", "f1", "f2"),
    *("balanced_precision", "balanced_f1", "balanced_f2", "specificity", "accuracy"),
    *("balanced_accuracy", "gmean", "mcc", "roc_auc", "average_precision"),
)
"""The keys of `evaluate`."""

MULTICLASS_NAMES = (
    *("accuracy", "balanced_accuracy", "gmean", "macro_f1", "macro_balanced_f1"),
    *("macro_roc_auc", "macro_average_precision"),
)
"""The keys of `evaluate_classes`, beside each class's recall."""


class Counts(NamedTuple):
    """The confusion matrix: caught, false alarms, missed, and rightly passed."""

    tp: jax.Array
    fp: jax.Array
    fn: jax.Array
    tn: jax.Array


def counts(y: ArrayLike, predicted: ArrayLike, mask: ArrayLike | None = None) -> Counts:
    """Counts the true and false positives and negatives.

    Args:
        y: Labels [n].
        predicted: Predicted labels [n].
        mask: Which rows are real [n]; all by default.

    Returns:
        The confusion matrix.
    """
    positive, negative = class_masks(y, mask)
    alarm = jnp.asarray(predicted).astype(jnp.int32) > 0
    chex.assert_equal_shape([positive, alarm])
    cells = positive & alarm, negative & alarm, positive & ~alarm, negative & ~alarm
    return Counts(*(cell.sum() for cell in cells))


def balanced(c: Counts) -> Counts:
    """Rescales each class to a total of 1, which gives any metric at equal prevalence.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        TPR, FPR, FNR and TNR, in the places of the counts.
    """
    tp, fp, fn, tn = _floats(c)
    return Counts(tp / (tp + fn), fp / (fp + tn), fn / (tp + fn), tn / (fp + tn))


def precision(c: Counts) -> jax.Array:
    """The share of predicted positives that are positive.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        TP / (TP + FP).
    """
    tp, fp, fn, _ = _floats(c)
    return jnp.where(tp + fn > 0, jnp.where(tp + fp == 0, 0, tp / (tp + fp)), jnp.nan)


def recall(c: Counts) -> jax.Array:
    """The share of positives that are found, also called sensitivity or TPR.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        TP / (TP + FN).
    """
    return balanced(c).tp


def specificity(c: Counts) -> jax.Array:
    """The share of negatives that are predicted negative.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        TN / (TN + FP), which is 1 - FPR.
    """
    return balanced(c).tn


def fbeta(c: Counts, beta: float = 1.0) -> jax.Array:
    """The F-measure, in which recall counts β times as much as precision.

    Args:
        c: The confusion matrix, from `counts`.
        beta: β.

    Returns:
        (1 + β²) TP / ((1 + β²) TP + β² FN + FP).
    """
    tp, fp, fn, _ = _floats(c)
    hits = (1 + beta**2) * tp
    return jnp.where(tp + fn > 0, hits / (hits + beta**2 * fn + fp), jnp.nan)


def accuracy(c: Counts) -> jax.Array:
    """The share of rows that are labelled rightly.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        (TP + TN) / n.
    """
    tp, fp, fn, tn = _floats(c)
    return (tp + tn) / (tp + fp + fn + tn)


def gmean(c: Counts) -> jax.Array:
    """The geometric mean of recall and specificity.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        √(TPR · TNR).
    """
    return jnp.sqrt(recall(c) * specificity(c))


def mcc(c: Counts) -> jax.Array:
    """Matthews' correlation between the labels and the predictions.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        (TP·TN - FP·FN) / √((TP + FP)(TP + FN)(TN + FP)(TN + FN)).
    """
    tp, fp, fn, tn = _floats(c)
    classes, calls = jnp.sqrt((tp + fn) * (tn + fp)), jnp.sqrt((tp + fp) * (tn + fn))
    value = jnp.where(calls > 0, (tp * tn - fp * fn) / (classes * calls), 0)
    return jnp.where(classes > 0, value, jnp.nan)


def roc_auc(y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
    """The area under the ROC curve.

    Args:
        y: Labels [n].
        scores: Scores [n], higher for the positive class.
        mask: Which rows are real [n]; all by default.

    Returns:
        The chance that a positive outscores a negative, with a tie counting one half.
    """
    return _ranking(y, scores, mask)["roc_auc"]


def average_precision(y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
    """The area under the precision-recall curve, without interpolation.

    Args:
        y: Labels [n].
        scores: Scores [n], higher for the positive class.
        mask: Which rows are real [n]; all by default.

    Returns:
        The mean, over positives, of the precision among the rows that score at least as high.
    """
    return _ranking(y, scores, mask)["average_precision"]


def from_counts(c: Counts) -> dict[str, jax.Array]:
    """Computes every metric that follows from the confusion matrix.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        The metrics of `NAMES` by name, except `roc_auc` and `average_precision`.
    """
    even = balanced(c)
    return c._asdict() | {
        "precision": precision(c),
        "recall": recall(c),
        "f1": fbeta(c),
        "f2": fbeta(c, 2),
        "balanced_precision": precision(even),
        "balanced_f1": fbeta(even),
        "balanced_f2": fbeta(even, 2),
        "specificity": specificity(c),
        "accuracy": accuracy(c),
        "balanced_accuracy": accuracy(even),
        "gmean": gmean(c),
        "mcc": mcc(c),
    }


@jax.jit
def evaluate(
    y: ArrayLike, scores: ArrayLike, threshold: ArrayLike, mask: ArrayLike | None = None
) -> dict[str, jax.Array]:
    """Computes every metric of a classifier's scores.

    Args:
        y: Labels [n].
        scores: Scores [n], higher for the positive class.
        threshold: The least score that is called positive.
        mask: Which rows are real [n]; all by default.

    Returns:
        Each metric in `NAMES`, by name.
    """
    predicted = jnp.asarray(scores) >= threshold
    return from_counts(counts(y, predicted, mask)) | _ranking(y, scores, mask)


def evaluate_classes(
    y: ArrayLike,
    scores: ArrayLike,
    mask: ArrayLike | None = None,
    predicted: ArrayLike | None = None,
) -> dict[str, jax.Array]:
    """Computes every metric for several classes. All but accuracy need rows of each class.

    Balanced accuracy and the G-mean are the arithmetic and geometric means of the recalls. A macro
    metric is the unweighted mean over classes, each against the rest. `macro_balanced_f1` first
    rescales each class to a total of 1.

    Args:
        y: Labels [n], from 0 to one less than the number of classes.
        scores: Scores [n, classes], or for two classes those of class 1 [n].
        mask: Which rows are real [n]; all by default.
        predicted: Predicted labels [n]; by default, those with the highest score.

    Returns:
        Each metric in `MULTICLASS_NAMES` by name, then `recall_0`, `recall_1` and so on.
    """
    values, labels = jnp.asarray(scores, jnp.result_type(float)), jnp.asarray(y)
    values = jnp.stack([-values, values], axis=1) if values.ndim == 1 else values
    if values.ndim != 2 or labels.shape != values.shape[:1]:
        raise InputError(f"scores {values.shape} must have a row for each label {labels.shape}.")
    classes, used = jnp.arange(values.shape[1], dtype=jnp.int32), as_mask(mask, len(values))
    members = (labels.astype(values.dtype)[None] == classes.astype(values.dtype)[:, None]) & used[
        None
    ]
    message = f"y must number the classes from 0 to {len(classes) - 1}, as the scores' columns do."
    valid = holds(lambda members, used: (members.any(0) == used).all(), message, members, used)
    valid &= ~(jnp.isnan(values).any(1) & used).any()
    called = jnp.asarray(values.argmax(1) if predicted is None else predicted).astype(jnp.int32)
    confusion = einsum(
        "in,jn->ij",
        members.astype(values.dtype),
        (called[None] == classes[:, None]).astype(values.dtype),
    )
    rates = confusion / confusion.sum(1, keepdims=True)
    recalls = jnp.diagonal(rates)

    def macro_f1(table: jax.Array) -> jax.Array:
        f1 = 2 * jnp.diagonal(table) / (table.sum(0) + table.sum(1))
        return jnp.where(jnp.isnan(recalls), jnp.nan, f1).mean()

    areas = jax.vmap(_ranking, (0, 1, None))(members, values, used)
    found = {
        "accuracy": jnp.trace(confusion) / confusion.sum(),
        "balanced_accuracy": recalls.mean(),
        "gmean": jnp.exp(jnp.log(recalls).mean()),
        "macro_f1": macro_f1(confusion),
        "macro_balanced_f1": macro_f1(rates),
        "macro_roc_auc": areas["roc_auc"].mean(),
        "macro_average_precision": areas["average_precision"].mean(),
        **{f"recall_{label}": recalls[label] for label in range(len(classes))},
    }
    return {name: jnp.where(valid, value, jnp.nan) for name, value in found.items()}


def _floats(c: Counts) -> Counts:
    return Counts(*(jnp.asarray(cell, jnp.result_type(float)) for cell in c))


def _ranking(y: ArrayLike, scores: ArrayLike, mask: ArrayLike | None) -> dict[str, jax.Array]:
    positive, negative = class_masks(y, mask)
    values = jnp.asarray(scores, jnp.result_type(float))
    chex.assert_equal_shape([positive, values])
    usable = negative.any() & ~(jnp.isnan(values) & (positive | negative)).any()
    ranked, positive, negative = jax.lax.sort((-values, positive, negative), is_stable=False)
    tp, fp = jnp.cumsum(positive).astype(values.dtype), jnp.cumsum(negative).astype(values.dtype)

    # Tied rows pass a threshold together: each takes the counts before and after its whole run.
    ends_run = jnp.append(ranked[1:] != ranked[:-1], True)
    tp_after, fp_after = (
        jax.lax.cummin(jnp.where(ends_run, total, jnp.inf), reverse=True) for total in (tp, fp)
    )
    fp_before = jax.lax.cummax(jnp.append(0, jnp.where(ends_run, fp, 0)[:-1]))

    def mean_over_positives(per_row: jax.Array) -> jax.Array:
        return jnp.where(usable, jnp.where(positive, per_row, 0).sum() / tp[-1], jnp.nan)

    return {
        "roc_auc": mean_over_positives(1 - (fp_before + fp_after) / (2 * fp[-1])),
        "average_precision": mean_over_positives(tp_after / (tp_after + fp_after)),
    }
