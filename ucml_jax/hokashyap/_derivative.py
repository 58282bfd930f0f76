"""The derivative of J's minimum, by the implicit function theorem.

With the best margins b, J is a weighted squared hinge loss of the weights w = (u, v, bias). At a
minimum ∇J = 0 whatever the inputs t, so dw = -(∇²J)⁻¹ (∂∇J/∂t) dt. No step of the solver is kept.
"""

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from ucml_jax._core import linalg
from ucml_jax._core.arrays import einsum
from ucml_jax.hokashyap._problem import Model, Problem, as_columns, best_errors, margins, penalty
from ucml_jax.hokashyap._steps import with_ridge

_inverse = linalg.unbatched(jnp.linalg.inv)


def minimum_tangents(
    model: Model, inputs: tuple[Problem, jax.Array], tangents: tuple[Problem, jax.Array]
) -> tuple[Model, jax.Array]:
    """How the model that minimises J, and J there, move when the problem and c do."""
    is_vector = len(model.u) == 1
    weights, unravel = ravel_pytree(model[1:] if is_vector else model[:])

    def as_model(weights: jax.Array, fixed_u: jax.Array) -> Model:
        return Model(fixed_u, *unravel(weights)) if is_vector else Model(*unravel(weights))

    def loss(weights: jax.Array, problem: Problem, c: jax.Array) -> jax.Array:
        moved = as_model(weights, model.u)
        errors = best_errors(problem, 1 - margins(problem, moved))
        return (problem.membership * errors**2).sum() + penalty(problem, moved, c)

    hessian = jax.hessian(loss)(weights, *inputs)
    if not is_vector:
        hessian += jnp.diagonal(hessian)[:-1].mean() * _factoring_curvature(inputs[0], model)
    _, (value, gradient) = jax.jvp(
        lambda *inputs: jax.value_and_grad(loss)(weights, *inputs), inputs, tangents
    )
    inverse = _inverse(with_ridge(hessian, jnp.zeros_like(weights)))
    return as_model(-einsum("ab,b->a", inverse, gradient), jnp.zeros_like(model.u)), value


def _factoring_curvature(problem: Problem, model: Model) -> jax.Array:
    """A term for the Hessian that leaves the derivative as it is, and its system well conditioned.

    For any invertible G, (u G, v G⁻ᵀ) scores as (u, v) does. Only c curves J along G, so rounding
    swallows a small c, and nothing curves it where G is a rotation. But every solution has
    p·uᵀu = q·vᵀv, and we take the derivative that does not rotate. Together those say that
    p·uᵀdu = q·dvᵀv, so the solution never moves along the normal of any of these equations.
    """
    u = as_columns(model.u)
    v = as_columns(model.v)
    p, q = problem.sides
    rank = u.shape[1]
    identity = jnp.eye(rank, dtype=u.dtype)
    by_u = p * einsum("pi,jr->ijpr", u, identity).reshape(rank**2, -1)
    by_v = -q * einsum("qj,ir->ijqr", v, identity).reshape(rank**2, -1)
    normals = jnp.concatenate([by_u, by_v, jnp.zeros((rank**2, 1), u.dtype)], axis=1)
    lengths = (normals**2).sum(1, keepdims=True)
    return einsum("ka,kb->ab", normals, normals / jnp.where(lengths > 0, lengths, 1))
