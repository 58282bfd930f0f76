"""A job, which is the unit of work, and the cells that it gives."""

import dataclasses
import inspect
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from ucml_jax import transforms
from ucml_jax._core.method import Method
from ucml_jax._core.status import Status
from ucml_jax.study.methods import Contender
from ucml_jax.study.protocol import Protocol, Trial

# The most encoded values, or scores, that the splits of one job hold together: 256 MB in float32.
_BATCH_VALUES = 2**26
STAGES = ("tune_seconds", "fit_seconds", "score_seconds")


class Job(NamedTuple):
    """A method on some splits. It carries its own data, so it can run on any machine."""

    contender: Contender
    trial: Trial


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One method's answer on one split.

    Attributes:
        status: A `Status` label, `own_threshold`, `rule_unmet`, `error` or `timeout`.
        scores: The test rows' scores in their order, or `None` if the cell failed. With several
            classes they are [n, classes], which the store flattens.
        predicted: Which of those rows were called positive; or, in the same shape, which class.
        params: The chosen setting, as JSON.
        message: What went wrong, or what the method warned of.
        seconds: The time for tuning, fitting and scoring; a batch's time is shared out evenly.
        compile_seconds: The part of that time which JAX spent tracing and compiling.
        fits: How many times the method was fitted.
        devices: How many devices or cores worked during that time.
        held_out: The training rows' out-of-fold scores, if the protocol keeps them.
        probabilities: The test rows' probabilities, if the method has its own.
        tune_seconds: One core's time for the inner fits, without compiling, if it was measured.
        fit_seconds: The same for the fit on all training rows.
        score_seconds: The same for scoring the test rows.
    """

    status: str
    scores: np.ndarray | None = None
    predicted: np.ndarray | None = None
    params: str = "{}"
    message: str = ""
    seconds: float = 0.0
    compile_seconds: float = 0.0
    fits: int = 0
    devices: int = 1
    held_out: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    tune_seconds: float | None = None
    fit_seconds: float | None = None
    score_seconds: float | None = None


def batches(contender: Contender, trial: Trial) -> list[Trial]:
    """An estimator's splits one by one, and a record's as many at once as bounded memory allows."""
    size = 1
    if contender.is_record:
        # An axis that is a function may raise, which must fail its cells and not the study.
        listed = (list(values) for values in contender.grid.values() if not callable(values))
        settings = trial.protocol.search or math.prod(map(len, listed))
        per_row = max(trial.width, settings * trial.protocol.needs_held_out)
        size = max(1, _BATCH_VALUES // (len(trial.dataset.y) * per_row))
    return [trial.subset(slice(at, at + size)) for at in range(0, len(trial.numbers), size)]


def by_width(method: Method, trial: Trial) -> Iterator[tuple[list[int], np.ndarray]]:
    """The splits that encode to each width, with their rows [split, n, ...] in JAX's floats."""
    dtype = jax.dtypes.canonicalize_dtype(float)
    tables = {at: _rows(method, trial, at).astype(dtype) for at in range(len(trial.numbers))}
    for shape in dict.fromkeys([table.shape for table in tables.values()]):
        positions = [at for at, table in tables.items() if table.shape == shape]
        yield positions, np.stack([tables.pop(at) for at in positions])


def _rows(method: Method, trial: Trial, position: int) -> np.ndarray:
    if method.scalers and trial.dataset.pattern_shape:
        return trial.dataset.patterns
    return trial.rows(position, form_for(method))


def form_for(method: Method) -> str:
    """The form of a record's columns, which are scaled only if it has chosen no other scaler."""
    # Standardising twice changes only rounding. The first time is in float64, which keeps a column
    # with a large offset; the second is the method's own, on each fold's rows.
    is_standard = method.scalers[:1] in ((), (transforms.standardize,))
    return "encoded" if is_standard else "unscaled"


def setting_text(setting: dict[str, Any]) -> str:
    """A setting as it stands in the `params` column."""
    return json.dumps(setting, default=plain_value)


def plain_value(value: Any) -> Any:
    """What JSON cannot hold, as a list, a number or text that is the same in every process."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return value.__name__ if inspect.isroutine(value) else re.sub(r" at 0x\w+", "", str(value))


def flag_text(value: Any) -> str:
    """A parameter's value as `--grid` takes it."""
    if isinstance(value, tuple):
        return json.dumps(value) if np.ndim(value) > 1 else "x".join(map(str, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(plain_value(value))


def one_hot(labels: np.ndarray, trial: Trial) -> np.ndarray:
    """Predicted labels as `Cell.predicted` holds them."""
    classes = np.arange(len(trial.dataset.classes))
    return labels[:, None] == classes if len(classes) else labels == 1


def with_caveat(cell: Cell, status: str, message: str) -> Cell:
    """Gives a cell that has an answer another status, and keeps what it had to say."""
    return dataclasses.replace(cell, status=status, message=f"{message} {cell.message}".strip())


def with_held_out(cell: Cell, protocol: Protocol, y: np.ndarray, held_out: Any) -> Cell:
    """Does what the protocol asks with the training rows' out-of-fold scores, which may be NaN."""
    if cell.scores is None:
        return cell
    if protocol.calibrate:
        cell = dataclasses.replace(cell, held_out=held_out)
    if protocol.tune_threshold is None:
        return cell
    from ucml_jax.estimators import choose_threshold  # It loads SciPy.

    if len(np.unique(y[np.isfinite(held_out)])) < 2:
        message = "The inner folds hold out only one class, so the threshold was not tuned."
        return with_caveat(cell, "own_threshold", message)
    threshold, shortfall = choose_threshold(y, held_out, protocol.tune_threshold, confidence=None)
    params = setting_text(json.loads(cell.params) | {"threshold": threshold})
    cell = dataclasses.replace(cell, predicted=np.asarray(cell.scores) >= threshold, params=params)
    if cell.status == Status.ALL_POSITIVE.label:  # That was at the method's own threshold.
        cell = dataclasses.replace(cell, status=Status.OK.label, message="")
    return with_caveat(cell, "rule_unmet", shortfall) if shortfall else cell
