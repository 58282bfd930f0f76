"""`ucml fit` and `ucml predict` in new processes: how soon they start, and what they hold."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._runtime.timing import timed
from ucml_jax.study.output import TextTable

from ._generated import Size, generate
from ._measure import Plan, python, with_peak

_UCML = "-c", "import sys; from ucml_jax.cli import main; sys.exit(main())"
_IMPORTS = "import absl.flags, chex, jax, pandas, pyarrow, scipy, sklearn, tqdm"
_TABLE, _NEW_SHAPE = Size(2_000, 20, 100), Size(1_500, 26, 60)
_FILE_BYTES = (100_000_000, 1_000_000_000)


def start_up(plan: Plan) -> TextTable:
    """`ucml fit` with an empty and a filled compilation cache, against importing its libraries."""
    commands = {
        "Importing the dependencies": ["-c", _IMPORTS],
        f"Empty cache: {_TABLE}": _fit("first.csv"),
        "Filled cache, the same table": _fit("first.csv"),
        f"Filled cache, a new shape: {_NEW_SHAPE}": _fit("second.csv"),
    }
    seconds = []
    for _ in range(min(plan.repeats, 3)):
        with tempfile.TemporaryDirectory() as folder:
            _frame(_TABLE, plan.seed).to_csv(Path(folder, "first.csv"), index=False)
            _frame(_NEW_SHAPE, plan.seed).to_csv(Path(folder, "second.csv"), index=False)
            seconds.append([timed(python, folder, *command)[1] for command in commands.values()])
    medians = dict(zip(commands, np.median(seconds, axis=0), strict=True))
    imports = next(iter(medians.values()))
    rows = [[name, f"{time:.2f}", f"{time / imports:.2f}"] for name, time in medians.items()]
    header = ["Process", "Seconds", "Over the imports"]
    note = f"Medians of {len(seconds)}. The first row is `{_IMPORTS}`."
    return TextTable("startup", "ucml fit --method=ucml", header, rows, [note])


def streaming(plan: Plan) -> TextTable:
    """The peak memory of `ucml predict` on a small CSV file, and on one larger than that peak."""
    frame, rows = _frame(_TABLE, plan.seed), []
    header, _, block = frame.to_csv(index=False).partition("\n")
    predict = *_UCML, "predict", "rows.csv", "--model=model", "--output=out.csv"
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "rows.csv"), index=False)
        python(folder, *_fit("rows.csv"))
        for size in _FILE_BYTES:
            copies = max(1, round(size * plan.share / len(block)))
            with Path(folder, "rows.csv").open("w") as file:
                file.writelines([header + "\n", *[block] * copies])
            (_, peak), seconds = timed(with_peak, folder, *predict)
            with Path(folder, "out.csv").open() as file:
                count = sum(1 for _ in file) - 1
            if count != copies * len(frame):
                raise InputError(f"ucml predict wrote {count:,} of {copies * len(frame):,} rows.")
            gigabytes = copies * len(block) / 1e9, peak / 1e9
            rows.append([f"{count:,}", *(f"{each:.2f}" for each in gigabytes), f"{seconds:.1f}"])
    return TextTable("stream", "ucml predict", ["Rows", "File (GB)", "Peak (GB)", "Seconds"], rows)


def _frame(size: Size, seed: int) -> pd.DataFrame:
    x, y = generate(size, seed)
    return pd.DataFrame(x).add_prefix("x").assign(label=y.astype(int))


def _fit(table: str) -> list[str]:
    return [*_UCML, "fit", table, "--method=ucml", "--keep_rows", "--target=label", "--model=model"]
