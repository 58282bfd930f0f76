import _thread
import contextlib
import dataclasses
import importlib
import importlib.metadata
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.study.plug_ins import Awkward, Centroids, centroid_record
from ucml_jax import InputError, data
from ucml_jax.study import Contender, Protocol, contenders, evaluate, read_store
from ucml_jax.study.methods import _source as _source
from ucml_jax.study.running import _store
from ucml_jax.study.running._keys import provenance_of
from ucml_jax.study.running._store import STORE_FILE, Store

CENTROIDS = Contender("centroids", Centroids(), {"shift": [0.0, 0.2]})


@pytest.fixture
def run(make_dataset, tmp_path):
    def run(*contenders, dataset=None, fresh=False, reuse=True, **protocol):
        trial = Protocol(**{"num_splits": 4} | protocol).trial(dataset or make_dataset())
        return evaluate([trial], contenders, store=tmp_path, workers=0, fresh=fresh, reuse=reuse)

    return run


def test_a_second_run_reuses_cells_with_their_scores(run):
    both = CENTROIDS, Contender("record", centroid_record)
    first, second = run(*both), run(*both)
    assert not first.frame["reused"].any()
    assert second.frame["reused"].all()
    pd.testing.assert_frame_equal(*(r.frame.drop(columns="reused") for r in (first, second)))
    np.testing.assert_array_equal(first.scores, second.scores)
    assert not run(*both, fresh=True).frame["reused"].any()


def test_a_calibrated_cell_serves_a_plain_run_but_not_the_reverse(run):
    run(CENTROIDS)
    first, again = run(CENTROIDS, calibrate=True), run(CENTROIDS, calibrate=True)
    assert not first.frame["reused"].any()
    assert again.frame["reused"].all()
    assert list(again.frame["brier"]) == list(first.frame["brier"])
    assert run(CENTROIDS).frame["reused"].all()


def test_a_new_method_or_split_recomputes_nothing_else(run):
    run(CENTROIDS)
    frame = run(Contender("new", Centroids()), CENTROIDS, num_splits=5).frame
    assert list(frame["reused"]) == [False] * 5 + [True] * 4 + [False]


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"num_folds": 3}, {"criterion": "f1"}, {"tune_threshold": "f1"}, {"search": 2}],
)
def test_another_protocol_reuses_nothing(run, change):
    run(CENTROIDS, num_splits=1)
    assert not run(CENTROIDS, num_splits=1, **change).frame["reused"].any()


@pytest.mark.parametrize(
    "change", [{"method": Centroids(shift=1.0)}, {"grid": {"shift": [0.0, 0.3]}}, {"version": "2"}]
)
def test_other_settings_reuse_nothing(run, change):
    run(CENTROIDS, num_splits=1)
    assert not run(dataclasses.replace(CENTROIDS, **change), num_splits=1).frame["reused"].any()


def test_one_changed_value_reuses_nothing(run, make_dataset):
    run(CENTROIDS, num_splits=1)
    edited = make_dataset()
    edited.features.iloc[17, 1] += 1e-9
    assert not run(CENTROIDS, dataset=edited, num_splits=1).frame["reused"].any()


def test_a_cell_that_raised_is_tried_again(run):
    run(Contender("awkward", Awkward()))
    frame = run(Contender("awkward", Awkward())).frame
    assert not frame["reused"].any()
    assert set(frame["message"]) == {"RuntimeError: no luck"}


def test_a_released_store_opens_whole_and_is_not_trusted(tmp_path, capsys):
    shutil.copy(Path(__file__).parents[1] / "released/22a1e75" / STORE_FILE, tmp_path)
    old = read_store(tmp_path).query("method == 'logreg'")
    trial = Protocol(num_splits=2, num_folds=2, calibrate=True).trial(data.load("glass5"))
    new = evaluate([trial], contenders("logreg"), store=tmp_path, workers=0, progress=True)
    assert "logreg, since the stored cells do not record the code" in capsys.readouterr().err
    np.testing.assert_allclose(list(old.sort_values("split")["scores"]), new.scores, atol=1e-3)
    assert [len(scores) for scores in old["held_out"]] == list(trial.splits.train.sum(1))
    assert len(read_store(tmp_path)) == 6


@pytest.mark.parametrize(
    ("name", "covered", "apart"),
    [
        ("ucml", ["ucml._matrices", "sweep._programs", "transforms"], ["auto", "hokashyap"]),
        ("mhks", ["hokashyap._steps", "metrics"], ["auto", "ucml._matrices"]),
        ("kernel_mhks", ["hokashyap._steps", "kernels"], ["auto"]),
        (
            "auto",
            ["auto._members", "estimators._model.calibration", "hokashyap._steps"],
            ["baselines"],
        ),
        ("eusboost", ["baselines._chc"], ["auto", "ucml._matrices"]),
        ("logreg", [], ["auto", "ucml._matrices", "baselines"]),
    ],
)
def test_a_key_covers_the_source_that_a_method_runs_and_little_else(name, covered, apart):
    found, _ = provenance_of(contenders(name)[0], Protocol())
    always = ["data._encode.encoder", "study.protocol", "estimators._fitting.thresholds"]
    assert {"jax", "jaxlib", "numpy", *(f"ucml_jax.{m}" for m in covered + always)} <= found.keys()
    unrelated = tuple(f"ucml_jax.{m}" for m in [*apart, "study.output", "cli"])
    assert [module for module in found if module.startswith(unrelated)] == []


@pytest.mark.parametrize("edited", ["my_plug_in", "my_late_helper"])
def test_an_edit_to_a_plug_ins_files_is_seen_and_named(
    make_dataset, tmp_path, monkeypatch, capsys, edited
):
    source = "from sklearn.svm import SVC\nclass model(SVC):\n    def later(self):\n"
    source += "        import my_late_helper\n"
    (tmp_path / "my_plug_in.py").write_text(source)
    (tmp_path / "my_late_helper.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_plug_in", raising=False)
    trials = [Protocol(num_splits=1).trial(make_dataset())]

    def reused():
        found = contenders("my_plug_in:model")
        options = {"store": tmp_path, "workers": 0, "progress": True, "reuse": True}
        return evaluate(trials, found, **options).frame["reused"][0]

    assert [reused(), reused()] == [False, True]
    with (tmp_path / f"{edited}.py").open("a") as file:
        file.write("LIMIT = 2\n")
    assert not reused()
    assert f"since '{edited}' changed" in capsys.readouterr().err


def test_source_that_is_newer_than_the_process_bypasses_the_store(run, tmp_path, monkeypatch):
    run(CENTROIDS, num_splits=1)
    monkeypatch.setattr(_source, "IMPORT_TIME", -1)
    with pytest.warns(UserWarning, match="changed while Python was running"):
        assert not run(CENTROIDS, num_splits=2).frame["reused"].any()
    assert len(read_store(tmp_path)) == 1


def test_a_newer_store_is_refused(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / STORE_FILE)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"version 99 .* Upgrade"):
        Store(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        "cells SET scores = substr(scores, 4)",
        "cells SET scores = substr(scores, 9)",
        "cells SET scores = 'text'",
        "cells SET predicted = NULL",
        "extras SET held_out = substr(held_out, 9)",
    ],
)
def test_a_damaged_cell_is_refused_with_a_remedy_that_works(run, tmp_path, damage):
    first = run(CENTROIDS, calibrate=True)
    with contextlib.closing(sqlite3.connect(tmp_path / STORE_FILE)) as database, database:
        database.execute(f"UPDATE {damage} WHERE split = 2")
    for read in (lambda: run(CENTROIDS, calibrate=True), lambda: read_store(tmp_path)):
        with pytest.raises(InputError, match=r"cells.sqlite is damaged.*centroids on split 2"):
            read()
    run(CENTROIDS, calibrate=True, fresh=True)
    np.testing.assert_array_equal(run(CENTROIDS, calibrate=True).scores, first.scores)


def test_a_read_only_store_without_the_newer_tables_opens(run, tmp_path, monkeypatch):
    first, connect = run(CENTROIDS), sqlite3.connect
    with contextlib.closing(connect(tmp_path / STORE_FILE)) as database:
        database.executescript("DROP TABLE checksums; DROP TABLE provenance; DROP TABLE runs")
    monkeypatch.setattr(sqlite3, "connect", lambda p, **_: connect(f"file:{p}?mode=ro", uri=True))
    np.testing.assert_array_equal(list(read_store(tmp_path)["scores"]), first.scores)


def test_a_file_that_is_no_store_is_refused_and_kept(tmp_path):
    (tmp_path / STORE_FILE).write_text("my notes " * 100)
    with pytest.raises(InputError, match="Cannot use the store"):
        Store(tmp_path)
    assert (tmp_path / STORE_FILE).read_text() == "my notes " * 100


def test_a_helper_that_is_older_in_memory_than_on_disk_spoils_no_other_process(
    tmp_path, monkeypatch
):
    (tmp_path / "my_loaded_helper.py").write_text("RATE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("my_loaded_helper")
    (tmp_path / "my_loaded_helper.py").write_text("RATE = 2")
    here = _source.source_hashes(["my_loaded_helper"])
    del sys.modules["my_loaded_helper"]  # As in a new process.
    assert _source.source_hashes(["my_loaded_helper"]) != here


class Shifted(Centroids):
    """Reads the environment, and is interrupted at the fit that STOP numbers."""

    fits = 0

    def fit(self, x, y):
        Shifted.fits += 1
        if os.environ.get("STOP") == str(Shifted.fits):
            raise KeyboardInterrupt
        return super().fit(x, y)

    def decision_function(self, x):
        return float(os.environ["SIGN"]) * super().decision_function(x)


@pytest.fixture
def shifted(run, monkeypatch):
    # A worker of pytest-xdist has no script, so it would pass for a notebook.
    monkeypatch.setattr(sys.modules["__main__"], "__file__", __file__, raising=False)

    def start(sign, stop=0, **options):
        monkeypatch.setattr(Shifted, "fits", 0)
        monkeypatch.setenv("SIGN", str(sign))
        monkeypatch.setenv("STOP", str(stop))
        methods = *contenders("logreg"), Contender("mine", Shifted())
        return run(*methods, **{"reuse": False} | options).frame.set_index("method")

    return start


def test_own_code_runs_again_and_sees_what_it_reads_unless_reuse_is_asked_for(shifted):
    first, second = shifted(1), shifted(-1)
    assert list(second["reused"]) == [True] * 4 + [False] * 4
    np.testing.assert_allclose(second.loc["mine", "roc_auc"], 1 - first.loc["mine", "roc_auc"])
    assert shifted(1, reuse=True)["reused"].all()


def test_a_stopped_run_resumes_once_from_its_own_cells_alone(shifted):
    shifted(1)
    with pytest.raises(KeyboardInterrupt):
        shifted(-1, stop=3)
    resumed = shifted(-1).loc["mine"]
    assert list(resumed["reused"]) == [True, True, False, False]
    assert resumed["roc_auc"].max() < 0.5
    assert not shifted(-1).loc["mine", "reused"].any()


@pytest.mark.parametrize("change", ["flags", "notebook"])
def test_another_command_or_a_notebook_resumes_nothing(shifted, monkeypatch, change):
    if change == "notebook":
        monkeypatch.delattr(sys.modules["__main__"], "__file__")
    with pytest.raises(KeyboardInterrupt):
        shifted(1, stop=3)
    if change == "flags":
        monkeypatch.setattr(sys, "argv", [*sys.argv, "--rate=2"])
    assert not shifted(1).loc["mine", "reused"].any()


@pytest.fixture
def reader(run, tmp_path, monkeypatch):
    """Another program, in the middle of reading the store."""
    run(CENTROIDS, num_splits=1)
    monkeypatch.setattr(_store, "_TRY_SECONDS", 0.01)
    database = sqlite3.connect(tmp_path / STORE_FILE, check_same_thread=False)
    database.execute("BEGIN")
    database.execute("SELECT * FROM cells").fetchall()
    yield database
    database.close()


def test_a_run_says_that_it_waits_for_a_reader_and_then_saves(run, reader, tmp_path, monkeypatch):
    lines = []
    monkeypatch.setattr(_store, "print_status", lambda line: (lines.append(line), reader.close()))
    run(CENTROIDS, num_splits=2)
    assert lines == [f"note: Waiting for another program to let go of {tmp_path / STORE_FILE}."]
    assert len(read_store(tmp_path)) == 2


def test_ctrl_c_ends_the_wait_for_a_reader(run, reader, monkeypatch, request):
    timer = threading.Timer(0.05, _thread.interrupt_main)
    monkeypatch.setattr(_store, "print_status", lambda _: timer.start())
    monkeypatch.setattr(_store, "_WAIT_SECONDS", 20)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with pytest.raises(KeyboardInterrupt):
        run(CENTROIDS, num_splits=2)


@pytest.mark.slow
def test_a_library_outside_site_packages_is_known_by_its_version(tmp_path):
    distribution = importlib.metadata.distribution("lightgbm")
    for name in ("lightgbm", f"lightgbm-{distribution.version}.dist-info"):
        shutil.copytree(distribution.locate_file(name), tmp_path / name)
    script = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
import lightgbm
from ucml_jax import study
from ucml_jax.study.running._keys import provenance_of
assert lightgbm.__file__.startswith(sys.path[0])
print(provenance_of(*study.contenders("lightgbm"), study.Protocol()))
"""
    here = provenance_of(*contenders("lightgbm"), Protocol())
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{here}\n"
