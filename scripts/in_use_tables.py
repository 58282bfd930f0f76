"""Prints the figures of docs/in_use.md. Name `leaks` or `drift` to run only that."""

import sys
import warnings
from collections.abc import Iterator

import pandas as pd

import ucml_jax
from ucml_jax import data, estimators, report, splits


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
    """Findings on the other half of each mixed table, on its tenths, and after a change of unit."""
    rows = [row for name in data.DATASET_GROUPS["field"] for row in _drift_of(name)]
    table = pd.DataFrame(rows, columns=["data", "file", "named", "broken"])
    is_changed = table["file"] == "unit"
    print(table[(table["named"] != is_changed) | (table["broken"] != is_changed)].to_string())
    return table.groupby("file")[["named", "broken"]].agg(["sum", "count"])


def _drift_of(name: str) -> Iterator[tuple[str, str, bool, bool]]:
    table = data.load(name)
    x = table.features
    y = table.y
    (train,) = splits.stratified(y == 1, 1).train
    model = estimators.EMatMHKSClassifier().fit(x[train], y[train])
    new = x[~train].sample(frac=1, random_state=0)
    for file, rows in [("half", new), *(("tenth", new[part::10]) for part in range(10))]:
        found = estimators.check_drift(model, rows)
        yield name, file, not found.empty, found["broken"].any()
    falls = report.evaluate(model, new, y[new.index]).importances()["mean"]
    some = new[:500]
    for column in falls.index[falls >= 0.1 * falls.max()]:
        for factor in (100, 0.001) if x[column].dtype.kind == "f" and some[column].any() else ():
            found = estimators.check_drift(model, some.assign(**{column: some[column] * factor}))
            found = found[found["column"] == column]
            yield name, "unit", not found.empty, found["broken"].any()


if __name__ == "__main__":
    ucml_jax.enable_compilation_cache()
    warnings.simplefilter("ignore", UserWarning)
    for measure in (leaks, drift):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            print(measure().round(3).to_string(), end="\n\n", flush=True)
