"""The objective that both solvers minimise, and the arrays that they share.

    J = Σ s_i (y_i (uᵀA_i v + bias) - 1 - b_i)² + c (p‖u‖² + q‖v‖²),    b ≥ 0,

for patterns A_i of shape p × q, memberships s_i and signs y_i. With p = 1, u stays at 1.
"""

import dataclasses
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import check_name
from ucml_jax._core import linalg
from ucml_jax._core.arrays import (
    as_float,
    as_mask,
    as_vectors,
    check_per_row,
    einsum,
    holds,
    holds_for_labels,
    keep_rows,
)
from ucml_jax.hokashyap._patterns import check_room

STARTS = ("svd", "constant")
WEIGHTINGS = ("loss", "features")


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
    """The score of a pattern A is uᵀA v + bias, and is positive for the minority."""

    u: jax.Array
    v: jax.Array
    bias: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Problem:
    """Weighted training patterns, from `make_problem`. Nothing in it depends on `Params`.

    Attributes:
        signed: y_i·[A_i's stacked columns, 1] as columns [p·q + 1, n].
        membership: s [n], zero for a masked row.
        gram: The weighted Gram matrix of `signed`; both normal equations are contractions of it.
        shape: (p, q).
    """

    signed: jax.Array
    membership: jax.Array
    gram: jax.Array
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})

    def reshaped(self, shape: tuple[int, int]) -> "Problem":
        """The same rows as patterns of another shape, padded with zeros if it is larger.

        Args:
            shape: (p, q).

        Returns:
            The problem in that shape.
        """
        dim = len(self.gram) - 1
        check_room(shape, dim)

        def widened(a: jax.Array) -> jax.Array:
            zeros = jnp.zeros((shape[0] * shape[1] - dim, a.shape[1]), a.dtype)
            return jnp.concatenate([a[:-1], zeros, a[-1:]])

        return Problem(widened(self.signed), self.membership, widened(widened(self.gram).T), shape)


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
) -> Problem:
    """Gathers the arrays that every step needs.

    Args:
        patterns: Standardised patterns [n, p, q], or rows [n, q] when p = 1.
        y: Labels [n]: 1 for the minority, else 0.
        s: Memberships [n]; all 1 by default.
        mask: Which rows are real [n]; all by default.
        weighting: As in `fit`.

    Returns:
        The problem, for `solve` or for single steps.
    """
    check_name("weighting", weighting, WEIGHTINGS)
    valid = holds_for_rows(patterns, y, s, mask)
    x, labels = _matrices(patterns), jnp.asarray(y)
    used = as_mask(mask, len(x))
    membership = keep_rows(
        used, jnp.ones(len(x), x.dtype) if s is None else jnp.asarray(s, x.dtype)
    )
    rows = as_vectors(x)
    if weighting == "features":
        rows, membership = rows * membership[:, None], used.astype(x.dtype)
    membership = jnp.where(valid, membership, jnp.nan)  # `solve` makes a status of this.
    rows = jnp.pad(rows, ((0, 0), (0, 1)), constant_values=1)
    signed = keep_rows(used, keep_rows(labels.astype(jnp.int32) > 0, rows, -rows)).T
    gram = einsum("an,bn->ab", signed * membership[None, :], signed)
    return Problem(signed, membership, gram, (x.shape[1], x.shape[2]))


def init(problem: Problem, params: Params, *, start: str = "svd") -> State:
    """Makes the state before the first step.

    Args:
        problem: From `make_problem`.
        params: The solver's numbers.
        start: `"svd"` starts u at the top left singular vector of Σ s_i y_i (A_i - Ā).
            `"constant"` is u = 0.5, which can be a dead point, as with one-hot columns.

    Returns:
        The state, with v and the bias at zero.
    """
    check_name("start", start, STARTS)
    (p, q), dtype = problem.shape, problem.gram.dtype
    u = jnp.full(p, 1 if p == 1 else 0.5, dtype)
    if p > 1 and start == "svd":
        total = einsum("an,n->a", problem.signed, problem.membership)
        mean = problem.gram[-1] / jnp.maximum(problem.gram[-1, -1], jnp.finfo(dtype).tiny)
        pull = jnp.nan_to_num((total - total[-1] * mean)[:-1].reshape(q, p))
        u = linalg.eigh(einsum("qa,qb->ab", pull, pull))[1][:, -1]
        u = u * jnp.sign(u[jnp.argmax(abs(u))])
    model = Model(u, jnp.zeros(q, dtype), jnp.zeros((), dtype))
    b = jnp.where(problem.membership > 0, jnp.asarray(params.initial_margin, dtype), 0)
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
    sizes = penalty(state.model)
    return (problem.membership * errors**2).sum() + jnp.asarray(params.c, sizes.dtype) * sizes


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
    return einsum("npq,pq->n", x, jnp.outer(model.u, model.v)) + model.bias


def holds_for_rows(patterns: Any, y: Any, s: Any, mask: Any) -> Any:
    """`holds`, for the rules on the real rows' labels and memberships."""
    for name, values in {"y": y, "s": s, "mask": mask}.items():
        check_per_row(name, values, len(patterns))
    return holds_for_labels(y, mask) & holds(
        lambda s, used: ((s >= 0) & (s < np.inf) | ~used.astype(bool)).all(),
        "Memberships must be finite, and none may be negative.",
        1 if s is None else s,
        True if mask is None else mask,
    )


def holds_for_params(params: Params) -> Any:
    """`holds`, for the parameters' ranges."""
    return holds(
        lambda c, rho, margin: (c >= 0) & (margin >= 0) & (rho >= 0) & (rho <= 1),
        "c and initial_margin must be zero or more, and rho from 0 to 1.",
        *(params.c, params.rho, params.initial_margin),
    )


def state_of(problem: Problem, model: Model, b: jax.Array) -> State:
    """Completes a state from its model and margins."""
    return State(model, b, einsum("an,n->a", problem.signed, problem.membership * (1 + b)))


def flat_weights(model: Model) -> jax.Array:
    """[u vᵀ's stacked columns, bias], the weights of the rows of `Problem.signed`."""
    return jnp.append(jnp.outer(model.v, model.u).ravel(), model.bias)


def margins(problem: Problem, model: Model) -> jax.Array:
    """y_i (uᵀA_i v + bias)."""
    return einsum("a,an->n", flat_weights(model), problem.signed)


def penalty(model: Model) -> jax.Array:
    """p‖u‖² + q‖v‖², which c multiplies."""
    u, v, _ = model
    return len(u) * (u**2).sum() + len(v) * (v**2).sum()


def _matrices(patterns: ArrayLike) -> jax.Array:
    x = as_float(patterns)
    chex.assert_rank(x, {2, 3})
    return x[:, None, :] if x.ndim == 2 else x
