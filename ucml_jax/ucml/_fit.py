"""Fitting UCML: choosing the solver, capping the cost and reporting how it went."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import all_finite, einsum, keep_rows, none_negative
from ucml_jax._core.method import is_count
from ucml_jax._core.multiset import AnySets, Factors, Sets, cleaned, factorise
from ucml_jax._core.parts import UserStep, user_step
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax.ucml import _dense, _fast
from ucml_jax.ucml._costs import Costs, costs_of
from ucml_jax.ucml._matrices import Similarity, dissimilarity_of, residual_weights
from ucml_jax.ucml._neighbours import AnyModel, model_of

ABLATIONS = ("nocost", "nowei", "noboth")
"""Table 8's variants: without the costs, without the uncorrelated constraint, and without both."""


class Params(NamedTuple):
    """UCML's numbers. They are pytree leaves, so a new value never recompiles.

    A negative one fails the fit, with the status `INVALID_INPUT`.

    Attributes:
        sigma2: σ², the width of the weights in H.
        cost: The paper's cost(2,1), of missing a minority row; among several classes, of calling
            a row a commoner class. `None` takes the rounded ratio of the two classes' sizes, as the
            paper does, which for a `Multiset` is its number of sets. A matrix [c, c] gives each
            cost(i, l) of calling class i class l, and replaces `majority_cost` too.
        ridge: ε as a share of the mean diagonal of S.
        majority_cost: The paper's cost(1,2), of a false alarm: of calling a row a rarer class.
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
        total_cost: κ, the sum of all costs, as used: lower than asked if it was capped.
        ridge: ε as used.
        num_sets: v.
        eigenvalues: θ of each component, or `None` where the solver had no need of them.
    """

    status: jax.Array
    total_cost: jax.Array
    ridge: jax.Array
    num_sets: jax.Array
    eigenvalues: jax.Array | None


@functools.partial(jax.jit, static_argnames=("n_components", "solver", "ablation", "similarity"))
def fit(
    sets: AnySets,
    params: Params,
    *,
    n_components: int | None = None,
    solver: str = "fast",
    ablation: str | None = None,
    similarity: Similarity | None = None,
) -> tuple[AnyModel, Info]:
    """Learns each set's projection by Eq. 10, (D - S) w = λ H w.

    Args:
        sets: Balanced sets of standardised rows, from `partition`, `sets_of` or
            `multiclass_sets_of`.
        params: σ², the costs, the ridge and the safeguards.
        n_components: Keep at most this many eigenvectors. The default is all v - 1 with a positive
            eigenvalue, or `dim` in the ablations without the constraint.
        solver: `"fast"` is exact and linear in v. `"dense"` is the paper's cubic route.
        ablation: One of `ABLATIONS`. Those without the constraint always take the dense route.
        similarity: `f(squared_distances, sigma2) -> α` in place of the Gaussian, for either solver.
            It must work element by element. Each new function compiles anew.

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
    similarity_step(similarity)
    clean = cleaned(sets)
    params = Params._make(a if a is None else jnp.asarray(a, clean.blocks.dtype) for a in params)
    factors = factorise(clean, jnp.asarray(params.ridge), jnp.asarray(params.ridge_floor))
    return fit_factorised(clean, factors, params, n_components, solver, ablation, similarity)


def check_options(n_components: int | None, solver: str, ablation: str | None) -> None:
    """Refuses an invalid structural option."""
    check_name("solver", solver, ("fast", "dense"))
    if ablation is not None:
        check_name("ablation", ablation, ABLATIONS)
    if n_components is not None and not is_count(n_components):
        raise InputError(f"n_components must be a positive integer or None, not {n_components!r}.")


def similarity_step(similarity: Similarity | None) -> UserStep | None:
    """Refuses a function that cannot be called as a similarity, and reads its parameters."""
    if similarity is None:
        return None
    return user_step("similarity", similarity, ("squared_distances", "sigma2"))


def fit_factorised(
    sets: Sets,
    factors: Factors,
    params: Params,
    n_components: int | None,
    solver: str,
    ablation: str | None,
    similarity: Similarity | None,
) -> tuple[AnyModel, Info]:
    """`fit`, after the work that a grid of σ² and costs shares."""
    asked = costs_of(sets, params.cost, params.majority_cost)
    if ablation in ("nocost", "noboth"):
        asked = costs_of(sets, 1.0, 1.0)
    constrained = ablation not in ("nowei", "noboth")
    values: jax.Array | None
    if constrained:
        total_cost = jnp.minimum(asked.total, _fast.largest_cost(sets, factors, asked))
        weights = residual_weights(sets, dissimilarity_of(similarity, jnp.asarray(params.sigma2)))
        costs = asked._replace(total=total_cost)
        values, projections = _solve(sets, factors, weights, costs, n_components, solver)
    else:
        total_cost, count = asked.total, n_components or sets.blocks.shape[-1]
        values, projections = _dense.unconstrained_projections(sets, asked, count)

    status = first_status(
        (~(sets.row_mask.any() & sets.set_mask.any()), Status.MISSING_CLASS),
        (_all_rows_equal(sets), Status.NO_VARIANCE),
        (~all_finite((projections, factors.ridge)), Status.NON_FINITE),
        (~none_negative(jax.tree.map(jnp.min, params)), Status.INVALID_INPUT),
        (constrained & (sets.v <= sets.num_classes), Status.FEW_SETS),
        (total_cost < asked.total, Status.COST_CAPPED),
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
    weights: jax.Array,
    costs: Costs,
    n_components: int | None,
    solver: str,
) -> tuple[jax.Array | None, jax.Array]:
    """Eq. 10's eigenvalues, if any were computed, and projections [v, dim, c + 1]."""
    problem, width = _fast.reduce(sets, factors, weights, costs), sets.num_classes + 1
    count = max(1, min(len(sets.blocks) - 1, n_components or len(sets.blocks)))
    positive = jnp.arange(count, dtype=sets.v.dtype) < sets.v - 1
    values: jax.Array | None = None
    if solver == "dense":
        values, vectors = _dense.constrained_projections(sets, weights, costs, factors.ridge, count)
        projections = _dense.reduce_projections(jnp.where(positive[None, None], vectors, 0), width)
    else:
        if n_components is None:
            coefficients = _fast.all_components(problem)
        else:
            values, vectors = _fast.leading_components(problem, sets.size(), count)
            coefficients = _fast.square_coefficients(jnp.where(positive[None, None, :], vectors, 0))
        projections = einsum("vid,vik->vdk", problem.directions, coefficients)
    if values is not None:
        values = jnp.where(positive, values, 0)

    # Up to c sets leave fewer components than classes. Of a single one, a cosine keeps the sign.
    lengths = jnp.ones(width, sets.m.dtype).at[0].set(problem.scale / sets.size())
    alone = jnp.swapaxes(problem.directions, 1, 2) * lengths[None, None, :]
    return values, keep_rows(sets.set_mask, jnp.where(sets.v < width, alone, projections))


def _all_rows_equal(sets: Sets) -> jax.Array:
    first = sets.blocks[jnp.argmax(sets.set_mask), jnp.argmax(sets.row_mask)]
    real = sets.set_mask[:, None] & sets.real_rows()[None, :]
    return keep_rows(real, sets.rows() == first[None, None, :], True).all()
