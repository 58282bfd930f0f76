import csv
import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError, _limits
from ucml_jax.data import Encoder, _header, _source, read_chunks, read_labelled, read_table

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
        ("a,b\n1,2\n\n3,4,5\n6,7\n", "line 4: the row has 3 fields, but the header has 2"),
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
        ("a,b\nkg,m\n1,2\n3,4\n", "line 2, column 'a': 'kg'"),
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


def test_gzip(tmp_path):
    path = tmp_path / "table.csv.gz"
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert cells(read_table(path).frame) == EXPECTED
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        read_table(path)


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
    monkeypatch.setattr(_source, "BATCH_CELLS", 1000)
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
    monkeypatch.setattr(_header, "HEAD_ROWS", 5)
    monkeypatch.setattr(_source, "BATCH_CELLS", 8)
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
    monkeypatch.setattr(_limits, limit, value)
    with pytest.raises(InputError, match=f"more than {message}"):
        read_table(save(CLEAN))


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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        "@relation r\n@attribute x real\n@attribute c {a,'b c'}\n@data\n1,a\n{1 'b c'}\n",
    ],
)
def test_random_damage_gives_a_table_or_a_one_line_error(save, text):
    rng = np.random.default_rng(0)
    messages = []
    for _ in range(100):
        damaged = list(text)
        for at in rng.integers(len(text), size=2):
            damaged[at] = rng.choice([*",;\"'\n\r\t\0{}.-9e @", ""])
        try:
            assert len(read_table(save("".join(damaged))).frame) > 0
        except InputError as error:
            messages.append(str(error))
    assert 0 < len(messages) < 100
    assert all(len(message.splitlines()) == 1 for message in messages)
