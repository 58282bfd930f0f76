"""Competing methods: those of the two papers, and what people use today.

>>> search_budget = BASELINES["eusboost"].build().get_params()["evaluations"]
>>> search_budget
10000
"""

from ucml_jax.baselines._registry import BASELINES, FUZZY_SVMS, PAPER, PEERS

__all__ = ["BASELINES", "FUZZY_SVMS", "PAPER", "PEERS"]
