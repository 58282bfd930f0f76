"""Comparing methods on shared splits, with a store of finished cells that lets a run resume.

A cell is one method on one split of one data set. The commands `ucml reproduce`, `ucml compare`
and their siblings are built on `evaluate`. Importing this loads neither scikit-learn nor
matplotlib.
"""

from ucml_jax.study._contender import Contender
from ucml_jax.study._protocol import Protocol, Trial
from ucml_jax.study._registry import contenders, method_names
from ucml_jax.study._results import Results
from ucml_jax.study._runner import evaluate
from ucml_jax.study._statistics import TTestResult, corrected_t_test

__all__ = [
    "Contender",
    "Protocol",
    "Results",
    "TTestResult",
    "Trial",
    "contenders",
    "corrected_t_test",
    "evaluate",
    "method_names",
]
