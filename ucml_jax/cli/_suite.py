"""Ranks methods over many data sets; by default, the 30 of the benchmark suite.

It gives mean ranks, Friedman and Wilcoxon-Holm tests, and critical-difference diagrams.
"""

from absl import flags

from ucml_jax.cli import _study_flags

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    _study_flags.define(values, "suite")


def run(values: flags.FlagValues) -> None:
    config = _study_flags.start(values, "suite")
    from ucml_jax.study._suite import suite

    suite(config)
