"""Padding to a few shapes, so that all folds, the final fit and similar data share one program.

Compiling takes seconds and a small fit milliseconds, so small data is padded generously.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax._core.arrays import on_cpu, pad_to
from ucml_jax._core.programs import release_programs_if_crowded
from ucml_jax._core.training_set import Bounds, TrainingSet, bounds_of, bucket_size, training_set
from ucml_jax._runtime.threads import guarded_threads

_SMALL_ROWS = (512, 2048, 4096)
_SMALL_WIDE_ROWS = (512, 1024)
_MANY_ROWS = 20_000
_BLOCK = 32
_SMALL_WIDTHS = (16, 32, 64)
_SMALL_BOUNDS = (Bounds(32, 16), Bounds(128, 16), Bounds(32, 64))
# Up to the largest small width, these cost little too.
_NARROW_BOUNDS = (*_SMALL_BOUNDS, Bounds(128, 64), Bounds(32, 256), Bounds(512, 16))
# From this many minority rows, a masked set costs too much to pad a few sets to eight.
_LARGE_MINORITY = 512


def padded_rows(rows: int, width: int = 1) -> int:
    """The number of rows that a training set is padded to, for a method of `width` columns."""
    sizes = _SMALL_ROWS if width <= _SMALL_WIDTHS[-1] else _SMALL_WIDE_ROWS
    return next((size for size in sizes if rows <= size), bucket_size(rows))


def padded_width(rows: int, width: int) -> int:
    """The number of columns that a training set is padded to."""
    sizes = _SMALL_WIDTHS if rows <= _SMALL_ROWS[-1] else ()
    return next((size for size in sizes if width <= size), bucket_size(width))


def shared_bounds(y: np.ndarray, masks: np.ndarray, width: int = 1) -> list[Bounds]:
    """Bounds for each training mask [fit, n], the last of which is the final fit's.

    They are all the same, except for a fold so much more imbalanced that it would slow the rest.
    `width` counts the columns that the method works on.
    """
    own = [_bucketed(bounds_of(y, mask, bucket=False)) for mask in masks]
    ratio = max(bounds.ratio for bounds in own if bounds.ratio <= 4 * own[-1].ratio)
    needed = Bounds(own[-1].minority, ratio)
    usual = _NARROW_BOUNDS if width <= _SMALL_WIDTHS[-1] else _SMALL_BOUNDS
    shared = next((small for small in usual if _holds(small, needed)), needed)
    return [shared if _holds(shared, bounds) else bounds for bounds in own]


def padded_set(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    thinning: float,
    shape: tuple[int, int],
    bounds: Bounds,
) -> TrainingSet:
    """A training set of exactly the given shape and bounds."""
    data = training_set(
        pad_to(x, shape),
        pad_to(y, shape[:1]),
        mask=np.arange(shape[0]) < len(x),
        weight=pad_to(weight, shape[:1]),
    )
    ratio = jax.device_put(np.asarray(thinning, data.x.dtype))
    return dataclasses.replace(data, bounds=bounds, thinning=ratio)


class Scorer:
    """`function(model, x)` as float64, computed in the model's own precision, which it holds ready.

    All chunks have one shape. So there is one program, and a row's result is the same in any batch.

    Args:
        function: A pure function of a model and rows.
        model: Its arrays.
        width: The columns that rows are padded to.
        trained_rows: A model of many rows will score many, and gets larger chunks.
        is_dear: Whether a row costs so much that a chunk's unused blocks should be skipped.
    """

    def __init__(
        self,
        function: Callable[[Any, jax.Array], jax.Array],
        model: Any,
        width: int,
        trained_rows: int = 0,
        is_dear: bool = False,
    ) -> None:
        size = (2048 if trained_rows > _MANY_ROWS else 256) if on_cpu() else 2**14
        self._block = _BLOCK if is_dear and on_cpu() else size
        self._function, self._shape = function, (size, width)
        self._dtype = np.result_type(np.float32, *(leaf.dtype for leaf in jax.tree.leaves(model)))
        with guarded_threads(), self._precision():
            self._model = jax.device_put(model)

    @guarded_threads()
    def __call__(self, x: np.ndarray) -> np.ndarray:
        size, results = self._shape[0], []
        with self._precision():
            for chunk in (x[start : start + size] for start in range(0, len(x) or 1, size)):
                rows, count = pad_to(chunk.astype(self._dtype), self._shape), np.int32(len(chunk))
                results.append(_apply(self._function, self._block, self._model, rows, count))
        return np.concatenate(results, dtype=np.float64)[: len(x)]

    def _precision(self) -> Any:
        return jax.enable_x64(bool(self._dtype == np.float64))


@jax.jit(static_argnums=(0, 1))
def _apply(
    function: Callable[[Any, jax.Array], jax.Array],
    block: int,
    model: Any,
    x: jax.Array,
    count: jax.Array,
) -> jax.Array:
    release_programs_if_crowded()  # It runs only while tracing, so only for a new program.
    if block == len(x):
        return function(model, x)
    blocks, of_block = x.reshape(-1, block, x.shape[1]), jax.jit(function)  # It is traced once.
    like = jax.eval_shape(of_block, model, blocks[0])

    def fill(at: jax.Array, results: jax.Array) -> jax.Array:
        return results.at[at].set(of_block(model, blocks[at]))

    start = jnp.zeros((len(blocks), *like.shape), like.dtype)
    results = jax.lax.fori_loop(jnp.int32(0), -(-count // block), fill, start)
    return results.reshape(len(x), *like.shape[1:])


def _bucketed(bounds: Bounds) -> Bounds:
    few_large_sets = bounds.minority > _LARGE_MINORITY and bounds.ratio <= 4
    return Bounds(bucket_size(bounds.minority), 4 if few_large_sets else bucket_size(bounds.ratio))


def _holds(outer: Bounds, inner: Bounds) -> bool:
    return outer.minority >= inner.minority and outer.ratio >= inner.ratio
