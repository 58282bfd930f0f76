import copy
import datetime
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ucml_jax import InputError
from ucml_jax._base import limits
from ucml_jax.data import Encoder, UnseenLevelWarning


def encode(table):
    return Encoder.fit(table).transform(table)


def mixed_frame(seed=0, rows=60):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "amount": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
            "city": rng.choice(["Oslo", "Lima", "東京"], rows),
            "reference": [f"r{row}" for row in range(rows)],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=rows), "D"),
            "blank": np.nan,
        }
    )


def test_matches_scikit_learn_on_new_rows():
    train, test = mixed_frame(0).dropna(subset="amount"), mixed_frame(1)
    imputer = SimpleImputer().fit(train[["amount"]])
    levels = OneHotEncoder(sparse_output=False).fit(train[["city"]])

    def raw(frame):
        days = (frame["day"] - pd.Timestamp(0)).dt.days
        parts = imputer.transform(frame[["amount"]]), levels.transform(frame[["city"]]), days
        return np.column_stack([*parts, np.zeros(len(frame))])

    encoder = Encoder.fit(train)
    expected = StandardScaler().fit(raw(train)).transform(raw(test))
    np.testing.assert_allclose(encoder.transform(test), expected, atol=1e-10)
    assert encoder.sources == ("amount", "city", "city", "city", "day", "blank")
    assert encoder.kinds == {"amount": "number", "city": "text", "day": "date"}
    assert ["'reference'" in encoder.notices[0], "'blank'" in encoder.notices[1]] == [True, True]


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-9), (0, 1e-300), (0, 1e307)])
def test_offset_and_scale_change_nothing(offset, scale):
    x = np.random.default_rng(0).normal(size=(200, 3))
    np.testing.assert_allclose(encode(x * scale + offset), encode(x), atol=1e-6)


def test_constant_columns_give_zero_for_any_later_value():
    encoder = Encoder.fit([[1e9 + 0.1, 0.3, np.nan, 0], [1e9 + 0.1, 0.1 + 0.2, np.nan, 2]])
    assert encoder.transform([[5, 5, 5, 3]]).tolist() == [[0, 0, 0, 2]]


def test_an_empty_column_may_later_hold_text_or_be_absent():
    encoder = Encoder.fit(pd.DataFrame({"x": [0, 2], "notes": np.nan}))
    assert encoder.transform(pd.DataFrame({"x": [3], "notes": "late"})).tolist() == [[2, 0]]
    assert encoder.transform(pd.DataFrame({"x": [3]})).tolist() == [[2, 0]]


def test_extreme_new_values_stay_finite_in_float32():
    encoded = Encoder.fit([[0.0], [1e-9]]).transform([[1e308]]).astype(np.float32)
    assert 1e5 < encoded[0, 0] ** 2 < np.inf


def test_input_is_left_alone_and_float32_is_widened():
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    assert encode(x).dtype == np.float64
    wide = x.astype(np.float64)
    encode(wide)
    assert wide.tolist() == x.tolist() == [[0, 1], [2, 3], [4, 5]]


def test_a_row_alone_is_encoded_as_in_a_batch():
    frame = mixed_frame()
    encoder = Encoder.fit(frame)
    alone = np.vstack([encoder.transform(frame.iloc[[row]]) for row in range(10)])
    np.testing.assert_array_equal(alone, encoder.transform(frame)[:10])


def test_declared_levels_keep_the_width_and_found_levels_do_not():
    declared = pd.DataFrame({"sex": pd.Categorical(list("MFMF"), list("MFI"))})
    assert Encoder.fit(declared).encoded_names == ("sex=M", "sex=F", "sex=I")
    assert Encoder.fit(declared.astype(str)).encoded_names == ("sex=F", "sex=M")


def test_unseen_levels_are_counted_and_imputed():
    encoder = Encoder.fit(pd.DataFrame({"c": ["red", "Red ", "red", "blue"]}))
    with pytest.warns(UnseenLevelWarning, match=r"2 in 'c' \('pink'\)"):
        encoded = encoder.transform(pd.DataFrame({"c": ["pink", None, "pink", " RED", "red"]}))
    assert not encoded[:3].any()
    assert encoded[3].tolist() == encoded[4].tolist() != [0, 0]


def test_a_gap_in_training_text_is_a_level():
    frame = pd.DataFrame({"c": ["a", None, "a", None]})
    assert encode(frame).tolist() == [[-1, 1], [1, -1]] * 2


def test_levels_match_whatever_dtype_holds_them():
    encoder = Encoder.fit(pd.DataFrame({"c": pd.Categorical([1, 2])}))
    for cells in ([1.0, 2.0], ["1", "2"], [1, 2]):
        assert encoder.transform(pd.DataFrame({"c": cells})).tolist() == [[1, -1], [-1, 1]]


@pytest.mark.filterwarnings("error")
def test_only_the_commonest_levels_are_kept():
    cells = [f"v{level:02}" for level in range(80) for _ in range(5 if level >= 30 else 2)]
    frame = pd.DataFrame({"c": cells})
    encoder = Encoder.fit(frame)
    assert encoder.encoded_names == tuple(f"c=v{level}" for level in range(30, 80))
    assert "50 commonest" in encoder.notices[0]
    assert (encoder.transform(frame)[0] < 0).all()


@pytest.mark.parametrize("name", ["id", "customer_id", "OrderID", "Row No", "Unnamed: 0"])
def test_whole_numbers_are_ids_only_under_such_a_name(name):
    frame = pd.DataFrame({name: range(20), "paid": range(20), "shop_id": [1, 2] * 10})
    assert Encoder.fit(frame).sources == ("paid", "shop_id")


@pytest.mark.parametrize(
    "cells",
    [
        pd.array([0, None, 1], "Int64"),
        pd.array([0, None, 1], "Float32"),
        pd.array([0, None, 1], "int8[pyarrow]"),
        pd.array([False, None, True], "boolean"),
        pd.array([False, None, True], object),
        pd.array([0, pd.NA, 1.0], object),
        pd.to_timedelta([0, None, 5], "s"),
        pd.DatetimeIndex(np.array(["1500-01-01", "NaT", "2024-01-02"], "M8[s]"), tz="UTC"),
        [datetime.date(2024, 1, 1), None, datetime.date(2024, 1, 2)],
    ],
    ids=lambda cells: str(getattr(cells, "dtype", "date")),
)
def test_every_ordered_dtype_is_one_column_with_gaps_imputed(cells):
    assert encode(pd.DataFrame({"c": cells})).ravel().tolist() == [-1, 0, 1]


def test_lists_may_mix_numbers_and_text():
    assert encode([[1, "a"], [3, "b"]]).tolist() == [[-1, 1, -1], [1, -1, 1]]


def test_columns_are_matched_by_name():
    frame = mixed_frame()
    encoder = Encoder.fit(frame)
    other = frame.iloc[:, ::-1].drop(columns="reference").assign(extra=np.inf)
    other.columns = [f" {name.upper()}" for name in other.columns]
    np.testing.assert_array_equal(encoder.transform(other), encoder.transform(frame))
    with pytest.raises(InputError, match="missing: 'amount', 'day'"):
        encoder.transform(frame[["city"]])
    with pytest.raises(InputError, match="2 columns, but training had 5"):
        encoder.transform(np.zeros((1, 2)))


def test_a_column_never_stands_in_for_its_twin_in_another_case():
    encoder = Encoder.fit(pd.DataFrame({"n": [1, 2], "N": [4, 3]}))
    with pytest.raises(InputError, match="missing: 'N'"):
        encoder.transform(pd.DataFrame({"n": [1]}))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"c": ["a", "b"], "x": [1, np.inf]}, [7, 9]), "'x' has 'inf' in row 9"),
        (np.array([[1, 2], [3, -np.inf]]), "'x1' has '-inf' in row 1"),
        (pd.DataFrame({"x": [1, 2, "12 kg"]}), "'12 kg' in row 2"),
        (pd.DataFrame({"x": [[1], [2]]}), "lists"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "repeated"),
        (pd.DataFrame({"id": range(20)}), "looks like an ID"),
        (np.array([[1j], [2j]]), "real numbers"),
        (np.zeros((0, 3)), "0 rows"),
        (np.zeros(3), "shape"),
        (np.zeros((1, 20_001)), "20,000 columns"),
        (scipy.sparse.eye_array(3), "Sparse"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(InputError, match=message):
        Encoder.fit(table)


def test_an_encoding_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ENCODED_CELLS", 300)
    with pytest.raises(InputError, match="60 rows encode to 6 columns"):
        Encoder.fit(mixed_frame())


def test_json_round_trip_is_exact():
    encoder = Encoder.fit(mixed_frame())
    restored = Encoder.from_dict(json.loads(json.dumps(encoder.to_dict(), allow_nan=False)))
    new = mixed_frame(1)
    np.testing.assert_array_equal(restored.transform(new), encoder.transform(new))
    assert restored.notices == encoder.notices


def test_damage_to_any_saved_value_is_refused():
    saved = Encoder.fit(mixed_frame()).to_dict()

    def places(node, path=()):
        yield path
        if isinstance(node, dict | list):
            for key in node if isinstance(node, dict) else range(len(node)):
                yield from places(node[key], (*path, key))

    for path in places({"saved": saved}):
        for junk in (None, float("nan"), 10**400, [[]], {"a": 1}) if path else ():
            parent = root = {"saved": copy.deepcopy(saved)}
            for key in path[:-1]:
                parent = parent[key]
            parent[path[-1]] = junk
            with pytest.raises(InputError, match="damaged"):
                Encoder.from_dict(root["saved"])
    for change in ({"mean": saved["mean"][1:]}, {"scale": [-1.0] * 6}):
        with pytest.raises(InputError, match="damaged"):
            Encoder.from_dict(saved | change)
    with pytest.raises(InputError, match=r"lacks 'more'\. Upgrade"):
        Encoder.from_dict(saved | {"more": 1})


def test_a_date_gives_its_weekday_month_and_hour_as_pandas_does():
    seconds = np.random.default_rng(0).integers(-(2**32), 2**32, 500) // 1800 * 1800
    when = pd.Series(pd.to_datetime(seconds, unit="s")).where(np.arange(500) > 9)
    encoder = Encoder.fit(when.to_frame("t"), calendar=True, mark_gaps=True)
    encoder = Encoder.from_dict(encoder.to_dict())
    assert encoder.encoded_names == ("t", "t is missing", "t weekday", "t month", "t hour")
    found = encoder.transform(when.to_frame("t")) * encoder.scale + encoder.mean
    expected = pd.concat([when.dt.day_of_week, when.dt.month, when.dt.hour], axis=1)
    np.testing.assert_allclose(found[:, 2:], expected.fillna(expected.mean()), atol=1e-9)


def test_level_codes_tell_every_trained_level_apart():
    rows = pd.DataFrame({"shop": [f"s{each % 300}" for each in range(900)], "size": 1.0})
    encoder = Encoder.from_dict(Encoder.fit(rows).to_dict())
    coded = encoder.transform(rows, level_codes=True)
    assert np.array_equal(coded[:, :-1], encoder.transform(rows))
    assert sorted(coded[:300, -1]) == list(range(1, 301))
    assert np.array_equal(coded[:300, -1], coded[600:, -1])
    assert encoder.transform({"shop": "new", "size": 1}, level_codes=True, notices=[])[0, -1] == 0


@pytest.mark.parametrize("dtype", [object, "string[python]", "string[pyarrow]"])
@pytest.mark.parametrize("rows", [3, 300])
def test_categories_of_any_string_type_encode_as_their_trimmed_text(dtype, rows):
    encoder = Encoder.fit(pd.DataFrame({"c": ["a", "b", "b", "c"], "x": [1.0, 2, 3, 4]}))
    clean = pd.DataFrame({"c": ["b", None, "a"], "x": [1.5, 2, 3]}).iloc[np.arange(rows) % 3]
    levels = pd.Index([" a", "b ", "unused"], dtype=dtype)
    padded = clean.assign(c=pd.Categorical.from_codes([1, -1, 0] * (rows // 3), levels))
    np.testing.assert_array_equal(encoder.transform(padded), encoder.transform(clean))
    assert Encoder.fit(padded).columns[0].levels[:3] == ("a", "b", "unused")


def test_unscaled_rows_are_only_filled_and_one_hot_encoded():
    encoder = Encoder.fit({"size": [1.0, 5.0], "colour": ["red", "blue"]})
    rows = encoder.transform({"size": [None, 1e9], "colour": ["red", "blue"]}, scaled=False)
    assert rows.tolist() == [[3, 0, 1], [1e9, 1, 0]]
