"""Does UCML's H matter? Each definition takes the paper's place in the same sweep."""

import jax
import jax.numpy as jnp

from ucml_jax import data, splits, sweep, ucml


def powered(sets: ucml.Sets, sigma2: jax.Array, *, power: float = 1.0) -> ucml.CrossCovariance:
    """Power 1 is the paper's H, and 0 drops its weights. The form keeps the fast solver."""
    weights = ucml.uncorrelated_matrix.structured(sets, sigma2).row_weights
    return ucml.CrossCovariance(sets, weights**power)


def uncoupled(sets: ucml.Sets, sigma2: jax.Array) -> jax.Array:
    """No correlation between sets at all. A plain matrix takes the dense solver."""
    return -jnp.eye(len(sets.blocks) * sets.blocks.shape[-1])


def main() -> None:
    yeast = data.load("yeast-2_vs_8")
    rows = yeast.features.to_numpy(), yeast.y, splits.stratified(yeast.y, 10)
    for h, grid in ((powered, {"power": [1, 0, 4]}), (uncoupled, {})):
        result = sweep.run(ucml.method(uncorrelated=h), jax.random.key(0), *rows, grid)
        aucs = result.metrics["roc_auc"].mean(0).ravel()
        print(h.__name__, grid, "ROC AUC", aucs.round(3), {r["status"] for r in result.records()})


if __name__ == "__main__":
    main()
