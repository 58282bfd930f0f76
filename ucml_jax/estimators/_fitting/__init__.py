"""Folds, fits, calibration and the threshold."""
