"""The benchmark's two sides give the same answers. Speed is never asserted."""

import subprocess
import sys

import numpy as np
import pandas as pd

from ucml_jax.study._benchmark import _solvers


def test_a_tiny_benchmark_runs_and_its_peers_agree(tmp_path):
    flags = ["--dataset=glass5", "--num_splits=2", "--repeats=1", "--cases=ucml,hokashyap,newton"]
    command = [sys.executable, "-m", "experiments.benchmark", *flags, f"--output_dir={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "100.00% of 212 test labels agree" in " ".join(done.stdout.split())
    table = pd.read_csv(tmp_path / "speed.csv")
    assert table["Peer"].tolist() == ["dense NumPy", "NumPy loop", "GridSearchCV"]


def test_a_worse_objective_voids_the_ratio():
    assert _solvers._compare(np.array([1.0, 2.0]), [1.0, 2.0001])[1]
    assert not _solvers._compare(np.array([1.0, 2.1]), [1.0, 2.0])[1]
