"""A fitted model's cross-validated results, as text."""

from collections.abc import Sequence

import numpy as np

from ucml_jax._base.notices import notes, of_kind, percent
from ucml_jax._base.text import aligned, listing, printable, quote
from ucml_jax._core.curve import Curve
from ucml_jax.estimators._model.fitted import FittedModel
from ucml_jax.estimators._model.rules import describe_threshold, parse_rule

_LABEL_TYPES = dict.fromkeys("iuf", "numbers") | {"b": "booleans", "M": "dates"}


def describe(fitted: FittedModel, details: str = "") -> str:
    """The text of `MethodClassifier.summary`."""
    rule, validation = parse_rule(fitted.threshold), fitted.validation
    index, total = fitted.positive_index, int(fitted.class_sizes.sum())
    labels = ", ".join(quote(c) if type(c) is str else str(c) for c in fitted.classes[:8].tolist())
    labels += ", ..." * (len(fitted.classes) > 8)
    facts = [("Model", fitted.title)]
    facts.append(("Trained on", f"{total:,} rows, {len(fitted.encoder.kinds):,} columns"))
    if index is None:
        facts.append(("Classes", f"{len(fitted.classes)}, each against the rest"))
        facts.append(("Threshold", f"one per class ({rule})"))
    else:
        label, size = quote(fitted.classes[index]), fitted.class_sizes[index]
        facts.append(("Positive", f"{label}: {size:,} rows ({percent(size / total)})"))
        level = fitted.threshold_levels[0]
        facts.append(("Threshold", describe_threshold(fitted.threshold, level, fitted.amount)))
    facts.insert(3, ("Labels", f"{_LABEL_TYPES.get(fitted.classes.dtype.kind, 'text')}: {labels}"))
    if fitted.prevalence is not None:
        facts.append(("Prevalence", f"shifted to {percent(fitted.prevalence)}"))
    if dropped := (fitted.recipe or {}).get("drop"):
        facts.append(("Dropped", listing(dropped)))
    has_leak = bool(of_kind("leak", fitted.notices))
    warning = ", but a column may give the label away: see the notes" * has_leak
    facts.append(("Status", fitted.status.label + warning))

    heading = f"Cross-validated on {len(validation.codes):,} rows, in {validation.description}"
    if np.ptp(validation.weight):
        heading += ". Counts and rates are weighted, with a mean weight of 1 for the rarest class"
    sections = [
        aligned(facts, left=(0, 1)),
        f"{heading}:\n{aligned(_results(fitted), indent='  ')}",
    ]
    if rule.is_target and fitted.confidence is not None:
        sections.append(
            f"The threshold leaves a margin, so that the {rule.name} holds on new rows with "
            f"{100 * fitted.confidence:g}% confidence."
        )
    elif rule.is_tuned or rule.name == "alerts_per_day":
        sections.append(
            "The threshold was chosen on these same scores, so the counts and rates are a little\n"
            "optimistic. Evaluate on rows that were set aside for an unbiased figure."
        )
    sections += [details, notes(fitted.notices)]
    return "\n\n".join(filter(None, sections))


def _results(fitted: FittedModel) -> Sequence[Sequence[str]]:
    """A column of counts and rates per head, or a row per head if there are several."""
    validation, prevalence = fitted.validation, fitted.prevalence
    log_odds = fitted.held_out_log_odds()
    codes, records = fitted.codes(fitted.held_out_margins()), []
    for head, scores in zip(fitted.heads, log_odds.T, strict=True):
        y, flagged = validation.codes == head.code, codes == head.code
        curve = Curve.of(y, scores, validation.weight)
        record = {
            "Class": printable(str(fitted.classes[head.code])),
            "Caught": f"{validation.weight[y & flagged].sum():,.0f}",
            "Missed": f"{validation.weight[y & ~flagged].sum():,.0f}",
            "False alarms": f"{validation.weight[~y & flagged].sum():,.0f}",
            "Rightly passed": f"{validation.weight[~y & ~flagged].sum():,.0f}",
            "Recall": _share(flagged, y, validation.weight),
            "Precision": _share(y, flagged, validation.weight),
            "Rows flagged": _share(flagged, True, validation.weight),
            "ROC AUC": f"{curve.roc_auc():.3f}",
            "Average precision": f"{curve.average_precision():.3f}",
        }
        if head.known_scores is not None:
            known = Curve.of(y, head.log_odds(head.known_scores), validation.weight)
            record["Average precision, known entities"] = f"{known.average_precision():.3f}"
        if validation.amounts is not None:
            record["Amount caught"] = _share(flagged, y, validation.weight * validation.amounts)
        if validation.rows_per_day is not None and prevalence is None:
            alerts = flagged.mean() * validation.rows_per_day
            record["Alerts a day, unweighted" if np.ptp(validation.weight) else "Alerts a day"] = (
                f"{alerts:,.1f}"
            )
        if prevalence is not None:
            weight, at = validation.weight_at(head.code, prevalence), percent(prevalence)
            record[f"Precision at {at} prevalence"] = _share(y, flagged, weight)
            record[f"Rows flagged at {at} prevalence"] = _share(flagged, True, weight)
        records.append(record)
    if len(records) == 1:
        return list(records[0].items())[1:]
    return [list(records[0]), *(list(record.values()) for record in records)]


def _share(hit: np.ndarray, among: np.ndarray | bool, weight: np.ndarray) -> str:
    total = (weight * among).sum()
    return percent((weight * (hit & among)).sum() / total if total else np.nan)
