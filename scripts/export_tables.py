"""Compares exported models with the library on every field table, for docs/serving.md.

Usage: python scripts/export_tables.py FOLDER [TABLE ...]

Models are kept in the folder, and one that is there already is not fitted again.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from ucml_jax.benchmarks._serving import as_inputs

from ucml_jax import data, estimators
from ucml_jax.data._datasets.field import FIELD, FIELD_HELD_OUT

ROWS = 2_000
MODELS = {
    "auto": estimators.AutoClassifier(),
    "ematmhks": estimators.EMatMHKSClassifier(),
    "kernel": estimators.EMatMHKSClassifier(kernel="laplacian"),
}


def spoilt(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Makes 5% of the cells gaps, 5% of the texts new levels, and 5% upper case and padded."""
    table = table.copy()
    for name, cells in table.items():
        draw = rng.integers(20, size=len(cells))
        if cells.dtype.kind not in "fM":
            cells = cells.mask(draw == 1, "never seen").mask(draw == 2, " " + cells.str.upper())
        table[name] = cells.mask(draw == 0)
    return table


def compare(folder: Path, name: str) -> None:
    dataset = data.load(name)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(dataset.y))
    train, test = np.split(order, [min(ROWS, len(order) * 3 // 4)])
    rows = spoilt(dataset.features.iloc[test[:ROWS]], rng)
    for method, unfitted in MODELS.items():
        path = folder / f"{name}.{method}.ucml"
        if not path.exists():
            estimators.save(unfitted.fit(dataset.features.iloc[train], dataset.y[train]), path)
        model = estimators.load(path)
        path = path.with_suffix(".onnx")
        probed = estimators.export(model, path)
        inputs = as_inputs(path, rows)
        probabilities, labels = onnxruntime.InferenceSession(path).run(None, inputs)
        print(
            f"{name} {method}: {len(rows)} rows,",
            f"largest difference {abs(probabilities - model.predict_proba(rows)).max():.1e}",
            f"({probed:.1e} on made-up rows), {(labels != model.predict(rows)).sum()} flips,",
            f"{path.stat().st_size / 1e6:.1f} MB",
            *inputs.keys() - {*rows},
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table_name in sys.argv[2:] or FIELD | FIELD_HELD_OUT:
        compare(Path(sys.argv[1]), table_name)
