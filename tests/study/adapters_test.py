import dataclasses
import json
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from tests.study.plug_ins import Centroids, centroid_record
from ucml_jax import InputError, sweep
from ucml_jax import metrics as traced_metrics
from ucml_jax.data import load
from ucml_jax.estimators import AutoClassifier
from ucml_jax.study import Contender, Protocol, contenders, evaluate
from ucml_jax.study.running import _cells, estimator_for, evaluate_grid, measure

GRID = {"shift": [0.0, -0.15, 0.15]}


def run(data, *contenders, **protocol):
    trial = Protocol(**{"num_splits": 4} | protocol).trial(data)
    return trial, evaluate([trial], contenders, workers=0)


@pytest.mark.slow
def test_metrics_are_those_of_a_plain_scikit_learn_fit(make_dataset):
    model = LogisticRegression(class_weight="balanced")
    trial, results = run(make_dataset(), Contender("logreg", model))
    y = trial.dataset.y
    for row, train, test in zip(results.frame.itertuples(), *trial.splits, strict=True):
        x = trial.encoded(row.split)
        scores = model.fit(x[train], y[train]).decision_function(x[test])
        weight = np.where(y[test], 9, 1)
        np.testing.assert_allclose(results.scores[row.split], scores)
        assert row.f1 == pytest.approx(metrics.f1_score(y[test], scores > 0))
        balanced = metrics.f1_score(y[test], scores > 0, sample_weight=weight)
        assert row.balanced_f1 == pytest.approx(balanced)
        assert row.roc_auc == pytest.approx(metrics.roc_auc_score(y[test], scores))
        expected = metrics.average_precision_score(y[test], scores)
        assert row.average_precision == pytest.approx(expected)


@pytest.mark.parametrize("rule", [None, "f1"])
def test_one_classifier_is_tuned_alike_as_a_record_and_as_an_estimator(make_dataset, rule):
    both = Contender("record", centroid_record, GRID), Contender("estimator", Centroids(), GRID)
    _, results = run(make_dataset(gap=1.0), *both, tune_threshold=rule)
    record, estimator = (results.frame.query(f"method == '{each.name}'") for each in both)
    np.testing.assert_array_equal(record[["tp", "fp"]], estimator[["tp", "fp"]])
    assert set(record["fits"]) == {5 * 3 + 1}  # The folds' scores serve the threshold too.
    assert set(estimator["fits"]) == {5 * 3 + 1 + 5 * bool(rule)}
    chosen = [[json.loads(text) for text in each["params"]] for each in (record, estimator)]
    assert chosen[0] == [pytest.approx(setting, abs=1e-5) for setting in chosen[1]]
    assert len({setting["shift"] for setting in chosen[0]}) > 1
    assert ("threshold" in chosen[0][0]) == bool(rule)


def test_test_labels_decide_no_setting_and_no_threshold(make_dataset):
    both = [Contender("record", centroid_record, GRID), Contender("estimator", Centroids(), GRID)]
    trial, results = run(make_dataset(), *both, tune_threshold="f1")
    flipped = np.where(trial.splits.test[0], 1 - trial.dataset.y, trial.dataset.y)
    altered = dataclasses.replace(trial, dataset=make_dataset(y=flipped)).subset([0])
    again = evaluate([altered], both, workers=0).frame
    first = results.frame.query("split == 0")
    for before, after in zip(first["params"], again["params"], strict=True):
        assert json.loads(after) == pytest.approx(json.loads(before), abs=1e-5)
    np.testing.assert_allclose(again["roc_auc"], 1 - first["roc_auc"])


def test_labels_without_signal_score_at_chance(make_dataset):
    memoriser = Contender("knn", KNeighborsClassifier(), {"n_neighbors": [1, 3]})
    _, results = run(make_dataset(gap=0), memoriser, tune_threshold="balanced_accuracy")
    assert results.frame["balanced_accuracy"].mean() == pytest.approx(0.5, abs=0.08)


def test_nested_random_states_follow_the_seed(make_dataset):
    trees = Contender("trees", make_pipeline(ExtraTreesClassifier(3)))
    trial, first = run(make_dataset(), trees, num_splits=1)
    reseeded = dataclasses.replace(trial, protocol=Protocol(seed=1))
    same, other = (evaluate([each], [trees], workers=0) for each in (trial, reseeded))
    np.testing.assert_array_equal(first.scores[0], same.scores[0])
    assert (first.scores[0] != other.scores[0]).any()


def test_splits_that_encode_to_different_widths_keep_their_order(make_dataset):
    kinds = np.where(np.arange(200) == 7, "odd", np.where(np.arange(200) % 3, "red", "blue"))
    data = make_dataset(features=make_dataset().features.assign(kind=kinds))
    both = Contender("record", centroid_record), Contender("estimator", Centroids())
    trial, results = run(data, *both)
    assert len({trial.encoded(split).shape for split in range(4)}) == 2
    np.testing.assert_allclose(results.scores[:4], results.scores[4:], atol=1e-4)


def test_a_failed_fit_has_a_status_and_no_metrics(make_dataset):
    broken = Contender("record", centroid_record, {"shift": [-200.0]})
    unfinished = Contender("slow", LogisticRegression(max_iter=1))
    _, results = run(make_dataset(), broken, Contender("line", LinearRegression()), unfinished)
    cells = results.frame.groupby("method").first()
    assert cells["status"].to_dict() == {
        "record": "non_finite",
        "line": "error",
        "slow": "max_steps",
    }
    assert cells["tp"].notna().to_dict() == {"record": False, "line": False, "slow": True}


def test_test_rows_without_positives_give_undefined_metrics(make_dataset):
    data = make_dataset(y=(np.arange(200) % 10 == 0) * (np.arange(200) < 175), time=np.arange(200))
    _, results = run(data, Contender("centroids", Centroids(), GRID), validation="time")
    assert list(results.frame["f1"].isna()) == [False, False, False, True]
    assert not results.frame["failed"].any()


def test_only_methods_that_take_either_class_may_find_the_larger(make_dataset):
    data = make_dataset(y=1 - make_dataset().y)
    with pytest.raises(InputError, match=r"must be the smaller for ucml, dubey\. "):
        run(data, *contenders(["ucml", "logreg", "auto", "dubey"]))
    smaller, larger = (run(each, *contenders("logreg"))[1].frame for each in (make_dataset(), data))
    assert larger["roc_auc"].mean() == pytest.approx(smaller["roc_auc"].mean(), abs=0.03)


def test_our_estimators_take_the_number_of_folds_unless_they_have_their_own(make_dataset):
    trial = Protocol(num_splits=1, num_folds=3).trial(make_dataset())
    assert [
        estimator_for(each, trial, 0).cv for each in (AutoClassifier(), AutoClassifier(cv=4))
    ] == [
        3,
        4,
    ]


@pytest.mark.slow
def test_batches_of_splits_give_what_one_batch_does(make_dataset, monkeypatch):
    record = Contender("record", centroid_record, GRID)
    trial, whole = run(make_dataset(), record)
    grid = evaluate_grid(trial, record)
    monkeypatch.setattr(_cells, "_BATCH_VALUES", 2 * 200 * 3)
    assert [
        batch.numbers for batch in _cells.batches(Contender("own", centroid_record), trial)
    ] == [(0, 1), (2, 3)]
    np.testing.assert_allclose(run(make_dataset(), record)[1].scores, whole.scores, atol=1e-6)
    np.testing.assert_allclose(evaluate_grid(trial, record).frame["f1"], grid.frame["f1"])


@pytest.mark.slow
def test_encoded_rows_take_no_more_memory_with_more_splits(make_dataset, monkeypatch):
    x = np.random.default_rng(0).normal(size=(2000, 200))
    data = make_dataset(features=pd.DataFrame(x).add_prefix("x"), y=np.arange(2000) % 10 // 9)
    monkeypatch.setattr(_cells, "_BATCH_VALUES", x.size)

    def peak(num_splits):
        tracemalloc.start()
        try:
            run(data, Contender("record", centroid_record), num_splits=num_splits)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)  # Compiles.
    assert peak(12) < peak(2) + x.nbytes


@pytest.mark.slow
def test_ucml_shares_one_program_between_small_data_sets_and_padding_changes_no_score():
    trials = [Protocol(num_splits=2).trial(load(name)) for name in ("glass4", "ecoli4")]
    (soft,) = contenders("ucml_soft")
    results = evaluate(trials[:1], [soft], workers=0)
    with jax.no_tracing():
        assert not evaluate(trials[1:], [soft], workers=0).frame["failed"].any()
    first = trials[0]
    x = np.stack([first.encoded(split) for split in range(2)])
    rows = x, first.dataset.y, first.splits, first.folds
    exact = sweep.select(soft.method, jax.random.key(0), *rows, soft.grid, x_per_split=True)
    for ours, theirs, test in zip(results.scores, exact.scores, first.splits.test, strict=False):
        np.testing.assert_allclose(ours, theirs[test], atol=1e-3)


@pytest.mark.parametrize("case", ["plain", "no positive", "no negative", "no alarm", "no score"])
def test_the_hosts_metrics_are_the_traced_ones(case):
    random = np.random.default_rng(0)
    y = {"no positive": np.zeros(50), "no negative": np.ones(50)}.get(case, random.random(50) < 0.3)
    scores = np.round(random.normal(size=50) + y - 9 * (case == "no alarm"), 1)
    scores[0] = np.nan if case == "no score" else scores[0]
    expected = {name: float(v) for name, v in traced_metrics.evaluate(y, scores, 0.0).items()}
    assert measure(y, scores, scores >= 0) == pytest.approx(expected, rel=1e-5, nan_ok=True)
