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
    return _against_forest("study", plan, names, 10, "ucml", "--nocalibrate")


def family_against_forest(plan: Plan) -> TextTable:
    """Three Ho-Kashyap machines on tables and images, tuned over c and every matrix shape."""
    names = ["yeast4", "ecoli4", "digits3", "digits8", "abalone19", "pc1"]
    return _against_forest("family", plan, names, 5, "ematmhks,matmhks,mhks")


def _against_forest(
    case: str, plan: Plan, names: list[str], num_splits: int, methods: str, *flags: str
) -> TextTable:
    count, num_splits = (max(2, round(size * plan.share)) for size in (len(names), num_splits))
    command = ["-m", "experiments.suite", f"--dataset={','.join(names[:count])}", *flags]
    command += [f"--num_splits={num_splits}", f"--seed={plan.seed}"]
    with tempfile.TemporaryDirectory() as folder:
        (_, peak), ours = timed(with_peak, folder, *command, f"--methods={methods}")
        programs = len(list(Path(folder, "cache").glob("*run_program*-cache")))
        theirs = timed(with_peak, folder, *command, "--methods=balanced_rf")[1]
    figures = f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", f"{peak / 1e9:.2f}"
    return TextTable(
        case,
        f"Seconds for ucml suite on {count} data sets, with {num_splits} splits",
        ["Methods", "Programs", "Ours", "Balanced random forest", "Ours over its", "Our GB"],
        [[methods, str(programs), *figures]],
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
