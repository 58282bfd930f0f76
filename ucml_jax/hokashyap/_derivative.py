"""The derivative of J's minimum, by the implicit function theorem.

With the best margins b, J is a weighted squared hinge loss of the weights w = (u, v, bias). At a
minimum ∇J = 0 whatever the inputs t, so dw = -(∇²J)⁻¹ (∂∇J/∂t) dt. No step of the solver is kept.
"""

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from ucml_jax._core import linalg
from ucml_jax._core.arrays import einsum
from ucml_jax.hokashyap._problem import Model, Problem, margins, penalty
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
        slack = jax.nn.relu(1 - margins(problem, moved))
        return (problem.membership * slack**2).sum() + c * penalty(moved)

    hessian = jax.hessian(loss)(weights, *inputs)
    if not is_vector:
        hessian += _scale_curvature(model, jnp.diagonal(hessian)[:-1].mean())
    _, (value, gradient) = jax.jvp(
        lambda *inputs: jax.value_and_grad(loss)(weights, *inputs), inputs, tangents
    )
    inverse = _inverse(with_ridge(hessian, jnp.zeros_like(weights)))
    return as_model(-einsum("ab,b->a", inverse, gradient), jnp.zeros_like(model.u)), value


def _scale_curvature(model: Model, size: jax.Array) -> jax.Array:
    """A term for the Hessian that leaves the derivative as it is, and its system well conditioned.

    (a·u, v/a) scores as (u, v) does, so only c curves J along a, and rounding swallows a small c.
    But every solution has p‖u‖² = q‖v‖², so it never moves along the normal of that surface.
    """
    u, v, _ = model
    normal = jnp.append(jnp.concatenate([len(u) * u, -len(v) * v]), 0)
    length = (normal**2).sum()
    return size * jnp.outer(normal, normal / jnp.where(length > 0, length, 1))
