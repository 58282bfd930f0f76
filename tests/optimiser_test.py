"""conftest.py turns XLA's optimiser off for speed. This checks the code as users compile it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from scipy.spatial.distance import cdist
from sklearn.svm import LinearSVC

PROGRAM = """
import jax, numpy as np
from ucml_jax import hokashyap, ucml

assert not jax.config.values["jax_disable_most_optimizations"]
blocks, minority, x, y, new = np.load("given.npz").values()

@jax.jit
@jax.vmap
def ucml_scores(sigma2):
    model, _ = ucml.fit(ucml.Multiset(blocks, minority), ucml.Params(sigma2=sigma2, cost=1.0))
    return ucml.soft_score(model, new)

scores, membership = {"ucml": ucml_scores(np.float32([1, 8]))}, hokashyap.entropy_membership(x, y)
for solver in ("hk", "newton"):
    params = hokashyap.Params(c=1.0, tolerance=1e-6, max_steps=10)
    model, _ = hokashyap.fit(x, y, membership, params, solver=solver)
    scores[solver] = hokashyap.decision_function(model, new)
np.savez("found.npz", **scores)
"""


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


@pytest.mark.slow
def test_optimised_float32_programs_agree_with_scipy_and_scikit_learn(tmp_path):
    random = np.random.default_rng(0)
    blocks, minority = random.normal(size=(6, 12, 4)), random.normal(0.8, size=(12, 4))
    x, y = np.concatenate([*blocks, minority]), np.arange(84) >= 72
    new = random.normal(0.4, size=(30, 4))
    np.savez(tmp_path / "given.npz", blocks, minority, x, y, new)
    shortcuts = ("JAX_DISABLE_MOST_OPTIMIZATIONS", "XLA_FLAGS")
    environment = {name: value for name, value in os.environ.items() if name not in shortcuts}
    environment["PYTHONPATH"] = str(Path(__file__).parent.parent)
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, check=True)

    found = np.load(tmp_path / "found.npz")
    expected = [dense_ucml(blocks, minority, sigma2, new) for sigma2 in (1, 8)]
    np.testing.assert_allclose(found["ucml"], expected, atol=1e-3)
    weights = entropy_weights(x, y)
    np.testing.assert_allclose(found["hk"], ho_kashyap(x, y, weights, new), atol=1e-4)
    svm = LinearSVC(C=1 / 8, intercept_scaling=1000, tol=1e-10, dual=False).fit(x, y, weights)
    np.testing.assert_allclose(found["newton"], svm.decision_function(new), atol=1e-3)
