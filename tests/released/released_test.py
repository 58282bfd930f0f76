"""The model files and stores that record.py has recorded open, and keep their scores."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.released import compare_results, record
from ucml_jax import estimators

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/cells.sqlite"))
PREDICTIONS = [
    json.loads(line)
    for path in sorted(record.TESTS.glob("*/*/predictions.jsonl"))
    for line in path.read_text("utf-8").splitlines()
]
KEY = ["data", "method", "rows", "split", "seed"]

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def test_each_release_is_kept():
    assert {"22a1e75", "67ccd8d"} <= {release.name for release in RELEASES}
    assert len(PREDICTIONS) >= 20


@pytest.mark.slow
@pytest.mark.parametrize("kept", PREDICTIONS, ids=lambda kept: kept["model"])
def test_model_files_keep_their_scores_and_attributes(kept):
    model = estimators.load(record.TESTS / kept["model"])
    assert [name for name in kept["attributes"] if not hasattr(model, name)] == []
    found = record.outputs(model, record.TESTS / kept["table"])
    for name, expected in kept["outputs"].items():
        if name in ("predict", "prediction"):
            assert found[name] == expected
        else:
            # Another release of JAX rounds float32 differently, by up to 7e-4 in the log-odds.
            atol = 1e-3 if name == "decision_function" else 1e-4
            np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=atol, err_msg=name)


def read_tables(folder):
    with contextlib.closing(sqlite3.connect(folder / "cells.sqlite")) as database:
        names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: pd.read_sql(f"SELECT * FROM {name}", database) for (name,) in names}


@pytest.mark.slow
@each_release
def test_a_store_keeps_its_cells_and_new_ones_agree_with_them(release, tmp_path):
    for name in ("shared", "empty"):
        (tmp_path / name).mkdir()
    shutil.copy(release / "cells.sqlite", tmp_path / "shared")
    old = read_tables(tmp_path / "shared")
    assert len(old["cells"]) == len(old["extras"]) == 4
    record.run_study(tmp_path / "shared")
    for name, after in read_tables(tmp_path / "shared").items():
        if name in old:
            assert len(old[name].merge(after)) == len(old[name]), name

    record.run_study(tmp_path / "empty")
    new = read_tables(tmp_path / "empty")
    before, after = (
        tables["cells"].merge(tables["extras"], on=[*KEY, "settings"]).sort_values(KEY)
        for tables in (old, new)
    )
    for name in (*KEY, "status", "params", "predicted"):
        assert list(after[name]) == list(before[name]), name
    # A tuned record no longer fits its two folds again for their scores.
    assert list(before["fits"] - after["fits"].to_numpy()) == [0, 0, 2, 2]
    for name in ("scores", "held_out", "probabilities"):
        found, expected = (np.frombuffer(b"".join(each[name].dropna())) for each in (after, before))
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, err_msg=name)


def test_the_tolerance_for_the_main_job_allows_rounding_and_catches_a_changed_method():
    """The changed results are from release 22a1e75 with 1 for every weight 1 - α_pq of H."""
    here = Path(__file__).parent
    kept = pd.read_csv(here / "22a1e75" / "results.csv")
    changed = pd.read_csv(here / "results_without_h_weights.csv")
    assert compare_results.differences(changed, kept)

    rounded = pd.concat([changed[:2], kept[2:].assign(fp=kept["fp"] + 1, tn=kept["tn"] - 1)])
    assert compare_results.differences(rounded, kept) == []
    assert compare_results.differences(rounded.assign(f1=rounded["f1"].shift()), kept)
    assert compare_results.differences(kept[:-1], kept)
