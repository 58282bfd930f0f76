"""Eq. 10's problem as the definitions give it: in the fast solver's structure, or as matrices."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import einsum
from ucml_jax._core.method import Params
from ucml_jax._core.multiset import AnySets, Factors, Sets, cleaned, ridge_for, solve_ridge_systems
from ucml_jax._core.parts import UserStep, user_step
from ucml_jax.ucml._forms import (
    CrossCovariance,
    Scatter,
    checked_matrix,
    checked_mean_weights,
    checked_row_weights,
    structured_version,
)
from ucml_jax.ucml._matrices import Similarity, between_scatter, uncorrelated_matrix, within_scatter

Function = Callable[..., Any]


class Definitions(NamedTuple):
    """The functions that give S, D and H, and the similarity if it is not the Gaussian."""

    within: UserStep
    between: UserStep
    uncorrelated: UserStep
    similarity: UserStep | None

    def s(self, sets: Sets, params: Params) -> Any:
        """Calls the definition of S, with any of its own parameters that `params` holds."""
        return _bound(self.within, params)(sets)

    def d(self, sets: Sets, cost: Any, majority_cost: Any, params: Params) -> Any:
        """Calls the definition of D."""
        return _bound(self.between, params)(sets, cost, majority_cost)

    def h(self, sets: Sets, sigma2: Any, params: Params) -> Any:
        """Calls the definition of H."""
        keywords = {"similarity": _bound(self.similarity, params)} if self.similarity else {}
        return _bound(self.uncorrelated, params)(sets, sigma2, **keywords)


def definitions_of(
    within: Function | None = None,
    between: Function | None = None,
    uncorrelated: Function | None = None,
    similarity: Similarity | None = None,
) -> Definitions:
    """Refuses a function that cannot serve, and reads each one's parameters. `None` is ours."""
    of_s = user_step("within", _or(within, within_scatter), ["sets"])
    of_d = user_step("between", _or(between, between_scatter), ["sets", "cost", "majority_cost"])
    of_h = user_step("uncorrelated", _or(uncorrelated, uncorrelated_matrix), ["sets", "sigma2"])
    own = {name: value for name, value in of_h.params.items() if name != "similarity"}
    of_h = UserStep(of_h.role, of_h.function, own)
    if similarity is None:
        return Definitions(of_s, of_d, of_h, None)
    if "similarity" not in inspect.signature(of_h.function).parameters:
        raise InputError(
            "A similarity enters through H, so the uncorrelated function must take the keyword "
            "similarity, as ucml.uncorrelated_matrix does. Add it, or leave similarity out."
        )
    alpha = user_step("similarity", similarity, ["squared_distances", "sigma2"])
    return Definitions(of_s, of_d, of_h, alpha)


def is_structured_s(sets: Sets, form: Any) -> bool:
    """Whether the fast solver can take this S."""
    return isinstance(form, Scatter) and form.sets is sets


def is_structured_d(sets: Sets, form: Any) -> bool:
    """Whether the fast solver can take this D."""
    return is_structured_s(sets, form) and form.row_weights is None


def is_structured_h(sets: Sets, form: Any) -> bool:
    """Whether the fast solver can take this H."""
    return isinstance(form, CrossCovariance) and form.sets is sets


class Within(NamedTuple):
    """S + εI, factorised: the work that a grid of σ² and costs shares.

    It has either the weights of a `Scatter` or a matrix. Beside a matrix, the factors are those of
    the unweighted G_j, and serve only when there are few sets.
    """

    factors: Factors
    row_weights: jax.Array | None = None
    mean_weights: jax.Array | None = None
    matrix: jax.Array | None = None

    def dense(self, sets: Sets) -> jax.Array:
        """S."""
        if self.matrix is not None:
            return self.matrix
        assert self.mean_weights is not None
        return Scatter(sets, self.mean_weights, self.row_weights).dense()


def factorised(sets: Sets, form: Any, ridge: jax.Array, ridge_floor: jax.Array) -> Within:
    """Sizes the ridge by what the definition of S returned, and solves each set's system."""
    if not is_structured_s(sets, form):
        matrix = checked_matrix("within", sets, form)
        size = ridge_for(sets, jnp.trace(matrix), sets.sum_of_squares(), ridge, ridge_floor)
        return Within(solve_ridge_systems(sets, size), matrix=matrix)

    mean_weights = checked_mean_weights(sets, form.mean_weights)
    weights = jnp.asarray(0 if form.row_weights is None else form.row_weights, ridge.dtype)
    if weights.ndim:
        weights = checked_row_weights(sets, weights)
        total = (weights * (sets.rows() ** 2).sum(-1)).sum()
    else:
        total = weights * sets.sum_of_squares()
    means = sets.means()
    trace = total + (mean_weights * einsum("vid,vld->il", means, means)).sum()
    size = ridge_for(sets, trace, total, ridge, ridge_floor)
    return Within(solve_ridge_systems(sets, size, weights), weights, mean_weights)


@functools.partial(jax.jit, static_argnames="within")
def relative_ridge(
    sets: AnySets,
    ridge: ArrayLike = 1e-3,
    ridge_floor: ArrayLike = 0.0,
    *,
    within: Function | None = None,
) -> jax.Array:
    """The ε that `fit` adds to S: ridge·tr(S)/(v·dim), and never below rounding error.

    Args:
        sets: The balanced sets.
        ridge: As in `Params`.
        ridge_floor: As in `Params`.
        within: The definition of S, as in `fit`.

    Returns:
        ε, for `cap_cost` and `solve_dense`.
    """
    clean = cleaned(sets)
    sizes = (jnp.asarray(size, clean.blocks.dtype) for size in (ridge, ridge_floor))
    return factorised(clean, definitions_of(within).s(clean, {}), *sizes).factors.ridge


def _or(function: Function | None, default: Function) -> Function:
    return default if function is None else function


def _bound(step: UserStep, params: Params) -> Function:
    own = {name: params[name] for name in step.params if name in params}
    return functools.partial(structured_version(step.function), **own)
