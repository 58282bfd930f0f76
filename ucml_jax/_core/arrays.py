"""Array helpers that the core shares: masks, chunked maps and distances."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ucml_jax._base.errors import InputError

Array = TypeVar("Array", np.ndarray, jax.Array)

# Recent GPUs would otherwise multiply float32 with a 10-bit mantissa.
einsum = functools.partial(jnp.einsum, precision=jax.lax.Precision.HIGHEST)

# Up to this width, subtracting rows is both faster and more accurate than a matrix product.
NARROW = 16
# A loop that skips padding takes so many rows at a time.
ROW_CHUNK = 256


def on_cpu() -> bool:
    """Whether programs are compiled for a CPU."""
    return jax.default_backend() == "cpu"


def chunk_elements() -> int:
    """How many values a chunked loop handles at once: a CPU's cache, or enough to fill a GPU."""
    return 2**16 if on_cpu() else 2**24


def as_float(x: ArrayLike) -> jax.Array:
    """Returns `x` as float32 or float64, keeping either of those."""
    x = jnp.asarray(x)
    return x if x.dtype in (jnp.float32, jnp.float64) else x.astype(jnp.float32)


def as_vectors(x: jax.Array) -> jax.Array:
    """Stacks the columns of patterns [n, p, q]; rows [n, dim] stay as they are."""
    return x if x.ndim == 2 else jnp.swapaxes(x, 1, 2).reshape(len(x), math.prod(x.shape[1:]))


def as_mask(mask: ArrayLike | None, length: int) -> jax.Array:
    """Returns a boolean mask, in which `None` keeps everything."""
    check_per_row("mask", mask, length)
    return jnp.ones(length, bool) if mask is None else jnp.asarray(mask, bool)


def check_per_row(name: str, values: Any, length: int) -> None:
    """Refuses values, unless `None`, that are not one for each row."""
    shape = (len(values),) if isinstance(values, list | tuple) else np.shape(values)
    if values is not None and shape != (length,):
        raise InputError(f"{name} must hold one value for each of the {length:,} rows.")


def check_values(condition: Callable[..., Any], message: str, *values: Any) -> Any:
    """Whether traced values meet a condition. Concrete ones that do not are refused."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values)):
        return condition(*map(jnp.asarray, values))
    if not condition(*map(np.asarray, values)):
        raise InputError(message)
    return True


def check_labels(y: ArrayLike, mask: ArrayLike | None) -> Any:
    """`check_values`, for the rule that the real rows' labels are 1 and 0, or 1 and -1."""

    def are_binary(y: Any, used: Any) -> Any:
        settled = (y == 1) | ~used.astype(bool)
        return (settled | (y == 0)).all() | (settled | (y.astype(float) == -1)).all()

    message = "y must be 1 for the minority class, and 0 (or -1) for all other rows."
    is_boolean = getattr(y, "dtype", None) == np.dtype(bool)
    return is_boolean or check_values(are_binary, message, y, True if mask is None else mask)


def class_masks(y: ArrayLike, mask: ArrayLike | None) -> tuple[jax.Array, jax.Array]:
    """Masks of the real rows with label 1, and of the others. Invalid traced labels empty both."""
    positive = jnp.asarray(y).astype(jnp.int32) > 0
    chex.assert_rank(positive, 1)
    used = as_mask(mask, len(positive)) & check_labels(y, mask)
    return used & positive, used & ~positive


def keep_rows(mask: jax.Array, x: jax.Array, fill: ArrayLike = 0) -> jax.Array:
    """Replaces the rows of `x` outside `mask`, whatever they hold, with `fill`."""
    return jnp.where(mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim)), x, fill)


def pad_to(array: Array, shape: Sequence[int], fill: Any = 0) -> Array:
    """Pads a NumPy or JAX array at the end of each axis; a short `shape` is the leading ones.

    >>> pad_to(np.ones((1, 2), int), [2]).tolist()
    [[1, 1], [0, 0]]
    """
    sizes = (*shape, *array.shape[len(shape) :])
    if isinstance(array, jax.Array):
        widths = [(0, size - length) for size, length in zip(sizes, array.shape, strict=True)]
        return jnp.pad(array, widths, constant_values=fill)
    padded = np.full(sizes, fill, array.dtype) if fill else np.zeros(sizes, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def as_rows(x: jax.Array) -> jax.Array:
    """Flattens matrix patterns [n, p, q]; rows [n, dim] stay as they are."""
    return x.reshape(len(x), math.prod(x.shape[1:])) if x.ndim > 2 else x


def shuffled(key: jax.Array, mask: jax.Array) -> jax.Array:
    """The real rows' indices in random order, then the rest.

    Each row draws from its rank among the real rows. `jax.random.permutation` would change with
    the padded length.
    """
    rank = jnp.cumsum(mask, dtype=jnp.uint32)
    draws = jax.vmap(lambda i: jax.random.key_data(jax.random.fold_in(key, i))[0])(rank)
    return jnp.argsort(jnp.where(mask, draws >> 1, jnp.uint32(2**31)))


def check_row_shape(x: jax.Array, trained: tuple[int, ...]) -> None:
    """Refuses rows of another shape than those of training."""
    if x.shape[1:] != trained:
        raise InputError(f"x has rows of shape {x.shape[1:]}, but training had {trained}.")


def all_finite(tree: Any) -> jax.Array:
    """Whether every value in a pytree is finite."""
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def none_negative(tree: Any) -> jax.Array:
    """Whether every scalar in a pytree is zero or more, which NaN is not."""
    return jnp.stack([jnp.asarray(leaf >= 0) for leaf in jax.tree.leaves(tree)]).all()


def safe_sqrt(x: jax.Array) -> jax.Array:
    """A square root whose value and gradient are 0, not NaN, where `x` is not positive."""
    return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0)


def into_chunks(x: jax.Array, limit: int) -> jax.Array:
    """Cuts the rows into equal chunks of at most `limit`, repeating the last row to fill up."""
    count = -(-len(x) // max(1, limit))
    size = -(-len(x) // count)
    if count * size > len(x):
        x = jnp.concatenate([x, jnp.repeat(x[-1:], count * size - len(x), axis=0)])
    return x.reshape(count, size, *x.shape[1:])


def map_chunks(function: Callable[[Any], Any], rows: Any, limit: int) -> Any:
    """Applies a function of many rows to at most `limit` at a time, and joins the results.

    Unlike `lax.map(batch_size=...)`, this traces `function` once even with a remainder.
    """
    length = len(jax.tree.leaves(rows)[0])
    if length <= max(1, limit):
        return function(rows)
    results = jax.lax.map(function, jax.tree.map(lambda x: into_chunks(x, limit), rows))
    return jax.tree.map(lambda x: x.reshape(len(x) * x.shape[1], *x.shape[2:])[:length], results)


def map_leading(
    function: Callable[[jax.Array], jax.Array], x: jax.Array, count: Any, size: int = ROW_CHUNK
) -> jax.Array:
    """Applies a function of many rows to the first `count`, which may be traced, `size` at a time.

    So on a CPU the padding after them costs little. Its results are finite if the function's are.
    """
    if len(x) <= size or not on_cpu() or jax.config.values["jax_disable_jit"]:
        return function(x)
    of_chunk = jax.jit(lambda chunk: function(chunk))  # It is traced once.
    like = of_chunk.eval_shape(x[:size])

    def fill(at: jax.Array, results: jax.Array) -> jax.Array:
        chunk = jax.lax.dynamic_slice_in_dim(x, at * size, size)  # The last moves back to fit.
        return jax.lax.dynamic_update_slice_in_dim(results, of_chunk(chunk), at * size, 0)

    blank = jnp.zeros_like(x, like.dtype, (len(x), *like.shape[1:]))
    return jax.lax.fori_loop(jnp.int32(0), jnp.int32(-(-count // size)), fill, blank)


def extent(mask: jax.Array) -> jax.Array:
    """How many places there are up to the last true one."""
    return jnp.where(mask, jnp.arange(1, len(mask) + 1, dtype=jnp.int32), 0).max()


def chunked_vmap(function: Callable[[Any], Any], batch: Any, width: int) -> Any:
    """Like `vmap`, but runs at most `width` elements of the batch side by side."""
    if width <= 1:
        return jax.lax.map(function, batch)
    return map_chunks(jax.vmap(function), batch, width)


def squared_distances(a: jax.Array, b: jax.Array) -> jax.Array:
    """Squared Euclidean distances [..., i, j] between rows [..., i, dim] and [..., j, dim]."""
    if a.shape[-1] <= NARROW:
        columns = zip(jnp.moveaxis(a, -1, 0), jnp.moveaxis(b, -1, 0), strict=True)
        squares = ((left[..., :, None] - right[..., None, :]) ** 2 for left, right in columns)
        return functools.reduce(jnp.add, squares)
    norms = (a**2).sum(-1)[..., :, None] + (b**2).sum(-1)[..., None, :]
    return jnp.maximum(norms - 2 * einsum("...id,...jd->...ij", a, b), 0)
