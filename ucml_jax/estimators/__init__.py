"""Classifiers with scikit-learn's interface, calibrated probabilities and a chosen threshold.

Names load on first use, so that `choose_threshold` and `platt_scaling` need neither JAX nor
scikit-learn.

>>> import numpy as np
>>> from ucml_jax.estimators import UCMLClassifier
>>> y = np.where(np.arange(120) < 15, "fraud", "ok")
>>> x = np.random.default_rng(0).normal(size=(120, 3)) + 4 * (y == "fraud")[:, None]
>>> model = UCMLClassifier(threshold="recall=0.9").fit(x, y)
>>> print(model.pos_label_, model.predict([[4, 4, 4], [0, 0, 0]]))
fraud ['fraud' 'ok']
"""

from typing import TYPE_CHECKING

from ucml_jax._lazy import lazy_names

if TYPE_CHECKING:
    from ucml_jax.estimators._auto import AutoClassifier
    from ucml_jax.estimators._base import MethodClassifier
    from ucml_jax.estimators._calibration import Calibration, platt_scaling
    from ucml_jax.estimators._deep import DeepUCMLClassifier
    from ucml_jax.estimators._drift import check_drift
    from ucml_jax.estimators._ematmhks import EMatMHKSClassifier
    from ucml_jax.estimators._fitted import FittedModel
    from ucml_jax.estimators._model_file import load, save
    from ucml_jax.estimators._predictions import Predictions, predict_file
    from ucml_jax.estimators._registry import METHODS, estimator_class
    from ucml_jax.estimators._tables import fit_file, read_test_file
    from ucml_jax.estimators._thresholds import Threshold, choose_threshold
    from ucml_jax.estimators._ucml import UCMLClassifier

__all__ = [
    "METHODS",
    "AutoClassifier",
    "Calibration",
    "DeepUCMLClassifier",
    "EMatMHKSClassifier",
    "FittedModel",
    "MethodClassifier",
    "Predictions",
    "Threshold",
    "UCMLClassifier",
    "check_drift",
    "choose_threshold",
    "estimator_class",
    "fit_file",
    "load",
    "platt_scaling",
    "predict_file",
    "read_test_file",
    "save",
]

_HOMES = {
    "AutoClassifier": "_auto",
    "Calibration": "_calibration",
    "DeepUCMLClassifier": "_deep",
    "EMatMHKSClassifier": "_ematmhks",
    "FittedModel": "_fitted",
    "METHODS": "_registry",
    "MethodClassifier": "_base",
    "Predictions": "_predictions",
    "Threshold": "_thresholds",
    "UCMLClassifier": "_ucml",
    "check_drift": "_drift",
    "choose_threshold": "_thresholds",
    "estimator_class": "_registry",
    "fit_file": "_tables",
    "load": "_model_file",
    "platt_scaling": "_calibration",
    "predict_file": "_predictions",
    "read_test_file": "_tables",
    "save": "_model_file",
}

__getattr__, __dir__ = lazy_names(__name__, __all__, _HOMES)
