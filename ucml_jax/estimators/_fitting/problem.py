"""What a fit is given, and what fitting on every fold gives back."""

from typing import Any, NamedTuple

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import quote
from ucml_jax.data._read.frames import Frame
from ucml_jax.estimators._fitting.folds import Folds

MAX_WIDTH = 5_000
MAX_CELLS = 100_000_000
MAX_ROWS_TIMES_MODELS = 20_000_000


class Problem(NamedTuple):
    """Checked training data. `wanted` holds the index of each class that gets a head."""

    table: Frame
    pattern_shape: tuple[int, ...] | None
    classes: np.ndarray
    codes: np.ndarray
    weight: np.ndarray
    wanted: list[int]
    folds: Folds
    groups: np.ndarray | None
    time: np.ndarray | None
    seed: int
    verbose: bool
    days: np.ndarray | None  # Since 1970, if the times are dates.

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
    notices: list[str]
    member_scores: np.ndarray | None = None  # A blend's, like `scores` [head, n, member].
    gave_up: bool = False  # Whether the later folds were left out.


def check_limit(size: int, limit: int, what: str, remedy: str) -> None:
    """Refuses a fit that is too large."""
    if size > limit:
        raise InputError(f"There are {size:,} {what}, and the limit is {limit:,}. {remedy}.")


def _smaller_side(y: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Of equal sides it is the first row's, so that the labels' names never matter."""
    surplus = 2 * y[used].sum() - used.sum()
    return y if surplus < 0 or (surplus == 0 and y[used][0]) else ~y
