"""How soon an exported model answers in ONNX Runtime, beside default CatBoost."""

import functools
import json
import statistics
import tempfile
import timeit
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax import data, estimators
from ucml_jax._base.text import value_key
from ucml_jax._runtime.timing import timed
from ucml_jax.study.output import TextTable

from ._generated import Size
from ._latency import mixed_table
from ._measure import Plan, python

_GENERATED = Size(5_000, 30, 250)
_FIELD = ("churn", "hotel")
_FIELD_ROWS = 2_000
_RECORDS = 200

# Each defines `score`, for a record of plain Python values in the form that is fastest for it.
_PROGRAMS = {
    "ours": """
import numpy as np, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(folder + "/ours", options)
types = {"tensor(double)": float, "tensor(string)": object, "tensor(int64)": int}
inputs = [(each.name, types[each.type]) for each in session.get_inputs()]
def score(record):
    return session.run(None, {name: np.array([record[name]], kind) for name, kind in inputs})
""",
    "theirs": """
import catboost
model = catboost.CatBoostClassifier().load_model(folder + "/theirs")
def score(record):
    return model.predict_proba(record, thread_count=1)
""",
}


def as_inputs(path: Path, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """A table's columns as an exported file takes them."""
    import onnxruntime

    inputs = {}
    for each in onnxruntime.InferenceSession(path).get_inputs():
        cells = table[each.name.removesuffix(".crc32")]
        if cells.dtype.kind == "M":
            cells = (cells - pd.Timestamp(0)) / pd.Timedelta(seconds=1)
        values = cells.to_numpy(float) if each.type == "tensor(double)" else _texts(cells)
        if each.type == "tensor(int64)":
            values = np.array([zlib.crc32(value_key(text).encode()) for text in values])
        inputs[each.name] = values
    return inputs


def one_record(plan: Plan) -> TextTable:
    """One record in a running process, and a new process's first score, on one thread each."""
    tables = {"generated": mixed_table(_GENERATED.scaled(plan.share), plan.seed)}
    for name in _FIELD if plan.share == 1 else ():
        dataset = data.load(name)
        chosen = np.random.default_rng(plan.seed).permutation(len(dataset.y))[:_FIELD_ROWS]
        tables[name] = dataset.features.iloc[chosen], dataset.y[chosen]
    rows = []
    for name, (table, y) in tables.items():
        with tempfile.TemporaryDirectory() as folder:
            records = _save_models(folder, table, y, plan.seed)
            works = {"One record": _warm, "New process to first score": _first_score}
            for work, measure in works.items():
                turns = [
                    [measure(folder, side, records[side]) for side in _PROGRAMS]
                    for _ in range(plan.repeats)
                ]
                ours, theirs = 1e3 * np.median(turns, axis=0)
                rows.append([name, work, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.2f}"])
    return TextTable(
        "serving",
        "Milliseconds to score one record",
        ["Table", "Work", "Exported AutoClassifier", "CatBoost", "Ours over its"],
        rows,
        [f"Medians. The generated table is `latency`'s. The others have {_FIELD_ROWS:,} rows."],
    )


def _texts(cells: pd.Series) -> np.ndarray:
    return cells.astype("string").to_numpy(object, na_value="")


def _save_models(folder: str, table: pd.DataFrame, y: np.ndarray, seed: int) -> dict[str, Any]:
    """Fits and saves both sides, and gives some records for each."""
    import catboost

    path = Path(folder, "ours")
    estimators.export(estimators.AutoClassifier(random_state=seed).fit(table, y), path)
    texts = {name: _texts(table[name]) for name in table.select_dtypes(exclude="number")}
    plain = table.assign(**texts)
    theirs = catboost.CatBoostClassifier(verbose=False, allow_writing_files=False, random_seed=seed)
    theirs.fit(plain, y, cat_features=list(texts)).save_model(f"{folder}/theirs")
    return {
        "ours": pd.DataFrame(as_inputs(path, table[:_RECORDS])).to_dict("records"),
        "theirs": plain[:_RECORDS].to_numpy().tolist(),
    }


def _warm(folder: str, side: str, records: list[Any]) -> float:
    names: dict[str, Any] = {"folder": folder}
    exec(_PROGRAMS[side], names)
    score: Callable[[Any], Any] = names["score"]
    calls = (functools.partial(score, record) for record in records)
    return statistics.median(timeit.timeit(call, number=1) for call in calls)


def _first_score(folder: str, side: str, records: list[Any]) -> float:
    record = f"json.loads({json.dumps(records[0])!r})"
    program = f"import json; folder = '.'{_PROGRAMS[side]}score({record})"
    return timed(python, folder, "-c", program)[1]
