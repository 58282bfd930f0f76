"""Computing cells, in this process, in workers or on a cluster, and keeping them in a store."""

from ucml_jax.study.running._grids import GridResults, evaluate_grid
from ucml_jax.study.running._results import CALIBRATED_METRICS, Results, measure
from ucml_jax.study.running._runner import evaluate, gather
from ucml_jax.study.running._seeding import estimator_for
from ucml_jax.study.running._store import read_store

__all__ = [
    "CALIBRATED_METRICS",
    "GridResults",
    "Results",
    "estimator_for",
    "evaluate",
    "evaluate_grid",
    "gather",
    "measure",
    "read_store",
]
