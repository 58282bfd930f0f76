"""Scores a saved model on labelled rows that it was not trained on, and prints the results.

--output also writes one self-contained HTML report for sign-off: the findings, plots, a table of
thresholds, intervals, permutation importances, and the hashes of the model and the data.
"""

from typing import Any

from absl import flags

from ucml_jax._base.files import check_output
from ucml_jax._runtime import table_flags
from ucml_jax.cli import _job, _model_flags

ARGUMENTS = ("DATA",)

_NAMES = {
    "model": "The file that `ucml fit` wrote.",
    "output": "The HTML report to write.",
    "target": "The column of labels. By default, that of training.",
    "positive": "With more than two classes, the one to report on. By default, the rarest.",
    "by": "A column by whose segments, ranges or periods to give the results too.",
    "against": "Another model file, to compare with on the same rows.",
    "amount": "A column that says what a miss of each row costs. By default, the model's.",
}


def define_flags(values: flags.FlagValues) -> None:
    for name, summary in _NAMES.items():
        flags.DEFINE_string(name, None, summary, flag_values=values)
    flags.DEFINE_float(
        "cost",
        None,
        "How many false alarms a miss is worth, for the cost plot. By default, that of the model's "
        "cost rule, or else the class ratio.",
        flag_values=values,
    )
    flags.DEFINE_integer("seed", 0, "Seeds the bootstrap and the shuffles.", 0, flag_values=values)
    _job.define_flags(values)
    table_flags.define_reading_flags(values)


def run(values: flags.FlagValues, data: str) -> None:
    with _job.refusals_reported(values):
        path = _model_flags.required(values, "model")
        if values.output:
            inputs = data, path, values.against or path
            check_output("--output", values.output, *inputs, kind="report")
        model = _model_flags.load_model(path)

        from ucml_jax import report

        evaluation = report.evaluate_file(
            model,
            data,
            target=values.target,
            positive=values.positive,
            cost=values.cost,
            seed=values.seed,
            by=values.by,
            amount=values.amount,
            against=_model_flags.load_model(values.against) if values.against else None,
            **table_flags.reading_options(values),
        )
        targets = ["budget"]
        targets += ["recall", "precision"] if evaluation.y.any() else []
        targets += ["alerts_per_day"] if evaluation.days else []
        _job.require_checks(values, model, tuple(targets))
        figures = _figures(evaluation)
        notices = [*evaluation.findings, *evaluation.notices]
        _job.check(values, figures, notices)
        text = evaluation.summary()
        if values.output:
            report.write_html(evaluation, values.output)
            text += f"\n\nWrote the report to {values.output}."
    _job.show(values, figures, notices, text)


def _figures(evaluation: Any) -> dict[str, Any]:
    figures = {
        "rows": len(evaluation.y),
        "positive": evaluation.positive,
        "counts": evaluation.counts,
        "metrics": evaluation.metrics,
    }
    if evaluation.segments is not None:
        figures["segments"] = {str(name): dict(row) for name, row in evaluation.segments.iterrows()}
    if evaluation.differences is not None:
        figures["differences"] = evaluation.differences
    return figures
