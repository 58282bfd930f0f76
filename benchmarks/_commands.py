"""Whole commands in new processes, imports included."""

import tempfile
from pathlib import Path

import numpy as np

from ucml_jax import data
from ucml_jax._runtime.command_line import bundled_folder
from ucml_jax._runtime.timing import timed
from ucml_jax.study.output import TextTable

from ._measure import Comparison, Plan, Workload, python, with_peak

# The peer's whole program. It is given the rows and splits ready made, and imports no JAX.
_PEER = """
import sys
import imblearn.ensemble, numpy
x, y, halves = numpy.load(sys.argv[1]).values()
for rows, train in zip(x, halves):
    model = imblearn.ensemble.BalancedRandomForestClassifier(random_state=0)
    model.fit(rows[train], y[train]).predict_proba(rows[~train])
"""


def command_against_forest(work: Workload) -> list[Comparison]:
    """`reproduce` with an empty compilation cache, then a filled one. Both compute every cell."""
    seconds = []
    for _ in range(min(work.repeats, 3)):  # The sides take turns, so that drift hits both.
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder) / "table.npz"
            np.savez(table, work.x, work.y, work.halves.train)
            ours = [*_reproduce(work, work.name, Path(folder) / "results"), "--fresh"]
            commands = ours, ours, ["-c", _PEER, str(table)]
            seconds.append([timed(python, folder, *each)[1] for each in commands])
    *own, theirs = np.median(seconds, axis=0)
    return [
        Comparison(f"Command, {state}", time, None, "BalancedRandomForest", theirs)
        for state, time in zip(("cold", "cached"), own, strict=True)
    ]


def study_against_forest(plan: Plan) -> TextTable:
    """UCML's whole study of the suite with an empty cache, and the balanced forest's."""
    names = (bundled_folder("configs") / "suite.txt").read_text(encoding="utf-8").split()
    names, splits = names[: max(2, round(len(names) * plan.share))], max(2, round(10 * plan.share))
    flags = f"--dataset={','.join(names)}", f"--num_splits={splits}", f"--seed={plan.seed}"
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "experiments.suite", "--nocalibrate", *flags
        ours = timed(python, folder, *command, "--methods=ucml")[1]
        programs = len(list(Path(folder, "cache").glob("*-cache")))
        theirs = timed(python, folder, *command, "--methods=balanced_rf")[1]
    return TextTable(
        "study",
        f"Seconds for ucml suite on {len(names)} data sets, with {splits} splits",
        ["UCML", "Programs compiled", "Balanced random forest", "Ours over its"],
        [[f"{ours:.1f}", str(programs), f"{theirs:.1f}", f"{ours / theirs:.2f}"]],
        ["One run each, with an empty cache. The forest has a worker on each core."],
    )


def peak_memory(work: Workload) -> TextTable:
    """The peak resident memory of a cold `reproduce` on each of the paper's data sets."""
    rows = []
    for name in data.PAPER_DATASETS:
        with tempfile.TemporaryDirectory() as folder:
            command = _reproduce(work, name, Path(folder) / "results")
            _, peak = with_peak(folder, *command)
        rows.append([name, f"{peak / 1e9:.2f}"])
    return TextTable("memory", "Peak memory of the cold command", ["Data set", "GB"], rows)


def _reproduce(work: Workload, name: str, output: Path) -> list[str]:
    flags = {
        "dataset": name,
        "num_splits": work.num_splits,
        "seed": work.seed,
        "output_dir": output,
    }
    return ["-m", "experiments.reproduce", *(f"--{flag}={value}" for flag, value in flags.items())]
