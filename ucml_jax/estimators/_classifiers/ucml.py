"""UCML as an estimator."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from ucml_jax import ucml
from ucml_jax._base.text import count
from ucml_jax._core import axes as _axes
from ucml_jax._core.method import Method
from ucml_jax._core.multiset import block_size, check_limits
from ucml_jax._core.training_set import bucket_size, rounded_ratio
from ucml_jax.estimators._classifiers import kernel as _kernel
from ucml_jax.estimators._classifiers.multiset import MultisetClassifier
from ucml_jax.estimators._fitting.sampling import EXACT_ROWS, RowLimits, Sizes
from ucml_jax.transforms import Composed

AUTO_SET_SIZE = 2_000
AUTO_SETS = 16
AUTO_MAJORITY_ROWS = 8_000


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class UCMLClassifier(MultisetClassifier):
    """Uncorrelated cost-sensitive multiset learning, with calibration and a tuned threshold.

    The fitted model holds a projection of nearly every training row. `MethodClassifier` describes
    the fitted attributes and the other parameters.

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
        return _kernel.mapped(ucml.project, self.fitted_._params["kernel"])

    def _set_mask(self, model: Any) -> np.ndarray:
        return (model.model if isinstance(model, Composed) else model).set_mask

    def _method(self, fill: float) -> Method:
        max_set_size, max_sets = self._set_limits()
        method = ucml.method(soft=self._is_soft(), scaler=None).with_params(
            sigma2_scale=self.sigma2_scale,
            cost_scale=self.cost_scale,
            ridge=self.ridge,
            n_components=self.n_components,
            max_set_size=max_set_size,
            max_sets=max_sets,
        )
        if self.kernel is not None:
            return _kernel.method(self, method)
        # Columns of zeros lower the mean diagonal, of which the ridge is a share.
        return method.with_params(ridge=self.ridge / fill)

    def _set_limits(self) -> tuple[Any, Any]:
        """`max_set_size` and `max_sets`, with `"auto"` worked out."""
        size: Any = self.max_set_size
        sets, is_large = self.max_sets, self._sizes.sum() > EXACT_ROWS
        if size == "auto":
            size = AUTO_SET_SIZE if is_large else None
        check_limits(None, size)
        if sets == "auto":
            block = block_size(max(1, int(self._sizes.min())), size)
            sets = bucket_size(max(AUTO_SETS, AUTO_MAJORITY_ROWS // block)) if is_large else None
        return size, sets

    def _row_limits(self) -> RowLimits:
        size, sets = self._set_limits()
        sides = np.minimum(self._sizes, self._sizes.sum() - self._sizes)
        smallest, largest = (block_size(int(side), size) for side in (sides.min(), sides.max()))
        if sets and self.max_sets == "auto":  # One tiny class must not give all classes many sets.
            return largest, max(sets * smallest, AUTO_SETS * largest)
        return largest, sets and sets * largest

    def _limit_notices(self, whole: Sizes, kept: Sizes) -> Iterator[str]:
        exact, sets = (int(rounded_ratio(*np.array(sizes[::-1]))) for sizes in (whole, kept))
        sets = min(sets, self._set_limits()[1] or sets)
        if (sets, kept.minority) != (exact, whole.minority):
            yield (
                f"max_sets and max_set_size leave {count(sets, 'set')} of {2 * kept.minority:,} "
                f"rows. With both None, exact UCML has {exact:,} of {2 * whole.minority:,}."
            )

    def _title(self) -> str:
        rule = "our soft score and safeguards" if self.soft else "the paper's vote"
        return f"UCML with {rule}{_kernel.title(self)}"

    def _layout(self, structure: Any) -> Any:
        axes = _axes.multiset("width" if self.kernel is None else "landmarks", self.soft)
        return _kernel.layout(self, ucml.Model(*axes))
