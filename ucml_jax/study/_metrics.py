"""The metrics that a config names, and the table of each class's recall."""

from collections.abc import Iterable

import pandas as pd

from ucml_jax import metrics
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.metric_names import Metric, macro_form, named_metrics
from ucml_jax.study import output
from ucml_jax.study.methods._import_path import imported
from ucml_jax.study.protocol import METRICS, Trial


def load_metric(name: Metric) -> Metric:
    """The function that `module:function` names. Any other metric stays as it is."""
    if not isinstance(name, str) or ":" not in name:
        return name
    with imported("metric", name) as found:
        if not callable(found):
            raise TypeError("it must be a function f(y, scores, mask)")
        return found


def load_metrics(names: Iterable[str], multiclass: bool) -> dict[str, Metric]:
    """Each metric by its column in the results."""
    valid = dict.fromkeys([*(() if multiclass else METRICS), *metrics.MULTICLASS_NAMES])
    found: dict[str, Metric] = {}
    for name in dict.fromkeys(macro_form(name, valid) for name in list(names) or [""]):
        if ":" not in name:
            check_name("metric for several classes" if multiclass else "metric", name, valid)
        column = name.rpartition(":")[2]
        if column in found:
            raise InputError(f"Two metrics are called {column}. Rename one of them.")
        found[column] = load_metric(name)
    return named_metrics(found)


def recalls_table(results: pd.DataFrame, trial: Trial) -> output.TextTable:
    """A row per class, with its size, and a column per method."""
    dataset = trial.dataset
    methods = results[results["dataset"] == dataset.name].groupby("method", sort=False)
    rows = [
        [
            name,
            f"{(dataset.y == k).sum():,}",
            *methods[f"recall_{k}"].agg(output.format_mean, deviation=False),
        ]
        for k, name in enumerate(dataset.classes)
    ]
    title = f"{dataset.name}: each class's mean recall over {trial.description}"
    header = ["Class", "Rows", *methods.size().index]
    return output.TextTable(f"recalls_{dataset.name}", title, header, rows)
