"""Scores a table with a saved model, and writes a CSV row for each of its rows, in order.

The columns are those named by --keep, `prediction`, and `probability` of the positive class.
DATA needs the columns that the model was trained on, in any order; others are ignored.
Training's --missing, --thousands, --decimal and --date_format apply unless given anew.
Notes name the columns that have drifted since training, and an unusual alert rate.
"""

from typing import Any

from absl import flags

from ucml_jax import estimators
from ucml_jax._base.files import check_output
from ucml_jax._runtime import table_flags
from ucml_jax.cli import _job, _model_flags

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
    flags.DEFINE_string(
        "rejects",
        None,
        "A CSV file for the rows that cannot be read, each with its line and cause. The others "
        "are then scored. By default, such a row stops the command.",
        flag_values=values,
    )
    _job.define_flags(values)
    table_flags.define_reading_flags(values)


def run(values: flags.FlagValues, data: str) -> None:
    with _job.refusals_reported(values):
        path = _model_flags.required(values, "model")
        output = _model_flags.required(values, "output")
        check_output("--output", output, data, path, kind="predictions")
        model = _model_flags.load_model(path)
        _job.require_checks(values, model, ("budget",))
        predictions = estimators.predict_file(
            model,
            data,
            output,
            keep=table_flags.items(values, "keep"),
            reasons=values.reasons,
            ranked=values.ranked,
            top=values.top,
            amount=values.amount,
            rejects=values.rejects,
            check=lambda found: _job.check(values, _figures(found), found.notices),
            **table_flags.reading_options(values),
        )
    _job.show(values, _figures(predictions), predictions.notices, str(predictions))


def _figures(predictions: "estimators.Predictions") -> dict[str, Any]:
    return {
        "rows": predictions.scored or predictions.rows,
        "rejected": predictions.rejected,
        "predicted": predictions.counts,
    }
