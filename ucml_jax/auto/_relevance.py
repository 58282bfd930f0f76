"""Two ways to give each column a bandwidth: learning it by gradient, and screening.

In each step of learning, the labels of a few other rows are taken as draws from a Gaussian process
with a Laplacian kernel, and Adam raises their likelihood. That finds columns which matter only
together, and needs no held-out rows, which a rare class cannot spare. But among hundreds of
irrelevant columns it gets no gradient to follow. Screening looks at one column at a time, and does.
"""

import jax
import jax.numpy as jnp

from ucml_jax._core import linalg
from ucml_jax._core.arrays import class_masks, einsum, keep_rows, safe_sqrt
from ucml_jax._core.nystroem import ShuffledClasses

_ROWS = 64
_STEPS = 30
# The deviation of the normal prior on a column's log weight, which keeps noise from being fitted.
_PRIOR = 0.7
_LEAST_NOISE = 0.02
_LOG_NOISE = -1.2
_CLIP = 3.0
# Columns without evidence of their own share this much weight, however many they are.
_SPARE_WEIGHT = 10.0


def relevance(classes: ShuffledClasses, x: jax.Array, y: jax.Array) -> jax.Array:
    """A positive weight [dim] for each column's share of the distance; 1 is the prior's."""
    import optax  # Slow to import, and scoring needs none of it.

    optimiser = optax.adam(optax.linear_schedule(0.4, 0, _STEPS), b1=0.7, b2=0.95, eps=0.1)

    def step(index: jax.Array, state: tuple[jax.Array, optax.OptState]) -> tuple[jax.Array, object]:
        logs, moments = state
        chosen, real = classes.minibatch(_ROWS, index.astype(jnp.int32))
        rows, count = x[chosen], real.sum().clip(1).astype(x.dtype)
        labels = keep_rows(real, y[chosen].astype(x.dtype))
        share = labels.sum() / count
        labels = keep_rows(real, labels - share) * jax.lax.rsqrt((share - share**2).clip(1e-6))
        gaps = keep_rows(real[:, None] & real[None, :], abs(rows[:, None, :] - rows[None, :, :]))
        gaps = gaps.reshape(_ROWS**2, -1) / (gaps.sum() / count**2).clip(1e-12)
        grads = gradient(logs, gaps, labels, real)
        with jax.numpy_dtype_promotion("standard"):  # optax raises floats to integer powers.
            change, moments = optimiser.update(grads, moments)
        return logs + change, moments

    start = jnp.zeros_like(x, shape=x.shape[1] + 3)
    # Moments that derive from the rows are what `shard_map` needs of a loop's carry.
    moments = jax.tree.map(lambda leaf: leaf + start[0].astype(leaf.dtype), optimiser.init(start))
    return jnp.exp(jax.lax.fori_loop(0, _STEPS, step, (start, moments))[0][:-3])


def screening(x: jax.Array, y: jax.Array, mask: jax.Array) -> jax.Array:
    """A weight [dim] that grows as the classes differ in a standardised column's mean or spread.

    Each of the two differences, squared and over its variance by chance, is about χ² with one
    degree of freedom. Of d useless columns the largest sum is near 2 ln d, so only more counts.
    """
    sides = jnp.stack(class_masks(y, mask)).astype(x.dtype)
    sizes = sides.sum(1).clip(1)
    share = sides.sum(0) / sizes.sum()
    clipped = x.clip(-_CLIP, _CLIP)
    values = jnp.stack([clipped, abs(clipped)])
    values -= einsum("n,knd->kd", share, values)[:, None, :]
    variance = einsum("n,knd->kd", share, values**2)
    gap = einsum("n,knd->kd", sides[0] / sizes[0] - sides[1] / sizes[1], values)
    evidence = (gap**2 / (variance + 1e-6)).sum(0) / (1 / sizes).sum()
    columns = (variance[0] > 1e-9).sum().clip(1).astype(x.dtype)
    return safe_sqrt(evidence - 2 * jnp.log(columns)) + jnp.minimum(1, _SPARE_WEIGHT / columns)


def gradient(logs: jax.Array, gaps: jax.Array, labels: jax.Array, real: jax.Array) -> jax.Array:
    """The gradient of ½ tᵀC⁻¹t + ½ ln|C| + the priors, where C = a·exp(-b·gaps·w) + noise·I.

    `logs` holds ln w [dim], then ln b, ln a, and the log of the noise over its starting value.
    By hand it costs one inverse, a third of what differentiating the factorisation does.
    """
    size, both = len(labels), real[:, None] & real[None, :]
    weights, noise = jnp.exp(logs[:-3] + logs[-3]), jnp.exp(logs[-1] + _LOG_NOISE)
    kernel = keep_rows(both, jnp.exp(logs[-2] - einsum("pd,d->p", gaps, weights).reshape(size, -1)))
    identity = jnp.eye(size, dtype=logs.dtype)
    root = linalg.cholesky(kernel + (noise + _LEAST_NOISE) * identity)
    half = linalg.solve_lower(root, identity)
    inverse = einsum("ki,kj->ij", half, half)
    solved = einsum("ij,j->i", inverse, labels)
    by_kernel = keep_rows(both, inverse - jnp.outer(solved, solved)) / 2
    columns = -einsum("p,pd->d", (by_kernel * kernel).ravel(), gaps) * weights
    shared = jnp.stack([columns.sum(), (by_kernel * kernel).sum(), jnp.trace(by_kernel) * noise])
    return jnp.append(columns + logs[:-3] / _PRIOR**2, shared + logs[-3:])
