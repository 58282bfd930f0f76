"""The usual metrics of one classifier, all at once."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import as_mask, einsum
from ucml_jax.metrics._counts import counts, from_counts
from ucml_jax.metrics._labels import class_members
from ucml_jax.metrics._ranking import areas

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
    return from_counts(counts(y, predicted, mask)) | areas(y, scores, mask)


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
    values = jnp.asarray(scores, jnp.result_type(float))
    values = jnp.stack([-values, values], axis=1) if values.ndim == 1 else values
    if values.ndim != 2 or np.shape(y) != values.shape[:1]:
        raise InputError(f"scores {values.shape} must have a row for each label {np.shape(y)}.")
    count = values.shape[1]
    used = as_mask(mask, len(values))
    members, valid = class_members("y", y, count, used)
    called, are_labels = class_members(
        "predicted", values.argmax(1) if predicted is None else predicted, count, used
    )
    valid &= are_labels & ~(jnp.isnan(values).any(1) & used).any()
    confusion = einsum("in,jn->ij", members.astype(values.dtype), called.astype(values.dtype))
    rates = confusion / confusion.sum(1, keepdims=True)
    recalls = jnp.diagonal(rates)

    def macro_f1(table: jax.Array) -> jax.Array:
        f1 = 2 * jnp.diagonal(table) / (table.sum(0) + table.sum(1))
        return jnp.where(jnp.isnan(recalls), jnp.nan, f1).mean()

    against_rest = jax.vmap(areas, (0, 1, None))(members, values, used)
    found = {
        "accuracy": jnp.trace(confusion) / confusion.sum(),
        "balanced_accuracy": recalls.mean(),
        "gmean": jnp.exp(jnp.log(recalls).mean()),
        "macro_f1": macro_f1(confusion),
        "macro_balanced_f1": macro_f1(rates),
        "macro_roc_auc": against_rest["roc_auc"].mean(),
        "macro_average_precision": against_rest["average_precision"].mean(),
        **{f"recall_{label}": recalls[label] for label in range(count)},
    }
    return {name: jnp.where(valid, value, jnp.nan) for name, value in found.items()}
