"""What a fit is given, and what fitting on every fold gives back."""

import dataclasses
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import quote
from ucml_jax.data import Encoder
from ucml_jax.data._read.frames import Frame
from ucml_jax.estimators._model.scoring import ModelKind
from ucml_jax.splits import Splits

MAX_WIDTH = 5_000
MAX_CELLS = 100_000_000
MAX_ROWS_TIMES_MODELS = 20_000_000


class Encoding(NamedTuple):
    """How a learner wants its columns.

    Attributes:
        scaling: `"columns"` standardises each robustly, `"whole"` divides all by one number, as
            patterns need, and `"none"` leaves that to the method.
        is_fixed: Whether the columns have fixed places in a matrix, so that none may be added.
        calendar: Whether a date also gives its weekday, month and hour.
    """

    scaling: Literal["columns", "whole", "none"] = "columns"
    is_fixed: bool = False
    calendar: bool = False

    def scaled(self, encoder: Encoder) -> Encoder:
        """The encoder with this scaling."""
        if self.scaling != "whole":
            return encoder
        largest = encoder.scale.max() or 1
        spread = largest * np.sqrt(np.mean((encoder.scale / largest) ** 2))
        return dataclasses.replace(encoder, scale=np.where(encoder.scale > 0, spread, 0))


class Problem(NamedTuple):
    """Checked training rows, and the folds on which to validate.

    Attributes:
        encoder: Fitted on all the rows that have a weight.
        weight: It has a mean of 1 in each class.
        wanted: The index of each class that gets a head.
        statistic_folds: Those by which target statistics are cross-fitted inside any fit.
        periods: In time order, the fold that tests each row.
        key: The columns whose values name an entity.
    """

    table: Frame
    encoder: Encoder
    classes: np.ndarray
    codes: np.ndarray
    weight: np.ndarray
    wanted: list[int]
    folds: Splits
    statistic_folds: Splits
    seed: int
    verbose: bool
    periods: np.ndarray | None = None
    key: tuple[str, ...] = ()

    @property
    def sides(self) -> list[np.ndarray]:
        """Each head's labels, which are true on its smaller side."""
        return [_smaller_side(self.codes == index, self.weight > 0) for index in self.wanted]

    def scored_rows(self, scores: np.ndarray) -> np.ndarray:
        """The rows with all of their scores [head, n, ...]. They must hold every class."""
        scored = np.isfinite(scores).all(axis=(0, *range(2, scores.ndim)))
        sizes = np.bincount(self.codes[scored], minlength=len(self.classes))
        if not sizes.all():
            raise InputError(
                f"No row of the class {quote(self.classes[sizes.argmin()])} could be validated, as "
                "no fold both trains on every class and tests on this one. Use other folds, groups "
                "or times."
            )
        return scored


class Fits(NamedTuple):
    """Each head's model of all rows, and how its folds went."""

    models: list[Any]
    scores: np.ndarray  # Out of fold [head, n], with NaN for a row that has none.
    statuses: np.ndarray  # [head, fit], of which the last is the fit on all rows.
    width: int  # The models' columns, with padding.
    notices: list[Notice]
    member_scores: np.ndarray | None = None  # A blend's, like `scores` [head, n, member].
    gave_up: bool = False  # Whether the later folds were left out.
    known_scores: np.ndarray | None = None  # Like `scores`, had each row's entity been known.


class Learner(ModelKind, Protocol):
    """What an estimator fits: one `Record`, or the `Blend` of several families."""

    @property
    def encoding(self) -> Encoding:
        """How it wants its columns."""

    @property
    def holds_rows(self) -> bool:
        """Whether training rows can be read back from its models."""

    def fit(self, problem: Problem) -> Fits:
        """Fits each head on every fold and on all rows."""


def check_limit(size: int, limit: int, what: str, remedy: str) -> None:
    """Refuses a fit that is too large."""
    if size > limit:
        raise InputError(f"There are {size:,} {what}, and the limit is {limit:,}. {remedy}.")


def _smaller_side(y: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Of equal sides it is the first row's, so that the labels' names never matter."""
    surplus = 2 * y[used].sum() - used.sum()
    return y if surplus < 0 or (surplus == 0 and y[used][0]) else ~y
