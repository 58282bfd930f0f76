"""Failed inner folds, random search, the direction of a metric, and the times of each stage."""

import json

import jax
import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn import metrics as oracle
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from tests.study.plug_ins import Awkward, Centroids, centroid_record
from ucml_jax import InputError, Method, metrics, study, sweep
from ucml_jax.study import Contender, Protocol, evaluate
from ucml_jax.study.running._seeding import inner_folds

STAGES = ["tune_seconds", "fit_seconds", "score_seconds"]


def run(dataset, *methods, metrics=(), **protocol):
    trial = Protocol(**{"num_splits": 2} | protocol).trial(dataset)
    return trial, evaluate([trial], methods, workers=0, metrics=metrics).frame


def test_a_setting_is_chosen_on_the_folds_that_ran_whatever_the_grids_order(make_dataset):
    """Of 7 training positives, two folds leave 5, which are too few for SMOTE's 5 neighbours."""
    y = (np.arange(200) < 14).astype(int)
    data = make_dataset(y=y, features=make_dataset().features + 2 * y[:, None])
    model, values = make_pipeline(SMOTE(), SVC(gamma=30)), [30.0, 0.1]
    both = [Contender(f"{step}", model, {"svc__gamma": values[::step]}) for step in (1, -1)]
    _, frame = run(data, *both, num_splits=1, tune_threshold="f1")
    assert list(frame["params"].map(json.loads).str["svc__gamma"]) == [0.1, 0.1]
    assert set(frame["status"]) == {"folds_failed"}
    assert frame["message"][0].startswith("6 of the 15 inner fits failed")
    assert "n_neighbors" in frame["message"][0]


def test_when_every_inner_fit_fails_the_message_is_the_cause(make_dataset):
    _, frame = run(make_dataset(), Contender("a", Awkward(), {"shift": [0.0, 1.0]}))
    assert set(frame["message"]) == {"Every inner fit failed. RuntimeError: no luck"}
    assert frame["failed"].all()


def test_a_split_without_inner_folds_says_that_nothing_was_tuned(make_dataset):
    y = np.isin(np.arange(200), [50, *range(105, 200, 8)]).astype(int)
    data, method = make_dataset(y=y, time=np.arange(200)), Centroids()
    _, frame = run(data, Contender("a", method, {"shift": [0.0, 1.0]}), validation="time")
    assert list(frame["status"]) == ["folds_failed", "ok"]
    assert "nothing was tuned" in frame["message"][0]


def probability(model, x):
    return jax.nn.sigmoid(centroid_record.score(model, x))


@pytest.mark.parametrize(("rule", "status"), [(None, "all_positive"), ("f1", "ok")])
def test_a_probability_under_a_threshold_of_zero_is_named(make_dataset, rule, status):
    record = Method(fit=centroid_record.fit, score=probability, params={"shift": 0.0})
    _, frame = run(make_dataset(), Contender("p", record), tune_threshold=rule)
    assert set(frame["status"]) == {status}
    assert ("threshold=0.5" in frame["message"][0]) == (rule is None)


def test_records_and_estimators_search_the_same_settings_with_the_same_budget(make_dataset):
    space = {"shift": sweep.uniform(-0.3, 0.3)}
    both = [Contender(f"{i}", m, space=space) for i, m in enumerate([centroid_record, Centroids()])]
    _, frame = run(make_dataset(gap=1.0), *both, search=6, num_splits=4)
    assert set(frame["fits"]) == {6 * 5 + 1}
    record, estimator = frame["params"].map(json.loads).str["shift"].to_numpy().reshape(2, -1)
    drawn = [setting["shift"] for setting in both[0].draw(3, None, 6, 0)]
    assert drawn[0] == 0
    assert set(record) | set(estimator) <= set(drawn)
    assert len(set(record)) > 1
    np.testing.assert_array_equal(frame["fp"][:4], frame["fp"][4:])


def test_a_search_chooses_what_scikit_learn_does_among_its_draws(make_dataset):
    (svc,) = study.contenders("svc")
    trial, frame = run(make_dataset(), svc, search=5, criterion="average_precision", num_splits=1)
    settings = [{n: [v] for n, v in setting.items()} for setting in svc.draw(3, None, 5, 0)]
    search = GridSearchCV(SVC(), settings, scoring="average_precision", cv=inner_folds(trial, 0))
    train = trial.splits.train[0]
    search.fit(trial.encoded(0)[train], trial.dataset.y[train])
    assert json.loads(frame["params"][0]) == search.best_params_


def test_a_grid_overrides_the_space_and_a_small_space_is_tried_once():
    (logreg,) = study.contenders("logreg")
    settings = logreg.with_grid({"C": [2.0]}).draw(3, None, 10, 0)
    assert settings == [{"C": 2.0, "class_weight": weight} for weight in ("balanced", None)]


def test_every_method_has_a_space_unless_it_tunes_itself():
    found = study.contenders(study.method_names())
    lacking = {each.name for each in found if len(each.draw(8, None, 4, 0)) < 4}
    assert lacking == {"auto", "auto_small", "auto_large", "dubey", "lightgbm_tuned"}


@metrics.declare(lower_is_better=True, input="labels")
def mistakes(y, predicted, mask):
    return (mask & (y != predicted)).sum()


def test_an_error_is_minimised_in_tuning_and_the_least_is_best_in_tables(make_dataset):
    grid = {"shift": [5.0, -0.2]}
    methods = [Contender("bad", Centroids(5.0)), Contender("tuned", Centroids(), grid)]
    methods.append(Contender("record", centroid_record, grid))
    datasets = [make_dataset(seed=seed, name=f"d{seed}") for seed in range(2)]
    results = study.compare(
        datasets, methods, mistakes, validation="halves", num_splits=4, workers=0
    )
    frame = results.frame
    assert set(frame["params"]) == {"{}", '{"shift": -0.2}'}
    np.testing.assert_array_equal(frame["mistakes"], frame["fp"] + frame["fn"])
    table = results.table()
    assert table.rows[-1] == ["Mean rank", "3.00", "1.50", "1.50"]
    assert table.rows[0][2].endswith("↑")
    assert r"\textbf" not in table.latex().split("d0 &")[1].split("&")[0]
    means = study.analysis.mean_scores(frame, "mistakes")
    assert study.output.rank_tables(means, "mistakes", "bad")[0].rows[0][3] == "2 / 0 / 0"


def test_further_metrics_are_scikit_learns(make_dataset):
    model = LogisticRegression(class_weight="balanced")
    names = ["log_loss", "own_log_loss", "own_brier", "partial_auc=20%", "youden", "tuned_f1"]
    trial, frame = run(make_dataset(), Contender("m", model), metrics=names, calibrate=True)
    x, y = trial.encoded(0), trial.dataset.y
    train, test = (masks[0] for masks in trial.splits)
    platt = CalibratedClassifierCV(model, cv=inner_folds(trial, 0), ensemble=False)
    scaled, own = (m.fit(x[train], y[train]).predict_proba(x[test])[:, 1] for m in (platt, model))
    expected = [
        oracle.log_loss(y[test], scaled),
        oracle.log_loss(y[test], own),
        oracle.brier_score_loss(y[test], own),
        oracle.roc_auc_score(y[test], own, max_fpr=0.2),
        oracle.balanced_accuracy_score(y[test], own > 0.5, adjusted=True),
    ]
    assert list(frame.loc[0, names[:5]]) == pytest.approx(expected, abs=1e-5)
    assert frame["tuned_f1"].notna().all()
    assert [study.analysis.lower_is_better(frame, name) for name in names] == [1, 1, 1, 0, 0, 0]


def test_a_metric_of_probabilities_needs_calibration_or_the_methods_own(make_dataset):
    method = Contender("m", Centroids())
    with pytest.raises(InputError, match="log_loss needs a protocol with calibrate=True"):
        run(make_dataset(), method, metrics=["log_loss"])
    assert run(make_dataset(), method, metrics=["own_log_loss"])[1]["own_log_loss"].isna().all()
    results = study.compare(make_dataset(), [method], "log_loss", num_splits=2, workers=0)
    assert results.frame["log_loss"].between(0.01, 0.4).all()


def test_each_stage_gets_its_own_time(make_dataset, monkeypatch):
    """The clock moves only inside the method: by 1 in a fit, and by 100 in scoring."""
    clock = [0.0]

    class Ticking(Centroids):
        def fit(self, x, y):
            clock[0] += 1
            return super().fit(x, y)

        def decision_function(self, x):
            clock[0] += 100
            return super().decision_function(x)

    monkeypatch.setattr("ucml_jax._runtime.timing.time.perf_counter", lambda: clock[0])
    _, frame = run(make_dataset(), Contender("t", Ticking(), {"shift": [0.0, 1.0]}), num_splits=1)
    assert list(frame.loc[0, STAGES]) == [2 * 5 * 101, 1, 100]


def test_a_records_stages_are_timed_on_request_and_stored(make_dataset, tmp_path):
    def frame(time_stages):
        trial = Protocol(num_splits=2, time_stages=time_stages).trial(make_dataset())
        record = Contender("r", centroid_record, {"shift": [0.0, 1.0]})
        return evaluate([trial], [record], store=tmp_path, reuse=True).frame

    whole, apart, stored = frame(False), frame(True), frame(True)
    assert whole[STAGES].isna().all(axis=None)
    assert (apart[STAGES[1:]] > 0).all(axis=None)
    assert stored["reused"].all()
    assert stored[STAGES].equals(apart[STAGES])
