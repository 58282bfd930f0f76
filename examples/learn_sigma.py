"""Learning UCML's σ² by gradient descent on validation rows, and reporting on test rows.

The soft score is differentiable, and `Method.train` takes traced parameters. The loss has a kink
wherever a nearest neighbour changes, so the best step is kept, which may not be the last.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ucml_jax import data, hokashyap, metrics, splits, training_set, ucml

YEAST = data.load("yeast7")
X, Y = YEAST.features.to_numpy(), YEAST.y
HALF = splits.stratified(Y, num_splits=1)
FOLDS = splits.folds(Y, 3, within=HALF)
METHOD, KEY = ucml.method(soft=True), jax.random.key(0)


def scores(log_scale: jax.Array | float, train: np.ndarray, test: np.ndarray) -> jax.Array:
    """The soft scores of the `test` rows, after training with σ² = exp(log_scale)·σ₀²."""
    rows = training_set(X[train], Y[train])
    model, _ = METHOD.train(KEY, rows, sigma2_scale=jnp.exp(log_scale))
    return METHOD.score(model, X[test])


def validation_loss(log_scale: jax.Array) -> jax.Array:
    """The squared error on a third of the training half, with both classes weighing the same."""
    train, held_out = FOLDS.train[0, 0], FOLDS.test[0, 0]
    errors = scores(log_scale, train, held_out) - Y[held_out]
    return jnp.average(errors**2, weights=hokashyap.balanced_membership(Y[held_out]))


def main(steps: int = 20) -> float:
    start = log_scale = jnp.log(METHOD.params["sigma2_scale"])
    optimiser, loss_and_gradient = optax.adam(0.2), jax.value_and_grad(validation_loss)
    state, losses = optimiser.init(log_scale), {}
    for _ in range(steps):
        losses[float(log_scale)], gradient = loss_and_gradient(log_scale)
        update, state = optimiser.update(gradient, state)
        log_scale = optax.apply_updates(log_scale, update)
    learned = min(losses, key=losses.__getitem__)

    train, test = HALF.train[0], HALF.test[0]
    for name, value in (("Default", float(start)), ("Learned", learned)):
        auc = metrics.roc_auc(Y[test], scores(value, train, test))
        print(
            f"{name}: σ²/σ₀² {np.exp(value):.3f}, validation loss {losses[value]:.4f}, "
            f"test ROC AUC {auc:.3f}"
        )
    return learned


if __name__ == "__main__":
    main()
