"""Fitting: checked rows, folds, calibration and the threshold."""
