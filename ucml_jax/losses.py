"""Losses for imbalanced classes, for `linear.method`, `network.method` or your own training loop.

Each is `loss(logits, labels, mask=None, weight=None, counts=None, *, ...)`, and returns one number.

| Argument | Meaning |
|---|---|
| `logits` | [n] for two classes, as the log-odds of class 1, or [n, classes] |
| `labels` | [n], from 0 to one less than the number of classes |
| `mask` | Which rows are real [n]. The others may hold anything |
| `weight` | Sample weights [n]. A loss is a mean under these weights |
| `counts` | Each class's size n_c [classes]. By default, its weight among these rows |

In a loop over minibatches, pass the whole training set's `counts`. Below, z holds a row's logits,
y is its class, p = softmax(z)_y and π_c = n_c / Σn. A single logit z stands for (-z/2, z/2).

>>> import jax, jax.numpy as jnp
>>> from ucml_jax import losses
>>> logits, labels = jnp.array([-3.0, -1.0, 0.5]), jnp.array([0, 0, 1])
>>> by_gamma = jax.vmap(lambda gamma: losses.focal(logits, labels, gamma=gamma))
>>> print(*(f"{value:.3f}" for value in by_gamma(jnp.array([0.0, 2.0]))))
0.279 0.030
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import as_float, as_mask, check_per_row, check_values, keep_rows
from ucml_jax.metrics._labels import class_members

__all__ = [
    "BY_NAME",
    "SPACES",
    "ap_surrogate",
    "auc_surrogate",
    "class_balanced",
    "cross_entropy",
    "focal",
    "ldam",
    "logit_adjusted",
    "vector_scaling",
    "weighted_cross_entropy",
]

Loss = Callable[..., jax.Array]
_Loss = TypeVar("_Loss", bound=Loss)

# Each parameter's range, as a test that suits Python and traced numbers, and in words.
_NOT_NEGATIVE = (lambda value: value >= 0, "zero or more")
_POSITIVE = (lambda value: value > 0, "positive")
_RANGES = {
    **dict.fromkeys(("power", "gamma", "tau", "max_margin", "anchor"), _NOT_NEGATIVE),
    **dict.fromkeys(("scale", "margin", "temperature"), _POSITIVE),
    "alpha": (lambda value: (value > 0) & (value < 1), "above 0 and below 1"),
    "beta": (lambda value: (value >= 0) & (value < 1), "at least 0 and below 1"),
    "bins": (lambda value: (value >= 2) & (value % 1 == 0), "an integer of 2 or more"),
}
# The thresholds of `ap_surrogate` span the logits from minus this to this.
_SPAN = 8.0


def _in_range(params: Mapping[str, Any]) -> Any:
    """Whether traced parameters are in their ranges. Concrete ones that are not are refused."""
    is_valid = True
    for name in params.keys() & _RANGES.keys():
        test, expected = _RANGES[name]
        is_valid &= check_values(test, f"Parameter {name} must be {expected}.", params[name])
    return is_valid


def _checked(function: _Loss) -> _Loss:
    """Checks a loss's parameters when it is called, and gives records a `check` for them."""

    @functools.wraps(function)
    def loss(*arrays: Any, **named: Any) -> jax.Array:
        return jnp.where(_in_range(named), function(*arrays, **named), jnp.nan)

    vars(loss)["check"] = _in_range
    return loss  # type: ignore[return-value]


class _Batch(NamedTuple):
    """Logits as given, one-hot labels [n, classes], weights [n] that sum to 1, and counts."""

    logits: jax.Array
    truth: jax.Array
    share: jax.Array
    counts: jax.Array

    def of_class(self, values: jax.Array) -> jax.Array:
        """Each row's own class's entry, of values [classes] or [n, classes]."""
        return jnp.where(self.truth, jnp.atleast_2d(values), 0).sum(1)

    def mean(self, per_row: jax.Array, class_weight: jax.Array | None = None) -> jax.Array:
        """The weighted mean. Class weights are first scaled to average 1 over `counts`."""
        if class_weight is not None:
            per_row *= self.of_class(class_weight / (class_weight * self.prior).sum())
        return (self.share * per_row).sum()

    @property
    def prior(self) -> jax.Array:
        return self.counts / self.counts.sum()

    def log_odds(self, factors: ArrayLike = 1, shifts: ArrayLike = 0) -> jax.Array:
        """ln(p / (1 - p)) for each row's own class, once each z_c is factors_c·z_c + shifts_c.

        It makes any loss of p a binary one.
        """
        factors = jnp.full_like(self.counts, factors)
        shifts = jnp.full_like(self.counts, shifts)
        if self.logits.ndim == 1:
            gap = factors.mean() * self.logits + (shifts[1] - shifts[0])
            return jnp.where(self.truth[:, 1], gap, -gap)
        logits = factors[None] * self.logits + shifts[None]
        return self.of_class(logits) - jax.nn.logsumexp(logits, 1, where=~self.truth)


@_checked
def cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
) -> jax.Array:
    """The plain logistic or softmax loss, -ln p.

    Args:
        logits: [n] for two classes, or [n, classes].
        labels: Classes [n].
        mask: Which rows are real [n].
        weight: Sample weights [n].
        counts: Each class's size [classes], which this loss does not use.

    Returns:
        The mean loss.
    """
    batch = _batch(logits, labels, mask, weight, counts)
    return batch.mean(_cross_entropy(batch.log_odds()))


@_checked
def weighted_cross_entropy(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    power: ArrayLike = 1.0,
) -> jax.Array:
    """Cross-entropy with a cost for each class: -w_y ln p, with w_c ∝ n_c^(-power).

    The costs average 1 over the rows. At power 1 they are scikit-learn's `class_weight="balanced"`.

    Args:
        logits: [n] for two classes, or [n, classes].
        labels: Classes [n].
        mask: Which rows are real [n].
        weight: Sample weights [n].
        counts: Each class's size [classes].
        power: 0 is plain cross-entropy, and 1 gives every class the same total weight.

    Returns:
        The mean loss.
    """
    batch = _batch(logits, labels, mask, weight, counts)
    return batch.mean(_cross_entropy(batch.log_odds()), 1 / batch.prior**power)


@_checked
def focal(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    gamma: ArrayLike = 2.0,
    alpha: ArrayLike = 0.5,
) -> jax.Array:
    """The focal loss (Lin et al., 2017), which discounts easy rows: -2α_y (1 - p)^γ ln p.

    The factor 2 is ours. With it, α = 1/2 and γ = 0 give plain cross-entropy.

    Args:
        logits: [n] for two classes, or [n, classes].
        labels: Classes [n].
        mask: Which rows are real [n].
        weight: Sample weights [n].
        counts: Each class's size [classes].
        gamma: γ.
        alpha: α_y for class 1; class 0 has 1 - α. Among several classes, the commonest has 1 - α
            and all others have α.

    Returns:
        The mean loss.
    """
    batch = _batch(logits, labels, mask, weight, counts)
    count = len(batch.counts)
    is_common = jnp.arange(count) == (0 if count == 2 else batch.counts.argmax())
    factor = batch.of_class(2 * jnp.where(is_common, 1 - alpha, alpha))
    return batch.mean(factor * _focal(batch.log_odds(), gamma))


@_checked
def class_balanced(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    beta: ArrayLike = 0.999,
    gamma: ArrayLike = 0.0,
) -> jax.Array:
    """The class-balanced loss (Cui et al., 2019): -w_y (1 - p)^γ ln p, with w_c ∝ 1 / (1 - β^n_c).

    (1 - β^n) / (1 - β) is a class's effective number of rows. The costs average 1 over the rows.

    Args:
        logits: [n] for two classes, or [n, classes].
        labels: Classes [n].
        mask: Which rows are real [n].
        weight: Sample weights [n].
        counts: Each class's size [classes].
        beta: β. At 0 the classes cost the same, and towards 1 in inverse proportion to their sizes.
        gamma: γ, as in `focal`.

    Returns:
        The mean loss.
    """
    batch = _batch(logits, labels, mask, weight, counts)
    log_beta = jnp.log(jnp.maximum(jnp.asarray(beta, batch.counts.dtype), 1e-30))
    return batch.mean(_focal(batch.log_odds(), gamma), -1 / jnp.expm1(batch.counts * log_beta))


@_checked
def logit_adjusted(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    tau: ArrayLike = 1.0,
) -> jax.Array:
    """The logit-adjusted loss (Menon et al., 2021): the cross-entropy of z_c + τ ln π_c.

    At τ = 1 the model's own logits estimate those of equally common classes.

    Args:
        logits: [n] for two classes, or [n, classes].
        labels: Classes [n].
        mask: Which rows are real [n].
        weight: Sample weights [n].
        counts: Each class's size [classes].
        tau: τ.

    Returns:
        The mean loss.
    """
    batch = _batch(logits, labels, mask, weight, counts)
    return batch.mean(_cross_entropy(batch.log_odds(shifts=tau * jnp.log(batch.prior))))


@_checked
def ldam(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    max_margin: ArrayLike = 0.5,
    scale: ArrayLike = 1.0,
) -> jax.Array:
    """The label-distribution-aware margin loss (Cao et al., 2019).

    It is the cross-entropy of s·z once z_y is lowered by Δ_y, with Δ_c ∝ n_c^(-1/4).

    Args:
        logits: [n] for two classes, or [n, classes].
        labels: Classes [n].
        mask: Which rows are real [n].
        weight: Sample weights [n].
        counts: Each class's size [classes].
        max_margin: The rarest class's Δ.
        scale: s. A large one, such as 30, suits logits that are cosines.

    Returns:
        The mean loss.
    """
    batch = _batch(logits, labels, mask, weight, counts)
    margins = (batch.counts.min() / batch.counts) ** 0.25 * max_margin
    return batch.mean(_cross_entropy(batch.log_odds(scale) - scale * batch.of_class(margins)))


@_checked
def vector_scaling(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    gamma: ArrayLike = 0.15,
    tau: ArrayLike = 1.0,
) -> jax.Array:
    """The vector-scaling loss (Kini et al., 2021).

    It is the cross-entropy of (n_c / max n)^γ z_c + τ ln π_c. With a single logit the factors only
    rescale it, so γ matters most with a logit for each class.

    Args:
        logits: [n] for two classes, or [n, classes].
        labels: Classes [n].
        mask: Which rows are real [n].
        weight: Sample weights [n].
        counts: Each class's size [classes].
        gamma: γ. At 0 this is `logit_adjusted`.
        tau: τ.

    Returns:
        The mean loss.
    """
    batch = _batch(logits, labels, mask, weight, counts)
    factors = (batch.counts / batch.counts.max()) ** gamma
    return batch.mean(_cross_entropy(batch.log_odds(factors, tau * jnp.log(batch.prior))))


@_checked
def auc_surrogate(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    margin: ArrayLike = 1.0,
    anchor: ArrayLike = 0.05,
) -> jax.Array:
    """The pairwise square surrogate of 1 - ROC AUC (Gao et al., 2013), in linear time.

    It is the mean of (m - z₊ + z₋)² over all pairs of a positive and a negative, which equals
    Var z₊ + Var z₋ + (m - E z₊ + E z₋)². Several classes are each set against the rest, and
    averaged. A class without a pair is left out.

    Args:
        logits: [n] for two classes, or [n, classes].
        labels: Classes [n].
        mask: Which rows are real [n].
        weight: Sample weights [n].
        counts: Each class's size [classes].
        margin: m.
        anchor: The weight of an added `weighted_cross_entropy`. Pairs say nothing about the level
            of the scores, and this puts zero between the classes.

    Returns:
        The mean loss.
    """

    def square(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
        shares = jnp.stack([positive / positive.sum(), negative / negative.sum()])
        means = (shares * scores[None]).sum(1)
        variances = (shares * (scores[None] - means[:, None]) ** 2).sum()
        return variances + (margin - means[0] + means[1]) ** 2

    return _ranking_loss(square, _batch(logits, labels, mask, weight, counts), anchor)


@_checked
def ap_surrogate(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    *,
    temperature: ArrayLike = 0.5,
    bins: int = 32,
    anchor: ArrayLike = 0.05,
) -> jax.Array:
    """One less a smooth average precision, in linear time.

    As in the quantised average precision of Revaud et al. (2019), the curve is read at fixed
    thresholds: here evenly from 8 down to -8, and then below all rows. A row passes the threshold t
    to the degree sigmoid((z - t) / T), and the loss is 1 - Σ_t precision_t·(recall_t - recall_t-1).
    Several classes are as in `auc_surrogate`.

    Args:
        logits: [n] for two classes, or [n, classes].
        labels: Classes [n].
        mask: Which rows are real [n].
        weight: Sample weights [n].
        counts: Each class's size [classes].
        temperature: T. The loss approaches the exact figure as T falls and `bins` grows.
        bins: The number of thresholds.
        anchor: As in `auc_surrogate`.

    Returns:
        The mean loss.
    """

    def shortfall(scores: jax.Array, positive: jax.Array, negative: jax.Array) -> jax.Array:
        thresholds = jnp.linspace(_SPAN, -_SPAN, bins, dtype=scores.dtype)
        passes = jax.nn.sigmoid((scores[None] - thresholds[:, None]) / temperature)
        tp = jnp.append((passes * positive[None]).sum(1), positive.sum())
        fp = jnp.append((passes * negative[None]).sum(1), negative.sum())
        # The floor keeps the gradient finite at a threshold that no row comes near.
        precision = tp / (tp + fp + 1e-6 * positive.sum())
        return 1 - (precision * jnp.diff(tp, prepend=0)).sum() / tp[-1]

    return _ranking_loss(shortfall, _batch(logits, labels, mask, weight, counts), anchor)


def _batch(
    logits: ArrayLike,
    labels: ArrayLike,
    mask: ArrayLike | None,
    weight: ArrayLike | None,
    counts: ArrayLike | None,
) -> _Batch:
    """Checks a loss's arguments. Invalid traced labels or weights make the shares NaN."""
    table = as_float(logits)
    count = table.shape[1] if table.ndim == 2 else 2
    if table.ndim not in (1, 2) or count < 2:
        raise InputError(f"logits must be [n] for two classes, or [n, classes], not {table.shape}.")
    used = as_mask(mask, len(table))
    members, are_labels = class_members("labels", labels, count, used)
    check_per_row("weight", weight, len(table))
    weights = jnp.where(used, jnp.asarray(1 if weight is None else weight, table.dtype), 0)
    are_weights = check_values(
        lambda w: (w >= 0).all(), "No weight may be negative or NaN.", weights
    )
    if counts is not None and np.shape(counts) != (count,):
        raise InputError(f"counts must hold the size of each of the {count} classes.")
    own_counts = jnp.where(members, weights[None], 0).sum(1)
    sizes = own_counts if counts is None else jnp.asarray(counts, table.dtype)
    # A class without rows counts as the rarest of the others, which keeps every formula finite.
    rarest = jnp.where(sizes > 0, sizes, jnp.maximum(sizes.max(), 1)).min()
    share = weights / jnp.where(weights.sum() > 0, weights.sum(), 1)
    share = jnp.where(are_labels & are_weights, share, jnp.nan)
    return _Batch(keep_rows(used, table), members.T, share, jnp.maximum(sizes, rarest))


@jax.custom_jvp
def _cross_entropy(log_odds: jax.Array) -> jax.Array:
    """-ln p. Its own derivative takes one exponential, where JAX's takes three and a logarithm."""
    return -jax.nn.log_sigmoid(log_odds)


_cross_entropy.defjvps(lambda change, _, log_odds: -change * jax.nn.sigmoid(-log_odds))


def _focal(log_odds: jax.Array, gamma: ArrayLike) -> jax.Array:
    # The power is taken in logarithms, since its gradient at 1 - p = 0 is infinite for γ < 1.
    return jnp.exp(gamma * jax.nn.log_sigmoid(-log_odds)) * _cross_entropy(log_odds)


def _ranking_loss(of_sides: Loss, batch: _Batch, anchor: ArrayLike) -> jax.Array:
    """The mean of `of_sides(scores, positives' weights, negatives' weights)` over the classes."""

    def against_rest(scores: jax.Array, is_member: jax.Array) -> tuple[jax.Array, jax.Array]:
        sides = jnp.where(jnp.stack([is_member, ~is_member]), batch.share[None], 0)
        has_pairs = (sides.sum(1) > 0).all()
        value = of_sides(scores, *jnp.where(has_pairs, sides, 1))
        return jnp.where(has_pairs, value, 0), has_pairs.astype(value.dtype)

    scores = batch.logits
    truth = batch.truth
    if len(batch.counts) == 2:
        scores = scores[:, None] if scores.ndim == 1 else scores[:, 1:] - scores[:, :1]
        truth = truth[:, 1:]
    values, counted = jax.vmap(against_rest, 1)(scores, truth)
    balanced = batch.mean(_cross_entropy(batch.log_odds()), 1 / batch.prior)
    return values.sum() / jnp.maximum(counted.sum(), 1) + anchor * balanced


BY_NAME: Mapping[str, Loss] = {
    loss.__name__: loss
    for loss in (
        cross_entropy,
        weighted_cross_entropy,
        focal,
        class_balanced,
        logit_adjusted,
        ldam,
        vector_scaling,
        auc_surrogate,
        ap_surrogate,
    )
}
"""The losses by the names that studies use, as in `focal+network`."""

SPACES: Mapping[str, Mapping[str, tuple[float, ...]]] = {
    "cross_entropy": {},
    "weighted_cross_entropy": {"power": (0.25, 0.5, 0.75, 1.0)},
    "focal": {"gamma": (0.5, 1.0, 2.0, 5.0), "alpha": (0.25, 0.5, 0.75, 0.9)},
    "class_balanced": {"beta": (0.9, 0.99, 0.999, 0.9999), "gamma": (0.0, 0.5, 1.0, 2.0)},
    "logit_adjusted": {"tau": (0.5, 0.75, 1.0, 1.5)},
    "ldam": {"max_margin": (0.5, 1.0, 2.0, 4.0)},
    "vector_scaling": {"gamma": (0.0, 0.1, 0.2, 0.3), "tau": (0.5, 0.75, 1.0, 1.5)},
    "auc_surrogate": {"margin": (0.5, 1.0, 2.0, 4.0)},
    "ap_surrogate": {"temperature": (0.25, 0.5, 1.0, 2.0)},
}
"""For each loss, the values among which a random search draws."""
