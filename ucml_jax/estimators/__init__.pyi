from ._classifiers.any_method import as_classifier
from ._classifiers.auto import AutoClassifier
from ._classifiers.base import MethodClassifier
from ._classifiers.deep import DeepUCMLClassifier
from ._classifiers.ematmhks import EMatMHKSClassifier
from ._classifiers.registry import METHODS, estimator_class
from ._classifiers.saving import load, save
from ._classifiers.ucml import UCMLClassifier
from ._export.export import export
from ._fitting.thresholds import choose_threshold
from ._model.calibration import Calibration, platt_scaling
from ._model.drift import check_drift
from ._model.fitted import FittedModel
from ._model.rules import Threshold, UnreachableTargetError
from ._tables.files import fit_file, read_test_file
from ._tables.predictions import Predictions, predict_file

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
    "UnreachableTargetError",
    "as_classifier",
    "check_drift",
    "choose_threshold",
    "estimator_class",
    "export",
    "fit_file",
    "load",
    "platt_scaling",
    "predict_file",
    "read_test_file",
    "save",
]
