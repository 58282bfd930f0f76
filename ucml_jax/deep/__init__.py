"""DeepUCML: UCML's balanced sets and votes, on features that a small network learns.

This is our own design, and not the deep method of the authors' later journal paper. The sets share
a hidden layer, and each has a linear map of its own on top. docs/deep.md gives the objective.
"""

from ucml_jax.deep._fit import Info
from ucml_jax.deep._model import Model, project
from ucml_jax.deep._objective import between_term, uncorrelated_term, within_term
from ucml_jax.deep._record import method

__all__ = ["Info", "Model", "between_term", "method", "project", "uncorrelated_term", "within_term"]
