"""The default network: a multilayer perceptron."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax._core.arrays import as_rows, check_row_shape, einsum
from ucml_jax._core.learner import Rows
from ucml_jax._core.method import Params

Layers = list[tuple[jax.Array, jax.Array]]


def initial_layers(key: jax.Array, rows: Rows, params: Params) -> Layers:
    """Each layer's weights and bias. The weights are uniform, with a variance of 1 / inputs.

    A column of zeros, as scaling makes of a constant one, gets no weights and counts as no input.
    All layers come from one draw, which compiles sooner, and the first layer from its end. With
    JAX's default generator a longer draw begins with the shorter one, so added columns of zeros
    change nothing.
    """
    dtype = rows.x.dtype
    sizes = rows.x.shape[1], *[params["hidden_units"]] * params["num_layers"], rows.outputs
    shapes = list(itertools.pairwise(sizes))
    ends = np.cumsum([inputs * outputs for inputs, outputs in reversed(shapes)])
    draws = jax.random.uniform(key, (ends[-1],), jnp.float32, -1, 1).astype(dtype)
    layers = []
    for depth, part in enumerate(reversed(jnp.split(draws, ends[:-1]))):
        inputs, outputs = shapes[depth]
        is_input = jnp.ones(inputs, dtype) if depth else (rows.x != 0).any(0).astype(dtype)
        limit = is_input * jnp.sqrt(3 / jnp.maximum(is_input.sum(), 1))
        layers.append((limit[:, None] * part.reshape(inputs, outputs), jnp.zeros(outputs, dtype)))
    return layers


def forward(layers: Layers, x: jax.Array) -> jax.Array:
    """Logits [n, outputs]."""
    return through_layers(layers, inputs_of(jnp.asarray(x, layers[0][0].dtype)))


def inputs_of(x: jax.Array) -> jax.Array:
    """What the first layer sees. The asinh draws in the long tails that tables have."""
    return jnp.arcsinh(as_rows(x))


def through_layers(layers: Layers, values: jax.Array) -> jax.Array:
    """`forward`, from `inputs_of` the rows, which training computes once."""
    check_row_shape(values, layers[0][0].shape[:1])
    for depth, (weights, bias) in enumerate(layers):
        values = jax.nn.relu(values) if depth else values
        values = einsum("ni,io->no", values, weights) + bias[None]
    return values
