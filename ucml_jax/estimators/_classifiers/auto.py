"""The blend of boosted trees and kernel machines as an estimator."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd

from ucml_jax import auto
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._base.limits import MAX_LANDMARKS
from ucml_jax._base.text import aligned, count, printable
from ucml_jax._core.method import Method, require_count
from ucml_jax.data import Encoder
from ucml_jax.estimators._classifiers.base import MethodClassifier
from ucml_jax.estimators._families.auto_fits import fit_families
from ucml_jax.estimators._families.ensemble import Ensemble
from ucml_jax.estimators._families.member_words import describe_member
from ucml_jax.estimators._families.trees.model import tree_scorer, trees_layout
from ucml_jax.estimators._fitting.problem import Fits, Problem
from ucml_jax.estimators._fitting.sampling import RowLimits
from ucml_jax.estimators._model.fitted import FittedModel
from ucml_jax.estimators._model.padding import Scorer

_FAMILIES = ("all", "trees", "kernels")
_MOST_KEYS_SHOWN = 12

# The most minority and majority rows that the kernel machines train on.
_ROW_LIMITS = {"small": (1_024, 3_072), "default": (2_048, 10_240), "large": (2_048, 22_528)}

# What a file without a `structure` holds. It describes released files, so it must never change.
_FIRST_STRUCTURE = {
    "views": ["standard", "whitened", "ranked", "learned", "screened"],
    "kernels": ["rbf", "laplacian", "exponential", "linear"],
    "settings": ["view", "kernel", "gamma", "balance", "c"],
}


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifier(MethodClassifier):
    """A cross-validated blend of boosted trees and kernel machines, with a tuned threshold.

    It is our own design, and needs no settings. The fitted model holds up to `n_landmarks` whole
    training rows. `MethodClassifier` describes the other attributes and parameters.

    Args:
        effort: `"small"` has 6 members and `"default"` 12. `"large"` has 22, with kernel UCML and
            DeepUCML among them. More effort also gives the kernel machines more rows of a large
            table. The trees always have all of them.
        blend: `"weighted"` lets the out-of-fold scores decide how much each member counts.
            `"mean"` counts all alike, and `"best"` keeps one.
        n_landmarks: The number of rows on which the kernel machines are built.
        families: `"all"`, or `"trees"` or `"kernels"` for those members alone.

    Attributes:
        members_: What it chose: each member's share of the blend, and its out-of-fold scores.
    """

    effort: str = "default"
    blend: str = "weighted"
    n_landmarks: int = 256
    families: str = "all"

    _needs_bounds = False
    _reads_calendar = True

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Fits as `MethodClassifier.fit` does, with weights.

        Args:
            X: The rows.
            y: Their labels.
            sample_weight: How much each row counts in the trees, the target statistics, the stack,
                the calibration and the threshold, and within its class in the kernel machines.
                A weight of 0 deletes its row.
            groups: As for `MethodClassifier.fit`. Target statistics obey them too.
            time: Likewise.

        Returns:
            The estimator.
        """
        return self._fit(X, y, sample_weight, groups, time)

    @property
    def members_(self) -> pd.DataFrame:
        """A row per member, largest share first. With more than two classes, one per class too.

        The average precision is that of the smaller side, which is what the members score.
        """
        return _member_table(self._checked())

    @property
    def held_out_member_scores_(self) -> pd.DataFrame:
        """The training rows' `member_scores` out of fold.

        A row that no fold tested has NaN. So have the kernel machines on the folds that they were
        spared for being clearly behind.
        """
        head, *more = self._checked()._heads
        if more or head.member_scores is None:
            raise AttributeError("held_out_member_scores_ needs a fit on two classes, not a file.")
        scores = self.fitted_._validation.on_training_rows(head.sign * head.member_scores)
        return pd.DataFrame(scores, columns=_member_names(head.model))

    def member_scores(self, X: Any) -> pd.DataFrame:
        """Scores rows with each member alone, for a model of two classes.

        Args:
            X: The rows.

        Returns:
            A column of uncalibrated scores per member, higher for the positive class.
        """
        x, (head, *more) = self._checked().encode(X), self.fitted_._heads
        if more:
            raise InputError("member_scores needs two classes. Fit on y == label for one of more.")
        encoder, scores = self.fitted_.encoder, []
        if kernels := _kernels(head.model):
            rows = x[:, : encoder.width]
            scores.append(
                Scorer(auto.member_scores, kernels, self.fitted_._width, is_dear=True)(rows)
            )
        if isinstance(head.model, Ensemble):
            statistics, forests = head.model.trees
            scores.append(
                tree_scorer(statistics, [forests[n] for n in sorted(forests)], encoder)(x)
            )
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(head.sign * np.hstack(scores), index, _member_names(head.model))

    def _method(self, fill: float) -> Method:
        check_name("blend", self.blend, auto.BLENDS)
        check_name("families", self.families, _FAMILIES)
        require_count("n_landmarks", vars(self), 2, MAX_LANDMARKS)
        return auto.members(self.effort, scaler=None).with_params(num_landmarks=self.n_landmarks)

    def _fit_heads(self, problem: Problem, encoder: Encoder) -> Fits:
        # `auto.method` has traced folds. These are the host's, which follow groups and time.
        return fit_families(self, problem, encoder)

    def _row_limits(self) -> RowLimits:
        return _ROW_LIMITS[self.effort]

    def _title(self) -> str:
        return "our own cross-validated blend"

    def _details(self, fitted: FittedModel) -> str:
        table, is_binary = _member_table(fitted), len(fitted.classes) == 2
        rows = _family_rows(table) if is_binary else _class_rows(table)
        header = ["Member", "Share", "ROC AUC", "Average precision"]
        whose = "The members" if is_binary else "Each class's main members"
        text = f"{whose}, weighed on the same folds:\n{aligned([header, *rows], indent='  ')}"
        if keys := _statistic_names(fitted):
            text += "\n\nThe trees have target statistics of:\n  " + "\n  ".join(keys)
        return text

    def _pads_columns(self) -> bool:
        return True

    def _structure(self, model: auto.Model | Ensemble) -> Any:
        parts = {"trees": sorted(model.trees.forests)} if isinstance(model, Ensemble) else {}
        if kernels := _kernels(model):
            parts |= vars(kernels.machines.names) | {"others": sorted(kernels.others)}
        return {kind: list(names) for kind, names in parts.items()}

    def _layout(self, structure: Any) -> Any:
        if structure is None:
            others = ["deep_ucml", "kernel_ucml"] if self.effort == "large" else []
            structure = _FIRST_STRUCTURE | {"others": others}
        if "trees" not in structure:
            return auto.model_layout(structure)
        names = structure["trees"]
        if not (names and all(type(name) is str for name in names) and names == sorted({*names})):
            raise ValueError("bad trees")
        kernels = auto.model_layout(structure) if len(structure) > 1 else None
        blend = auto.Blend._make(["all_members"] * len(auto.Blend._fields))
        return Ensemble(kernels, trees_layout(names), blend)


def _kernels(model: auto.Model | Ensemble) -> auto.Model | None:
    return model.kernels if isinstance(model, Ensemble) else model


def _member_names(model: auto.Model | Ensemble) -> list[str]:
    names = auto.member_names(kernels) if (kernels := _kernels(model)) else []
    return names + sorted(model.trees.forests if isinstance(model, Ensemble) else ())


def _statistic_names(fitted: FittedModel) -> list[str]:
    """The columns and combinations with statistics in any head, such as `shop × date weekday`."""
    names = [*fitted.encoder.encoded_names, *map(str, fitted.sources[fitted.encoder.width :])]
    masks = (m for h in fitted._heads if fitted._has_trees for m in h.model.trees.statistics.keys)
    keys = list({" × ".join(printable(names[i]) for i in np.flatnonzero(m)): 0 for m in masks})
    more = [f"and {len(keys) - _MOST_KEYS_SHOWN:,} more"] * (len(keys) > _MOST_KEYS_SHOWN)
    return keys[:_MOST_KEYS_SHOWN] + more


def _family_rows(table: pd.DataFrame) -> list[list[str]]:
    """Each family, and beneath it those of its members that have a share, or else its best."""
    rows, described = [], table["member"].map(describe_member)
    families = table.groupby([family for family, _ in described])
    for family, own in sorted(families, key=lambda pair: -pair[1]["share"].sum()):
        rows.append([str(family), f"{own['share'].sum():.0%}", "", ""])
        best = own["average_precision"] == own["average_precision"].max()
        shown = own[own["share"] > 0] if own["share"].any() else own[best].head(1)
        rows += [_row(f"  {described[each.Index][1]}", each) for each in shown.itertuples()]
        if hidden := len(own) - len(shown):
            rows.append([f"  {count(hidden, 'other')}", "0%", "", ""])
    return rows


def _class_rows(table: pd.DataFrame) -> list[list[str]]:
    main = table.groupby("class", sort=False).head(3)
    return [
        _row(f"{printable(str(label))}: {describe_member(each.member)[1]}", each)
        for label, each in zip(main["class"], main.itertuples(), strict=True)
    ]


def _row(name: str, member: Any) -> list[str]:
    return [name, f"{member.share:.0%}", f"{member.roc_auc:.3f}", f"{member.average_precision:.3f}"]


def _member_table(fitted: FittedModel) -> pd.DataFrame:
    tables = []
    for head in fitted._heads:
        table = pd.DataFrame(head.model.blend._asdict(), dtype=float).drop(columns="weights")
        table.insert(0, "member", _member_names(head.model))
        if fitted.positive_index is None:
            table.insert(0, "class", fitted.classes[head.code])
        tables.append(table.sort_values("share", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)
