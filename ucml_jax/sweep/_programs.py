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
from ucml_jax._core.arrays import chunked_vmap, keep_rows, map_chunks, map_leading, pad_to
from ucml_jax._core.method import Method, Params, prepared
from ucml_jax._core.metric_names import Metric, one_number
from ucml_jax._core.status import Status, has_failed, info_fields, status_of
from ucml_jax._core.training_set import Bounds, TrainingSet
from ucml_jax._runtime.compiling import program
from ucml_jax.sweep._indices import Data, Indices
from ucml_jax.sweep._plan import Plan, Stage, Widths

_TEST_CHUNK = 128


class Task(NamedTuple):
    """The static part of a program."""

    method: Method
    bounds: Bounds
    widths: Widths
    metrics: tuple[tuple[str, Metric], ...]
    keep_scores: bool
    is_coarse: bool  # Much of the test part is padding, which is not scored.


class Outcome(NamedTuple):
    """One fit's test metrics, `Status` code, scalar info and, if they are kept, test scores."""

    metrics: dict[str, Any]
    status: Any
    info: dict[str, Any]
    scores: Any


@program(0)
def run_program(task: Task, key: jax.Array, data: Data, plan: Plan, splits: Indices) -> Outcome:
    """Outcomes [split, setting], with the settings in the program's order."""

    def run_split(shared: tuple[Any, ...], split: Indices) -> Outcome:
        key, data, plan = shared
        return _if_any(split.wanted, lambda: _Split(task, key, data, plan, split).all_settings())

    return _over_devices(run_split, (key, data, plan), splits, task.widths.splits)


def _over_devices(function: Callable[[Any, Any], Any], shared: Any, splits: Any, width: int) -> Any:
    """Maps `function(shared, split)` over the splits, an equal share on each local device."""

    def local(shared: Any, splits: Any) -> Any:
        return chunked_vmap(functools.partial(function, shared), splits, width)

    devices = jax.local_devices()[: len(jax.tree.leaves(splits)[0])]
    if len(devices) == 1:
        return local(shared, splits)
    sharded = jax.shard_map(
        local,
        mesh=Mesh(np.array(devices), ("split",)),
        in_specs=(PartitionSpec(), PartitionSpec("split")),
        out_specs=PartitionSpec("split"),
        check_vma=False,  # The check rejects a loop whose carry starts as a constant.
    )
    return sharded(shared, splits)


class _Split:
    """One training part and its test part, while a program is being traced."""

    def __init__(self, task: Task, key: jax.Array, data: Data, plan: Plan, rows: Indices) -> None:
        self.task = task
        self.method = task.method
        self.plan = plan
        self.own_params = rows.params or {}
        self.wanted = rows.wanted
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
        """Every setting of the plan. Those that are not wanted may come back as zeros."""
        plan = self.plan
        widths = self.task.widths

        def fit_all(state: Any, early: Params, wanted: jax.Array | None) -> Outcome:
            return _over_stage(
                plan.fit,
                lambda params: self._fit(state, {**early, **params, **self.own_params}),
                lambda fitted, *_: self._measure(*fitted),
                (widths.fit, widths.score),
                wanted,
            )

        wanted = jax.tree.map(lambda a: a.reshape(plan.prepare.size, plan.fit.size), self.wanted)
        sizes = widths.prepare, widths.score
        found = _over_stage(plan.prepare, self._prepare, fit_all, sizes, wanted)
        return jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2), found)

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

    def _measure(self, model: Any, info: dict[str, jax.Array]) -> Outcome:
        """Scores the test part, and measures the scores unless the fit failed."""
        train = self.train
        test = self.test
        scores = self._test_scores(model)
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

    def _test_scores(self, model: Any) -> jax.Array:
        score = functools.partial(self._scores, model)
        if not self.task.is_coarse:
            return score(self.test.x)
        return map_leading(score, self.test.x, self.test.mask.sum(), _TEST_CHUNK)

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
    second: Callable[[Any, Params, Any], Any],
    widths: tuple[int, int],
    wanted: jax.Array | None,
) -> Any:
    """`second(first(params), params, wanted[i])` for each setting i of a stage, stacked.

    `first` runs under `vmap`, so whatever it computes from unswept values alone is computed once
    per chunk. `second` takes the results a few at a time, which keeps it in the cache.
    """
    width, second_width = widths

    def for_structure(base: dict[str, Any], wanted: Any) -> Any:
        def both(own: dict[str, jax.Array], wanted: Any) -> Any:
            return second(first(base | own), base | own, wanted)

        def finish(result: Any, own: dict[str, jax.Array], wanted: Any) -> Any:
            return _if_any(wanted, lambda: second(result, base | own, wanted))

        def chunk(settings: tuple[dict[str, jax.Array], Any]) -> Any:
            results = jax.vmap(lambda own: first(base | own))(settings[0])
            return chunked_vmap(lambda a: finish(*a), (results, *settings), second_width)

        if not stage.swept:
            return jax.tree.map(lambda a: a[None], both({}, jax.tree.map(lambda a: a[0], wanted)))
        if width == 1:
            return jax.lax.map(lambda a: _if_any(a[1], lambda: both(*a)), (stage.swept, wanted))
        return map_chunks(chunk, (stage.swept, wanted), width)

    count = len(stage.structures)
    parts = []
    for place, structure in enumerate(stage.structures):
        own = None if wanted is None else jnp.split(wanted, count)[place]
        run = functools.partial(for_structure, stage.fixed | dict(structure), own)
        parts.append(_if_any(own, run) if count > 1 else run())
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *with_equal_info(parts))


def _if_any(wanted: jax.Array | None, function: Callable[[], Any]) -> Any:
    """`function()`, or zeros in its place if nothing is wanted."""
    if wanted is None:
        return function()
    traced = jax.jit(lambda: function())  # So that finding its shapes costs no second trace.
    shapes = traced.eval_shape()
    zeros = functools.partial(jax.tree.map, lambda a: jnp.zeros(a.shape, a.dtype), shapes)
    return jax.lax.cond(wanted.any(), traced, zeros)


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
