"""What a family of AutoClassifier's members must provide."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ucml_jax.estimators._families.problem import Fits, Problem
from ucml_jax.estimators._model.scoring import Inputs, Score

GivesUp: TypeAlias = Callable[[np.ndarray], bool]


class Settings(NamedTuple):
    """AutoClassifier's parameters."""

    effort: str
    n_landmarks: int


class Member(NamedTuple):
    """A member's name, the heading that it is listed under, and what it is in words."""

    name: str
    heading: str
    words: str


class Entries(NamedTuple):
    """How a family enters the stack: as columns that mix its members [member, column].

    Attributes:
        weights: The factor of each member's scores in each column.
        shares: Each member's share of each column.
        prior: Each column's weight before any evidence [column].
    """

    weights: np.ndarray
    shares: np.ndarray
    prior: np.ndarray


def _separately(scores: np.ndarray, y: np.ndarray) -> Entries:
    members = scores.shape[1]
    return Entries(np.eye(members), np.eye(members), np.ones(members))


class Family(NamedTuple):
    """Members that are fitted together. A new family is one module, and one entry of `FAMILIES`.

    Attributes:
        title: What notices call it.
        fit: Gives scores [head, n, member]. It may skip its later folds once `GivesUp` is true.
        scorer: `(model, inputs, weights)` gives the function from encoded rows to the members'
            weighted sum [n], or without weights to their scores [n, member].
        structure: A model's entries in a file's `structure`. The first is always there.
        layout: A model's axes, from that `structure`; or `None` if it lacks this family.
        check: Raises for arrays from a file that could not be scored safely.
        describe: A model's members, in the order of their scores.
        entries: From out-of-fold scores [n, member] and labels.
        reads_codes: Whether it needs the level codes of text columns.
        holds_rows: Whether training rows can be read back from its models.
        obstacle: Why it cannot be fitted on this machine, with the remedy; or `None`.
    """

    title: str
    fit: Callable[[Problem, Settings, GivesUp], Fits]
    scorer: Callable[[Any, Inputs, np.ndarray | None], Score]
    structure: Callable[[Any], dict[str, list[str]]]
    layout: Callable[[dict[str, Any]], Any]
    check: Callable[[Any, Inputs], None]
    describe: Callable[[Any], list[Member]]
    entries: Callable[[np.ndarray, np.ndarray], Entries] = _separately
    reads_codes: bool = False
    holds_rows: Callable[[Settings], bool] = lambda settings: False
    obstacle: Callable[[], str | None] = lambda: None
