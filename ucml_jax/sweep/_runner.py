"""The host side of a sweep: padding its input, calling the program and labelling the output."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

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
    coarse_shape,
    flattened,
    split_indices,
    spread_scores,
    with_seeds,
)
from ucml_jax.sweep._plan import Plan, by_structure, choose_widths, plans_for, with_spare_settings
from ucml_jax.sweep._programs import Outcome, Task, run_program, with_equal_info
from ucml_jax.sweep._results import Result
from ucml_jax.sweep._settings import Settings, list_of

Layout = tuple[Indices, Bounds]

# Beyond so many fits, those on padding would take longer than compiling a program of their own.
_MOST_PADDED_FITS = 8192
# A program that serves folds and final fits alike has room for each setting's scores on a batch.
_MOST_SHARED_SETTINGS = 128
_SHARED_BATCH = 32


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
        self.padded_method = method  # These two are for the columns that `lay_out` gives.
        self.padded_settings = settings
        self.is_coarse = False
        self.asked: dict[str, Metric] = {}  # All that were checked. A shared program has them all.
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
        self.asked |= found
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
        if coarse and bucket == "auto":
            parts = sum(indices.split.size for indices, _ in layouts) * len(self.seeds or [0])
            if shape := self._adopt_padded_record(rows.shape[2:], parts * self.settings.count):
                rows = pad_to(rows, [*rows.shape[:2], *shape])
            else:
                coarse = None
        if coarse:
            self.is_coarse = True
            size, layouts = coarse
        if self.seeds:
            layouts = [(with_seeds(indices, self.seeds), bounds) for indices, bounds in layouts]
        if size > len(y):
            rows = pad_to(rows, [len(rows), size])
        return Data(rows, pad_to(y, [size]), pad_to(weights, [size])), layouts

    def _adopt_padded_record(self, shape: tuple[int, ...], fits: int) -> tuple[int, ...] | None:
        """Takes up the method's record for padded rows, if that pays, and gives their shape."""
        wide = coarse_shape(shape)
        if not (wide and self.method.pad_columns and fits <= _MOST_PADDED_FITS):
            return None
        padded = self.method.pad_columns(self.method, self.settings.values, shape, wide)
        if not padded:
            return None
        self.padded_method, values = padded
        self.padded_settings = dataclasses.replace(self.settings, values=values)
        return wide

    @property
    def is_shared(self) -> bool:
        """Whether folds and final fits run one program, which skips what it is not asked for.

        Coarse padding has given them one shape, and says that fits cost far less than compiling.
        """
        is_compiled = not jax.config.values["jax_disable_jit"]  # Skipping would need a trace.
        return is_compiled and self.is_coarse and self.settings.count <= _MOST_SHARED_SETTINGS

    def sweep(
        self, data: Data, layout: Layout, metrics: dict[str, Metric], keep_scores: bool
    ) -> Outcome:
        """Every setting on every split, as outcomes [flat split, setting]."""
        indices, bounds = layout
        flat = flattened(indices)
        wanted = np.ones((len(flat.split), self.settings.count), bool) if self.is_shared else None
        return self._settings(data, flat._replace(wanted=wanted), bounds, metrics, keep_scores)

    def labelled(self, found: Outcome, layout: Layout, asked: dict[str, Metric]) -> Result:
        """The outcomes of `sweep`, over their named axes."""
        indices, _ = layout
        leading = ["split", "fold"][: indices.split.ndim - bool(self.seeds)]
        axes = {
            n: tuple(range(size)) for n, size in zip(leading, indices.split.shape, strict=False)
        }
        axes |= ({"seed": self.seeds} if self.seeds else {}) | self.settings.axes
        found = self._shaped(found, flattened(indices), [len(labels) for labels in axes.values()])
        return Result(
            method=self.method,
            axes=axes,
            metrics={name: found.metrics[name] for name in asked},
            status=found.status,
            info=found.info,
            scores=found.scores,
            _settings=self.settings,
            _lower_is_better=frozenset(n for n, f in asked.items() if metrics.lower_is_better(f)),
        )

    def at_chosen(self, found: Outcome, layout: Layout, chosen: Sequence[int]) -> Outcome:
        """Of the outcomes of `sweep`, each split's at its chosen setting."""
        indices, _ = layout
        flat = flattened(indices)
        places = np.arange(len(flat.split)), np.array(chosen)[flat.split], None
        return self._shaped(jax.tree.map(lambda a: a[places], found), flat, indices.split.shape)

    def refit(
        self, data: Data, layout: Layout, metrics: dict[str, Metric], chosen: Sequence[int]
    ) -> Outcome:
        """Each split at its chosen setting. Only the structures among them are compiled."""
        indices, bounds = layout
        flat = flattened(indices)
        if self.is_shared:
            wanted = np.array(chosen)[flat.split, None] == np.arange(self.settings.count)
            found = self._settings(data, flat._replace(wanted=wanted), bounds, metrics, True)
            return self.at_chosen(found, layout, chosen)

        params = [self.padded_settings.at(index) for index in chosen]
        own = list_of([params[split] for split in flat.split], params)
        is_mixed = any(name in self.padded_method.structural for name in own.values)
        parts = []
        for places, plan, values in by_structure(self.padded_method, own, data.x.dtype):
            task = self._task(plan, data, bounds, metrics, keep_scores=True)
            # Batches of one size keep the program the same, however many splits chose it.
            size = len(flat.split)
            if is_mixed:
                size = min(size, jax.local_device_count() * task.widths.splits)
            rows = jax.tree.map(lambda a, at=places: a[at], flat)._replace(params=values)
            parts.append((places, self._call(task, data, plan, rows, size, True)))
        return self._shaped(_joined(parts, axis=0), flat, indices.split.shape)

    def _settings(
        self, data: Data, flat: Indices, bounds: Bounds, metrics: dict[str, Metric], keep: bool
    ) -> Outcome:
        """Outcomes [flat split, setting], with their scores if these are to be kept."""
        parts = []
        for places, plan in plans_for(self.padded_method, self.padded_settings, data.x.dtype):
            rows = flat
            size = len(flat.split)
            if self.is_shared:
                roomy = with_spare_settings(plan)
                if self._task(roomy, data, bounds, metrics, keep).widths.fit == 1:
                    plan = roomy
                wanted = np.zeros((size, plan.prepare.size * plan.fit.size), bool)
                np.logical_or.at(wanted.T, plan.order, flat.wanted.T[places])
                rows = flat._replace(wanted=wanted)
                size = _SHARED_BATCH
            task = self._task(plan, data, bounds, metrics, keep)
            parts.append((places, self._call(task, data, plan, rows, size, keep)))
        return _joined(parts, axis=1)

    def _task(
        self, plan: Plan, data: Data, bounds: Bounds, metrics: dict[str, Metric], keep_scores: bool
    ) -> Task:
        widths = choose_widths(self.padded_method, plan, data.x, bounds, *self.limits)
        named = tuple((self.asked | metrics if self.is_shared else metrics).items())
        keep_scores |= self.is_shared
        return Task(self.padded_method, bounds, widths, named, keep_scores, self.is_coarse)

    def _call(
        self, task: Task, data: Data, plan: Plan, rows: Indices, size: int, keep_scores: bool
    ) -> Outcome:
        """Runs the splits in batches of one size, each dealt out in turn to the devices."""
        release_programs_if_crowded()
        count = len(rows.split)
        devices = min(size, jax.local_device_count())
        size += -size % devices
        places = np.arange(count + -count % size).reshape(-1, size // devices, devices)
        batches = places.swapaxes(1, 2).reshape(-1, size)

        def start(at: np.ndarray) -> Outcome:
            batch = jax.tree.map(lambda a: a[at % count], rows)
            if batch.wanted is not None:
                batch.wanted[at >= count] = False
            found = run_program(task, self.key, data, plan._replace(order=None), batch)
            return found if keep_scores else found._replace(scores=None)

        # Each batch starts before the last is fetched, so that no device waits for another.
        started = itertools.pairwise(itertools.chain(map(start, batches), [None]))
        parts = [
            (at, jax.tree.map(lambda a: a[:, plan.order], jax.device_get(found)))
            for at, (found, _) in zip(batches, started, strict=True)
        ]
        return jax.tree.map(lambda a: a[:count], _joined(parts, axis=0))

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
