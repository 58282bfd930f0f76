"""The entropy-weighted Ho-Kashyap machine as an estimator."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

from ucml_jax import hokashyap
from ucml_jax._core.method import Method, is_count, require
from ucml_jax.estimators._classifiers import kernel as _kernel
from ucml_jax.estimators._classifiers.base import MethodClassifier
from ucml_jax.estimators._fitting.sampling import EXACT_ROWS, RowLimits, Sizes

AUTO_CANDIDATES = 512


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class EMatMHKSClassifier(MethodClassifier):
    """EMatMHKS: a linear or bilinear machine that trusts rows with mixed neighbours less.

    `MethodClassifier` describes the fitted attributes and the other parameters.

    Args:
        c: The strength of the regulariser.
        shape: The matrix that a row is folded into: (p, q), `"square"` for the squarest, or
            `"vector"` for none. `"auto"` keeps the shape of patterns and leaves rows as vectors.
        membership: One of `hokashyap.MEMBERSHIPS`.
        n_neighbors: How many neighbours the entropy is measured on.
        solver: `"newton"`, or `"hk"` for the published iteration.
        max_steps: The solver's step limit. A fit that reaches it warns.
        balance: From 0 to 1: a majority row weighs (n₊/n₋)^balance. The paper's is 1.
        max_class_rows: The most rows of one class to train on. A larger class is sampled and
            weighted up. `None` is no limit.
        max_candidates: Each row's neighbours are sought among this many near rows. `None` is
            exact, and `"auto"` is exact up to 10,000 rows and then 512. `notices_` says when either
            limit has applied.
        kernel: One of `kernels.KERNELS` runs the method on Nyström features, which is our own
            extension. `None` keeps it linear.
        gamma: The kernel's γ, relative to the mean distance. Larger is more local.
        n_landmarks: The number of Nyström features.
    """

    c: float = 0.01
    shape: str | tuple[int, int] = "auto"
    membership: str = "entropy"
    n_neighbors: int = 10
    solver: str = "newton"
    max_steps: int = 1000
    balance: float = 1.0
    max_class_rows: int | None = 15_000
    max_candidates: int | str | None = "auto"
    kernel: str | None = None
    gamma: float = 0.5
    n_landmarks: int = 256

    _needs_bounds = False

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Fits as `MethodClassifier.fit` does, with weights.

        Args:
            X: The rows or patterns.
            y: Their labels.
            sample_weight: Scaled to a mean of 1, these multiply the memberships, and weight the
                calibration and the choice of threshold. A weight of 0 deletes its row.
            groups: As for `MethodClassifier.fit`.
            time: Likewise.

        Returns:
            The estimator.
        """
        return self._fit(X, y, sample_weight, groups, time)

    def _method(self, fill: float) -> Method:
        method = hokashyap.method(scaler=None)
        require(is_count(self.n_neighbors), "n_neighbors", vars(self), "a positive integer")
        is_limit = self.max_class_rows is None or is_count(self.max_class_rows)
        require(is_limit, "max_class_rows", vars(self), "a positive integer or None")
        method = method.with_params(
            c=self.c,
            shape=self._shape(),
            membership=self.membership,
            k=self.n_neighbors,
            max_k=self.n_neighbors,
            max_candidates=self._candidates(),
            solver=self.solver,
            max_steps=self.max_steps,
            balance=self.balance,
        )
        if self.kernel is not None:
            return _kernel.method(self, method)
        # A vector's regulariser grows with its length, which columns of zeros must not add to.
        return method.with_params(c=self.c * fill) if self._pads_columns() else method

    def _row_limits(self) -> RowLimits:
        return self.max_class_rows, self.max_class_rows

    def _limit_notices(self, whole: Sizes, kept: Sizes) -> Iterator[str]:
        if kept != whole:
            yield "The sample is weighted to stand for all rows. max_class_rows=None trains on all."
        candidates = self._candidates()
        if self.membership.endswith("entropy") and candidates and sum(kept) > candidates:
            yield (
                f"Each row's neighbours were sought among {candidates:,} near rows. "
                "max_candidates=None searches all."
            )

    def _candidates(self) -> Any:
        if self.max_candidates != "auto":
            return self.max_candidates
        is_large = self._sizes.sum() > EXACT_ROWS
        return max(AUTO_CANDIDATES, 8 * self.n_neighbors) if is_large else None

    def _shape(self) -> Any:
        is_named = isinstance(self.shape, str) and self.shape in ("auto", "vector", "square")
        expected = "(p, q), 'auto', 'vector' or 'square'"
        require(is_named or isinstance(self.shape, tuple | list), "shape", vars(self), expected)
        if self.shape == "auto":
            return (None if self.kernel else self.pattern_shape_) or "vector"
        return None if self.shape == "square" else self.shape

    def _title(self) -> str:
        return f"a Ho-Kashyap machine with {self.membership} memberships{_kernel.title(self)}"

    def _pads_columns(self) -> bool:
        return self.kernel is not None or self._shape() == "vector"

    def _has_fixed_columns(self) -> bool:
        return super()._has_fixed_columns() or not isinstance(self.shape, str)

    def _layout(self, structure: Any) -> Any:
        return _kernel.layout(self, hokashyap.Model._make(["p", "q", ""]))
