"""Labels of any number of classes, as a table of the rows that each class holds."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._core.arrays import check_per_row, check_values


def class_members(name: str, y: ArrayLike, count: int, used: jax.Array) -> tuple[jax.Array, Any]:
    """Each class's real rows [count, n], and whether every real row has a class.

    Labels run from 0 to `count` - 1, and of two classes -1 stands for 0. Concrete labels outside
    that range are refused.
    """
    check_per_row(name, y, len(used))
    labels = jnp.asarray(y).astype(jnp.float32)
    labels = jnp.where(labels == -1, 0, labels) if count == 2 else labels
    members = (labels[None] == np.arange(count, dtype=np.float32)[:, None]) & used[None]
    message = f"{name} must number the classes from 0 to {count - 1}, as the scores' columns do."
    return members, check_values(lambda a, used: (a.any(0) == used).all(), message, members, used)
