"""Scores methods as their training rows grow more imbalanced, as in the paper's Figures 1 and 3.

Each split keeps its training minority and its test half, while majority rows are added.
"""

from absl import flags

from ucml_jax.cli import _study_flags

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    _study_flags.define(values, "imbalance_ratio")


def run(values: flags.FlagValues) -> None:
    config = _study_flags.start(values, "imbalance_ratio")
    from ucml_jax.study._imbalance_ratio import imbalance_ratio

    imbalance_ratio(config)
