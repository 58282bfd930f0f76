"""Scoring a fitted estimator on labelled rows."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ucml_jax import estimators
from ucml_jax._curve import Curve
from ucml_jax._errors import InputError
from ucml_jax._frames import as_array, warn_if_misaligned
from ucml_jax._messages import notes, percent
from ucml_jax._progress import progress
from ucml_jax._rules import parse_rule
from ucml_jax._text import aligned, count, listing, locate_labels, quote
from ucml_jax.estimators import FittedModel, MethodClassifier
from ucml_jax.report import _statistics
from ucml_jax.report._statistics import Confusion, Estimate

_SHUFFLES = 5
_MOST_ROWS_PER_CLASS = 2_500
_RATES = {
    "recall": "Recall",
    "precision": "Precision",
    "specificity": "Specificity",
    "flagged": "Rows flagged",
}
_SCORES = {"average_precision": "Average precision", "roc_auc": "ROC AUC", "brier": "Brier score"}


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """How a model did on one class against the rest.

    Attributes:
        model: The estimator.
        name: What the rows are called.
        positive: The class.
        x: The encoded rows.
        y: Whether each row is of that class.
        probability: The model's probability that it is.
        flagged: Whether the model says so.
        counts: How many rows were `caught`, `missed`, `false_alarms` and rightly `passed`.
        metrics: `recall`, `precision`, `specificity`, `flagged`, `average_precision`, `roc_auc`
            and `brier`. One that needs an absent class is NaN.
        cost: How many false alarms a miss is worth.
        seed: Seeds the bootstrap and the shuffles.
        notices: What the reader should know, as sentences.
    """

    model: MethodClassifier
    name: str
    positive: Any
    x: np.ndarray = dataclasses.field(repr=False)
    y: np.ndarray = dataclasses.field(repr=False)
    probability: np.ndarray = dataclasses.field(repr=False)
    flagged: np.ndarray = dataclasses.field(repr=False)
    counts: Confusion
    metrics: dict[str, Estimate]
    cost: float
    seed: int
    notices: tuple[str, ...]

    def importances(self) -> pd.DataFrame:
        """The fall in average precision when each input column is shuffled: `mean` and `std`.

        The largest comes first. Many rows are sampled, and weighted back to their prevalence.
        """
        fitted, x, y = self.model.fitted_, self.x, self.y
        if y.all() or not y.any():
            raise InputError("Importances need rows of both classes. Evaluate on more rows.")
        random = np.random.default_rng(self.seed)
        sides = [np.flatnonzero(side) for side in (y, ~y)]
        samples = [random.permutation(side)[:_MOST_ROWS_PER_CLASS] for side in sides]
        rows = np.concatenate(samples)
        weight = np.where(y[rows], *(len(a) / len(b) for a, b in zip(sides, samples, strict=True)))
        index = fitted.classes.tolist().index(self.positive)

        def precision(sample: np.ndarray) -> float:
            probability = fitted.classify(sample)[1][:, index]
            return Curve.of(y[rows], probability, weight).average_precision()

        donors = [x[random.permutation(len(x))[: len(rows)]] for _ in range(_SHUFFLES)]
        sources, intact = np.array(fitted.encoder.sources, object), precision(x[rows])
        falls = {
            name: [intact - precision(np.where(sources == name, each, x[rows])) for each in donors]
            for name in progress("Shuffling", "column", self.model.verbose, pd.unique(sources))
        }
        table = pd.DataFrame(falls).agg(["mean", "std"]).T
        return table.sort_values("mean", ascending=False, kind="stable")

    def summary(self) -> str:
        """The counts, the metrics and the notices, as text."""
        counts = [(name, f"{value:,}", "") for name, value in count_rows(self)]
        table = aligned([*counts, ("", "", "95% interval"), *metric_rows(self)], indent="  ")
        return "\n\n".join(filter(None, [f"{headline(self)}\n{table}", notes(self.notices)]))


def evaluate(
    model: MethodClassifier,
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    cost: float | None = None,
    seed: int = 0,
) -> Evaluation:
    """Scores a fitted estimator on rows that it was not trained on.

    Args:
        model: The estimator.
        X: The rows.
        y: Their labels, which must be among the model's classes.
        positive: With more than two classes, the one to report on; by default the rarest.
        cost: How many false alarms a miss is worth. By default it is that of the model's cost
            rule, or else the training rows' class ratio.
        seed: Seeds the bootstrap and the shuffles.

    Returns:
        The counts, the metrics with their 95% intervals, and each row's probability.
    """
    check_is_fitted(model)
    fitted, notices = model.fitted_, list[str]()
    x = fitted.encode(X, notices=notices)
    warn_if_misaligned(X, y=y)
    index = _class_index(fitted, positive)
    label, labels = model.classes_.tolist()[index], fitted.encode_labels(y)
    if len(labels) != len(x) or not len(x):
        raise InputError(f"There are {count(len(x), 'row')} and {count(len(labels), 'label')}.")
    if len(unknown := pd.unique(as_array(y).ravel()[labels < 0])):
        raise InputError(
            f"The labels {listing(unknown)} are not among the model's, {listing(model.classes_)}. "
            "Correct them, or leave their rows out."
        )
    if cost is not None and not 1e-6 <= cost <= 1e12:
        raise InputError(f"The cost of a miss must be from 1e-6 to 1e12 false alarms, not {cost}.")

    truth, (codes, probabilities) = labels == index, fitted.classify(x)
    probability, flagged = probabilities[:, index], codes == index
    counts = Confusion.of(truth, flagged)
    metrics = counts.rates() | _statistics.ranking(truth, probability, seed)
    metrics["brier"] = _statistics.brier(truth, probability)
    if len(x) == fitted.class_sizes.sum() and abs(x.mean(0)[: fitted.encoder.width]).max() < 1e-9:
        notices.append(
            "These look like the training rows, so the figures are far too good. "
            "Evaluate on rows that were set aside."
        )
    if truth.all() or not truth.any():
        notices.append(
            f"{truth.sum():,} of {count(len(x), 'row')} are {quote(label)}, "
            "so the figures that need both classes are undefined."
        )
    if model.pos_label_ is None:
        notices.append(
            f"This is {quote(label)} against the rest. --positive chooses another class."
        )
    return Evaluation(
        model=model,
        name="The data",
        positive=label,
        x=x,
        y=truth,
        probability=probability,
        flagged=flagged,
        counts=counts,
        metrics=metrics,
        cost=cost or _default_cost(fitted, index),
        seed=seed,
        notices=tuple(notices),
    )


def evaluate_file(
    model: MethodClassifier,
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    positive: Any = None,
    cost: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """Runs `evaluate` on a table, read as the model's training table was.

    Args:
        model: The estimator.
        path: The table.
        target: The column of labels; by default that of training.
        positive: As for `evaluate`.
        cost: As for `evaluate`.
        seed: As for `evaluate`.
        **options: Those of `data.read_table`.

    Returns:
        The evaluation, with the reader's notices.
    """
    X, y, notices = estimators.read_test_file(model, path, target=target, **options)
    result = evaluate(model, X, y, positive=positive, cost=cost, seed=seed)
    return dataclasses.replace(result, name=Path(path).name, notices=(*notices, *result.notices))


def headline(evaluation: Evaluation) -> str:
    """What the rows hold, in a sentence."""
    y = evaluation.y
    return (
        f"{evaluation.name} has {count(len(y), 'row')}, of which {y.sum():,} ({percent(y.mean())}) "
        f"are {quote(evaluation.positive)}. The mean predicted probability is "
        f"{percent(evaluation.probability.mean())}."
    )


def count_rows(evaluation: Evaluation) -> list[tuple[str, int]]:
    """Each count and its name."""
    names = "Caught", "Missed", "False alarms", "Rightly passed"
    return list(zip(names, evaluation.counts, strict=True))


def metric_rows(evaluation: Evaluation) -> list[tuple[str, str, str]]:
    """Each metric's name, value and interval."""
    rows = []
    for key, name in (_RATES | _SCORES).items():
        estimate = evaluation.metrics[key]
        value, low, high = (percent(v) if key in _RATES else f"{v:#.3g}" for v in estimate)
        value = "undefined" if math.isnan(estimate.value) else value
        rows.append((name, value, "" if math.isnan(estimate.low) else f"{low} to {high}"))
    share = evaluation.y.mean()
    return [*rows, ("Brier score of a constant", f"{share * (1 - share):#.3g}", "")]


def _class_index(fitted: FittedModel, positive: Any) -> int:
    classes, own = fitted.classes, fitted.positive_index
    if positive is None:
        return int(fitted.class_sizes.argmin()) if own is None else own
    index = locate_labels([positive], classes.tolist())[0]
    if index < 0 or own not in (None, index):
        allowed = listing(classes if own is None else [classes[own]])
        raise InputError(f"The model does not find {quote(positive)}. It finds {allowed}.")
    return index


def _default_cost(fitted: FittedModel, index: int) -> float:
    rule, sizes = parse_rule(fitted.threshold), fitted.class_sizes
    return rule.number if rule.name == "cost" else float(f"{sizes.sum() / sizes[index] - 1:.2g}")
