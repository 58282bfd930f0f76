"""Shows how a table is read: its columns, gaps, ID-like columns, duplicates and classes.

FILE is CSV, TSV, Excel, Parquet, KEEL or ARFF, a folder of KEEL folds, or a data set's name.
Other commands read it in the same way, given the same flags. Add --target to count the classes,
and to see the related rows and the leaks that a fit would find.
"""

from absl import flags

from ucml_jax._base.progress import waiting
from ucml_jax._runtime import table_flags

ARGUMENTS = ("FILE",)


def define_flags(values: flags.FlagValues) -> None:
    table_flags.define_label_flags(values)
    table_flags.define_reading_flags(values)


def run(values: flags.FlagValues, file: str) -> None:
    from ucml_jax import data

    options = table_flags.label_options(values) | table_flags.reading_options(values)
    with waiting("Reading the table"):
        text = data.describe(file, positive=values.positive, **options)
    print(text)
