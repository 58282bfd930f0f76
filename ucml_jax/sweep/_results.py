"""What a sweep returns: NumPy arrays with labelled axes."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.method import Axes, Method
from ucml_jax._core.metric_names import macro_form
from ucml_jax._core.status import Status
from ucml_jax.sweep._plan import distance_from_defaults
from ucml_jax.sweep._programs import best_cell

_SMALLER_IS_BETTER = ("fp", "fn")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of `run`.

    Attributes:
        method: The method that was swept.
        axes: Each axis's name and labels, in order: `split`, `fold` if any, then the grid's.
        metrics: An array over `axes` for each metric; NaN where it is undefined or the fit failed.
        status: `Status` codes over `axes`.
        info: The other scalar fields of each fit's info, such as `iterations`, over `axes`.
        scores: With `keep_scores`, the scores over `axes` and rows, and then classes if there are
            more than two; NaN outside the test part.
    """

    method: Method = dataclasses.field(repr=False)
    axes: Axes
    metrics: dict[str, np.ndarray]
    status: np.ndarray
    info: dict[str, np.ndarray]
    scores: np.ndarray | None = None

    @property
    def grid(self) -> Axes:
        """The axes that are parameters."""
        return {name: values for name, values in self.axes.items() if name in self.method.params}

    def best(self, metric: str = "balanced_f1") -> dict[str, Any]:
        """The setting with the best mean over splits, by the same rules as `select`.

        That mean is optimistic, since the setting was picked on it. `select` gives a fair one.

        Args:
            metric: One of the metrics that were computed. `f1` stands for `macro_f1`, and so on,
                if only that was.

        Returns:
            The value of each parameter in the grid.
        """
        metric = macro_form(metric, self.metrics)
        check_criterion(metric, tuple(self.metrics))
        if np.isnan(self.metrics[metric]).all():
            raise InputError(
                f"No setting is best: every fit failed or has no {metric}. See status."
            )
        distance = distance_from_defaults(self.method, self.grid)
        values, status = (a.reshape(-1, len(distance)) for a in (self.metrics[metric], self.status))
        return setting(self.grid, int(best_cell(values, status, distance)))

    def records(self) -> list[dict[str, Any]]:
        """A dict per fit, with its labels, metrics and status: the rows of a tidy table."""
        columns = {name: values.ravel().tolist() for name, values in self.metrics.items()}
        columns["status"] = [Status(code).label for code in self.status.ravel()]
        labels = itertools.product(*self.axes.values())
        return [
            dict(zip([*self.axes, *columns], [*label, *values], strict=True))
            for label, *values in zip(labels, *columns.values(), strict=True)
        ]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Selection:
    """The outcome of `select`.

    Attributes:
        params: The setting chosen inside each split's training part.
        metrics: Each metric on the test part [split].
        status: The `Status` code of each split's final fit.
        scores: The final fits' scores [split, n], or [split, n, classes] for more than two
            classes; NaN outside the test part.
        validation: The inner folds' results, on which the settings were chosen.
    """

    params: list[dict[str, Any]]
    metrics: dict[str, np.ndarray]
    status: np.ndarray
    scores: np.ndarray
    validation: Result


def setting(grid: Axes, cell: int) -> dict[str, Any]:
    """The parameters of a flat cell of the grid."""
    index = np.unravel_index(cell, [len(values) for values in grid.values()])
    return {name: values[i] for (name, values), i in zip(grid.items(), index, strict=True)}


def check_criterion(metric: str, available: tuple[str, ...]) -> None:
    """Refuses a metric that a setting cannot be chosen by."""
    if metric in _SMALLER_IS_BETTER:
        raise InputError(f"Settings are chosen by the highest value, so {metric} cannot serve.")
    check_name("metric", metric, available)
