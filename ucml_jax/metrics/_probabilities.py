"""Metrics of predicted probabilities. Lower is better for each."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import as_mask, check_values, keep_rows
from ucml_jax._core.method import is_count
from ucml_jax.metrics._declare import declare
from ucml_jax.metrics._labels import class_members


@declare(lower_is_better=True, input="probabilities")
def log_loss(y: ArrayLike, probabilities: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
    """The mean cross-entropy, in nats. Lower is better.

    Args:
        y: Labels [n].
        probabilities: Of the positive class [n], or of each class [n, classes].
        mask: Which rows are real [n]; all by default.

    Returns:
        The mean of -ln p, with p the true class's probability, or the float type's epsilon if that
        is larger. So a certain mistake costs 15.9 in float32 and 36.0 in float64.
    """
    truth, table, share = _checked(y, probabilities, mask)
    of_truth = jnp.maximum((truth * table).sum(1), jnp.finfo(table.dtype).eps)
    return -(share * jnp.log(of_truth)).sum()


@declare(lower_is_better=True, input="probabilities")
def brier(y: ArrayLike, probabilities: ArrayLike, mask: ArrayLike | None = None) -> jax.Array:
    """The Brier score, which is the mean squared error of the probabilities. Lower is better.

    Args:
        y: Labels [n].
        probabilities: Of the positive class [n], or of each class [n, classes].
        mask: Which rows are real [n]; all by default.

    Returns:
        For two classes, the mean of (p - y)². For more, the squares are summed over the classes.
    """
    truth, table, share = _checked(y, probabilities, mask)
    squares = (table - truth) ** 2
    return (share * (squares[:, 1] if table.shape[1] == 2 else squares.sum(1))).sum()


@declare(lower_is_better=True, input="probabilities")
def calibration_error(
    y: ArrayLike,
    probabilities: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    bins: int = 10,
    strategy: str = "uniform",
) -> jax.Array:
    """The expected calibration error. Lower is better.

    For two classes it judges the positive class's probability. For more it judges the highest
    probability of each row, against whether that class is the true one.

    Args:
        y: Labels [n].
        probabilities: Of the positive class [n], or of each class [n, classes].
        mask: Which rows are real [n]; all by default.
        bins: The number of bins. A bin includes its upper edge.
        strategy: `"uniform"` for bins of equal width, or `"quantile"` for equal numbers of rows.

    Returns:
        The mean over bins, weighted by their rows, of |mean probability - observed rate|.
    """
    check_name("strategy", strategy, ("uniform", "quantile"))
    if not is_count(bins):
        raise InputError(f"bins must be a positive integer, not {bins!r}.")
    truth, table, share = _checked(y, probabilities, mask)
    judged = jnp.ones((len(table), 1), int) if table.shape[1] == 2 else table.argmax(1)[:, None]
    claimed = jnp.take_along_axis(table, judged, 1)[:, 0]
    observed = jnp.take_along_axis(truth, judged, 1)[:, 0]
    edges = jnp.asarray(np.arange(1, bins) / bins, table.dtype)
    if strategy == "quantile":
        edges = jnp.nanquantile(jnp.where(share > 0, claimed, jnp.nan), edges)
    place = (claimed[:, None] > edges[None]).sum(1)
    return abs(jax.ops.segment_sum(share * (claimed - observed), place, bins)).sum()


def _checked(
    y: ArrayLike, probabilities: ArrayLike, mask: ArrayLike | None
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """One-hot labels and probabilities [n, classes], and each row's share of a mean [n].

    Invalid traced input makes the shares NaN.
    """
    table = jnp.asarray(probabilities, jnp.result_type(float))
    table = jnp.stack([1 - table, table], axis=1) if table.ndim == 1 else table
    if table.ndim != 2 or table.shape[1] < 2:
        raise InputError(f"probabilities must be [n] or [n, classes], not {table.shape}.")
    used = as_mask(mask, len(table))
    members, are_labels = class_members("y", y, table.shape[1], used)
    table = keep_rows(used, table, 1 / table.shape[1])
    are_probabilities = check_values(
        # NaN passes, and gives NaN as it does in the other metrics.
        lambda p: ~((p < 0) | (p > 1)).any() & ~(abs(p.sum(1) - 1) > 1e-3).any(),
        "probabilities must lie from 0 to 1, and sum to 1 over the classes. Turn logits into them "
        "with jax.nn.sigmoid or softmax, and calibrate other scores first.",
        table,
    )
    weight = used.astype(table.dtype)
    share = jnp.where(are_labels & are_probabilities, weight / weight.sum(), jnp.nan)
    return members.T.astype(table.dtype), table, share
