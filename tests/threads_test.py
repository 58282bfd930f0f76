"""BLAS is limited only during our calls, and a forked child gets an error instead of hanging."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  The user's limit must reach its BLAS too.
from threadpoolctl import threadpool_info, threadpool_limits

from ucml_jax._runtime.threads import guarded_threads
from ucml_jax.estimators._model.scoring import Scorer

FORKS = """
import multiprocessing, numpy
from ucml_jax.estimators._model.scoring import Scorer

def score():
    return Scorer(lambda w, x: x @ w, numpy.ones(2), 2)(numpy.ones((1, 2)))

for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(score).get(120))
        except RuntimeError as error:
            print(error)
    score()
"""


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def three_threads():
    with threadpool_limits(3, "blas"):
        if not blas_threads():
            pytest.skip("This BLAS has no thread setting.")
        yield


def test_scoring_limits_blas_and_restores_it_even_after_an_error(three_threads):
    seen = []

    def failing(model, x: jax.Array):
        seen.append(blas_threads())
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        Scorer(failing, np.ones(2, np.float32), 2)(np.ones((1, 2)))
    assert (seen, blas_threads()) == ([{1}], {3})


def test_overlapping_calls_restore_the_users_limit(three_threads):
    began, first_ended = threading.Event(), threading.Event()

    @guarded_threads()
    def second():
        during = blas_threads()
        began.set()
        first_ended.wait(60)
        return during

    with ThreadPoolExecutor(1) as pool:
        with guarded_threads():
            seen = pool.submit(second)
            began.wait(60)
        first_ended.set()
    assert (seen.result(), blas_threads()) == ({1}, {3})


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not fork safely at all.")
def test_a_fork_works_before_jax_starts_and_is_refused_after():
    done = subprocess.run([sys.executable, "-c", FORKS], capture_output=True, text=True, check=True)
    before, after = done.stdout.splitlines()
    assert before == "[2.]"
    assert "forked after JAX had started" in after
