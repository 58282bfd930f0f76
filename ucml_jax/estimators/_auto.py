"""The blend of kernel machines as an estimator."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ucml_jax import auto, kernels
from ucml_jax._errors import InputError
from ucml_jax._method import Method, require_count
from ucml_jax._text import printable
from ucml_jax.auto._blend import check_blend
from ucml_jax.auto._machines import Machines
from ucml_jax.auto._members import LEVELS
from ucml_jax.auto._views import Views
from ucml_jax.estimators import _summary
from ucml_jax.estimators._base import MethodClassifier
from ucml_jax.estimators._deep import DeepUCMLClassifier
from ucml_jax.estimators._padding import apply_in_chunks
from ucml_jax.estimators._sampling import RowLimits
from ucml_jax.estimators._training import Blender
from ucml_jax.estimators._ucml import UCMLClassifier

# The most minority and majority rows that a fit trains on.
_ROW_LIMITS = {"small": (1_024, 3_072), "default": (2_048, 10_240), "large": (2_048, 22_528)}


class AutoClassifier(MethodClassifier):
    """A cross-validated blend of kernel machines, calibrated and with a tuned threshold.

    It is our own design, and needs no settings. The fitted model holds up to `n_landmarks` whole
    training rows. `MethodClassifier` describes the other attributes and parameters.

    Args:
        effort: `"small"` has 4 members and `"default"` 9. `"large"` has 18, with kernel UCML and
            DeepUCML among them. More effort also trains on more rows of a large table.
        blend: `"weighted"` lets the out-of-fold scores decide how much each member counts.
            `"mean"` counts all alike, and `"best"` keeps one.
        n_landmarks: The number of rows on which the kernel machines are built.

    Attributes:
        members_: What it chose: each member's share of the blend, and its out-of-fold scores.
    """

    _needs_bounds = False

    def __init__(
        self,
        *,
        effort: str = "default",
        blend: str = "weighted",
        n_landmarks: int = 256,
        threshold: str | float = "balanced_accuracy",
        prevalence: float | None = None,
        pos_label: Any = None,
        cv: Any = 5,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.effort = effort
        self.blend = blend
        self.n_landmarks = n_landmarks
        self.threshold = threshold
        self.prevalence = prevalence
        self.pos_label = pos_label
        self.cv = cv
        self.random_state = random_state
        self.verbose = verbose

    @property
    def members_(self) -> pd.DataFrame:
        """A row per member, largest share first. With more than two classes, one per class too.

        The average precision is that of the smaller side, which is what the members score.
        """
        check_is_fitted(self)
        tables = []
        for head in self._trained.heads:
            table = pd.DataFrame(head.model.blend._asdict(), dtype=float).drop(columns="weights")
            table.insert(0, "member", auto.member_names(head.model))
            if self.pos_label_ is None:
                table.insert(0, "class", self.classes_[head.index])
            tables.append(table.sort_values("share", ascending=False, kind="stable"))
        return pd.concat(tables, ignore_index=True)

    @property
    def held_out_member_scores_(self) -> pd.DataFrame:
        """The training rows' `member_scores` out of fold; NaN for a row that no fold tested."""
        check_is_fitted(self)
        (head, *more), members = self._trained.heads, self._trained.members
        if more or members is None:
            raise AttributeError("held_out_member_scores_ needs a fit on two classes, not a file.")
        scores = np.full((len(self._trained.scored), members.shape[-1]), np.nan)
        scores[self._trained.scored] = head.sign * members[0]
        return pd.DataFrame(scores, columns=auto.member_names(head.model))

    def member_scores(self, X: Any) -> pd.DataFrame:
        """Each member's uncalibrated scores, higher for the positive one of two classes."""
        x, (head, *more) = self._encode(X), self._trained.heads
        if more:
            raise InputError("member_scores needs two classes. Fit on y == label for one of more.")
        scores = apply_in_chunks(auto.member_scores, head.model, x, self._trained.width)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(head.sign * scores, index, auto.member_names(head.model))

    def _method(self, fill: float) -> Method:
        check_blend(self.blend)
        require_count("n_landmarks", vars(self), 2, kernels.MAX_LANDMARKS)
        return auto.members(self.effort, scaler=None).with_params(num_landmarks=self.n_landmarks)

    def _blender(self) -> Blender:
        def blended(model: auto.Model, y: np.ndarray, scores: np.ndarray) -> tuple[Any, np.ndarray]:
            blend = auto.fit_blend(scores, y, self.blend)
            return model._replace(blend=blend), scores @ blend.weights

        return Blender(auto.member_scores, blended)

    def _row_limits(self) -> RowLimits:
        return _ROW_LIMITS[self.effort]

    def _title(self) -> str:
        return "our own blend of kernel machines"

    def _details(self) -> str:
        table = self.members_
        rows = [["Member", "Share", "ROC AUC", "Average precision"]]
        if self.pos_label_ is None:
            table = table.groupby("class", sort=False).head(3)
            table["member"] = [f"{printable(str(c))}: {m}" for c, m in table.iloc[:, :2].to_numpy()]
        for each in table.itertuples():
            figures = f"{each.roc_auc:.3f}", f"{each.average_precision:.3f}"
            rows.append([each.member, f"{each.share:.0%}", *figures])
        whose = "Each class's main members" if self.pos_label_ is None else "The members"
        return f"{whose}, weighed on the same folds:\n{_summary.aligned(rows, indent='  ')}"

    def _pads_columns(self) -> bool:
        return True

    def _layout(self) -> Any:
        views: list[Any] = ["width width", "landmarks width", "landmarks", *["width"] * 3]
        machines: list[Any] = ["5 landmarks width", "machines 5", "machines", "machines landmarks"]
        machines = [Views(*views), *machines, "machines"]
        blend: list[Any] = ["members"] * len(auto.Blend._fields)
        others = {name: _other_layout(name) for name in LEVELS[self.effort].others}
        return auto.Model(Machines(*machines), others, auto.Blend(*blend))


padded_blend = auto.fit_blend


def _other_layout(name: str) -> Any:
    """The layout of the family's own estimator, with axes that no other member shares."""
    estimator = DeepUCMLClassifier() if name == "deep_ucml" else UCMLClassifier(kernel="rbf")

    def renamed(axes: str) -> str:
        kept = ("width", "bool")
        return " ".join(a if a in kept or a.isdigit() else f"{name}_{a}" for a in axes.split())

    return jax.tree.map(renamed, estimator._layout())
