import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import (
    average_precision_score,
    balanced_accuracy_score,
    confusion_matrix,
    roc_auc_score,
)
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from ucml_jax import InputError, Method, Status, data, hokashyap, training_set, ucml
from ucml_jax._core.curve import Curve
from ucml_jax.estimators import (
    EMatMHKSClassifier,
    UCMLClassifier,
    as_classifier,
    fit_file,
    predict_file,
)
from ucml_jax.estimators._classifiers import multiset

TRACES = []


def fit_centroid(data, params):
    """The least that a new method needs. It notes each time that it is traced."""
    TRACES.append("fit")
    return (data.x * data.y[:, None]).sum(0) / data.y.sum(), None


def score_centroid(model, x):
    TRACES.append("score")
    return x @ model


CENTROID = Method(fit=fit_centroid, score=score_centroid)


def test_nested_cross_validation_compiles_one_fit_and_one_scorer(blobs):
    TRACES.clear()
    scores = cross_val_score(as_classifier(CENTROID), *blobs(203, 2811), cv=3, scoring="roc_auc")
    assert scores.min() > 0.99
    assert TRACES == ["fit", "score"]


@pytest.mark.slow
def test_similar_tables_compile_nothing_new(classifier, blobs, claims, caplog):
    classifier(cv=2).fit(*blobs()).predict(blobs()[0])
    table, y = claims(253)
    table.loc[0, "region"] = "west"  # Folds that lack it have a column fewer.
    with jax.log_compiles():
        with pytest.warns(UserWarning, match="west"):
            cross_val_score(classifier(cv=3), table, y, cv=3, error_score="raise")
        jax.jit(lambda x: x)(1.0)  # The one compilation, which shows that they are counted.
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 1


@pytest.mark.slow
def test_grid_search_over_a_pipeline(classifier, blobs):
    axes = {"c": [0.5, 2.0], "cost_scale": [0.5, 2.0], "blend": ["mean", "weighted"]}
    name = next(name for name in axes if name in classifier().get_params())
    pipeline = make_pipeline(StandardScaler(), classifier(cv=2))
    grid = {f"{pipeline.steps[-1][0]}__{name}": axes[name]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="average_precision").fit(*blobs())
    assert search.best_score_ > 0.95


@pytest.mark.slow
def test_the_papers_form_gives_the_cores_labels_on_unpadded_rows(blobs):
    (x, y), (new, _) = blobs(gap=1.5), blobs(gap=1.5, seed=1)
    model = UCMLClassifier(soft=False, ridge=0.2, threshold="method", cv=2).fit(x, y)
    scaler, method = StandardScaler().fit(x), ucml.method(scaler=None)
    key = jax.random.key(np.random.RandomState(0).randint(2**31 - 1))
    weights, _ = method.train(key, training_set(scaler.transform(x), y), ridge=0.2)
    rows = jnp.asarray(scaler.transform(new))
    assert np.array_equal(model.predict(new), ucml.vote_share(weights, rows) >= 0.5)

    features, expected = model.transform(new).reshape(200, 9, 3), ucml.project(weights, rows)
    assert np.linalg.norm(features, axis=2) == pytest.approx(
        np.linalg.norm(expected, axis=2), rel=1e-2
    )
    assert "the paper's vote" in model.summary()


def test_transform_names_its_columns_and_has_a_limit(blobs, monkeypatch):
    x, y = blobs()
    model = UCMLClassifier(cv=2).set_output(transform="pandas")
    assert list(model.fit_transform(x, y).columns[[0, 4, -1]]) == ["set0_0", "set1_1", "set8_2"]
    monkeypatch.setattr(multiset, "MAX_TRANSFORM_CELLS", 200 * 27 - 1)
    with pytest.raises(InputError, match="200 rows of 27 features"):
        model.transform(x)


def test_weighted_vectors_match_a_linear_svm(blobs):
    x, y = blobs(gap=1.5)
    weight = np.random.default_rng(0).uniform(0.1, 3, len(y))
    model = EMatMHKSClassifier(c=2.0, threshold="method", cv=2)
    model.fit(x, y, weight)
    rows = StandardScaler().fit_transform(x)
    svm = LinearSVC(C=1 / (2 * 2.0 * 3), intercept_scaling=100, tol=1e-8)
    within_class = weight / pd.Series(weight).groupby(y).transform("mean").to_numpy()
    svm.fit(rows, y, within_class * np.asarray(hokashyap.entropy_membership(rows, y)))
    slope = model.fitted_.heads[0].calibration.slope
    assert model.decision_function(x) / slope == pytest.approx(
        svm.decision_function(rows), abs=2e-3
    )


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_a_weight_of_zero_deletes_its_row_and_the_unit_does_not_matter(blobs, unit):
    x, y = blobs(gap=1.5)
    kept = np.arange(200) % 7 > 0
    weighted = EMatMHKSClassifier().fit(np.where(kept[:, None], x, 1e3), y, unit * kept)
    deleted = EMatMHKSClassifier().fit(x[kept], y[kept])
    assert weighted.decision_function(x) == pytest.approx(deleted.decision_function(x), abs=1e-4)


def test_the_folds_keep_a_text_column_that_would_pass_for_an_id_on_fewer_rows():
    random = np.random.default_rng(0)
    y = random.permutation(500) < 50
    names = [f"s{number}" for number in random.integers(0, 290, 500)]
    shops = pd.DataFrame({"shop": np.where(y, "bad", names)})
    with pytest.raises(InputError, match="looks like an ID"):
        data.Encoder.fit(shops[:400])
    assert roc_auc_score(y, EMatMHKSClassifier().fit(shops, y).held_out_decision_function_) > 0.99


def test_one_file_leaves_no_setting_for_the_next_and_is_never_overwritten(blobs, tmp_path):
    (x, y), model, path = blobs(), EMatMHKSClassifier(cv=2), tmp_path / "rows.csv"
    for rare, common in ("ab", "ba"):
        pd.DataFrame(x).add_prefix("x").assign(y=np.where(y, rare, common)).to_csv(
            path, index=False
        )
        assert fit_file(model, path, target="y").pos_label_ == rare
    written = predict_file(model, path, tmp_path / "out.csv")
    assert (written.rows, written.counts) == (200, {"b": 20})
    with pytest.raises(InputError, match="would overwrite an input"):
        predict_file(model, path, path)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"threshold": "recall=0.9"}, "needs two classes, but there are 3"),
        ({"threshold": "budget=2%"}, "needs two classes, but there are 3"),
        ({"cv": [([0, 1, 500], [3])]}, "does not index the 200 rows"),
        ({"random_state": np.random.default_rng(0)}, "random_state must be"),
    ],
)
def test_a_setting_that_cannot_hold_is_refused(blobs, params, message):
    with pytest.raises(InputError, match=message):
        EMatMHKSClassifier(**params).fit(blobs()[0], np.arange(200) % 3)


def test_patterns_keep_their_shape():
    random = np.random.default_rng(0)
    y, planted = np.arange(200) < 20, np.outer([1, -2], [1, 0, 2])
    x, new = random.normal(size=(2, 200, 2, 3)) + y[:, None, None] * planted
    model = EMatMHKSClassifier(cv=2).fit(x, y)
    weights = model.fitted_.heads[0].model
    assert (weights.u.shape, weights.v.shape) == ((2,), (3,))
    assert np.corrcoef(np.outer(weights.u, weights.v).ravel(), planted.ravel())[0, 1] > 0.9
    assert balanced_accuracy_score(y, model.predict(new)) > 0.9
    with pytest.raises(InputError, match=r"shape \(3, 2\), but training had"):
        model.predict(new.swapaxes(1, 2))
    with pytest.raises(InputError, match="X has rows, but training had patterns"):
        model.predict(new.reshape(200, 6))


def test_a_solver_that_stops_early_is_visible(blobs):
    with pytest.warns(ConvergenceWarning, match="step limit"):
        model = EMatMHKSClassifier(max_steps=1).fit(*blobs())
    assert model.status_ is Status.MAX_STEPS
    assert "Status max_steps in the final fit and 5 folds" in model.summary()


def test_a_fallback_is_visible(blobs):
    model = UCMLClassifier(cv=2).fit(*blobs(30, 30))
    assert model.status_ is Status.FEW_SETS
    assert Status.FEW_SETS.advice in model.notices_[0]


def test_a_fold_that_fails_is_left_out_and_reported(classifier, blobs):
    x, y = blobs()
    common, rows = np.flatnonzero(y == 0), np.arange(200)
    folds = [(rows[:100], rows[100:]), (common[50:], common[:20]), (rows[:0], rows[:5])]
    summary = classifier(cv=folds).fit(x, y).summary()
    assert "Cross-validated on 100 rows, in 3 given folds" in summary
    assert "Status missing_class in 2 folds" in summary
    with pytest.raises(InputError, match="could be validated"):
        classifier(cv=folds[1:]).fit(x, y)


def test_each_fold_is_imputed_and_scaled_without_its_test_rows(blobs):
    x, y = blobs(gap=1.5)
    x[::4, 0] = np.nan
    fold, changed = [(np.arange(100), np.arange(100, 200))], x.copy()
    changed[150:] += 100
    first, second = (
        EMatMHKSClassifier(cv=fold).fit(rows, y).fitted_.heads[0] for rows in (x, changed)
    )
    assert np.array_equal(first.scores[:50], second.scores[:50])


def test_the_summary_counts_out_of_fold_outcomes_at_the_saved_threshold(blobs):
    x, y = blobs(gap=1.2)
    model = EMatMHKSClassifier(threshold="recall=0.9", confidence=None).fit(x, y)
    head = model.fitted_.heads[0]
    log_odds = head.calibration.slope * head.scores + head.calibration.intercept
    tn, fp, fn, tp = confusion_matrix(y, 1 / (1 + np.exp(-log_odds)) >= model.threshold_).ravel()
    summary = " ".join(model.summary().split())
    assert (tp, fn) == (18, 2)
    assert f"Caught 18 Missed 2 False alarms {fp} Rightly passed {tn} Recall 90.0%" in summary
    assert "chosen on these same scores" in summary
    assert "chosen on" not in model.set_threshold(0.5).summary()


def test_setting_a_threshold_equals_fitting_with_it(classifier, blobs):
    x, y = blobs(gap=1.2)
    changed = classifier().fit(x, y).set_threshold("cost=3").set_prevalence(0.02)
    fitted = classifier(threshold="cost=3", prevalence=0.02).fit(x, y)
    assert changed.get_params() == fitted.get_params()
    assert np.array_equal(changed.decision_function(x), fitted.decision_function(x))
    assert np.array_equal(fitted.predict(x), fitted.predict_proba(x)[:, 1] >= fitted.threshold_)


def test_without_a_confidence_an_unreachable_requirement_warns_and_stays_in_the_notices(blobs):
    x, y = blobs(gap=0.5)
    x[np.flatnonzero(y == 0)[:3]] = 3
    with pytest.warns(UserWarning, match="No threshold reaches a precision of 99.0%"):
        model = EMatMHKSClassifier(threshold="precision=0.99", confidence=None).fit(x, y)
    assert "No threshold reaches" in model.summary()
    assert "No threshold reaches" not in model.set_threshold("f1").summary()


def test_contributions_recover_planted_columns(classifier):
    random = np.random.default_rng(0)
    y = np.arange(300) < 30
    train, new = (pd.DataFrame(random.normal(size=(300, 6)), columns=list("abcdef")) for _ in "12")
    for table in (train, new):
        table.loc[:14, "b"] += 6
        table.loc[15:29, "e"] -= 6
    first = classifier().fit(train, y).contributions(new[y]).idxmax(axis=1)
    assert (first == ["b"] * 15 + ["e"] * 15).mean() >= 0.9


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"threshold": 1.5}, "between 0 and 1"),
        ({"prevalence": 2}, "share between 0 and 1"),
        ({"pos_label": "x"}, "the classes are 0, 1"),
        ({"cv": 1}, "from 2 to 100"),
        ({"c": -1}, "c must be positive"),
        ({"shape": (1, 2)}, "cannot hold 3 features"),
        ({"shape": "2x5"}, "'auto', 'vector' or 'square'"),
        ({"n_neighbors": 0}, "n_neighbors must be a positive integer"),
    ],
)
def test_a_bad_parameter_is_refused_and_leaves_no_model(blobs, params, message):
    x, y = blobs()
    model = EMatMHKSClassifier(cv=2).fit(x, y).set_params(**params)
    with pytest.raises(InputError, match=message):
        model.fit(x, y)
    with pytest.raises(NotFittedError):
        model.predict(x)


def with_info(info):
    """A classifier whose fits give this info."""
    record = Method(fit=lambda *given: (fit_centroid(*given)[0], info), score=score_centroid)
    return as_classifier(record, cv=2)


@pytest.mark.parametrize("info", [None, {}, {"steps": 3}])
def test_a_method_needs_no_status(blobs, info):
    x, y = blobs()
    model = with_info(info).fit(x, y)
    assert model.status_ == Status.OK
    assert np.array_equal(model.predict(x), y)


def test_a_status_in_a_dict_counts(blobs):
    with pytest.raises(InputError, match=r"failed \(non_finite\)"):
        with_info({"status": int(Status.NON_FINITE)}).fit(*blobs())
    with pytest.warns(ConvergenceWarning):
        model = with_info({"status": int(Status.MAX_STEPS)}).fit(*blobs())
    assert "Status max_steps in the final fit and 2 folds" in model.summary()


def test_the_fitted_value_outlives_changes_to_its_estimator(blobs):
    x, y = blobs(gap=1)
    model = EMatMHKSClassifier(cv=2).fit(x, y)
    fitted, expected = model.fitted_, (model.predict(x), model.predict_proba(x))
    model.set_prevalence(0.5).set_params(c=1).fit(x, 1 - y)
    codes, probabilities = fitted.classify(fitted.encode(x))
    assert np.array_equal(fitted.classes[codes], expected[0])
    assert np.array_equal(probabilities, expected[1])
    assert (fitted.prevalence, fitted.positive_index) == (None, 1)
    assert fitted.title.startswith("EMatMHKSClassifier():")


@pytest.mark.parametrize("seed", range(3))
def test_the_summarys_areas_match_scikit_learn_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    y, weight = random.random(200) < 0.2, random.uniform(0, 0.1, 200)
    scores = np.round(random.normal(size=200) + y, 1)
    curve = Curve.of(y, scores, weight)
    assert curve.roc_auc() == pytest.approx(roc_auc_score(y, scores, sample_weight=weight))
    expected = average_precision_score(y, scores, sample_weight=weight)
    assert curve.average_precision() == pytest.approx(expected)
