"""A file gives the same rows, or the same error, whether it is read whole or in chunks."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ucml_jax import InputError
from ucml_jax.data import read_chunks, read_table
from ucml_jax.data._read import header, source

KINDS = {"day": "date", "a": "number", "b": "number"}
DAYS = pd.date_range("2024-03-01", periods=30)


def text(form="%Y-%m-%d", days=DAYS):
    rows = (f"c{row},{day:{form}},{row},2\n" for row, day in enumerate(days))
    return "name,day,a,b\n" + "".join(rows)


def streamed(path, **options):
    return pd.concat(chunk.frame for chunk in read_chunks(path, **options))


def whole(path, **options):
    return read_table(path, **options).frame


@pytest.fixture(params=[0, 1, 4, 10])
def read(request, monkeypatch):
    """Reads whole, or so many rows at a time."""
    if not request.param:
        return whole
    monkeypatch.setattr(header, "HEAD_ROWS", 5)
    monkeypatch.setattr(source, "BATCH_CELLS", 4 * request.param)
    return streamed


@pytest.mark.parametrize("last", ["Total,,435,60", "Total,,435,", ",,435,60", "Sum,,435,60\n,,,"])
def test_a_totals_row_is_refused(save, read, last):
    with pytest.raises(InputError, match="line 32: this looks like a totals row"):
        read(save(text() + last), kinds=KINDS)


@pytest.mark.parametrize(
    "content",
    [text().replace("c0,", "total,") + "total,,1,", text() + "c30,,57,4"],
    ids=["a level called total", "the sum of the last chunk only"],
)
def test_a_case_is_not_taken_for_totals(save, read, content):
    assert len(read(save(content), kinds=KINDS)) == 31


def test_rows_of_empty_cells_are_kept_but_for_blank_lines_and_those_at_the_end(save, read):
    content = text().replace("c0,", ",,,\nc0,").replace("c20,", "\n  \n , ,,\nc20,") + ",,,\n\n"
    frame = read(save(content), kinds=KINDS)
    np.testing.assert_array_equal(frame["a"], [np.nan, *range(20), np.nan, *range(20, 30)])
    assert frame.index[frame["a"].isna()].tolist() == [2, 25]
    frame = read(save("\n,\n1,2\n"), kinds={"column1": "number"}, header_line=0)
    np.testing.assert_array_equal(frame["column1"], [np.nan, 1])


def test_a_sheets_empty_rows_are_kept_down_to_the_last_that_is_filled(tmp_path, read):
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1, 2], [], [3, 4], [" "]]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    np.testing.assert_array_equal(read(tmp_path / "book.xlsx", kinds=KINDS)["a"], [1, np.nan, 3])


@pytest.mark.slow
@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M"])
@pytest.mark.parametrize("days", [DAYS, DAYS[::-1], DAYS[[2] * 9 + list(range(30))]])
def test_any_row_settles_the_order_of_day_and_month(save, read, form, days):
    assert read(save(text(form, days)), kinds=KINDS)["day"].tolist() == days.tolist()


def test_dates_in_two_orders_or_in_either_are_refused(save, read):
    mixed = text("%d/%m/%Y", DAYS[12:]) + "x,03/25/2024,1,1\n" * 12
    with pytest.raises(InputError, match=r"line 20.*has the month first.*--date_format=%m/%d/%Y"):
        read(save(mixed), kinds=KINDS)
    with pytest.raises(InputError, match=r"line 2,.*the day or the month first"):
        read(save(text("%d/%m/%Y", DAYS[:12])), kinds=KINDS)


def test_trainings_order_of_day_and_month_holds(save, read):
    day_first = read_table(save(text("%m/%d/%Y").replace("day", "DAY"))).day_first
    assert day_first == {"DAY": False}
    frame = read(save(text("%m-%d-%Y", DAYS[:12])), kinds=KINDS, day_first=day_first)
    assert frame["day"].tolist() == DAYS[:12].tolist()
    with pytest.raises(InputError, match=r"line 14.*has the day first, but training"):
        read(save(text("%d/%m/%Y")), kinds=KINDS, day_first=day_first)
