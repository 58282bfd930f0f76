"""What is particular to DeepUCMLClassifier. The shared batteries cover it too."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from ucml_jax import InputError, deep
from ucml_jax.estimators import DeepUCMLClassifier, UCMLClassifier, load
from ucml_jax.estimators._fitting.spec import Shape

KEPT = Path(__file__).parent / "version_1"
# The batteries' sizes, which share their compiled program.
SMALL = {"hidden_units": 16, "n_sets": 2, "cv": 2}


def test_it_beats_linear_ucml_where_the_rare_class_lies_in_opposite_corners():
    x = np.random.default_rng(0).normal(size=(2400, 6))
    y = x[:, 0] * x[:, 1] > 1.4
    ours, linear = (
        average_precision_score(y[400:], model.fit(x[:400], y[:400]).decision_function(x[400:]))
        for model in (DeepUCMLClassifier(**SMALL), UCMLClassifier(cv=2))
    )
    assert ours > linear + 0.3


def test_the_defaults_are_the_records():
    spec = DeepUCMLClassifier().spec(Shape(np.array([180, 20])))
    assert spec.learner.method.params == deep.method().params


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
    assert DeepUCMLClassifier(steps=6, **SMALL).fit(*blobs(gap=1.0)).notices_ == []


@pytest.mark.parametrize(("name", "value"), [("soft", "yes"), ("steps", "9"), ("n_sets", 0.5)])
def test_a_bad_parameter_is_refused(blobs, name, value):
    with pytest.raises(InputError, match=f"Parameter {name} must be"):
        DeepUCMLClassifier(**{name: value}).fit(*blobs())


def test_the_version_1_file_still_opens():
    """This file must never be written again: every release has to read it."""
    model, rows = load(KEPT / "deep_ucml.ucml"), pd.read_csv(KEPT / "deep_ucml.csv")
    assert model.predict_proba(rows)[:, 0] == pytest.approx(rows["probability"], rel=1e-3)
    assert list(model.predict(rows)) == list(rows["prediction"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([DeepUCMLClassifier(steps=40, learning_rate=0.03, threshold=0.5, **SMALL)])
def test_scikit_learn_check(estimator, check):
    check(estimator)
