"""Fitting and scoring any `Method` over splits and settings, as one compiled program.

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
from ucml_jax.sweep._search import (
    Distribution,
    choice,
    draw,
    integers,
    log_integers,
    log_uniform,
    uniform,
)

__all__ = [
    "Distribution",
    "Result",
    "Selection",
    "choice",
    "draw",
    "integers",
    "log_integers",
    "log_uniform",
    "run",
    "select",
    "uniform",
]
