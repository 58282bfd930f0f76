"""The tables that close every report: what the methods cost, and what went wrong."""

import pandas as pd

from ucml_jax.study.output import TextTable


def timings_table(frame: pd.DataFrame) -> TextTable:
    """What each method cost, over the cells that gave an answer."""
    rows = []
    for method, cells in frame.groupby("method", sort=False):
        done = cells[~cells["failed"]]
        work = ((done["seconds"] - done["compile_seconds"]) * done["devices"]).sum()
        fits = done["fits"].sum()
        totals = (f"{done[name].sum():.2f}" for name in ("seconds", "compile_seconds"))
        per_fit = f"{1000 * work / fits:,.2f}" if fits else "undefined"
        counted = f"{len(done)} of {len(cells)}"
        rows.append([method, counted, f"{fits:,}", *totals, f"{work:.2f}", per_fit])
    return TextTable(
        "times",
        "Time for tuning, fitting and scoring",
        ["Method", "Cells", "Fits", "Seconds", "Compiling", "Core-seconds", "Core-ms per fit"],
        rows,
        [
            "Seconds include compiling. Core-seconds leave it out, and count each core that shared "
            "the work. A stored cell keeps the time of the run that computed it."
        ],
    )


def problems_table(frame: pd.DataFrame) -> TextTable:
    """Counts the cells that failed, ended with a caveat, or have undefined metrics."""
    undefined = frame[~frame["failed"] & frame["balanced_accuracy"].isna()].assign(
        status="undefined", message="The test rows lack a class, so some metrics have no value."
    )
    noted = pd.concat([frame[frame["status"] != "ok"], undefined])
    rows = []
    for (method, status), cells in noted.groupby(["method", "status"], sort=False):
        counts = cells["dataset"].value_counts(sort=False)
        places = ", ".join(f"{name} ({count})" for name, count in counts.iloc[:3].items())
        places += f" and {len(counts) - 3} more" if len(counts) > 3 else ""
        used = "partly" if status == "undefined" else "no" if cells["failed"].any() else "yes"
        rows.append([method, status, str(len(cells)), used, places])
    reasons = noted.drop_duplicates(["status", "message"]).groupby("status", sort=False).head(5)
    return TextTable(
        "problems",
        "Cells that failed, or ended with a caveat",
        ["Method", "Status", "Cells", "In the means", "Data sets"],
        rows,
        [f"{cell.status}: {cell.message[:400]}" for cell in reasons.itertuples()],
    )
