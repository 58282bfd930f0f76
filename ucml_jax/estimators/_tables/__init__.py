"""Fitting on a file and scoring a file, and the recipe that repeats a fit."""
