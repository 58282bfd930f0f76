"""The boosted trees as a family."""

import importlib
from typing import Any

import numpy as np

from ucml_jax._base.notices import lightgbm_remedy
from ucml_jax._base.progress import progress
from ucml_jax._core.status import Status
from ucml_jax.estimators._families.family import Family, GivesUp, Member, Settings
from ucml_jax.estimators._families.problem import Fits, Problem
from ucml_jax.estimators._families.trees import model as trees
from ucml_jax.estimators._families.trees.forest import joined
from ucml_jax.estimators._families.trees.members import members_at
from ucml_jax.estimators._model.scoring import Inputs, Score
from ucml_jax.splits import Splits


def _fit(problem: Problem, settings: Settings, gives_up: GivesUp) -> Fits:
    """One encoder serves all folds. It reads no label, and trees see only the order of numbers."""
    from ucml_jax.estimators._families.trees.fit import Rows, fit_trees  # It loads LightGBM.

    encoder = problem.encoder
    used = problem.weight > 0
    members = members_at(settings.effort)
    x = encoder.transform(problem.table.take(used), notices=[], level_codes=True)
    x = trees.tree_inputs(trees.inputs_of(encoder), x)
    folds, statistic_folds = (
        Splits(masks.train[:, used], masks.test[:, used])
        for masks in (problem.folds, problem.statistic_folds)
    )
    entity = trees.key_of(encoder, problem.key)
    in_time_order = problem.periods is not None
    rows = Rows(x, problem.weight[used], encoder, folds, statistic_folds, entity, in_time_order)
    models = []
    scores = np.full((len(problem.wanted), len(used), len(members)), np.nan)
    statuses = np.full((len(scores), len(folds.train) + 1), int(Status.OK))
    with progress("Boosting", "round", problem.verbose) as bar:
        for head, y in enumerate(side[used] for side in problem.sides):
            model, scores[head, used] = fit_trees(rows, y, members, problem.seed, bar.update)
            models.append(model)
            has_both = [0 < y[train].sum() < train.sum() for train in folds.train]
            statuses[head, :-1] = np.where(has_both, Status.OK, Status.MISSING_CLASS)
    return Fits(models, scores, statuses, encoder.width, [])


def _scorer(model: trees.Trees, inputs: Inputs, weights: np.ndarray | None) -> Score:
    forests = [model.forests[name] for name in sorted(model.forests)]
    if weights is None:
        return trees.tree_scorer(model.statistics, forests, inputs.encoder)
    used = [forest for forest, weight in zip(forests, weights, strict=True) if weight > 0]
    summed = [joined(used, weights[weights > 0].tolist())]
    score = trees.tree_scorer(model.statistics, summed, inputs.encoder)
    return lambda x: score(x)[:, 0]


def _layout(structure: dict[str, Any]) -> trees.Trees | None:
    if (names := structure.get("trees")) is None:
        return None
    if not names or names != sorted({*names}):
        raise ValueError("bad trees")
    return trees.trees_layout(names)


def _obstacle() -> str | None:
    try:
        importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:
        return lightgbm_remedy(error)
    return None


TREES = Family(
    title="trees",
    fit=_fit,
    scorer=_scorer,
    structure=lambda model: {"trees": sorted(model.forests)},
    layout=_layout,
    check=lambda model, inputs: trees.check_trees(model, inputs.encoder),
    describe=lambda model: [Member(name, "Boosted trees", name) for name in sorted(model.forests)],
    reads_codes=True,
    obstacle=_obstacle,
)
