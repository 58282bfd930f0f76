"""Reasons, the top of a ranking, amounts, alerts per day and retraining, through the command."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ucml_jax import cli, data, estimators

FIT = "fit past.csv --target=outcome --time=day --drop=note --method=ematmhks"
KEPT = Path(__file__).parents[1] / "estimators" / "version_2"


def claims(rows, seed):
    random = np.random.default_rng(seed)
    fraud = random.random(rows) < 0.08
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) // 25, unit="D"),
            "amount": random.lognormal(5, 1.2, rows).round(2),
            "age": random.normal(50 - 15 * fraud, 10).round(),
            "channel": np.where(random.random(rows) < 0.2 + 0.5 * fraud, "=web", "branch"),
            "note": "x",
            "outcome": np.where(fraud, "fraud", "ok"),
        }
    )


@pytest.fixture
def ucml(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    claims(1500, 0).to_csv("past.csv", index=False)
    claims(2500, 1).to_csv("new.csv", index=False)

    def run(line, status=0):
        found, printed = cli.main(shlex.split(line)), capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out

    return run


def test_top_is_the_head_of_the_whole_ranking_and_reasons_have_values_and_effects(ucml):
    ucml(f"{FIT} --model=m")
    ucml("predict new.csv --model=m --output=all.csv --ranked --reasons=2 --keep=day")
    said = ucml("predict new.csv --model=m --output=top.csv --top=40 --reasons=2 --keep=day")
    assert "Wrote the top 40 of 2,500 rows" in said
    top = pd.read_csv("top.csv", dtype={"reason_1_value": str, "reason_2_value": str})
    assert Path("top.csv").read_text().splitlines() == Path("all.csv").read_text().splitlines()[:41]
    rows = claims(2500, 1).iloc[top["line"] - 2]
    falls = estimators.load("m").contributions(rows)
    assert top["reason_1"].tolist() == falls.idxmax(axis=1).tolist()
    assert top["reason_1_effect"].tolist() == pytest.approx(falls.max(axis=1).tolist(), rel=1e-3)
    for name, value, (_, row) in zip(
        top["reason_1"], top["reason_1_value"], rows.iterrows(), strict=True
    ):
        assert value == f"{row[name] + 0:g}"
    assert set(top["reason_2_value"][top["reason_2"] == "channel"]) == {"'=web"}


def test_an_amount_decides_the_flags_and_the_ranking_and_saves_money(ucml):
    ucml(f"{FIT} --model=m --amount=AMOUNT --threshold=alert_cost=30")
    ucml("predict new.csv --model=m --output=out.csv --ranked")
    out = pd.read_csv("out.csv")
    rows = claims(2500, 1).iloc[out["line"] - 2].reset_index()
    assert out["expected_loss"].to_numpy() == pytest.approx(out["probability"] * rows["amount"])
    assert out["expected_loss"].is_monotonic_decreasing
    flagged, loss = out["prediction"] == "fraud", rows["amount"] * (rows["outcome"] == "fraud")
    assert flagged.equals(out["expected_loss"] >= 30)
    model = estimators.load("m")
    assert np.array_equal(model.decision_function(rows) < 0, flagged)
    assert model.threshold_ == pytest.approx(30)
    best_by_probability = (30 - loss)[np.argsort(-out["probability"])].cumsum().min()
    assert (30 - loss)[flagged].sum() < best_by_probability
    assert f"{loss[~flagged].sum():,.2f}" in ucml("evaluate new.csv --model=m --output=r.html")


def test_recall_counts_amounts_and_unusable_ones_are_named():
    rows = claims(1500, 0)
    x, y = rows[["amount", "age", "channel"]], rows["outcome"] == "fraud"
    model = estimators.EMatMHKSClassifier(amount="amount", threshold="recall=80%", confidence=None)
    model.fit(x, y)
    flagged = model.held_out_decision_function_ > 0
    assert 0.8 <= np.average(flagged[y], weights=x["amount"][y]) < 0.85
    assert flagged[y].mean() < 0.7
    with pytest.warns(UserWarning, match="'amount' is negative in 1 row"):
        assert not model.predict({"amount": -5, "age": 10, "channel": "=web"})[0]


def test_alerts_per_day_gives_so_many_on_later_days(ucml):
    ucml(f"{FIT} --model=m")
    assert "3.0" in ucml("adjust --model=m --threshold=alerts_per_day=3").split("Alerts a day")[-1]
    flagged = estimators.load("m").predict(claims(2500, 1)) == "fraud"
    assert flagged.sum() / 100 == pytest.approx(3, abs=0.5)
    assert f"{flagged.sum() / 100:.1f}" in ucml("evaluate new.csv --model=m").split("a day")[1]
    assert "every row is flagged" in ucml("adjust --model=m --threshold=alerts_per_day=25")


def test_a_budget_of_one_is_refused(ucml):
    assert "100%" in ucml(f"{FIT} --model=m --threshold=budget=1", status=2)


def test_inspect_and_fit_find_repeated_rows_unless_folds_are_plain(ucml):
    pd.concat([claims(750, 0).drop(columns="day")] * 2).to_csv("past.csv", index=False)
    fit = "fit past.csv --target=outcome --method=ematmhks --model=m"
    for line in ("inspect past.csv --target=outcome", fit):
        assert ucml(line).count("Found 750 rows that repeat another") == 1
    assert "repeat" not in ucml(f"{fit} --cv=rows")


def test_like_repeats_the_whole_recipe_on_several_files(ucml):
    flags = "--param=c=0.3 --folds=3 --seed=7 --amount=amount --missing=50 --positive=fraud"
    ucml(f"{FIT} {flags} --model=old")
    ucml("adjust --model=old --threshold=budget=4%")
    new = claims(2500, 1)
    later = new.drop(columns="note").assign(refund=new["outcome"] == "fraud")
    later[:1000].to_csv("a.csv", index=False)
    later[1000:].iloc[:, ::-1].rename(columns=str.upper).to_csv("b.csv", index=False, sep=";")
    assert "did not have them: 'refund'" in ucml("fit a.csv b.csv --like=old --model=again")
    ucml(f"{FIT.replace('past', 'new')} {flags} --threshold=budget=4% --model=direct")
    again, direct = map(estimators.load, ("again", "direct"))
    assert np.array_equal(again.decision_function(new), direct.decision_function(new))
    assert again.fitted_.recipe == direct.fitted_.recipe
    changed = ucml("fit new.csv --like=old --model=m --time= --drop=day --param=c=2 --folds=2")
    assert "2 stratified folds" in changed
    assert "'note', 'day'" in changed
    assert "c=2" in changed


def test_like_asks_for_the_time_of_a_fit_in_python_only_if_the_file_may_hold_it(ucml):
    rows = claims(1500, 0)
    x = rows[["amount", "age", "channel"]]
    model = estimators.EMatMHKSClassifier().fit(x, rows["outcome"], time=rows["day"])
    estimators.save(model, "old")
    fit = "fit past.csv --like=old --target=outcome --model=m"
    assert "Name it with --time" in ucml(fit, status=2)
    assert "in time order" in ucml(f"{fit} --time=day --groups=")
    x.assign(outcome=rows["outcome"]).to_csv("past.csv", index=False)
    assert "stratified folds" in ucml(fit)


def test_the_recipe_and_the_notes_in_a_model_file_quote_no_single_row(ucml):
    rows = claims(1500, 0).assign(age=lambda table: table["age"].astype(float))
    rows.loc[:3, "channel"] = "embassy"
    rows.loc[7, ["age", "note"]] = 987654.0, "secret"
    rows.to_csv("past.csv", index=False)
    assert "far from the rest" in ucml(f"{FIT} --model=m")
    saved = Path("m").read_bytes()
    assert b'"=web"' in saved
    assert not any(word in saved for word in (b"embassy", b"987654", b"secret"))


def test_stacked_files_share_their_types_and_a_fault_names_its_file(tmp_path):
    a, b = tmp_path / "a.csv", tmp_path / "b.csv"
    a.write_text("zip,seen,y\n1234,,a\n5678,,b\n")
    b.write_text("zip,seen,y\n0123,2024-01-05,a\n0456,2024-01-06,\n")
    rows = data.read_labelled([a, b], target="y")
    assert rows.features["zip"].tolist() == ["1234", "5678", "0123"]
    assert rows.features["seen"].dtype.kind == "M"
    assert any("line 3 of b.csv" in notice for notice in rows.notices)


def test_bad_flags_get_one_clear_line(ucml):
    ucml("fit past.csv --target=outcome --drop=day,note --method=ematmhks --model=m")
    claims(100, 2).drop(columns="age").to_csv("short.csv", index=False)
    predict, evaluate = "predict new.csv --model=m --output=o.csv", "evaluate new.csv --model=m"
    for line, words in {
        f"{predict} --top=0": "--top must be a whole number",
        f"{predict} --amount=channel": "must hold numbers",
        f"{predict} --amount=cost": "Unknown --amount column 'cost'",
        f"{evaluate} --by=shop": "Unknown --by column 'shop'",
        f"{evaluate} --amount=note": "must hold numbers",
        f"{evaluate} --against=new.csv": "not a ucml_jax model",
        "adjust --model=m --threshold=alerts_per_day=3": "fitted with dates as --time",
        "adjust --model=m --threshold=alert_cost=3": "fitted with --amount",
        "adjust --model=m --threshold=budget=20": "alerts_per_day or --top",
        f"{FIT} --model=n --amount=note": "must not be dropped",
        f"{FIT} --model=n --threshold=alerts_per_day=2 --prevalence=1%": "Use budget=S",
        "fit short.csv --like=m --model=n": "model used are missing: 'age'",
        "fit new.csv short.csv --like=m --model=n": "short.csv lacks 'age'",
        "fit new.csv new.csv --like=m --model=n": "each only once",
        "fit new.csv --like=m --model=m": "would overwrite an input",
    }.items():
        assert words in ucml(line, status=2)
    assert not Path("n").exists()
    assert not Path("o.csv").exists()


def test_the_kept_file_with_a_profile_a_recipe_and_amounts_opens_whole():
    model, rows = estimators.load(KEPT / "in_use.ucml"), pd.read_csv(KEPT / "in_use.csv")
    assert model.decision_function(rows) == pytest.approx(rows["decision"], abs=1e-4)
    assert model.fitted_.recipe["time"] == "day"
    found = estimators.check_drift(model, rows.eval("age = age * 12"))
    assert found["column"].dropna().tolist() == ["age"]
    assert model.set_threshold("alerts_per_day=2").threshold_ == pytest.approx(model.threshold_)
