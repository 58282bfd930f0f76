"""The paper's matrices S, D and H, and the per-set statistics that they are made of.

The matrices are zero in the rows and columns of a masked set.
"""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._arrays import (
    NARROW,
    chunk_elements,
    einsum,
    into_chunks,
    keep_rows,
    squared_distances,
)
from ucml_jax._multiset import Multiset, Sets, cleaned

_LARGE_BLOCK = 96


@jax.jit
def within_scatter(sets: Multiset) -> jax.Array:
    """The within-class scatter S of Eq. 1-3.

    S = blockdiag(G_j) - (m/v) (M₀M₀ᵀ + M₁M₁ᵀ), where G_j = Σ x xᵀ over set j and M_i stacks the
    sets' means of class i.

    Args:
        sets: The balanced sets.

    Returns:
        S [v·dim, v·dim].
    """
    return dense_within(cleaned(sets))


@jax.jit
def between_scatter(sets: Multiset, cost: ArrayLike, majority_cost: ArrayLike = 1.0) -> jax.Array:
    """The cost-sensitive between-class scatter D of Eq. 4-6.

    D = (κ/v²) ΔΔᵀ with Δ = M₀ - M₁. Only the sum κ of the two costs enters.

    Args:
        sets: The balanced sets.
        cost: The paper's cost(2,1), of missing a minority row.
        majority_cost: The paper's cost(1,2), of a false alarm.

    Returns:
        D [v·dim, v·dim].
    """
    clean = cleaned(sets)
    dtype = clean.blocks.dtype
    gap = mean_gap(clean)
    total = jnp.asarray(cost, dtype) + jnp.asarray(majority_cost, dtype)
    return total * jnp.outer(gap, gap)


@jax.jit
def uncorrelated_matrix(sets: Multiset, sigma2: ArrayLike) -> jax.Array:
    """The weighted cross-set covariance H of Eq. 8.

    H_jl = r_j r_lᵀ / N between different sets, and 0 within one. Here N = 2m and
    r_j = Σ_p (1 - mean_q α_pq) x_jp, with α_pq = exp(-‖x_jp - x_jq‖² / 2σ²).

    The fast solver does not build this matrix, so editing this function leaves `fit` as it is. To
    change the weights for both solvers, edit `one_minus_alpha` in `ucml_jax/ucml/_matrices.py`.

    Args:
        sets: The balanced sets.
        sigma2: σ², the width of the weights α.

    Returns:
        H [v·dim, v·dim].
    """
    clean = cleaned(sets)
    return dense_uncorrelated(clean, jnp.asarray(sigma2, clean.blocks.dtype))


def dense_within(sets: Sets) -> jax.Array:
    """S, from cleaned sets."""
    rows = sets.rows()
    stacked = jnp.swapaxes(sets.means(), 0, 1).reshape(2, -1)
    grams = block_diagonal(einsum("vnd,vne->vde", rows, rows))
    return grams - sets.m / sets.v * einsum("id,ie->de", stacked, stacked)


def dense_uncorrelated(sets: Sets, sigma2: jax.Array) -> jax.Array:
    """H, from cleaned sets."""
    r = einsum("vn,vnd->vd", residual_weights(sets, sigma2), sets.rows())
    own = block_diagonal(jnp.ones((*r.shape, r.shape[1]), bool))
    return jnp.where(own, 0, jnp.outer(r, r)) / (2 * sets.m)


def mean_gap(sets: Sets) -> jax.Array:
    """Δ/v [v·dim], whose outer product is D at a total cost of 1."""
    means = sets.means()
    return (means[:, 0] - means[:, 1]).ravel() / sets.v


def block_diagonal(blocks: jax.Array) -> jax.Array:
    """Lays blocks [v, d, d] along the diagonal of a [v·d, v·d] matrix."""
    v, d, _ = blocks.shape
    on_diagonal = jnp.eye(v, dtype=bool)[:, None, :, None]
    spread = jnp.where(on_diagonal, blocks[:, :, None, :], jnp.zeros((), blocks.dtype))
    return spread.reshape(v * d, v * d)


def one_minus_alpha(distances: jax.Array, sigma2: jax.Array) -> jax.Array:
    """1 - α of squared distances, for Eq. 7's α = exp(-d / 2σ²). Both solvers take H from this."""
    return -jnp.expm1(distances * (-0.5 / sigma2))


def residual_weights(sets: Sets, sigma2: jax.Array) -> jax.Array:
    """Each row's weight 1 - mean_q α_pq in r_j, as [v, 2m] in the order of `Sets.rows`.

    The minority's distances to itself serve all sets. Under a `vmap` over σ², all distances are
    computed once.
    """
    m = len(sets.minority)
    block, shared = sets.blocks, sets.minority[None]
    in_minority, _ = _dissimilarity(shared, shared, sets.row_mask, sigma2)
    of_block, to_block = _dissimilarity(block, sets.rows(), sets.row_mask, sigma2)
    return jnp.concatenate([of_block, in_minority + to_block[m:]]).T / (2 * sets.m)


def _dissimilarity(
    a: jax.Array, b: jax.Array, mask: jax.Array, sigma2: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The sums [m, v] and [n, v] of 1 - α over the pairs of rows from a [v, m, dim], b [v, n, dim].

    It takes a chunk of a's rows at a time. Small sets lie along the last, vectorised axis, and
    large ones take turns.
    """
    v, n, _ = b.shape
    if len(mask) >= _LARGE_BLOCK:
        rows, columns = jax.lax.map(lambda ab: _in_one_set(ab[0], ab[1], mask, sigma2), (a, b))
        return rows.T, columns.T
    chunks = into_chunks(jnp.swapaxes(a, 0, 1), chunk_elements() // (v * n))
    real = jnp.pad(mask, (0, chunks.shape[0] * chunks.shape[1] - len(mask)))

    def add(columns: jax.Array, chunk: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        pairs = chunk[1][:, None] & jnp.tile(mask, n // len(mask))[None, :]
        distances = _distances(chunk[0], b)
        values = keep_rows(pairs, one_minus_alpha(distances, sigma2))
        return columns + values.sum(0), values.sum(1)

    start = jnp.zeros((n, v), a.dtype)
    columns, rows = jax.lax.scan(add, start, (chunks, real.reshape(chunks.shape[:2])))
    return rows.reshape(-1, v)[: len(mask)], columns


def _in_one_set(
    a: jax.Array, b: jax.Array, mask: jax.Array, sigma2: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """`_dissimilarity` for a [m, dim] and b [n, dim], whose sums are matrix products."""
    chunks, real = into_chunks(a, max(64, chunk_elements() // len(b))), mask.astype(a.dtype)
    of_a = jnp.pad(real, (0, chunks.shape[0] * chunks.shape[1] - len(a))).reshape(chunks.shape[:2])
    of_b = jnp.tile(real, len(b) // len(a))

    def add(columns: jax.Array, chunk: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        values = one_minus_alpha(squared_distances(chunk[0], b), sigma2)
        return columns + einsum("c,cn->n", chunk[1], values), einsum("cn,n->c", values, of_b)

    columns, rows = jax.lax.scan(add, jnp.zeros_like(b[:, 0] * sigma2), (chunks, of_a))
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
