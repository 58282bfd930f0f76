"""Fitting UCML: choosing the solver, capping the cost and reporting how it went."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._arrays import all_finite, einsum, keep_rows, none_negative
from ucml_jax._errors import InputError, check_name
from ucml_jax._method import is_count
from ucml_jax._multiset import Factors, Multiset, Sets, cleaned, factorise
from ucml_jax._status import Status, first_status, has_failed
from ucml_jax.ucml import _dense, _fast
from ucml_jax.ucml._neighbours import Model, model_of

ABLATIONS = ("nocost", "nowei", "noboth")
"""Table 8's variants: without the costs, without the uncorrelated constraint, and without both."""


class Params(NamedTuple):
    """UCML's numbers. They are pytree leaves, so a new value never recompiles.

    A negative one fails the fit, with the status `INVALID_INPUT`.

    Attributes:
        sigma2: σ², the width of the weights in H.
        cost: The paper's cost(2,1), of missing a minority row. `None` takes the number of sets,
            which is the rounded class ratio, as the paper does.
        ridge: ε as a share of the mean diagonal of S.
        majority_cost: The paper's cost(1,2), of a false alarm.
        ridge_floor: A safeguard: the least ε. Use 1 on standardised rows.
        constant_coordinate: A safeguard: append this multiple of the set's root mean square norm
            to each projected row, so that length counts as well as angle. Use 1; `None` is off.
    """

    sigma2: ArrayLike
    cost: ArrayLike | None = None
    ridge: ArrayLike = 1e-3
    majority_cost: ArrayLike = 1.0
    ridge_floor: ArrayLike = 0.0
    constant_coordinate: ArrayLike | None = None


class Info(NamedTuple):
    """How a fit went.

    Attributes:
        status: A `Status` code. After a failure the model is zero, and its scores mean nothing.
        total_cost: κ, the sum of both costs, as used: lower than asked if it was capped.
        ridge: ε as used.
        num_sets: v.
        eigenvalues: θ of each component, or `None` where the solver had no need of them.
    """

    status: jax.Array
    total_cost: jax.Array
    ridge: jax.Array
    num_sets: jax.Array
    eigenvalues: jax.Array | None


@functools.partial(jax.jit, static_argnames=("n_components", "solver", "ablation"))
def fit(
    sets: Multiset,
    params: Params,
    *,
    n_components: int | None = None,
    solver: str = "fast",
    ablation: str | None = None,
) -> tuple[Model, Info]:
    """Learns each set's projection by Eq. 10, (D - S) w = λ H w.

    Args:
        sets: Balanced sets of standardised rows, from `partition`.
        params: σ², the costs, the ridge and the safeguards.
        n_components: Keep at most this many eigenvectors. The default is all v - 1 with a positive
            eigenvalue, or `dim` in the ablations without the constraint.
        solver: `"fast"` is exact and linear in v. `"dense"` is the paper's cubic route.
        ablation: One of `ABLATIONS`. Those without the constraint always take the dense route.

    Returns:
        The model, for `vote_share` or `soft_score`, and how the fit went.

    >>> from ucml_jax import ucml
    >>> rows = jax.random.normal(jax.random.key(0), (210, 3))
    >>> sets = ucml.partition(jax.random.key(1), rows[10:], rows[:10] + 4)
    >>> model, info = ucml.fit(sets, ucml.Params(sigma2=12.0))
    >>> print(info.num_sets, ucml.vote_share(model, jnp.array([[4.0, 4, 4], [-1, -1, 0]])) >= 0.5)
    20 [ True False]
    """
    check_options(n_components, solver, ablation)
    clean = cleaned(sets)
    params = jax.tree.map(lambda value: jnp.asarray(value, clean.blocks.dtype), params)
    factors = factorise(clean, jnp.asarray(params.ridge), jnp.asarray(params.ridge_floor))
    return fit_factorised(clean, factors, params, n_components, solver, ablation)


def check_options(n_components: int | None, solver: str, ablation: str | None) -> None:
    """Refuses an invalid structural option."""
    check_name("solver", solver, ("fast", "dense"))
    if ablation is not None:
        check_name("ablation", ablation, ABLATIONS)
    if n_components is not None and not is_count(n_components):
        raise InputError(f"n_components must be a positive integer or None, not {n_components!r}.")


def fit_factorised(
    sets: Sets,
    factors: Factors,
    params: Params,
    n_components: int | None,
    solver: str,
    ablation: str | None,
) -> tuple[Model, Info]:
    """`fit`, after the work that a grid of σ² and costs shares."""
    asked = jnp.asarray((sets.v if params.cost is None else params.cost) + params.majority_cost)
    if ablation in ("nocost", "noboth"):
        asked = jnp.full_like(asked, 2)
    constrained = ablation not in ("nowei", "noboth")
    values: jax.Array | None
    if constrained:
        total_cost = jnp.minimum(asked, _fast.largest_cost(sets, factors))
        sigma2 = jnp.asarray(params.sigma2)
        values, projections = _solve(sets, factors, sigma2, total_cost, n_components, solver)
    else:
        total_cost, count = asked, n_components or sets.blocks.shape[-1]
        values, projections = _dense.unconstrained_projections(sets, total_cost, count)

    status = first_status(
        (~(sets.row_mask.any() & sets.set_mask.any()), Status.MISSING_CLASS),
        (_all_rows_equal(sets), Status.NO_VARIANCE),
        (~all_finite((projections, factors.ridge)), Status.NON_FINITE),
        (~none_negative(params), Status.INVALID_INPUT),
        (constrained & (sets.v <= 2), Status.FEW_SETS),
        (total_cost < asked, Status.COST_CAPPED),
    )
    model = model_of(sets, projections, params.constant_coordinate)
    info = Info(status, total_cost, factors.ridge, sets.set_mask.sum(dtype=jnp.int32), values)

    def usable(leaf: jax.Array) -> jax.Array:
        is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
        return jnp.where(has_failed(status), 0, leaf) if is_float else leaf

    return jax.tree.map(usable, (model, info))


def _solve(
    sets: Sets,
    factors: Factors,
    sigma2: jax.Array,
    total_cost: jax.Array,
    n_components: int | None,
    solver: str,
) -> tuple[jax.Array | None, jax.Array]:
    """Eq. 10's eigenvalues, if any were computed, and projections [v, dim, 3]."""
    problem = _fast.reduce(sets, factors, sigma2, total_cost)
    count = max(1, min(len(sets.blocks) - 1, n_components or len(sets.blocks)))
    positive = jnp.arange(count, dtype=sets.v.dtype) < sets.v - 1
    values: jax.Array | None = None
    if solver == "dense":
        values, vectors = _dense.constrained_projections(
            sets, sigma2, total_cost, factors.ridge, count
        )
        projections = _dense.three_columns(jnp.where(positive[None, None, :], vectors, 0))
    else:
        if n_components is None:
            coefficients = _fast.all_components(problem)
        else:
            values, vectors = _fast.leading_components(problem, sets.m, count)
            coefficients = _fast.three_columns(jnp.where(positive[None, None, :], vectors, 0))
        projections = einsum("vid,vik->vdk", problem.directions, coefficients)
    if values is not None:
        values = jnp.where(positive, values, 0)

    # One or two sets leave at most one component, of which a cosine keeps only the sign.
    lengths = jnp.ones(3, sets.m.dtype).at[0].set(problem.scale / (2 * sets.m))
    alone = jnp.swapaxes(problem.directions, 1, 2) * lengths[None, None, :]
    return values, keep_rows(sets.set_mask, jnp.where(sets.v <= 2, alone, projections))


def _all_rows_equal(sets: Sets) -> jax.Array:
    first = sets.minority[jnp.argmax(sets.row_mask)]
    real = sets.set_mask[:, None] & jnp.tile(sets.row_mask, 2)[None, :]
    return keep_rows(real, sets.rows() == first[None, None, :], True).all()
