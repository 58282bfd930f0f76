"""Runs the scripts in examples/, and checks each against an answer found in another way."""

import re
import runpy
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from ucml_jax import data, splits, study, sweep, ucml

pytestmark = pytest.mark.slow


def example(name):
    return runpy.run_path(str(Path(__file__).parent.parent / "examples" / f"{name}.py"))


def test_the_protocol_with_vmap_agrees_with_a_nested_sweep():
    found = example("protocol_with_vmap")["main"](num_splits=3)
    abalone = data.load("abalone19")
    x, y = pd.get_dummies(abalone.features).to_numpy(np.float32), abalone.y
    halves, grid = splits.stratified(y, 3), {"sigma2_scale": ucml.SIGMA2_SCALES}
    folds = splits.folds(y, 5, within=halves)
    expected = sweep.select(ucml.method(), jax.random.key(0), x, y, halves, folds, grid)
    assert found["sigma2_scale"].tolist() == [each["sigma2_scale"] for each in expected.params]
    np.testing.assert_array_equal(found["tp"], expected.metrics["tp"])
    np.testing.assert_allclose(found["fp"], expected.metrics["fp"], atol=3)
    np.testing.assert_allclose(found["roc_auc"], expected.metrics["roc_auc"], atol=0.002)


def test_the_own_method_is_a_shrunken_discriminant():
    chosen, yeast = example("own_method")["main"](), data.load("yeast7")
    x, y = yeast.features.to_numpy(), yeast.y
    for split, (train, test) in enumerate(zip(*splits.stratified(y, 10), strict=True)):
        z = StandardScaler().fit(x[train]).transform(x)
        means = np.array([z[train & (y == label)].mean(0) for label in (0, 1)])
        covariance = np.cov((z - means[y])[train].T, bias=True)
        shrunk = covariance + chosen.params[split]["shrink"] * np.eye(len(covariance))
        expected = (z[test] - means.mean(0)) @ np.linalg.solve(shrunk, means[1] - means[0])
        np.testing.assert_allclose(chosen.scores[split, test], expected, atol=1e-3, rtol=1e-3)


def test_learning_sigma_follows_the_true_gradient_and_reports_on_test_rows(capsys):
    names, step = example("learn_sigma"), 1e-5
    loss, half, y = names["validation_loss"], names["HALF"], names["Y"]
    with jax.enable_x64():  # Yeast7 has duplicate rows, which must leave the gradient finite.
        learned = names["main"](steps=4)
        difference = float(loss(step) - loss(-step)) / (2 * step)
        assert abs(difference) > 1e-6
        assert float(jax.grad(loss)(0.0)) == pytest.approx(difference, rel=1e-4)
        assert loss(learned) < loss(np.log(2))
        scores = names["scores"](learned, half.train[0], half.test[0])
    printed = re.search(r"Learned.*test ROC AUC (.*)", capsys.readouterr().out)[1]
    assert float(printed) == pytest.approx(roc_auc_score(y[half.test[0]], scores), abs=1e-3)


def test_learning_column_weights_lowers_the_validation_loss_and_reports_on_test_rows(capsys):
    names = example("learn_column_weights")
    names["main"](("yeast7",), num_splits=1)
    trial = study.Protocol(num_splits=1, num_folds=3).trial(data.load("yeast7"))
    x, y, (train, test) = trial.encoded(0), trial.dataset.y, (m[0] for m in trial.splits)
    folds, start = (trial.folds.train[0], trial.folds.test[0]), jax.numpy.zeros(8)
    learned = names["learn"](start, x, y, folds)
    loss = jax.jit(names["validation_loss"])
    assert loss(learned, x, y, folds) < 0.95 * loss(start, x, y, folds)
    without_test = names["learn"](start, np.where(test[:, None], 0, x), y * train, folds)
    np.testing.assert_array_equal(learned, without_test)

    x, s = x * np.exp(learned), np.where(y, 1, y[train].sum() / (1 - y[train]).sum())
    peer = LinearSVC(C=1 / 16, intercept_scaling=100).fit(x[train], y[train], s[train])
    printed = float(capsys.readouterr().out.splitlines()[1].split()[3])
    expected = roc_auc_score(y[test], peer.decision_function(x[test]))
    assert printed == pytest.approx(expected, abs=1e-3)


def test_the_ablation_of_h_starts_from_the_papers_and_names_the_dense_solver(capsys):
    example("ablate_h")["main"]()
    powered, uncoupled = capsys.readouterr().out.splitlines()
    yeast = data.load("yeast-2_vs_8")
    rows = yeast.features.to_numpy(), yeast.y, splits.stratified(yeast.y, 10)
    paper = sweep.run(ucml.method(), jax.random.key(0), *rows, metrics=["roc_auc"])
    aucs = np.array(re.search(r"AUC \[(.*?)\]", powered)[1].split(), float)
    assert aucs[0] == pytest.approx(paper.metrics["roc_auc"].mean(), abs=2e-3)
    assert len(set(aucs)) == 3
    assert "dense_solver" in uncoupled
    assert "dense_solver" not in powered


def test_the_focal_network_behind_smote_is_swept_and_compared_in_ten_lines(capsys):
    names = example("focal_smote")
    lines = Path(names["__file__"]).read_text("utf-8").splitlines()[1:]
    assert len([line for line in lines if line]) <= 10
    assert names["swept"].metrics["roc_auc"].shape == (5, 2, 2)
    assert names["swept"].metrics["roc_auc"].mean() > 0.85
    printed = capsys.readouterr().out
    assert re.search(r"SMOTE \+ focal.*&.*&.*\\\\", printed)
    assert float(re.search(r"ecoli4 & \D*([\d.]+)", printed)[1]) > 0.75


def test_the_flax_network_learns_once_its_rate_allows():
    result = example("flax_network")["main"]()
    slow, *_, fast = result.info["loss_curve"][..., -1].mean(0)
    assert fast < slow / 2
    assert result.metrics["roc_auc"].mean(0)[1:].min() > 0.85
    assert result.metrics["recall"].mean(0)[1] > 0.6  # Plain batches would call few rows rare.
