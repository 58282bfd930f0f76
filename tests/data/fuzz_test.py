"""Any bytes give a table or an `InputError`. `FUZZ_ROUNDS=20000` makes the search a long one."""

import csv
import functools
import gzip
import io
import os
import random
import re
import zipfile

import pandas as pd
import pytest

from ucml_jax import InputError
from ucml_jax.data import read_chunks, read_labelled, read_table
from ucml_jax.data._read import delimited, header, source

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "30"))
CSV = b"""Report
id,x,day,note,y
001,1234.5,2024-01-15,"a, b",yes
002,-2e3,2024-02-03 08:30,"two
lines",no
003,,2023-12-25,NA,no
004,7,2023-12-26,c,yes
005,8,2023-12-27,"d""e",no
"""
LOCAL = b"x;day;y\n1,5;13.01.2024;a\n2;1/2/24 9:05 PM;b\n1.234,5;3 Jan 2024;a\nTotal;;\n"
ARFF = b"""% A remark.
@relation r
@attribute x real [0, 1]
@attribute day date "dd/MM/yyyy'T'HH"
@attribute 'a note' string
@attribute y {yes,'n o'}
@inputs x, day
@outputs y
@data
1,01/02/2024T08,'it\\'s',yes, {2} % More.
?\t13/02/2024T09\tb\t'n o'
{0 3, 1 ?, 3 'n o'}
"""
FRAME = pd.DataFrame(
    {
        "x": [1.5, None, 3, 4],
        "day": pd.date_range("2024-01-30", periods=4),
        "wait": pd.to_timedelta([1, 2, 3, 40], "h"),
        "y": ["yes", "no", "no", "é"],
    }
).rename_axis("id")
PIECES = [
    *(bytes([code]) for code in b",;|\"'\n\r\t\0{}%\\.-+:/09e @?<>=\xff"),
    *(b"", b"inf", b"1e999", b"9" * 30, b"9" * 5000, b"0000-00-00", b"9999-12-31", b"+25:00"),
    *(text.encode() for text in ("\u0663", "²", "\ufeff", "\u2028", "\x1c", "İ", "\r\n", "sep=")),
]
OPTIONS = [
    *[{}] * 6,
    *({"header_line": line} for line in (0, 1, 2)),
    *({"separator": mark} for mark in " ;¦\\"),
    *({"encoding": name} for name in ("latin-1", "utf-16", "utf-7")),
    *({"thousands": mark} for mark in ". "),
    {"missing": ["7", "no"]},
    {"date_format": "%d.%m.%Y"},
    {"keep": "x", "text": "day"},
]
KINDS = {"x": "number", "day": "date", "y": "text"}
READERS = [
    lambda path, options: read_table(path, **options).frame,
    lambda path, options: pd.concat(t.frame for t in read_chunks(path, kinds=KINDS, **options)),
    lambda path, options: read_labelled(path, target="y", **options).features,
    lambda path, options: read_labelled(path, target="y", time="day", **options).features,
]


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        piece = rng.choice([*rng.choices(PIECES, k=4), rng.randbytes(1), content[other:][:30]])
        removed = rng.choice([0, 1, len(piece), len(piece), rng.randrange(40)])
        content = content[:start] + piece + content[start + removed :]
    return content


def overwritten(content, rng):
    """Keeps the length, so that a binary file's offsets still hold."""
    at = rng.randrange(len(content))
    return content[:at] + rng.randbytes(1) + content[at + 1 :]


@functools.cache
def saved(method, **options):
    buffer = io.BytesIO()
    getattr(FRAME, method)(buffer, **options)
    return buffer.getvalue()


def damaged_workbook(rng):
    """Changes a value or an attribute inside the archive, where the XML often stays well formed."""
    buffer = io.BytesIO()
    content = io.BytesIO(saved("to_excel", engine="openpyxl"))
    with zipfile.ZipFile(content) as old, zipfile.ZipFile(buffer, "w") as new:
        chosen = rng.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 20])
        for name in old.namelist():
            parts = re.split(rb'((?<==")[^"]*|(?<=>)[^<]+)', old.read(name))
            if name == chosen:
                at = rng.randrange(1, len(parts), 2)
                parts[at] = rng.choice([damaged(parts[at], rng), rng.choice(parts[1::2])])
            new.writestr(name, b"".join(parts))
    return buffer.getvalue()


FILES = {
    "plain.csv": lambda rng: damaged(CSV, rng),
    "local.csv": lambda rng: damaged(LOCAL, rng),
    "noise.csv": lambda rng: b"".join(rng.choices(PIECES, k=rng.randrange(30))),
    "weka.arff": lambda rng: damaged(ARFF, rng),
    "packed.csv.gz": lambda rng: rng.choice([damaged, overwritten])(
        gzip.compress(CSV, mtime=0), rng
    ),
    "parts.xlsx": damaged_workbook,
    "zip.xlsx": lambda rng: overwritten(saved("to_excel", engine="openpyxl"), rng),
    "table.parquet": lambda rng: overwritten(saved("to_parquet", compression=None), rng),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_damage_gives_a_table_or_a_one_line_error(tmp_path, monkeypatch, name):
    monkeypatch.setattr(header, "HEAD_ROWS", 4)
    monkeypatch.setattr(source, "BATCH_CELLS", 10)
    path, messages = tmp_path / name, []
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        path.write_bytes(FILES[name](rng))
        try:
            assert len(rng.choice(READERS)(path, rng.choice(OPTIONS))) > 0
        except InputError as error:
            messages.append(str(error))
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise
    assert messages
    assert all(len(message.splitlines()) == 1 for message in messages)


def test_arrow_divides_a_block_as_csv_does_or_not_at_all():
    rng, divided = random.Random(0), 0
    cells = ["a", "", " b", '"c,d"', '"e""f"', '""', ' "g"', '"h"i', 'j"', '"k\n', "\\", "é\0"]
    for _ in range(10 * ROUNDS):
        rows = (",".join(rng.choices(cells, k=2)) + rng.choice(["\n", "\r\n", "\r"]) for _ in "ab")
        block = io.StringIO("".join(rows), newline="").readlines()
        if columns := delimited._regular_columns(block, ",", 2):
            divided += 1
            expected = csv.reader(block, skipinitialspace=True, strict=True)
            assert list(zip(*(column.to_pylist() for column in columns), strict=True)) == [
                tuple(cell.strip(source.PADDING) for cell in row) for row in expected
            ]
    assert divided > ROUNDS
