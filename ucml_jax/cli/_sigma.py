"""Scores UCML at each width of its kernel, as in the paper's Figure 4.

The widths are multiples of the mean square distance between training rows. To change them, give
--grid=sigma2_scale=1,2,4.
"""

from absl import flags

from ucml_jax.cli import _study_flags

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    _study_flags.define_for_sweep(values, "sigma")


def run(values: flags.FlagValues) -> None:
    config = _study_flags.start(values, "sigma")
    from ucml_jax.study._sweep import sigma

    sigma(config)
