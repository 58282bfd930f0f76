"""A bandwidth for each column, learned by gradient.

The labels of a few rows are taken as draws from a Gaussian process with a Laplacian kernel, and
Adam raises their likelihood. It needs no held-out rows, which a rare class cannot spare.
"""

import jax
import jax.numpy as jnp
import optax

from ucml_jax import _linalg
from ucml_jax._arrays import einsum, keep_rows, safe_sqrt
from ucml_jax._nystroem import choose_landmarks

_ROWS = 128
_STEPS = 15
_OPTIMISER = optax.adam(0.3, b1=0.7, b2=0.95, eps=0.1)
# The deviation of the normal prior on a column's log weight, which keeps noise from being fitted.
_PRIOR = 0.7
_LEAST_NOISE = 0.02
_LOG_NOISE = -1.2


def relevance(key: jax.Array, x: jax.Array, y: jax.Array, mask: jax.Array) -> jax.Array:
    """A positive weight [dim] for each column's share of the distance; 1 is the prior's."""
    chosen, real = choose_landmarks(key, y, mask, _ROWS)
    rows, count = keep_rows(real, x[chosen]), real.sum().clip(1).astype(x.dtype)
    labels = keep_rows(real, y[chosen].astype(x.dtype))
    labels = keep_rows(real, labels - labels.sum() / count)
    labels /= jnp.maximum(safe_sqrt((labels**2).sum() / count), 1e-3)
    both = real[:, None] & real[None, :]
    gaps = keep_rows(both, abs(rows[:, None, :] - rows[None, :, :])).reshape(_ROWS**2, -1)
    gaps /= jnp.maximum(gaps.sum() / count**2, 1e-12)

    def step(_: jax.Array, state: tuple[jax.Array, optax.OptState]) -> tuple[jax.Array, object]:
        logs, moments = state
        change, moments = _OPTIMISER.update(gradient(logs, gaps, labels, real), moments)
        return logs + change, moments

    start = jnp.zeros_like(jnp.append(rows[0], rows[:3, 0]))
    # Moments that derive from the rows are what `shard_map` needs of a loop's carry.
    moments = jax.tree.map(lambda leaf: leaf + start[0].astype(leaf.dtype), _OPTIMISER.init(start))
    return jnp.exp(jax.lax.fori_loop(0, _STEPS, step, (start, moments))[0][:-3])


def gradient(logs: jax.Array, gaps: jax.Array, labels: jax.Array, real: jax.Array) -> jax.Array:
    """The gradient of ½ tᵀC⁻¹t + ½ ln|C| + the priors, where C = a·exp(-b·gaps·w) + noise·I.

    `logs` holds ln w [dim], then ln b, ln a, and the log of the noise over its starting value.
    By hand it costs one inverse, a third of what differentiating the factorisation does.
    """
    size, both = len(labels), real[:, None] & real[None, :]
    weights, noise = jnp.exp(logs[:-3] + logs[-3]), jnp.exp(logs[-1] + _LOG_NOISE)
    kernel = keep_rows(both, jnp.exp(logs[-2] - einsum("pd,d->p", gaps, weights).reshape(size, -1)))
    identity = jnp.eye(size, dtype=logs.dtype)
    root = _linalg.cholesky(kernel + (noise + _LEAST_NOISE) * identity)
    half = _linalg.solve_lower(root, identity)
    inverse = einsum("ki,kj->ij", half, half)
    solved = einsum("ij,j->i", inverse, labels)
    slope = keep_rows(both, inverse - jnp.outer(solved, solved)) / 2
    columns = -einsum("p,pd->d", (slope * kernel).ravel(), gaps) * weights
    shared = jnp.stack([columns.sum(), (slope * kernel).sum(), jnp.trace(slope) * noise])
    return jnp.append(columns + logs[:-3] / _PRIOR**2, shared + logs[-3:])
