from concurrent import futures

import jax
import numpy as np

from tests.study.plug_ins import Awkward, Centroids, centroid_record, tuned_centroids
from ucml_jax.study import Contender, Protocol, evaluate


def test_a_hang_or_a_crash_costs_only_its_own_cell(make_dataset, tmp_path):
    trials = [Protocol(num_splits=1).trial(make_dataset())]
    awkward = [Contender(habit, Awkward(habit)) for habit in ("hang", "crash", "count threads")]
    sound = tuned_centroids()
    results = evaluate(trials, [*awkward, sound], store=tmp_path, workers=2, timeout=3)
    assert list(results.frame["status"]) == ["timeout", "error", "error", "ok"]
    assert results.frame["message"][2] == "RuntimeError: threads=1"
    assert list(results.frame["f1"].isna()) == [True, True, True, False]
    np.testing.assert_allclose(results.scores[3], evaluate(trials, [sound], workers=0).scores[0])

    again = evaluate(trials, awkward[:1], store=tmp_path, timeout=3).frame
    assert (again["status"][0], again["reused"][0]) == ("timeout", True)


def test_any_executor_can_run_the_jobs(make_dataset):
    trials = [Protocol(num_splits=4).trial(make_dataset())]
    both = [Contender("record", centroid_record), Contender("estimator", Centroids())]
    with jax.enable_x64(), futures.ThreadPoolExecutor(1) as executor:
        remote = evaluate(trials, both, executor=executor)
        np.testing.assert_array_equal(remote.scores, evaluate(trials, both, workers=0).scores)


def test_workers_compute_in_the_callers_precision(make_dataset):
    job = [Protocol(num_splits=1).trial(make_dataset())], [Contender("record", centroid_record)]
    with jax.enable_x64():
        (scores,) = evaluate(*job, workers=1, timeout=600).scores
    assert (scores != scores.astype(np.float32)).any()
