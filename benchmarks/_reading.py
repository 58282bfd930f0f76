"""How fast tables are read, and how soon a file past a limit is refused."""

import gzip
import io
import itertools
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from ucml_jax import data
from ucml_jax._base import limits
from ucml_jax.study.output import TextTable

from ._measure import Plan, with_peak

_ROWS = (40_000, 400_000)
_CAP = 4_000_000_000
_READ_UNDER_CAP = f"""
import resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, ({_CAP}, {_CAP}))
from ucml_jax import InputError, data
start = time.process_time()
try:
    outcome = f"Read {{len(data.read_labelled(sys.argv[1], target='y').labels):,}} rows"
except InputError as error:
    outcome = str(error).removeprefix(sys.argv[1]).split(". ")[0].strip(", ")
print(f"{{time.process_time() - start:.1f}}", outcome)
"""
_ARFF = "@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n"


def reading_times(plan: Plan) -> TextTable:
    """`read_table` on CSV files of two lengths, against `pandas.read_csv`."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for kind, length in itertools.product(("Numbers", "Mixed"), _ROWS):
            frame = _frame(max(10, round(length * plan.share)), kind == "Mixed", plan.seed)
            frame.to_csv(path, index=False)
            times = (_least(read, path, plan.repeats) for read in (data.read_table, pd.read_csv))
            rows.append([kind, f"{len(frame):,}", *(f"{seconds:.2f}" for seconds in times)])
    header = ["20 columns", "Rows", "read_table", "pandas.read_csv"]
    return TextTable("read", "Least seconds of processor time", header, rows)


def refusals(plan: Plan) -> TextTable:
    """Reads a file past each limit, in a new process whose address space is capped."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, write in _oversized().items():
            write(path := Path(folder, name))
            printed, peak = with_peak(folder, "-c", _READ_UNDER_CAP, name)
            seconds, outcome = printed.split(" ", 1)
            megabytes = f"{path.stat().st_size / 1e6:.2f}"
            rows.append([name, megabytes, seconds, f"{peak / 1e9:.2f}", outcome])
            path.unlink()
    header = ["File", "MB", "Processor seconds", "Peak (GB)", "Outcome"]
    return TextTable("refusals", f"Past a limit, under a cap of {_CAP / 1e9:.0f} GB", header, rows)


def _frame(rows: int, mixed: bool, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 20)).round(6)).add_prefix("x")
    if mixed:
        for name in frame.columns[:9]:
            frame[name] = rng.choice(["red", "dark, green", 'a 5" pipe', "blue", ""], rows)
        frame["x9"] = np.datetime64("2020-01-01") + rng.integers(1000, size=rows)
    return frame


def _least(read: Callable[[Path], object], path: Path, repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        read(path)
        seconds.append(time.process_time() - start)
    return min(seconds)


def _oversized() -> dict[str, Callable[[Path], None]]:
    rows, size = limits.MAX_ROWS + 1_000_000, limits.MAX_FILE_BYTES + 100_000_000
    names = ",".join(f"x{index}" for index in range(limits.MAX_COLUMNS))
    wide = ",".join(f"x{index}" for index in range(99)) + ",y\n"
    long, start = "w" * 100_000, "x,y\n" + "1,a\n2,b\n" * 1000
    return {
        "rows.csv": _text(start, "1,a\n", 4 * rows),
        "rows.csv.gz": _text(start, "1,a\n", 4 * rows),
        "rows.arff.gz": _text(_ARFF, "1,a\n", 4 * rows),
        "rows.parquet": _repeated("a", rows),
        "columns.csv": _text(names + ",y\n", "1," * limits.MAX_COLUMNS + "a\n", 0),
        "cells.csv.gz": _text(wide, "1," * 99 + "a\n", 2.1 * limits.MAX_CELLS),
        "bytes.csv.gz": _text(start, f"{long},a\n", size),
        "padding.csv.gz": _text(start, "1" + " " * 100_000 + ",a\n", size),
        "line.csv.gz": _text(start, "w", size),
        "cell.csv": _text(start, "w" * 4_000_000 + ",a\n", 0),
        "blank_lines.csv.gz": _text(start, "\n", size),
        "comments.arff.gz": _text(_ARFF, "%\n", size),
        "commas.csv.gz": _text(start, "," * 1000 + "\n", size),
        "trailing_commas.csv.gz": _text(start, "1,a" + "," * 1000 + "\n", size),
        "only_commas.csv.gz": _text("", "," * 4_000_000 + "\n", size),
        "classes.csv": _text("x,y\n", "".join(f"1,c{at}\n" for at in range(101)), 0),
        "repeated_text.parquet": _repeated(long, 200_000),
        "unzipped.xlsx": _sheet(" " * 1_000_000, 510),
        "far_empty_cells.xlsx": _sheet(
            '<row><c><v>1</v></c><c><v>2</v></c><c r="XFD1"/></row>', 20_000
        ),
        "far_row.xlsx": _sheet('<row r="2000000000"><c><v>1</v></c></row>', 1),
    }


def _text(head: str, unit: str, size: float) -> Callable[[Path], None]:
    """Writes `head`, then `unit` at least once and until the file has about `size` bytes."""

    def write(path: Path) -> None:
        pack: Callable[[bytes], bytes] = gzip.compress if path.suffix == ".gz" else bytes
        block = (unit * (int(min(size, 1e6)) // len(unit) + 1)).encode()
        copies: Iterable[bytes] = [pack(block)] * (int(size) // len(block) + 1)
        with path.open("wb") as file:  # Members of a gzip file follow one another.
            file.writelines([pack(head.encode()), *copies])

    return write


def _repeated(text: str, rows: int) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        zeros = np.zeros(rows, np.int8)
        table = pa.table({"x": pa.DictionaryArray.from_arrays(zeros, [text]), "y": zeros})
        parquet.write_table(table, path, store_schema=False)

    return write


def _sheet(xml: str, copies: int) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        pd.DataFrame(columns=["x", "y"]).to_excel(empty := io.BytesIO(), index=False)
        with zipfile.ZipFile(empty) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                head, end, tail = old.read(name).partition(b"</sheetData>")
                with new.open(name, "w") as part:
                    part.writelines([head, *[xml.encode()] * (copies if end else 0), end, tail])

    return write
