import numpy as np
import pandas as pd
import pytest

from ucml_jax import data
from ucml_jax.estimators import EMatMHKSClassifier

ROWS = 1200
RANDOM = np.random.default_rng(0)
Y = RANDOM.random(ROWS) < 0.06
NOISE = RANDOM.normal(size=ROWS)
SOME = Y & (RANDOM.random(ROWS) < 0.4)


def leaks(tmp_path, column, y=Y):
    table = pd.DataFrame(
        {"honest": NOISE + 2 * y, "suspect": column, "y": np.where(y, "bad", "ok")}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    lines = data.describe(tmp_path / "t.csv", target="y").splitlines()
    return [line for line in lines if "Possible leak" in line]


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (NOISE + 9 * Y, "by its values, finds 100.0%"),
        (NOISE - 9 * Y, "by its values"),
        (np.where(Y, NOISE, np.nan), "by its gaps"),
        (np.where(Y, None, RANDOM.choice(list("abc"), ROWS)), "by its gaps"),
        (np.where(Y, RANDOM.choice(list("bd"), ROWS), RANDOM.choice(list("ace"), ROWS)), "values"),
        (np.where(Y, 5, RANDOM.choice([1, 9], ROWS)), "by its values"),
        (SOME.astype(int), f"where it is 1, finds {SOME.sum() / Y.sum():.1%}"),
        (np.where(SOME, "refunded", "open"), "where it is 'refunded'"),
        (SOME * abs(NOISE), "where it is not 0"),
        (np.where(SOME, np.datetime64("2024-01-01"), np.datetime64("NaT", "D")), "is filled in"),
    ],
)
def test_a_column_that_gives_the_label_away_is_named_alone(tmp_path, column, words):
    (line,) = leaks(tmp_path, column)
    assert "'suspect'" in line
    assert words in line


@pytest.mark.parametrize(
    "column",
    [
        NOISE + 3 * Y,
        np.arange(ROWS) * 3.5,
        np.where(RANDOM.random(ROWS) < 0.1 + 0.7 * Y, np.nan, NOISE),
        [f"c{each}" for each in RANDOM.integers(500, size=ROWS)],
    ],
    ids=["strong", "rising", "telling gaps", "many levels"],
)
def test_a_merely_useful_or_useless_column_is_not(tmp_path, column):
    assert leaks(tmp_path, column) == []


def test_a_column_that_follows_a_file_sorted_by_label_is_named(tmp_path):
    (line,) = leaks(tmp_path, np.arange(ROWS) * 3.5 + 9 * NOISE, np.arange(ROWS) < 70)
    assert "'suspect' follows the order of the rows" in line


def test_a_fit_names_the_leak_beside_its_status_and_is_not_refused():
    model = EMatMHKSClassifier().fit(pd.DataFrame({"honest": NOISE, "flag": SOME}), Y)
    assert model.notices_[0].startswith("Possible leak: 'flag'")
    assert "ok, but a column may give the label away" in model.summary()
