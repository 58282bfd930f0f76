"""Fitting AutoClassifier's families on the same folds, and blending them."""

import importlib
import warnings
from typing import TYPE_CHECKING

import numpy as np

from ucml_jax import auto
from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import lightgbm_remedy
from ucml_jax._base.progress import progress
from ucml_jax._core.status import Status
from ucml_jax.data import Encoder
from ucml_jax.estimators._families.ensemble import Ensemble, blend_families, is_clearly_behind
from ucml_jax.estimators._families.trees.members import members_at
from ucml_jax.estimators._families.trees.model import inputs_of, tree_inputs
from ucml_jax.estimators._fitting.folds import make_folds
from ucml_jax.estimators._fitting.problem import Fits, Problem
from ucml_jax.estimators._fitting.record_fits import fit_records
from ucml_jax.estimators._model.scoring import used_member_scores
from ucml_jax.splits import Splits

if TYPE_CHECKING:
    from ucml_jax.estimators._classifiers.auto import AutoClassifier

_STATISTIC_FOLDS = 5
_DROPPED = (
    "The kernel machines were clearly behind the trees, so they have no share, and their figures "
    "are from the first folds only."
)
_UNSAMPLED = "That is for the kernel machines; the trees trained on all rows."


def fit_families(learner: "AutoClassifier", problem: Problem, encoder: Encoder) -> Fits:
    """The trees come first, so that the dearer kernel machines can stop once they are behind."""
    if learner.families == "kernels":
        return _kernels_alone(learner, problem, encoder)
    try:
        importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:
        if learner.families == "trees":
            raise InputError(f"No trees can be fitted. {lightgbm_remedy(error)}") from error
        notice = f"Fitted without trees, which often rank better. {lightgbm_remedy(error)}"
        warnings.warn(notice, RuntimeWarning, stacklevel=6)
        fits = _kernels_alone(learner, problem, encoder)
        return fits._replace(notices=[notice, *fits.notices])

    trees, sides, weight = _fit_trees(learner, problem, encoder), problem.sides, problem.weight
    scored = problem.scored_rows(trees.scores)

    def gives_up(scores: np.ndarray) -> bool:
        heads = zip(scores, trees.scores, sides, strict=True)
        return learner.blend != "mean" and all(is_clearly_behind(*h, weight) for h in heads)

    kernels = trees._replace(models=[None] * len(sides), scores=trees.scores[..., :0])
    if learner.families == "all":
        kernels = fit_records(learner, problem, encoder, used_member_scores, gives_up)
    own, notices = kernels.scores, [_DROPPED]
    if not kernels.gave_up:
        scored = problem.scored_rows(np.concatenate([own, trees.scores], axis=2))
        notices = [f"{notice} {_UNSAMPLED}" for notice in kernels.notices]
    members, models = np.concatenate([own, trees.scores], axis=2), []
    scores = np.full(members.shape[:2], np.nan)
    for head, (model, y) in enumerate(zip(kernels.models, sides, strict=True)):
        parts = own[head, scored], trees.scores[head, scored]
        blend = blend_families(*parts, y[scored], weight[scored], learner.blend)
        scores[head, scored] = np.nan_to_num(members[head, scored]) @ blend.weights
        if model is not None:
            model = model._replace(blend=auto.Blend._make(f[: own.shape[2]] for f in blend))
        models.append(Ensemble(model, trees.models[head], blend))
    statuses = np.maximum(kernels.statuses, trees.statuses)
    return Fits(models, scores, statuses, kernels.width, notices, members)


def _kernels_alone(learner: "AutoClassifier", problem: Problem, encoder: Encoder) -> Fits:
    fits = fit_records(learner, problem, encoder, used_member_scores)
    scored = problem.scored_rows(fits.scores)
    heads = zip(fits.scores, problem.sides, strict=True)
    blends = [auto.fit_blend(scores[scored], y[scored], learner.blend) for scores, y in heads]
    return fits._replace(
        models=[model._replace(blend=b) for model, b in zip(fits.models, blends, strict=True)],
        scores=np.array([s @ b.weights for s, b in zip(fits.scores, blends, strict=True)]),
        member_scores=fits.scores,
    )


def _fit_trees(learner: "AutoClassifier", problem: Problem, encoder: Encoder) -> Fits:
    """Their scores are [head, n, member].

    One encoder serves all folds. It reads no label, and trees see only the order of its numbers.
    """
    from ucml_jax.estimators._families.trees.fit import Rows, fit_trees  # It loads LightGBM.

    used, members = problem.weight > 0, members_at(learner.effort)
    x = tree_inputs(
        inputs_of(encoder), encoder.transform(problem.table.take(used), level_codes=True)
    )
    folds, statistic_folds = (
        Splits(masks.train[:, used], masks.test[:, used])
        for masks in (problem.folds.masks, _statistic_folds(learner, problem))
    )
    rows, models = Rows(x, problem.weight[used], encoder, folds, statistic_folds), []
    scores = np.full((len(problem.wanted), len(used), len(members)), np.nan)
    statuses = np.full((len(scores), len(folds.train) + 1), int(Status.OK))
    with progress("Boosting", "round", problem.verbose) as bar:
        for head, y in enumerate(side[used] for side in problem.sides):
            model, scores[head, used] = fit_trees(rows, y, members, problem.seed, bar.update)
            models.append(model)
            has_both = [0 < y[train].sum() < train.sum() for train in folds.train]
            statuses[head, :-1] = np.where(has_both, Status.OK, Status.MISSING_CLASS)
    return Fits(models, scores, statuses, encoder.width, [])


def _statistic_folds(learner: "AutoClassifier", problem: Problem) -> Splits:
    """Folds that obey groups and time. Given ones serve if they test most rows, in small parts."""
    masks, used = problem.folds.masks, problem.weight > 0
    are_given = not (learner.cv is None or np.isscalar(learner.cv))
    if are_given and len(masks.test) > 2 and masks.test[:, used].any(0).mean() > 0.5:
        return masks
    structure = problem.groups, problem.time, used, problem.seed
    try:
        return make_folds(_STATISTIC_FOLDS, problem.classes, problem.codes, *structure).masks
    except InputError:  # Given folds may test a class that lies within one group.
        return masks
