import sys
import threading
from concurrent import futures

import jax
import numpy as np
import pytest

from tests.study.plug_ins import Awkward, Centroids, centroid_record
from ucml_jax._core import programs
from ucml_jax.study import Contender, Protocol, evaluate


@pytest.mark.slow
def test_a_hang_or_a_crash_costs_only_its_own_cell(make_dataset, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")  # The workers must limit their threads themselves.
    monkeypatch.setenv("PATH", str(tmp_path))  # A slim image has no pgrep.
    trials = [Protocol(num_splits=1).trial(make_dataset())]
    awkward = [Contender(habit, Awkward(habit)) for habit in ("hang", "report", "crash")]
    sound = Contender("centroids", Centroids())
    with jax.enable_x64():
        results = evaluate(trials, [*awkward, sound], store=tmp_path, workers=2, timeout=3)
        again = evaluate(trials, awkward[:1], store=tmp_path, timeout=3, reuse=True).frame
    assert list(results.frame["status"]) == ["timeout", "error", "error", "ok"]
    assert results.frame["message"][1] == "RuntimeError: 1 thread, float64, 4 GB"
    assert list(results.frame["f1"].isna()) == [True, True, True, False]
    np.testing.assert_allclose(results.scores[3], evaluate(trials, [sound], workers=0).scores[0])
    assert (again["status"][0], again["reused"][0]) == ("timeout", True)


def test_any_executor_can_run_the_jobs(make_dataset):
    trials = [Protocol(num_splits=4).trial(make_dataset())]
    both = [Contender("record", centroid_record), Contender("estimator", Centroids())]
    with jax.enable_x64(), futures.ThreadPoolExecutor(1) as executor:
        remote = evaluate(trials, both, executor=executor)
        np.testing.assert_array_equal(remote.scores, evaluate(trials, both, workers=0).scores)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a process's memory maps.")
@pytest.mark.parametrize(("limit", "releases"), [(10, 1), (10**9, 0)])
def test_programs_are_freed_only_when_they_crowd_memory(make_dataset, monkeypatch, limit, releases):
    calls = []
    monkeypatch.setattr(programs, "MAX_MAPPINGS", limit)
    monkeypatch.setattr(programs, "_SECONDS_BETWEEN_COUNTS", 0)
    monkeypatch.setattr(jax, "clear_caches", lambda: calls.append(1))
    trial = Protocol(num_splits=1).trial(make_dataset())
    evaluate([trial], [Contender("centroids", Centroids())], workers=0)
    assert len(calls) == releases


def test_a_method_that_cannot_be_sent_says_why(make_dataset):
    lock = threading.Lock()

    class Locked(Centroids):
        def fit(self, x, y):
            with lock:
                return super().fit(x, y)

    trial = Protocol(num_splits=1).trial(make_dataset())
    (message,) = evaluate([trial], [Contender("locked", Locked())], workers=1).frame["message"]
    assert "cannot go to a worker (TypeError: cannot pickle '_thread.lock'" in message
