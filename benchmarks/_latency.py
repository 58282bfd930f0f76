"""How soon a fitted model answers, beside LightGBM's scikit-learn model."""

import functools
import pickle
import statistics
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax import estimators
from ucml_jax._runtime.timing import timed
from ucml_jax.study.output import TextTable

from ._generated import Size, generate
from ._measure import Plan, python

_TABLE = Size(5_000, 30, 250)
_CATEGORIES, _LEVELS = 10, 6
_ROW = "import pickle; row = pickle.load(open('row', 'rb')); "
_OURS = "import ucml_jax.estimators; ucml_jax.enable_compilation_cache(); "
_OURS += "ucml_jax.estimators.load('ours').predict_proba(row)"
_THEIRS = "pickle.load(open('theirs', 'rb')).predict_proba(row)"


def mixed_table(size: Size, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Generated rows, in which every third column is a category and one has gaps."""
    x, y = generate(size, seed)
    table = pd.DataFrame(x).add_prefix("x")
    for name in table.columns[2::3][:_CATEGORIES]:
        table[name] = pd.qcut(table[name], _LEVELS, [f"level {n}" for n in range(_LEVELS)])
    return table.assign(x0=table["x0"].where(table["x9"] < 1.5)), y


def one_row(plan: Plan) -> TextTable:
    """One pandas row in a running process, and in a new one whose compilation cache is filled."""
    import lightgbm

    size = _TABLE.scaled(plan.share)
    table, y = mixed_table(size, plan.seed)
    ours = estimators.AutoClassifier(random_state=plan.seed).fit(table, y)
    theirs, row = lightgbm.LGBMClassifier(verbose=-1).fit(table, y), table[y][:1]
    calls = ours.predict_proba, ours.contributions, theirs.predict_proba
    number = max(2, round(100 * plan.share))
    turns = [
        [
            statistics.median(timeit.repeat(functools.partial(f, row), number=1, repeat=number))
            for f in calls
        ]
        for _ in range(plan.repeats)
    ]
    score, explain, peer = np.median(turns, axis=0)
    with tempfile.TemporaryDirectory() as folder:
        estimators.save(ours, Path(folder, "ours"))
        for name, value in {"theirs": theirs, "row": row}.items():
            Path(folder, name).write_bytes(pickle.dumps(value))
        python(folder, "-c", _ROW + _OURS)
        starts = [
            [timed(python, folder, "-c", _ROW + code)[1] for code in (_OURS, _THEIRS)]
            for _ in range(min(plan.repeats, 3))
        ]
    pairs: dict[str, Any] = {
        "predict_proba": (score, peer),
        "contributions": (explain, peer),
        "New process to first score": np.median(starts, axis=0),
    }
    return TextTable(
        "latency",
        f"Milliseconds for one row of {size.columns} mixed columns",
        ["Work", "AutoClassifier", "LightGBM", "Ours over its"],
        [
            [name, f"{1e3 * a:,.2f}", f"{1e3 * b:,.2f}", f"{a / b:.2f}"]
            for name, (a, b) in pairs.items()
        ],
        [f"Medians. Both were fitted on {size}. LightGBM's work is `predict_proba` in every row."],
    )
