"""The estimators' encoding: what its saved form gives away, codes such as -999, and far cells."""

import json
import zlib

import numpy as np
import pandas as pd
import pytest

from ucml_jax.data import Encoder


def fit(table, **options):
    return Encoder.fit(table, robust=True, mark_gaps=True, declared_levels=False, **options)


def claims(seed=0, rows=2000):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "member": [f"m{each}" for each in random.integers(600, size=rows)],
            "branch": random.choice(["north", "south"], rows),
            "amount": random.lognormal(5, 1, rows),
            "wealth": random.lognormal(0, 6, rows),
            "age": random.normal(50, 10, rows),
            "refund": 0.0,
            "bonus": np.nan,
        }
    )
    table.loc[:3, "branch"] = "embassy"
    table.loc[7, ["age", "refund", "bonus"]] = 98765.4321, 1234.56, 777.77
    return table


def numbers_in(node):
    if isinstance(node, dict | list):
        children = node.values() if isinstance(node, dict) else node
        return [number for child in children for number in numbers_in(child)]
    return [node] if isinstance(node, float) else []


def test_the_saved_form_has_no_small_level_nor_its_checksum():
    table = claims()
    saved = fit(table).to_dict()
    text, sizes = json.dumps(saved), table["member"].value_counts()
    checksums = np.frombuffer(bytes.fromhex(saved["columns"][0]["rare_levels"]), ">u4")
    found = {m for m in sizes.index if f'"{m}"' in text or zlib.crc32(m.encode()) in checksums}
    assert found == set(sizes.index[sizes >= 5])
    assert "embassy" not in text
    declared = Encoder.fit(table[["branch"]].astype("category"), robust=True)
    assert declared.width == 3
    assert "embassy" not in json.dumps(declared.to_dict())


def test_the_saved_form_has_no_single_value_and_no_row_order():
    table = claims()
    encoder = fit(table)
    saved = np.array(numbers_in(encoder.to_dict()))
    cells = table.select_dtypes("number").to_numpy().ravel()
    assert not np.isclose(saved[:, None], cells[cells > 0], rtol=1e-9, atol=0).any()
    assert not any(digits in " ".join(encoder.notices) for digits in ("98765", "1234", "777"))
    shuffled = fit(table.sample(frac=1, random_state=0)).to_dict()
    assert numbers_in(shuffled) == pytest.approx(saved)
    # One row's value among zeros would follow from the mean.
    assert fit(table.replace(1234.56, 4321.0)).to_dict() == encoder.to_dict()


def test_the_saved_encoder_encodes_as_the_fitted_one():
    table = claims().assign(code=np.where(np.arange(2000) % 5, np.arange(2000) % 7, -999))
    encoder = fit(table)
    restored = Encoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    new = claims(1).assign(code=-999)
    ours, theirs = (e.transform(new, notices=[], level_codes=True) for e in (encoder, restored))
    np.testing.assert_array_equal(ours, theirs)
    assert restored.columns == encoder.columns


DRAWS = {
    "normal": lambda random: random.normal(50, 10, 1000),
    "counts": lambda random: random.poisson(3, 1000),
    "amounts": lambda random: random.lognormal(4, 1, 1000),
    "grades": lambda random: random.integers(1, 6, 1000),
}


@pytest.mark.parametrize("share", [0.02, 0.2, 0.9])
@pytest.mark.parametrize("code", [-999, -99, -1, 9999, 999_999_999])
@pytest.mark.parametrize("draw", DRAWS)
def test_a_code_gets_an_indicator_and_no_magnitude(draw, code, share):
    random = np.random.default_rng(0)
    is_code, values = np.arange(1000) < 1000 * share, DRAWS[draw](random)
    x = np.where(is_code, code, values)[:, None]
    encoder = fit(x)
    assert encoder.columns[0].sentinels == (code,)
    gaps = np.where(is_code, np.nan, values)[:, None]
    np.testing.assert_allclose(encoder.transform(x), fit(gaps).transform(gaps))


def test_several_codes_and_gaps_are_told_apart():
    x = np.resize([1, 2, 3, 4, 5, 6, np.nan, -999, -998, 9999], 200)
    born = pd.Series(pd.date_range("1980-01-01", periods=200, freq="30D"))
    encoder = fit({"x": x, "born": born.mask(np.arange(200) < 20, pd.Timestamp("1900-01-01"))})
    codes = ("x is -999", "x is -998", "x is 9999", "born", "born is 1900-01-01")
    assert encoder.encoded_names == ("x", "x is missing", *codes)
    assert "-999 and -998 and 9999 in 'x'" in encoder.notices[0]


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).poisson(0.5, 500),
        np.random.default_rng(0).poisson(40, 500) * (np.arange(500) % 2),
        np.random.default_rng(0).lognormal(size=500) * (np.arange(500) % 2),
        np.random.default_rng(0).normal(size=500).clip(-1, 1),
        np.resize([-1, 0, 1], 500),
        np.resize(np.arange(10), 500),
        np.resize([1, 2, 4, 8, 16, 32], 500),
        np.resize([0, 999], 500),
    ],
)
def test_zeros_in_counts_and_ordinary_ends_keep_their_magnitude(values):
    assert fit(values[:, None]).width == 1


@pytest.mark.parametrize(
    ("name", "cell"), [("day", "0001-01-01"), ("day", "1900-01-01"), ("x", -999)]
)
def test_a_far_cell_is_bounded_and_named(name, cell):
    days = pd.date_range("2024-01-01", periods=100).astype(str)
    table = pd.DataFrame({"day": days, "x": np.random.default_rng(0).normal(size=100)})
    encoder = fit(table)
    with pytest.warns(UserWarning, match=rf"far outside.*1 in '{name}' \({cell}\)"):
        encoded = encoder.transform({"day": "2024-02-01", "x": 0.0, name: cell})
    assert 1.7 < abs(encoded).max() < (2.5 if name == "day" else 8)
    notices = []
    encoder.transform({"day": "2025-06-01", "x": 5.0}, notices=notices)
    assert not notices
