"""The fitted network, and its scores."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from ucml_jax import ucml
from ucml_jax._core.arrays import as_rows, check_row_shape, chunk_elements, einsum, map_chunks
from ucml_jax._core.method import refuse_composed

COMPONENTS = 3
"""The number of features in each set, as in a UCML model."""


class Model(NamedTuple):
    """A fitted DeepUCML classifier: a hidden layer, and a UCML model of its output.

    Attributes:
        weights: The hidden layer's weights [dim, hidden]; zero for a column that did not vary.
        bias: Its biases [hidden].
        centre: The point [hidden] midway between the classes, from which angles are measured.
        sets: Each set's linear map, and the features of the training rows that it keeps.
    """

    weights: jax.Array
    bias: jax.Array
    centre: jax.Array
    sets: ucml.Model


def hidden_layer(weights: jax.Array, bias: jax.Array, x: jax.Array) -> jax.Array:
    """max(0, asinh(x)·weights + bias). The asinh draws in the long tails that tables have."""
    products = einsum("...d,dh->...h", jnp.arcsinh(x), weights)
    return jax.nn.relu(products + jnp.broadcast_to(bias, products.shape))


def project(model: Model, x: ArrayLike) -> jax.Array:
    """Computes each set's features, W_jᵀ(max(0, asinh(x)·weights + bias) - centre).

    Args:
        model: From `method(scaler=None)`.
        x: Standardised rows [n, dim].

    Returns:
        Features [n, sets, 3].
    """
    return _through_network(ucml.project, model, x)


def soft_score(model: Model, x: ArrayLike) -> jax.Array:
    """`ucml.soft_score` on the learned features."""
    return _through_network(ucml.soft_score, model, x)


def vote_share(model: Model, x: ArrayLike) -> jax.Array:
    """`ucml.vote_share` on the learned features."""
    return _through_network(ucml.vote_share, model, x)


@jax.jit(static_argnums=0)
def _through_network(
    function: Callable[[ucml.Model, jax.Array], jax.Array], model: Model, x: ArrayLike
) -> jax.Array:
    refuse_composed(model)
    rows = as_rows(jnp.asarray(x, model.weights.dtype))
    check_row_shape(rows, model.weights.shape[:1])

    def apply(chunk: jax.Array) -> jax.Array:
        hidden = hidden_layer(model.weights, model.bias, chunk)
        return function(model.sets, hidden - model.centre[None])

    return map_chunks(apply, rows, chunk_elements() // len(model.sets.set_mask))
