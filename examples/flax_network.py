"""A Flax network with dropout, trained on balanced minibatches and swept over learning rates."""

import flax.linen as nn
import jax
import optax

from ucml_jax import data, network, splits, sweep


class Net(nn.Module):
    """One hidden layer, and one logit."""

    @nn.compact
    def __call__(self, x: jax.Array, training: bool = False) -> jax.Array:
        x = nn.gelu(nn.Dense(32)(x))
        x = nn.Dropout(0.2, deterministic=not training)(x)
        return nn.Dense(1)(x)


NET = Net()
METHOD = network.method(
    init=NET.init,
    apply=NET.apply,
    apply_in_training=lambda weights, x, key: NET.apply(weights, x, True, rngs={"dropout": key}),
    optimizer=optax.rmsprop,
).with_params(balanced_batches=True)


def main() -> sweep.Result:
    yeast = data.load("yeast7")
    halves = splits.stratified(yeast.y, num_splits=5)
    grid = {"learning_rate": [1e-5, 1e-3, 1e-2]}
    result = sweep.run(METHOD, jax.random.key(0), yeast.features, yeast.y, halves, grid)
    print("Mean ROC AUC at each rate:", result.metrics["roc_auc"].mean(0).round(3))
    print("Mean loss as training ends:", result.info["loss_curve"][..., -1].mean(0).round(3))
    return result


if __name__ == "__main__":
    main()
