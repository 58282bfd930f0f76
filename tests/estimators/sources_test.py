"""A row has one score, whatever holds it in training and when it is scored."""

import datetime
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.metrics import roc_auc_score

from ucml_jax import InputError, report
from ucml_jax.data import UnseenLevelWarning
from ucml_jax.estimators import EMatMHKSClassifier, fit_file, load, predict_file, save

OPTIONS = {"missing": ["-999", "unknown"], "text": ["shop"]}
LEVELS = ["NA", "EU", "None", "São Paulo", 'a,"b"', "1e5", "-", "unknown", None]


def generated(seed, rows):
    """Records and labels. Every column has some effect on the label."""
    random = np.random.default_rng(seed)
    y = random.permutation(rows) < rows // 5

    def pick(values, is_rare):
        return values[0 if is_rare and random.random() < 0.5 else random.integers(len(values))]

    def holed(value, *gaps):
        return pick(gaps, False) if random.random() < 0.15 else value

    start = datetime.datetime(2024, 1, 1)
    records = [
        {
            "case_id": f"c{seed}-{row}",
            "amount": holed(round(random.normal(2 * rare), 3), None, -999.0),
            "visits": int(random.poisson(2 + rare)),
            "size": holed(round(random.lognormal(rare, 5), 6), None),
            "member": holed(bool(random.random() < 0.3 + 0.4 * rare), None),
            "day": holed(start.date() + datetime.timedelta(int(random.integers(300))), None),
            "seen": start + datetime.timedelta(minutes=int(random.integers(10**5)) // (1 + rare)),
            "shop": holed(pick([100, 101, 102, 2000], rare), None),
            "zip": holed(pick(["00123", "04500", "99501"], rare), None),
            "region": pick(LEVELS, rare),
        }
        for row, rare in enumerate(y.tolist())
    ]
    return records, y


def shuffled(records, random):
    names = random.permutation(list(records[0])).tolist()
    return [{name: record[name] for name in names} for record in records]


def as_csv(records, folder):
    pd.DataFrame(records).to_csv(folder / "rows.csv", index=False)  # Writes 100 as 100.0.
    return folder / "rows.csv"


def as_parquet(records, folder):
    parquet.write_table(pa.Table.from_pylist(records), folder / "rows.parquet")
    return folder / "rows.parquet"


def as_xlsx(records, folder):
    book = openpyxl.Workbook()
    for row in (records[0], *(record.values() for record in records)):
        book.active.append(list(row))
    book.save(folder / "rows.xlsx")
    return folder / "rows.xlsx"


def as_strings(records, folder):
    return pd.read_csv(as_csv(records, folder), dtype=str, keep_default_na=False)


FILES = {"csv": as_csv, "parquet": as_parquet, "xlsx": as_xlsx}
SOURCES = FILES | {
    "pandas": lambda records, _: pd.DataFrame(records),
    "nullable pandas": lambda records, _: pd.DataFrame(records).convert_dtypes(),
    "pandas strings": as_strings,
    "polars": lambda records, _: pl.from_dicts(records, infer_schema_length=None),
    "arrow": lambda records, _: pa.Table.from_pylist(records),
    "records": lambda records, _: records,
}


def fitted(source, records, y, folder):
    model = EMatMHKSClassifier(cv=2, read_options=OPTIONS)
    if source not in FILES:
        return model.fit(SOURCES[source](records, folder), y.astype(int))
    labelled = [record | {"y": int(label)} for record, label in zip(records, y, strict=True)]
    return fit_file(model, FILES[source](labelled, folder), target="y")


def scores(model, source, records, folder):
    table = SOURCES[source](records, folder)
    if source not in FILES:
        return model.predict_proba(table)[:, 1]
    predict_file(model, table, folder / "scores.csv")
    return pd.read_csv(folder / "scores.csv", converters={"probability": float})["probability"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ucml_jax.data.UnseenLevelWarning")
@pytest.mark.parametrize("trained_from", SOURCES)
def test_every_pairing_of_sources_gives_one_set_of_scores(trained_from, tmp_path):
    seed = list(SOURCES).index(trained_from)
    random, (train, y), (new, truth) = (
        np.random.default_rng(seed),
        generated(seed, 150),
        generated(100 + seed, 60),
    )
    new[0] |= {"region": "Mars", "shop": 7}
    reference = fitted("records", train, y, tmp_path)
    assert reference.encoder_.kinds == {
        **dict.fromkeys(["amount", "visits", "size", "member"], "number"),
        **{"day": "date", "seen": "date", "shop": "text", "zip": "text", "region": "literal"},
    }
    expected = reference.predict_proba(new)[:, 1]
    assert roc_auc_score(truth, expected) > 0.75

    save(fitted(trained_from, train, y, tmp_path), tmp_path / "model")
    model = load(tmp_path / "model")
    for source in SOURCES:
        whole = scores(model, source, shuffled(new, random), tmp_path)
        np.testing.assert_array_equal(whole, expected, source)
        for row in random.choice(len(new), 4, replace=False):
            alone = scores(model, source, shuffled([new[row]], random), tmp_path)
            np.testing.assert_array_equal(alone, expected[[row]], f"{source}, row {row}")
    for row, (_, series) in enumerate(pd.DataFrame(new).iterrows()):
        assert model.predict_proba(series)[0, 1] == model.predict_proba(new[row])[0, 1]
        assert model.predict_proba(series)[0, 1] == expected[row]


def simple(rows=120, **columns):
    """A table with a weak measurement, and labels by which every sixth row is rare."""
    y = (np.arange(rows) % 6 == 0).astype(int)
    x = np.random.default_rng(0).normal(0.5 * y).round(4)
    return pd.DataFrame({"x": x, **{name: make(y) for name, make in columns.items()}}), y


def test_a_warning_tells_when_only_one_side_has_names():
    table, y = simple(z=lambda y: np.arange(len(y)) % 7)
    with pytest.warns(UserWarning, match="Training had column names, but these rows have none"):
        EMatMHKSClassifier().fit(table, y).predict(table.to_numpy())
    with pytest.warns(UserWarning, match="training had none"):
        EMatMHKSClassifier().fit(table.to_numpy(), y).predict(pl.from_pandas(table))


def test_new_levels_are_counted_past_the_cap_on_levels():
    table, y = simple(420, shop=lambda y: [f"s{row % 70}" for row in range(len(y))])
    model = EMatMHKSClassifier().fit(table, y)
    with warnings.catch_warnings(action="error"):
        model.predict(table)
    with pytest.warns(UnseenLevelWarning, match=r"1 in 'shop' \('s70'\)"):
        model.predict([{"x": 0, "shop": "s70"}, {"x": 0, "shop": "s69"}])


def test_a_trained_level_wins_over_a_spelling_of_a_gap(tmp_path):
    table, y = simple(region=lambda y: np.where(y, "NA", "EU"))
    model = EMatMHKSClassifier().fit(table, y)
    table.to_csv(tmp_path / "new.csv", index=False)
    for options in ({}, {"text": "region"}):
        flagged = predict_file(model, tmp_path / "new.csv", tmp_path / "out.csv", **options)
        assert flagged.counts == {1: y.sum()}


def test_a_files_marks_and_formats_apply_to_frames(tmp_path):
    table, y = simple(day=lambda y: pd.Timestamp(2024, 1, 1) + pd.to_timedelta(y * 31 + 1, "D"))
    table["x"] = (table["x"] + 3).round(3)
    spelled = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y", "index": False}
    table.assign(y=y).to_csv(tmp_path / "train.csv", **spelled)
    model = fit_file(
        EMatMHKSClassifier(),
        tmp_path / "train.csv",
        target="y",
        decimal=",",
        date_format="%d/%m/%Y",
        missing="-9",
    )
    typed = [{"x": 1.234, "day": datetime.date(2024, 2, 1)}, {"x": None, "day": None}]
    strings = [{"x": "1,234", "day": "01/02/2024"}, {"x": -9, "day": "N/A"}]
    assert np.array_equal(model.predict_proba(strings), model.predict_proba(typed))


def test_labels_match_across_types(tmp_path):
    table, y = simple(z=lambda y: y + np.arange(len(y)) % 3 / 2)
    table.assign(y=y).to_csv(tmp_path / "train.csv", index=False)
    text = EMatMHKSClassifier().fit(table, y.astype(str))
    typed = fit_file(EMatMHKSClassifier(), tmp_path / "train.csv", target="y")
    assert (text.classes_.tolist(), typed.classes_.tolist()) == (["0", "1"], [0, 1])
    accuracy = np.mean(typed.predict(table) == y)
    for labels in (y, y.astype(float), y.astype(bool), y.astype(str)):
        assert text.score(table, labels) == typed.score(table, labels) == accuracy
    assert str(report.evaluate(text, table, y)) == str(report.evaluate(text, table, y.astype(str)))


def test_an_index_in_another_order_is_refused():
    table, y = simple()
    with pytest.raises(InputError, match="X and y have the same index in different orders"):
        EMatMHKSClassifier().fit(table, pd.Series(y)[::-1])
    with warnings.catch_warnings(action="error"):
        EMatMHKSClassifier().fit(table[::-1], pd.Series(y)[::-1])


def test_a_headerless_file_of_another_width_is_refused(tmp_path):
    table, y = simple(z=lambda y: np.arange(len(y)) % 7, serial=lambda y: np.arange(len(y)))
    train, new, out = (tmp_path / name for name in ("train.data", "new.data", "out.csv"))
    table.to_csv(new, index=False, header=False)
    table.set_index(y).to_csv(train, header=False)
    model = fit_file(EMatMHKSClassifier(), train, target="column1", drop="column4", header_line=0)
    with pytest.raises(InputError, match="3 columns, but the training file had 4"):
        predict_file(model, new, out, header_line=0)

    table.assign(y=y).to_csv(train, index=False, header=False)
    model = fit_file(EMatMHKSClassifier(), train, target="column4", header_line=0)
    assert predict_file(model, new, out, header_line=0).rows == len(y)


def test_gaps_among_labels_masked_cells_and_bytes():
    table, y = simple(z=lambda y: np.arange(len(y)) % 7)
    x, labels = table.to_numpy(), np.where(y, "fraud", "ok")
    with pytest.raises(InputError, match=r"y is missing \(NaN\) at position 0"):
        EMatMHKSClassifier().fit(x, [np.nan, *labels[1:].tolist()])
    model = EMatMHKSClassifier().fit(x, labels.astype(bytes))
    assert model.classes_.tolist() == ["fraud", "ok"]
    masked = np.ma.masked_greater(x, 1)
    assert np.array_equal(model.predict_proba(masked), model.predict_proba(masked.filled(np.nan)))


def test_notices_do_not_cross_between_threads(tmp_path):
    table, y = simple(shop=lambda y: np.where(y, "web", "mall"))
    model = EMatMHKSClassifier().fit(table, y)

    def notices(number):
        table.assign(shop=f"new{number}x").to_csv(tmp_path / f"{number}.csv", index=False)
        return predict_file(model, tmp_path / f"{number}.csv", tmp_path / f"o{number}.csv").notices

    with ThreadPoolExecutor(8) as pool:
        for number, found in enumerate(pool.map(notices, range(32))):
            unseen = [notice for notice in found if notice.kind == "column"]
            assert [f"120 in 'shop' ('new{number}x')" in notice for notice in unseen] == [True]
