"""A small neural network under any loss, or your own network in the same training loop.

>>> import jax, numpy as np
>>> from ucml_jax import losses, network, training_set
>>> x = np.random.default_rng(0).normal(size=(400, 2))
>>> method = network.method(loss=losses.focal)
>>> model, info = method.train(jax.random.key(0), training_set(x, np.hypot(*x.T) < 0.6))
>>> print(method.score(model, np.array([[0.0, 0.0], [1.0, 1.0]])) > 0, info.loss_curve.shape)
[ True False] (20,)
"""

from ucml_jax.network._fit import Info
from ucml_jax.network._record import SPACE, method

__all__ = ["SPACE", "Info", "method"]
