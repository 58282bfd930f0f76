"""The confusion matrix, and the metrics that follow from it."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import check_per_row, class_masks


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
        predicted: Predicted labels [n]. Scores and probabilities are refused, or under `jit` give
            counts of zero.
        mask: Which rows are real [n]; all by default.

    Returns:
        The confusion matrix.
    """
    positive, negative = class_masks(y, mask)
    check_per_row("predicted", predicted, len(positive))
    try:
        alarm, passed = class_masks(predicted, mask)
    except InputError:
        raise InputError(
            "predicted must hold labels: 1 for the positive class, and 0 (or -1) for the rest. "
            "Apply a threshold first, as in `probabilities >= 0.5`, or call metrics.evaluate."
        ) from None
    groups = positive & alarm, negative & alarm, positive & passed, negative & passed
    return Counts(*(group.sum() for group in groups))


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
    classes = jnp.sqrt((tp + fn) * (tn + fp))
    calls = jnp.sqrt((tp + fp) * (tn + fn))
    value = jnp.where(calls > 0, (tp * tn - fp * fn) / (classes * calls), 0)
    return jnp.where(classes > 0, value, jnp.nan)


def youden(c: Counts) -> jax.Array:
    """Youden's index, which is 0 for a classifier that guesses and 1 for a perfect one.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        TPR + TNR - 1.
    """
    return recall(c) + specificity(c) - 1


def positive_likelihood_ratio(c: Counts) -> jax.Array:
    """The factor by which an alarm multiplies the odds that a row is positive.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        TPR / FPR: infinite if every alarm is right, and NaN if there is none.
    """
    rates = balanced(c)
    return rates.tp / rates.fp


def negative_likelihood_ratio(c: Counts) -> jax.Array:
    """The factor by which a pass multiplies the odds that a row is positive. Lower is better.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        FNR / TNR: infinite if every pass is wrong, and NaN if there is none.
    """
    rates = balanced(c)
    return rates.fn / rates.tn


def discriminant_power(c: Counts) -> jax.Array:
    """The logarithm of the diagnostic odds ratio, in units of the logistic deviation.

    Args:
        c: The confusion matrix, from `counts`.

    Returns:
        (√3/π)·ln(TP·TN / (FP·FN)), which is infinite or NaN if a count is zero. Some authors take
        the logarithm to base 10, and so report 0.434 times this.
    """
    tp, fp, fn, tn = _floats(c)
    return math.sqrt(3) / math.pi * (jnp.log(tp / fn) + jnp.log(tn / fp))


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


def _floats(c: Counts) -> Counts:
    return Counts(*(jnp.asarray(count, jnp.result_type(float)) for count in c))
