"""Runs UCML without its cost, its constraint or both, beside the paper's Table 8.

It tests each variant against UCML, and measures how correlated different sets' features are with
the constraint and without it.
"""

from absl import flags

from ucml_jax.cli import _study_flags

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    _study_flags.define(values, "ablation")


def run(values: flags.FlagValues) -> None:
    config = _study_flags.start(values, "ablation")
    from ucml_jax.study._ablation import ablation

    ablation(config)
