"""Fitting UCML: its parameters, its ablations, and how it went."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.arrays import all_finite, keep_rows, none_negative
from ucml_jax._core.method import Params as Values
from ucml_jax._core.method import is_count
from ucml_jax._core.multiset import AnySets, Sets, cleaned
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax.ucml._costs import pair_costs
from ucml_jax.ucml._matrices import Similarity
from ucml_jax.ucml._neighbours import AnyModel, model_of
from ucml_jax.ucml._problem import Definitions, Function, Within, definitions_of, factorised
from ucml_jax.ucml._solve import solve, solve_unconstrained

ABLATIONS = ("nocost", "nowei", "noboth")
"""Table 8's variants: without the costs, without the uncorrelated constraint, and without both."""


class Params(NamedTuple):
    """UCML's numbers. They are pytree leaves, so a new value never recompiles.

    One that is negative or not finite, or a σ² of zero, fails the fit with `INVALID_INPUT`.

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


_PARTS = ("within", "between", "uncorrelated", "similarity")


@functools.partial(jax.jit, static_argnames=("n_components", "solver", "ablation", *_PARTS))
def fit(
    sets: AnySets,
    params: Params,
    *,
    n_components: int | None = None,
    solver: str = "fast",
    ablation: str | None = None,
    within: Function | None = None,
    between: Function | None = None,
    uncorrelated: Function | None = None,
    similarity: Similarity | None = None,
) -> tuple[AnyModel, Info]:
    """Learns each set's projection by Eq. 10, (D - S) w = λ H w.

    A definition of S, D or H is given the sets as `Sets`. If each returns a structured form, the
    fast solver runs. If one returns a matrix, the dense solver runs, with the status
    `DENSE_SOLVER`. Each new function compiles anew.

    Args:
        sets: Balanced sets of standardised rows, from `partition`, `sets_of` or
            `multiclass_sets_of`.
        params: σ², the costs, the ridge and the safeguards.
        n_components: Keep at most this many eigenvectors. The default is all v - 1 with a positive
            eigenvalue, or `dim` in the ablations without the constraint.
        solver: `"fast"` is exact and linear in v. `"dense"` is the paper's cubic route.
        ablation: One of `ABLATIONS`. Those without the constraint always take the dense route.
        within: `f(sets)` in place of `within_scatter`. It returns a `Scatter` or a matrix.
        between: `f(sets, cost, majority_cost)` in place of `between_scatter`, likewise. It is
            scaled down if it passes the cap.
        uncorrelated: `f(sets, sigma2)` in place of `uncorrelated_matrix`. It returns a
            `CrossCovariance` or a matrix. Only components with a positive eigenvalue are kept.
        similarity: `f(squared_distances, sigma2) -> α` in place of the Gaussian, for either solver.
            It must work element by element.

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
    definitions = definitions_of(within, between, uncorrelated, similarity)
    clean = cleaned(sets)
    params = Params._make(a if a is None else jnp.asarray(a, clean.blocks.dtype) for a in params)
    ridges = jnp.asarray(params.ridge), jnp.asarray(params.ridge_floor)
    s = factorised(clean, definitions.s(clean, {}), *ridges)
    return fit_factorised(clean, s, params, definitions, {}, n_components, solver, ablation)


def check_options(n_components: int | None, solver: str, ablation: str | None) -> None:
    """Refuses an invalid structural option."""
    check_name("solver", solver, ("fast", "dense"))
    if ablation is not None:
        check_name("ablation", ablation, ABLATIONS)
    if n_components is not None and not is_count(n_components):
        raise InputError(f"n_components must be a positive integer or None, not {n_components!r}.")


def fit_factorised(
    sets: Sets,
    s: Within,
    params: Params,
    definitions: Definitions,
    values: Values,
    n_components: int | None,
    solver: str,
    ablation: str | None,
) -> tuple[AnyModel, Info]:
    """`fit`, after the work that a grid shares. `values` holds the definitions' own parameters."""
    costs: tuple[Any, Any] = params.cost, params.majority_cost
    if ablation in ("nocost", "noboth"):
        costs = (jnp.ones_like(sets.v),) * 2
    d = definitions.d(sets, *costs, values)
    constrained = ablation not in ("nowei", "noboth")
    if constrained:
        h = definitions.h(sets, params.sigma2, values)
        solved = solve(sets, s, d, h, n_components, solver)
    else:
        solved = solve_unconstrained(sets, s, d, n_components)

    smallest = jax.tree.map(jnp.min, params)
    are_valid = all_finite(params) & none_negative(smallest) & (smallest.sigma2 > 0)
    status = first_status(
        (~(sets.row_mask.any() & sets.set_mask.any()), Status.MISSING_CLASS),
        (_all_rows_equal(sets), Status.NO_VARIANCE),
        (~jnp.isfinite(sets.sum_of_squares()), Status.NON_FINITE),
        (~are_valid, Status.INVALID_INPUT),
        *solved.failures,
        (~all_finite((solved.projections, s.factors.ridge)), Status.NON_FINITE),
        (constrained & (sets.v <= sets.num_classes), Status.FEW_SETS),
        (solver == "fast" and solved.left_structure, Status.DENSE_SOLVER),
        (solved.cost_factor < 1, Status.COST_CAPPED),
    )
    model = model_of(sets, solved.projections, params.constant_coordinate)
    info = Info(
        status=status,
        total_cost=solved.cost_factor * pair_costs(sets, *costs).sum() / 2,
        ridge=s.factors.ridge,
        num_sets=sets.set_mask.sum(dtype=jnp.int32),
        eigenvalues=solved.eigenvalues,
    )

    def usable(leaf: jax.Array) -> jax.Array:
        is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
        return jnp.where(has_failed(status), 0, leaf) if is_float else leaf

    return jax.tree.map(usable, (model, info))


def _all_rows_equal(sets: Sets) -> jax.Array:
    first = sets.blocks[jnp.argmax(sets.set_mask), jnp.argmax(sets.row_mask)]
    real = sets.set_mask[:, None] & sets.real_rows()[None, :]
    return keep_rows(real, sets.rows() == first[None, None, :], True).all()
