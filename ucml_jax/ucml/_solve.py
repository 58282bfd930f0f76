"""Solving Eq. 10: choosing the solver by what the definitions returned, and capping the cost."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core.arrays import all_finite, einsum, keep_rows, pad_to
from ucml_jax._core.multiset import Sets
from ucml_jax._core.status import Status
from ucml_jax.ucml import _dense, _fast
from ucml_jax.ucml._costs import cost_factor
from ucml_jax.ucml._forms import checked_matrix, checked_mean_weights, checked_row_weights
from ucml_jax.ucml._problem import Within, is_structured_d, is_structured_h

# In the dense solver, an eigenvalue below this many rounding errors of the largest counts as zero.
_ROUNDING_ERRORS = 100


class Solved(NamedTuple):
    """What a solver found."""

    projections: jax.Array  # W_j [v, dim, k]
    eigenvalues: jax.Array | None
    cost_factor: jax.Array  # What the cap multiplied D by.
    failures: list[tuple[ArrayLike, Status]]  # For `first_status`.
    left_structure: bool = False


def solve(sets: Sets, s: Within, d: Any, h: Any, n_components: int | None, solver: str) -> Solved:
    """The projections, from S and from what the definitions of D and H returned."""
    is_structured = s.matrix is None and is_structured_d(sets, d) and is_structured_h(sets, h)
    if is_structured and solver == "fast":
        solved = _solve_fast(sets, s, d, h, n_components)
    else:
        solved = _solve_dense(sets, s, d, h, n_components, is_structured)

    # Up to c sets leave fewer components than classes. Of a single one, a cosine keeps the sign.
    alone = pad_to(_directions_alone(sets, s, h), solved.projections.shape)
    projections = jnp.where(sets.v <= sets.num_classes, alone, solved.projections)
    return solved._replace(projections=keep_rows(sets.set_mask, projections))


def solve_unconstrained(sets: Sets, s: Within, d: Any, n_components: int | None) -> Solved:
    """The ablations without H, and so without a cap."""
    within = s.dense(sets)
    between = checked_matrix("between", sets, d)
    count = n_components or sets.blocks.shape[-1]
    values, projections = _dense.unconstrained_projections(sets, between - within, count)
    failures: list[tuple[ArrayLike, Status]] = [
        (~all_finite((within, between)), Status.NON_FINITE),
        (_dense.any_asymmetric(within, between), Status.ASYMMETRIC),
    ]
    return Solved(projections, values, jnp.ones_like(sets.v), failures)


def _solve_fast(sets: Sets, s: Within, d: Any, h: Any, n_components: int | None) -> Solved:
    assert s.mean_weights is not None
    assert s.row_weights is not None
    between = checked_mean_weights(sets, d.mean_weights)
    weights = checked_row_weights(sets, h.row_weights)
    scale = jnp.asarray(h.scale, weights.dtype)
    factor = cost_factor(_fast.separation(s.factors, s.mean_weights, between))
    problem = _fast.reduce(sets, s.factors, weights, factor * between - s.mean_weights)
    values = None
    if n_components is None:
        coefficients = _fast.all_components(problem)
    else:
        exists = _exists(sets, min(len(sets.blocks) - 1, n_components))
        found = _fast.leading_components(problem, scale, len(exists))
        values = jnp.where(exists, found.values, 0)
        coefficients = _fast.square_coefficients(
            jnp.where(exists[None, None], found.coefficients, 0)
        )
    failures: list[tuple[ArrayLike, Status]] = [
        (_dense.any_asymmetric(s.mean_weights, between), Status.ASYMMETRIC),
        ((s.row_weights < 0).any(), Status.INDEFINITE),
        (_fast.is_indefinite(s.factors, s.mean_weights), Status.INDEFINITE),
        ((weights == 0).all() | (scale <= 0), Status.NO_COMPONENT),
    ]
    projections = einsum("vid,vik->vdk", problem.directions, coefficients)
    return Solved(projections, values, factor, failures)


def _solve_dense(
    sets: Sets, s: Within, d: Any, h: Any, n_components: int | None, is_structured: bool
) -> Solved:
    v, _, dim = sets.blocks.shape
    within = s.dense(sets)
    between = checked_matrix("between", sets, d)
    uncorrelated = checked_matrix("uncorrelated", sets, h)
    factor = cost_factor(_dense.separation(within, between, s.factors.ridge))
    is_indefinite = jnp.isnan(factor)
    factor = jnp.where(is_indefinite, 1, factor)

    # Only a matrix of another structure can have more than v - 1 positive eigenvalues.
    if n_components is None or is_structured_h(sets, h):
        exists = _exists(sets, min(v - 1, n_components or v))
    else:
        exists = jnp.ones(min(v * dim, n_components), bool)
    values, vectors, status = _dense.solve_dense(
        within, factor * between, uncorrelated, s.factors.ridge, n_components=len(exists)
    )
    if not is_structured_h(sets, h):
        noise = jnp.maximum(abs(values).max(), abs(uncorrelated).max() / abs(within).max())
        exists &= values > _ROUNDING_ERRORS * jnp.finfo(values.dtype).eps * noise
    vectors = jnp.where(exists[None, :], vectors, 0).reshape(v, dim, -1)
    width = sets.num_classes + 1
    if not is_structured:
        width = max(width, min(dim, len(exists)))
    codes = Status.NON_FINITE, Status.ASYMMETRIC, Status.INDEFINITE
    failures: list[tuple[ArrayLike, Status]] = [(status == int(code), code) for code in codes]
    is_empty = (sets.v > sets.num_classes) & ~(exists.any() & uncorrelated.any())
    failures += [(is_indefinite, Status.INDEFINITE), (is_empty, Status.NO_COMPONENT)]
    projections = _dense.reduce_projections(vectors, width)
    return Solved(projections, jnp.where(exists, values, 0), factor, failures, not is_structured)


def _exists(sets: Sets, count: int) -> jax.Array:
    """Which of the leading components are among the v - 1 that the real sets have."""
    return jnp.arange(max(1, count), dtype=sets.v.dtype) < sets.v - 1


def _directions_alone(sets: Sets, s: Within, h: Any) -> jax.Array:
    """Q_j·diag(1/N, 1, …, 1) [v, dim, c + 1]. An H of another structure has no r_j to give."""
    weights = checked_row_weights(sets, h.row_weights if is_structured_h(sets, h) else 0)
    solved_r = einsum("vn,vnd->vd", weights, s.factors.solved_rows) / sets.size()
    return jnp.concatenate([solved_r[:, None, :], s.factors.solved_means], axis=1).mT
