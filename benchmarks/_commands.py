"""Whole commands in new processes, imports included."""

import tempfile
from pathlib import Path

import numpy as np

from ucml_jax import data
from ucml_jax._timing import timed
from ucml_jax.study.output import TextTable

from ._measure import Comparison, Workload, python, with_peak

# The peer's whole program. It is given the rows and splits ready made, and imports no JAX.
_PEER = """
import sys
import imblearn.ensemble, numpy
x, y, halves = numpy.load(sys.argv[2]).values()
for rows, train in zip(x, halves):
    model = getattr(imblearn.ensemble, sys.argv[1])(random_state=0)
    model.fit(rows[train], y[train]).predict_proba(rows[~train])
"""


def command_against_ensembles(work: Workload) -> list[Comparison]:
    """`reproduce` with an empty compilation cache, then a filled one. Both compute every cell."""
    peers = {"cold": "EasyEnsemble", "cached": "BalancedRandomForest"}
    seconds = []
    for _ in range(min(work.repeats, 3)):  # The sides take turns, so that drift hits both.
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder) / "table.npz"
            np.savez(table, work.x, work.y, work.halves.train)
            for state, peer in peers.items():
                ours = _reproduce(work, work.name, Path(folder) / state)
                theirs = ["-c", _PEER, f"{peer}Classifier", str(table)]
                seconds.append([timed(python, folder, *each)[1] for each in (ours, theirs)])
    medians = np.median(np.reshape(seconds, (-1, len(peers), 2)), axis=0)
    return [
        Comparison(f"Command, {state}", pair[0], None, peer, pair[1])
        for (state, peer), pair in zip(peers.items(), medians, strict=True)
    ]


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
