"""Runs the UCML paper's protocol, and prints our figures beside its Tables 3-7.

Each method is tuned by cross-validation inside the training half of 20 stratified splits, and
scored on the other half. With several methods, each is tested against UCML. A run that is stopped
resumes where it left off.
"""

from absl import flags

from ucml_jax.cli import _study_flags

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    _study_flags.define(values, "reproduce")


def run(values: flags.FlagValues) -> None:
    config = _study_flags.start(values, "reproduce")
    from ucml_jax.study._reproduce import reproduce

    reproduce(config)
