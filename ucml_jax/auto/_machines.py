"""Many kernel MHKS machines on shared landmarks, in one small compiled loop.

A machine's scaling and kernel are numbers here, not structure, so one more costs no compiling.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax import hokashyap
from ucml_jax._core.arrays import (
    all_finite,
    as_rows,
    check_row_shape,
    chunk_elements,
    chunked_vmap,
    class_masks,
    einsum,
    extent,
    keep_rows,
    map_chunks,
    map_leading,
    on_cpu,
)
from ucml_jax._core.microaggregation import averaged_landmarks, plan_landmarks
from ucml_jax._core.nystroem import DISTANCES, inverse_root, shuffle_classes
from ucml_jax._core.status import Status, first_status, has_failed
from ucml_jax._core.training_set import TrainingSet
from ucml_jax.auto._members import Machine
from ucml_jax.auto._views import SCALINGS, Rows, Views, apply_views, fit_views

# Scores settle long before the weights do, and the blend needs no more.
_TOLERANCE = 0.05
_MAX_STEPS = 20

# Each kernel's distance, or for the linear kernel the product. Model files hold these names.
KERNELS = DISTANCES | {"linear": lambda a, b: einsum("nd,md->nm", a, b)}


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Names:
    """What a model's views, kernels and columns of settings are, in its own order."""

    views: tuple[str, ...]
    kernels: tuple[str, ...]
    settings: tuple[str, ...]


class Machines(NamedTuple):
    """Fitted machines. Machine i scores kernel(x, landmarks)·coefficients[i] + bias[i]."""

    views: Views
    landmarks: jax.Array  # In each view [view, m, dim].
    settings: jax.Array  # Each `Machine`'s fields [machine, field], names as places in `names`.
    rate: jax.Array  # γ over the mean distance [machine].
    coefficients: jax.Array  # [machine, m]
    bias: jax.Array  # [machine]
    names: Names  # Those that it was fitted with, which later additions do not change.


def fit_machines(
    key: jax.Array, data: TrainingSet, machines: Sequence[Machine], num_landmarks: int
) -> tuple[Machines, jax.Array]:
    """Fits each machine to standardised rows, and gives the worst failure's `Status` code."""
    x, mask = keep_rows(data.mask, as_rows(data.x)), data.mask
    classes = shuffle_classes(key, data.y, mask)
    plan = plan_landmarks(jax.random.fold_in(key, 2), x, data.y, classes, num_landmarks)
    share = _shares(mask.astype(x.dtype))
    views, rows = fit_views(Rows(x, data.y, mask, share, classes, averaged_landmarks(plan, x)))
    names = Names(tuple(SCALINGS), tuple(KERNELS), Machine._fields)
    landmarks = jax.vmap(averaged_landmarks, (None, 0))(plan, rows)
    points = jnp.concatenate([landmarks, rows], axis=1)
    count = extent(mask)
    both = num_landmarks + count
    minority, majority = class_masks(data.y, mask)
    # Sample weights count within a class. Between the classes, each machine's balance decides.
    counts = [side.sum().astype(x.dtype) for side in (minority, majority)]
    rare = _shares(keep_rows(minority, data.weight)) * counts[0]
    common = _shares(keep_rows(majority, data.weight)) * counts[1]

    def fit_one(setting: jax.Array) -> tuple[jax.Array, ...]:
        view, kernel, gamma, balance, c = setting
        own, others = points[view.astype(jnp.int32)], landmarks[view.astype(jnp.int32)]
        apart = map_leading(lambda a: _distances(names, kernel, a, others), own, both)
        mean = einsum("n,nm->m", share, abs(apart[num_landmarks:])).mean()
        rate = gamma / jnp.where(mean > 0, mean, 1)
        near = map_leading(lambda a: _kernel(names, kernel, rate * a), apart, both)
        among_landmarks, near = jnp.split(near, [num_landmarks])
        mixing = inverse_root(among_landmarks, jnp.ones(num_landmarks, bool))
        centre = einsum("n,nm->m", share, near)
        features = map_leading(lambda a: einsum("nm,mk->nk", a - centre[None], mixing), near, count)
        scale = jax.lax.rsqrt(einsum("n,nk->k", share, features**2).sum().clip(1e-12))
        membership = rare + common * (counts[0] / counts[1].clip(1)) ** balance
        params = hokashyap.Params(c=c / num_landmarks, tolerance=_TOLERANCE, max_steps=_MAX_STEPS)
        model, info = hokashyap.fit(features * scale, data.y, membership, params, solver="newton")
        coefficients = einsum("mk,k->m", mixing, model.v * scale)
        return rate, coefficients, model.bias - einsum("m,m->", centre, coefficients), info.status

    places = [(names.views.index(m.view), names.kernels.index(m.kernel), *m[2:]) for m in machines]
    settings = jnp.asarray(places, x.dtype)
    *fitted, codes = _over_machines(fit_one, settings)
    model = Machines._make([views, landmarks, settings, *fitted, names])
    status = first_status(
        (~(minority.any() & majority.any()), Status.MISSING_CLASS),
        (keep_rows(mask, x == x[jnp.argmax(mask)][None], True).all(), Status.NO_VARIANCE),
        (has_failed(codes).any() | ~all_finite(model), Status.NON_FINITE),
    )
    return model, status


def machine_scores(model: Machines, x: jax.Array, wanted: jax.Array | None = None) -> jax.Array:
    """Scores [n, machine]. Those of a machine that is not `wanted` are zero, and cost nothing."""
    x = as_rows(jnp.asarray(x, model.bias.dtype))
    check_row_shape(x, model.landmarks.shape[2:])
    wanted = jnp.ones(len(model.bias), bool) if wanted is None else wanted
    names = model.names

    def of_chunk(chunk: jax.Array) -> jax.Array:
        rows = apply_views(model.views, names.views, chunk)

        def score_one(machine: tuple[jax.Array, ...]) -> jax.Array:
            is_wanted, (view, kernel, *_), rate, coefficients, bias = machine

            def score() -> jax.Array:
                place = view.astype(jnp.int32)
                apart = _distances(names, kernel, rows[place], model.landmarks[place])
                return einsum("nm,m->n", _kernel(names, kernel, rate * apart), coefficients) + bias

            return jax.lax.cond(is_wanted, score, lambda: jnp.zeros_like(chunk[:, 0] + bias))

        return _over_machines(score_one, (wanted, *model[2:-1])).T

    return map_chunks(of_chunk, x, max(256, chunk_elements() // model.landmarks.shape[1]))


def machines_of(model: Machines) -> list[Machine]:
    """The settings that a model was fitted with."""
    views, kernels = (dict(enumerate(names)) for names in (model.names.views, model.names.kernels))
    return [
        Machine(views[view], kernels[kernel], *numbers)
        for view, kernel, *numbers in np.asarray(model.settings).tolist()
    ]


def _over_machines(function: Callable[[Any], Any], machines: Any) -> Any:
    return chunked_vmap(function, machines, 1 if on_cpu() else 8)


def _shares(weights: jax.Array) -> jax.Array:
    return weights / jnp.where(weights.sum() > 0, weights.sum(), 1)


def _distances(names: Names, kernel: jax.Array, rows: jax.Array, landmarks: jax.Array) -> jax.Array:
    """The kernel's distances [n, m], or for the linear kernel the products."""
    measures = [KERNELS[name] for name in names.kernels]
    return jax.lax.switch(kernel.astype(jnp.int32), measures, rows, landmarks)


def _kernel(names: Names, kernel: jax.Array, scaled: jax.Array) -> jax.Array:
    return jnp.where(kernel == names.kernels.index("linear"), scaled, jnp.exp(-abs(scaled)))
