"""An evaluation's tables as rows of text, for the terminal and the page alike."""

import math

import pandas as pd

from ucml_jax._base.notices import percent
from ucml_jax._base.text import count, quote
from ucml_jax.report._outcome import Outcome
from ucml_jax.report._statistics import Estimate

Rows = list[tuple[str, ...]]

_RATES = {
    "recall": "Recall",
    "amount_recall": "Amount caught",
    "precision": "Precision",
    "specificity": "Specificity",
    "flagged": "Rows flagged",
}
_SCORES = {"average_precision": "Average precision", "roc_auc": "ROC AUC", "brier": "Brier score"}
_NAMES = _RATES | _SCORES
_BY_SEGMENT = ("flagged", "recall", "precision", "average_precision")


def headline(evaluation: Outcome) -> str:
    """What the rows hold, in a sentence."""
    y = evaluation.y
    return (
        f"{evaluation.name} has {count(len(y), 'row')}, of which {y.sum():,} ({percent(y.mean())}) "
        f"are {quote(evaluation.positive)}. The mean predicted probability is "
        f"{percent(evaluation.probability.mean())}."
    )


def count_rows(evaluation: Outcome) -> list[tuple[str, int]]:
    """Each count and its name."""
    names = "Caught", "Missed", "False alarms", "Rightly passed"
    return list(zip(names, evaluation.counts, strict=True))


def metric_rows(evaluation: Outcome) -> Rows:
    """Each metric's name, value and interval."""
    metrics, y, flagged = evaluation.metrics, evaluation.y, evaluation.flagged
    rows: Rows = [(_NAMES[key], *_shown(key, metrics[key])) for key in _NAMES if key in metrics]
    rows.append(("Brier score of a constant", f"{y.mean() * (1 - y.mean()):#.3g}", ""))
    if evaluation.amounts is not None:
        rows.append(("Amount missed", f"{evaluation.amounts[y & ~flagged].sum():,.2f}", ""))
    if evaluation.days:
        rows.append(("Alerts a day", f"{flagged.sum() / evaluation.days:,.1f}", ""))
    return rows


def segment_rows(table: pd.DataFrame) -> Rows:
    """A header, and a row per segment."""
    rows: Rows = [
        (str(table.index.name), "Rows", "Positives", *map(_NAMES.__getitem__, _BY_SEGMENT))
    ]
    for name, own in table.iterrows():
        shown = (_shown(key, own[key]) for key in _BY_SEGMENT)
        figures = (f"{value} ({interval})" if interval else value for value, interval in shown)
        rows.append((str(name), f"{own['rows']:,}", f"{own['positives']:,}", *figures))
    return rows


def comparison_rows(evaluation: Outcome) -> Rows:
    """A header, and a row per metric of both models."""
    rows: Rows = [("Metric", "This model", "The other", "Difference", "95% interval")]
    if evaluation.other is None or evaluation.differences is None:
        return rows
    for key in (key for key in _NAMES if key in evaluation.differences):
        own, other = (_shown(key, each.metrics[key])[0] for each in (evaluation, evaluation.other))
        form = "+.1%" if key in _RATES else "+.2g" if key == "brier" else "+.3f"
        value, low, high = (format(each, form) for each in evaluation.differences[key])
        change = ("undefined", "") if "nan" in value + low else (value, f"{low} to {high}")
        rows.append((_NAMES[key], own, other, *change))
    return rows


def _shown(key: str, estimate: Estimate) -> tuple[str, str]:
    value, low, high = (percent(each) if key in _RATES else f"{each:#.3g}" for each in estimate)
    value = "undefined" if math.isnan(estimate.value) else value
    return value, "" if math.isnan(estimate.low) else f"{low} to {high}"
