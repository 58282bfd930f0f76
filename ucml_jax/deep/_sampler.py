"""Reading each set's rows, a few at a time, from the shuffled training rows."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from ucml_jax._core.arrays import as_rows, class_masks, shuffled
from ucml_jax._core.training_set import TrainingSet


class SetSampler(NamedTuple):
    """The rows [n, dim], and each class's shuffled indices [2, n] and size [2], majority first.

    Of v sets, set j owns the j-th of v equal stretches of the shuffled majority. A stretch shorter
    than the minority runs on into the next ones, so any class ratio gives v sets. `ucml.partition`
    would give as many as the ratio, and would leave out the rows past a limit. Landmarks
    are shuffled by other draws, on which fitted models depend, so `ShuffledClasses` stays apart.
    """

    x: jax.Array
    order: jax.Array
    sizes: jax.Array

    @classmethod
    def of(cls, key: jax.Array, data: TrainingSet) -> Self:
        """Shuffles a training set. Padding changes no row's place."""
        masks = jnp.stack(class_masks(data.y, data.mask)[::-1])
        order = jax.vmap(shuffled, in_axes=(None, 0))(key, masks)
        return cls(as_rows(data.x), order, masks.sum(1, dtype=jnp.int32))

    def minibatch(self, step: jax.Array | int, count: int, num_sets: int) -> jax.Array:
        """Rows [count, num_sets + 1, dim]: each set's own majority rows, and last the minority's.

        Each step goes on from where the last one ended, and starts again when rows run out.
        """
        n, m = jnp.maximum(self.sizes, 1)
        sets = jnp.arange(num_sets + 1, dtype=jnp.int32)[None, :]
        places = step * count + jnp.arange(count, dtype=jnp.int32)[:, None]
        start = sets * (n // num_sets) + sets * (n % num_sets) // num_sets
        stretch = jnp.maximum(m, -(-n // num_sets))
        ranks = jnp.where(sets < num_sets, (start + places % stretch) % n, places % m)
        return self.x[self.order[sets // num_sets, ranks]]
