"""Training the network, and keeping the rows among which each set finds its neighbours."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax import ucml
from ucml_jax._core.arrays import all_finite, einsum, keep_rows, none_negative
from ucml_jax._core.method import Params
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.deep._model import COMPONENTS, Model, hidden_layer
from ucml_jax.deep._objective import between_term, uncorrelated_term, within_term
from ucml_jax.deep._sampler import SetSampler
from ucml_jax.network._loop import Progress, descend, falling_rate

# The defaults of the parameters that may be zero.
NOT_NEGATIVE = {
    "within_weight": 1.0,
    "between_weight": 1.0,
    "uncorrelated_weight": 0.1,
    "cost_scale": 0.25,
    "weight_decay": 10.0,
}


class Info(NamedTuple):
    """How a fit went.

    Attributes:
        status: A `Status` code. After a failure the model's scores mean nothing.
        within: `within_term` on the last batch, unweighted.
        between: `between_term`, likewise.
        uncorrelated: `uncorrelated_term`, likewise.
    """

    status: jax.Array
    within: jax.Array
    between: jax.Array
    uncorrelated: jax.Array


class Prepared(NamedTuple):
    """What a grid shares: the shuffled rows, their `Status`, which columns vary, and a key."""

    sampler: SetSampler
    status: jax.Array
    varies: jax.Array
    key: jax.Array


def prepare(key: jax.Array, data: TrainingSet, params: Params) -> Prepared:
    """Shuffles the rows and checks all of them, since training may read only some."""
    order_key, network_key = jax.random.split(key)
    sampler = SetSampler.of(order_key, data)
    varies = keep_rows(data.mask, sampler.x != sampler.x[sampler.order[0, 0]][None], False).any(0)
    status = first_status(
        (sampler.sizes.min() == 0, Status.MISSING_CLASS),
        (~all_finite(keep_rows(data.mask, sampler.x)), Status.NON_FINITE),
        (~varies.any(), Status.NO_VARIANCE),
    )
    return Prepared(sampler, status, varies, network_key)


def fit(state: Prepared, params: Params) -> tuple[Model, Info]:
    """Takes `steps` steps of AdamW, with a learning rate that falls linearly to zero."""
    import optax  # Slow to import, and scoring needs none of it.

    steps = params["steps"]
    rows_per_class = jnp.maximum(state.sampler.sizes.min(), 1).astype(steps.dtype)
    # A decay that suits ten minority rows would keep thousands from being fitted.
    decay = params["weight_decay"] / jnp.sqrt(rows_per_class)
    optimiser = optax.adamw(falling_rate(params), weight_decay=decay)

    def objective(network: jax.Array, step: jax.Array, _: jax.Array) -> tuple[jax.Array, jax.Array]:
        rows = state.sampler.minibatch(step, params["batch_size"], params["num_sets"])
        return _loss(network, jnp.where(state.varies[None, None], rows, 0), params)

    network = _initial_network(state, params)
    start = Progress(network, optimiser.init(network), jnp.zeros(3, network.dtype))
    network, _, terms = descend(objective, optimiser, start, 0, steps)
    moves = (steps >= 1) & (params["learning_rate"] > 0)
    failure = first_status(
        (~(none_negative([params[name] for name in NOT_NEGATIVE]) & moves), Status.INVALID_INPUT),
        (~all_finite(network), Status.NON_FINITE),
    )
    status = jnp.where(has_failed(state.status), state.status, failure)
    return _model_of(network, state.sampler, params), Info(status, *terms)


def _initial_network(state: Prepared, params: Params) -> jax.Array:
    """All weights as one table, which compiles faster than a tree. `_parts` reads it.

    The columns' weights come last, so that added columns leave the other draws as they were: with
    JAX's default generator, a longer draw begins with the shorter one.
    """
    hidden, dtype = params["hidden_units"], state.sampler.x.dtype
    outputs = params["num_sets"] * COMPONENTS
    varies = state.varies.astype(dtype)
    deviations = jnp.concatenate(
        [
            jnp.array([0.5 / hidden**0.5] * outputs + [0.5], dtype),
            varies / jnp.sqrt(jnp.maximum(varies.sum(), 1)),
        ]
    )
    draws = jax.random.uniform(state.key, (len(deviations), hidden), jnp.float32, -1, 1)
    return 3**0.5 * deviations[:, None] * draws.astype(dtype)


def _parts(network: jax.Array, params: Params) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The hidden layer's weights and bias, and the sets' maps [sets, 3, hidden]."""
    v, k = params["num_sets"], COMPONENTS
    maps, bias, weights = jnp.split(network, [v * k, v * k + 1])
    return weights, bias[0], maps.reshape(v, k, -1)


def _loss(network: jax.Array, rows: jax.Array, params: Params) -> tuple[jax.Array, jax.Array]:
    """The weighted sum of the terms, and the terms, on rows from `SetSampler.minibatch`."""
    weights, bias, maps = _parts(network, params)
    n, v = len(rows), len(maps)
    features = einsum("nsh,vkh->nsvk", hidden_layer(weights, bias, rows), maps)
    # A set is fitted to its own majority rows, but correlations need the same rows in every set.
    own = jnp.where(jnp.eye(v + 1, v, dtype=bool)[None, :, :, None], features, 0).sum(1)
    common, minority = features[:, :v].reshape(n * v, v, -1)[:n], features[:, v]
    sets = jnp.stack([own, minority])
    within, between = within_term(sets), between_term(sets, params["cost_scale"])
    uncorrelated = uncorrelated_term(jnp.stack([common, minority]))
    total = (
        params["within_weight"] * within
        + params["between_weight"] * between
        + params["uncorrelated_weight"] * uncorrelated
    )
    return total, jnp.stack([within, between, uncorrelated])


def _model_of(network: jax.Array, sampler: SetSampler, params: Params) -> Model:
    """Each set keeps as many rows of each class as the smaller has, up to `max_set_size`."""
    weights, bias, maps = _parts(network, params)
    size = params["max_set_size"] // 2
    hidden = jnp.swapaxes(hidden_layer(weights, bias, sampler.minibatch(0, size, len(maps))), 0, 1)
    kept = jnp.arange(size, dtype=jnp.int32) < sampler.sizes.min()
    centre = keep_rows(kept, hidden[:-1].mean(0) + hidden[-1]).sum(0)
    centre /= 2 * jnp.maximum(kept.sum(dtype=hidden.dtype), 1)
    hidden -= centre[None, None]
    sets = ucml.Multiset(hidden[:-1], hidden[-1], kept)
    neighbours = ucml.build_model(sets, jnp.swapaxes(maps, 1, 2), constant_coordinate=1.0)
    return Model(weights, bias, centre, neighbours)
