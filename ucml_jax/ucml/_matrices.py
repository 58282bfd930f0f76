"""The paper's matrices S, D and H, and the per-set statistics that they are made of.

The matrices are zero in the rows and columns of a masked set.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import (
    NARROW,
    chunk_elements,
    einsum,
    into_chunks,
    keep_rows,
    squared_distances,
)
from ucml_jax._core.multiset import AnySets, Sets, cleaned, ridge_size
from ucml_jax.ucml._costs import Costs, costs_of

Similarity = Callable[..., jax.Array]
Dissimilarity = Callable[[jax.Array], jax.Array]

_LARGE_BLOCK = 96


@jax.jit
def within_scatter(sets: AnySets) -> jax.Array:
    """The within-class scatter S of Eq. 1-3.

    S = blockdiag(G_j) - (m/v) Σ_i M_i M_iᵀ, where G_j = Σ x xᵀ over set j and M_i stacks the
    sets' means of class i.

    Args:
        sets: The balanced sets.

    Returns:
        S [v·dim, v·dim].
    """
    return dense_within(cleaned(sets))


@jax.jit
def between_scatter(
    sets: AnySets, cost: ArrayLike | None, majority_cost: ArrayLike = 1.0
) -> jax.Array:
    """The cost-sensitive between-class scatter D of Eq. 4-6.

    D = Σ_il cost(i, l) (M_i - M_l)(M_i - M_l)ᵀ / v², so only cost(i, l) + cost(l, i) enters. With
    two classes that sum is κ, and D = (κ/v²) ΔΔᵀ with Δ = M₀ - M₁.

    Args:
        sets: The balanced sets.
        cost: The paper's cost(2,1), of missing a minority row; a matrix; or `None`. See `Params`.
        majority_cost: The paper's cost(1,2), of a false alarm.

    Returns:
        D [v·dim, v·dim].
    """
    clean = cleaned(sets)
    return dense_between(clean, costs_of(clean, cost, majority_cost))


@functools.partial(jax.jit, static_argnames="similarity")
def uncorrelated_matrix(
    sets: AnySets, sigma2: ArrayLike, *, similarity: Similarity | None = None
) -> jax.Array:
    """The weighted cross-set covariance H of Eq. 8.

    H_jl = r_j r_lᵀ / N between different sets, and 0 within one. Here N counts a set's rows, and
    r_j = Σ_p (1 - mean_q α_pq) x_jp, with α_pq = exp(-‖x_jp - x_jq‖² / 2σ²).

    Args:
        sets: The balanced sets.
        sigma2: σ², the width of the weights α.
        similarity: Replaces the Gaussian α, as in `fit`.

    Returns:
        H [v·dim, v·dim].
    """
    clean = cleaned(sets)
    dissimilarity = dissimilarity_of(similarity, jnp.asarray(sigma2, clean.blocks.dtype))
    return dense_uncorrelated(clean, residual_weights(clean, dissimilarity))


@jax.jit
def relative_ridge(
    sets: AnySets, ridge: ArrayLike = 1e-3, ridge_floor: ArrayLike = 0.0
) -> jax.Array:
    """The ε that `fit` adds to S: ridge·tr(S)/(v·dim), and never below rounding error.

    Args:
        sets: The balanced sets.
        ridge: As in `Params`.
        ridge_floor: As in `Params`.

    Returns:
        ε, for `cap_cost` and `solve_dense`.
    """
    clean = cleaned(sets)
    return ridge_size(clean, *(jnp.asarray(a, clean.blocks.dtype) for a in (ridge, ridge_floor)))


def dense_within(sets: Sets) -> jax.Array:
    """S, from cleaned sets."""
    rows, stacked = sets.rows(), _stacked_means(sets)
    grams = block_diagonal(einsum("vnd,vne->vde", rows, rows))
    return grams - sets.m / sets.v * einsum("id,ie->de", stacked, stacked)


def dense_between(sets: Sets, costs: Costs) -> jax.Array:
    """D, from cleaned sets."""
    stacked, (first, second) = _stacked_means(sets), np.triu_indices(sets.num_classes, 1)
    gaps = (stacked[first] - stacked[second]) / sets.v
    return costs.total * einsum("pd,pe->de", costs.shares[first, second, None] * gaps, gaps)


def dense_uncorrelated(sets: Sets, weights: jax.Array) -> jax.Array:
    """H, from cleaned sets and their `residual_weights`."""
    r = einsum("vn,vnd->vd", weights, sets.rows())
    own = block_diagonal(jnp.ones((*r.shape, r.shape[1]), bool))
    return jnp.where(own, 0, jnp.outer(r, r)) / sets.size()


def _stacked_means(sets: Sets) -> jax.Array:
    """M_i for each class [c, v·dim]."""
    return jnp.swapaxes(sets.means(), 0, 1).reshape(sets.num_classes, -1)


def block_diagonal(blocks: jax.Array) -> jax.Array:
    """Lays blocks [v, d, d] along the diagonal of a [v·d, v·d] matrix."""
    v, d, _ = blocks.shape
    on_diagonal = jnp.eye(v, dtype=bool)[:, None, :, None]
    spread = jnp.where(on_diagonal, blocks[:, :, None, :], jnp.zeros((), blocks.dtype))
    return spread.reshape(v * d, v * d)


def one_minus_alpha(distances: jax.Array, sigma2: jax.Array) -> jax.Array:
    """1 - α of squared distances, for Eq. 7's α = exp(-d / 2σ²), accurate where α is near 1."""
    return -jnp.expm1(distances * (-0.5 / sigma2))


def dissimilarity_of(similarity: Similarity | None, sigma2: jax.Array) -> Dissimilarity:
    """1 - α as a function of squared distances alone. Both solvers take H from this."""
    if similarity is None:
        return lambda distances: one_minus_alpha(distances, sigma2)

    def complement(distances: jax.Array) -> jax.Array:
        alpha = jnp.asarray(similarity(distances, sigma2), distances.dtype)
        if alpha.shape != distances.shape:
            raise InputError(
                "similarity must return one value for each squared distance, but it gave the "
                f"shape {alpha.shape} for {distances.shape}."
            )
        return 1 - alpha

    return complement


def residual_weights(sets: Sets, dissimilarity: Dissimilarity) -> jax.Array:
    """Each row's weight 1 - mean_q α_pq in r_j, as [v, c·m] in the order of `Sets.rows`.

    A shared minority's distances to itself serve all sets. Under a `vmap` over σ², all distances
    are computed once.
    """
    block, shared = sets.blocks, sets.minority[None]
    if sets.is_multiclass:
        return _pair_sums(block, block, sets.real_rows(), dissimilarity)[0].T / sets.size()
    in_minority, _ = _pair_sums(shared, shared, sets.row_mask, dissimilarity)
    of_block, to_block = _pair_sums(block, sets.rows(), sets.row_mask, dissimilarity)
    return jnp.concatenate([of_block, in_minority + to_block[len(of_block) :]]).T / sets.size()


def _pair_sums(
    a: jax.Array, b: jax.Array, mask: jax.Array, dissimilarity: Dissimilarity
) -> tuple[jax.Array, jax.Array]:
    """The sums [m, v] and [n, v] of 1 - α over the pairs of rows from a [v, m, dim], b [v, n, dim].

    It takes a chunk of a's rows at a time. Small sets lie along the last, vectorised axis, and
    large ones take turns.
    """
    v, n, _ = b.shape
    if len(mask) >= _LARGE_BLOCK:
        rows, columns = jax.lax.map(lambda x: _in_one_set(x[0], x[1], mask, dissimilarity), (a, b))
        return rows.T, columns.T
    chunks = into_chunks(jnp.swapaxes(a, 0, 1), chunk_elements() // (v * n))
    real = jnp.pad(mask, (0, chunks.shape[0] * chunks.shape[1] - len(mask)))

    def add(columns: jax.Array, chunk: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        pairs = chunk[1][:, None] & jnp.tile(mask, n // len(mask))[None, :]
        values = keep_rows(pairs, dissimilarity(_distances(chunk[0], b)))
        return columns + values.sum(0), values.sum(1)

    start = jnp.zeros((n, v), a.dtype)
    columns, rows = jax.lax.scan(add, start, (chunks, real.reshape(chunks.shape[:2])))
    return rows.reshape(-1, v)[: len(mask)], columns


def _in_one_set(
    a: jax.Array, b: jax.Array, mask: jax.Array, dissimilarity: Dissimilarity
) -> tuple[jax.Array, jax.Array]:
    """`_pair_sums` for a [m, dim] and b [n, dim], whose sums are matrix products."""
    chunks, real = into_chunks(a, max(64, chunk_elements() // len(b))), mask.astype(a.dtype)
    of_a = jnp.pad(real, (0, chunks.shape[0] * chunks.shape[1] - len(a))).reshape(chunks.shape[:2])
    of_b = jnp.tile(real, len(b) // len(a))

    def add(columns: jax.Array, chunk: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        values = dissimilarity(squared_distances(chunk[0], b))
        return columns + einsum("c,cn->n", chunk[1], values), einsum("cn,n->c", values, of_b)

    columns, rows = jax.lax.scan(add, jnp.zeros_like(b[:, 0]), (chunks, of_a))
    return rows.ravel()[: len(a)] * real, columns * of_b


def _distances(a: jax.Array, b: jax.Array) -> jax.Array:
    """Squared distances [c, n, v] between each set's rows in a [c, v, dim] and b [v, n, dim]."""
    if a.shape[-1] > NARROW:
        return jnp.moveaxis(squared_distances(jnp.swapaxes(a, 0, 1), b), 0, -1)

    # As a loop, this is stored. Unrolled, the compiler would redo it inside each σ²'s kernel.
    def add(total: jax.Array, columns: tuple[jax.Array, ...]) -> tuple[jax.Array, None]:
        return total + (columns[0][:, None, :] - columns[1][None, :, :]) ** 2, None

    start = jnp.zeros((len(a), b.shape[1], len(b)), a.dtype)
    return jax.lax.scan(add, start, (jnp.moveaxis(a, -1, 0), b.T))[0]
