"""Measures what each part of AutoClassifier contributes.

It fits every member once per split, and then scores other blends of them: each effort level, the
plain mean, the single best member, the blend without each scaling, and each member alone.
"""

from absl import flags

from ucml_jax.cli import _study_flags

ARGUMENTS = ()


def define_flags(values: flags.FlagValues) -> None:
    _study_flags.define_for_sweep(values, "parts")


def run(values: flags.FlagValues) -> None:
    config = _study_flags.start(values, "parts")
    from ucml_jax.study._parts import parts

    parts(config)
