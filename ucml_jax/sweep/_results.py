"""What a sweep returns: NumPy arrays with labelled axes."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.method import Axes, Method
from ucml_jax._core.metric_names import macro_form
from ucml_jax._core.status import Status
from ucml_jax.sweep._settings import Settings, best_setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of `run`.

    Attributes:
        method: The method that was swept.
        axes: Each axis's name and labels, in order: `split`, `fold` and `seed` if any, then the
            grid's. A list of settings gives the one axis `setting`, which numbers them.
        metrics: An array over `axes` for each metric; NaN where it is undefined or the fit failed.
        status: `Status` codes over `axes`.
        info: The other scalar fields of each fit's info, such as `iterations`, over `axes`. A
            field whose name ends in `_curve` has a further axis, padded with NaN.
        scores: With `keep_scores`, the scores over `axes` and rows, and then classes if there are
            more than two; NaN outside the test part.
    """

    method: Method = dataclasses.field(repr=False)
    axes: Axes
    metrics: dict[str, np.ndarray]
    status: np.ndarray
    info: dict[str, np.ndarray]
    scores: np.ndarray | None = None
    _settings: Settings = dataclasses.field(repr=False)
    _lower_is_better: frozenset[str] = dataclasses.field(repr=False)

    @property
    def grid(self) -> Axes:
        """The axes that are parameters. A list of settings has none."""
        return self._settings.values if self._settings.listed is None else {}

    @property
    def settings(self) -> list[dict[str, Any]]:
        """Every setting, in the order of the flattened grid or of the `setting` axis."""
        return self._settings.each()

    def best(self, metric: str = "balanced_f1") -> dict[str, Any]:
        """The setting with the best mean over splits, by the same rules as `select`.

        That mean is optimistic, since the setting was picked on it. `select` gives a fair one.

        Args:
            metric: One of the metrics that were computed. `f1` stands for `macro_f1`, and so on,
                if only that was. The lowest mean wins for an error, such as `log_loss`.

        Returns:
            The value of each parameter in the grid.
        """
        metric = macro_form(metric, self.metrics)
        check_name("metric", metric, self.metrics)
        if np.isnan(self.metrics[metric]).all():
            raise InputError(
                f"No setting is best: every fit failed or has no {metric}. {cause(self.status)}"
            )
        return self._settings.at(best_index(self, metric))

    def records(self) -> list[dict[str, Any]]:
        """A dict per fit, with its labels, setting, metrics and status: a tidy table's rows."""
        columns = {name: values.ravel().tolist() for name, values in self.metrics.items()}
        columns["status"] = [Status(code).label for code in self.status.ravel()]
        labels = itertools.product(*self.axes.values())
        return [
            dict(zip(self.axes, label, strict=True))
            | setting
            | dict(zip(columns, values, strict=True))
            for label, setting, *values in zip(
                labels, itertools.cycle(self.settings), *columns.values(), strict=False
            )
        ]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    """The outcome of `select`.

    Attributes:
        params: The setting chosen inside each split's training part.
        metrics: Each metric on the test part [split]. With `seeds`, these arrays, `status` and
            `scores` have a seed axis after that of the splits.
        status: The `Status` code of each split's final fit. It is `FOLDS_FAILED` if that fit is
            usable, but its setting failed in a fold, or if no fold could be scored.
        messages: For each split, what a status other than `OK` means, with its cause; else "".
        scores: The final fits' scores [split, n], or [split, n, classes] for more than two
            classes; NaN outside the test part.
        validation: The inner folds' results, on which the settings were chosen.
        held_out: With `keep_held_out`, the folds' scores at the chosen setting, in the shape of
            `scores`; NaN for a row that no fold held out.
    """

    params: list[dict[str, Any]]
    metrics: dict[str, np.ndarray]
    status: np.ndarray
    messages: list[str]
    scores: np.ndarray
    validation: Result
    held_out: np.ndarray | None = None


def best_index(result: Result, metric: str, split: int | slice = slice(None)) -> int:
    """The flat index of the setting with the best mean, over all splits or within one."""
    distances = result._settings.distances(result.method)
    sign = -1 if metric in result._lower_is_better else 1
    values = sign * result.metrics[metric][split].reshape(-1, len(distances))
    return best_setting(values, result.status[split].reshape(values.shape), distances)


def cause(status: np.ndarray) -> str:
    """Why fits with these `Status` codes have no value of a metric."""
    failures = [Status(code) for code in np.unique(status) if Status(code).failed]
    if not failures:
        return "The metric is undefined on the held-out rows, as when they lack a class."
    return " ".join(failure.advice for failure in failures)
