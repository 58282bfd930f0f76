"""The blend of boosted trees and kernel machines as an estimator."""

import dataclasses
from typing import Any, Self

import numpy as np
import pandas as pd

from ucml_jax import auto
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._base.limits import MAX_LANDMARKS
from ucml_jax._base.text import aligned, count, printable
from ucml_jax._core.method import require_count
from ucml_jax.estimators._classifiers.base import MethodClassifier, encoding_of
from ucml_jax.estimators._families.blend import FAMILIES, Blend, member_scores, members_of
from ucml_jax.estimators._families.family import Member, Settings
from ucml_jax.estimators._fitting.spec import Shape
from ucml_jax.estimators._model.fitted import FittedModel, fitted_of

_MOST_KEYS_SHOWN = 12


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifier(MethodClassifier):
    """A cross-validated blend of boosted trees and kernel machines, with a tuned threshold.

    It is our own design, and needs no settings. `MethodClassifier` describes the other attributes
    and parameters.

    Args:
        effort: `"small"` has 6 members and `"default"` 12. `"large"` has 22, with kernel UCML and
            DeepUCML among them. More effort also gives the kernel machines more rows of a large
            table. The trees always have all of them.
        blend: `"weighted"` lets the out-of-fold scores decide how much each member counts.
            `"mean"` counts all alike, and `"best"` keeps one.
        n_landmarks: The number of points on which the kernel machines are built.
        families: `"all"`, or `"trees"` or `"kernels"` for those members alone.

    Attributes:
        members_: What it chose: each member's share of the blend, and its out-of-fold scores.
    """

    effort: str = "default"
    blend: str = "weighted"
    n_landmarks: int = 256
    families: str = "all"

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Fits as `MethodClassifier.fit` does, with weights.

        Args:
            X: The rows.
            y: Their labels.
            sample_weight: How much each row counts. A class that weighs more as a whole shifts the
                probabilities and the threshold, as `prevalence` does. A weight of 0 deletes its
                row.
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
        return _member_table(fitted_of(self))

    @property
    def held_out_member_scores_(self) -> pd.DataFrame:
        """The training rows' `member_scores` out of fold.

        A row that no fold tested has NaN. So have the kernel machines on the folds that they were
        spared for being clearly behind.
        """
        head, *more = fitted_of(self).heads
        if more or head.member_scores is None:
            raise AttributeError("held_out_member_scores_ needs a fit on two classes, not a file.")
        scores = self.fitted_.validation.on_training_rows(head.sign * head.member_scores)
        return pd.DataFrame(scores, columns=_member_names(head.model))

    def member_scores(self, X: Any) -> pd.DataFrame:
        """Scores rows with each member alone, for a model of two classes.

        Args:
            X: The rows.

        Returns:
            A column of uncalibrated scores per member, higher for the positive class.
        """
        x, (head, *more) = fitted_of(self).encode(X), self.fitted_.heads
        if more:
            raise InputError("member_scores needs two classes. Fit on y == label for one of more.")
        scores = member_scores(head.model, self.fitted_.inputs, x)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(head.sign * scores, index, _member_names(head.model))

    def _learner(self, shape: Shape) -> Blend:
        check_name("blend", self.blend, auto.BLENDS)
        check_name("families", self.families, ("all", *FAMILIES))
        require_count("n_landmarks", vars(self), 2, MAX_LANDMARKS)
        check_name("effort", self.effort, auto.EFFORTS)
        return Blend(
            families=tuple(FAMILIES) if self.families == "all" else (self.families,),
            rule=self.blend,
            settings=Settings(self.effort, self.n_landmarks),
            encoding=encoding_of(shape)._replace(calendar=True),
        )

    def _title(self) -> str:
        return "our own cross-validated blend"

    def _details(self) -> str:
        fitted = fitted_of(self)
        table = _member_table(fitted)
        is_binary = len(fitted.classes) == 2
        words = {member.name: member for member in members_of(fitted.heads[0].model)}
        rows = _family_rows(table, words) if is_binary else _class_rows(table, words)
        header = ["Member", "Share", "ROC AUC", "Average precision"]
        whose = "The members" if is_binary else "Each class's main members"
        text = f"{whose}, weighed on the same folds:\n{aligned([header, *rows], indent='  ')}"
        if keys := _statistic_names(fitted):
            text += "\n\nThe trees have target statistics of:\n  " + "\n  ".join(keys)
        if "history" in fitted.heads[0].model:
            text += "\n\nThe score of an entity that training knew is moved by its history."
        return text


def _member_names(model: dict[str, Any]) -> list[str]:
    return [member.name for member in members_of(model)]


def _statistic_names(fitted: FittedModel) -> list[str]:
    """The columns and combinations with statistics in any head, such as `shop × date weekday`."""
    names = [*fitted.encoder.encoded_names, *map(str, fitted.sources[fitted.encoder.width :])]
    masks = (
        m for h in fitted.heads if "trees" in h.model for m in h.model["trees"].statistics.keys
    )
    keys = list({" × ".join(printable(names[i]) for i in np.flatnonzero(m)): 0 for m in masks})
    more = [f"and {len(keys) - _MOST_KEYS_SHOWN:,} more"] * (len(keys) > _MOST_KEYS_SHOWN)
    return keys[:_MOST_KEYS_SHOWN] + more


def _family_rows(table: pd.DataFrame, words: dict[str, Member]) -> list[list[str]]:
    """Each family, and beneath it those of its members that have a share, or else its best."""
    rows = []
    families = table.groupby([words[name].heading for name in table["member"]])
    for family, own in sorted(families, key=lambda pair: -pair[1]["share"].sum()):
        rows.append([str(family), f"{own['share'].sum():.0%}", "", ""])
        best = own["average_precision"] == own["average_precision"].max()
        shown = own[own["share"] > 0] if own["share"].any() else own[best].head(1)
        rows += [_row(f"  {words[each.member].words}", each) for each in shown.itertuples()]
        if hidden := len(own) - len(shown):
            rows.append([f"  {count(hidden, 'other')}", "0%", "", ""])
    return rows


def _class_rows(table: pd.DataFrame, words: dict[str, Member]) -> list[list[str]]:
    main = table.groupby("class", sort=False).head(3)
    return [
        _row(f"{printable(str(label))}: {words[each.member].words}", each)
        for label, each in zip(main["class"], main.itertuples(), strict=True)
    ]


def _row(name: str, member: Any) -> list[str]:
    return [name, f"{member.share:.0%}", f"{member.roc_auc:.3f}", f"{member.average_precision:.3f}"]


def _member_table(fitted: FittedModel) -> pd.DataFrame:
    tables = []
    for head in fitted.heads:
        table = pd.DataFrame(head.model["blend"]._asdict(), dtype=float).drop(columns="weights")
        table.insert(0, "member", _member_names(head.model))
        if fitted.positive_index is None:
            table.insert(0, "class", fitted.classes[head.code])
        tables.append(table.sort_values("share", ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)
