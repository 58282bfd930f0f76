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

from ucml_jax import transforms
from ucml_jax._base.errors import check_name
from ucml_jax._base.limits import MAX_LANDMARKS
from ucml_jax._core.arrays import (
    as_rows,
    check_row_shape,
    chunk_elements,
    einsum,
    keep_rows,
    map_chunks,
    shuffled,
)
from ucml_jax._core.method import Method, Params, require, require_count
from ucml_jax._core.microaggregation import averaged_landmarks, plan_landmarks
from ucml_jax._core.nystroem import DISTANCES, inverse_root, shuffle_classes
from ucml_jax._core.training_set import TrainingSet

__all__ = ["KERNELS", "LANDMARKS", "FeatureMap", "kernelize", "nystroem"]

KERNELS = tuple(DISTANCES)
"""exp(-γ·d / mean d), where d is the squared Euclidean, the Manhattan or the Euclidean distance."""

LANDMARKS = ("rows", "averages")
"""Training rows, or means of at least five distinct rows and random points around those."""

# The bandwidth, the features' mean and their scale are measured on this many random rows.
_SAMPLE = 512


class FeatureMap(NamedTuple):
    """A fitted map: φ(x) = exp(-rate·d(x, landmarks)) · mixing - centre.

    Attributes:
        landmarks: Training rows, or averages of them [m, dim].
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
    kernel: str = "laplacian",
    *,
    gamma: float = 0.5,
    num_landmarks: int = 256,
    landmarks: str = "rows",
) -> transforms.Transform:
    """The Nyström map (Williams and Seeger, 2001), with landmarks that favour the minority.

    The landmarks come from a random sample, of which up to half are minority rows. Like
    standardised columns, the features are centred and have a mean variance of 1, so a method's
    usual regulariser suits them. Up to that shift and scale, φ(a)ᵀφ(b) approximates the kernel.
    Among several classes, the minority is those that are smaller than the mean.

    Args:
        kernel: One of `KERNELS`.
        gamma: The default of the numeric parameter γ. Larger is more local.
        num_landmarks: The default of the structural parameter that counts the features.
        landmarks: One of `LANDMARKS`. With `"averages"`, the map holds no training row, but is a
            little smoother.

    Returns:
        A transform whose state is a `FeatureMap`.
    """
    check_name("kernel", kernel, KERNELS)
    check_name("landmarks", landmarks, LANDMARKS)
    params = {"gamma": gamma, "num_landmarks": num_landmarks}
    return transforms.Transform(
        fit=_FITS[kernel, landmarks],
        apply=_APPLIES[kernel],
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
    landmarks: str = "rows",
    scaler: transforms.Transform | None = transforms.standardize,
) -> Method:
    """Runs a method on `nystroem` features.

    Args:
        method: A linear method with no scaler of its own.
        kernel: One of `KERNELS`.
        gamma: The default of γ, as in `nystroem`.
        num_landmarks: The default number of features.
        landmarks: One of `LANDMARKS`, as in `nystroem`.
        scaler: Fitted on the training rows and applied before the kernel.

    Returns:
        The kernel method, which has the parameters `gamma` and `num_landmarks` too.
    """
    mapped = transforms.compose(nystroem(kernel, landmarks=landmarks), method)
    return transforms.compose(scaler, mapped.with_params(gamma=gamma, num_landmarks=num_landmarks))


def _fit(kernel: str, kind: str, key: jax.Array, data: TrainingSet, params: Params) -> FeatureMap:
    x, count = keep_rows(data.mask, as_rows(data.x)), params["num_landmarks"]
    minority = _minority(data)
    classes = shuffle_classes(key, minority, data.mask)
    if kind == "rows":
        chosen, real = classes.minibatch(count)
        landmarks = keep_rows(real, x[chosen])
    else:
        plan = plan_landmarks(jax.random.fold_in(key, 2), x, minority, classes, count)
        landmarks = averaged_landmarks(plan, x)
        real = jnp.ones(count, bool)
    sample = shuffled(jax.random.fold_in(key, 1), data.mask)[:_SAMPLE]
    share = data.mask[sample].astype(x.dtype) / data.mask[sample].sum().clip(1).astype(x.dtype)
    apart = DISTANCES[kernel](jnp.concatenate([landmarks, x[sample]]), landmarks)
    mean = einsum("n,nm,m->", share, apart[count:], real.astype(x.dtype))
    gamma = jnp.where(params["gamma"] > 0, params["gamma"], jnp.nan)  # A traced one is unchecked.
    rate = gamma * real.sum().astype(x.dtype) / jnp.where(mean > 0, mean, 1)
    near = jnp.exp(-rate * apart)
    mixing = inverse_root(near[:count], real)
    features = einsum("nm,mk->nk", near[count:], mixing)
    centre = einsum("n,nk->k", share, features)
    variance = einsum("n,nk->k", share, (features - centre[None]) ** 2).mean()
    scale = jax.lax.rsqrt(jnp.where((mean > 0) & (variance > 0), variance, 1))
    return FeatureMap(landmarks, rate, mixing * scale, centre * scale)


def _minority(data: TrainingSet) -> jax.Array:
    if data.bounds.num_classes == 2:
        return data.y.astype(bool)
    sizes = data.class_masks().sum(1)
    return sizes[data.y] * len(sizes) < sizes.sum()


def _apply(kernel: str, state: FeatureMap, x: jax.Array) -> jax.Array:
    def features(rows: jax.Array) -> jax.Array:
        near = jnp.exp(-state.rate * DISTANCES[kernel](rows, state.landmarks))
        return einsum("nm,mk->nk", near, state.mixing) - state.centre[None]

    rows = as_rows(jnp.asarray(x, state.landmarks.dtype))
    check_row_shape(rows, state.landmarks.shape[1:])
    return map_chunks(features, rows, max(256, chunk_elements() // len(state.centre)))


def _width(params: Params, dim: int) -> int:
    return int(params["num_landmarks"])


def _check(params: Params) -> None:
    require(params["gamma"] > 0, "gamma", params, "positive")
    require_count("num_landmarks", params, 2, MAX_LANDMARKS)


# Made once, so that equal maps compare equal and share a compiled program.
_FITS = {
    (kernel, kind): functools.partial(_fit, kernel, kind)
    for kernel in KERNELS
    for kind in LANDMARKS
}
_APPLIES = {kernel: functools.partial(_apply, kernel) for kernel in KERNELS}
