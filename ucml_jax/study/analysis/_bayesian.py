"""The Bayesian signed-rank test (Benavoli, Corani, Demšar and Zaffalon, 2017)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ucml_jax._base.errors import InputError

_PRIOR_WEIGHT = 0.5
_SAMPLES = 50_000


class Posterior(NamedTuple):
    """The probabilities that the first method is practically higher, equivalent or lower.

    `samples` [sample, 3] holds draws of the shares θ of those outcomes, in the same order.
    """

    higher: float
    equivalent: float
    lower: float
    samples: np.ndarray


def bayesian_signed_rank(
    first: ArrayLike, second: ArrayLike, rope: float = 0.01, seed: int = 0
) -> Posterior:
    """Says how probable it is that one method scores higher than another, or as good as the same.

    The differences z_i, and a prior one of 0 with half their weight, get Dirichlet weights w. Then
    θ_higher = Σ w_i w_j [z_i + z_j > 2·rope], and θ_lower likewise. An outcome's probability is
    the share of 50,000 draws in which its θ is the largest.

    >>> test = bayesian_signed_rank([0.8, 0.9, 0.7, 0.8, 0.6], [0.7, 0.7, 0.6, 0.6, 0.5])
    >>> round(test.higher, 2)
    1.0

    Args:
        first: One method's mean on each data set.
        second: Another's on the same data sets.
        rope: The region of practical equivalence: the largest difference that does not matter.
        seed: Decides the draws.

    Returns:
        The probabilities and the draws.
    """
    if np.ndim(first) != 1 or np.shape(first) != np.shape(second) or not np.size(first):
        raise InputError("Give a mean per data set for both methods, on one data set or more.")
    if not 0 <= rope < np.inf:
        raise InputError(f"rope must be a number from 0 up, not {rope}.")
    differences = np.append(0, np.asarray(first, float) - np.asarray(second, float))
    if not np.isfinite(differences).all():
        raise InputError("A method has no finite score on a data set. Leave that one out.")
    concentration = np.append(_PRIOR_WEIGHT, np.ones(len(differences) - 1))
    weights = np.random.default_rng(seed).dirichlet(concentration, _SAMPLES)
    sums = differences[:, None] + differences
    sides = [np.heaviside((sign * sums - 2 * rope).round(8), 0.5) for sign in (1, -1)]
    higher, lower = (((weights @ side) * weights).sum(1) for side in sides)
    samples = np.column_stack([higher, 1 - higher - lower, lower])
    is_largest = samples == samples.max(1, keepdims=True)
    shares = (is_largest / is_largest.sum(1, keepdims=True)).mean(0)
    return Posterior(float(shares[0]), float(shares[1]), float(shares[2]), samples)
