"""Studies on a real Dask cluster, all of whose ports are on loopback."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError, data, study
from ucml_jax.study.methods import _source as _source
from ucml_jax.study.running import _cluster
from ucml_jax.study.running._environment import versions

distributed = pytest.importorskip("distributed")

LOOPBACK = "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"
ENVIRONMENT = {
    "PYTHONPATH": "",
    "JAX_NUM_CPU_DEVICES": "1",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
}
PLUG_IN = """
import os, signal
import jax.numpy as jnp
from sklearn.linear_model import LogisticRegression
from ucml_jax import Method
from my_parts.numbers import SHIFT

class Mortal(LogisticRegression):
    def fit(self, x, y):
        if "DOOMED" in os.environ:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(x, y)

class Killer(LogisticRegression):
    def fit(self, x, y):
        os.kill(os.getpid(), signal.SIGKILL)

record = Method(
    fit=lambda data, params: ((data.y @ data.x / data.y.sum(), params["shift"]), None),
    score=lambda model, x: x @ model[0] - model[1] - SHIFT,
    params={"shift": 0.0},
)
"""


class Cluster:
    """A scheduler, and workers in a folder of their own from which no test module imports."""

    def __init__(self, folder, stack):
        self.folder, self.stack, file = folder, stack, folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port=0", f"--scheduler-file={file}")
        deadline = time.monotonic() + 120
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]
        self.client = stack.enter_context(distributed.Client(self.address, set_as_default=False))

    def add_worker(self, *flags, **variables):
        return self.start("worker", self.address, "--nthreads=1", *flags, **variables)

    def start(self, role, *flags, **variables):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *flags, *LOOPBACK]
        environment = os.environ | ENVIRONMENT | variables
        with (self.folder / "dask.log").open("a") as log:
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stderr=log)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)  # A nanny's worker then ends by itself.
        return process


@pytest.fixture
def empty(tmp_path_factory):
    """A scheduler without workers, for one test to do with as it likes."""
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"), stack)
        cluster.add_worker()
        yield cluster


@pytest.fixture
def cluster(shared):
    """One worker, which its nanny has restarted if the last test killed it."""
    shared.client.wait_for_workers(1, timeout=120)
    return shared


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The user's folder, with a table, a plug-in and a package that the plug-in imports."""
    (tmp_path / "my_methods.py").write_text(PLUG_IN)
    (tmp_path / "my_parts").mkdir()
    (tmp_path / "my_parts" / "numbers.py").write_text("SHIFT = 1.0")
    y = np.arange(200) % 10 == 0
    x = np.random.default_rng(0).normal(size=(200, 3)) + y[:, None]
    pd.DataFrame(x, columns=list("abc")).assign(fault=y).to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    forget_plug_ins()


def forget_plug_ins():
    for name in ("my_methods", "my_parts", "my_parts.numbers"):
        sys.modules.pop(name, None)


def run(methods, num_splits=1, **options):
    trial = study.Protocol(num_splits=num_splits).trial(data.load("t.csv", target="fault"))
    return study.evaluate([trial], study.contenders(methods), **options)


def test_a_scheduler_without_workers_is_reported(empty, home, monkeypatch):
    monkeypatch.setattr(_cluster, "_FIRST_WORKER_SECONDS", 0)
    with pytest.raises(InputError, match=f"no workers .* dask worker {empty.address}"):
        run("logreg", scheduler=empty.address)


@pytest.mark.slow
def test_results_equal_a_local_runs_though_a_worker_is_killed(cluster, home, smoke):
    doomed = cluster.add_worker("--no-nanny", DOOMED="1")
    cluster.client.wait_for_workers(2, timeout=120)
    methods = "--methods=my_methods:Mortal,my_methods:record,logreg"
    command = "reproduce", "--dataset=t.csv", "--target=fault", "--num_splits=4", methods
    status, _, progress = smoke(*command, f"--scheduler={cluster.address}")
    assert status == 0, progress
    assert doomed.wait(60) == -signal.SIGKILL
    remote = (home / "results.csv").read_text()
    assert list(pd.read_csv("results.csv")["status"]) == ["ok"] * 12
    assert "12 cells to compute" in smoke(*command, "--fresh")[2]
    assert (home / "results.csv").read_text() == remote


@pytest.mark.slow
def test_a_sweep_equals_a_local_one(cluster, home, smoke):
    method = "--methods=my_methods:record", "--grid=shift=0,1"
    command = "sweep", "--dataset=t.csv", "--target=fault", *method
    assert smoke(*command, f"--scheduler={cluster.address}")[0] == 0
    remote = (home / "results.csv").read_text()
    smoke(*command)
    assert (home / "results.csv").read_text() == remote


def test_workers_follow_the_precision_and_edits_to_a_plug_in(cluster, home):
    single = run("my_methods:record", scheduler=cluster.address).scores[0]
    (home / "my_parts" / "numbers.py").write_text("SHIFT = 3.0")
    forget_plug_ins()
    with jax.enable_x64():
        double = run("my_methods:record", scheduler=cluster.address).scores[0]
    np.testing.assert_allclose(double, single - 2, atol=1e-5)
    assert (single == single.astype(np.float32)).all()
    assert (double != double.astype(np.float32)).any()


@pytest.mark.parametrize(
    ("name", "message"),
    [("numpy", "its numpy is .*, but this machine's is 0.1"), ("no-such", "its no-such is None")],
)
def test_other_versions_are_refused(cluster, home, monkeypatch, name, message):
    monkeypatch.setattr(_cluster, "versions", lambda: versions() | {name: "0.1"})
    with pytest.raises(InputError, match=message):
        run("logreg", scheduler=cluster.address)


def test_a_worker_that_lacks_an_edit_to_the_library_is_refused(cluster, home, monkeypatch):
    shutil.copytree(_source._PACKAGE, home / "edited")
    with (home / "edited" / "splits.py").open("a") as file:
        file.write("# An edit.\n")
    monkeypatch.setattr(_source, "_PACKAGE", home / "edited")
    monkeypatch.setattr(_source, "IMPORT_TIME", time.time() + 1)
    with pytest.raises(InputError, match=r"its ucml_jax\.splits is"):
        run("logreg", scheduler=cluster.address)


@pytest.mark.slow
def test_a_paused_worker_gets_no_job_and_none_left_is_an_error(empty, home, monkeypatch):
    def pause(worker):
        def at_the_limit(dask_worker):
            dask_worker.memory_manager.memory_pause_fraction = 1e-9

        empty.client.run(at_the_limit, workers=[worker])
        while empty.client.scheduler_info(n_workers=-1)["workers"][worker]["status"] != "paused":
            time.sleep(0.05)

    for _ in range(2):
        empty.add_worker("--no-nanny")
    empty.client.wait_for_workers(2, timeout=120)
    first, second = empty.client.nthreads()
    pause(first)
    assert list(run("logreg", 2, scheduler=empty.address).frame["status"]) == ["ok"] * 2
    pause(second)
    monkeypatch.setattr(_cluster, "_IDLE_SECONDS", 0.5)
    monkeypatch.setattr(_cluster, "_FIRST_WORKER_SECONDS", 0.5)
    with pytest.raises(InputError, match="--memory-limit of those that have paused"):
        run("logreg", scheduler=empty.address)


@pytest.mark.slow
def test_a_cell_that_kills_every_worker_fails_alone(cluster, home):
    frame = run(["my_methods:Killer", "logreg"], scheduler=cluster.address).frame
    assert list(frame["status"]) == ["error", "ok"]
    assert "4 workers died" in frame["message"][0]


@pytest.mark.slow
def test_losing_the_scheduler_keeps_the_finished_cells(empty, home, monkeypatch):
    cluster = empty
    cluster.add_worker("--no-nanny")

    def advance(*_):
        cluster.client.close()
        cluster.scheduler.kill()
        cluster.scheduler.wait()

    cluster.client.wait_for_workers(1, timeout=120)
    monkeypatch.setattr(_cluster, "_CONNECT_SECONDS", 1)
    with monkeypatch.context() as patch:
        patch.setattr("ucml_jax.study.running._progress.Progress.advance", advance)
        with pytest.raises(InputError, match="Lost the Dask scheduler"):
            run("logreg", 3, scheduler=cluster.address, store=home)
    assert list(run("logreg", 3, store=home, workers=0).frame["reused"]) == [True, False, False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--scheduler={}", "Cannot connect to a Dask scheduler at 127.0.0.1:"),
        ("--scheduler=http://{}", "Cannot connect"),
        ("--scheduler=", "such as tcp://HOST:8786"),
        ("--scheduler=127.0.0.1", "such as tcp://HOST:8786"),
        ("--scheduler={} --workers=2", "--workers does not apply"),
        ("--scheduler={} --timeout=9", "--timeout does not apply"),
    ],
)
def test_a_mistake_gets_one_line(smoke, monkeypatch, flags, message):
    monkeypatch.setattr(_cluster, "_CONNECT_SECONDS", 0.1)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        status, _, errors = smoke("reproduce", *flags.format(address).split())
    assert status == 2
    assert message in errors.splitlines()[-1]


def test_the_missing_extra_is_named(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install '\.\[dask\]'"):
        run("logreg", scheduler="127.0.0.1:8786")
