"""Fitting and scoring any `Method` over splits and a grid, as one compiled program.

>>> import jax, numpy as np
>>> from ucml_jax import splits, sweep, ucml
>>> y = np.arange(120) < 20
>>> x = np.random.default_rng(0).normal(size=(120, 3)) + 3 * y[:, None]
>>> result = sweep.run(
...     ucml.method(), jax.random.key(0), x, y, splits.stratified(y, 4), {"sigma2_scale": [1, 4]}
... )
>>> list(result.axes), result.metrics["roc_auc"].shape
(['split', 'sigma2_scale'], (4, 2))
"""

from ucml_jax.sweep._api import run, select
from ucml_jax.sweep._results import Result, Selection

__all__ = ["Result", "Selection", "run", "select"]
