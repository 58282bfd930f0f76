"""The members as one `Method`, and their cross-validated blend as another."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ucml_jax import transforms
from ucml_jax._base.errors import check_name
from ucml_jax._base.limits import MAX_LANDMARKS
from ucml_jax._core.arrays import as_rows, einsum, keep_rows
from ucml_jax._core.method import Method, Params, refuse_composed, require_count
from ucml_jax._core.nystroem import shuffle_classes
from ucml_jax._core.status import Info, has_failed, status_of
from ucml_jax._core.training_set import Bounds, TrainingSet
from ucml_jax.auto._blend import BLENDS, Blend, choose_blend
from ucml_jax.auto._machines import Machines, fit_machines, machine_scores, machines_of
from ucml_jax.auto._members import EFFORTS, known_others, members_at


class Model(NamedTuple):
    """The fitted kernel machines, the models of other families by name, and their `Blend`."""

    machines: Machines
    others: dict[str, Any]
    blend: Blend


def members(
    effort: str = "default", *, scaler: transforms.Transform | None = transforms.standardize
) -> Method:
    """A record that fits every member once, and averages their scores as they are.

    To blend on folds of your own, take `scaler=None`, pass `member_scores` to `choose_blend`, and
    put the result in the model. The structural parameters are `effort` and `num_landmarks`.

    Args:
        effort: One of `EFFORTS`.
        scaler: Fitted on the training rows and applied first. The members need standardised rows.

    Returns:
        The record, whose model is a `Model` if there is no scaler.
    """
    params = {"effort": "default", "num_landmarks": 256}
    record = _record(_fit_members, params).with_params(effort=effort)
    return transforms.compose(scaler, record)


def method(
    effort: str = "default", *, scaler: transforms.Transform | None = transforms.standardize
) -> Method:
    """The whole blend as a record: stratified folds, `choose_blend`, and a fit on all rows.

    The structural parameters are `effort`, `num_landmarks`, `blend` and `num_folds`. Sample weights
    count within each class, and only in the kernel machines.

    Args:
        effort: One of `EFFORTS`.
        scaler: Fitted on the training rows and applied first. The members need standardised rows.

    Returns:
        The record, whose score is Σ weights·scores over the members.
    """
    params = {"effort": "default", "num_landmarks": 256, "blend": "weighted", "num_folds": 5}
    return transforms.compose(scaler, _record(_fit_blend, params).with_params(effort=effort))


def member_scores(model: Model, x: jax.Array, *, skip_unused: bool = False) -> jax.Array:
    """Scores rows with each member alone.

    Args:
        model: A fitted blend, without its scaler.
        x: Standardised rows [n, dim].
        skip_unused: Give zeros, at no cost, for the kernel machines that have no weight.

    Returns:
        Scores [n, member], for which zero is each member's own threshold.
    """
    refuse_composed(model)
    used = model.blend.weights[: len(model.machines.bias)] > 0
    return _scores(model, x, used if skip_unused else None)


def member_names(model: Model) -> list[str]:
    """Names a fitted model's members.

    Args:
        model: A fitted blend, without its scaler.

    Returns:
        The names, in the order of `member_scores`.
    """
    refuse_composed(model)
    return [machine.name for machine in machines_of(model.machines)] + sorted(model.others)


def _record(prepare: Any, params: Params) -> Method:
    # No parameter is numeric, so a grid has nothing to share and `prepare` does all the work.
    return Method(
        prepare=prepare,
        fit=_prepared,
        score=_score,
        params=params,
        structural=tuple(params),
        prepare_params=tuple(params),
        check=_check,
        width=_width,
    )


def _prepared(state: tuple[Model, Info], params: Params) -> tuple[Model, Info]:
    return state


def _fit_members(key: jax.Array, data: TrainingSet, params: Params) -> tuple[Model, Info]:
    (wanted, families), others = members_at(params["effort"]), {}
    data = dataclasses.replace(data, x=as_rows(data.x))
    machines, status = fit_machines(key, data, wanted, params["num_landmarks"])
    for name, member in families.items():
        others[name], info = member.method.train(key, data)
        status = jnp.maximum(status, jnp.where(has_failed(status_of(info)), status_of(info), 0))
    count = len(wanted) + len(others)
    equal, unknown = (jnp.full(count, value, data.x.dtype) for value in (1 / count, jnp.nan))
    return Model(machines, others, Blend(equal, equal, unknown, unknown)), Info(status)


def _fit_blend(key: jax.Array, data: TrainingSet, params: Params) -> tuple[Model, Info]:
    count = params["num_folds"]
    # These rows and their mask are traced, so the host's `splits.folds` cannot draw the folds.
    classes = shuffle_classes(jax.random.fold_in(key, 1), data.y, data.mask)
    fold_of = jnp.argsort(classes.order) % count
    # A fold has as few as half of the minority's rows, and so more of UCML's sets.
    bounds = Bounds(data.bounds.minority, 2 * data.bounds.ratio)

    def fit_fold(fold: jax.Array) -> tuple[Model, Info, jax.Array]:
        mask = data.mask & (fold_of != fold)  # The last fold holds out nothing.
        part = dataclasses.replace(
            data, mask=mask, weight=keep_rows(mask, data.weight), bounds=bounds
        )
        model, info = _fit_members(key, part, params)
        return model, info, member_scores(model, keep_rows(data.mask, data.x))

    models, infos, scores = jax.lax.map(fit_fold, jnp.arange(count + 1, dtype=fold_of.dtype))
    model, info = jax.tree.map(lambda leaf: leaf[-1], (models, infos))
    held_out = scores[fold_of, jnp.arange(len(fold_of))]
    scored = data.mask & ~has_failed(infos.status)[fold_of]
    return model._replace(blend=choose_blend(held_out, data.y, scored, blend=params["blend"])), info


def _scores(model: Model, x: jax.Array, wanted: jax.Array | None) -> jax.Array:
    rows = as_rows(jnp.asarray(x, model.machines.bias.dtype))
    columns = [machine_scores(model.machines, rows, wanted)]
    for name, other in sorted(model.others.items()):
        record = known_others()[name].method
        columns.append(record.score(other, rows)[:, None] - record.threshold)
    return jnp.concatenate(columns, axis=1)


def _score(model: Model, x: jax.Array) -> jax.Array:
    return einsum("nk,k->n", member_scores(model, x, skip_unused=True), model.blend.weights)


def _check(params: Params) -> None:
    check_name("effort", params["effort"], EFFORTS)
    require_count("num_landmarks", params, 2, MAX_LANDMARKS)
    if "blend" in params:
        check_name("blend", params["blend"], BLENDS)
        require_count("num_folds", params, 2, 100)


def _width(params: Params, dim: int) -> int:
    return max(dim, int(params["num_landmarks"]))
