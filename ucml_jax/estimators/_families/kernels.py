"""AutoClassifier's kernel machines, which are the core's `auto.members`, as a family."""

from typing import Any

import jax
import numpy as np

from ucml_jax import auto
from ucml_jax.auto._members import members_at
from ucml_jax.estimators._families.family import Entries, Family, GivesUp, Member, Settings
from ucml_jax.estimators._families.problem import Fits, Problem
from ucml_jax.estimators._families.record import Record, fit_record
from ucml_jax.estimators._model.scoring import Inputs, Score, Scorer

# The most minority and majority rows that they train on.
ROW_LIMITS = {"small": (1_024, 3_072), "default": (2_048, 10_240), "large": (2_048, 22_528)}
# Compiling them takes as long as ten fits, and their costly steps skip the rows of padding.
_SHAPES = ((1_024, 32), (6_144, 32), (6_144, 128), (12_288, 32), (12_288, 128))
_FEW_LANDMARKS = 256
# With this many positives, they start out with twice a tree member's weight.
_PRIOR_POSITIVES = 200
_COLUMNS = {
    "standard": "standardised",
    "whitened": "decorrelated",
    "ranked": "ranked",
    "learned": "reweighted",
    "screened": "screened",
}
_KERNELS = {"rbf": "Gaussian", "laplacian": "Laplacian"}
_MULTISET = {"deep_ucml": "DeepUCML", "kernel_ucml": "kernel UCML"}


def _fit(problem: Problem, settings: Settings, gives_up: GivesUp) -> Fits:
    record = Record(
        method=auto.members(settings.effort, scaler=None).with_params(
            num_landmarks=settings.n_landmarks
        ),
        needs_bounds=False,
        pads_columns=True,
        shapes=_SHAPES if settings.n_landmarks <= _FEW_LANDMARKS else (),
        row_limits=ROW_LIMITS[settings.effort],
    )
    fits = fit_record(record, problem, _used_member_scores, gives_up)
    # The blend of all families replaces their own, whose unknown figures no file could hold.
    models = [m._replace(blend=jax.tree.map(np.nan_to_num, m.blend)) for m in fits.models]
    return fits._replace(models=models)


def _used_member_scores(model: auto.Model, x: jax.Array) -> jax.Array:
    """The one program with which they score both their folds and later rows."""
    return auto.member_scores(model, x, skip_unused=True)


def _scorer(model: auto.Model, inputs: Inputs, weights: np.ndarray | None) -> Score:
    used: Any = np.ones_like(model.blend.weights) if weights is None else weights
    model = model._replace(
        blend=model.blend._replace(weights=used.astype(model.blend.weights.dtype))
    )
    members = Scorer(_used_member_scores, model, inputs.width, inputs.rows, skips_padding=True)

    def scores(x: np.ndarray) -> np.ndarray:
        each = members(x[:, : inputs.encoder.width])
        return each if weights is None else (each * weights).sum(1)

    return scores


def _structure(model: auto.Model) -> dict[str, list[str]]:
    parts = vars(model.machines.names) | {"others": sorted(model.others)}
    return {kind: list(names) for kind, names in parts.items()}


def _layout(structure: dict[str, Any]) -> auto.Model | None:
    return auto.model_layout(structure) if "views" in structure else None


def _check(model: auto.Model, inputs: Inputs) -> None:
    jax.eval_shape(_used_member_scores, model, np.zeros((1, inputs.width), np.float32))


def _member(name: str) -> Member:
    if name in _MULTISET:
        return Member(name, "Multiset learners", _MULTISET[name])
    view, kernel, *settings = [*name.split(), ""]
    if not settings:
        return Member(name, "Others", name)
    columns = f"on {_COLUMNS.get(view, view)} columns"
    if kernel == "linear":
        return Member(name, "Kernel machines", f"linear, {columns}")
    width = "wide" if settings[0].startswith("gamma=0.") else "narrow"
    return Member(
        name, "Kernel machines", f"{width} {_KERNELS.get(kernel, kernel)} kernel {columns}"
    )


def _pooled(scores: np.ndarray, y: np.ndarray) -> Entries:
    """They are many and alike, so they are blended first and then count as one."""
    blend = auto.fit_blend(scores, y)
    prior = np.array([1 + _PRIOR_POSITIVES / y.sum()])
    return Entries(np.c_[blend.weights], np.c_[blend.share], prior)


KERNELS = Family(
    title="kernel machines",
    fit=_fit,
    scorer=_scorer,
    structure=_structure,
    layout=_layout,
    check=_check,
    describe=lambda model: list(map(_member, auto.member_names(model))),
    entries=_pooled,
    holds_rows=lambda settings: bool(members_at(settings.effort)[1]),  # They vote by neighbours.
)
