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

from ucml_jax._base.lazy import lazy_names

if TYPE_CHECKING:
    from ucml_jax.estimators._classifiers.auto import AutoClassifier
    from ucml_jax.estimators._classifiers.base import MethodClassifier
    from ucml_jax.estimators._classifiers.deep import DeepUCMLClassifier
    from ucml_jax.estimators._classifiers.ematmhks import EMatMHKSClassifier
    from ucml_jax.estimators._classifiers.registry import METHODS, estimator_class
    from ucml_jax.estimators._classifiers.ucml import UCMLClassifier
    from ucml_jax.estimators._fitting.calibration import Calibration, platt_scaling
    from ucml_jax.estimators._fitting.thresholds import Threshold, choose_threshold
    from ucml_jax.estimators._model.drift import check_drift
    from ucml_jax.estimators._model.fitted import FittedModel
    from ucml_jax.estimators._storage.model_file import load, save
    from ucml_jax.estimators._tables.files import fit_file, read_test_file
    from ucml_jax.estimators._tables.predictions import Predictions, predict_file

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
    "AutoClassifier": "_classifiers.auto",
    "Calibration": "_fitting.calibration",
    "DeepUCMLClassifier": "_classifiers.deep",
    "EMatMHKSClassifier": "_classifiers.ematmhks",
    "FittedModel": "_model.fitted",
    "METHODS": "_classifiers.registry",
    "MethodClassifier": "_classifiers.base",
    "Predictions": "_tables.predictions",
    "Threshold": "_fitting.thresholds",
    "UCMLClassifier": "_classifiers.ucml",
    "check_drift": "_model.drift",
    "choose_threshold": "_fitting.thresholds",
    "estimator_class": "_classifiers.registry",
    "fit_file": "_tables.files",
    "load": "_storage.model_file",
    "platt_scaling": "_fitting.calibration",
    "predict_file": "_tables.predictions",
    "read_test_file": "_tables.files",
    "save": "_storage.model_file",
}

__getattr__, __dir__ = lazy_names(__name__, __all__, _HOMES)
