"""The paper's matrices S, D and H. Each is defined here once, and every solver reads it here.

A definition returns a structured form, which the fast solver works on and `definition` writes out
for whoever calls the function. It may return a matrix instead, and then the dense solver runs.

The sets are padded. Count with `sets.v` and `sets.m`, and let a column of zeros change nothing.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.multiset import AnySets, Sets, cleaned
from ucml_jax.ucml._costs import pair_costs
from ucml_jax.ucml._forms import CrossCovariance, Scatter, definition
from ucml_jax.ucml._pairs import mean_over_pairs

Similarity = Callable[..., jax.Array]


@definition
def within_scatter(sets: AnySets) -> Scatter:
    """The within-class scatter S of Eq. 1-3.

    S = blockdiag(G_j) - (m/v) Σ_i M_i M_iᵀ, where G_j = Σ x xᵀ over set j and M_i stacks the
    sets' means of class i.

    Args:
        sets: The balanced sets.

    Returns:
        S [v·dim, v·dim], which is zero for a masked set. `within_scatter.structured` returns the
        `Scatter` instead.
    """
    sets = cleaned(sets)
    identity = jnp.eye(sets.num_classes, dtype=sets.blocks.dtype)
    return Scatter(sets, row_weights=1.0, mean_weights=-sets.m / sets.v * identity)


@definition
def between_scatter(
    sets: AnySets, cost: ArrayLike | None, majority_cost: ArrayLike = 1.0
) -> Scatter:
    """The cost-sensitive between-class scatter D of Eq. 4-6.

    D = Σ_il cost(i, l) (M_i - M_l)(M_i - M_l)ᵀ / v², so only cost(i, l) + cost(l, i) enters. With
    two classes that sum is κ, and D = (κ/v²) ΔΔᵀ with Δ = M₀ - M₁.

    Args:
        sets: The balanced sets.
        cost: The paper's cost(2,1), of missing a minority row; a matrix; or `None`. See `Params`.
        majority_cost: The paper's cost(1,2), of a false alarm.

    Returns:
        D [v·dim, v·dim], which is zero for a masked set. `between_scatter.structured` returns the
        `Scatter` instead.
    """
    sets = cleaned(sets)
    costs = pair_costs(sets, cost, majority_cost)
    # Expanding the squares weighs M_i M_iᵀ by all of class i's costs, and M_i M_lᵀ by minus theirs.
    return Scatter(sets, mean_weights=(jnp.diag(costs.sum(1)) - costs) / sets.v**2)


@definition
def uncorrelated_matrix(
    sets: AnySets, sigma2: ArrayLike, *, similarity: Similarity | None = None
) -> CrossCovariance:
    """The weighted cross-set covariance H of Eq. 8.

    H_jl = r_j r_lᵀ / N between different sets, and 0 within one. Here N counts a set's rows, and
    r_j = Σ_p (1 - mean_q α_pq) x_jp, with α_pq = exp(-‖x_jp - x_jq‖² / 2σ²).

    Args:
        sets: The balanced sets.
        sigma2: σ², the width of the weights α.
        similarity: Replaces the Gaussian α, as in `fit`.

    Returns:
        H [v·dim, v·dim], which is zero for a masked set. `uncorrelated_matrix.structured` returns
        the `CrossCovariance` instead.
    """
    sets = cleaned(sets)
    weights = residual_weights(sets, sigma2, similarity)
    return CrossCovariance(sets, row_weights=weights, scale=1 / sets.size())


def residual_weights(sets: Sets, sigma2: ArrayLike, similarity: Similarity | None) -> jax.Array:
    """Each row's weight 1 - mean_q α_pq in r_j, as [v, c·m] in the order of `Sets.rows`."""
    width = jnp.asarray(sigma2, sets.blocks.dtype)

    def dissimilarity(distances: jax.Array) -> jax.Array:
        if similarity is None:
            return one_minus_alpha(distances, width)
        alpha = jnp.asarray(similarity(distances, width), distances.dtype)
        if alpha.shape != distances.shape:
            raise InputError(
                "similarity must return one value for each squared distance, but it gave the "
                f"shape {alpha.shape} for {distances.shape}."
            )
        return 1 - alpha

    return mean_over_pairs(sets, dissimilarity)


def one_minus_alpha(distances: jax.Array, sigma2: jax.Array) -> jax.Array:
    """1 - α of squared distances, for Eq. 7's α = exp(-d / 2σ²), accurate where α is near 1."""
    return -jnp.expm1(distances * (-0.5 / sigma2))
