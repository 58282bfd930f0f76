"""Evaluating a fitted estimator on labelled rows, as text or as one HTML page."""

from ucml_jax.report._evaluation import Evaluation, evaluate, evaluate_file
from ucml_jax.report._page import write_html
from ucml_jax.report._statistics import Confusion, Estimate

__all__ = ["Confusion", "Estimate", "Evaluation", "evaluate", "evaluate_file", "write_html"]
