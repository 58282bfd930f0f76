"""Run these with `pytest -m gpu -n 0`, since each process claims most of a GPU's memory."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from ucml_jax.benchmarks._device import LEAST_AGREEMENT, device_times
from ucml_jax.benchmarks._measure import Workload

from ucml_jax import estimators
from ucml_jax.estimators import METHODS, estimator_class

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif("jax.default_backend() != 'gpu'", reason="There is no GPU."),
]

START = """
import jax, numpy as np
from ucml_jax import estimators
from ucml_jax.estimators import estimator_class
assert {device.platform for device in jax.devices()} == {"cpu"}
x, y, rows = np.load("data.npz").values()
"""


def on_cpu_alone(folder, expression, *, float64):
    """The expression's value in a process that cannot see a GPU."""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": str(float64), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", f"{START}np.save('answer.npy', {expression})"]
    subprocess.run(command, cwd=folder, env=os.environ | settings, check=True)
    return np.load(folder / "answer.npy")


@pytest.fixture(scope="module", params=METHODS)
def fitted(request, tmp_path_factory):
    """A method's name, its model, test rows, and a folder with the data. The classes overlap."""
    folder, random = tmp_path_factory.mktemp("gpu"), np.random.default_rng(0)
    y = np.arange(5000) % 10 == 0
    x = random.normal(size=(len(y), 12)) + 0.7 * y[:, None]
    np.savez(folder / "data.npz", x[:500], y[:500], x[500:])
    model = estimator_class(request.param)(random_state=0).fit(x[:500], y[:500])
    assert 0.02 < model.predict(x[500:]).mean() < 0.5
    return request.param, model, x[500:], folder


def test_labels_agree_with_float64_on_a_cpu(fitted):
    name, model, rows, folder = fitted
    refit = f"estimator_class({name!r})(random_state=0).fit(x, y).predict(rows)"
    exact = on_cpu_alone(folder, refit, float64=True)
    assert np.mean(model.predict(rows) == exact) >= LEAST_AGREEMENT


def test_a_model_loads_and_predicts_without_a_gpu(fitted):
    _, model, rows, folder = fitted
    estimators.save(model, folder / "model.ucml")
    both = "(m := estimators.load('model.ucml')).predict(rows), m.predict_proba(rows)[:, 1]"
    labels, probabilities = on_cpu_alone(folder, f"({both})", float64=False)
    assert np.mean(model.predict(rows) == labels) >= LEAST_AGREEMENT
    np.testing.assert_allclose(probabilities, model.predict_proba(rows)[:, 1], atol=5e-3)


def test_the_benchmark_names_the_device_and_its_labels_agree():
    table = device_times(Workload("glass5", 2, 0, 1), train_rows=2000, test_rows=1000)
    assert jax.local_devices()[0].device_kind in table.title
    assert table.rows[2][-1].endswith("% of 1,000")
