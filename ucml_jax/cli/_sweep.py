"""Scores a method on every setting of a grid, and draws a curve or a heat map.

The grid comes from the config sweep.py. Each --grid flag replaces or adds an axis, as in
--grid=c=0.1,1,10 --grid=shape=2x4,4x2.
"""

from absl import flags

from ucml_jax.cli import _study_flags

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    _study_flags.define_for_sweep(values, "sweep")


def run(values: flags.FlagValues) -> None:
    config = _study_flags.start(values, "sweep")
    from ucml_jax.study._sweep import sweep

    sweep(config)
