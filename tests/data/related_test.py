"""`find_relations` on tables whose copies, entities and times were planted."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from scipy import special
from sklearn.metrics import adjusted_rand_score

from ucml_jax.data import Encoder
from ucml_jax.data._related import Relations, find_relations

START = pd.Timestamp("2024-01-01")

# An estimator gives the robust encoder, which pools rare levels. Other callers give none.
each_encoder = pytest.mark.parametrize("robust", [False, True], ids=["plain", "robust"])


def find(table, y, robust=True, **given):
    encoder = Encoder.fit(table, robust=True, mark_gaps=True, calendar=True) if robust else None
    return find_relations(table, y, encoder=encoder, **given)


def independent(rows=3000, seed=0, effect=0.0):
    """Rows of which about one in eight is rare. `effect` adds to their log-odds."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    table["age"] = random.integers(18, 80, rows)
    table["plan"] = random.choice(["basic", "plus", "family"], rows)
    log_odds = table["a"] + 0.5 * (table["plan"] == "plus") - 2.6 + effect
    return table, random.random(rows) < special.expit(log_odds.to_numpy())


def customers(count=600, each=5, seed=0):
    """Shuffled rows with their customer's label, and noise of their own in every column."""
    random = np.random.default_rng(seed)
    who = random.permutation(np.repeat(np.arange(count), each))
    table, _ = independent(len(who), seed + 100)
    return table, (random.random(count) < 0.15)[who], who


def together(found, truth):
    """The share of the planted pairs of rows that are in one group."""
    sizes = [pd.Series(0, truth).groupby(by).size() for by in ([truth, found.groups], truth)]
    return np.divide(*(each @ (each - 1) for each in sizes))


@pytest.mark.parametrize("seed", range(6))
def test_independent_rows_have_no_relations(seed):
    table, y = independent(seed=seed)
    random = np.random.default_rng([seed, 1])
    table["opened"] = START + pd.to_timedelta(random.integers(700, size=len(y)), unit="D")
    table["town"] = [f"t{each}" for each in random.integers(300, size=len(y))]
    table["order_id"] = [f"o{each}" for each in range(len(y))]
    assert find(table, y) == Relations()


@pytest.mark.parametrize("rule", ["disc", "corners", "levels", "counts"])
def test_an_interaction_is_no_entity(rule):
    """An additive model's errors agree within its cells, but new rows will share them."""
    table, _ = independent()
    random = np.random.default_rng(1)
    shop, item = random.integers(12, size=(2, len(table)))
    table["shop"] = [f"s{each}" for each in shop]
    table["item"] = [f"i{each}" for each in item]
    table["visits"] = random.integers(40, size=len(table))
    y = {
        "disc": np.hypot(table["a"], table["b"]) < 0.45,
        "corners": table["a"] * table["b"] > 1,
        "levels": (shop + 5 * item) % 12 == 0,
        "counts": abs(table["age"] - table["visits"] - 30) < 3,
    }[rule]
    assert find(table, y) == Relations()


@pytest.mark.parametrize("seed", range(4))
def test_a_sharp_effect_of_one_number_is_no_entity(seed):
    """Grouping by it would leave a target's bound with a handful of independent positives."""
    random = np.random.default_rng([seed, 1])
    length = np.where(random.random(3000) < 0.03, 7, random.integers(1, 150, 3000))
    table, y = independent(seed=seed, effect=np.where(length == 7, 5, -1))
    assert find(table.assign(length=length, comedy=random.integers(2, size=3000)), y) == Relations()


@each_encoder
def test_copies_share_a_group_whatever_their_ids_and_gaps(robust):
    table, y = independent(1000)
    table.loc[::3, "b"] = np.nan
    source = np.random.default_rng(0).permutation(np.repeat(np.arange(1000), 1 + 4 * y))
    copied = table.iloc[source].assign(row_id=[f"r{row}" for row in range(len(source))])
    found = find(copied, y[source], robust)
    assert adjusted_rand_score(source, found.groups) == 1
    assert f"Found {4 * y.sum():,} rows that repeat another, as oversampling" in found.description
    assert (found.key, found.time) == ((), None)
    is_copy = found.sources[:, 0] >= 0
    assert sorted(source[~is_copy]) == list(range(1000))
    assert (source[found.sources[is_copy]] == source[is_copy, None]).all()
    assert find(pd.concat([table, table]), np.tile(y, 2), robust).sources is None


def test_rows_that_repeat_by_chance_are_independent_but_oversampled_ones_are_not():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(4, size=(2000, 5)), columns=list("abcde"))
    y = random.random(2000) < special.expit(table["a"].to_numpy() / 2 - 3.5)
    assert table.duplicated().mean() > 0.5
    found = find(table, y)
    assert found.by_chance
    assert together(found, table.groupby(list(table)).ngroup().to_numpy()) == 1
    assert find(table[list("abc")], y) == Relations()  # Its 64 cells are the effects themselves.
    source = np.repeat(np.arange(2000), 1 + 14 * y)
    found = find(table.iloc[source], y[source])
    assert together(found, source) == 1
    assert not found.by_chance


@each_encoder
@pytest.mark.parametrize("each", [3, 5])
@pytest.mark.parametrize(
    ("name", "spelling"), [("customer_id", "C{}"), ("holder", "C{}"), ("holder", None)]
)
def test_a_column_that_names_the_entity_is_found(name, spelling, each, robust):
    table, y, who = customers(each=each)
    numbers = np.random.default_rng(0).choice(900_000, 600, replace=False)[who] + 100_000
    table[name] = list(map(spelling.format, numbers)) if spelling else numbers
    found = find(table, y, robust)
    assert found.key == (name,)
    assert adjusted_rand_score(who, found.groups) == 1
    assert found.description == f"Found 600 groups of rows that share '{name}'."


def test_a_placeholder_is_no_entity():
    table, y, who = customers()
    is_guest = who < 200
    found = find(table.assign(customer_id=np.where(is_guest, "guest", who.astype(str))), y)
    assert adjusted_rand_score(np.where(is_guest, -1 - np.arange(3000), who), found.groups) == 1


@pytest.mark.parametrize("seed", range(3))
def test_an_entity_without_an_id_is_found_by_its_fixed_columns(seed):
    table, y, who = customers(seed=seed)
    random = np.random.default_rng([seed, 1])
    fixed = {"age": 60, "tenure": 70, "branch": 20}
    for name, values in fixed.items():
        table[name] = random.integers(values, size=600)[who]
    found = find(table, y)
    assert len(found.key) > 1
    assert {*found.key} <= {*fixed}
    assert together(found, who) == 1
    assert found.groups.max() > 400


@pytest.mark.parametrize("seed", range(3))
def test_nearly_equal_rows_are_one_entity(seed):
    _, y, who = customers(seed=seed)
    random = np.random.default_rng([seed, 1])
    x = random.normal(size=(600, 6))[who] + random.normal(0, 0.1, (3000, 6))
    found = find(x, y)
    assert "groups of nearly equal rows" in found.description
    assert together(found, who) > 0.98
    assert found.groups.max() > 300


@pytest.mark.parametrize("ratio", [0.5, 1.0])
def test_interpolated_rows_are_named_with_the_rows_at_their_ends(ratio):
    table, y = independent(1500)
    x, labels = SMOTE(sampling_strategy=ratio, random_state=0).fit_resample(table[list("abcd")], y)
    sources = find(x, labels).sources
    is_named = sources[:, 0] >= 0
    assert is_named[1500:].mean() > 0.95
    assert is_named[:1500].mean() < 0.005
    first, last = x.to_numpy()[sources[is_named].T]
    legs = [np.linalg.norm(x[is_named] - end, axis=1) for end in (first, last)]
    assert sum(legs) == pytest.approx(np.linalg.norm(first - last, axis=1), rel=1e-3)


def dated(kind, seed=0):
    """Rows of 180 days, whose rate rises over them or is each day's own."""
    random = np.random.default_rng([seed, 1])
    day = random.integers(180, size=4000)
    effects = {"drifting": np.linspace(-1.5, 1, 180), "clustered": random.normal(0, 1.2, 180)}
    return *independent(4000, seed, effects[kind][day]), START + pd.to_timedelta(day, unit="D")


@each_encoder
@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d"], ids=["dates", "text"])
@pytest.mark.parametrize("kind", ["drifting", "clustered"])
def test_dates_on_which_the_labels_depend_are_the_time(kind, spelling, robust):
    table, y, dates = dated(kind)
    found = find(table.assign(filed=dates.strftime(spelling) if spelling else dates), y, robust)
    assert found.time_columns == ("filed",)
    assert np.array_equal(found.days, (dates - pd.Timestamp("1970-01-01")).days)
    assert found.groups is None


def test_a_day_that_is_spelled_as_two_integers_is_the_time():
    table, y, dates = dated("clustered")
    found = find(table.assign(month=dates.month, day=dates.day), y)
    assert found.time_columns == ("month", "day")
    assert np.array_equal(pd.Series(found.time).rank(), pd.Series(dates).rank())
    assert found.days is None


def test_under_other_names_the_two_integers_keep_each_days_rows_together():
    table, y, dates = dated("clustered")
    found = find(table.assign(m=dates.month, dd=dates.day), y)
    assert found.key == ("m", "dd")
    assert adjusted_rand_score(dates.day_of_year, found.groups) == 1


@pytest.mark.parametrize(("name", "years"), [("date_of_birth", 10), ("dob", 60), ("since", 60)])
def test_a_date_of_birth_is_no_time_though_the_labels_follow_it(name, years):
    age = np.random.default_rng(1).random(3000)
    table, y = independent(effect=3 * age - 1.5)
    table[name] = START - pd.to_timedelta(((18 + years * age) * 365).round(), unit="D")
    assert find(table, y) == Relations()


def test_a_panel_has_entities_and_a_time():
    table, _, who = customers(each=6)
    random = np.random.default_rng(1)
    month = pd.Series(who).groupby(who).cumcount().to_numpy()
    y = random.random(3600) < special.expit(random.normal(0, 2, 600)[who] + 0.5 * month - 4)
    table = table.assign(
        account=[f"A{n}" for n in who], billed=START + pd.to_timedelta(30 * month, "D")
    )
    found = find(table, y)
    assert (found.key, found.time_columns) == (("account",), ("billed",))


def test_given_groups_and_times_replace_the_search_but_copies_still_join():
    table, y, dates = dated("clustered")
    table = table.assign(filed=dates, batch_id=np.arange(4000) // 10, pair=np.arange(4000) // 2)
    given, time = np.arange(4000) // 2, np.arange(4000)[::-1]
    found = find(table, y, groups=given, time=time)
    assert np.array_equal(found.groups, given)
    assert np.array_equal(found.time, time)
    assert (found.description, found.key, found.time_columns) == ("", ("pair",), ())
    table.iloc[-1] = table.iloc[0]
    joined = find(table, y, groups=given, time=time).groups
    assert np.flatnonzero(joined == joined[0]).tolist() == [0, 1, 3998, 3999]


def test_of_several_classes_the_rarest_shows_the_entities():
    table, y, who = customers()
    labels = np.where(y, "fraud", np.random.default_rng(0).choice(["late", "ok"], 3000))
    assert find(table.assign(holder=[f"C{each}" for each in who]), labels).key == ("holder",)


@pytest.mark.parametrize("rows", [4, 25, 60])
def test_a_tiny_table_has_no_relations(rows):
    assert find(independent(rows)[0], np.arange(rows) % 2) == Relations()
