"""The benchmark's two sides give the same answers. Speed is never asserted."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.spatial.distance import cdist
from ucml_jax.benchmarks import _generated, _measure, _numpy, _scale, _solvers

from ucml_jax import InputError


@pytest.mark.slow
def test_a_tiny_benchmark_runs_and_its_peers_agree(tmp_path):
    flags = ["--config=smoke", "--cases=ucml,hokashyap,newton,search"]
    command = [sys.executable, "-m", "experiments.benchmark", *flags, f"--output_dir={tmp_path}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "100.00% of 212 test labels agree" in " ".join(done.stdout.split())
    table = pd.read_csv(tmp_path / "speed.csv")
    assert table["Peer"].tolist() == ["dense NumPy", "NumPy loop", "GridSearchCV"]
    assert "Pairs a second in 9 sets of 40 rows" in done.stdout


def test_a_worse_objective_voids_the_ratio():
    assert _solvers._compare(np.array([1.0, 2.0]), [1.0, 2.0001])[1]
    assert not _solvers._compare(np.array([1.0, 2.1]), [1.0, 2.0])[1]


def test_an_estimators_run_sets_compiling_apart_and_stays_under_the_best_score():
    run = _scale._run("ematmhks", {"cv": 2, "n_neighbors": 21}, _generated.Size(500, 8, 100), 0)
    assert 0.75 < run["auc"] < run["best"]
    assert min(run["fit"], run["predict"], run["compile"]) > 0


def test_a_fresh_process_reports_its_own_peak_memory(tmp_path):
    printed, peak = _measure.with_peak(str(tmp_path), "-c", "print(len(b'x' * 200_000_000))")
    assert printed == "200000000"
    assert 2e8 < peak < 2.6e8
    with pytest.raises(InputError, match="ZeroDivisionError"):
        _measure.with_peak(str(tmp_path), "-c", "1 / 0")


def test_the_best_score_is_the_generated_classes_likelihood_ratio():
    x, y = _generated.generate(_generated.Size(200_000, 7, 100_000), 0)
    probability = special.expit(_generated.best_scores(x))
    bins = (5 * probability).astype(int).clip(max=4)
    expected, seen = (np.bincount(bins, each) / np.bincount(bins) for each in (probability, y))
    assert seen == pytest.approx(expected, abs=0.015)


def test_the_pruned_entropy_is_that_of_a_full_search():
    x, y = _generated.generate(_generated.Size(2_500, 6, 40), 0)
    share = y[np.argpartition(cdist(x, x) + np.diag([np.inf] * len(x)), 10)[:, :10]].mean(1)
    expected = (1 - special.entr(share) - special.entr(1 - share)) * np.where(y, 1, 40 / 2460)
    assert _numpy.pruned_entropy_membership(x, y) == pytest.approx(expected)
