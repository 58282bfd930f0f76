"""A whole study in one call."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

from ucml_jax import data
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import print_status
from ucml_jax._core.metric_names import Metric, named_metrics
from ucml_jax.study import output, running
from ucml_jax.study._diagnostics import problems_table
from ucml_jax.study._inputs import load_metrics
from ucml_jax.study.methods import Contender, contenders
from ucml_jax.study.protocol import Protocol, Trial, metric_settings


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Comparison(running.Results):
    """The outcome of `compare`: the fields of `Results`, and what a table needs.

    Attributes:
        trials: Each data set with its splits.
        metric: The column of the metric that was asked for.
    """

    trials: list[Trial]
    metric: str

    def table(self, metric: str | None = None, **options: Any) -> output.TextTable:
        """Tabulates each method on each data set, with tests against the first method.

        Args:
            metric: A column of `frame`; by default, the metric that was asked for.
            **options: As for `output.comparison_table`, such as `reference`, `title` and `label`.

        Returns:
            The table, which has the forms `text()`, `markdown()` and `latex()`.
        """
        ratios = {trial.dataset.name: trial.test_ratio for trial in self.trials}
        options = {"reference": self.frame["method"].iloc[0], "test_ratio": ratios} | options
        return output.comparison_table(self.frame, metric or self.metric, **options)


def compare(
    datasets: str | data.Dataset | Iterable[str | data.Dataset],
    methods: Iterable[str | Contender],
    metric: Metric = "average_precision",
    **options: Any,
) -> Comparison:
    """Tunes methods inside each training part, and scores them on the same splits.

    >>> results = compare("glass4", ["logreg", "svc"], "roc_auc", num_splits=2, workers=0)
    >>> results.table().header
    ['Data set', 'logreg', 'svc']

    Args:
        datasets: Each is a `data.Dataset`, or a name or a path as for `data.load_all`.
        methods: Each is a `Contender`, or a name as for `contenders`, such as `smote+linear`.
        metric: A name or a function. Settings are chosen by it too, unless there is a `criterion`.
        **options: A file's `target`, fields of `Protocol` such as `num_splits` and `search`, and
            keywords of `evaluate` such as `store`. By default, 10 splits of the kind that the
            data calls for.

    Returns:
        The results. Notices about the data, and any cells that failed, are named on standard error.
    """
    reading = {"multiclass": True, "target": options.pop("target", None)}
    loaded: list[data.Dataset] = []
    for each in [datasets] if isinstance(datasets, str | data.Dataset) else datasets:
        if not isinstance(each, str | os.PathLike | data.Dataset):
            raise InputError(
                "A data set is a name, a path or a Dataset. For arrays, use data.from_arrays."
            )
        loaded += [each] if isinstance(each, data.Dataset) else data.load_all(each, **reading)
    wanted = load_metrics([metric], any(dataset.classes for dataset in loaded))
    wanted |= named_metrics(options.pop("metrics", ()))
    settings: dict[str, Any] = {"validation": "auto", "num_splits": 10, **metric_settings(wanted)}
    names = [field.name for field in dataclasses.fields(Protocol) if field.name in options]
    protocol = Protocol(**settings | {name: options.pop(name) for name in names})
    trials = [protocol.trial(dataset) for dataset in loaded]
    for trial in trials:
        for notice in (*trial.dataset.notices, *trial.notices):
            print_status(f"note: {trial.dataset.name}: {notice}")
    results = running.evaluate(trials, contenders(methods), metrics=wanted, **options)
    if (problems := problems_table(results.frame)).rows:
        print_status(problems.text())
    return Comparison(**vars(results), trials=trials, metric=next(iter(wanted)))
