"""One process that fits many shapes, and the memory mappings that their programs take."""

import json
import sys
import tempfile
import time

import jax
import numpy as np

from ucml_jax import hokashyap, splits, sweep
from ucml_jax._base.errors import InputError
from ucml_jax._core import programs
from ucml_jax.estimators import AutoClassifier
from ucml_jax.study.output import TextTable

from ._generated import Size, generate
from ._measure import Plan, python

# Padding takes each of these to another width.
_AUTO_COLUMNS = (16, 32, 64, 96, 128)


def many_shapes(plan: Plan) -> TextTable:
    """The cheapest method on 300 shapes, and the costliest on a few under a lower limit."""
    if sys.platform != "linux":
        raise InputError("The case shapes counts Linux's memory mappings. Leave it out of --cases.")
    runs = [
        ("sweep.run", max(3, round(300 * plan.share)), round(programs.MAX_MAPPINGS * plan.share)),
        ("AutoClassifier", max(2, round(len(_AUTO_COLUMNS) * plan.share)), 4_000),
    ]
    rows = []
    for name, shapes, limit in runs:
        task = json.dumps([name, shapes, limit, plan.seed])
        with tempfile.TemporaryDirectory() as cache:
            printed = python(cache, "-c", f"import {__name__} as m; m.main()", task)
        counts, seconds = json.loads(printed)
        steps = np.diff(counts)
        kept = counts[0] + steps.clip(0).sum()
        figures = shapes, limit, max(counts), (steps < 0).sum(), kept, round(seconds)
        rows.append([name, *(f"{figure:,}" for figure in figures)])
    header = ["Fits by", "Shapes", "Limit", "Peak", "Falls", "Sum of rises", "Processor seconds"]
    note = (
        "Mappings are counted after each fit. Linux allows 65,530 by default. The sum of rises "
        "includes the first count, and is the least that the process would hold if none were freed."
    )
    return TextTable(
        "shapes", "Memory mappings of a process that fits many shapes", header, rows, [note]
    )


def main() -> None:
    """The measured process. It takes its task and prints its results as JSON."""
    name, shapes, programs.MAX_MAPPINGS, seed = json.loads(sys.argv[1])
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_disable_most_optimizations", True)  # It only has to compile.
    key, method = jax.random.key(seed), hokashyap.method("hk")
    counts = [programs.count_mappings()]
    for index in range(shapes):
        if name == "AutoClassifier":
            table = generate(Size(200, _AUTO_COLUMNS[index], 20), seed)
            AutoClassifier(effort="small", cv=2).fit(*table)
        else:
            x, y = generate(Size(60 + index, 6, 20), seed)
            sweep.run(
                method, key, x, y, splits.stratified(y, 1, seed=seed), {}, metrics=["roc_auc"]
            )
        counts.append(programs.count_mappings())
    print(json.dumps([counts, time.process_time()]))
