"""Fuzzy-weighted Ho-Kashyap machines on matrix patterns (Zhu and Wang, 2017, and its family).

The score of a pattern A is uᵀA v + bias. EMatMHKS weights each training row by an entropy
membership; MatMHKS, MHKS and their relatives are other settings of the same code. Ranks above 1
and the penalty on roughness are our own. The paper is <https://doi.org/10.1016/j.patrec.2017.01.014>.
"""

from ucml_jax._core.neighbours import nearest_neighbours
from ucml_jax.hokashyap._fit import Info, fit, objective_history, solve
from ucml_jax.hokashyap._memberships import (
    balanced_membership,
    binned_entropy_membership,
    entropy_membership,
    fsvm_cil_membership,
    fsvm_membership,
    uniform_membership,
)
from ucml_jax.hokashyap._patterns import as_patterns, matrix_shapes
from ucml_jax.hokashyap._problem import (
    Model,
    Params,
    Problem,
    State,
    decision_function,
    init,
    make_problem,
    objective,
)
from ucml_jax.hokashyap._record import C_VALUES, MEMBERSHIPS, method, one_class
from ucml_jax.hokashyap._steps import hk_step, newton_step

__all__ = [
    "C_VALUES",
    "MEMBERSHIPS",
    "Info",
    "Model",
    "Params",
    "Problem",
    "State",
    "as_patterns",
    "balanced_membership",
    "binned_entropy_membership",
    "decision_function",
    "entropy_membership",
    "fit",
    "fsvm_cil_membership",
    "fsvm_membership",
    "hk_step",
    "init",
    "make_problem",
    "matrix_shapes",
    "method",
    "nearest_neighbours",
    "newton_step",
    "objective",
    "objective_history",
    "one_class",
    "solve",
    "uniform_membership",
]
