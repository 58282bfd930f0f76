import csv
import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError
from ucml_jax._base import limits
from ucml_jax.data import Encoder, read_chunks, read_labelled, read_table
from ucml_jax.data._read import header, source

CLEAN = """id,amount,city,joined,member
001,1234.5,Zürich,2024-01-15,true
002,-20.25,東京,2024-02-03,false
003,,Zürich,2023-12-25,true
"""
EXPECTED = {
    "id": ["001", "002", "003"],
    "amount": [1234.5, -20.25, None],
    "city": ["Zürich", "東京", "Zürich"],
    "joined": [pd.Timestamp(day) for day in ("2024-01-15", "2024-02-03", "2023-12-25")],
    "member": [1.0, 0.0, 1.0],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def cells(frame):
    return {name: [None if pd.isna(cell) else cell for cell in frame[name]] for name in frame}


def dated(replacement):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)", replacement, CLEAN)


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": EUROPEAN,
    "byte-order mark": '\ufeff"id"' + CLEAN[2:],
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Sales, by city\nExported:,2024-06-01\n\n" + CLEAN,
    "title with commas": "Sales, by city\n\n" + EUROPEAN,
    "padded title": "Sales,,,,\n,,,,\n" + CLEAN,
    "group names": "Order,,Customer,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n002", "\n\n  \n,,,,\n002") + ",,,,\n\n",
    "empty columns": re.sub(r"(?m)^(\w+),", r",\1,,", CLEAN),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("e\n", "e,\n"),
    "trailing separator in header": CLEAN.replace("member", "member,"),
    "spaces": CLEAN.replace(",", " , ").replace("東京", "東京\u00a0\0"),
    "quotes": re.sub(r"[^,\n]+", r' "\g<0>"', CLEAN),
    "booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "exponents": CLEAN.replace("1234.5", "+1.2345E3").replace("-20", "\N{MINUS SIGN}20"),
    "day first": dated(r"\3.\2.\1"),
    "month first": dated(r"\2/\3/\1"),
    "twelve-hour clock": dated(r"\2/\3/\1 12:00:00 AM"),
    "year first": dated(r"\1/\2/\3"),
    **{f"gap {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("NA", "#N/A", "NaN", "?", "-")},
}


@pytest.mark.parametrize("variant", SAME)
def test_files_as_people_save_them_read_like_the_clean_one(save, variant):
    assert cells(read_table(save(SAME[variant], "TABLE.CSV")).frame) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        (CLEAN.replace("1234.5", '"1,234.5"'), "line 2.*--thousands=,", {"thousands": ","}),
        (EUROPEAN.replace("1234", "1.234"), r"line 2.*--thousands=\.", {"thousands": "."}),
        (EUROPEAN.replace("1234", "1\u00a0234"), "--thousands=space", {"thousands": "space"}),
        (CLEAN.replace(",,", ",unknown,"), "line 4.*--missing=unknown", {"missing": "Unknown"}),
        (CLEAN.replace(",,", ",#DIV/0!,"), "--missing='#DIV/0!'", {"missing": "#DIV/0!"}),
        (CLEAN.replace(",,", ",1e999,"), "line 4.*'amount'.*infinite", {"missing": ["inf"]}),
        ("a,a,a,b,b\n" + CLEAN, "repeated.*--header_line", {"header_line": 2}),
        ('"Sales\n' + CLEAN, "line 1: a quoted cell", {"header_line": 2}),
        (
            dated(r"\3/\2/24").replace("25/12/24", "25/12/23"),
            "--date_format",
            {"date_format": "%d/%m/%y"},
        ),
    ],
)
def test_the_flag_that_an_error_names_mends_it(save, text, message, options):
    with pytest.raises(InputError, match=message):
        read_table(save(text))
    assert cells(read_table(save(text), **options).frame) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n,\n", "no rows"),
        ("a,b\n1,2\n\n3,4,5\n6,7\n", "line 4: the row has 3 fields, but the table has 2"),
        ('a,b\n1,"x\ny"\n3,4,,5\n6,7\n', "line 4: the row has 4 fields"),
        ("a,b\nu,v\nw,x,y\nu,z\n", "line 3: the row has 3 fields"),
        ("a b\n1 2\n3 4\n", "--separator=space"),
        ("a,b\n1,5,x\n2,5,y\n", "line 2: the row has 3 fields"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4: the row has 2 fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2: a quoted cell"),
        ("1.5,3,ok\n2.5,4,ok\n", "no header"),
        ("1,5,3,fraud\n2,4,4,ok\n", "no header"),
        ("red,ok\nblue,ok\nred,bad\n", "no header"),
        ("a,b\n1,x\n2,x\nabout 3,x\n", "line 4, column 'a': 'about 3' is not a number.*--text=a"),
        ("a,b\n1 kg,x\n2.5 kg,x\n", "line 2, column 'a': '1 kg'"),
        ("a,b\n$1,x\n$2,x\n", "line 2, column 'a'"),
        ("a,b\n1%,x\n(2),x\n", "line 2, column 'a'"),
        ("a,b\n" + "tbd,x\n" * 9 + "1,x\n2,x\n3,x\n", "'tbd' is not a number"),
        ("a,b\nkg,m\n1,2\n3,4\n", "line 2: 'kg', 'm' looks like a second header"),
        ("+1 1:0.5 7:2\n-1 qid:3 2:1e-3 # note\n", "LIBSVM files are not supported"),
        ("a,b\n1,2\na,b\n3,4\n", "line 3.*repeats the header"),
        ("a;b\n1.234;x\n12;y\n", r"'1.234' is ambiguous.*--thousands=\..*--decimal=\."),
        ('a,b\n"1,234",x\n12,y\n', "'1,234' is ambiguous"),
        ("a;b\n1,5;x\n2,5;y\n3.5;x\n", "line 4.*another decimal mark"),
        ("a,b\n01/02/2024,1\n03/04/2024,2\n", "line 2.*--date_format=%d/%m/%Y or"),
        ("a,b\n2024-01-01,1\n2024-02-30,2\n", "line 3.*'2024-02-30' is not a date"),
        ("a\n2024-01-01\n2024-01-02\n45373\n", "line 4.*a spreadsheet's number for a date"),
        ("a,b\n1,2\n3,4\nTotal,6\n", "line 4.*totals row"),
        ("a,b\nx,2\ny,4\nGrand total:,6\n", "line 4.*totals row"),
        ("a,b,c\n" + "x,1,2\n" * 5 + ",5,10\n", "line 7.*totals row"),
    ],
)
def test_faults_are_named_with_their_line(save, text, message):
    with pytest.raises(InputError, match=message):
        read_table(save(text))


ROWS = "7,1.5,ok\n9,2.5,bad\n4,3.5,ok\n"


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (
            ROWS.replace(",", "  "),
            {"--separator=space": {"separator": "space"}, "--header_line=0": {"header_line": 0}},
        ),
        (
            ROWS.replace("\n", "|x\n"),
            {"--separator=,": {"separator": ","}, "--header_line=0": {"header_line": 0}},
        ),
        ("| A remark\n" + ROWS, {"--header_line=0": {"header_line": 0}}),
        (",V1,V2\nage,size,class\n" + ROWS, {"--header_line=2": {"header_line": 2}}),
    ],
)
def test_following_each_message_leads_to_the_right_table(save, text, steps):
    options = {}
    for flag, more in steps.items():
        with pytest.raises(InputError, match=flag):
            read_table(save(text), **options)
        options |= more
    frame = read_table(save(text), **options).frame
    assert frame.shape == (3, 3)
    assert frame.iloc[:, :2].to_numpy().tolist() == [[7, 1.5], [9, 2.5], [4, 3.5]]


def test_words_in_one_column_and_gaps_in_the_first_row_need_no_flag_for_the_layout(save):
    assert read_table(save("full name\nAda King\nAlan Kay\n")).frame.shape == (2, 1)
    frame = read_table(save("a,b\nlost,void\n1,2\n3,4\n"), missing=["lost", "void"]).frame
    assert cells(frame) == {"a": [None, 1, 3], "b": [None, 2, 4]}


def test_a_label_in_single_quotes_can_be_named_without_them(save):
    rows = read_labelled(save("x,y\n1,'0'\n2,'2'\n3,'0'\n"), target="y")
    assert (rows.positive_class(0), rows.positive_class("2")) == ("'0'", "'2'")


def test_rows_without_a_time_are_counted_and_can_be_left_out(save):
    path = save("t,x,y\n3,1,a\n,2,b\n1,3,b\nNA,4,c\n2,5,\n5,6,a\n")
    with pytest.raises(InputError, match=r"line 3, and has 2 gaps.*--drop_missing_time"):
        read_labelled(path, target="y", time="t")
    rows = read_labelled(path, target="y", time="t", drop_missing_time=True)
    assert (rows.time.tolist(), rows.features["x"].tolist()) == ([3, 1, 5], [1, 3, 6])
    assert rows.classes == {"a": 2, "b": 1}
    assert "Left out 2 rows without a time (the first is line 3)." in rows.notices
    with pytest.raises(InputError, match="needs a --time column"):
        read_labelled(path, target="y", drop_missing_time=True)


@pytest.mark.parametrize(
    "column",
    [
        ["1st", "2nd", "3rd", "3rd", "3rd", "1st"],
        ["4G", "5G", "4G", "5G"],
        ["partial", "none", "total"],
        ["1234567890123456789", "1234567890123456788"],
        ["02134", "90210"],
        ["10.0.0.1", "10.0.0.2"],
        ["1|2|3", "4|5|6"],
        ["x;y", "z;w"],
    ],
)
def test_text_that_resembles_something_else_stays_text(save, column):
    text = "a,b\n" + "".join(f"{cell},1.5\n" for cell in column)
    assert read_table(save(text)).frame["a"].tolist() == column


def test_numbers_may_be_column_names_and_names_may_be_absent(save):
    assert list(read_table(save("0,1,2\n5,3,4\n")).frame) == ["0", "1", "2"]
    assert list(read_table(save(",x\n0,3\n1,4\n")).frame) == ["Unnamed: 0", "x"]
    frame = read_table(save("1.5 a\n2  b\n"), header_line=0, separator="space").frame
    assert cells(frame) == {"column1": [1.5, 2], "column2": ["a", "b"]}


def test_the_reading_is_described(save):
    table = read_table(save("Sales\n\n" + EUROPEAN.replace("\n002", "\n\n002")))
    assert table.description == "utf-8 text, semicolons, header on line 3, decimal comma"
    assert table.notices[:2] == ("Skipped 1 line of text above the header.", "Skipped 1 empty row.")
    assert table.frame.index.tolist() == [4, 6, 7]
    assert (table.decimal, read_labelled(save(CLEAN), target="member").decimal) == (",", ".")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "gb18030"])
def test_other_encodings_need_the_flag(save, encoding):
    path = save(CLEAN, encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)
    assert cells(read_table(path, encoding=encoding).frame) == EXPECTED


def test_gzip(tmp_path, monkeypatch):
    path = tmp_path / "table.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert cells(read_table(path).frame) == EXPECTED
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        read_table(path)
    path.write_bytes(gzip.compress(CLEAN.encode() + b" " * 5000))
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 5000)
    with pytest.raises(InputError, match="more than 5,000 bytes"):
        read_table(path)
    assert len(next(read_chunks(path, kinds={})).frame) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "klingon"}, "Unknown --encoding"),
        ({"separator": "ab"}, "--separator"),
        ({"decimal": ";"}, "--decimal"),
        ({"decimal": ",", "thousands": ","}, "differ"),
        ({"header_line": 99}, "nothing on line 99"),
        ({"date_format": "%Q"}, "--date_format"),
        ({"text": ["town"]}, "Unknown --text column 'town'.*city"),
        ({"seperator": ";"}, "Unknown reading option"),
    ],
)
def test_bad_options(save, options, message):
    with pytest.raises(InputError, match=message):
        read_table(save(CLEAN), **options)


def test_training_kinds_type_the_columns_and_leave_the_rest_as_written(save):
    train = read_table(save("zone,size\nA,1\n7,2\nB,3\nB,4\n")).frame
    kinds = Encoder.fit(train).kinds
    new = read_table(save("ref,SIZE,Zone,note\n1.50,007,7,NA\n2,NA,NA,3 kg\n"), kinds=kinds).frame
    assert cells(new) == {
        "ref": ["1.50", "2"],
        "SIZE": [7, None],
        "Zone": ["7", None],
        "note": ["NA", "3 kg"],
    }
    with pytest.raises(InputError, match="line 2, column 'size': 'big'"):
        read_table(save("zone,size\nA,big\n"), kinds=kinds)
    assert cells(read_table(save('size\n1\n""\n2\n'), kinds=kinds).frame) == {"size": [1, None, 2]}


def test_the_users_gaps_spare_labels_groups_and_kept_columns(save):
    path = save("id,x,y\n-1,-1,-1\n2,1.50,1\n3,NA,-1\n")
    rows = read_labelled(path, target="y", groups="id", missing="-1")
    assert (rows.labels.tolist(), rows.groups.tolist()) == (["-1", "1", "-1"], [0, 1, 2])
    assert cells(rows.features) == {"x": [None, 1.5, None]}
    table = read_table(path, kinds={"x": "number"}, keep=["X", "id"], missing="-1")
    assert cells(table.kept) == {"x": ["-1", "1.50", "NA"], "id": ["-1", "2", "3"]}


def test_chunks_add_up_to_the_whole_and_come_before_the_end_is_read(save, monkeypatch):
    monkeypatch.setattr(source, "BATCH_CELLS", 1000)
    text = "Title\nid;x\n" + "".join(f"{row:04};{row},5\n" for row in range(2200))
    kinds = {"x": "number"}
    chunks = list(read_chunks(save(text), kinds=kinds))
    assert max(len(chunk.frame) for chunk in chunks) == 500
    assert sum(len(chunk.notices) for chunk in chunks) == 1
    whole = pd.concat(chunk.frame for chunk in chunks)
    pd.testing.assert_frame_equal(whole, read_table(save(text), kinds=kinds).frame)
    stream = read_chunks(save(text + "a;1;2\n"), kinds=kinds)
    assert next(stream).frame["x"].iloc[-1] == 499.5
    with pytest.raises(InputError, match="line 2203"):
        list(stream)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_irregular_rows_among_regular_blocks_keep_their_values_and_lines(
    save, monkeypatch, line_end
):
    monkeypatch.setattr(header, "HEAD_ROWS", 5)
    monkeypatch.setattr(source, "BATCH_CELLS", 8)
    rng = np.random.default_rng(0)
    odd = {'"a\n9,b"': "a\n9,b", ' "c"': "c", '"d""e"': 'd"e', '5" pipe': '5" pipe', "f,": "f"}
    regular = {"g": "g", '"h,i"': "h,i", " j ": "j", "": None}
    text, expected = "n,t\n", {}
    for row in range(300):
        choices = odd if rng.random() < 0.15 else regular
        written = list(choices)[rng.integers(len(choices))]
        text += rng.choice(["", "\n", ",\n", " \n"], p=[0.94, 0.02, 0.02, 0.02])
        value = choices[written] and choices[written].replace("\n", line_end)
        expected[text.count("\n") + 1] = (row, value)
        text += f"{row},{written}\n"
    frame = read_table(save(text.replace("\n", line_end))).frame
    assert dict(zip(frame.index, zip(*cells(frame).values(), strict=True), strict=True)) == expected


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_ROWS", 2, "2 rows"),
        ("MAX_COLUMNS", 4, "4 columns"),
        ("MAX_CELLS", 14, "14 cells"),
        ("MAX_FILE_BYTES", 50, "50 bytes"),
        ("MAX_LINE_CHARACTERS", 20, "20 characters"),
    ],
)
def test_limits(save, monkeypatch, limit, value, message):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"more than {message}"):
        read_table(save(CLEAN))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_rows_are_counted_ahead_without_line_breaks_in_cells(tmp_path, monkeypatch, name, line_end):
    def read(rows):
        text = ("Title\na,b\n" + '1,"x\ny\nz"\n\n' * rows + "2,x,y" * (rows > 50)).replace(
            "\n", line_end
        )
        (tmp_path / name).write_bytes((gzip.compress if "gz" in name else bytes)(text.encode()))
        return read_table(tmp_path / name).frame

    monkeypatch.setattr(limits, "MAX_CELLS", 100)
    assert len(read(50)) == 50
    monkeypatch.setattr(source, "BATCH_CELLS", 20)
    # Reading on would meet the row that is too wide before it passed the limit.
    with pytest.raises(InputError, match="more than 100 cells"):
        read(51)


@pytest.mark.parametrize("head", ["", "a,b\n1,2\n", "@relation r\n@attribute a real\n@data\n1\n"])
@pytest.mark.parametrize("flood", ["\n" * 2000, ",\n" * 2000, ("," * 500 + "\n") * 500])
@pytest.mark.parametrize("kinds", [None, {"a": "number"}])
def test_a_flood_of_empty_rows_is_refused(save, monkeypatch, head, flood, kinds):
    monkeypatch.setattr(limits, "MAX_EMPTY_ROWS", 400)
    monkeypatch.setattr(limits, "MAX_CELLS", 10_000)
    with pytest.raises(InputError, match="more than 400 empty rows or 10,000 empty cells"):
        read_table(save(head + flood), kinds=kinds)


def test_empty_rows_between_filled_ones_have_no_limit(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EMPTY_ROWS", 5)
    assert len(read_table(save("a,b\n" + "1,2\n\n" * 2000)).frame) == 2000


@pytest.mark.parametrize("above", [1, 1500])
@pytest.mark.parametrize(
    ("cell", "message"),
    [("x" * 131_073, "a cell has more than 131,072"), ('"x"y', "a quoted cell")],
    ids=["long", "text after a quote"],
)
def test_a_cell_is_refused_wherever_it_stands(save, above, cell, message):
    with pytest.raises(InputError, match=f"line {above + 2}: {message}"):
        read_table(save("a,b\n" + "1,x\n" * above + f"2,{cell}\n"))


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_in_random_dialects_read_back_exactly(save, seed):
    rng = np.random.default_rng(seed)
    words = ["a,b", "c;d", 'say "hi"', "two\nlines", "tab\there", "é", "雨", "x|y", "=A1", None]
    rows, expected = rng.integers(1, 40), {"first": [0.5]}
    expected["first"] *= rows
    for index in range(rng.integers(1, 6)):
        numbers = rng.normal(size=rows) * 10.0 ** rng.integers(-12, 12)
        choices = [*numbers.tolist(), None] if rng.random() < 0.5 else words
        expected[f"c {index}"] = [choices[at] for at in rng.integers(len(choices), size=rows)]
    decimal, gap = rng.choice([".", ","]), rng.choice(["", "NA", "null"])
    buffer = io.StringIO()
    writer = csv.writer(
        buffer,
        delimiter=rng.choice(list(",;\t|")),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerows([["Report"], []] * rng.integers(2) + [list(expected)])
    for row in zip(*expected.values(), strict=True):
        spelled = (repr(c).replace(".", decimal) if isinstance(c, float) else c or gap for c in row)
        writer.writerow(spelled)
    assert cells(read_table(save(buffer.getvalue())).frame) == expected
