"""Studies on several classes, with a user's own metrics, and with inner folds of their own."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from tests.classes_test import CENTROIDS, X, Y
from tests.multiclass_test import scikit_learn_metrics
from ucml_jax import InputError, data, study
from ucml_jax.study import Contender, Protocol

NAMES = np.array(["cat", "dog", "=emu", "fox"])
WEIGHTS = [np.ones(4), np.eye(4)[0]]
METHODS = [
    Contender("centroids", CENTROIDS, {"weights": WEIGHTS}),
    Contender("knn", KNeighborsClassifier(), {"n_neighbors": [3, 30]}),
]


def errors(y, scores, mask):
    return (mask & (scores.argmax(1) != y)).sum()


def right(y, scores, mask):
    return -errors(y, scores, mask)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "pets.csv"
    pd.DataFrame(X, columns=list("abcd")).assign(kind=NAMES[Y]).to_csv(path, index=False)
    return path


@pytest.fixture
def pets(path):
    return data.load(path, target="kind", multiclass=True)


def config_for(path, **changes):
    own = {"experiment": "pets", "dataset": [str(path)], "output_dir": path.parent / "out"}
    own |= {"reading": {"target": "kind"}, "grid": {}, "keep_supplied_folds": False}
    quick = {"methods": ["logreg"], "num_splits": 2, "num_folds": 2, "workers": 0}
    return study.flags.read_config("common") | own | quick | changes


def experiment_for(path, **changes):
    config = config_for(path, **changes)
    trials = study.load_trials(config, multiclass=True)
    return study.Experiment(config, trials, study.load_methods(config))


def test_classes_are_kept_only_when_asked_and_numbered_by_size(path, pets):
    assert pets.classes == ("dog", "fox", "cat", "=emu")
    np.testing.assert_array_equal(np.array(pets.classes)[pets.y], NAMES[Y])
    with pytest.raises(InputError, match="--positive"):
        data.load(path, target="kind")
    one = data.load(path, target="kind", positive="cat", multiclass=True)
    assert (one.classes, one.y.tolist()) == ((), (Y == 0).tolist())


def test_long_tailed_digits_are_the_first_images_of_each():
    found, digits = data.load("digits-long-tailed", multiclass=True), load_digits()
    assert np.bincount(found.y).tolist() == [170, 124, 91, 66, 48, 35, 26, 19, 14, 10]
    nines = found.features[found.y == 9].to_numpy().reshape(-1, *found.pattern_shape, order="F")
    np.testing.assert_array_equal(nines, digits.images[digits.target == 9][:10])


def test_a_misspelt_set_of_several_classes_is_suggested():
    with pytest.raises(InputError, match="Nearest matches: newthyroid"):
        data.load("newthyroi", multiclass=True)


@pytest.mark.slow
def test_fresh_and_stored_cells_have_scikit_learns_metrics(pets, tmp_path):
    trial = Protocol(num_splits=2, num_folds=2).trial(pets)
    options = {"store": tmp_path, "workers": 0, "reuse": True}
    first = study.evaluate([trial], METHODS, **options)
    again = study.evaluate([trial], METHODS, **options, metrics={"wrong": errors})
    assert again.frame["reused"].all()
    for results in (first, again):
        for (_, row), scores in zip(results.frame.iterrows(), results.scores, strict=True):
            y = pets.y[trial.splits.test[row["split"]]]
            expected = scikit_learn_metrics(y, scores, scores.argmax(1))
            assert row[list(expected)].to_dict() == pytest.approx(expected)
            assert row["balanced_accuracy"] > 0.6
    np.testing.assert_allclose(again.frame["wrong"], 64 * (1 - first.frame["accuracy"]))


@pytest.mark.slow
def test_a_criterions_code_and_an_arrays_values_are_in_the_key(pets, tmp_path):
    def run(criterion, methods=METHODS):
        trial = Protocol(num_splits=1, num_folds=2, criterion=criterion).trial(pets)
        return study.evaluate([trial], methods, store=tmp_path, workers=0, reuse=True).frame

    best, worst = run(right), run(errors)
    assert list(best["params"]) == ['{"weights": [1.0, 1.0, 1.0, 1.0]}', '{"n_neighbors": 3}']
    assert list(worst["params"]) == ['{"weights": [1.0, 0.0, 0.0, 0.0]}', '{"n_neighbors": 30}']
    assert run(right)["reused"].all()
    changed = METHODS[0].with_grid({"weights": [WEIGHTS[0], 2 * WEIGHTS[1]]})
    assert list(run(right, [changed, METHODS[1]])["reused"]) == [False, True]


def test_a_grid_of_arrays_is_scored_on_several_classes(pets):
    grid = study.running.evaluate_grid(Protocol(num_splits=2).trial(pets), METHODS[0])
    assert grid.best == {"weights": "1.0x1.0x1.0x1.0"}
    assert grid.at_best()["macro_f1"].min() > 0.6


def test_a_report_has_macro_metrics_a_plugged_in_one_and_each_recall(path, pets, capsys):
    experiment = experiment_for(path, metrics=["f1", f"{__name__}:errors"], calibrate=True)
    experiment.finish(experiment.evaluate())
    assert experiment.metrics == ["macro_f1", "errors"]
    results, trial = pd.read_csv(path.parent / "out/results.csv"), experiment.trials[0]
    x, train, test = trial.encoded(0), trial.splits.train[0], trial.splits.test[0]
    peer = LogisticRegression(class_weight="balanced").fit(x[train], pets.y[train])
    expected = scikit_learn_metrics(
        pets.y[test], peer.predict_proba(x[test]), peer.predict(x[test])
    )
    assert results.loc[0, list(expected)].to_dict() == pytest.approx(expected, abs=1e-5)
    assert list(results)[-3:] == ["params", "status", "errors"]
    printed = capsys.readouterr()
    assert f"=emu 8 {results['recall_3'].mean():.3f}" in " ".join(printed.out.split())
    assert "not calibrated" in printed.err


@pytest.mark.slow
def test_two_and_several_classes_share_one_table(path, pets):
    two = dataclasses.replace(pets, name="two", y=(pets.y == 3).astype(int), classes=())
    trials = [Protocol(num_splits=2, criterion="macro_f1").trial(each) for each in (two, pets)]
    frame = study.Experiment(config_for(path), trials, METHODS).evaluate()
    assert frame["macro_f1"].notna().all()
    rows = frame[frame["dataset"] == "two"]
    other_f1 = 2 * rows["tn"] / (2 * rows["tn"] + rows["fp"] + rows["fn"])
    np.testing.assert_allclose(rows["macro_f1"], (rows["f1"] + other_f1) / 2)


def test_a_group_leaves_out_its_two_class_members(path, capsys):
    names = [each.name for each in experiment_for(path, methods=["peers", "ucml_ovo"]).methods]
    assert {"logreg", "balanced_rf", "ucml_ovo"} <= set(names)
    assert "smote" not in names
    assert "rusboost, smote, self_paced." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": ["ucml", "logreg"]}, "4 classes, too many for ucml. .*ucml_ovo"),
        ({"methods": ["peers", "smote"]}, "too many for smote. "),
        ({"tune_threshold": "f1"}, "no threshold"),
        ({"criterion": "mcc"}, "criterion for several classes 'mcc'"),
        ({"metrics": ["recall"]}, "metric for several classes 'recall'"),
        ({"metrics": ["math:pi"]}, "Cannot load the metric math:pi"),
        ({"metrics": ["sklearn.metrics:f1_score"]}, "f1_score must be a function of .y, scores"),
        ({"criterion": "sklearn.metrics:f1_score"}, "criterion must be a function of .y, scores"),
        ({"num_inner_folds": 1}, "num_inner_folds must be from 2"),
    ],
)
def test_what_cannot_run_is_refused_before_any_fit(path, changes, message):
    with pytest.raises(InputError, match=message):
        experiment_for(path, **changes)


def test_a_misspelt_class_is_named(path):
    path.write_text(path.read_text() + "0,0,0,0,dgo\n")
    with pytest.raises(InputError, match=r"'dgo' has 1.*misspelt"):
        experiment_for(path)


@pytest.mark.parametrize(("inner", "expected"), [(None, 4), (3, 3)])
def test_inner_folds_are_set_apart_from_outer_ones(make_dataset, inner, expected):
    protocol = Protocol(validation="stratified", num_splits=4, num_folds=4, num_inner_folds=inner)
    trial = protocol.trial(make_dataset())
    assert (trial.splits.test.sum(0) == 1).all()
    assert trial.folds.train.shape[:2] == (4, expected)
    assert study.running.estimator_for(study.contenders("auto")[0].method, trial, 0).cv == expected
