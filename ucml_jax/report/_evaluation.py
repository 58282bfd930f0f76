"""Scoring a fitted estimator on labelled rows."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ucml_jax import estimators
from ucml_jax._base.errors import InputError
from ucml_jax._base.files import sha256_of
from ucml_jax._base.notices import notes
from ucml_jax._base.progress import waiting
from ucml_jax._base.text import aligned, count, listing, locate, locate_labels, printable, quote
from ucml_jax.data._read.frames import as_array, check_aligned
from ucml_jax.data._types.times import days_spanned
from ucml_jax.estimators import FittedModel, MethodClassifier
from ucml_jax.estimators._model.amounts import amounts_of
from ucml_jax.estimators._model.drift import Monitor, drift_notices
from ucml_jax.estimators._model.rules import parse_rule
from ucml_jax.report import _findings, _rows, _statistics
from ucml_jax.report._columns import entity_effect, typed_column
from ucml_jax.report._importances import permutation_importances
from ucml_jax.report._outcome import Outcome
from ucml_jax.report._segments import segment_table
from ucml_jax.report._statistics import Confusion


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation(Outcome):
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
            and `brier`; with amounts, `amount_recall` too. One that needs an absent class is NaN.
        cost: How many false alarms a miss is worth.
        seed: Seeds the bootstrap and the shuffles.
        notices: What the reader should know, as sentences.
        drift: The sentences of `estimators.check_drift`.
        amounts: What a miss of each row costs, if that is known.
        days: The days that the rows span, if a file has the dates of training's `time`.
        segments: With `by`, a row per segment: its `rows`, its `positives`, and an `Estimate` of
            each metric but the Brier score.
        other: With `against`, that model's evaluation on the same rows.
        differences: With `against`, this model's metrics less the other's, with paired intervals.
        sha256: The hash of the rows' file, if they came from one.
    """

    @property
    def findings(self) -> list[str]:
        """The outcome, and whatever speaks against using the model, in plain sentences."""
        return list(_findings.findings(self))

    def importances(self) -> pd.DataFrame:
        """The fall in average precision when each input column is shuffled: `mean` and `std`.

        The largest comes first. Many rows are sampled, and weighted back to their prevalence.
        """
        if self.y.all() or not self.y.any():
            raise InputError("Importances need rows of both classes. Evaluate on more rows.")
        rows = self.x, self.y, self.probability
        index = self.model.classes_.tolist().index(self.positive)
        return permutation_importances(self.model, index, *rows, self.seed)

    def summary(self) -> str:
        """The counts, the metrics, the findings and the notices, as text."""
        counts = [(name, f"{value:,}", "") for name, value in _rows.count_rows(self)]
        tables = {
            _rows.headline(self): [*counts, ("", "", "95% interval"), *_rows.metric_rows(self)]
        }
        if self.segments is not None:
            tables["By segment, with 95% intervals:"] = _rows.segment_rows(self.segments)
        if self.other is not None:
            tables[f"Against {self.other.model.fitted_.title}:"] = _rows.comparison_rows(self)
        sections = [
            f"{title}\n{aligned([list(map(printable, row)) for row in rows], indent='  ')}"
            for title, rows in tables.items()
        ]
        sections.append("\n  - ".join(["Findings:", *map(printable, self.findings)]))
        return "\n\n".join(filter(None, [*sections, notes(self.notices)]))


def evaluate(
    model: MethodClassifier,
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    cost: float | None = None,
    seed: int = 0,
    by: Any = None,
    amount: Any = None,
    against: MethodClassifier | None = None,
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
        by: The name of a column of X, or a value for each row. The results are also given for its
            20 commonest levels, for five ranges of numbers, or for up to 16 periods of dates.
        amount: A name or values likewise, which say what a miss of each row costs. By default they
            are those of the model's `amount`, if it has one.
        against: Another fitted estimator, to compare with on the same rows.

    Returns:
        The counts, the metrics with their 95% intervals, and each row's probability.
    """
    check_is_fitted(model)
    fitted, notices = model.fitted_, list[str]()
    typed = fitted.encoder.typed(fitted.as_table(X), notices=notices, entity=fitted.entity)
    x = fitted.encode_table(typed, notices)
    check_aligned(X, y=y, by=by, amount=amount)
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

    with waiting("Scoring the rows", model.verbose):
        truth, (codes, probabilities) = labels == index, fitted.classify(x)
    probability, flagged = probabilities[:, index], codes == index
    counts = Confusion.of(truth, flagged)
    metrics = counts.rates() | _statistics.ranking(truth, probability, seed)
    metrics["brier"] = _statistics.brier(truth, probability)
    amounts, segments = None if fitted.amount is None else x[:, -1], None
    if amount is not None and not (isinstance(amount, str) and amount == fitted.amount):
        column = typed_column(fitted, X, amount, len(x), "--amount")
        amounts = amounts_of([column], column.name, None, notices)
    if amounts is not None:
        metrics["amount_recall"] = _statistics.weighted_share(flagged[truth], amounts[truth], seed)
    effect = entity_effect(fitted, X, truth)
    metrics = _statistics.widened(metrics, effect)
    if by is not None:
        column = typed_column(fitted, X, by, len(x), "--by")
        segments = segment_table(column, truth, probability, flagged, seed, effect)
    monitor = Monitor(fitted)
    monitor.add(typed, codes)
    changes = monitor.changes()
    has_drifted = changes["change"] != "no profile"
    notices += changes["notice"][~has_drifted].tolist()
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
    result = Evaluation(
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
        drift=tuple(drift_notices(changes[has_drifted])),
        amounts=amounts,
        segments=segments,
    )
    return result if against is None else _compared(result, against, X, y)


def evaluate_file(
    model: MethodClassifier,
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    positive: Any = None,
    cost: float | None = None,
    seed: int = 0,
    by: str | None = None,
    amount: str | None = None,
    against: MethodClassifier | None = None,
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
        by: A column's name, as for `evaluate`.
        amount: Likewise.
        against: As for `evaluate`. It reads the table as its own training table was read.
        **options: Those of `data.read_table`.

    Returns:
        The evaluation, with the reader's notices.
    """
    X, y, notices = estimators.read_test_file(model, path, target=target, **options)
    recipe = model.fitted_.recipe or {}
    result = evaluate(model, X, y, positive=positive, cost=cost, seed=seed, by=by, amount=amount)
    if against is not None:
        target = target or recipe.get("target")
        theirs = estimators.read_test_file(against, path, target=target, **options)[:2]
        result = _compared(result, against, *theirs)
    return dataclasses.replace(
        result,
        name=Path(path).name,
        notices=(*notices, *result.notices),
        days=_days(model.fitted_, X, recipe.get("time")),
        sha256=sha256_of(Path(path)),
    )


def _compared(result: Evaluation, against: MethodClassifier, X: Any, y: Any) -> Evaluation:
    try:
        other = evaluate(against, X, y, positive=result.positive, seed=result.seed)
    except InputError as error:
        raise InputError(f"For the model of --against: {error}") from None
    if not np.array_equal(other.y, result.y):
        raise InputError("The two models read different labels from these rows. Name --target.")
    models = ((each.probability, each.flagged) for each in (result, other))
    differences = _statistics.differences(result.y, *models, seed=result.seed)
    effect = entity_effect(against.fitted_, X, result.y)
    effect = max(effect, entity_effect(result.model.fitted_, X, result.y))
    differences = _statistics.widened(differences, effect, least=-1)
    others = [
        f"The other model: {notice}" for notice in other.notices if notice not in result.notices
    ]
    notices = *result.notices, *others
    return dataclasses.replace(result, other=other, differences=differences, notices=notices)


def _days(fitted: FittedModel, X: pd.DataFrame, time: str | None) -> float | None:
    """The days that the rows span. Scores need no time, so one that cannot be read is no fault."""
    if time is None or locate([time], list(X.columns))[0] < 0:
        return None
    try:
        column = typed_column(fitted, X, time, len(X), "--time")
    except InputError:
        return None
    is_dated = column.kind == "date" and not np.isnan(column.values).any()
    return days_spanned(column.values) if is_dated else None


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
