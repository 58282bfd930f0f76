"""The entropy-weighted Ho-Kashyap machine as an estimator."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Self

from ucml_jax import hokashyap
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._core.method import Params, is_count, require
from ucml_jax.estimators._classifiers import kernel as _kernel
from ucml_jax.estimators._classifiers.base import MethodClassifier, encoding_of
from ucml_jax.estimators._families.record import Record
from ucml_jax.estimators._families.sampling import EXACT_ROWS, Sizes
from ucml_jax.estimators._fitting.spec import Shape
from ucml_jax.hokashyap._problem import as_columns
from ucml_jax.hokashyap._smoothing import DIRECTIONS

AUTO_CANDIDATES = 512

_MACHINE = hokashyap.method(scaler=None)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class EMatMHKSClassifier(MethodClassifier):
    """EMatMHKS: a linear or bilinear machine that trusts rows with mixed neighbours less.

    `MethodClassifier` describes the fitted attributes and the other parameters.

    Args:
        c: The strength of the regulariser.
        shape: The matrix that a row is folded into: (p, q), `"square"` for the squarest, or
            `"vector"` for none. `"auto"` keeps the shape of patterns and leaves rows as vectors.
        rank: The score sums this many bilinear terms. The paper's is 1, and more is our extension,
            which needs patterns or a `shape`.
        smoothness: Our penalty on rough weights, for images and series; see `hokashyap.fit`. It
            takes adjacent columns of a table for neighbours.
        smooth_along: `"both"`, `"columns"` (down each column of a pattern) or `"rows"`.
        membership: One of `hokashyap.MEMBERSHIPS`.
        n_neighbors: How many neighbours the entropy is measured on.
        solver: `"newton"`, or `"hk"` for Ho-Kashyap steps.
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
    rank: int = 1
    smoothness: float = 0.0
    smooth_along: str = "both"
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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """Fits as `MethodClassifier.fit` does, with weights.

        Args:
            X: The rows or patterns.
            y: Their labels.
            sample_weight: Within each class, these multiply the memberships. A class that weighs
                more as a whole shifts the probabilities and the threshold, as `prevalence` does. A
                weight of 0 deletes its row.
            groups: As for `MethodClassifier.fit`.
            time: Likewise.

        Returns:
            The estimator.
        """
        return self._fit(X, y, sample_weight, groups, time)

    def _learner(self, shape: Shape) -> Record:
        require(is_count(self.n_neighbors), "n_neighbors", vars(self), "a positive integer")
        is_limit = self.max_class_rows is None or is_count(self.max_class_rows)
        require(is_limit, "max_class_rows", vars(self), "a positive integer or None")
        matrix = self._matrix(shape)
        candidates = self._candidates(shape)
        method = _MACHINE.with_params(
            c=self.c,
            shape=matrix,
            rank=self.rank,
            smoothness=self.smoothness,
            smooth_along=self.smooth_along,
            membership=self.membership,
            k=self.n_neighbors,
            max_k=self.n_neighbors,
            max_candidates=candidates,
            solver=self.solver,
            max_steps=self.max_steps,
            balance=self.balance,
        )
        self._check_extensions(matrix)
        is_smooth = self.smoothness > 0
        if not is_smooth:
            method = method.with_params(smooth_along=None)
        if is_smooth or self.rank > 1:
            grid = None if self.kernel else shape.pattern_shape
            method = dataclasses.replace(method, fit=_ExtendedFit(grid))
        axes = ["p rank", "q rank", ""] if self.rank > 1 else ["p", "q", ""]
        is_vector = self.kernel is None and matrix == "vector"
        encoding = encoding_of(shape)
        if is_smooth or not isinstance(self.shape, str):
            encoding = encoding._replace(is_fixed=True)
        searched = candidates if self.membership.endswith("entropy") else None
        return Record(
            method=_kernel.method(self, method),
            axes=_kernel.layout(self, hokashyap.Model._make(axes)),
            encoding=encoding,
            needs_bounds=False,
            pads_columns=self.kernel is not None or (is_vector and not is_smooth),
            # A vector's regulariser grows with its length, which columns of zeros must not add to.
            fill_powers={"c": 1} if is_vector else {},
            row_limits=(self.max_class_rows, self.max_class_rows),
            limit_notices=functools.partial(_limit_notices, searched),
            scores_in_float64=self.kernel is not None,
        )

    def _check_extensions(self, matrix: Any) -> None:
        check_name("smooth_along", self.smooth_along, DIRECTIONS)
        if self.rank > 1 and matrix == "vector":
            raise InputError(
                f"A vector has rank 1, not {self.rank}. Give patterns [n, p, q] without a kernel, "
                "or a shape such as (28, 28) or 'square'."
            )
        if self.smoothness > 0 and self.kernel is not None:
            raise InputError("Kernel features have no neighbours. Leave out smoothness or kernel.")

    def _candidates(self, shape: Shape) -> Any:
        if self.max_candidates != "auto":
            return self.max_candidates
        is_large = shape.class_sizes.sum() > EXACT_ROWS
        return max(AUTO_CANDIDATES, 8 * self.n_neighbors) if is_large else None

    def _matrix(self, shape: Shape) -> Any:
        is_named = isinstance(self.shape, str) and self.shape in ("auto", "vector", "square")
        expected = "(p, q), 'auto', 'vector' or 'square'"
        require(is_named or isinstance(self.shape, tuple | list), "shape", vars(self), expected)
        if self.shape == "auto":
            return (None if self.kernel else shape.pattern_shape) or "vector"
        return None if self.shape == "square" else self.shape

    def _title(self) -> str:
        machine = f"a {'smooth ' * bool(self.smoothness)}Ho-Kashyap machine"
        if self.rank != 1:
            machine += f" of rank {self.rank}"
        return f"{machine} with {self.membership} memberships{_kernel.title(self)}"


@dataclasses.dataclass(frozen=True)
class _ExtendedFit:
    """The machine's fit with a rank or a smoothness. Equal ones share a compiled program."""

    grid: Any  # The patterns' shape, which the encoder's rows have lost.

    def __call__(
        self, problem: hokashyap.Problem, params: Params
    ) -> tuple[hokashyap.Model, hokashyap.Info]:
        problem = dataclasses.replace(problem, grid=self.grid or problem.grid)
        model, info = _MACHINE.fit(problem, params)
        if params["rank"] > 1:  # A model file expects columns, even if a side of 1 allows only one.
            model = model._replace(u=as_columns(model.u), v=as_columns(model.v))
        return model, info


def _limit_notices(candidates: int | None, whole: Sizes, kept: Sizes) -> Iterator[str]:
    if kept != whole:
        yield "The sample is weighted to stand for all rows. max_class_rows=None trains on all."
    if candidates and sum(kept) > candidates:
        yield (
            f"Each row's neighbours were sought among {candidates:,} near rows. "
            "max_candidates=None searches all."
        )
