import contextlib
import dataclasses
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.study.plug_ins import Awkward, Centroids, centroid_record
from ucml_jax import InputError
from ucml_jax.study import Contender, Protocol, evaluate
from ucml_jax.study._store import FILE_NAME, Key, Store

CENTROIDS = Contender("centroids", Centroids(), {"shift": [0.0, 0.2]})


@pytest.fixture
def run(make_dataset, tmp_path):
    def run(*contenders, data=None, fresh=False, **protocol):
        trial = Protocol(**{"num_splits": 4} | protocol).trial(data or make_dataset())
        return evaluate([trial], contenders, store=tmp_path, workers=0, fresh=fresh)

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
    "change", [{"seed": 1}, {"num_folds": 3}, {"criterion": "f1"}, {"tune_threshold": "f1"}]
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
    assert not run(CENTROIDS, data=edited, num_splits=1).frame["reused"].any()


def test_a_cell_that_raised_is_tried_again(run):
    run(Contender("awkward", Awkward()))
    frame = run(Contender("awkward", Awkward())).frame
    assert not frame["reused"].any()
    assert set(frame["message"]) == {"RuntimeError: no luck"}


def test_a_version_1_store_opens(tmp_path):
    shutil.copy(Path(__file__).with_name("store_v1.sqlite"), tmp_path / FILE_NAME)
    with contextlib.closing(Store(tmp_path)) as store:
        done, stopped = (store.get(Key("data", "ucml", "settings", "rows", i, 7)) for i in (0, 1))
    np.testing.assert_array_equal(done.scores, [0.25, 0.75, 0.5])
    np.testing.assert_array_equal(done.predicted, [False, True, True])
    assert (done.status, done.params, done.fits) == ("ok", '{"sigma2_scale": 2.0}', 36)
    assert (stopped.status, stopped.scores, stopped.seconds) == ("timeout", None, 60.0)


def test_a_newer_store_is_refused(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"version 99 .* Upgrade"):
        Store(tmp_path)


def test_a_file_that_is_no_store_is_refused_and_kept(tmp_path):
    (tmp_path / FILE_NAME).write_text("my notes " * 100)
    with pytest.raises(InputError, match="Cannot use the store"):
        Store(tmp_path)
    assert (tmp_path / FILE_NAME).read_text() == "my notes " * 100
