"""conftest.py turns XLA's optimiser off for speed. This checks the code as users compile it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.special
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from ucml_jax.estimators import METHODS

pytestmark = pytest.mark.slow

START = """
import jax, numpy as np

assert not jax.config.values["jax_disable_most_optimizations"]
scores = {}
"""
SOLVERS = """
from ucml_jax import hokashyap, linear, training_set, ucml

blocks, minority, x, y, new = np.load("given.npz").values()

def ucml_scores(sigma2, solver="fast"):
    model, _ = ucml.fit(ucml.Multiset(blocks, minority), ucml.Params(sigma2, 1.0), solver=solver)
    return ucml.soft_score(model, new)

scores["fast"] = jax.jit(jax.vmap(ucml_scores))(np.float32([1, 8]))
scores["dense"] = ucml_scores(8.0, "dense")

membership = hokashyap.entropy_membership(x, y)
for solver in ("hk", "newton"):
    params = hokashyap.Params(c=1.0, tolerance=1e-6, max_steps=10)
    model, _ = hokashyap.fit(x, y, membership, params, solver=solver)
    scores[solver] = hokashyap.decision_function(model, new)

params = hokashyap.Params(c=0.1, tolerance=1e-6, max_steps=500)
model, _ = hokashyap.fit(x.reshape(-1, 2, 2), y, membership, params, solver="newton", rank=2)
scores["rank"] = hokashyap.decision_function(model, new.reshape(-1, 2, 2))

method = linear.method(scaler=None)
model, _ = method.train(jax.random.key(0), training_set(x, y), tolerance=1e-6)
scores["linear"] = method.score(model, new)
"""
ESTIMATORS = """
from ucml_jax import estimators, network, training_set

x, y, new = np.load("given.npz").values()
for name in estimators.METHODS:
    estimator = estimators.estimator_class(name)(cv=2)
    estimator.set_params(**{"effort": "small"} if name == "auto" else {})
    scores[name] = estimator.fit(x, y).predict_proba(new)[:, 1]

method = network.method()
model, _ = method.train(jax.random.key(0), training_set(x, y))
scores["network"] = jax.nn.sigmoid(method.score(model, new))
"""


def optimised(program, folder, *arrays):
    """The scores that a program finds in a process without the tests' shortcuts."""
    np.savez(folder / "given.npz", *arrays)
    shortcuts = ("JAX_DISABLE_MOST_OPTIMIZATIONS", "XLA_FLAGS")
    environment = {name: value for name, value in os.environ.items() if name not in shortcuts}
    environment["PYTHONPATH"] = str(Path(__file__).parent.parent)
    whole = f"{START}{program}np.savez('found.npz', **scores)"
    subprocess.run([sys.executable, "-c", whole], cwd=folder, env=environment, check=True)
    return dict(np.load(folder / "found.npz"))


def dense_ucml(blocks, minority, sigma2, new):
    """The soft score from the definitions of S, D and H, with equal costs."""
    v, m, _ = blocks.shape
    sets = [np.concatenate([block, minority]) for block in blocks]
    m0, m1 = blocks.mean(1).ravel(), np.tile(minority.mean(0), v)
    s = scipy.linalg.block_diag(*[rows.T @ rows for rows in sets])
    s -= m / v * (np.outer(m0, m0) + np.outer(m1, m1))
    d = 2 / v**2 * np.outer(m0 - m1, m0 - m1)
    r = [(1 - np.exp(-cdist(a, a, "sqeuclidean") / (2 * sigma2)).mean(1)) @ a for a in sets]
    h = np.outer(r, r) - scipy.linalg.block_diag(*[np.outer(each, each) for each in r])
    ridge = 1e-3 * np.trace(s) / len(s) * np.eye(len(s))
    vectors = scipy.linalg.eigh(-h, s - d + ridge)[1][:, 1 - v :].reshape(v, -1, v - 1)
    scores = []
    for rows, w in zip(sets, vectors, strict=True):
        d0, d1 = np.sqrt(cdist(new @ w, rows @ w, "cosine").reshape(-1, 2, m).min(-1)).T
        scores.append(d0 / (d0 + d1))
    return np.mean(scores, 0)


def entropy_weights(x, y):
    share = y[np.argsort(cdist(x, x), 1)[:, 1:11]].mean(1)
    entropy = scipy.special.entr(share) + scipy.special.entr(1 - share)
    return (1 - entropy) * np.where(y, 1, y.sum() / (~y).sum())


def ho_kashyap(x, y, weights, new):
    """The scores after ten steps on vectors, with c = 1."""
    rows, b = np.where(y, 1, -1)[:, None] * np.c_[x, np.ones(len(x))], 1e-6
    normal = rows.T * weights @ rows + np.diag([x.shape[1]] * x.shape[1] + [0])
    for _ in range(10):
        v = np.linalg.solve(normal, rows.T @ (weights * (1 + b)))
        b = b + 2 * 0.99 * np.maximum(rows @ v - 1 - b, 0)
    return new @ v[:-1] + v[-1]


def rank_two(x, y, weights, new):
    """The scores at SciPy's minimum of J for 2 × 2 patterns, with c = 0.1."""

    def score(point, rows):
        u, v = point[:-1].reshape(2, 2, 2)
        return rows @ (u @ v.T).ravel() + point[-1]

    def objective(point):
        errors = np.maximum(1 - np.where(y, 1, -1) * score(point, x), 0)
        return weights @ errors**2 + 0.1 * 2 * (point[:-1] ** 2).sum()

    start = np.random.default_rng(0).normal(size=9)
    return score(scipy.optimize.minimize(objective, start, tol=1e-9).x, new)


def test_optimised_float32_solvers_agree_with_scipy_and_scikit_learn(tmp_path):
    random = np.random.default_rng(0)
    blocks = random.normal(size=(6, 12, 4))
    minority = random.normal(0.8, size=(12, 4))
    x = np.concatenate([*blocks, minority])
    y = np.arange(84) >= 72
    new = random.normal(0.4, size=(30, 4))
    found = optimised(SOLVERS, tmp_path, blocks, minority, x, y, new)

    expected = [dense_ucml(blocks, minority, sigma2, new) for sigma2 in (1, 8)]
    np.testing.assert_allclose(found["fast"], expected, atol=1e-3)
    np.testing.assert_allclose(found["dense"], expected[1], atol=1e-3)
    weights = entropy_weights(x, y)
    np.testing.assert_allclose(found["hk"], ho_kashyap(x, y, weights, new), atol=1e-4)
    svm = LinearSVC(C=1 / 8, intercept_scaling=1000, tol=1e-10, dual=False).fit(x, y, weights)
    np.testing.assert_allclose(found["newton"], svm.decision_function(new), atol=1e-3)
    np.testing.assert_allclose(found["rank"], rank_two(x, y, weights, new), atol=1e-2)
    logistic = LogisticRegression(tol=1e-10).fit(x, y)
    np.testing.assert_allclose(found["linear"], logistic.decision_function(new), atol=1e-2)


def test_optimised_estimators_and_networks_come_near_the_planted_probabilities(tmp_path):
    labels = np.arange(1400) % 8 == 0
    rows = np.random.default_rng(0).normal(size=(1400, 3)) + 1.5 * labels[:, None]
    x, new = np.split(rows, [400])
    y, truth = np.split(labels, [400])
    planted = scipy.special.expit(1.5 * (new - 0.75).sum(1) - np.log(7))
    found = optimised(ESTIMATORS, tmp_path, x, y, new)

    assert found.keys() == {*METHODS, "network"}
    for name, probabilities in found.items():
        assert roc_auc_score(truth, probabilities) > roc_auc_score(truth, planted) - 0.04, name
        assert abs(probabilities - planted).mean() < 0.06, name  # The base rate's is 0.17.
