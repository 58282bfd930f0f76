"""Cells that were once typed wrongly in silence, from files and from frames."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ucml_jax import InputError
from ucml_jax.data import Encoder, describe, read_labelled, read_table


def values(table, encoder=None):
    return next((encoder or Encoder.fit(table)).typed_columns(table)).values.tolist()


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["00:00:05", "13:05:00.5", "23:59"], [5, 47_100.5, 86_340]),
        (["12:10 AM", "12:10 PM", "1:00:30 pm"], [600, 43_800, 46_830]),
        (["1 days 08:00:00", "-1 days +23:00:00", "2 days"], [115_200, -3600, 172_800]),
        (["1 day, 0:00:01", "100:00:00", "-0:30:00"], [86_401, 360_000, -1800]),
    ],
)
def test_times_of_day_and_durations_are_seconds(save, cells, seconds):
    table = read_table(save("x;t\n" + "".join(f"1;{cell}\n" for cell in cells)))
    assert table.frame["t"].tolist() == values({"t": cells}) == seconds
    assert "read as seconds" in table.notices[0]


def test_typed_times_and_durations_match_their_spellings():
    clocks = [datetime.time(0, 0, 5), datetime.time(13, 5)]
    for table in (
        pd.DataFrame({"t": clocks}),
        pl.DataFrame({"t": clocks}),
        pa.table({"t": clocks}),
    ):
        assert values(table) == [5, 47_100]
    waits = pd.DataFrame({"t": pd.to_timedelta([-90, 200_000], "s")})
    assert values(waits.astype(str), Encoder.fit(waits)) == [-90, 200_000]
    with pytest.raises(InputError, match="'noon' in row 2, which is not a time of day"):
        Encoder.fit({"t": ["09:00", "10:30", "noon"]})


LOCAL = ["2024-03-11 09:00:00", "2024-07-11 23:30:00"]


def zoned(*offsets):
    return {"t": [cell + offset for cell, offset in zip(LOCAL, offsets, strict=True)]}


def test_trainings_one_zone_settles_local_times(save):
    from_file = read_table(save("t\n" + "\n".join(zoned("+09:00", "+0900")["t"]))).frame
    berlin = {"t": pd.to_datetime(LOCAL).tz_localize("Europe/Berlin")}
    for train in (zoned("+09:00", "+09:00"), from_file, berlin):
        encoder = Encoder.from_dict(Encoder.fit(train).to_dict())
        assert values({"t": LOCAL}, encoder) == values(train, encoder)
    assert values(from_file)[0] == pd.Timestamp("2024-03-11", tz="UTC").timestamp() / 86_400


@pytest.mark.parametrize(
    ("train", "new", "message"),
    [
        (zoned("+01:00", "+02:00"), zoned("", ""), "no time zone, but had one"),
        (zoned("Z", "Z"), zoned("", ""), "no time zone, but had one"),
        (zoned("", ""), zoned("+09:00", "+09:00"), "a time zone, but had none"),
        (zoned("Z", "Z"), zoned("Z", ""), "row 1, which has no time zone"),
    ],
)
def test_zoned_and_local_times_are_not_mixed(train, new, message):
    with pytest.raises(InputError, match=message):
        Encoder.fit(train).transform(new)


def test_files_that_are_read_as_one_agree_on_zones(save):
    paths = [
        save(f"t,y\n{LOCAL[0]}{zone},a\n", f"{at}.csv")
        for at, zone in enumerate(["+01:00", "+02:00", ""])
    ]
    times = read_labelled(paths[:2], target="y").features["t"]
    assert (str(times.dt.tz), times.dt.hour.tolist()) == ("UTC", [8, 7])
    with pytest.raises(InputError, match=r"dates with a time zone in .*1.csv and dates in"):
        read_labelled(paths[1:], target="y")


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%Y-%m-%dT%H:%M:%S"])
def test_far_dates_are_read(save, form):
    dates = [datetime.datetime(*day) for day in [(2024, 1, 31), (9999, 12, 31), (1001, 2, 13)]]
    frame = read_table(save("t\n" + "\n".join(f"{date:{form}}" for date in dates))).frame
    assert frame["t"].to_numpy().tolist() == dates


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("levels", [3, 80])
def test_a_level_is_the_same_in_float32_and_with_a_decimal_comma(levels):
    prices = np.tile(np.r_[100.0, np.arange(1, levels) + 0.99].round(2), 3)
    spellings = [prices, prices.astype("f4"), [str(p).replace(".", ",") for p in prices.tolist()]]
    for train in spellings:
        encoder = Encoder.fit({"price": train}, read_options={"text": "price"})
        expected = values({"price": train}, encoder)
        assert len(set(expected) - {0}) == levels
        assert all(values({"price": new}, encoder) == expected for new in spellings)


def test_unusual_types_give_their_values_or_are_refused_by_name():
    objects = pl.DataFrame({"c": pl.Series(["a", "b", "a"], dtype=pl.Object)})
    assert Encoder.fit(objects).encoded_names == ("c=a", "c=b")
    assert values(pl.DataFrame({"n": pl.Series([1, None, 3], dtype=pl.Int128)}))[::2] == [1, 3]
    keys = [uuid.UUID(int=number) for number in (1, 2, 1)]
    encoder = Encoder.fit(pa.table({"k": pa.array([key.bytes for key in keys], pa.uuid())}))
    assert values({"k": keys}, encoder) == values({"k": list(map(str, keys))}, encoder) == [1, 2, 1]
    with pytest.raises(InputError, match="'d' has 'Infinity' in row 1, which is infinite"):
        Encoder.fit({"d": [decimal.Decimal(1), decimal.Decimal("Infinity")]})
    with pytest.raises(InputError, match="'o' holds lists or other objects"):
        Encoder.fit(pl.DataFrame({"o": pl.Series([object(), object()], dtype=pl.Object)}))


def test_one_word_among_numeric_strings_is_refused_with_a_remedy_that_works():
    table = {"x": [*map(str, np.arange(30) / 7), "pending"]}
    with pytest.raises(InputError, match=r"'pending' in row 30.*'missing': \['pending'\]"):
        Encoder.fit(table)
    assert Encoder.fit(table, read_options={"missing": ["pending"]}).kinds == {"x": "number"}


def test_padded_amounts_become_numbers_by_the_option_that_the_notice_names(save):
    cents = ["00009407", "00000071", "00002383"]
    path = save("cents\n" + "\n".join(cents))
    assert "--number=cents" in read_table(path).notices[0]
    assert read_table(path, number="Cents").frame["cents"].tolist() == [9407, 71, 2383]
    assert "read_options={'number': ['cents']}" in Encoder.fit({"cents": cents}).notices[0]
    encoder = Encoder.fit({"cents": cents}, read_options={"number": ["cents"]})
    assert values({"cents": cents}, encoder) == [9407, 71, 2383]


def test_a_wide_row_in_a_file_without_a_header_is_named(save):
    path = save("1.5,0,1\n" * 11 + "1.4,3,0,7\n" + "0.5,2,0\n" * 5)
    with pytest.raises(InputError, match="line 12: the row has 4 fields, but the table has 3"):
        read_table(path, header_line=0)


def test_empty_columns_and_records_are_refused_but_some_gaps_are_not():
    x = np.random.default_rng(0).normal(size=40)
    table = pd.DataFrame({"a": x, "b": np.where(x > 0, x, np.nan), "c": ["u", "v"] * 20})
    encoder = Encoder.from_dict(Encoder.fit(table, robust=True).to_dict())
    for name in "ac":
        with pytest.raises(InputError, match=f"empty in all 40 rows: '{name}'"):
            encoder.transform(table.assign(**{name: None}))
    with pytest.raises(InputError, match="No column that the model uses holds a value"):
        encoder.transform(dict.fromkeys("abc"))
    assert not encoder.transform(table.assign(b=None))[:, 1].any()
    assert encoder.transform({"a": None, "b": None, "c": "u"}).tolist() == [[0, 0, 1, -1]]
    with pytest.warns(UserWarning, match=r"1 row without any value \(the first is row 1\)"):
        encoder.transform([{"a": 1, "b": 1, "c": "u"}, {}])


def test_typed_rows_encode_as_the_table_does_and_only_for_their_encoder():
    table = pd.DataFrame({"x": ["1.5", "", "4"], "c": ["a", None, "b"], "t": LOCAL[0]})
    encoder = Encoder.fit(table)
    typed = encoder.typed(table)
    np.testing.assert_array_equal(*(encoder.transform(t, level_codes=True) for t in (typed, table)))
    with pytest.raises(InputError, match="another encoder"):
        encoder.refit(table).transform(typed)


def test_inspect_says_what_a_fit_makes_of_each_column(save):
    row = np.arange(60)
    table = pd.DataFrame(
        {
            "flagged": np.where(row % 3, 1, np.nan),
            "age": np.where(row % 5, 20 + row * 7 % 40, -999),
            "shop": np.where(row < 2, "kiosk", "mall"),
            "note": np.where(row < 2, 3.5 + row, np.nan),
        }
    )
    lines = describe(save(table.to_csv(index=False))).splitlines()[4:8]
    uses = ["only its gaps", "-999 as a code", "no effect: constant", "no value in 5 rows"]
    assert [use in line for use, line in zip(uses, lines, strict=True)] == [True] * 4
    encoder = Encoder.fit(table, robust=True, mark_gaps=True)
    varying = np.array(encoder.encoded_names)[encoder.scale > 0].tolist()
    assert varying == ["flagged is missing", "age", "age is -999"]
