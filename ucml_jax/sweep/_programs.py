"""The compiled program of a sweep: the settings of a plan on each of many splits."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from ucml_jax import metrics
from ucml_jax._base.errors import InputError
from ucml_jax._core.arrays import chunked_vmap, keep_rows, map_chunks, pad_to
from ucml_jax._core.method import Method, Params, prepared
from ucml_jax._core.metric_names import Metric, one_number
from ucml_jax._core.status import Status, has_failed, info_fields, status_of
from ucml_jax._core.training_set import Bounds, TrainingSet
from ucml_jax._runtime.compiling import program
from ucml_jax.sweep._indices import Data, Indices
from ucml_jax.sweep._plan import Plan, Stage, Widths


class Task(NamedTuple):
    """The static part of a program."""

    method: Method
    bounds: Bounds
    widths: Widths
    metrics: tuple[tuple[str, Metric], ...]
    keep_scores: bool
    test_chunk: int | None = None  # Scores so many test rows at a time, and skips the padding.


class Outcome(NamedTuple):
    """One fit's test metrics, `Status` code, scalar info and, if they are kept, test scores."""

    metrics: dict[str, Any]
    status: Any
    info: dict[str, Any]
    scores: Any


@program(0)
def run_program(task: Task, key: jax.Array, data: Data, plan: Plan, splits: Indices) -> Outcome:
    """Outcomes [split, setting]."""

    def run_split(shared: tuple[Any, ...], split: Indices) -> Outcome:
        key, data, plan = shared
        return _Split(task, key, data, plan, split).all_settings()

    return _over_devices(run_split, (key, data, plan), splits, task.widths.splits)


def _over_devices(function: Callable[[Any, Any], Any], shared: Any, splits: Any, width: int) -> Any:
    """Maps `function(shared, split)` over the splits, an equal share on each local device."""

    def local(shared: Any, splits: Any) -> Any:
        return chunked_vmap(functools.partial(function, shared), splits, width)

    count = len(jax.tree.leaves(splits)[0])
    devices = jax.local_devices()[:count]
    if len(devices) == 1:
        return local(shared, splits)
    filled = np.arange(count + -count % len(devices)) % count
    sharded = jax.shard_map(
        local,
        mesh=Mesh(np.array(devices), ("split",)),
        in_specs=(PartitionSpec(), PartitionSpec("split")),
        out_specs=PartitionSpec("split"),
        check_vma=False,  # The check rejects a loop whose carry starts as a constant.
    )
    results = sharded(shared, jax.tree.map(lambda a: a[filled], splits))
    return jax.tree.map(lambda a: a[:count], results)


class _Split:
    """One training part and its test part, while a program is being traced."""

    def __init__(self, task: Task, key: jax.Array, data: Data, plan: Plan, rows: Indices) -> None:
        self.task = task
        self.method = task.method
        self.plan = plan
        self.own_params = rows.params or {}
        self.only = rows.only
        if rows.seed is not None:
            key = jax.random.fold_in(key, rows.seed)
        self.key = jax.random.fold_in(jax.random.fold_in(key, rows.split), rows.fold)
        source = jnp.minimum(rows.split, len(data.x) - 1)

        def part(index: jax.Array) -> TrainingSet:
            mask = index >= 0
            columns = data.x[source, index], data.y[index], data.weight[index]
            x, y, weight = (keep_rows(mask, c, jnp.zeros((), c.dtype)) for c in columns)
            return TrainingSet(x, y, mask, weight, task.bounds)

        self.train = part(rows.train)
        self.test = part(rows.test)

    def all_settings(self) -> Outcome:
        """Every setting of the plan, in its flat order."""
        plan = self.plan
        widths = self.task.widths

        def fit_all(state: Any, early: Params) -> Outcome:
            return _over_stage(
                plan.fit,
                lambda params: self._fit(state, {**early, **params, **self.own_params}),
                self._measure,
                widths.fit,
                widths.score,
            )

        found = _over_stage(plan.prepare, self._prepare, fit_all, widths.prepare, widths.score)
        return jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2)[plan.order], found)

    def _prepare(self, params: Params) -> Any:
        return prepared(self.method, self.key, self.train, {**params, **self.own_params})

    def _fit(self, state: Any, params: Params) -> tuple[Any, dict[str, jax.Array]]:
        """The model, and the scalars and curves of its info."""
        model, info = self.method.fit(state, params)
        kept = {
            name: jnp.asarray(value)
            for name, value in info_fields(info).items()
            if jnp.isscalar(value) or (name.endswith("_curve") and value is not None)
        }
        return model, kept | {"status": jnp.asarray(status_of(info), jnp.int32)}

    def _measure(self, fitted: tuple[Any, dict[str, jax.Array]], params: Params) -> Outcome:
        """Scores the test part, and measures the scores unless the fit failed."""
        model, info = fitted
        train = self.train
        test = self.test
        scores = self._test_scores(model, params)
        status = info["status"]
        if not (self.method.multiclass or self.method.logits):
            status = jnp.where(
                (status == 0) & self._ignores_threshold(scores), int(Status.ALL_POSITIVE), status
            )
        finite = jnp.isfinite(keep_rows(test.mask, scores)).all()
        if scores.ndim == 1:
            has_all_classes = train.y.any() & (train.mask & ~train.y).any()
        else:
            has_all_classes = train.class_masks().any(1).all()
        status = jnp.where(finite | has_failed(status), status, int(Status.NON_FINITE))
        status = jnp.where(has_all_classes, status, int(Status.MISSING_CLASS))

        def unless_failed(value: jax.Array) -> jax.Array:
            return jnp.where(has_failed(status), jnp.nan, value.astype(scores.dtype))

        kept = {name: unless_failed(value) for name, value in self._metrics(scores).items()}
        rest = {name: value for name, value in info.items() if name != "status"}
        kept_scores = unless_failed(scores.T) if self.task.keep_scores else None
        return Outcome(kept, status, rest, kept_scores)

    def _ignores_threshold(self, scores: jax.Array) -> jax.Array:
        """Whether the scores look like probabilities, which a threshold of 0 cannot divide."""
        in_range = (scores >= 0) & (scores <= 1)
        has_negatives = (self.test.mask & ~self.test.y).any()
        return (self.plan.threshold == 0) & has_negatives & (in_range | ~self.test.mask).all()

    def _test_scores(self, model: Any, params: Params) -> jax.Array:
        """With `test_chunk`, those of the padding and of a setting that is not wanted stay zero."""
        x = self.test.x
        if (size := self.task.test_chunk) is None:
            return self._scores(model, x)
        is_wanted = jnp.bool_(True)
        for name, values in self.plan.fit.swept.items():
            is_wanted &= (params[name] == values[self.plan.order[self.only]]).all()
        rows = jnp.where(is_wanted | (self.only < 0), self.test.mask.sum(), 0)
        chunks = x.reshape(-1, size, *x.shape[1:])

        def add(index: jax.Array, scores: jax.Array) -> jax.Array:
            return scores.at[index].set(self._scores(model, chunks[index]))

        blank = jnp.zeros(chunks.shape[:2], x.dtype)
        return jax.lax.fori_loop(0, (rows + size - 1) // size, add, blank).ravel()

    def _scores(self, model: Any, x: jax.Array) -> jax.Array:
        """Test scores [n] for two classes, whatever the method, and [n, classes] for more."""
        count = self.task.bounds.num_classes
        scores = self.method.score(model, x).astype(x.dtype)
        if scores.shape != (shape := (len(x), count) if self.method.multiclass else (len(x),)):
            raise InputError(f"The method's score must have the shape {shape}, not {scores.shape}.")
        return scores[:, 1] - scores[:, 0] if self.method.multiclass and count == 2 else scores

    def _metrics(self, scores: jax.Array) -> dict[str, jax.Array]:
        y = self.test.y
        mask = self.test.mask
        predicted = scores >= self.plan.threshold if scores.ndim == 1 else None
        names = {metric for _, metric in self.task.metrics if isinstance(metric, str)}
        values = {}  # The compiler drops those that are not asked for.
        if names and scores.ndim == 1:
            values = metrics.evaluate(y, scores, self.plan.threshold, mask)
        if names - values.keys():
            values = metrics.evaluate_classes(y, scores, mask, predicted) | values

        def input_of(metric: Metric) -> jax.Array:
            match metrics.input_of(metric):
                case "labels":
                    return scores.argmax(1).astype(y.dtype) if predicted is None else predicted
                case "probabilities":
                    return jax.nn.sigmoid(scores) if scores.ndim == 1 else jax.nn.softmax(scores)
            return scores

        return {
            name: values[f]
            if isinstance(f, str)
            else jnp.asarray(one_number(name, f(y, input_of(f), mask)))
            for name, f in self.task.metrics
        }


def _over_stage(
    stage: Stage,
    first: Callable[[Params], Any],
    second: Callable[[Any, Params], Any],
    width: int,
    second_width: int,
) -> Any:
    """`second(first(params), params)` for each setting of a stage, stacked.

    `first` runs under `vmap`, so whatever it computes from unswept values alone is computed once
    per chunk. `second` takes the results `second_width` at a time, which keeps it in the cache.
    """

    def for_structure(base: dict[str, Any]) -> Any:
        if not stage.swept:
            return jax.tree.map(lambda a: a[None], second(first(base), base))
        if width == 1:
            return jax.lax.map(lambda own: second(first(base | own), base | own), stage.swept)

        def chunk(swept: dict[str, jax.Array]) -> Any:
            results = jax.vmap(lambda own: first(base | own))(swept)
            return chunked_vmap(lambda a: second(a[0], base | a[1]), (results, swept), second_width)

        return map_chunks(chunk, stage.swept, width)

    parts = [for_structure(stage.fixed | dict(structure)) for structure in stage.structures]
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *with_equal_info(parts))


def with_equal_info(parts: list[Outcome]) -> list[Outcome]:
    """Keeps the info that all structures have, and pads their curves to one length with NaN."""
    infos: list[dict[str, Any]] = [{} for _ in parts]
    for name in set.intersection(*(set(part.info) for part in parts)):
        fields = [part.info[name] for part in parts]
        if name.endswith("_curve"):
            length = max(field.shape[-1] for field in fields)
            fields = [pad_to(field * 1.0, [*field.shape[:-1], length], np.nan) for field in fields]
        for info, field in zip(infos, fields, strict=True):
            info[name] = field
    return [part._replace(info=info) for part, info in zip(parts, infos, strict=True)]
