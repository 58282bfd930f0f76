"""The objective that both solvers minimise, and the arrays that they share.

    J = Σ s_i (y_i (uᵀA_i v + bias) - 1 - b_i)² + c (p‖u‖² + q‖v‖²),    b ≥ 0,

for patterns A_i of shape p × q, memberships s_i and signs y_i. With p = 1, u stays at 1. At a
rank r above 1, u is p × r and v is q × r, and the score sums over their columns.
"""

import dataclasses
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core import linalg
from ucml_jax._core.arrays import (
    as_float,
    as_mask,
    as_vectors,
    check_labels,
    check_per_row,
    check_values,
    einsum,
    keep_rows,
    pad_to,
)
from ucml_jax._core.method import is_count
from ucml_jax.hokashyap._patterns import TracedShape, check_room

STARTS = ("svd", "constant")
WEIGHTINGS = ("loss", "features")
LOSSES = ("squared_hinge", "squared")


class Params(NamedTuple):
    """The solvers' numbers. They are pytree leaves, so a new value never recompiles.

    Attributes:
        c: The strength of the regulariser.
        rho: The Ho-Kashyap step size, between 0 and 1.
        tolerance: A fit has converged when a step moves b by less than this, and the weights by
            less than this share of their size.
        max_steps: The most steps to take; a fit that needs more says so in its status.
        initial_margin: Where b starts.
    """

    c: ArrayLike = 1.0
    rho: ArrayLike = 0.99
    tolerance: ArrayLike = 1e-4
    max_steps: ArrayLike = 1000
    initial_margin: ArrayLike = 1e-6


class Model(NamedTuple):
    """The score of a pattern A is uᵀA v + bias, and is positive for the minority.

    At rank 1, u is [p] and v is [q]. At a rank r above that, they are [p, r] and [q, r], and the
    score is Σ_k u_kᵀA v_k + bias over their columns.
    """

    u: jax.Array
    v: jax.Array
    bias: jax.Array

    @property
    def weights(self) -> jax.Array:
        """u vᵀ [p, q]: each entry's weight in the score."""
        return (as_columns(self.u)[:, None] * as_columns(self.v)[None]).sum(2)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Problem:
    """Weighted training patterns, from `make_problem`. Nothing in it depends on `Params`.

    Attributes:
        signed: y_i·[A_i's stacked columns, 1] as columns [p·q + 1, n].
        membership: s [n], zero for a masked row.
        gram: The weighted Gram matrix of `signed`; both normal equations are contractions of it.
            It is `None` where it would be larger than `signed`, as for images.
        shape: (p, q).
        grid: The shape in which entries are neighbours, for the penalty on roughness. It is
            `shape`, unless matrix patterns were reshaped to vectors.
        loss: As in `fit`.
        penalise_bias: As in `fit`.
        traced: Set only inside a sweep that pads its rows. The patterns then have this shape, and
            `shape` is the lengths of u and v, whose further entries stay zero.
    """

    signed: jax.Array
    membership: jax.Array
    gram: jax.Array | None
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    grid: tuple[int, int] = dataclasses.field(metadata={"static": True})
    loss: str = dataclasses.field(default="squared_hinge", metadata={"static": True})
    penalise_bias: bool = dataclasses.field(default=False, metadata={"static": True})
    traced: TracedShape | None = None

    @property
    def sides(self) -> Any:
        """p and q, whether they are static or traced."""
        return self.shape if self.traced is None else self.traced.sides

    def reshaped(self, shape: tuple[int, int]) -> "Problem":
        """The same rows as patterns of another shape, padded with zeros if it is larger.

        Args:
            shape: (p, q).

        Returns:
            The problem in that shape.
        """
        dim = len(self.signed) - 1
        check_room(shape, dim)

        def widened(a: jax.Array) -> jax.Array:
            return jnp.concatenate([pad_to(a[:-1], [shape[0] * shape[1]]), a[-1:]])

        signed = widened(self.signed)
        has_gram = self.gram is not None and len(signed) <= signed.shape[1]
        gram = widened(widened(jnp.asarray(self.gram)).T) if has_gram else None
        grid = self.grid if shape == (1, dim) else shape
        return dataclasses.replace(self, signed=signed, gram=gram, shape=shape, grid=grid)

    def with_signed(self, signed: jax.Array) -> "Problem":
        """The problem with other rows, and their Gram matrix.

        Args:
            signed: Replaces the attribute.

        Returns:
            The new problem.
        """
        gram = None
        if len(signed) <= signed.shape[1]:
            gram = einsum("an,bn->ab", signed * self.membership[None, :], signed)
        return dataclasses.replace(self, signed=signed, gram=gram)


class State(NamedTuple):
    """A solver's state: the model, the margins b [n], and Σ s_i (1 + b_i)·`signed`_i."""

    model: Model
    b: jax.Array
    target: jax.Array


def make_problem(
    patterns: ArrayLike,
    y: ArrayLike,
    s: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    weighting: str = "loss",
    loss: str = "squared_hinge",
    penalise_bias: bool = False,
) -> Problem:
    """Gathers the arrays that every step needs.

    Args:
        patterns: Standardised patterns [n, p, q], or rows [n, q] when p = 1.
        y: Labels [n]: 1 for the minority, else 0.
        s: Memberships [n]; all 1 by default.
        mask: Which rows are real [n]; all by default.
        weighting: As in `fit`.
        loss: As in `fit`.
        penalise_bias: As in `fit`.

    Returns:
        The problem, for `solve` or for single steps.
    """
    check_name("weighting", weighting, WEIGHTINGS)
    check_name("loss", loss, LOSSES)
    valid = check_rows(patterns, y, s, mask)
    x = _matrices(patterns)
    labels = jnp.asarray(y)
    used = as_mask(mask, len(x))
    membership = keep_rows(
        used, jnp.ones(len(x), x.dtype) if s is None else jnp.asarray(s, x.dtype)
    )
    rows = as_vectors(x)
    if weighting == "features":
        rows = rows * membership[:, None]
        membership = used.astype(x.dtype)
    membership = jnp.where(valid, membership, jnp.nan)  # `solve` makes a status of this.
    rows = pad_to(rows, [len(rows), rows.shape[1] + 1], fill=1)
    signed = keep_rows(used, keep_rows(labels.astype(jnp.int32) > 0, rows, -rows)).T
    shape = x.shape[1], x.shape[2]
    return Problem(signed, membership, None, shape, shape, loss, penalise_bias).with_signed(signed)


def init(problem: Problem, params: Params, *, start: str = "svd", rank: int = 1) -> State:
    """Makes the state before the first step.

    Args:
        problem: From `make_problem`.
        params: The solver's numbers.
        start: `"svd"` starts u at the top left singular vectors of Σ s_i y_i (A_i - Ā).
            `"constant"` is u = 0.5, which can be a dead point, as with one-hot columns.
        rank: As in `fit`.

    Returns:
        The state, with v and the bias at zero.
    """
    check_name("start", start, STARTS)
    if not is_count(rank):
        raise InputError(f"rank must be a positive integer, not {rank!r}.")
    p, q = problem.shape
    dtype = problem.signed.dtype
    rank = min(rank, p, q)
    if rank > 1 and start == "constant":
        raise InputError('Equal columns of u stay equal, so a rank above 1 needs start="svd".')
    u = jnp.where(jnp.arange(p) < problem.sides[0], 1 if p == 1 else 0.5, 0).astype(dtype)
    if p > 1 and start == "svd":
        total = einsum("an,n->a", problem.signed, problem.membership)
        means, _ = column_moments(problem)
        pull = jnp.nan_to_num(_unstacked(problem, (total - total[-1] * means)[:-1]))
        u = linalg.eigh(einsum("qa,qb->ab", pull, pull))[1][:, ::-1][:, :rank]
        u = u * jnp.sign(jnp.take_along_axis(u, jnp.argmax(abs(u), 0)[None], 0))
        u = u if rank > 1 else u[:, 0]
    model = Model(u, jnp.zeros((q, *u.shape[1:]), dtype), jnp.zeros((), dtype))
    margin = params.initial_margin if problem.loss == "squared_hinge" else 0
    b = jnp.where(problem.membership > 0, jnp.asarray(margin, dtype), 0)
    return state_of(problem, model, b)


def objective(problem: Problem, state: State, params: Params) -> jax.Array:
    """The objective at a state's model and margins.

    Args:
        problem: From `make_problem`.
        state: From `init` or an earlier step.
        params: The solver's numbers.

    Returns:
        J = Σ s_i (y_i (uᵀA_i v + bias) - 1 - b_i)² + c (p‖u‖² + q‖v‖²).
    """
    errors = margins(problem, state.model) - 1 - state.b
    return (problem.membership * errors**2).sum() + penalty(problem, state.model, params.c)


@jax.jit
def decision_function(model: Model, patterns: ArrayLike) -> jax.Array:
    """Scores patterns.

    Args:
        model: From `fit` or `solve`.
        patterns: Standardised patterns [n, p, q], or rows [n, q] when p = 1.

    Returns:
        uᵀA v + bias [n], which is positive for the minority.
    """
    x = _matrices(patterns).astype(model.v.dtype)
    chex.assert_shape(x, (None, len(model.u), len(model.v)))
    return einsum("npq,pq->n", x, model.weights) + model.bias


def check_rows(patterns: Any, y: Any, s: Any, mask: Any) -> Any:
    """Refuses real rows' bad labels or memberships. Of traced ones, says whether they are good."""
    for name, values in {"y": y, "s": s, "mask": mask}.items():
        check_per_row(name, values, len(patterns))
    return check_labels(y, mask) & check_values(
        lambda s, used: ((s >= 0) & (s < np.inf) | ~used.astype(bool)).all(),
        "Memberships must be finite, and none may be negative.",
        1 if s is None else s,
        True if mask is None else mask,
    )


def check_params(params: Params) -> Any:
    """Refuses parameters outside their ranges. Of traced ones, says whether they are inside."""
    return check_values(
        lambda c, rho, margin: (c >= 0) & (margin >= 0) & (rho >= 0) & (rho <= 1),
        "c and initial_margin must be zero or more, and rho from 0 to 1.",
        *(params.c, params.rho, params.initial_margin),
    )


def state_of(problem: Problem, model: Model, b: jax.Array) -> State:
    """Completes a state from its model and margins."""
    return State(model, b, einsum("an,n->a", problem.signed, problem.membership * (1 + b)))


def flat_weights(problem: Problem, model: Model) -> jax.Array:
    """[u vᵀ's stacked columns, bias], the weights of the rows of `Problem.signed`."""
    if problem.traced is None or len(model.u) == 1:
        return jnp.append(model.weights.T.ravel(), model.bias)
    _, row, column = problem.traced
    return jnp.append(model.weights.at[row, column].get(mode="fill", fill_value=0), model.bias)


def _unstacked(problem: Problem, entries: jax.Array) -> jax.Array:
    """The transposed pattern [q, p] whose stacked columns these are."""
    p, q = problem.shape
    if problem.traced is None:
        return entries.reshape(q, p)
    _, row, column = problem.traced
    return jnp.zeros((q, p), entries.dtype).at[column, row].set(entries, mode="drop")


def margins(problem: Problem, model: Model) -> jax.Array:
    """y_i (uᵀA_i v + bias)."""
    return einsum("a,an->n", flat_weights(problem, model), problem.signed)


def best_errors(problem: Problem, slack: jax.Array) -> jax.Array:
    """1 + b - margin at the best b, given the slack 1 - margin."""
    return jax.nn.relu(slack) if problem.loss == "squared_hinge" else slack


def ridges(problem: Problem, model: Model, c: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """The penalty's factor for each square in (u; bias), and in (v; bias): c·p, c·q and 0."""
    p, q = problem.sides
    c = jnp.asarray(c, model.v.dtype)
    bias = c * q * int(problem.penalise_bias)
    return (
        jnp.append(jnp.full(model.u.size, c * p), bias),
        jnp.append(jnp.full(model.v.size, c * q), bias),
    )


def penalty(problem: Problem, model: Model, c: ArrayLike) -> jax.Array:
    """c (p‖u‖² + q‖v‖²), with the bias among the entries of v if it is penalised."""
    u_ridge, v_ridge = ridges(problem, model, c)
    u_part = (u_ridge[:-1] * model.u.ravel() ** 2).sum()
    return u_part + (v_ridge * jnp.append(model.v, model.bias) ** 2).sum()


def column_moments(problem: Problem) -> tuple[jax.Array, jax.Array]:
    """The weighted mean and mean square of each of the unsigned rows' entries [p·q + 1]."""
    if problem.gram is None:
        weighted = problem.signed * problem.membership[None, :]
        sums = einsum("an,n->a", weighted, problem.signed[-1])
        squares = (weighted * problem.signed).sum(1)
    else:
        sums = problem.gram[-1]
        squares = jnp.diagonal(problem.gram)
    total = jnp.maximum(sums[-1], jnp.finfo(sums.dtype).tiny)
    return sums / total, squares / total


def as_columns(factor: jax.Array) -> jax.Array:
    """u or v with a column for each term, even at rank 1."""
    return factor.reshape(len(factor), -1)


def _matrices(patterns: ArrayLike) -> jax.Array:
    x = as_float(patterns)
    chex.assert_rank(x, {2, 3})
    return x[:, None, :] if x.ndim == 2 else x
