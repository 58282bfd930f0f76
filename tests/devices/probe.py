"""Pickles some sweeps' results under each layout of devices to standard output.

JAX fixes its devices when it starts, so this needs a process of its own, with four of them.
"""

import pickle
import sys
from unittest import mock

import jax
import numpy as np

from ucml_jax import Method, hokashyap, splits, sweep, ucml

KEY = jax.random.key(0)
Y = np.arange(150) < 22
X = np.random.default_rng(0).normal(size=(150, 4)) + Y[:, None]
FIVE, THREE = splits.stratified(Y, 5), splits.stratified(Y, 3)

# Cheap to compile, and its scores depend on each lane's rows and key.
TOY = Method(
    prepare=lambda key, data, _: data.y @ data.x / data.y.sum() + jax.random.uniform(key, [4]),
    fit=lambda centre, params: ((centre, params["shift"]), None),
    score=lambda model, x: x @ model[0] - model[1],
    params={"shift": 2.0},
)


def scores(method, halves, grid):
    return sweep.run(method, KEY, X, Y, halves, grid, metrics=(), keep_scores=True).scores


def nested():
    folds = splits.folds(Y, 3, within=FIVE)
    return sweep.select(TOY, KEY, X, Y, FIVE, folds, {"shift": [2, 3, 4]}, metrics=()).scores


def padded():
    folds, grid = splits.folds(Y, 3, within=FIVE), {"c": [0.1, 99], "shape": [(2, 2), "vector"]}
    options = {"criterion": "roc_auc", "metrics": (), "bucket": "auto", "keep_held_out": True}
    chosen = sweep.select(hokashyap.method(), KEY, X, Y, FIVE, folds, grid, **options)
    return np.fmax(chosen.scores, chosen.held_out)


SWEEPS = {
    "ucml": lambda: scores(ucml.method(soft=True), FIVE, {"ridge_floor": [1, 9]}),
    "hokashyap": lambda: scores(hokashyap.method(), THREE, {"c": [0.1, 1]}),
    "few": lambda: scores(TOY, THREE, {}),
    "nested": nested,
    "padded": padded,
}


def under(count, backend, names):
    """The scores, the sizes of the meshes that gave them, and whether the backend was asked for."""
    jax.clear_caches()
    with (
        mock.patch("jax.local_devices", return_value=jax.devices()[:count]),
        mock.patch("jax.default_backend", return_value=backend) as asked,
        mock.patch("jax.shard_map", wraps=jax.shard_map) as shard_map,
    ):
        found = {name: SWEEPS[name]() for name in names}
    return found, [call.kwargs["mesh"].size for call in shard_map.call_args_list], asked.called


if __name__ == "__main__":
    layouts = {
        "plain": under(1, "cpu", SWEEPS),
        "sharded": under(4, "cpu", ["ucml", "few", "nested", "padded"]),
        "gpu": under(1, "gpu", ["ucml", "hokashyap", "nested", "padded"]),
    }
    pickle.dump(layouts, sys.stdout.buffer)
