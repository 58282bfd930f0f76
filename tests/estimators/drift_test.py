from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ucml_jax import InputError, report
from ucml_jax.estimators import (
    AutoClassifier,
    EMatMHKSClassifier,
    check_drift,
    load,
    predict_file,
    save,
)

KINDS = ("drift", "broken_feed")


def sample(rows, seed, share=0.08):
    random = np.random.default_rng(seed)
    y = random.random(rows) < share
    table = {
        "amount": random.lognormal(5 + 1.2 * y, 0.6),
        "age": random.normal(50 - 12 * y, 10),
        "fee": np.where(random.random(rows) < 0.03 + 0.3 * y, random.uniform(1, 3, rows), 0),
        "channel": np.where(random.random(rows) < 0.2 + 0.5 * y, "web", "branch"),
        "shop": [f"s{each}" for each in random.zipf(1.5, rows)],
        "noise": random.choice([0.1, 0.2, 0.3], rows),
    }
    return pd.DataFrame(table), y


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model"
    save(EMatMHKSClassifier(threshold="budget=10%").fit(*sample(2000, 0)), path)
    return load(path)


def moved(model, rows):
    found = check_drift(model, rows).dropna(subset="column")
    return list(zip(found["column"], found["change"], strict=True))


@pytest.mark.parametrize("rows", [1, 8, 60, 3000])
def test_rows_like_trainings_are_seldom_said_to_drift(model, rows):
    assert sum(len(check_drift(model, sample(rows, seed)[0])) > 0 for seed in range(1, 31)) <= 1


@pytest.mark.parametrize("factor", [100, 0.001, 2.54])
@pytest.mark.parametrize("column", ["amount", "age", "fee"])
def test_a_new_unit_is_named_with_its_factor_even_in_a_column_of_mostly_zeros(
    model, column, factor
):
    rows = sample(800, 1)[0]
    found = check_drift(model, rows.assign(**{column: rows[column] * factor})).dropna()
    assert found[["column", "change"]].to_numpy().tolist() == [[column, "scale"]]
    assert found["size"].item() == pytest.approx(factor, rel=0.15)


def test_a_new_unit_shows_in_two_values_among_zeros(model):
    rows = sample(800, 1)[0].assign(fee=np.r_[150.0, 250.0, np.zeros(798)])
    assert moved(model, rows) == [("fee", "scale")]


def test_each_other_kind_of_change_is_named(model):
    rows, part = sample(1000, 1)[0], np.arange(1000) % 4 == 0
    assert moved(model, rows.assign(age=rows["age"].mask(part))) == [("age", "gaps")]
    new_level = rows["channel"].mask(part, "app")
    assert moved(model, rows.assign(channel=new_level)) == [("channel", "new levels")]
    shifted = rows["channel"].mask(~part, "web")
    assert moved(model, rows.assign(channel=shifted)) == [("channel", "distribution")]
    found = check_drift(model, rows.assign(age=rows["age"] + 8)).dropna()
    expected = stats.ks_2samp(sample(2000, 0)[0]["age"], rows["age"] + 8).statistic
    assert found["size"].item() == pytest.approx(expected, abs=0.02)
    assert "above" in found["notice"].item() or "at least" in found["notice"].item()


def test_a_change_counts_by_reliance_and_by_the_number_of_rows(model):
    rows, part = sample(4000, 1)[0], np.arange(4000) % 11 == 0
    both = rows.assign(age=rows["age"].mask(part), noise=rows["noise"].mask(part))
    assert moved(model, both) == [("age", "gaps")]
    older = rows.assign(age=rows["age"] + 6)
    assert (moved(model, older), moved(model, older[:20])) == ([("age", "distribution")], [])
    assert moved(model, rows.astype({"noise": np.float32})) == []


def test_an_alert_rate_far_from_the_validated_one_is_named(model):
    rows = sample(3000, 1, share=0.3)[0]
    first = check_drift(model, rows).iloc[0]
    assert first["change"] == "alert rate"
    assert first["size"] == pytest.approx(model.predict(rows).mean() / 0.1, rel=0.01)


def test_a_stated_prevalence_is_what_new_rows_are_compared_with():
    balanced, rows = (
        EMatMHKSClassifier(pos_label=True).fit(*sample(2000, 0, 0.5)),
        sample(2000, 1)[0],
    )
    assert ("age", "distribution") in moved(balanced, rows)
    assert check_drift(balanced.set_prevalence(0.08), rows).empty


def test_chunks_a_table_and_a_file_give_the_same_findings(model, tmp_path):
    rows = sample(2500, 1)[0].eval("amount = amount * 100")
    rows.to_csv(tmp_path / "new.csv", index=False)
    whole = check_drift(model, rows)
    pd.testing.assert_frame_equal(
        check_drift(model, pd.read_csv(tmp_path / "new.csv", chunksize=300)), whole
    )
    notices = predict_file(model, tmp_path / "new.csv", tmp_path / "out.csv").notices
    assert [notice for notice in notices if notice.kind in KINDS] == whole["notice"].tolist()
    with pytest.raises(InputError, match="one of the model's labels for each row"):
        check_drift(model, rows, [True])


def test_a_first_release_file_says_that_it_holds_no_profile():
    old = load(next((Path(__file__).parent / "version_1").glob("*.ucml")))
    row = {column.name: None for column in old.encoder_.columns}
    assert "holds no profile" in check_drift(old, [row])["notice"].iloc[-1]


def alarms(rows, seed):
    """A flag on 3% of the rows that tells much, and a shop of which each has its own risk."""
    random = np.random.default_rng(seed)
    alarm = random.random(rows) < 0.03
    shop = np.where(
        random.random(rows) < 0.5, random.integers(50, size=rows), random.integers(50, 150, rows)
    )
    y = random.random(rows) < np.where(alarm, 0.8, np.where(shop < 10, 0.4, 0.02))
    table = {
        "alarm": alarm * 1,
        "state": np.where(alarm, "on", "off"),
        "shop": [f"s{s}" for s in shop],
    }
    return pd.DataFrame(table).assign(load=random.normal(9 + y)), y


@pytest.fixture(scope="module")
def alarmed(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model"
    save(EMatMHKSClassifier(cv="rows").fit(*alarms(2000, 0)), path)
    return load(path)


@pytest.mark.parametrize(("column", "value"), [("alarm", 0), ("state", "off"), ("load", 0)])
def test_a_stuck_column_is_named_as_broken(alarmed, column, value):
    rows = alarms(2000, 1)[0].assign(**{column: value})
    found = check_drift(alarmed, rows).dropna()
    assert found[["column", "change", "broken"]].to_numpy().tolist() == [[column, "stuck", True]]
    assert not moved(alarmed, rows[: 1 if column == "load" else 60])


def test_a_flag_that_has_stopped_is_no_broken_feed_if_few_positives_had_it():
    random = np.random.default_rng(0)
    holiday = random.random(2000) < 0.04
    y = random.random(2000) < np.where(holiday, 0.25, 0.08)
    rows = pd.DataFrame({"holiday": holiday * 1, "load": random.normal(9 + y / 2)})
    found = check_drift(EMatMHKSClassifier(cv="rows").fit(rows, y), rows.assign(holiday=0))
    assert found.dropna()[["change", "broken"]].to_numpy().tolist() == [["stuck", False]]


def test_a_change_among_the_levels_past_the_commonest_is_seen(alarmed):
    assert not any(moved(alarmed, alarms(rows, rows)[0]) for rows in (50, 500, 2000, 20_000))
    rows = alarms(2000, 1)[0]
    common = alarmed.encoder_.columns[2].levels
    shop = rows["shop"].where(rows["shop"].isin(common), np.resize(["s60", "s61", "s62"], 2000))
    assert not {"s60", "s61", "s62"} & {*common}
    assert moved(alarmed, rows.assign(shop=shop)) == [("shop", "distribution")]


def test_a_broken_feed_stands_out_from_a_season(model, tmp_path):
    rows = sample(3000, 1)[0].eval("amount = amount * 1.7").eval("age = age + 8")

    def notices(table):
        table.to_csv(tmp_path / "new.csv", index=False)
        found = predict_file(model, tmp_path / "new.csv", tmp_path / "out.csv").notices
        return [notice for notice in found if notice.kind in KINDS and "flagged" not in notice]

    assert not check_drift(model, rows)["broken"].any()
    (season,) = notices(rows)
    assert all(word in season for word in ("'amount'", "'age'", "Also moved"))
    broken, _ = notices(rows.eval("fee = fee * 100"))
    assert (season.kind, broken.kind) == KINDS
    assert broken.endswith("'fee' is about 100 times as large as in training. Check its unit.")


def test_an_empty_column_is_a_finding_and_no_error(model):
    assert moved(model, sample(100, 1)[0].assign(age=None)) == [("age", "gaps")]


@pytest.mark.filterwarnings("error")
def test_new_entities_are_expected_but_other_new_levels_are_not():
    random = np.random.default_rng(0)
    member = np.arange(1000) // 8
    y = (random.random(125) < 0.2)[member]
    rows = pd.DataFrame({"member_id": [f"m{m}" for m in member], "load": random.normal(9 + y)})
    rows["shop"] = random.choice(["a", "b"], 1000)
    model = EMatMHKSClassifier().fit(rows, y)
    new = rows.assign(member_id="x" + rows["member_id"])
    model.predict(new)
    assert not moved(model, new)
    with pytest.warns(UserWarning, match=r"unknown: 1,000 in 'shop' \('c'\)\.$"):
        model.predict(new.assign(shop="c"))


@pytest.mark.slow
def test_the_profile_holds_no_single_value_and_no_small_count():
    rows, y = sample(300, 0, share=0.04)
    fitted = AutoClassifier(cv=2).fit(rows, y).fitted_
    profile = fitted.profile
    assert profile.counts[profile.counts > 0].min() == 5
    assert not ((profile.magnitudes[..., 0] > 0) & (profile.magnitudes[..., 0] < 5)).any()
    encoded = fitted.encode(rows, notices=[])
    assert len(np.unique(profile.background[:, 0])) == 8
    for at, name in enumerate(["amount", "age"]):
        assert not np.isin(profile.quantiles[at], rows[name].astype("f4")).any()
        assert not np.isin(profile.background[:, at], encoded[:, at]).any()


def customers(seed):
    """400 customers with eight rows each, which differ only in `noise`."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer_id": [f"c{seed}-{number}" for number in range(400)],
            "shop": random.choice([f"s{number}" for number in range(30)], 400),
            "income": random.lognormal(3, 0.3, 400),
        }
    )
    y = random.random(400) < np.where(table["income"] > 25, 0.5, 0.05)
    rows = np.arange(400).repeat(8)
    return table.iloc[rows].assign(noise=random.normal(size=len(rows))), y[rows]


@pytest.mark.slow
def test_an_entitys_rows_count_as_one_in_drift_and_in_intervals():
    model = EMatMHKSClassifier().fit(*customers(0))
    assert sum(len(check_drift(model, customers(seed)[0])) for seed in range(1, 21)) <= 1
    table, y = customers(1)
    assert check_drift(model, table.assign(income=100 * table["income"]))["broken"].any()
    repeated = report.evaluate(model, table, y).metrics["recall"]
    once = report.evaluate(model, table[::8], y[::8]).metrics["recall"]
    assert repeated.high - repeated.low == pytest.approx(once.high - once.low, rel=0.15)
