"""What is particular to DeepUCMLClassifier. The shared batteries cover it too."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from ucml_jax import InputError, deep
from ucml_jax.estimators import DeepUCMLClassifier, UCMLClassifier, load

HERE = Path(__file__).parent
# The batteries' sizes, which share their compiled program.
SMALL = {"hidden_units": 16, "num_sets": 2, "cv": 2}


def test_the_manuals_example_beats_linear_ucml_on_a_ring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, page = {}, (HERE.parents[1] / "docs" / "deep.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    ring, rare = names["ring"], names["rare"]
    linear = UCMLClassifier(cv=2).fit(ring[:2000], rare[:2000]).decision_function(ring[2000:])
    ours, theirs = (average_precision_score(rare[2000:], s) for s in (names["probability"], linear))
    assert ours > theirs + 0.2
    assert names["features"].shape == (2000, 48)


def test_the_defaults_are_the_records():
    assert deep.method().params.items() <= DeepUCMLClassifier().get_params().items()


def test_transform_names_its_columns_and_parts_the_classes(blobs):
    x, y = blobs()
    features = DeepUCMLClassifier(**SMALL).set_output(transform="pandas").fit_transform(x, y)
    assert list(features.columns[[0, 4]]) == ["set0_0", "set1_1"]
    gaps = features.groupby(y).mean().diff().iloc[1].to_numpy().reshape(2, 3)
    assert np.linalg.norm(gaps, axis=1) == pytest.approx([1, 1], abs=0.2)


def test_rows_that_training_cannot_read_are_reported(blobs):
    model = DeepUCMLClassifier(steps=5, **SMALL).fit(*blobs())
    assert "160 of the 180 majority rows" in model.notices_[0]
    assert "all that 5 steps read" in model.notices_[1]
    assert DeepUCMLClassifier(steps=6, **SMALL).fit(*blobs()).notices_ == []


@pytest.mark.parametrize(("name", "value"), [("soft", "yes"), ("steps", "9"), ("batch_size", 0.5)])
def test_a_bad_parameter_is_refused(blobs, name, value):
    with pytest.raises(InputError, match=f"Parameter {name} must be"):
        DeepUCMLClassifier(**{name: value}).fit(*blobs())


def test_the_version_1_file_still_opens():
    """This file must never be written again: every release has to read it."""
    kept = HERE / "version_1"
    model, rows = load(kept / "deep_ucml.ucml"), pd.read_csv(kept / "deep_ucml.csv")
    assert model.predict_proba(rows)[:, 0] == pytest.approx(rows["probability"], rel=1e-3)
    assert list(model.predict(rows)) == list(rows["prediction"])


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([DeepUCMLClassifier(steps=40, learning_rate=0.03, threshold=0.5, **SMALL)])
def test_scikit_learn_check(estimator, check):
    check(estimator)
