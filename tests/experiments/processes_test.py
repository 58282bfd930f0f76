import contextlib
import sqlite3
import time

import pandas as pd
import pytest

RECORD = "tests.study.plug_ins:centroid_record"
STUDY = (
    *("--dataset=glass5", "--num_splits=5", "--workers=1"),
    f"--methods={RECORD},tests.study.plug_ins:Gated",
)
REPRODUCE = ("-m", "experiments.reproduce", *STUDY)


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def query(folder, statement):
    with contextlib.closing(sqlite3.connect(folder / "cells.sqlite", timeout=60)) as database:
        return database.execute(statement).fetchone()[0]


@pytest.mark.slow
def test_a_killed_run_resumes_and_two_runs_share_its_folder(launch, smoke, tmp_path, monkeypatch):
    log, shared = tmp_path / "fits.log", tmp_path / "shared"
    (tmp_path / "gate").touch()
    victim = launch(*REPRODUCE, "--output_dir=shared")
    wait_until(lambda: log.exists() and len(log.read_text().split()) == 3)
    wait_until(lambda: query(shared, "SELECT count(*) FROM cells") == 7)
    victim.kill()
    victim.communicate(timeout=60)  # The pipes close only once its worker has ended too.
    assert not (shared / "results.csv").exists()

    # One run waits at the gate with the store open, while another finishes the same cells.
    waiting = launch(*REPRODUCE, "--output_dir=shared")
    wait_until(lambda: len(log.read_text().split()) == 4)
    (tmp_path / "ungated").mkdir()
    monkeypatch.chdir(tmp_path / "ungated")
    here = "reproduce", *STUDY, "--num_folds=5", "--workers=0", "--reuse"
    assert "3 cells to compute, 7 found" in smoke(*here, f"--output_dir={shared}")[2]
    (tmp_path / "gate").unlink()
    errors = waiting.communicate(timeout=180)[1]
    assert waiting.returncode == 0, errors
    assert query(shared, "PRAGMA integrity_check") == "ok"
    assert query(shared, "SELECT count(*) FROM cells") == 10
    assert pd.read_csv(shared / "timings.csv")["reused"][:7].all()

    assert smoke(*here)[0] == 0
    assert (shared / "results.csv").read_text() == (tmp_path / "results.csv").read_text()


@pytest.mark.slow
def test_jax_methods_load_nothing_heavy_and_compile_few_programs(launch, monkeypatch):
    monkeypatch.setenv("JAX_LOG_COMPILES", "1")
    arguments = "--config=smoke", "--methods=ucml", "--workers=2"
    run = launch("-X", "importtime", "-m", "experiments.reproduce", *arguments)
    lines = run.communicate(timeout=180)[1].splitlines()
    assert run.returncode == 0, lines[-5:]
    loaded = {line.split()[-1] for line in lines if line.startswith("import time")}
    assert "jax" in loaded
    assert not loaded & {"sklearn", "imblearn", "matplotlib", "scipy.stats", "optax"}
    # The folds, the refits and the random key.
    assert sum("Finished XLA compilation" in line for line in lines) <= 4
