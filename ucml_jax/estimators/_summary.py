"""A fitted model's cross-validated results, as text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from ucml_jax._text import aligned, printable, quote
from ucml_jax.estimators._heads import OWN_THRESHOLD
from ucml_jax.estimators._registry import SHARED_PARAMS
from ucml_jax.estimators._thresholds import parse_rule

if TYPE_CHECKING:
    from ucml_jax.estimators._base import MethodClassifier


def describe(model: "MethodClassifier") -> str:
    """The text of `MethodClassifier.summary`."""
    rule, prevalence = model._settings
    validation, total = model._trained.validation, int(model._sizes.sum())
    facts = [("Model", title(model))]
    facts.append(("Trained on", f"{total:,} rows, {len(model.encoder_.kinds):,} columns"))
    if model.pos_label_ is None:
        facts.append(("Classes", f"{len(model.classes_)}, each against the rest"))
        facts.append(("Threshold", f"one per class ({rule_text(rule)})"))
    else:
        size = model._sizes[model._trained.heads[0].index]
        facts.append(
            ("Positive", f"{quote(model.pos_label_)}: {size:,} rows ({percent(size / total)})")
        )
        facts.append(("Threshold", f"probability {model.threshold_:.4g} ({rule_text(rule)})"))
    if prevalence is not None:
        facts.append(("Prevalence", f"shifted to {percent(prevalence)}"))
    facts.append(("Status", model.status_.label))

    heading = f"Cross-validated on {len(validation.codes):,} rows, in {validation.description}:"
    sections = [aligned(facts, left=(0, 1)), f"{heading}\n{aligned(_results(model), indent='  ')}"]
    if is_tuned(rule):
        sections.append(
            "The threshold was chosen on these same scores, so the counts and rates are a little\n"
            "optimistic. Evaluate on rows that were set aside for an unbiased figure."
        )
    sections += [model._details(), notes(model.notices_)]
    return "\n\n".join(filter(None, sections))


def is_tuned(rule: Any) -> bool:
    """Whether a threshold setting is chosen on the validation scores."""
    return rule != OWN_THRESHOLD and parse_rule(rule).name != "probability"


def rule_text(rule: Any) -> str:
    """A threshold setting in words."""
    if rule == OWN_THRESHOLD:
        return "the method's own decision"
    name, number = parse_rule(rule)
    return {
        "probability": "as given",
        "balanced_accuracy": "best balanced accuracy",
        "gmean": "best G-mean",
        "fbeta": f"best F{number:g}",
        "cost": f"least cost, with a miss worth {number:g} false alarms",
        "recall": f"aiming at a recall of {100 * number:g}%",
        "precision": f"aiming at a precision of {100 * number:g}%",
        "budget": f"aiming to flag {100 * number:g}% of rows",
    }[name]


def percent(share: float) -> str:
    """A share, with enough digits to tell a small one from 0 and a large one from 1."""
    if np.isnan(share):
        return "undefined"
    nearest = min(share, 1 - share)
    digits = 1 if nearest <= 0 else int(np.clip(np.ceil(1 - np.log10(100 * nearest)), 1, 6))
    return f"{share:.{digits}%}"


def notes(notices: Iterable[str]) -> str:
    """Notices, one to a line."""
    return "\n".join(f"Note: {printable(notice)}" for notice in notices)


def title(model: "MethodClassifier") -> str:
    """The class, with those of its method's settings that differ from the defaults."""
    own = {name: value for name, value in model._fitted_params.items() if name not in SHARED_PARAMS}
    unfitted = type(model)(**own)
    return f"{' '.join(repr(unfitted).split())}: {unfitted._title()}"


def _results(model: "MethodClassifier") -> Sequence[Sequence[str]]:
    """A column of counts and rates per head, or a row per head if there are several."""
    validation, prevalence = model._trained.validation, model._settings[1]
    log_odds = model._log_odds(None)
    codes, records = model._codes(log_odds), []
    for head, scores in zip(model._trained.heads, log_odds.T, strict=True):
        y, flagged = validation.codes == head.index, codes == head.index
        precision = average_precision_score(y, scores, sample_weight=validation.weight)
        record = {
            "Class": printable(str(model.classes_[head.index])),
            "Caught": f"{(y & flagged).sum():,}",
            "Missed": f"{(y & ~flagged).sum():,}",
            "False alarms": f"{(~y & flagged).sum():,}",
            "Rightly passed": f"{(~y & ~flagged).sum():,}",
            "Recall": _share(flagged, y, validation.weight),
            "Precision": _share(y, flagged, validation.weight),
            "Rows flagged": _share(flagged, True, validation.weight),
            "ROC AUC": f"{roc_auc_score(y, scores, sample_weight=validation.weight):.3f}",
            "Average precision": f"{precision:.3f}",
        }
        if prevalence is not None:
            weight, at = validation.weight_at(head.index, prevalence), percent(prevalence)
            record[f"Precision at {at} prevalence"] = _share(y, flagged, weight)
            record[f"Rows flagged at {at} prevalence"] = _share(flagged, True, weight)
        records.append(record)
    if len(records) == 1:
        return list(records[0].items())[1:]
    return [list(records[0]), *(list(record.values()) for record in records)]


def _share(hit: np.ndarray, among: np.ndarray | bool, weight: np.ndarray) -> str:
    total = (weight * among).sum()
    return percent((weight * (hit & among)).sum() / total if total else np.nan)
