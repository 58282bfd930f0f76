"""Learning a weight per column by differentiating through `hokashyap.fit`.

The weights descend a cross-validated loss inside each training half, and are judged on the test
half. The control learns one weight for all columns in the same way, which amounts to tuning c.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from ucml_jax import data, hokashyap, metrics, study


def scores(log_weights: jax.Array, x: ArrayLike, y: ArrayLike, train: ArrayLike) -> jax.Array:
    """Every row's score, from a machine that is trained on the weighted columns of `train`."""
    x, s = jnp.exp(log_weights) * x, hokashyap.balanced_membership(y, train)
    model, _ = hokashyap.fit(x, y, s, solver="newton", mask=train)
    return hokashyap.decision_function(model, x)


def validation_loss(log_weights: jax.Array, x: jax.Array, y: jax.Array, folds: tuple) -> jax.Array:
    """The squared hinge loss on the held-out folds, with both classes weighing the same."""

    def on_fold(train: jax.Array, held_out: jax.Array) -> jax.Array:
        margins = jnp.where(y == 1, 1.0, -1.0) * scores(log_weights, x, y, train)
        weights = hokashyap.balanced_membership(y, held_out)
        return (weights * jax.nn.relu(1 - margins) ** 2).sum() / weights.sum()

    return jax.vmap(on_fold)(*folds).mean()


@jax.jit
def learn(start: jax.Array, x: jax.Array, y: jax.Array, folds: tuple) -> jax.Array:
    """The log weights after 30 steps of Adam."""
    optimiser = optax.adam(0.1)

    def step(_: int, carry: tuple) -> tuple:
        log_weights, state = carry
        update, state = optimiser.update(jax.grad(validation_loss)(log_weights, x, y, folds), state)
        return optax.apply_updates(log_weights, update), state

    return jax.lax.fori_loop(0, 30, step, (start, optimiser.init(start)))[0]


def main(names: tuple[str, ...] = data.PAPER_DATASETS, num_splits: int = 10) -> None:
    print("Test ROC AUC: untuned, one weight, a weight per column, and the last one's gain")
    for name in names:
        trial = study.Protocol(num_splits=num_splits, num_folds=3).trial(data.load(name))
        y, aucs = trial.dataset.y, np.zeros((3, num_splits))
        for split, (train, test) in enumerate(zip(*trial.splits, strict=True)):
            x, folds = trial.encoded(split), (trial.folds.train[split], trial.folds.test[split])
            learned = [learn(jnp.zeros(size), x, y, folds) for size in (1, x.shape[1])]
            for row, log_weights in enumerate([jnp.zeros(1), *learned]):
                aucs[row, split] = metrics.roc_auc(y, scores(log_weights, x, y, train), test)
        gain = study.output.format_difference(study.corrected_t_test(aucs[2], aucs[1], 1))
        print(f"{name:10}", *(f"{auc:.3f}" for auc in aucs.mean(1)), gain, sep="  ")


if __name__ == "__main__":
    main()
