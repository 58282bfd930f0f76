"""AutoClassifier on mixed tables: planted rules, many levels, dates, gaps, and its model file."""

import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from sklearn.metrics import roc_auc_score

from ucml_jax import InputError, report
from ucml_jax.estimators import AutoClassifier, load, predict_file, save

KEPT = Path(__file__).parents[1] / "version_2"
QUICK = {"effort": "small", "n_landmarks": 16}

pytestmark = pytest.mark.filterwarnings("ignore::ucml_jax.data.UnseenLevelWarning")


def trees(**params):
    return AutoClassifier(families="trees", **params)


def table(rows, levels=12, seed=0):
    random = np.random.default_rng(seed)
    hours = pd.to_timedelta(random.integers(24 * 700, size=rows), unit="h")
    return pd.DataFrame(
        {
            "amount": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "shop": [f"s{each}" for each in random.integers(levels, size=rows)],
            "item": [f"i{each}" for each in random.integers(12, size=rows)],
            "when": pd.Timestamp("2023-01-01") + hours,
        }
    )


def number(cells):
    return cells.str[1:].astype(int)


RULES = {
    "when": lambda x: (x["when"].dt.day_of_week == 5) & (x["when"].dt.hour < 8),
    "amount": lambda x: x["amount"].isna() & (x["item"] < "i3"),
    "shop": lambda x: (number(x["shop"]) + 5 * number(x["item"])) % 12 == 0,
}


@pytest.mark.parametrize("column", RULES)
def test_a_planted_rule_is_found_and_given_as_the_reason(column):
    x, new = table(2500), table(1000, seed=1)
    model, truth = trees(effort="small").fit(x, RULES[column](x)), RULES[column](new)
    assert roc_auc_score(truth, model.decision_function(new)) > 0.995
    reasons = model.contributions(new[truth]).idxmax(axis=1)
    assert reasons.isin([column] if column == "when" else [column, "item"]).all()
    assert column != "shop" or "shop × item" in model.summary()


@pytest.mark.slow
def test_thousands_of_levels_are_told_apart_and_a_new_one_is_ordinary(tmp_path):
    x, new = table(16_000, 2000), table(2000, 2000, seed=1)
    y, truth = (number(rows["shop"]) % 10 == 3 for rows in (x, new))
    model = trees(effort="small").fit(x, y)
    assert roc_auc_score(truth, model.decision_function(new)) > 0.98
    assert not any("commonest" in notice for notice in model.notices_)
    save(model, tmp_path / "model")
    respelled = new.assign(shop=new["shop"].str.upper() + " ")
    assert np.array_equal(
        load(tmp_path / "model").predict_proba(respelled), model.predict_proba(new)
    )
    unseen = model.predict_proba(new.assign(shop="other"))[:, 1].mean()
    assert unseen < 0.5 * model.predict_proba(new[truth])[:, 1].mean()


@pytest.mark.slow
@pytest.mark.parametrize("levels", [12, 1200])
def test_shuffled_labels_and_random_ids_score_as_chance_out_of_fold(levels):
    areas = []
    for seed in range(6):
        x, y = table(4000, levels, seed), np.random.default_rng([seed, 1]).random(4000) < 0.1
        model = trees(random_state=seed).fit(x, y)
        assert model.encoder_.kinds["shop"] == "text"
        assert any("no better than chance" in notice for notice in model.notices_)
        areas.append(roc_auc_score(y, model.held_out_decision_function_))
    assert np.mean(areas) == pytest.approx(0.5, abs=0.02)


def test_a_label_that_belongs_to_a_group_is_not_learnt_from_the_groups_name():
    x = table(3000, 300)
    y = np.random.default_rng(1).random(300)[number(x["shop"])] < 0.15

    def auc(cv, groups=None):
        model = trees(effort="small", cv=cv).fit(x, y, groups=groups)
        return roc_auc_score(y, model.held_out_decision_function_)

    assert auc("rows") > 0.85
    assert max(auc(5), auc("rows", x["shop"]), auc(2, x["shop"])) < 0.6


def test_in_time_order_no_later_label_reaches_a_rows_scores(monkeypatch):
    monkeypatch.setattr(
        "ucml_jax.estimators._families.trees.boosting._MOST_ROUNDS", 10
    )  # No choice.
    x, time = table(3000, 200), np.arange(3000)
    y = (number(x["shop"]) % 7 == 0).to_numpy()
    last = time >= time[y][-(y.sum() // 6) + 2]
    changed = x.copy()
    changed.loc[last, "shop"] = x["shop"][last].to_numpy()[::-1]  # The folds stay as they are.
    first, second = (trees().fit(r, y, time=time).held_out_member_scores_ for r in (x, changed))
    assert first[~last].equals(second[~last])
    assert not first[last].equals(second[last])


def test_weights_count_and_a_weight_of_zero_deletes_the_row():
    x = table(1500)
    early, y = np.arange(1500) < 750, (x["item"] == "i1").to_numpy()
    y = np.where(early, y, x["item"] == "i2")
    model = trees(effort="small").fit(x, y, sample_weight=np.where(early, 1, 0.05))
    scores = pd.Series(model.predict_proba(x)[:, 1]).groupby(x["item"]).mean()
    assert scores["i1"] > 0.8 > 0.2 > scores["i2"]
    masked = trees(effort="small").fit(x, y, sample_weight=early)
    deleted = trees(effort="small").fit(x[early], y[early])
    assert np.array_equal(masked.predict_proba(x), deleted.predict_proba(x))


@pytest.mark.slow
def test_several_classes_have_keys_of_their_own_and_are_saved(tmp_path):
    x, new = table(2500), table(500, seed=1)
    y, truth = (np.select([RULES["shop"](r), RULES["when"](r)], ["a", "b"], "c") for r in (x, new))
    model = trees(effort="small", cv=7).fit(x, y)
    assert (model.predict(new) == truth).mean() > 0.97
    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(new), model.predict_proba(new))
    assert load(tmp_path / "model").summary() == model.summary()


@pytest.mark.slow
def test_the_model_does_not_depend_on_the_cores(monkeypatch):
    monkeypatch.setattr("ucml_jax.estimators._families.trees.boosting._MOST_ROUNDS", 10)
    x = table(1200)
    with threadpoolctl.threadpool_limits(1):
        alone = trees().fit(x, RULES["amount"](x)).predict_proba(x)
    monkeypatch.setattr("ucml_jax.estimators._families.trees.boosting._cores", lambda: 12)
    monkeypatch.setattr("ucml_jax.estimators._families.trees.boosting._ROWS_PER_THREAD", 600)
    assert np.array_equal(trees().fit(x, RULES["amount"](x)).predict_proba(x), alone)


@pytest.mark.slow
def test_kernel_machines_that_are_clearly_behind_are_spared_the_later_folds(tmp_path):
    x = table(2000)
    model = AutoClassifier(**QUICK).fit(x, RULES["shop"](x))
    kernels = model.members_[~model.members_["member"].str.contains("trees")]
    assert len(kernels) == 4
    assert not kernels["share"].any()
    assert model.held_out_member_scores_.notna().sum().tolist() == [400] * 4 + [2000] * 2
    assert not np.isnan(model.held_out_decision_function_).any()
    assert any("clearly behind" in notice for notice in model.notices_)
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").member_scores(x).equals(model.member_scores(x))


@pytest.mark.slow
@pytest.mark.parametrize("blend", ["weighted", "mean", "best"])
def test_the_score_is_the_weighted_sum_of_the_members(blend, blobs):
    x, y = blobs(gap=1)
    model = AutoClassifier(**QUICK, blend=blend).fit(x, y)
    head, shares = model.fitted_.heads[0], model.members_["share"]
    expected = head.log_odds(model.member_scores(x).to_numpy() @ head.model["blend"].weights)
    np.testing.assert_allclose(
        model.decision_function(x), expected - head.threshold.value, atol=1e-4
    )
    assert shares.sum() == pytest.approx(1)
    assert (shares > 0).sum() in {"weighted": range(2, 7), "mean": [6], "best": [1]}[blend]


@pytest.mark.slow
def test_without_openmp_it_fits_the_kernel_machines_and_names_the_remedy(blobs, monkeypatch):
    class Broken:
        def find_spec(self, name, *_):
            if name == "lightgbm":
                raise OSError("libgomp.so.1: cannot open shared object file")

    x, y = blobs()
    expected = AutoClassifier(**QUICK, families="kernels").fit(x, y).predict_proba(x)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "meta_path", [Broken(), *sys.meta_path])
    with pytest.warns(RuntimeWarning, match="without trees.*libgomp.so.1.*brew install") as said:
        model = AutoClassifier(**QUICK).fit(x, y)
    assert said[0].filename == __file__
    assert "Fitted without trees" in model.summary()
    assert np.array_equal(model.predict_proba(x), expected)
    with pytest.raises(InputError, match=r"No trees can be fitted.*OpenMP"):
        trees().fit(x, y)
    test_the_kept_file_with_trees_still_opens()  # Scoring needs no LightGBM.


def test_the_kept_file_with_trees_still_opens():
    """This file must never be written again: every release has to read it."""
    rows, model = pd.read_csv(KEPT / "auto_trees.csv"), load(KEPT / "auto_trees.ucml")
    assert model.predict_proba(rows)[:, 1] == pytest.approx(rows["probability"], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("forests/deep trees/child", lambda a: np.where(a > 2, 1, a)),  # A loop.
        ("forests/deep trees/child", lambda a: np.where(a > 0, a.shape[1] - 1, a)),
        ("forests/deep trees/child", lambda a: -a),
        ("forests/deep trees/child", lambda a: a.astype("f4")),
        ("forests/deep trees/feature", lambda a: a + 1000),
        ("forests/deep trees/feature", lambda a: a - 1),
        ("forests/deep trees/value", lambda a: a * np.nan),
        ("forests/deep trees/value", lambda a: a[1:]),
        ("statistics/cells", lambda a: a[::-1]),
        ("statistics/keys", lambda a: a[:, 1:]),
        ("statistics/keys", lambda a: a[:0]),
        ("../blend/weights", lambda a: a[1:]),
    ],
)
def test_damaged_trees_are_refused(tmp_path, name, change):
    name = f"heads/0/model/trees/{name}.npy".replace("trees/../", "")
    with (
        zipfile.ZipFile(KEPT / "auto_trees.ucml") as old,
        zipfile.ZipFile(tmp_path / "m", "w") as new,
    ):
        for member in old.namelist():
            with new.open(member, "w") as file:
                if member == name:
                    np.save(file, change(np.load(io.BytesIO(old.read(member)))))
                else:
                    file.write(old.read(member))
    with pytest.raises(InputError, match="is damaged"):
        load(tmp_path / "m")


def test_reasons_name_an_interval_around_the_mean_and_a_level_with_their_values(tmp_path):
    def rule(x):
        return (x["amount"].abs() < 0.3) & x["shop"].isin(["s1", "s2", "s3"])

    x, new = table(2500), table(600, seed=1)
    new.to_csv(tmp_path / "new.csv", index=False)
    model = trees(effort="small").fit(x, rule(x))
    predict_file(model, tmp_path / "new.csv", tmp_path / "out.csv", top=15, reasons=3)
    out = pd.read_csv(tmp_path / "out.csv", dtype=str)
    for _, row in out.iterrows():
        cells = new.iloc[int(row["line"]) - 2]
        given = {row[f"reason_{n}"]: row[f"reason_{n}_value"] for n in (1, 2)}
        assert given == {"amount": str(cells["amount"]), "shop": cells["shop"]}
        assert float(row["reason_2_effect"]) > 2
    falls = report.evaluate(model, new, rule(new)).importances()["mean"]
    assert falls[["amount", "shop"]].min() > 0.4 > 0.05 > falls[["item", "when"]].max()
