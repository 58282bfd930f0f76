"""Your own method in a sweep: a shrunken linear discriminant, tuned by nested cross-validation."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax import Method, TrainingSet, data, splits, sweep, transforms

Pair = tuple[jax.Array, jax.Array]


def prepare(key: jax.Array, rows: TrainingSet, params: Mapping) -> Pair:
    """The class means and the pooled covariance, which the whole grid shares."""
    # Folds are padded to one shape, so the rows outside the mask must not count.
    classes = jnp.stack([rows.mask & ~rows.y, rows.mask & rows.y]).astype(rows.x.dtype)
    means = classes @ rows.x / classes.sum(1, keepdims=True)
    residuals = jnp.where(rows.mask[:, None], rows.x - classes.T @ means, 0)
    return means, residuals.T @ residuals / classes.sum()


def fit(state: Pair, params: Mapping) -> tuple[Pair, None]:
    """w = (Σ + shrink·I)⁻¹(μ₁ - μ₀), with the boundary midway between the means."""
    means, covariance = state
    shrunk = covariance + params["shrink"] * jnp.eye(len(covariance))
    w = jnp.linalg.solve(shrunk, means[1] - means[0])
    return (w, w @ means.mean(0)), None


def score(model: Pair, x: jax.Array) -> jax.Array:
    """Positive for the minority."""
    w, offset = model
    return x @ w - offset


LDA = transforms.compose(
    transforms.standardize, Method(prepare=prepare, fit=fit, score=score, params={"shrink": 1.0})
)


def main() -> sweep.Selection:
    yeast = data.load("yeast7")
    x, y = yeast.features.to_numpy(), yeast.y
    halves = splits.stratified(y, num_splits=10)
    folds = splits.folds(y, 5, within=halves)
    grid = {"shrink": np.logspace(-2, 2, 9)}
    chosen = sweep.select(LDA, jax.random.key(0), x, y, halves, folds, grid)
    print("Chosen in each split:", [round(params["shrink"], 2) for params in chosen.params])
    print(f"Mean ROC AUC on the test halves: {chosen.metrics['roc_auc'].mean():.3f}")
    return chosen


if __name__ == "__main__":
    main()
