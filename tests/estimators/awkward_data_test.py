"""One battery of awkward data, over every registered estimator."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

from ucml_jax import InputError
from ucml_jax.data import UnseenLevelWarning
from ucml_jax.estimators._fitting import fit as training


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(20, 180), (30, 30)])
def test_renaming_or_swapping_labels_changes_no_score(classifier, blobs, sizes):
    x, y = blobs(*sizes, gap=1.5)
    reference = classifier(cv=3).fit(x, y)
    for common, rare in [("ok", "fraud"), (0, 3), (1, -1), (True, False)]:
        model = classifier(cv=3).fit(x, np.where(y, rare, common))
        column = model.classes_.tolist().index(rare)
        assert model.pos_label_ == (rare if sizes[0] < sizes[1] else max(rare, common))
        assert np.array_equal(model.predict_proba(x)[:, column], reference.predict_proba(x)[:, 1])
        assert np.array_equal(model.predict(x) == rare, reference.predict(x) == 1)
        assert np.array_equal(model.decision_function(x) > 0, model.predict(x) == model.classes_[1])


def test_naming_the_larger_class_changes_only_the_reporting(classifier, blobs):
    (x, y), (new, _) = blobs(gap=1.5), blobs(gap=1.5, seed=1)
    usual, named = classifier().fit(x, y), classifier(pos_label=0).fit(x, y)
    assert named.pos_label_ == 0
    assert named.threshold_ == pytest.approx(1 - usual.threshold_)
    assert np.array_equal(named.predict_proba(new), usual.predict_proba(new))
    assert np.array_equal(named.predict(new), usual.predict(new))


@pytest.mark.parametrize("rare", [2, 3, 5])
def test_few_minority_rows_shrink_the_folds_and_say_so(classifier, blobs, rare):
    model = classifier().fit(*blobs(rare, 30))
    x, y = blobs(seed=1)
    assert balanced_accuracy_score(y, model.predict(x)) > 0.85
    assert f"in {rare} stratified folds" in model.summary()
    assert f"Only {rare} rows of '1'" in model.summary()
    assert (f"has {rare} rows, so there are {rare} folds" in model.summary()) == (rare < 5)


def test_one_minority_row_or_one_class_is_refused(classifier, blobs):
    x, y = blobs(1, 50)
    with pytest.raises(InputError, match=r"'fraud' has 1 row, and each class needs at least 2"):
        classifier().fit(x, np.where(y, "fraud", "ok"))
    with pytest.raises(InputError, match="only one class, 'ok'"):
        classifier().fit(x, ["ok"] * len(x))


@pytest.mark.parametrize("common", [30, 60])
def test_even_classes(classifier, blobs, common):
    x, y = blobs(seed=1)
    assert balanced_accuracy_score(y, classifier().fit(*blobs(30, common)).predict(x)) > 0.95


@pytest.mark.slow
def test_ten_thousand_to_one(classifier, blobs):
    x, y = blobs(2, 20_000, gap=6)
    held_out = np.append(np.flatnonzero(y)[0], np.flatnonzero(y == 0)[:200])
    model = classifier(cv=[(np.setdiff1d(np.arange(len(y)), held_out), held_out)]).fit(x, y)
    x, y = blobs(gap=6, seed=1)
    assert roc_auc_score(y, model.decision_function(x)) > 0.99
    assert balanced_accuracy_score(y, model.predict(x)) > 0.85


@pytest.mark.slow
def test_three_classes_are_each_fitted_against_the_rest(classifier):
    random = np.random.default_rng(0)
    codes = np.repeat([0, 1, 2], [20, 120, 10])
    x, new = 7 * np.eye(3)[codes] + random.normal(size=(2, 150, 3))
    y = np.array(["b", "c", "a"])[codes]
    model = classifier().fit(x, y)
    assert balanced_accuracy_score(y, model.predict(new)) > 0.95
    assert model.predict_proba(new).mean(0) == pytest.approx([10 / 150, 20 / 150, 0.8], abs=0.04)
    assert model.pos_label_ is None
    assert model.threshold_.shape == (3,)


ODD_COLUMNS = {
    "constant": lambda x, y: np.c_[x, np.full(len(x), 7.0)],
    "duplicated": lambda x, y: np.c_[x, x],
    "collinear": lambda x, y: np.c_[x, x @ [1, -2, 3]],
    "separating": lambda x, y: np.c_[x, y],
    "all missing": lambda x, y: np.c_[x, np.full(len(x), np.nan)],
    "one": lambda x, y: x[:, :1],
    "prime": lambda x, y: np.c_[x, x**2, x[:, 0] ** 3],
}


@pytest.mark.slow
@pytest.mark.parametrize("change", ODD_COLUMNS.values(), ids=ODD_COLUMNS)
def test_odd_columns(classifier, blobs, change):
    (x, y), (new, truth) = blobs(), blobs(seed=1)
    model = classifier(cv=3).fit(change(x, y), y)
    assert np.isfinite(model.decision_function(change(new, truth))).all()
    assert balanced_accuracy_score(truth, model.predict(change(new, truth))) > 0.9


@pytest.mark.slow
def test_more_columns_than_rows(classifier, blobs):
    model = classifier().fit(*blobs(8, 32, columns=61, gap=1.5))
    x, y = blobs(columns=61, gap=1.5, seed=1)
    assert balanced_accuracy_score(y, model.predict(x)) > 0.9


def test_offsets_scales_and_constant_columns_change_nothing(classifier, blobs):
    (x, y), (new, _) = blobs(gap=1.5), blobs(gap=1.5, seed=1)

    def moved(rows):
        return np.c_[rows * [1, 1e-9, 1e12] + [1e9, 0, 0], np.ones(len(rows))]

    plain, model = classifier().fit(x, y), classifier().fit(moved(x), y)
    assert model.predict_proba(moved(new)) == pytest.approx(plain.predict_proba(new), abs=1e-3)
    assert np.array_equal(model.predict(moved(new)), plain.predict(new))


def test_duplicates_with_both_labels_score_between_the_classes(classifier, blobs):
    x, y = blobs()
    x[np.flatnonzero(y)[:4]] = x[np.flatnonzero(y == 0)[:4]] = 2.0
    first, second = (
        classifier().fit(x, y).predict_proba([[0] * 3, [2] * 3, [4] * 3]) for _ in "ab"
    )
    assert np.array_equal(first, second)
    assert first[0, 1] < first[1, 1] < first[2, 1]


def test_a_row_scores_the_same_alone_and_in_a_batch(classifier, blobs):
    model, (x, _) = classifier().fit(*blobs(gap=1.5)), blobs(60, 540, seed=1)
    alone = [model.decision_function(x[[row]])[0] for row in range(0, 600, 17)]
    assert np.array_equal(alone, model.decision_function(x)[::17])


def test_a_gap_in_a_column_that_had_none_takes_the_training_mean(classifier, blobs):
    x, y = blobs(gap=1.5)
    model = classifier().fit(x, y)
    with_gap = model.decision_function([[np.nan, 1, 1], [50, 1, 1]])[0]
    assert with_gap == pytest.approx(model.decision_function([[x[:, 0].mean(), 1, 1]])[0])


def test_infinity_sparse_and_constant_data_are_refused(classifier, blobs):
    x, y = blobs()
    with pytest.raises(InputError, match="Sparse matrices"):
        classifier().fit(sparse.csr_array(x), y)
    with pytest.raises(InputError, match="Every column is constant"):
        classifier().fit(np.ones_like(x), y)
    x[7, 2] = np.inf
    with pytest.raises(InputError, match="'x2' has 'inf' in row 7, which is infinite"):
        classifier().fit(x, y)


def test_text_ids_and_unseen_levels(classifier, claims):
    model, (table, y) = classifier().fit(*claims()), claims(seed=1)
    assert balanced_accuracy_score(y, model.predict(table)) > 0.9
    assert any("ID-like" in notice and "'claim_id'" in notice for notice in model.notices_)
    table.loc[:2, "channel"] = "phone"
    with pytest.warns(UnseenLevelWarning, match="3 in 'channel'"):
        model.predict(table)


def test_an_object_array_may_hold_text(classifier, claims):
    table, y = claims()
    cells = table.to_numpy(object)
    by_name, by_position = classifier(cv=2).fit(table, y), classifier(cv=2).fit(cells, y)
    assert np.array_equal(by_position.predict_proba(cells), by_name.predict_proba(table))


def test_columns_are_matched_by_name(classifier, claims):
    model, (table, _) = classifier(cv=2).fit(*claims()), claims(seed=1)
    changed = table.iloc[:, ::-1].drop(columns="claim_id").assign(extra="x")
    assert np.array_equal(model.predict_proba(changed), model.predict_proba(table))
    with pytest.raises(InputError, match="missing: 'age', 'region'"):
        model.predict(table.drop(columns=["age", "region"]))


@pytest.mark.slow
def test_shuffled_labels_score_at_chance(classifier, blobs):
    held_out, own = [], []
    for seed in range(3):
        x, y = blobs(30, 170, columns=12, gap=0, seed=seed)
        held_out.append(balanced_accuracy_score(y, cross_val_predict(classifier(cv=2), x, y, cv=2)))
        own.append(roc_auc_score(y, classifier().fit(x, y).fitted_.heads[0].scores))
    assert np.mean(held_out) == pytest.approx(0.5, abs=0.08)
    assert np.mean(own) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "b", None] * 4, r"y is missing \(NaN\) at position 2"),
        (pd.Series(["a", 1] * 6), "mixes text"),
        ([0, 1] * 5, r"y has shape \(10,\), but X has 12 rows"),
    ],
)
def test_unusable_labels_are_refused(classifier, labels, message):
    with pytest.raises(InputError, match=message):
        classifier().fit(np.eye(12), labels)


@pytest.mark.parametrize("limit", ["MAX_WIDTH", "MAX_CELLS", "MAX_ROWS_TIMES_MODELS"])
def test_data_past_a_limit_is_refused(classifier, blobs, monkeypatch, limit):
    monkeypatch.setattr(training, limit, 2)
    with pytest.raises(InputError, match="the limit is 2"):
        classifier().fit(*blobs())
