"""Classifiers with scikit-learn's interface, calibrated probabilities and a chosen threshold."""

from ucml_jax.estimators._thresholds import Threshold, choose_threshold

__all__ = ["Threshold", "choose_threshold"]
