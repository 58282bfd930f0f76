"""Nyström feature maps, which turn any linear method into a kernel method.

>>> import numpy as np
>>> from ucml_jax import hokashyap, kernels, training_set
>>> x = np.random.default_rng(0).normal(size=(300, 2))
>>> y = (x**2).sum(1) < 0.3
>>> method = kernels.kernelize(hokashyap.method("mhks", scaler=None), "rbf", num_landmarks=32)
>>> model, _ = method.train(jax.random.key(0), training_set(x, y), solver="newton", c=0.01)
>>> print(method.score(model, np.array([[0.0, 0.0], [2.0, 0.0], [-2.0, 0.0]])) > 0)
[ True False False]
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax import _linalg, transforms
from ucml_jax._arrays import (
    as_rows,
    check_row_shape,
    chunk_elements,
    einsum,
    keep_rows,
    map_chunks,
    shuffled,
    squared_distances,
)
from ucml_jax._errors import unknown_name
from ucml_jax._method import Method, Params, is_count, require
from ucml_jax._training_set import TrainingSet

__all__ = ["KERNELS", "FeatureMap", "kernelize", "nystroem"]

KERNELS = ("rbf", "laplacian")
"""exp(-γ·d / mean d), where d is the squared Euclidean or the Manhattan distance."""

MAX_LANDMARKS = 4096
# Added to the diagonal of the landmarks' kernel, which duplicate rows make singular.
JITTER = 1e-3
_COLUMNS_PER_PASS = 8
# The bandwidth, the features' mean and their scale are measured on this many random rows.
_SAMPLE = 512


class FeatureMap(NamedTuple):
    """A fitted map: φ(x) = exp(-rate·d(x, landmarks)) · mixing - centre.

    Attributes:
        landmarks: Training rows [m, dim].
        rate: γ over the mean distance.
        mixing: A multiple of the inverse root [m, m] of the landmarks' kernel. Its rows and
            columns are zero for the landmarks that a small training set could not supply.
        centre: The mean feature [m].
    """

    landmarks: jax.Array
    rate: jax.Array
    mixing: jax.Array
    centre: jax.Array


def nystroem(
    kernel: str = "laplacian", *, gamma: float = 0.5, num_landmarks: int = 256
) -> transforms.Transform:
    """The Nyström map (Williams and Seeger, 2001), with landmarks that favour the minority.

    Up to half of the landmarks are minority rows, and the rest are random majority rows. Like
    standardised columns, the features are centred and have a mean variance of 1, so a method's
    usual regulariser suits them. Up to that shift and scale, φ(a)ᵀφ(b) approximates the kernel.

    Args:
        kernel: One of `KERNELS`.
        gamma: The default of the numeric parameter γ. Larger is more local.
        num_landmarks: The default of the structural parameter that counts the features.
    """
    if kernel not in KERNELS:
        raise unknown_name("kernel", kernel, KERNELS)
    fit, apply = _FUNCTIONS[kernel]
    params = {"gamma": gamma, "num_landmarks": num_landmarks}
    return transforms.Transform(
        fit=fit,
        apply=apply,
        params=params,
        structural=("num_landmarks",),
        check=_check,
        width=_width,
    )


def kernelize(
    method: Method,
    kernel: str = "laplacian",
    *,
    gamma: float = 0.5,
    num_landmarks: int = 256,
    scaler: transforms.Transform | None = transforms.standardize,
) -> Method:
    """Runs `method`, which should have no scaler of its own, on `nystroem` features."""
    mapped = transforms.compose(nystroem(kernel), method)
    return transforms.compose(scaler, mapped.with_params(gamma=gamma, num_landmarks=num_landmarks))


def distances(kernel: str, a: jax.Array, b: jax.Array) -> jax.Array:
    """The kernel's distances [i, j] between rows [i, dim] and [j, dim]."""
    if kernel == "rbf":
        return squared_distances(a, b)

    def add(total: jax.Array, pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        for left, right in zip(*pair, strict=True):
            total += abs(left[:, None] - right[None, :])
        return total, None

    def passes(x: jax.Array) -> jax.Array:
        padded = jnp.pad(x.T, ((0, -x.shape[1] % _COLUMNS_PER_PASS), (0, 0)))
        return padded.reshape(-1, _COLUMNS_PER_PASS, len(x))

    start = jnp.zeros_like(a[:, :1] * b[:, :1].T)
    return jax.lax.scan(add, start, (passes(a), passes(b)))[0]


def choose_landmarks(
    key: jax.Array, y: jax.Array, mask: jax.Array, count: int
) -> tuple[jax.Array, jax.Array]:
    """Indices [count] of random rows, up to half from the minority, and which of them are real."""
    order = shuffled(key, mask)
    is_minority = (y & mask)[order]
    first = is_minority & (jnp.cumsum(is_minority) <= count // 2)
    turn = jnp.where(first, 0, jnp.where(mask[order], jnp.where(is_minority, 2, 1), 3))
    chosen = order[jnp.argsort(turn, stable=True)[:count]]
    return jnp.pad(chosen, (0, count - len(chosen))), jnp.arange(count) < mask.sum()


def inverse_root(kernel: jax.Array, real: jax.Array) -> jax.Array:
    """R with R Rᵀ = (kernel + jitter)⁻¹ over the real landmarks, and zero elsewhere."""
    identity, both = jnp.eye(len(real), dtype=kernel.dtype), real[:, None] & real[None, :]
    root = _linalg.cholesky(jnp.where(both, kernel + JITTER * identity, identity))
    return jnp.where(both, _linalg.solve_lower(root, identity).T, 0)


def _fit(kernel: str, key: jax.Array, data: TrainingSet, params: Params) -> FeatureMap:
    x, count = keep_rows(data.mask, as_rows(data.x)), params["num_landmarks"]
    chosen, real = choose_landmarks(key, data.y, data.mask, count)
    landmarks = keep_rows(real, x[chosen])
    sample = shuffled(jax.random.fold_in(key, 1), data.mask)[:_SAMPLE]
    share = data.mask[sample].astype(x.dtype) / data.mask[sample].sum().clip(1).astype(x.dtype)
    apart = distances(kernel, jnp.concatenate([landmarks, x[sample]]), landmarks)
    mean = einsum("n,nm,m->", share, apart[count:], real.astype(x.dtype))
    rate = params["gamma"] * real.sum().astype(x.dtype) / jnp.where(mean > 0, mean, 1)
    near = jnp.exp(-rate * apart)
    mixing = inverse_root(near[:count], real)
    features = einsum("nm,mk->nk", near[count:], mixing)
    centre = einsum("n,nk->k", share, features)
    variance = einsum("n,nk->k", share, (features - centre[None]) ** 2).mean()
    scale = jax.lax.rsqrt(jnp.where((mean > 0) & (variance > 0), variance, 1))
    return FeatureMap(landmarks, rate, mixing * scale, centre * scale)


def _apply(kernel: str, state: FeatureMap, x: jax.Array) -> jax.Array:
    def features(rows: jax.Array) -> jax.Array:
        near = jnp.exp(-state.rate * distances(kernel, rows, state.landmarks))
        return einsum("nm,mk->nk", near, state.mixing) - state.centre[None]

    rows = as_rows(jnp.asarray(x, state.landmarks.dtype))
    check_row_shape(rows, state.landmarks.shape[1:])
    return map_chunks(features, rows, max(256, chunk_elements() // len(state.centre)))


def _width(params: Params, dim: int) -> int:
    return int(params["num_landmarks"])


def _check(params: Params) -> None:
    require(params["gamma"] > 0, "gamma", params, "positive")
    count = params["num_landmarks"]
    is_valid = is_count(count) and 2 <= count <= MAX_LANDMARKS
    require(is_valid, "num_landmarks", params, f"an integer from 2 to {MAX_LANDMARKS}")


# Made once, so that equal maps compare equal and share a compiled program.
_FUNCTIONS = {
    name: (functools.partial(_fit, name), functools.partial(_apply, name)) for name in KERNELS
}
