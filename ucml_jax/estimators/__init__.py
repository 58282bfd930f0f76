"""Classifiers with scikit-learn's interface, calibrated probabilities and a chosen threshold.

Names load on first use, so that `choose_threshold` needs neither JAX nor scikit-learn.

>>> import numpy as np
>>> from ucml_jax.estimators import UCMLClassifier
>>> y = np.where(np.arange(120) < 15, "fraud", "ok")
>>> x = np.random.default_rng(0).normal(size=(120, 3)) + 4 * (y == "fraud")[:, None]
>>> model = UCMLClassifier(threshold="recall=0.9").fit(x, y)
>>> print(model.pos_label_, model.predict([[4, 4, 4], [0, 0, 0]]))
fraud ['fraud' 'ok']
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ucml_jax.estimators._base import MethodClassifier
    from ucml_jax.estimators._ematmhks import EMatMHKSClassifier
    from ucml_jax.estimators._model_file import load, save
    from ucml_jax.estimators._tables import fit_file, predict_file
    from ucml_jax.estimators._thresholds import Threshold, choose_threshold
    from ucml_jax.estimators._ucml import UCMLClassifier

__all__ = [
    "EMatMHKSClassifier",
    "MethodClassifier",
    "Threshold",
    "UCMLClassifier",
    "choose_threshold",
    "fit_file",
    "load",
    "predict_file",
    "save",
]

_HOMES = {
    "EMatMHKSClassifier": "_ematmhks",
    "MethodClassifier": "_base",
    "Threshold": "_thresholds",
    "UCMLClassifier": "_ucml",
    "choose_threshold": "_thresholds",
    "fit_file": "_tables",
    "load": "_model_file",
    "predict_file": "_tables",
    "save": "_model_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
