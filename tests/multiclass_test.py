"""The wrappers against loops of two-class fits, and the class metrics against scikit-learn."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.multiclass import OneVsOneClassifier

from tests.classes_test import CENTROIDS, KEY, X, Y
from ucml_jax import (
    InputError,
    Method,
    Status,
    hokashyap,
    metrics,
    multiclass,
    splits,
    sweep,
    training_set,
    ucml,
)

pytestmark = pytest.mark.usefixtures("strict")

HALVES = splits.stratified(Y, 2)
RECORDS = [
    pytest.param(ucml.method(soft=True), id="ucml", marks=pytest.mark.slow),
    pytest.param(hokashyap.method().with_params(solver="newton"), id="hk", marks=pytest.mark.slow),
]


def _fit_discriminant(data, params):
    members = data.class_masks().astype(data.x.dtype)
    sizes = members.sum(1)
    means = members @ data.x / sizes[:, None]
    centred = members.sum(0)[:, None] * data.x - members.T @ means
    w = jnp.linalg.solve(centred.T @ centred / sizes.sum(), means[1] - means[0])
    return (w, jnp.log(sizes[1] / sizes[0]) - w @ means.mean(0)), None


DISCRIMINANT = Method(fit=_fit_discriminant, score=lambda model, x: x @ model[0] + model[1])


def margins(method, problem, first, second):
    """A two-class fit on these rows alone: its margins for the second side, and who won."""
    flipped, rows = second.sum() > first.sum(), first | second
    data = training_set(X[rows], (first if flipped else second)[rows], bucket=True)
    model, _ = method.train(jax.random.fold_in(KEY, problem), data)
    margin = np.asarray(method.score(model, X + 0.1)) - method.threshold
    return -margin if flipped else margin, (margin >= 0) != flipped


@pytest.mark.slow
@pytest.mark.parametrize("method", RECORDS)
def test_one_vs_rest_is_a_loop_of_fits_even_where_a_class_outnumbers_the_rest(method):
    wrapped = multiclass.one_vs_rest(method)
    model, info = wrapped.train(KEY, training_set(X, Y, bucket=True))
    expected = np.array([margins(method, k, k != Y, k == Y)[0] for k in range(4)]).T
    np.testing.assert_allclose(wrapped.score(model, X + 0.1), expected, atol=2e-3)
    assert np.diagonal(model.sides).tolist() == [1, -1, 1, 1]
    assert not Status(int(info.status)).failed


@pytest.mark.slow
@pytest.mark.parametrize("method", RECORDS)
def test_one_vs_one_is_a_loop_of_fits(method):
    wins, total = np.zeros((2, 4, len(Y)))
    for problem, (a, b) in enumerate(itertools.combinations(range(4), 2)):
        margin, b_won = margins(method, problem, a == Y, b == Y)
        wins[[a, b]] += [~b_won, b_won]
        total[[a, b]] += [-margin, margin]
    wrapped = multiclass.one_vs_one(method)
    model, _ = wrapped.train(KEY, training_set(X, Y))
    expected = wins + total / (3 * abs(total) + 3)
    np.testing.assert_allclose(wrapped.score(model, X + 0.1), expected.T, atol=2e-3)


@pytest.mark.parametrize("on_cpu", [True, False])
def test_one_vs_one_scores_as_scikit_learn_does(monkeypatch, on_cpu):
    monkeypatch.setattr(multiclass, "on_cpu", lambda: on_cpu)
    wrapped = multiclass.one_vs_one(dataclasses.replace(DISCRIMINANT, cpu_lanes=1 + on_cpu))
    model, _ = wrapped.train(KEY, training_set(X, Y))
    peer = OneVsOneClassifier(LinearDiscriminantAnalysis(solver="lsqr")).fit(X, Y)
    np.testing.assert_allclose(wrapped.score(model, X), peer.decision_function(X), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [multiclass.one_vs_rest, multiclass.one_vs_one])
def test_a_wrapper_changes_no_metric_on_two_classes(wrap):
    plain, wrapped = (
        sweep.run(method, KEY, X, Y == 3, HALVES, metrics=["tp", "fp", "roc_auc"]).metrics
        for method in (DISCRIMINANT, wrap(DISCRIMINANT))
    )
    np.testing.assert_allclose(list(wrapped.values()), list(plain.values()), atol=1e-6)
    assert wrap(DISCRIMINANT) == wrap(DISCRIMINANT)
    with pytest.raises(InputError, match="two-class"):
        wrap(CENTROIDS)


def test_a_missing_class_fails_the_fit():
    _, info = multiclass.one_vs_rest(DISCRIMINANT).train(KEY, training_set(X, Y, mask=Y != 2))
    assert info.status == Status.MISSING_CLASS
    lacking = splits.Splits(HALVES.train & [Y != 2, Y >= 0], HALVES.test)
    result = sweep.run(CENTROIDS, KEY, X, Y, lacking, metrics="accuracy")
    assert result.status.tolist() == [Status.MISSING_CLASS, Status.OK]


def scikit_learn_metrics(y, scores, predicted):
    recalls, one_hot = sk.recall_score(y, predicted, average=None), np.eye(scores.shape[1])[y]
    even = 1 / np.bincount(y)[y]
    return {
        "accuracy": sk.accuracy_score(y, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(y, predicted),
        "gmean": recalls.prod() ** (1 / len(recalls)),
        "macro_f1": sk.f1_score(y, predicted, average="macro"),
        "macro_balanced_f1": sk.f1_score(y, predicted, average="macro", sample_weight=even),
        "macro_roc_auc": sk.roc_auc_score(one_hot, scores),
        "macro_average_precision": sk.average_precision_score(one_hot, scores),
        **{f"recall_{label}": recall for label, recall in enumerate(recalls)},
    }


@pytest.mark.parametrize("shift", [0, -9], ids=["all_predicted", "one_never_predicted"])
def test_metrics_match_scikit_learn_with_ties_and_a_mask(shift):
    scores, mask = np.float32(X.round() + np.array([0, 0, shift, 0])), np.arange(len(Y)) % 5 > 0
    padded = np.where(mask, Y, 7), np.where(mask[:, None], scores, np.nan), mask
    found = jax.device_get(jax.jit(metrics.evaluate_classes)(*padded))
    expected = scikit_learn_metrics(Y[mask], scores[mask], scores[mask].argmax(1))
    assert found == pytest.approx(expected, abs=1e-6)
    assert list(expected)[:7] == list(metrics.MULTICLASS_NAMES)


def test_metrics_are_undefined_without_a_class_or_with_bad_labels():
    evaluate = jax.jit(metrics.evaluate_classes)
    defined = {name for name, value in evaluate(Y, X, Y != 2).items() if not np.isnan(value)}
    assert defined == {"accuracy", "recall_0", "recall_1", "recall_3"}
    assert np.isnan(list(evaluate(Y + 1, X, Y >= 0).values())).all()
    with pytest.raises(InputError, match="from 0 to 3"):
        metrics.evaluate_classes(Y + 1, X)


def test_a_sweep_over_arrays_gives_each_fits_scores_and_metrics():
    weights = [[1.0], np.array([1, 4, 0.25, 1])]
    result = sweep.run(CENTROIDS, KEY, X, Y, HALVES, {"weights": weights}, keep_scores=True)
    assert result.scores.shape == (2, 2, len(Y), 4)
    for (split, (train, test)), (cell, w) in itertools.product(
        enumerate(zip(*HALVES, strict=True)), enumerate(weights)
    ):
        centroids = np.array([X[train & (k == Y)].mean(0) for k in range(4)])
        scores = -((X[test][:, None] - centroids) ** 2 * w).sum(-1)
        np.testing.assert_allclose(result.scores[split, cell, test], scores, rtol=1e-4)
        found = {name: values[split, cell] for name, values in result.metrics.items()}
        expected = scikit_learn_metrics(Y[test], scores, scores.argmax(1))
        assert found == pytest.approx(expected, abs=1e-5)
    best = result.metrics["macro_balanced_f1"].mean(0).argmax()
    assert result.best() == {"weights": tuple(weights[best])}


def _errors(y, scores, mask):
    return (mask & (scores.argmax(1).astype(y.dtype) != y)).sum()


@pytest.mark.slow
def test_select_maximises_a_function_and_reports_others():
    grid, folds = {"weights": [[1.0], [1, 0, 0, 0]]}, splits.folds(Y, 2, within=HALVES)
    arguments = CENTROIDS, KEY, X, Y, HALVES, folds, grid
    own = {"errors": _errors, "right": "accuracy"}
    worst = sweep.select(*arguments, criterion="errors", metrics=own)
    assert worst.params == [{"weights": (1, 0, 0, 0)}] * 2
    wrong = [(s[t].argmax(1) != Y[t]).sum() for s, t in zip(worst.scores, HALVES.test, strict=True)]
    assert worst.metrics["errors"].tolist() == wrong
    np.testing.assert_allclose(worst.metrics["right"], 1 - np.divide(wrong, 64), atol=1e-6)
    assert sweep.select(*arguments, criterion=_errors, metrics=()).params == worst.params
    assert sweep.select(*arguments, metrics=()).params == [{"weights": (1.0,)}] * 2


def test_two_classes_have_functions_and_macro_metrics_too():
    y, wanted = Y == 3, {"own": metrics.roc_auc, "macro_f1": "macro_f1"}
    result = sweep.run(DISCRIMINANT, KEY, X, y, HALVES, metrics=wanted, keep_scores=True)
    y, scores = y[HALVES.test[0]], result.scores[0, HALVES.test[0]]
    expected = sk.roc_auc_score(y, scores), sk.f1_score(y, scores >= 0, average="macro")
    assert [values[0] for values in result.metrics.values()] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": DISCRIMINANT}, "one_vs_rest"),
        ({"method": dataclasses.replace(CENTROIDS, score=lambda _, x: x[:, 0])}, "shape .64, 4."),
        ({"metrics": ["f1"]}, "Unknown metric.*macro_f1"),
        ({"metrics": {"status": _errors}}, "is taken"),
        ({"metrics": {"mine": 3}}, "is no metric"),
        ({"metrics": [sk.f1_score]}, r"f1_score must be a function of \(y, scores, mask\)"),
        ({"metrics": {"mine": lambda y, scores, mask: scores}}, "one number"),
        ({"grid": {"weights": [[1, 2], [1, 2, 3]]}}, "differ in shape"),
    ],
)
def test_a_sweep_refuses_what_it_cannot_run(change, message):
    with pytest.raises(InputError, match=message):
        sweep.run(**{"method": CENTROIDS, "key": KEY, "x": X, "y": Y, "splits": HALVES} | change)
