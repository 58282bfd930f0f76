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
    assert [row[0] for row in rows] == [*("'" + text for text in formulas), *others, "a\n=1", ""]
    assert {float(row[1]) for row in rows} == {-1 / 3}
    pd.testing.assert_frame_equal(frame, before)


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
