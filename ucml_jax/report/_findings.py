"""What a reader should know first, in plain sentences."""

from collections.abc import Iterator

from ucml_jax._base.notices import Notice, of_kind, percent
from ucml_jax._base.text import count, listing, quote
from ucml_jax.estimators._model.rules import parse_rule
from ucml_jax.report._outcome import Outcome

# A budget is left unused below this share of it, and probabilities are off beyond this ratio.
_UNUSED = 0.8
_MISCALIBRATED = 1.25
_LEAST_POSITIVES = 30


def findings(evaluation: Outcome) -> Iterator[str]:
    """The outcome, and then whatever speaks against using the model. Misses are beyond chance."""
    yield _outcome(evaluation)
    yield from _against_chance(evaluation)
    yield from _aim(evaluation)
    yield from of_kind("leak", evaluation.model.fitted_.notices)
    yield from evaluation.drift
    yield from _comparison(evaluation)
    yield from _weak_segments(evaluation)
    if 0 < (positives := int(evaluation.y.sum())) < _LEAST_POSITIVES:
        yield f"With only {count(positives, 'positive row')}, every figure is rough."


def _outcome(evaluation: Outcome) -> str:
    (caught, missed, alarms, _), metrics = evaluation.counts, evaluation.metrics
    text = f"The model flags {count(caught + alarms, 'row')} ({percent(metrics['flagged'].value)})"
    if not caught + missed:
        return f"{text}, and none of the rows is {quote(evaluation.positive)}."
    text += (
        f" and catches {caught:,} of the {caught + missed:,} that are {quote(evaluation.positive)}"
    )
    if "amount_recall" in metrics:
        text += f", with {percent(metrics['amount_recall'].value)} of their amount"
    right = f" Of its alerts, {percent(metrics['precision'].value)} are right."
    return f"{text}.{right if caught + alarms else ''}"


def _against_chance(evaluation: Outcome) -> Iterator[str]:
    metrics, share = evaluation.metrics, evaluation.y.mean()
    if not 0 < share < 1:
        return
    if metrics["roc_auc"].low <= 0.5:
        area = metrics["roc_auc"].value
        yield f"It ranks these rows no better than chance: ROC AUC is {area:.3f}."
    if (brier := metrics["brier"].value) > share * (1 - share):
        yield (
            f"Its probabilities are worse than a constant's: the Brier score is {brier:#.3g}, "
            f"against {share * (1 - share):#.3g}."
        )
    mean = evaluation.probability.mean()
    error = (mean * (1 - mean) / len(evaluation.y)) ** 0.5
    if max(mean, share) > _MISCALIBRATED * min(mean, share) and abs(mean - share) > 3 * error:
        yield (
            f"Its probabilities are too {'high' if mean > share else 'low'}: they average "
            f"{percent(mean)}, but {percent(share)} of the rows are positive."
        )


def _aim(evaluation: Outcome) -> Iterator[str]:
    (name, aim), metrics = parse_rule(evaluation.model.fitted_.threshold), evaluation.metrics
    if name in ("recall", "precision"):
        by_amount = name == "recall" and evaluation.model.fitted_.amount
        value, _, high = metrics["amount_recall" if by_amount else name]
        if high < aim:
            text = f"It misses its aim: {name} is {percent(value)}, and should be {percent(aim)}."
            yield Notice("missed_target", text)
    elif name == "budget" or (name == "alerts_per_day" and evaluation.days):
        scale = 1 if name == "budget" else len(evaluation.y) / (evaluation.days or 1)
        value, low, high = (scale * each for each in metrics["flagged"])
        used, allowed = (
            f"{percent(each)} of the rows" if name == "budget" else f"{each:,.3g} rows a day"
            for each in (value, aim)
        )
        if low > aim or high < _UNUSED * aim:
            verb = "overshoots" if low > aim else "falls well short of"
            text = f"It {verb} its alert budget: it flags {used}, and the budget is {allowed}."
            yield Notice("missed_target" if low > aim else "threshold", text)


def _comparison(evaluation: Outcome) -> Iterator[str]:
    if evaluation.differences is not None and 0 < evaluation.y.mean() < 1:
        value, low, high = evaluation.differences["average_precision"]
        verdict = "better than" if low > 0 else "worse than" if high < 0 else "about as well as"
        yield (
            f"It ranks these rows {verdict} the other model: average precision differs by "
            f"{value:+.3f} (95% interval {low:+.3f} to {high:+.3f})."
        )


def _weak_segments(evaluation: Outcome) -> Iterator[str]:
    if (table := evaluation.segments) is not None:
        overall = evaluation.metrics["recall"]
        if weak := [name for name, own in table["recall"].items() if own.high < overall.low]:
            where = f"{quote(table.index.name)} is {listing(weak)}"
            yield f"Recall is clearly below its overall {percent(overall.value)} where {where}."
