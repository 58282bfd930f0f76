"""Results do not depend on how many devices there are, or on what kind they are said to be."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from ucml_jax import Bounds, ucml
from ucml_jax.sweep import _plan


@pytest.fixture(scope="module")
def layouts():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, Path(__file__).with_name("probe.py")]
    done = subprocess.run(command, capture_output=True, env=environment, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def assert_as_on_one_cpu(found, layouts, tolerance):
    plain, meshes, _ = layouts["plain"]
    assert meshes == []
    for name, scores in found.items():
        assert np.nanstd(scores) > 0.01
        np.testing.assert_allclose(scores, plain[name], rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.slow
def test_four_devices_share_five_splits_or_three(layouts):
    found, meshes, _ = layouts["sharded"]
    # Two runs, the folds and final fits of `select`, and the one program of a padded `select`.
    assert meshes == [4, 3, 4, 4, 4]
    assert_as_on_one_cpu(found, layouts, 1e-5)


def test_the_branches_for_a_gpu_give_the_same_results(layouts):
    found, _, asked = layouts["gpu"]
    assert asked
    assert_as_on_one_cpu(found, layouts, 1e-3)


@pytest.mark.parametrize(("gigabytes", "splits"), [(0.5, 1), (16, 2), (64, 9)])
def test_a_gpu_takes_as_many_fits_at_once_as_half_of_its_memory_holds(
    monkeypatch, gigabytes, splits
):
    class Card:
        def memory_stats(self):
            return {"bytes_limit": int(gigabytes * 2**30)}

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda: [Card()])
    method, x = ucml.method(), np.zeros((1, 4174, 10), np.float32)
    plan = _plan.make_plan(method, {"sigma2_scale": ucml.SIGMA2_SCALES}, x.dtype)
    widths = _plan.choose_widths(method, plan, x, Bounds(16, 130), None, None)
    assert (widths.splits, widths.fit) == (splits, 7 if gigabytes > 1 else 1)
