"""With no options, a fit's figures and its threshold hold on new entities and later dates."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn.over_sampling import SMOTE
from scipy import special
from sklearn.metrics import average_precision_score, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ucml_jax._base.notices import of_kind
from ucml_jax.estimators import (
    AutoClassifier,
    EMatMHKSClassifier,
    UnreachableTargetError,
    load,
    save,
)
from ucml_jax.estimators._families.history import _with_attributes

START = pd.Timestamp("2024-01-01")

pytestmark = pytest.mark.filterwarnings("ignore::ucml_jax.data.UnseenLevelWarning")


def trees(**params):
    return AutoClassifier(effort="small", families="trees", **params)


def customers(seed, count=500, each=5, visit=0):
    """Monthly rows. A customer's label follows two fixed columns, and a luck that none shows."""
    random = np.random.default_rng(seed)
    fixed = pd.DataFrame(
        {
            "customer": [f"C{seed}-{number}" for number in range(count)],
            "tenure": random.integers(70, size=count),
            "age": random.integers(18, 80, count),
            "price": random.normal(60, 20, count).round(1),
        }
    )
    log_odds = (fixed["price"] - 60) / 15 - fixed["tenure"] / 25 - 0.7
    label = random.random(count) < special.expit(log_odds.to_numpy())
    who = np.tile(np.arange(count), each)
    usage = np.random.default_rng([seed, visit + 1]).normal(size=len(who))
    return fixed.iloc[who].reset_index(drop=True).assign(usage=usage), label[who]


def independent(rows, seed, effect=0.0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    return x, random.random(rows) < special.expit(1.2 * x["a"].to_numpy() - 2.8 + effect)


def reported(model, figure):
    lines = (line.strip().rsplit(None, 1) for line in model.summary().splitlines() if line)
    return next(float(line[-1]) for line in lines if line[0] == figure)


def check_on_new_rows(model, new, truth):
    assert recall_score(truth, model.predict(new)) >= 0.8
    true = average_precision_score(truth, model.predict_proba(new)[:, 1])
    assert reported(model, "Average precision") == pytest.approx(true, abs=0.1)
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(truth.mean(), rel=0.25)


@pytest.fixture(scope="module")
def with_history():
    return trees(threshold="recall=80%").fit(*customers(0))


def test_a_fit_with_an_id_holds_on_new_customers(with_history):
    check_on_new_rows(with_history, *customers(1, 4000, 1))
    found = "Found 500 groups of rows that share 'customer', so validation kept related rows in one"
    assert found in of_kind("validation", with_history.notices_)[0]
    assert found in with_history.summary()
    assert not of_kind("leak", with_history.notices_)


def test_a_fit_without_an_id_holds_on_new_customers_and_plain_folds_do_not():
    (x, y), (new, truth) = customers(0), customers(1, 4000, 1)
    x = x.drop(columns="customer")
    check_on_new_rows(trees(threshold="recall=80%").fit(x, y), new, truth)
    plain = trees(threshold="recall=80%", cv="rows").fit(x, y)
    assert "in 5 stratified folds:" in plain.summary()
    assert reported(plain, "Average precision") > 0.95
    assert recall_score(truth, plain.predict(new)) < 0.5


@pytest.mark.parametrize("oversampler", ["copies", "smote"])
def test_a_fit_on_oversampled_rows_holds_on_real_ones(oversampler):
    (x, y), (new, truth) = independent(1500, 0), independent(8000, 1)
    if oversampler == "smote":
        x, y = SMOTE(random_state=0).fit_resample(x, y)
    else:
        rows = np.repeat(np.arange(1500), 1 + 4 * y)
        x, y = x.iloc[rows], y[rows]
    model = trees(threshold="recall=80%").fit(x, y)
    assert recall_score(truth, model.predict(new)) >= 0.78
    true = roc_auc_score(truth, model.decision_function(new))
    assert reported(model, "ROC AUC") == pytest.approx(true, abs=0.06)
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(truth.mean(), rel=0.3)


def test_history_helps_known_customers_and_adds_nothing_to_new_ones(with_history, tmp_path):
    (known, y), (new, _) = customers(0, each=1, visit=1), customers(1)
    strangers = known.assign(customer=new["customer"][:500])
    scores = [with_history.predict_proba(rows)[:, 1] for rows in (known, strangers)]
    assert average_precision_score(y, scores[0]) > 0.99
    assert average_precision_score(y, scores[1]) < 0.9
    assert reported(with_history, "Average precision, known entities") > 0.95
    assert history_of(with_history, strangers) == pytest.approx(0, abs=1e-3)
    save(with_history, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(known)[:, 1], scores[0])
    assert load(tmp_path / "model").summary() == with_history.summary()


def history_of(model, rows):
    """How far the rows' log-odds are from those of the blend of the members alone."""
    head = model.fitted_.heads[0]
    blend = head.log_odds(model.member_scores(rows).to_numpy() @ head.model["blend"].weights)
    return special.logit(model.predict_proba(rows)[:, 1]) - blend


def test_a_new_customer_never_gets_the_history_of_a_similar_number():
    x, y = customers(0)
    numbers = 100_000 + 2 * np.random.default_rng(0).choice(450_000, 500, replace=False)
    model = trees().fit(x.assign(customer=np.tile(numbers, 5)), y)
    known = x[:500].assign(customer=numbers)
    assert np.array_equal(history_of(model, known) > 0, y[:500])
    assert history_of(model, known.assign(customer=numbers + 1)) == pytest.approx(0, abs=1e-3)


def test_a_key_is_lengthened_by_all_that_stays_the_same_so_that_no_stranger_matches():
    x, _ = customers(0)
    x = x.drop(columns="customer").assign(rare=np.random.default_rng(0).random(len(x)) < 0.02)
    assert list(x) == ["tenure", "age", "price", "usage", "rare"]
    assert _with_attributes(x.to_numpy(float), (0, 1), [0, 1, 2, 3, 4]) == (0, 1, 2)


def test_a_customer_of_four_rows_has_no_history():
    x, y = customers(0, each=4)
    assert history_of(trees().fit(x, y), x) == pytest.approx(0, abs=1e-3)


def test_a_refusal_names_a_precision_that_new_and_known_customers_both_support():
    x, _ = customers(0, each=6)
    random = np.random.default_rng(0)
    luck = np.tile(random.normal(size=500), 6)
    y = random.random(3000) < special.expit(luck + x["usage"].to_numpy() * 2 - 2.5)
    model = trees().fit(x, y)
    assert "known entities" in model.summary()
    head = model.fitted_.heads[0]
    # Either kind of score may be the one that supports less.
    for known in (head.known_scores, head.scores + random.normal(0, 3 * head.scores.std(), 3000)):
        heads = (head._replace(known_scores=known),)
        model.set_fitted(type(model.fitted_)(**model.fitted_.__getstate__() | {"heads": heads}))
        with pytest.raises(UnreachableTargetError) as refusal:
            model.set_threshold("precision=99%")
        assert model.set_threshold(refusal.value.best).threshold == refusal.value.best


def days(first, last, seed, effects):
    """25 rows a day, whose log-odds that day's effect moves."""
    day = np.repeat(np.arange(first, last), 25)
    x, y = independent(len(day), seed, effects[day])
    return x.assign(filed=START + pd.to_timedelta(day, unit="D")), y


def test_a_fit_on_clustered_dates_holds_on_later_ones():
    effects = np.random.default_rng(0).normal(0, 1.3, 500)
    model = trees(threshold="recall=80%").fit(*days(0, 150, 0, effects))
    check_on_new_rows(model, *days(150, 500, 1, effects))
    assert "the time in 'filed', so validation tested only later rows." in model.summary()
    assert model.set_threshold("alerts_per_day=2").fitted_.validation.rows_per_day == 25


def test_one_very_bad_spell_neither_makes_a_period_nor_flattens_the_probabilities():
    effects = np.where(abs(np.arange(300) - 70) < 6, 5.0, -1.0)
    (x, y), (new, truth) = days(0, 120, 0, effects), days(120, 300, 1, effects)
    assert y[abs(x["filed"].dt.day_of_year - 71) < 6].sum() > 0.6 * y.sum()
    model = trees().fit(x, y, time=x["filed"])
    assert np.bincount(model.fitted_.validation.periods).min() >= 100
    assert "no better than chance" not in model.summary()
    probability = model.predict_proba(new)[:, 1]
    assert roc_auc_score(truth, probability) > 0.7
    assert np.quantile(probability, 0.95) > 3 * np.quantile(probability, 0.05)


@pytest.mark.parametrize("make", [trees, EMatMHKSClassifier])
def test_a_column_that_runs_with_the_time_moves_no_score(make):
    x, y = days(0, 120, 0, np.linspace(-1, 1, 120))
    x["ticket"] = np.argsort(np.argsort(x["filed"])) / 2
    model = make().fit(x, y, time=x["filed"])
    assert any(
        "'filed'" in each and "'ticket'" in each for each in of_kind("column", model.notices_)
    )
    later = x.assign(filed=x["filed"] + pd.Timedelta(weeks=30), ticket=x["ticket"] + 500)
    assert np.array_equal(model.predict_proba(later), model.predict_proba(x))


def test_a_panel_is_validated_on_later_rows_of_other_customers():
    (x, y), (new, truth) = customers(0, each=8), customers(1, 4000, 1)
    month = np.arange(4000) // 500
    model = trees(threshold="recall=80%").fit(x, y, groups=x["customer"], time=month)
    assert "folds in time order, with groups kept apart" in model.summary()
    assert np.isnan(model.held_out_decision_function_[month == 0]).all()
    assert recall_score(truth, model.predict(new)) >= 0.8
    true = roc_auc_score(truth, model.decision_function(new))
    assert reported(model, "ROC AUC") == pytest.approx(true, abs=0.08)


@pytest.mark.filterwarnings("ignore:Possible leak")
@pytest.mark.parametrize("case", ["rare rows first", "rare rows last", "a class that ends early"])
def test_a_time_that_nobody_asked_for_never_makes_a_fit_fail(case):
    x, y = independent(480, 0, 0.3)
    day = np.random.default_rng(0).integers(20, 200, 480)
    early = np.random.default_rng(1).integers(20, size=480)
    if case == "a class that ends early":
        day = np.where(y, day // 2, np.where(x["b"] > 1, early // 4, day))
        y = np.where(y, "fraud", np.where(x["b"] > 1, "paper", "ok"))
    else:
        day = np.where(y, early if case == "rare rows first" else 200 + early.clip(max=2), day)
    model = EMatMHKSClassifier().fit(x.assign(filed=START + pd.to_timedelta(day, unit="D")), y)
    assert set(model.fitted_.validation.codes) == set(range(len(model.classes_)))
    assert "A class occurs only early or only late in 'filed'" in model.summary()


def test_rows_without_weight_play_no_part_in_the_search():
    x, y = customers(0, count=100)
    x = x.drop(columns="customer")
    kept = np.arange(500) % 11 > 0
    masked, deleted = (
        EMatMHKSClassifier().fit(x, y, kept),
        EMatMHKSClassifier().fit(x[kept], y[kept]),
    )
    assert "whole groups" in masked.summary()
    assert masked.summary() == deleted.summary()


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_under_metadata_routing_a_search_hands_on_its_groups_unasked(blobs, in_pipeline):
    model = EMatMHKSClassifier(cv=2)
    grid = {"c": [0.01, 1]}
    if in_pipeline:
        model = make_pipeline(StandardScaler(), model)
        grid = {"ematmhksclassifier__c": grid["c"]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(model, grid, cv=GroupKFold(2), error_score="raise")
        best = search.fit(*blobs(), groups=np.arange(200) // 4).best_estimator_
    assert "folds of whole groups" in (best[-1] if in_pipeline else best).summary()
