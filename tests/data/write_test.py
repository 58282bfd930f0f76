import csv

import pandas as pd
import pytest

from ucml_jax.data import write_csv


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_become_text_and_numbers_stay(tmp_path, dtype):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"]
    others = ["-1", "+1.5e-3", "007", "a=b", 'é,"雨"\nb']
    frame = pd.DataFrame({"=name": pd.Series([*formulas, *others, "a\r=1", None], dtype=dtype)})
    frame["x"] = -1 / 3
    before = frame.copy()
    write_csv(frame, tmp_path / "out.csv")
    header, *rows = rows_of(tmp_path / "out.csv")
    assert header == ["'=name", "x"]
    assert [row[0] for row in rows] == [*("'" + text for text in formulas), *others, "a\n'=1", ""]
    assert {float(row[1]) for row in rows} == {-1 / 3}
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_cell_is_a_formula_whichever_separator_a_spreadsheet_takes(tmp_path, separator):
    risky = ["x;=1+1;", "x\t@A1\t", 'x;"=1+1";', "x\n-A1", "x; +A1"]
    plain = ["a;b", "1;-2;+3.5", "a\tb=c"]
    write_csv(pd.DataFrame({"n": 1, "text": risky + plain}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [cell.strip(' "') for row in csv.reader(file, delimiter=separator) for cell in row]
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} <= {"-2", "+3.5"}
    written = [row[1] for row in rows_of(tmp_path / "out.csv")[1:]]
    assert [text.replace("'", "") for text in written[:5]] + written[5:] == risky + plain


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    path = tmp_path / "out.csv"
    path.touch()
    path.chmod(mode)
    write_csv(pd.DataFrame({"n": [1]}), path)
    assert path.stat().st_mode & 0o777 == mode


def test_chunks_share_a_header_and_a_failure_keeps_the_old_file(tmp_path):
    path, chunk = (
        tmp_path / "out.csv",
        pd.DataFrame({"n": [-1], "label": [-1]}).astype({"n": object}),
    )
    write_csv(iter([chunk, chunk]), path)

    def failing():
        yield chunk
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_csv(failing(), path)
    assert path.read_bytes() == b"n,label\n-1,-1\n-1,-1\n"
    assert list(tmp_path.iterdir()) == [path]
