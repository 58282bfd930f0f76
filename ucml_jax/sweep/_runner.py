"""The host side of a sweep: padding its input, calling the program and labelling the output."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from ucml_jax import metrics
from ucml_jax._base.errors import InputError, check_name, unknown_name
from ucml_jax._core.arrays import pad_to
from ucml_jax._core.method import Method, check_classes
from ucml_jax._core.metric_names import Metric, Metrics, macro_form, named_metrics
from ucml_jax._core.programs import release_programs_if_crowded
from ucml_jax._core.training_set import (
    Bounds,
    bucket_size,
    class_labels,
    float_rows,
    num_classes,
    sample_weights,
)
from ucml_jax.splits import Splits
from ucml_jax.sweep._indices import (
    Data,
    Indices,
    checked_seeds,
    coarse_layout,
    coarse_width,
    flattened,
    in_one_shape,
    split_indices,
    spread_scores,
    with_seeds,
)
from ucml_jax.sweep._plan import Plan, by_structure, choose_widths, plans_for
from ucml_jax.sweep._programs import Outcome, Task, run_program, with_equal_info
from ucml_jax.sweep._results import Result
from ucml_jax.sweep._settings import Settings, list_of

Layout = tuple[Indices, Bounds]


class _Shared(NamedTuple):
    """What the folds and the final fits must have in common to run one compiled program."""

    metrics: dict[str, Metric]
    batch: int
    test_chunk: int


class Runner:
    """What `run` and `select` share: a method, its settings, the labels and the limits."""

    def __init__(
        self,
        method: Method,
        key: jax.Array,
        settings: Settings,
        y: ArrayLike,
        seeds: int | Iterable[int] | None,
        chunk_size: int | None,
        memory_budget: int | None,
    ) -> None:
        self.method = method
        self.padded_method = method  # For the columns that `lay_out` gives.
        self.is_coarse = False
        self.shared: _Shared | None = None
        self.key = key
        self.settings = settings
        self.y = class_labels(y)
        self.seeds = None if seeds is None else checked_seeds(seeds)
        self.limits = chunk_size, memory_budget
        check_classes(method, num_classes(self.y))
        self.labels = ["split", "fold", "status"]
        self.labels += ["seed"] * (seeds is not None) + ["setting"] * (settings.listed is not None)
        for name in settings.values.keys() & set(self.labels):
            raise InputError(f"The results have a {name} of their own: rename that parameter.")

    def checked_metrics(self, asked: Metrics) -> dict[str, Metric]:
        """Each metric by its name in the results: a built-in name, or a function."""
        names = self._built_in_names()
        if asked is metrics.NAMES and self.y.dtype != bool:
            asked = names
        named = named_metrics(asked, reserved=[*self.labels, *self.settings.values])
        found = {name: metrics.find(metric) for name, metric in named.items()}
        for name, metric in found.items():
            if isinstance(metric, str) and metric not in names:
                raise unknown_name("metric", metric, [*names, *metrics.FURTHER_NAMES])
            if metrics.input_of(metric) == "probabilities" and not self.method.logits:
                raise InputError(
                    f"The metric {name} needs probabilities, but this method's scores are not "
                    "logits. If they are, give the Method logits=True. Otherwise run a study "
                    "with --calibrate."
                )
        return found

    def checked_criterion(self, criterion: Metric, wanted: dict[str, Metric]) -> dict[str, Metric]:
        """The one metric that settings are chosen by, which may be named among `wanted`."""
        if not isinstance(criterion, str):
            return self.checked_metrics({"criterion": criterion})
        name = macro_form(criterion, [*self._built_in_names(), *wanted])
        return self.checked_metrics({name: wanted.get(name, name)})

    def lay_out(
        self,
        x: ArrayLike,
        weight: ArrayLike | None,
        splits: Sequence[Splits],
        x_per_split: bool,
        bucket: bool | str,
    ) -> tuple[Data, list[Layout]]:
        """The padded rows, and the indices and bounds of each of the splits."""
        y = self.y
        if isinstance(bucket, str):
            check_name("bucket", bucket, ["coarse", "auto"])
        is_fine = bool(bucket) and not isinstance(bucket, str)
        layouts = [split_indices(each, y, is_fine) for each in splits]
        rows = float_rows(x, len(y), axis=1) if x_per_split else float_rows(x, len(y))[None]
        if x_per_split and len(rows) != (count := len(splits[0].train)):
            raise InputError(f"x holds {len(rows)} tables, but there are {count} splits.")
        weights = sample_weights(weight, len(y)).astype(rows.dtype)

        size = bucket_size(len(y)) if is_fine else len(y)
        coarse = coarse_layout(layouts, y) if isinstance(bucket, str) else None
        if coarse and bucket == "coarse":
            self.is_coarse = True
            size, layouts = coarse
        elif coarse and self.method.pad_columns and (width := coarse_width(rows.shape[2:])):
            swept = self.settings.values.keys()
            if padded := self.method.pad_columns(self.method, swept, rows.shape[2], width):
                self.padded_method = padded
                self.is_coarse = True
                size, layouts = coarse
                rows = pad_to(rows, [*rows.shape[:2], width])
        if self.seeds:
            layouts = [(with_seeds(indices, self.seeds), bounds) for indices, bounds in layouts]
        if size > len(y):
            rows = pad_to(rows, [len(rows), size])
        return Data(rows, pad_to(y, [size]), pad_to(weights, [size])), layouts

    def share_program(
        self, outer: Layout, inner: Layout, wanted: dict[str, Metric], judge: dict[str, Metric]
    ) -> tuple[Layout, Layout]:
        """Gives the splits and their folds one shape, where that saves compiling the final fits.

        Coarse padding says that fits cost far less than compiling. If all settings also share
        `prepare` and are fitted side by side, a final fit may as well fit them all.
        """
        method = self.method
        count = math.prod(map(len, self.settings.axes.values()))
        unshared = self.settings.values.keys() & {*method.structural, *method.prepare_params}
        have_clash = any(wanted.get(name, metric) != metric for name, metric in judge.items())
        if not self.is_coarse or count > method.cpu_lanes or unshared or have_clash:
            return outer, inner
        splits, bounds = outer  # Coarse padding gave both the same bounds.
        folds, _ = inner
        self.shared = _Shared(wanted | judge, splits.split.size, folds.test.shape[-1])
        splits, folds = in_one_shape([splits, folds], self.shared.test_chunk)
        return (splits, bounds), (folds, bounds)

    def sweep(
        self, data: Data, layout: Layout, wanted: dict[str, Metric], keep_scores: bool
    ) -> Result:
        """Every setting on every split."""
        indices, bounds = layout
        flat = flattened(indices)
        found = self._all_settings(data, flat, bounds, wanted, keep_scores)

        leading = ["split", "fold"][: indices.split.ndim - bool(self.seeds)]
        axes = {
            n: tuple(range(size)) for n, size in zip(leading, indices.split.shape, strict=False)
        }
        axes |= ({"seed": self.seeds} if self.seeds else {}) | self.settings.axes
        found = self._shaped(found, flat, [len(labels) for labels in axes.values()])
        return Result(
            method=self.method,
            axes=axes,
            metrics={name: found.metrics[name] for name in wanted},
            status=found.status,
            info=found.info,
            scores=found.scores,
            _settings=self.settings,
            _lower_is_better=frozenset(n for n, f in wanted.items() if metrics.lower_is_better(f)),
        )

    def refit(
        self, data: Data, layout: Layout, wanted: dict[str, Metric], chosen: Sequence[int]
    ) -> Outcome:
        """Each split at its chosen setting. Only the structures among them are compiled."""
        indices, bounds = layout
        flat = flattened(indices)
        if self.shared:
            only = np.array(chosen, np.int32)[flat.split]
            found = self._all_settings(data, flat._replace(only=only), bounds, wanted, True)
            found = jax.tree.map(lambda a: a[np.arange(len(only)), only, None], found)
            return self._shaped(found, flat, indices.split.shape)

        params = [self.settings.at(index) for index in chosen]
        own = list_of([params[split] for split in flat.split], params)
        is_mixed = any(name in self.method.structural for name in own.values)
        parts = []
        for places, plan, values in by_structure(self.padded_method, own, data.x.dtype):
            task = self._task(plan, data, bounds, wanted, keep_scores=True)
            # Batches of one size keep the program the same, however many splits chose it.
            size = len(flat.split)
            if is_mixed:
                size = min(size, jax.local_device_count() * task.widths.splits)
            rows = jax.tree.map(lambda a, at=places: a[at], flat)._replace(params=values)
            for at in np.resize(np.arange(len(places)), (math.ceil(len(places) / size), size)):
                batch = jax.tree.map(lambda a, at=at: a[at], rows)
                parts.append((places[at], self._call(task, data, plan, batch)))
        return self._shaped(_joined(parts, axis=0), flat, indices.split.shape)

    def _all_settings(
        self, data: Data, flat: Indices, bounds: Bounds, wanted: dict[str, Metric], keep: bool
    ) -> Outcome:
        """Outcomes [flat split, setting], with their scores if these are to be kept."""
        size = self.shared.batch if self.shared else len(flat.split)
        parts = []
        for places, plan in plans_for(self.padded_method, self.settings, data.x.dtype):
            task = self._task(plan, data, bounds, wanted, keep)
            batches = []
            for at in np.arange(len(flat.split)).reshape(-1, size):
                found = self._call(task, data, plan, jax.tree.map(lambda a, at=at: a[at], flat))
                batches.append((at, found if keep else found._replace(scores=None)))
            parts.append((places, _joined(batches, axis=0)))
        return _joined(parts, axis=1)

    def _task(
        self, plan: Plan, data: Data, bounds: Bounds, wanted: dict[str, Metric], keep_scores: bool
    ) -> Task:
        widths = choose_widths(self.padded_method, plan, data.x, bounds, *self.limits)
        if shared := self.shared:
            both = tuple(shared.metrics.items())
            return Task(self.padded_method, bounds, widths, both, True, shared.test_chunk)
        return Task(self.padded_method, bounds, widths, tuple(wanted.items()), keep_scores)

    def _call(self, task: Task, data: Data, plan: Plan, indices: Indices) -> Outcome:
        release_programs_if_crowded()
        return jax.device_get(run_program(task, self.key, data, plan, indices))

    def _shaped(self, found: Outcome, flat: Indices, shape: Sequence[int]) -> Outcome:
        """Outcomes [flat split, setting] over the given axes, with scores in their rows' places."""
        if found.scores is not None:
            found = found._replace(scores=spread_scores(found.scores, flat.test, self.y))
        return jax.tree.map(lambda a: a.reshape((*shape, *a.shape[2:])), found)

    def _built_in_names(self) -> list[str]:
        """The metrics that these labels have by default."""
        binary = metrics.NAMES if self.y.dtype == bool else ()
        recalls = [f"recall_{label}" for label in range(num_classes(self.y))]
        return list(dict.fromkeys([*binary, *metrics.MULTICLASS_NAMES, *recalls]))


def _joined(parts: list[tuple[np.ndarray, Outcome]], axis: int) -> Outcome:
    """Puts outcomes in their places along an axis."""
    _, order = np.unique(np.concatenate([places for places, _ in parts]), return_index=True)
    outcomes = with_equal_info([outcome for _, outcome in parts])

    def join(*arrays: Any) -> np.ndarray:
        return np.concatenate(arrays, axis).take(order, axis)

    return jax.tree.map(join, *outcomes)
