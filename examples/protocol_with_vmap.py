"""The UCML paper's protocol on Abalone19, from the core's functions and `jax.vmap` alone.

In each of 20 half splits, five folds of the training half choose σ², and the test half is scored
once. All 700 inner fits are held at once, in about 2 GB; `sweep.select` would run them in chunks.
The core is safe under `vmap`, but on a CPU a batched `jnp.linalg` call of your own can hang. Use
`jax.lax.map` for such a part.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from ucml_jax import data, metrics, splits, ucml

# The paper's grid for σ²/σ₀². A tie goes to the earlier value, so those nearest its own 2 lead.
SCALES = np.array([2, 1, 4, 0.5, 8, 0.25, 0.125], np.float32)


def main(num_splits: int = 20) -> dict[str, Array]:
    abalone = data.load("abalone19")
    x, y = pd.get_dummies(abalone.features).to_numpy(np.float32), abalone.y == 1
    halves = splits.stratified(y, num_splits)
    folds = splits.folds(y, 5, within=halves)
    # Shapes are static, so every fit has room for the most sets that any fold needs.
    max_sets = int(np.ceil(np.max((folds.train & ~y).sum(-1) / (folds.train & y).sum(-1))))

    def evaluate(key: Array, train: Array, test: Array, test_size: int, scale: Array) -> dict:
        z = (x - jnp.mean(x, 0, where=train[:, None])) / jnp.std(x, 0, where=train[:, None])
        sets = ucml.partition(key, z[~y], z[y], train[~y], train[y], max_sets=max_sets)
        model, _ = ucml.fit(sets, ucml.Params(scale * ucml.mean_square_distance(z, train)))
        rows = jnp.argsort(~test)[:test_size]  # The test rows, and some padding that is masked.
        votes = ucml.vote_share(model, z[rows])
        return metrics.evaluate(jnp.asarray(y)[rows], votes, 0.5, test[rows])

    def one_split(number: Array, train: Array, test: Array, inner: tuple) -> dict:
        key = jax.random.fold_in(jax.random.key(0), number)

        def validate(fold: Array, train: Array, test: Array) -> dict:
            fold_key, size = jax.random.fold_in(key, fold + 1), folds.test.sum(-1).max()
            return jax.vmap(lambda s: evaluate(fold_key, train, test, size, s))(SCALES)

        validation = jax.vmap(validate)(jnp.arange(folds.train.shape[1]), *inner)  # [fold, scale]
        scale = jnp.asarray(SCALES)[validation["balanced_f1"].mean(0).argmax()]
        result = evaluate(jax.random.fold_in(key, 0), train, test, halves.test.sum(-1).max(), scale)
        return result | {"sigma2_scale": scale}

    results = jax.jit(jax.vmap(one_split))(jnp.arange(num_splits), *halves, folds)
    for name in ("precision", "recall", "f1", "balanced_f1", "roc_auc"):
        print(f"{name:12} {results[name].mean():.3f} ± {results[name].std(ddof=1):.3f}")
    return results


if __name__ == "__main__":
    main()
