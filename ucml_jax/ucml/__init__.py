"""Uncorrelated cost-sensitive multiset learning (Wu, Jing, Shan, Zuo and Yang, AAAI 2017).

The majority is cut into blocks as large as the minority, and each block plus the minority is a
balanced set. All sets' projections are learned together, and then the sets vote by nearest
neighbour. UCML is not translation invariant, so standardise the rows first; `method` does.
"""

from ucml_jax._multiset import Multiset
from ucml_jax.ucml._dense import Solution, solve_dense
from ucml_jax.ucml._fit import ABLATIONS, Info, Params, fit
from ucml_jax.ucml._matrices import between_scatter, uncorrelated_matrix, within_scatter
from ucml_jax.ucml._neighbours import Model, build_model, project, soft_score, vote_share
from ucml_jax.ucml._partition import partition
from ucml_jax.ucml._record import SIGMA2_SCALES, mean_square_distance, method, sets_of

__all__ = [
    "ABLATIONS",
    "SIGMA2_SCALES",
    "Info",
    "Model",
    "Multiset",
    "Params",
    "Solution",
    "between_scatter",
    "build_model",
    "fit",
    "mean_square_distance",
    "method",
    "partition",
    "project",
    "sets_of",
    "soft_score",
    "solve_dense",
    "uncorrelated_matrix",
    "vote_share",
    "within_scatter",
]
