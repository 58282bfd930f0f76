"""The two arguments of a fit: checked rows, and what to fit on them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ucml_jax._base.errors import InputError
from ucml_jax._core.training_set import sample_weights
from ucml_jax.data._read.frames import Frame, check_aligned
from ucml_jax.estimators._families.problem import Learner
from ucml_jax.estimators._fitting.operating_point import OperatingPoint
from ucml_jax.estimators._model import inputs


class Shape(NamedTuple):
    """What a learner's settings may depend on: each class's rows, and (p, q) for patterns."""

    class_sizes: np.ndarray
    pattern_shape: tuple[int, ...] | None = None


class Rows(NamedTuple):
    """Labelled rows. `codes` are places in `classes`, and `days` count from 1970."""

    table: Frame
    shape: Shape
    classes: np.ndarray
    codes: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None
    time: np.ndarray | None
    days: np.ndarray | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitSpec:
    """All that an estimator's parameters mean. Most fields are the parameters of their names.

    Attributes:
        title: The estimator and its settings, in a line.
        params: The parameters as they were given, for the model file.
    """

    learner: Learner
    title: str
    params: dict[str, Any]
    point: OperatingPoint
    pos_label: Any
    cv: Any
    random_state: Any
    verbose: bool
    read_options: dict[str, Any] | None
    amount: str | None


def checked_rows(X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> Rows:
    """Checks the arguments of an estimator's `fit`."""
    table, pattern_shape = inputs.as_table(X)
    classes, codes = inputs.as_classes(y, len(table))
    check_aligned(X, y=y, sample_weight=sample_weight, groups=groups, time=time)
    weight = sample_weights(sample_weight, len(table))
    if not weight.any():
        raise InputError("Sample weights are all zero. Give each class some weight.")
    if weight[weight > 0].min() < weight.max() / 1e30:
        raise InputError("Some sample weights are over 1e30 times others. Make the small ones 0.")
    sizes = inputs.class_sizes(classes, codes[weight > 0])
    weight = weight / weight.max()
    weight = weight / weight[(weight > 0) & (codes == sizes.argmin())].mean()
    time, days = (None, None) if time is None else inputs.as_times(time, len(table))
    groups = None if groups is None else inputs.as_groups(groups, len(table))
    return Rows(table, Shape(sizes, pattern_shape), classes, codes, weight, groups, time, days)
