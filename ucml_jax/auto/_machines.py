"""Many kernel MHKS machines on shared landmarks, in one small compiled loop.

A machine's scaling and kernel are numbers here, not structure, so one more costs no compiling.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ucml_jax import hokashyap
from ucml_jax._arrays import (
    all_finite,
    as_rows,
    check_row_shape,
    chunk_elements,
    chunked_vmap,
    class_masks,
    einsum,
    keep_rows,
    map_chunks,
    on_cpu,
)
from ucml_jax._nystroem import DISTANCES, inverse_root, shuffle_classes
from ucml_jax._status import Status, first_status, has_failed
from ucml_jax._training_set import TrainingSet
from ucml_jax.auto._members import KERNELS, VIEWS, Machine
from ucml_jax.auto._views import Views, apply_views, fit_views

# Scores settle long before the weights do, and the blend needs no more.
_TOLERANCE = 0.05
_MAX_STEPS = 20


class Machines(NamedTuple):
    """Fitted machines. Machine i scores kernel(x, landmarks)·coefficients[i] + bias[i].

    Attributes:
        views: The scalings.
        landmarks: The landmarks in each scaling [view, m, dim].
        settings: Each `Machine`'s fields [machine, 5], with names as places in their lists.
        rate: γ over the mean distance [machine].
        coefficients: [machine, m].
        bias: [machine].
    """

    views: Views
    landmarks: jax.Array
    settings: jax.Array
    rate: jax.Array
    coefficients: jax.Array
    bias: jax.Array


def fit_machines(
    key: jax.Array, data: TrainingSet, machines: Sequence[Machine], num_landmarks: int
) -> tuple[Machines, jax.Array]:
    """Fits each machine to standardised rows, and gives the worst failure's `Status` code."""
    x, mask = keep_rows(data.mask, as_rows(data.x)), data.mask
    classes = shuffle_classes(key, data.y, mask)
    chosen, real = classes.minibatch(num_landmarks)
    views, rows = fit_views(classes, x, data.y, mask, chosen, real)
    landmarks = jnp.where(real[None, :, None], rows[:, chosen], 0)
    share, landmark_share = (_shares(kept.astype(x.dtype)) for kept in (mask, real))
    minority, majority = class_masks(data.y, mask)
    # Sample weights count within a class. Between the classes, each machine's balance decides.
    counts = [side.sum().astype(x.dtype) for side in (minority, majority)]
    rare = _shares(keep_rows(minority, data.weight)) * counts[0]
    common = _shares(keep_rows(majority, data.weight)) * counts[1]

    def fit_one(setting: jax.Array) -> tuple[jax.Array, ...]:
        view, kernel, gamma, balance, c = setting
        apart = _distances(view, kernel, rows, landmarks)
        mean = einsum("m,m->", einsum("n,nm->m", share, abs(apart)), landmark_share)
        rate = gamma / jnp.where(mean > 0, mean, 1)
        near = _kernel(kernel, rate * apart)
        mixing = inverse_root(near[chosen], real)
        centre = einsum("n,nm->m", share, near)
        features = einsum("nm,mk->nk", near - centre[None], mixing)
        scale = jax.lax.rsqrt(einsum("n,nk->k", share, features**2).sum().clip(1e-12))
        membership = rare + common * (counts[0] / counts[1].clip(1)) ** balance
        params = hokashyap.Params(c=c / num_landmarks, tolerance=_TOLERANCE, max_steps=_MAX_STEPS)
        model, info = hokashyap.fit(features * scale, data.y, membership, params, solver="newton")
        coefficients = einsum("mk,k->m", mixing, model.v * scale)
        return rate, coefficients, model.bias - einsum("m,m->", centre, coefficients), info.status

    settings = jnp.asarray([_as_numbers(machine) for machine in machines], x.dtype)
    *fitted, codes = _over_machines(fit_one, settings)
    model = Machines(views, landmarks, settings, *fitted)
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

    def of_chunk(chunk: jax.Array) -> jax.Array:
        rows = apply_views(model.views, chunk)

        def score_one(machine: tuple[jax.Array, ...]) -> jax.Array:
            is_wanted, (view, kernel, *_), rate, coefficients, bias = machine

            def score() -> jax.Array:
                near = _kernel(kernel, rate * _distances(view, kernel, rows, model.landmarks))
                return einsum("nm,m->n", near, coefficients) + bias

            return jax.lax.cond(is_wanted, score, lambda: jnp.zeros_like(chunk[:, 0] + bias))

        return _over_machines(score_one, (wanted, *model[2:])).T

    return map_chunks(of_chunk, x, max(256, chunk_elements() // model.landmarks.shape[1]))


def machines_of(model: Machines) -> list[Machine]:
    """The settings that a model was fitted with."""
    return [
        Machine(VIEWS[int(view)], KERNELS[int(kernel)], *numbers)
        for view, kernel, *numbers in np.asarray(model.settings).tolist()
    ]


def _as_numbers(machine: Machine) -> tuple[float, ...]:
    return VIEWS.index(machine.view), KERNELS.index(machine.kernel), *machine[2:]


def _over_machines(function: Callable[[Any], Any], machines: Any) -> Any:
    return chunked_vmap(function, machines, 1 if on_cpu() else 8)


def _shares(weights: jax.Array) -> jax.Array:
    return weights / jnp.where(weights.sum() > 0, weights.sum(), 1)


def _distances(
    view: jax.Array, kernel: jax.Array, rows: jax.Array, landmarks: jax.Array
) -> jax.Array:
    """The kernel's distances [n, m] in one scaling, or for the linear kernel the products."""
    measures = [DISTANCES.get(name, lambda a, b: einsum("nd,md->nm", a, b)) for name in KERNELS]
    place = view.astype(jnp.int32)
    return jax.lax.switch(kernel.astype(jnp.int32), measures, rows[place], landmarks[place])


def _kernel(kernel: jax.Array, scaled: jax.Array) -> jax.Array:
    return jnp.where(kernel == KERNELS.index("linear"), scaled, jnp.exp(-abs(scaled)))
