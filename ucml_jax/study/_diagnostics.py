"""The tables that close every report: what was searched, what it cost, and what went wrong."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from ucml_jax.study.methods import Contender
from ucml_jax.study.output import TextTable, format_mean
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import STAGES, flag_text


def recalls_table(results: pd.DataFrame, trial: Trial) -> TextTable:
    """A row per class, with its size, and a column per method."""
    dataset = trial.dataset
    methods = results[results["dataset"] == dataset.name].groupby("method", sort=False)
    rows = []
    for k, name in enumerate(dataset.classes):
        recalls = methods[f"recall_{k}"].agg(format_mean, deviation=False)
        rows.append([name, f"{(dataset.y == k).sum():,}", *recalls])
    title = f"{dataset.name}: each class's mean recall over {trial.description}"
    header = ["Class", "Rows", *methods.size().index]
    return TextTable(f"recalls_{dataset.name}", title, header, rows)


def search_table(methods: Sequence[Contender], count: int) -> TextTable:
    """States the space of each method's random search."""

    def text(values: Any) -> str:
        if hasattr(values, "dist"):  # SciPy's have no text of their own.
            return f"{values.dist.name}{values.args}"
        if not isinstance(values, Iterable):
            return "those that suit the data" if callable(values) else flag_text(values)
        return ", ".join(map(flag_text, values))

    rows = []
    for method in methods:
        space = {**method.grid, **method.space} or {"none": ["It runs as it is"]}
        rows += [[method.label, name, text(values)] for name, values in space.items()]
    title = f"Random search: {count} settings for each method, or all if it has fewer"
    return TextTable("search", title, ["Method", "Parameter", "Drawn from"], rows)


def timings_table(frame: pd.DataFrame) -> TextTable:
    """What each method cost, over the cells that gave an answer."""
    rows = []
    for method, cells in frame.groupby("method", sort=False):
        done = cells[~cells["failed"]]
        work = ((done["seconds"] - done["compile_seconds"]) * done["devices"]).sum()
        fits = done["fits"].sum()
        totals = (f"{done[name].sum():.2f}" for name in ("seconds", "compile_seconds"))
        stages = [f"{done[n].sum():.3f}" if done[n].notna().all() else "-" for n in STAGES]
        counted = f"{len(done)} of {len(cells)}"
        rows.append([method, counted, f"{fits:,}", *totals, f"{work:.2f}", *stages])
    header = ["Method", "Cells", "Fits", "Seconds", "Compiling", "Core-seconds"]
    note = (
        "Seconds include compiling. Core-seconds and the three stages leave it out, and count each "
        "core that shared the work. A JAX method runs as one program, whose stages --time_stages "
        "times apart. A stored cell keeps the time of the run that computed it."
    )
    title = "Time for tuning, fitting and scoring"
    return TextTable("times", title, [*header, "Tuning", "Fitting", "Scoring"], rows, [note])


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
        [f"{cell.status}: {cell.message[:1000]}" for cell in reasons.itertuples()],
    )
