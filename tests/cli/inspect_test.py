import io
import re
import subprocess
import sys

import pytest

from ucml_jax.cli import main

TABLE = """Claims export

claim_id;amount;city;site;filed;blank;outcome
11;1,5;Köln;x;2024-01-01;;ok
12;1,5;Köln;x;2024-01-01;;OK
13;NA;\x1b[31m;x;2024-03-05;;fraud
14;-999;KÖLN;x;2024-02-01;;ok
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "claims.csv").write_text(TABLE, encoding="utf-8")
    return str(tmp_path / "claims.csv")


def report(capsys):
    return [re.sub(" +", " ", line) for line in capsys.readouterr().out.splitlines()]


def test_reports_reading_columns_classes_and_duplicates(file, capsys):
    assert main(["inspect", file, "--target=Outcome", "--missing=-999"]) == 0
    lines = report(capsys)
    assert lines[0].endswith("claims.csv: 4 rows, 7 columns")
    assert lines[1] == "Read as: utf-8 text, semicolons, header on line 3, decimal comma"
    assert lines[4:11] == [
        "claim_id number 0 4 11 to 14 left out: ID-like",
        "amount number 2 1 1.5 to 1.5 no effect: no value in 5 rows",
        r"city text 0 2 Köln, \x1b[31m no effect: no value in 5 rows",
        "site text 0 1 x no effect: no value in 5 rows",
        "filed date 0 3 2024-01-01 to 2024-03-05 feature",
        "blank number 4 0 no effect: empty",
        "outcome text 0 2 ok, fraud target",
    ]
    assert lines[13:15] == ["ok 3 75.00%", "fraud 1 25.00%"]
    assert "'fraud'" in lines[15]
    assert "Duplicate rows: 1" in lines


def test_without_a_target_it_suggests_one(file, capsys):
    assert main(["inspect", file, "--drop=city,site", "--drop=amount"]) == 0
    lines = report(capsys)
    assert sum(line.endswith("dropped") for line in lines) == 3
    assert "Give --target=COLUMN to count the classes. Columns with two values: 'outcome'." in lines


def test_the_targets_distinct_values_are_its_classes(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("x,y\n5,ok\n2,ok\n7,ok.\n3,bad\n")
    assert main(["inspect", str(tmp_path / "t.csv"), "--target=y"]) == 0
    assert "y text 0 2 ok, bad target" in report(capsys)


def test_a_named_data_set(capsys):
    assert main(["inspect", "glass5"]) == 0
    assert "positive 9 4.21%" in report(capsys)


def test_many_classes_are_shown_with_advice(file, capsys):
    assert main(["inspect", file, "--target=filed"]) == 0
    assert any("3 classes" in line and "--positive" in line for line in report(capsys))


@pytest.mark.parametrize("flag", ["--target=label", "--encoding=ascii", "--separator=ab"])
def test_a_mistake_is_one_line_that_names_the_flag(file, capsys, flag):
    assert main(["inspect", file, flag]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert flag.partition("=")[0] in line


def test_an_ascii_terminal_gets_escapes(file, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["inspect", file]) == 0
    assert rb"K\xf6ln" in sys.stdout.buffer.getvalue()


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from ucml_jax.cli import main; main(['inspect', '--help']);"
        "print({'jax', 'pandas', 'numpy'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "--thousands" in output
    assert output.endswith("set()\n")
