"""Compares methods on your own files, and says which wins and whether that could be chance.

FILE is anything that `ucml inspect` reads, or a data set's name. Validation is repeated stratified
cross-validation, unless --time, --groups, --keep_duplicates_together or a folder of KEEL folds
calls for another kind. Several files are also ranked together. On a large table, the default
methods leave svc out.
"""

from absl import flags

from ucml_jax.cli import _study_flags

ARGUMENTS = ("FILE...",)


def define_flags(values: flags.FlagValues) -> None:
    _study_flags.define(values, "compare")


def run(values: flags.FlagValues, *files: str) -> None:
    config = _study_flags.start(values, "compare")
    from ucml_jax.study._compare import compare

    compare(config | {"dataset": files}, default_methods=not values["methods"].present)
