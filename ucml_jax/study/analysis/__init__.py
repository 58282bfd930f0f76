"""Summaries, tests and ranks. They take and return data frames, so they work on anyone's results.

`results` has a row per `dataset`, `method` and `split`, and a column per metric, as `results.csv`
does. `means` has a row per data set and a column per method, and higher is better in it.

>>> import pandas as pd
>>> results = pd.DataFrame(
...     {"dataset": list("aabb"), "method": ["x", "y"] * 2, "split": 0, "f1": [0.5, 0.4, 0.9, 0.7]}
... )
>>> mean_ranks(mean_scores(results, "f1")).to_dict()
{'x': 1.0, 'y': 2.0}
"""

from ucml_jax.study.analysis._bayesian import Posterior, bayesian_signed_rank
from ucml_jax.study.analysis._ranks import (
    FriedmanResult,
    family_ranks,
    friedman_test,
    mean_ranks,
    wilcoxon_control,
    wilcoxon_holm,
)
from ucml_jax.study.analysis._summaries import lower_is_better, mean_scores, summary
from ucml_jax.study.analysis._tests import (
    SIGNIFICANCE_LEVEL,
    TTestResult,
    corrected_t_test,
    holm,
    paired_t_tests,
)

__all__ = [
    "SIGNIFICANCE_LEVEL",
    "FriedmanResult",
    "Posterior",
    "TTestResult",
    "bayesian_signed_rank",
    "corrected_t_test",
    "family_ranks",
    "friedman_test",
    "holm",
    "lower_is_better",
    "mean_ranks",
    "mean_scores",
    "paired_t_tests",
    "summary",
    "wilcoxon_control",
    "wilcoxon_holm",
]
