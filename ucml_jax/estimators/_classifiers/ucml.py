"""UCML as an estimator."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ucml_jax import ucml
from ucml_jax._base.text import count
from ucml_jax._core import axes as _axes
from ucml_jax._core.multiset import block_size, check_limits
from ucml_jax._core.training_set import bucket_size, rounded_ratio
from ucml_jax.estimators._classifiers import kernel as _kernel
from ucml_jax.estimators._classifiers.base import encoding_of
from ucml_jax.estimators._classifiers.multiset import MultisetClassifier
from ucml_jax.estimators._families.record import Record
from ucml_jax.estimators._families.sampling import EXACT_ROWS, RowLimits, Sizes
from ucml_jax.estimators._fitting.spec import Shape
from ucml_jax.transforms import Composed

AUTO_SET_SIZE = 2_000
AUTO_SETS = 16
AUTO_MAJORITY_ROWS = 8_000


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class UCMLClassifier(MultisetClassifier):
    """Uncorrelated cost-sensitive multiset learning, with calibration and a tuned threshold.

    The fitted model holds a projection of nearly every training row, so `save` needs `keep_rows`.
    `MethodClassifier` describes the fitted attributes and the other parameters.

    Args:
        soft: `True` uses our soft score and safeguards. `False` is the paper's vote, and together
            with `threshold="method"` gives the paper's labels.
        sigma2_scale: σ² as a multiple of the mean square distance between training rows.
        cost_scale: The paper's cost of a miss, as a multiple of the class ratio. It changes little;
            real costs belong in `threshold`.
        ridge: ε as a share of the mean diagonal of the within-class scatter.
        n_components: Keep at most this many eigenvectors; all by default.
        max_set_size: The most rows in a set, half of them from each class. A larger minority is
            sampled. `None` is no limit, and `"auto"` is 2,000 once there are over 10,000 rows.
        max_sets: The most sets. `None` is no limit. Over 10,000 rows, `"auto"` is 16, or enough to
            hold about 8,000 majority rows. `notices_` says when either limit has applied.
        kernel: One of `kernels.KERNELS` runs the method on Nyström features, which is our own
            extension. `None` keeps it linear.
        gamma: The kernel's γ, relative to the mean distance. Larger is more local.
        n_landmarks: The number of Nyström features.
    """

    soft: bool = True
    sigma2_scale: float = 2.0
    cost_scale: float = 1.0
    ridge: float = 1e-3
    n_components: int | None = None
    max_set_size: int | str | None = "auto"
    max_sets: int | str | None = "auto"
    kernel: str | None = None
    gamma: float = 0.5
    n_landmarks: int = 128

    def _projection(self) -> _kernel.Function:
        return _kernel.mapped(ucml.project, self.fitted_.params["kernel"])

    def _set_mask(self, model: Any) -> np.ndarray:
        return (model.model if isinstance(model, Composed) else model).set_mask

    def _learner(self, shape: Shape) -> Record:
        max_set_size, max_sets = self._set_limits(shape.class_sizes)
        method = ucml.method(soft=self._is_soft(), scaler=None).with_params(
            sigma2_scale=self.sigma2_scale,
            cost_scale=self.cost_scale,
            ridge=self.ridge,
            n_components=self.n_components,
            max_set_size=max_set_size,
            max_sets=max_sets,
        )
        axes = _axes.multiset("width" if self.kernel is None else "landmarks", self.soft)
        return Record(
            method=_kernel.method(self, method),
            axes=_kernel.layout(self, ucml.Model(*axes)),
            encoding=encoding_of(shape),
            holds_rows=True,
            pads_columns=True,
            # Columns of zeros lower the mean diagonal, of which the ridge is a share.
            fill_powers={"ridge": -1} if self.kernel is None else {},
            row_limits=self._row_limits(shape.class_sizes),
            limit_notices=functools.partial(_limit_notices, max_sets),
        )

    def _set_limits(self, sizes: np.ndarray) -> tuple[Any, Any]:
        """`max_set_size` and `max_sets`, with `"auto"` worked out."""
        size: Any = self.max_set_size
        sets, is_large = self.max_sets, sizes.sum() > EXACT_ROWS
        if size == "auto":
            size = AUTO_SET_SIZE if is_large else None
        check_limits(None, size)
        if sets == "auto":
            block = block_size(max(1, int(sizes.min())), size)
            sets = bucket_size(max(AUTO_SETS, AUTO_MAJORITY_ROWS // block)) if is_large else None
        return size, sets

    def _row_limits(self, sizes: np.ndarray) -> RowLimits:
        size, sets = self._set_limits(sizes)
        sides = np.minimum(sizes, sizes.sum() - sizes)
        smallest, largest = (block_size(int(side), size) for side in (sides.min(), sides.max()))
        if sets and self.max_sets == "auto":  # One tiny class must not give all classes many sets.
            return largest, max(sets * smallest, AUTO_SETS * largest)
        return largest, sets and sets * largest

    def _title(self) -> str:
        rule = "our soft score and safeguards" if self.soft else "the paper's vote"
        return f"UCML with {rule}{_kernel.title(self)}"


def _limit_notices(max_sets: int | None, whole: Sizes, kept: Sizes) -> Iterator[str]:
    exact, sets = (int(rounded_ratio(*np.array(sizes[::-1]))) for sizes in (whole, kept))
    sets = min(sets, max_sets or sets)
    if (sets, kept.minority) != (exact, whole.minority):
        yield (
            f"max_sets and max_set_size leave {count(sets, 'set')} of {2 * kept.minority:,} "
            f"rows. With both None, exact UCML has {exact:,} of {2 * whole.minority:,}."
        )
