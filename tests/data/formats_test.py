import datetime
import decimal
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import arff

from ucml_jax import InputError
from ucml_jax._base import limits
from ucml_jax.data import load, read_chunks, read_labelled, read_table
from ucml_jax.data._datasets import named
from ucml_jax.data._read import source

KEEL = """% A comment.
@relation toy
@attribute size integer[1,6]
@attribute Class{positive, negative}
@ATTRIBUTE 'wing span' REAL [0.0, 1.0]
@attribute mark {NA, 'a, b', "it's", unused}
@inputs size,, wing span, mark
@outputs class
@data
1, negative , 0.5, NA
% Another.
?,positive,<null>,'a, b'

7,negative,.25,'it\\'s'
{0 2, 3 'a, b'}
,negative,1,?
"""
FRAME = pd.DataFrame(
    {
        "code": ["007", "008", "010"],
        "amount": [1 / 3, np.nan, 1e-9],
        "count": [1, 2, 3],
        "member": [True, False, True],
        "day": pd.to_datetime(["2024-01-15 00:00", None, "2024-02-03 08:30"]),
        "city": ["Oslo", None, " Lima "],
    }
)


def test_keel_dialect(save):
    table = read_table(save(KEEL, "toy.dat"))
    frame = table.frame
    assert table.target == "Class"
    assert frame.index.tolist() == [10, 12, 14, 15, 16]
    np.testing.assert_array_equal(frame["size"], [1, np.nan, 7, 2, np.nan])
    np.testing.assert_array_equal(frame["wing span"], [0.5, np.nan, 0.25, 0, 1])
    assert frame["Class"].cat.codes.tolist() == [1, 0, 1, 0, 1]
    assert list(frame["mark"].cat.categories) == ["NA", "a, b", "it's", "unused"]
    assert frame["mark"].cat.codes.tolist() == [0, 1, 2, 1, -1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5, NA", "0.5, NA, 3", "line 10: the row has 5 fields"),
        ("0.5, NA", "0.5", "line 10: the row has 3 fields"),
        ("7,neg", "1?,neg", r"line 14, column 'size': '1\?' is not a number"),
        ("7,negative", "7,neutral", "line 14.*'neutral' is not a declared level"),
        ("{0 2", "{9 2", "line 15: '9 2'"),
        ("integer[1,6]", "relational", "line 3: cannot read the attribute"),
        ("@data\n", "", "line 9: expected @attribute or @data"),
        (KEEL.partition("@data")[2], "\n", "no rows"),
    ],
)
def test_keel_faults(save, old, new, message):
    with pytest.raises(InputError, match=message):
        read_table(save(KEEL.replace(old, new), "toy.dat"))


def test_wekas_tabs_comments_weights_and_date_formats(save):
    table = read_table(
        save(
            "@relation r % A remark.\n"
            "@attribute\tx\tnumeric\n"
            "@attribute at date \"dd/MM/yy 'at' HH:mm\" % Day first.\n"
            "@attribute c {a,'5%, b'} % Not {these}.\n"
            "@data % Rows.\n"
            "1\t'01/02/24 at 08:30'\t\ta% It's a remark, too.\n"
            "2,\t?, '5%, b', {5}\n"
            "{0\t3, 1 '03/04/23 at 00:00'}, {0.5} % Sparse.\n"
        )
    )
    assert table.frame["x"].tolist() == [1, 2, 3]
    times = pd.to_datetime(["2024-02-01 08:30", None, "2023-04-03 00:00"])
    np.testing.assert_array_equal(table.frame["at"], times)
    assert table.frame["c"].tolist() == ["a", "5%, b", "a"]
    assert table.notices == ("Rows' weights are ignored (the first is on line 7).",)


def test_an_attribute_that_inputs_omits_is_no_feature(save):
    path = save(KEEL.replace("size,, ", ""))
    rows = read_labelled(path)
    assert list(rows.features) == ["wing span", "mark"]
    assert "@inputs omits them: 'size'" in rows.notices[0]
    assert read_table(path, keep="size").kept["size"].iloc[0] == "1"
    rows = read_labelled(save(KEEL.replace("size,,", "sise,")))
    assert (rows.features.shape[1], "'sise' is not declared" in rows.notices[0]) == (3, True)


def test_arff_agrees_with_scipy():
    path = named._files()["pc1"]
    records, meta = arff.loadarff(path)
    frame = read_table(path).frame
    assert list(frame) == meta.names()
    for name in meta.names()[:-1]:
        np.testing.assert_array_equal(frame[name], records[name])
    assert frame["defects"].tolist() == records["defects"].astype(str).tolist()


def test_a_folder_of_folds_is_one_data_set(save):
    header = "@relation toy\n@attribute x real\n@attribute c {yes,no}\n@data\n"
    folds = [["1.5,yes", "2.5,no"], ["3.5,no", "4.5,?", "5.5,no"], ["6.5,no"]]
    for index, test in enumerate(folds):
        training = [row for fold in folds if fold is not test for row in fold]
        save(header + "\n".join(training), f"toy/toy-3-{index + 1}tra.dat")
        last = save(header + "\n".join(test), f"toy/toy-3-{index + 1}tst.dat")
    data = load(last.parent)
    assert data.features["x"].tolist() == [1.5, 2.5, 3.5, 5.5, 6.5]
    assert (data.name, data.folds.tolist(), data.y.sum()) == ("toy", [0, 0, 1, 1, 2], 1)
    last.write_text(header + "6.5,no\n7.5,no")
    with pytest.raises(InputError, match="partition"):
        load(last.parent)
    last.unlink()
    with pytest.raises(InputError, match=r"lacks toy-3-3tst\.dat"):
        load(last.parent)
    with pytest.raises(InputError, match="is a folder"):
        load(last.parent.parent)


@pytest.mark.parametrize("kinds", [None, {"amount": "number", "day": "date", "member": "number"}])
@pytest.mark.parametrize("suffix", ["XLSX", "parquet"])
def test_typed_formats_read_like_csv(tmp_path, suffix, kinds):
    path = tmp_path / f"table.{suffix}"
    FRAME.to_csv(tmp_path / "table.csv", index=False)
    if suffix == "parquet":
        FRAME.set_axis([5, 3, 9]).astype({"city": "category"}).to_parquet(path)
    else:
        FRAME.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl")
    frame = read_table(path, kinds=kinds).frame.iloc[:, -6 if kinds else 0 :]
    expected = read_table(tmp_path / "table.csv", kinds=kinds).frame
    pd.testing.assert_frame_equal(frame.reset_index(drop=True), expected.reset_index(drop=True))
    assert expected["city"].iloc[2] == "Lima"


def test_sheets(tmp_path, monkeypatch):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for title, rows in {"2023": [[1.5, "a"], [2]], "Late": [[1, "a"], ["#REF!", "b"]]}.items():
        sheet = book.create_sheet(title)
        for row in [["Report"], ["x", "c"], *rows]:
            sheet.append(row)
    book["Sheet"].append(["A cover page"])
    book.save(path)
    with pytest.raises(InputError, match=r"Unknown --target.*--sheet chooses"):
        load(path, target="y")
    table = read_table(path, decimal=",")
    assert table.frame["x"].tolist() == [1.5, 2]
    assert "--sheet chooses another: 'Late'" in table.notices[1]
    with pytest.raises(InputError, match="row 4, column 'x': '#REF!'"):
        read_table(path, sheet="late")
    with pytest.raises(InputError, match="Choose from: Sheet, 2023, Late"):
        read_table(path, sheet="2025")
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="unzips to more than"):
        read_table(path)


def test_a_formula_needs_its_saved_value(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in [["x", "y"], [1, None], [2, "=A3*2"], [3, '=""']]:
        book.active.append(row)
    book.active["B2"].number_format = "0.00"  # So that the empty cell is stored.
    book.save(path)
    with pytest.raises(InputError, match="cell B3: the formula has no saved value"):
        read_table(path)
    text = {b'<c r="B4"': b'<c r="B4" t="str"'}
    saved = edited(path, text | {b"A3*2</f>": b"A3*2</f><v>4</v>"})
    np.testing.assert_array_equal(read_table(saved).frame["y"], [np.nan, 4, np.nan])
    # XlsxWriter saves 0 and asks for a recalculation. Without that request, 0 is a result.
    zero = text | {b"A3*2</f>": b"A3*2</f><v>0</v>"}
    with pytest.raises(InputError, match="cell B3: the formula has no saved value"):
        read_table(edited(path, zero))
    saved = edited(path, zero | {b'fullCalcOnLoad="1"': b""})
    np.testing.assert_array_equal(read_table(saved).frame["y"], [np.nan, 0, np.nan])


def edited(path, replacements):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(path.with_stem("edited"), "w") as new:
        for name in old.namelist():
            part = old.read(name)
            for before, after in replacements.items():
                part = part.replace(before, after)
            new.writestr(name, part)
    return path.with_stem("edited")


def test_durations_escaped_line_ends_and_far_empty_cells_in_a_sheet(tmp_path, monkeypatch):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["wait", "note"])
    for row, hours in enumerate([0.5, 36], 2):
        book.active.append([datetime.timedelta(hours=hours), "a_x000D_\nb_x000D_"])
        book.active[f"XFD{row}"].number_format = "0.00"
    book.save(path)
    frame = read_table(path).frame
    assert frame.to_dict("list") == {"wait": [1800, 129_600], "note": ["a\r\nb"] * 2}
    monkeypatch.setattr(limits, "MAX_EMPTY_ROWS", 50)
    with pytest.raises(InputError, match="empty rows"):
        read_table(edited(path, {b'<row r="3"': b'<row r="2000000000"'}))
    monkeypatch.setattr(limits, "MAX_CELLS", 20_000)
    with pytest.raises(InputError, match="spans more than 20,000 cells"):
        read_table(path)


def test_a_point_in_arff_is_always_the_decimal_mark(save):
    path = save("@relation r\n@attribute x real\n@attribute c {a}\n@data\n1.234,a\n")
    assert read_table(path, thousands=".").frame["x"].tolist() == [1.234]


def test_parquet_types(tmp_path):
    path = tmp_path / "table.parquet"
    stored = {
        "big": [2**60, 2**60 + 1],
        "price": [decimal.Decimal("1.25"), None],
        "day": [datetime.date(2024, 1, 2), None],
        "at": pd.to_datetime(["2024-01-01T12:00+02:00"] * 2),
        "wait": pd.to_timedelta([90, 1], "s"),
        "none": [None, None],
        "tags": [["a"], []],
    }
    pd.DataFrame(stored).to_parquet(path)
    with pytest.raises(InputError, match=r"'tags'.*nested.*--text=tags"):
        read_table(path)
    frame = read_table(path, text="tags").frame
    times = [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-01 10:00Z")]
    assert frame.iloc[0].dropna().tolist() == [str(2**60), 1.25, *times, 90, "['a']"]
    (chunk,) = read_chunks(path, kinds={"price": "number"}, keep=["price", "at"])
    price, at = chunk.kept.iloc[0]
    assert price == "1.25"
    assert at in ("2024-01-01 12:00:00+0200", "2024-01-01 12:00:00+02:00")  # By Arrow's version.
    assert chunk.frame["big"].tolist() == [str(2**60), str(2**60 + 1)]


def test_parquet_as_spark_and_databases_write_it(tmp_path):
    end, ids = datetime.datetime(9999, 12, 31), [10**30 + 1, 10**30 + 2]
    stored = {
        "end": pa.array([end, None], pa.timestamp("us")),
        "id": pa.array(ids, pa.decimal128(38, 0)),
        "count": pa.array([3, 4], pa.decimal128(38, 0)),
        "zone": pa.array(["1", "2"], pa.string_view() if int(pa.__version__[:2]) > 20 else None),
    }
    parquet.write_table(pa.table(stored), tmp_path / "t.pq", use_deprecated_int96_timestamps=True)
    assert read_table(tmp_path / "t.pq").frame.iloc[0].tolist() == [end, str(ids[0]), 3, "1"]


def test_a_parquet_index_is_a_column_if_it_has_a_name(tmp_path, monkeypatch):
    path, frame = tmp_path / "t.parquet", pd.DataFrame({"x": [1.5, 2.5, 3.5]})
    frame.rename_axis("__null_dask_index__").to_parquet(path, index=True)
    assert list(read_table(path).frame) == ["x"]
    frame.set_axis(pd.RangeIndex(10, 40, 10, name="case")).to_parquet(path)
    monkeypatch.setattr(source, "BATCH_CELLS", 4)
    chunks = read_chunks(path, kinds={"x": "number"}, keep="case")
    assert [chunk.kept["case"].tolist() for chunk in chunks] == [["10", "20"], ["30"]]


def test_a_partitioned_folder_is_one_table(tmp_path):
    frame = pd.DataFrame({"x": np.arange(6.0), "year": [2, 2, 10, 10, 10, 10]})
    frame["site"] = ["a/b", "a/b", "a/b", "c d", "c d", None]
    table = pa.Table.from_pandas(frame)
    parquet.write_to_dataset(table, tmp_path, partition_cols=["year", "site"])
    (tmp_path / "_SUCCESS").touch()
    read = read_table(tmp_path).frame
    assert read["year"].is_monotonic_increasing
    read = read.sort_values("x").reset_index(drop=True)
    pd.testing.assert_frame_equal(read, frame, check_dtype=False)
    assert [len(chunk.frame) for chunk in read_chunks(tmp_path, kinds={})] == [6]
    frame[["site"]].to_parquet(tmp_path / "other.parquet")
    with pytest.raises(InputError, match="other columns or types"):
        read_table(tmp_path)


@pytest.mark.parametrize("encoding", [None, "PLAIN", "DELTA_BYTE_ARRAY"])
def test_repeated_text_in_parquet_is_read_in_pieces_of_bounded_size(
    tmp_path, monkeypatch, encoding
):
    path, text = tmp_path / "t.parquet", ["short"] * 500 + ["x" * 1000] * 1500
    options = {"use_dictionary": not encoding, "column_encoding": encoding}
    parquet.write_table(pa.table({"t": text}), path, **options)
    monkeypatch.setattr(source, "BATCH_BYTES", 200_000)
    chunks = [chunk.frame["t"] for chunk in read_chunks(path, kinds={"t": "text"})]
    assert pd.concat(chunks).tolist() == text
    assert max(chunk.str.len().sum() for chunk in chunks) < 300_000
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1_000_000)
    with pytest.raises(InputError, match="more than 1,000,000 bytes"):
        read_table(path)


def test_repeated_text_past_the_limit_is_refused_before_most_is_decoded(tmp_path, monkeypatch):
    for name in "ab":
        parquet.write_table(pa.table({"t": ["x" * 1000] * 1000}), tmp_path / f"{name}.parquet")
    monkeypatch.setattr(source, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2_100_000)
    assert len(read_table(tmp_path).frame) == 2000
    rows = []
    monkeypatch.setattr(limits, "check_size", lambda _, held, width: rows.append(held))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1_900_000)
    with pytest.raises(InputError, match="more than 1,900,000 bytes"):
        read_table(tmp_path)
    assert rows[-1] < 300


def test_a_binary_file_under_a_text_name_is_named_by_its_format(tmp_path):
    FRAME.to_parquet(tmp_path / "a.csv")
    FRAME.to_csv(tmp_path / "b.csv", compression="gzip")
    FRAME.to_csv(tmp_path / "c.csv", compression="zip")
    for name, message in {"a": "is Parquet", "b": "with gzip", "c": "is a zip"}.items():
        with pytest.raises(InputError, match=message):
            read_table(tmp_path / f"{name}.csv")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t.xlsx", "as an Excel"),
        ("t.parquet", "as Parquet"),
        ("t.xls", "Save it as"),
        ("t.npz", "Save it as"),
        ("t.jsonl.gz", "Save it as"),
        ("t.zip", "Unpack"),
    ],
)
def test_files_that_are_not_what_they_should_be(save, name, message):
    with pytest.raises(InputError, match=message):
        read_table(save("a,b\n1,2\n", name))
