"""AutoClassifier's learner: families that are fitted on the same folds, and then blended.

Its model is a dict of each family's model by name, of the `auto.Blend` of all their members, and
of any `history`.
"""

import dataclasses
import functools
import warnings
from typing import Any

import numpy as np
from scipy import linalg

from ucml_jax import auto
from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._core.curve import Curve
from ucml_jax.estimators._families import history
from ucml_jax.estimators._families.family import Family, Member, Settings
from ucml_jax.estimators._families.kernels import KERNELS
from ucml_jax.estimators._families.problem import Encoding, Fits, Problem
from ucml_jax.estimators._families.stack import is_clearly_behind, stack
from ucml_jax.estimators._families.trees.family import TREES
from ucml_jax.estimators._model.calibration import equal_medians, equal_prevalence
from ucml_jax.estimators._model.scoring import Inputs, Score

# Model files hold these names, and list the members in this order. The last is fitted first, and
# should be the cheapest, since the others stop once they are clearly behind it.
FAMILIES: dict[str, Family] = {"kernels": KERNELS, "trees": TREES}

Model = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Blend:
    """A `Learner` of some of the `FAMILIES`, under one of `auto.BLENDS`."""

    families: tuple[str, ...]
    rule: str
    settings: Settings
    encoding: Encoding
    threshold: float = 0.0

    @property
    def holds_rows(self) -> bool:
        return any(FAMILIES[name].holds_rows(self.settings) for name in self.families)

    def fit(self, problem: Problem) -> Fits:
        fits, notices = self._fit_families(problem)
        whole = {name: each.scores for name, each in fits.items() if not each.gave_up}
        scored = problem.scored_rows(np.concatenate(list(whole.values()), axis=2))
        periods = None if problem.periods is None else problem.periods[scored]
        weight = equal_prevalence(problem.codes[scored], problem.weight[scored], periods)
        members = np.concatenate([each.scores for each in fits.values()], axis=2)
        scores = np.full(members.shape[:2], np.nan)
        models: list[Model] = []
        for head, y in enumerate(problem.sides):
            parts = {
                n: equal_medians(each.scores[head, scored], periods) for n, each in fits.items()
            }
            blend = _weigh(parts, y[scored], weight, self.rule)
            scores[head, scored] = np.nan_to_num(members[head, scored]) @ blend.weights
            models.append(
                {name: each.models[head] for name, each in fits.items()} | {"blend": blend}
            )
        known_scores = None
        if self.reads_codes(models[0]) and (found := history.fit(problem, scores)):
            tables, known_scores = found
            models = [model | {"history": t} for model, t in zip(models, tables, strict=True)]
        return Fits(
            models=models,
            scores=scores,
            statuses=np.max([each.statuses for each in fits.values()], axis=0),
            width=max(each.width for each in fits.values()),
            notices=notices,
            member_scores=members,
            known_scores=known_scores,
        )

    def _fit_families(self, problem: Problem) -> tuple[dict[str, Fits], list[Notice]]:
        obstacles = {name: FAMILIES[name].obstacle() for name in self.families}
        fits: dict[str, Fits] = {}
        notices: list[Notice] = []
        for name in reversed(self.families):
            title = FAMILIES[name].title
            if all(obstacles.values()):
                raise InputError(f"No {title} can be fitted. {obstacles[name]}")
            if obstacles[name]:
                text = f"Fitted without {title}, which often rank better. {obstacles[name]}"
                notices.append(Notice("training", text))
                warnings.warn(text, RuntimeWarning, stacklevel=6)
                continue
            first = next(iter(fits), None)
            rival = None if first is None or self.rule == "mean" else fits[first].scores
            gives_up = functools.partial(_is_behind, problem, rival)
            fits[name] = FAMILIES[name].fit(problem, self.settings, gives_up)
            problem.scored_rows(fits[first or name].scores)
            own = fits[name].notices
            if first and fits[name].gave_up:
                text = (
                    f"The {title} were clearly behind the {FAMILIES[first].title}, so they have no "
                    "share, and their figures are from the first folds only."
                )
                own = [Notice("training", text)]
            elif len(self.families) > 1:
                own = [Notice(n.kind, f"{n} That is for the {title} alone.") for n in own]
            notices += own
        return dict(reversed(fits.items())), notices

    def scorer(self, model: Model, inputs: Inputs) -> Score:
        parts = [
            FAMILIES[name].scorer(model[name], inputs, weights)
            for name, weights in weights_by_family(model).items()
            if weights.any()
        ]
        if "history" in model:
            parts.append(history.scorer(model["history"]))
        return lambda x: sum((part(x) for part in parts), np.zeros(len(x)))

    def reads_codes(self, model: Model) -> bool:
        return any(FAMILIES[name].reads_codes for name in _present(model))

    def structure(self, model: Model) -> dict[str, list[str]]:
        parts = [FAMILIES[name].structure(model[name]) for name in _present(model)]
        if "history" in model:
            parts.append({"history": []})
        return {kind: names for part in parts for kind, names in part.items()}

    def layout(self, structure: dict[str, Any]) -> Model:
        layouts = {name: family.layout(structure) for name, family in FAMILIES.items()}
        layouts["history"] = history.LAYOUT if "history" in structure else None
        layouts["blend"] = auto.Blend._make(["all_members"] * len(auto.Blend._fields))
        return {name: layout for name, layout in layouts.items() if layout is not None}

    def check(self, model: Model, inputs: Inputs) -> None:
        for name in _present(model):
            FAMILIES[name].check(model[name], inputs)
        if len(model["blend"].weights) != len(members_of(model)):
            raise ValueError("bad blend")
        if "history" in model:
            history.check(model["history"], inputs.encoder, self.reads_codes(model))


def members_of(model: Model) -> list[Member]:
    """A model's members, in the order of its blend."""
    return [member for name in _present(model) for member in FAMILIES[name].describe(model[name])]


def member_scores(model: Model, inputs: Inputs, x: np.ndarray) -> np.ndarray:
    """Each member's own scores [n, member] for encoded rows."""
    return np.hstack(
        [FAMILIES[name].scorer(model[name], inputs, None)(x) for name in _present(model)]
    )


def _present(model: Model) -> list[str]:
    return [name for name in FAMILIES if name in model]


def weights_by_family(model: Model) -> dict[str, np.ndarray]:
    """Each family's part of the blend's weights."""
    sizes = [len(FAMILIES[name].describe(model[name])) for name in _present(model)]
    parts = np.split(model["blend"].weights, np.cumsum(sizes)[:-1])
    return dict(zip(_present(model), parts, strict=True))


def _is_behind(problem: Problem, rival: np.ndarray | None, scores: np.ndarray) -> bool:
    if rival is None:
        return False
    heads = zip(scores, rival, problem.sides, strict=True)
    return all(is_clearly_behind(*head, problem.weight) for head in heads)


def _weigh(
    parts: dict[str, np.ndarray], y: np.ndarray, weight: np.ndarray, rule: str
) -> auto.Blend:
    """Weighs the members by their out-of-fold scores [n, member].

    A family that gave up has NaN for the later folds' rows, and gets no share.
    """
    scores = np.hstack(list(parts.values()))
    whole = {name: own for name, own in parts.items() if not np.isnan(own).any()}
    takes_part = np.concatenate([[name in whole] * own.shape[1] for name, own in parts.items()])
    weights, share = np.zeros((2, scores.shape[1]))
    if rule == "weighted":
        mixes, shares, priors = zip(
            *(FAMILIES[n].entries(s, y) for n, s in whole.items()), strict=True
        )
        mix = linalg.block_diag(*mixes)
        factors, parts_of = stack(scores[:, takes_part] @ mix, y, weight, np.concatenate(priors))
        weights[takes_part] = mix @ factors
        share[takes_part] = linalg.block_diag(*shares) @ parts_of
    else:
        weights[takes_part], share[takes_part], *_ = auto.fit_blend(scores[:, takes_part], y, rule)
    curves = [Curve.of(y[k], s[k]) for s, k in zip(scores.T, ~np.isnan(scores.T), strict=True)]
    figures = [c.roc_auc() for c in curves], [c.average_precision() for c in curves]
    return auto.Blend._make(np.array([weights, share, *figures], np.float32))
