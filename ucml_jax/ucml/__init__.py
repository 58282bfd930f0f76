"""Uncorrelated cost-sensitive multiset learning (Wu, Jing, Shan, Zuo and Yang, AAAI 2017).

The majority is cut into blocks as large as the minority, and each block plus the minority is a
balanced set. All sets' projections are learned together, and then the sets vote by nearest
neighbour. UCML is not translation invariant, so standardise the rows first; `method` does.
"""

from ucml_jax._core.multiset import MulticlassSets, Multiset, Sets, cleaned
from ucml_jax.ucml._dense import Solution, cap_cost, reduce_projections, solve_dense
from ucml_jax.ucml._fit import ABLATIONS, Info, Params, fit
from ucml_jax.ucml._forms import CrossCovariance, Scatter
from ucml_jax.ucml._matrices import (
    between_scatter,
    uncorrelated_matrix,
    within_scatter,
)
from ucml_jax.ucml._neighbours import (
    Model,
    MulticlassModel,
    build_model,
    project,
    soft_score,
    vote_share,
)
from ucml_jax.ucml._orders import cluster_stratified, hardness_ordered
from ucml_jax.ucml._partition import multiclass_sets_of, partition, sets_of
from ucml_jax.ucml._problem import relative_ridge
from ucml_jax.ucml._record import SIGMA2_SCALES, mean_square_distance, method

__all__ = [
    "ABLATIONS",
    "SIGMA2_SCALES",
    "CrossCovariance",
    "Info",
    "Model",
    "MulticlassModel",
    "MulticlassSets",
    "Multiset",
    "Params",
    "Scatter",
    "Sets",
    "Solution",
    "between_scatter",
    "build_model",
    "cap_cost",
    "cleaned",
    "cluster_stratified",
    "fit",
    "hardness_ordered",
    "mean_square_distance",
    "method",
    "multiclass_sets_of",
    "partition",
    "project",
    "reduce_projections",
    "relative_ridge",
    "sets_of",
    "soft_score",
    "solve_dense",
    "uncorrelated_matrix",
    "vote_share",
    "within_scatter",
]
