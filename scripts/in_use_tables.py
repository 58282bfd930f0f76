"""Prints the figures of docs/in_use.md. Name `leaks`, `drift` or `overhead` to run only that."""

import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from ucml_jax.benchmarks._generated import Size
from ucml_jax.benchmarks._latency import mixed_table

import ucml_jax
from ucml_jax import data, estimators, report, splits
from ucml_jax.estimators._model.drift import Monitor


def leaks() -> pd.DataFrame:
    """The named data sets on which `ucml inspect` names a leak."""
    mixed = (*data.DATASET_GROUPS["field"], *data.DATASET_GROUPS["field_held_out"])
    names, found = (*data.dataset_names(), *mixed), []
    for name in names:
        lines = [line for line in data.describe(name).splitlines() if "Possible leak" in line]
        found += [(name, len(lines), lines[0][21:120])] if lines else []
    print(f"{len(found)} of {len(names)} data sets")
    return pd.DataFrame(found, columns=["data", "notices", "first"])


def drift() -> pd.DataFrame:
    """Notices on the other half of each mixed table, on its tenths, and after a change of unit."""
    rows = [row for name in data.DATASET_GROUPS["field"] for row in _drift_of(name)]
    table = pd.DataFrame(rows, columns=["data", "file", "notice"])
    print(table[table["notice"] != table["file"].str.startswith("unit")].to_string())
    return table.groupby("file")["notice"].agg(["sum", "count"])


def _drift_of(name: str) -> Iterator[tuple[str, str, bool]]:
    table = data.load(name)
    x, y = table.features, table.y
    for train in splits.stratified(y == 1, 1).train:
        model = estimators.AutoClassifier().fit(x[train], y[train])
        new = x[~train].sample(frac=1, random_state=0)
        result = report.evaluate(model, new, y[new.index])
        yield name, "half", bool(result.drift)
        for part in range(10):
            yield name, "tenth", not estimators.check_drift(model, new[part::10]).empty
        falls, some = result.importances()["mean"], new[:500]
        for column in falls.index[falls >= 0.1 * falls.max()]:
            for factor in (
                (100, 0.001) if x[column].dtype.kind == "f" and some[column].any() else ()
            ):
                changed = some.assign(**{column: some[column] * factor})
                named = estimators.check_drift(model, changed)["column"]
                yield name, "unit", column in named.tolist()


def overhead() -> pd.DataFrame:
    """The time of the drift checks in `predict_file` on a million rows, with the fastest model."""
    (table, y), spent, add = mixed_table(Size(20_000, 30, 1_000), 0), [], Monitor.add

    def timed_add(*arguments: Any) -> None:
        start = time.perf_counter()
        add(*arguments)
        spent.append(time.perf_counter() - start)

    model = estimators.EMatMHKSClassifier().fit(table, y)
    header, _, block = table.round(4).to_csv(index=False).partition("\n")
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Monitor, "add", timed_add):
        Path(folder, "rows.csv").write_text(f"{header}\n{block * 50}")
        start = time.perf_counter()
        estimators.predict_file(model, Path(folder, "rows.csv"), Path(folder, "out.csv"))
        checks, rest = np.sum(spent), time.perf_counter() - start - np.sum(spent)
    return pd.DataFrame([{"checks (s)": checks, "the rest (s)": rest, "added": checks / rest}])


if __name__ == "__main__":
    ucml_jax.enable_compilation_cache()
    warnings.simplefilter("ignore", data.UnseenLevelWarning)
    for measure in (leaks, drift, overhead):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            print(measure().round(3).to_string(), end="\n\n", flush=True)
