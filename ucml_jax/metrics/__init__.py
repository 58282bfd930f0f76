"""Classification metrics in JAX, for one problem each; `vmap` adds batch axes.

Labels are 1 for the positive class, else 0 or -1; others are refused, or give NaN under `jit`.
Scores are compared in float32 unless JAX has float64 enabled, so pass log-odds in place of
probabilities that crowd near 1. A metric that needs a class is NaN when that class is absent, never
0, 1/2 or 1. A classifier that raises no alarm has precision 0 and MCC 0. "Balanced" means at equal
prevalence, where precision is TPR / (TPR + FPR). For several classes, see `evaluate_classes`.

>>> import jax.numpy as jnp
>>> from ucml_jax import metrics
>>> c = metrics.counts(jnp.array([1, 1, 0, 0, 0, 0]), jnp.array([1, 0, 1, 0, 0, 0]))
>>> print(metrics.precision(c), f"{metrics.precision(metrics.balanced(c)):.3f}")
0.5 0.667
"""

from ucml_jax.metrics._counts import (
    Counts,
    accuracy,
    balanced,
    counts,
    discriminant_power,
    fbeta,
    from_counts,
    gmean,
    mcc,
    negative_likelihood_ratio,
    positive_likelihood_ratio,
    precision,
    recall,
    specificity,
    youden,
)
from ucml_jax.metrics._declare import declare
from ucml_jax.metrics._evaluate import MULTICLASS_NAMES, NAMES, evaluate, evaluate_classes
from ucml_jax.metrics._names import FURTHER_NAMES, find, input_of, lower_is_better
from ucml_jax.metrics._probabilities import brier, calibration_error, log_loss
from ucml_jax.metrics._ranking import (
    average_precision,
    partial_auc,
    precision_at_recall,
    recall_at_fpr,
    roc_auc,
)

__all__ = [
    "FURTHER_NAMES",
    "MULTICLASS_NAMES",
    "NAMES",
    "Counts",
    "accuracy",
    "average_precision",
    "balanced",
    "brier",
    "calibration_error",
    "counts",
    "declare",
    "discriminant_power",
    "evaluate",
    "evaluate_classes",
    "fbeta",
    "find",
    "from_counts",
    "gmean",
    "input_of",
    "log_loss",
    "lower_is_better",
    "mcc",
    "negative_likelihood_ratio",
    "partial_auc",
    "positive_likelihood_ratio",
    "precision",
    "precision_at_recall",
    "recall",
    "recall_at_fpr",
    "roc_auc",
    "specificity",
    "youden",
]
