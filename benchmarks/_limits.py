"""What the estimators' limits on large data cost in accuracy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from ucml_jax import data, estimators
from ucml_jax.study.output import TextTable

from . import _numpy
from ._generated import FRAUD, Size, best_scores, generate
from ._measure import Plan

# A minority past the limit on the size of a set, in a table that the exact forms can manage.
_LARGE_MINORITY = Size(33_000, 30, 3_000)
_TEST = Size(12_288, 30, 2_048)
_HELD_OUT = 100
_SIZES = (FRAUD, _LARGE_MINORITY)


def limits_against_exact(plan: Plan) -> TextTable:
    """Scores the same new rows with each limit on, and with all of them off."""
    new, truth = generate(_TEST.scaled(plan.share), plan.seed, 1)

    def quality(scores: np.ndarray) -> list[str]:
        recall = np.mean(scores[truth] > np.quantile(scores[~truth], 0.99))
        return [f"{roc_auc_score(truth, scores):.4f}", f"{recall:.3f}"]

    rows = []
    for size in (each.scaled(plan.share) for each in _SIZES):
        x, y = generate(size, plan.seed, 0)
        # Only the final model is scored, and it does not depend on the folds, so one will do.
        held = np.r_[np.flatnonzero(y)[:10], np.flatnonzero(~y)[:_HELD_OUT]]
        fold = np.setdiff1d(np.arange(len(y)), held, assume_unique=True), held
        for name, model, options in _forms(x, y):
            model.set_params(cv=[fold], random_state=plan.seed).fit(x, y, **options)
            rows.append([str(size), name, *quality(model.decision_function(new))])
    rows.append(["", "The best score", *quality(best_scores(new))])
    header = ["Table", "Model", "AUC", "Recall at 1% false alarms"]
    return TextTable("limits", f"Accuracy on new rows: {_TEST.scaled(plan.share)}", header, rows)


def _forms(x: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, Any, dict[str, np.ndarray]]]:
    ucml, ematmhks = estimators.UCMLClassifier, estimators.EMatMHKSClassifier
    yield "ucml", ucml(), {}
    yield "ucml, exact", ucml(max_sets=None, max_set_size=None), {}
    yield "ematmhks", ematmhks(), {}
    if len(y) <= _LARGE_MINORITY.rows:
        yield "ematmhks, bounded search alone", ematmhks(max_class_rows=None), {}
    # The same memberships as with max_candidates=None, in a fraction of the time.
    exact = _numpy.pruned_entropy_membership(data.Encoder.fit(x).transform(x), y)
    c = ematmhks().c / exact.mean()  # Sample weights are scaled to a mean of 1.
    unweighted = ematmhks(c=c, max_class_rows=None, membership="uniform")
    yield "ematmhks, exact", unweighted, {"sample_weight": exact}
