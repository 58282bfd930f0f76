"""The three terms of DeepUCML's loss."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax._core.arrays import as_float, safe_sqrt


def within_term(features: ArrayLike) -> jax.Array:
    """The within-class scatter. As in UCML's Eq. 1, a class's mean is taken over all sets.

    Args:
        features: The majority's and then the minority's [2, n, v, k], for n rows in each of v sets.

    Returns:
        The mean of ‖y - μ‖², with μ the mean of y's class.

    >>> print(within_term(jnp.array([[0.0, 2.0], [5.0, 5.0]])[..., None, None]))
    0.5
    """
    y = _checked(features)
    return ((y - y.mean((1, 2), keepdims=True)) ** 2).sum(-1).mean()


def between_term(features: ArrayLike, cost: ArrayLike = 1.0) -> jax.Array:
    """The cost-sensitive between-class scatter, as its shortfall from a margin of 1.

    Without a margin, a network could raise the scatter for ever by scaling its output.

    Args:
        features: The majority's and then the minority's [2, n, v, k], for n rows in each of v sets.
        cost: The weight of the minority's term.

    Returns:
        (b₀ + cost·b₁) / (1 + cost), where b_i is the mean of max(0, 1 - ‖y - μ‖)² over class i,
        and μ is the other class's mean over all sets.

    >>> print(between_term(jnp.array([[0.0], [0.5]])[..., None, None]))
    0.25
    """
    y = _checked(features)
    distances = safe_sqrt(((y - y.mean((1, 2), keepdims=True)[::-1]) ** 2).sum(-1))
    costs = jnp.array([1, cost], y.dtype)
    return (costs[:, None, None] / costs.mean() * jax.nn.relu(1 - distances) ** 2).mean()


def uncorrelated_term(features: ArrayLike) -> jax.Array:
    """The squared correlation between different sets' errors, from 0 to 1.

    Every set must be given the same rows. With e_j a row's features in set j less that set's mean
    of the row's class, C_jl is the sum of e_jᵀe_l over the rows.

    Args:
        features: The majority's and then the minority's [2, n, v, k], for n rows in each of v sets.

    Returns:
        The square of mean_{j≠l} C_jl / mean_j C_jj, and 0 for one set.

    >>> print(uncorrelated_term(jnp.arange(8.0).reshape(2, 2, 2, 1)))
    1.0
    """
    y = _checked(features)
    errors = y - y.mean(1, keepdims=True)
    own, every_pair = (errors**2).sum(), (errors.sum(2) ** 2).sum()
    # The floor keeps the gradient finite once a network's output has shrunk to nothing.
    return ((every_pair - own) / (max(1, y.shape[2] - 1) * jnp.maximum(own, 1e-12))) ** 2


def _checked(features: ArrayLike) -> jax.Array:
    y = as_float(features)
    chex.assert_shape(y, (2, None, None, None))
    return y
