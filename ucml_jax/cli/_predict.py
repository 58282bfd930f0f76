"""Scores a table with a saved model, and writes a CSV row for each of its rows, in order.

The columns are those named by --keep, `prediction`, and `probability` of the positive class.
DATA needs the columns that the model was trained on, in any order; others are ignored.
Training's --missing, --thousands, --decimal and --date_format apply unless given anew.
Notes name the columns that have drifted since training, and an unusual alert rate.
"""

from absl import flags

from ucml_jax import estimators
from ucml_jax._base.files import check_output
from ucml_jax._runtime import table_flags
from ucml_jax.cli import _model_flags

ARGUMENTS = ("DATA",)


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model", None, "The file that `ucml fit` wrote.", flag_values=values)
    flags.DEFINE_string("output", None, "The CSV file to write.", flag_values=values)
    table_flags.define_list("keep", "Columns to copy to the output, such as an ID.", values)
    flags.DEFINE_integer(
        "reasons",
        0,
        "For each flagged or --top row, give up to this many columns that raise its probability "
        "most, with their values and their effects on the log-odds.",
        flag_values=values,
    )
    flags.DEFINE_bool(
        "ranked", False, "Put the most probable rows first, each with its line.", flag_values=values
    )
    flags.DEFINE_integer(
        "top", None, "Write only so many of the first rows of that ranking.", flag_values=values
    )
    flags.DEFINE_string(
        "amount",
        None,
        "A column of what a miss costs, to rank by probability times amount. By default, that of "
        "training.",
        flag_values=values,
    )
    table_flags.define_reading_flags(values)


def run(values: flags.FlagValues, data: str) -> None:
    path, output = (_model_flags.required(values, name) for name in ("model", "output"))
    check_output("--output", output, data, path, kind="predictions")
    predictions = estimators.predict_file(
        _model_flags.load_model(path),
        data,
        output,
        keep=table_flags.items(values, "keep"),
        reasons=values.reasons,
        ranked=values.ranked,
        top=values.top,
        amount=values.amount,
        **table_flags.reading_options(values),
    )
    print(predictions)
