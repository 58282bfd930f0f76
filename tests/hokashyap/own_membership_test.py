"""A user's membership function, against fits that are given the same memberships from NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import scale

from ucml_jax import InputError, Status, data, hokashyap, splits, study, sweep, training_set

KEY = jax.random.key(0)
Y = np.arange(120) < 24
X = np.random.default_rng(0).normal(size=(120, 4)) + Y[:, None]


def near_the_minority(x, y, mask, *, decay=0.5, k=2):
    """Its parameters have the names of the built-in memberships' own."""
    centre, real = x.mean(0, where=y[:, None], keepdims=True), mask.sum(dtype=x.dtype) / 120
    return jnp.exp(-decay * (abs(x - centre) ** k).mean(1)) / real


def expected_scores(rows, decay, k=2):
    z = (X - X[rows].mean(0)) / X[rows].std(0)
    s = np.exp(-decay * (abs(z - z[rows & Y].mean(0)) ** k).mean(1)) / rows.mean()
    model, _ = hokashyap.fit(z, Y, s, solver="newton", mask=rows)
    return hokashyap.decision_function(model, z)


def record(function=near_the_minority):
    return hokashyap.method("mhks", membership=function).with_params(solver="newton")


def test_its_parameters_are_traced_under_vmap_and_padding_may_hold_anything(x64):
    real = np.arange(120) % 6 > 0
    rows, method = training_set(np.where(real[:, None], X, np.nan), Y, mask=real), record()

    def scores(decay):
        return method.score(method.train(KEY, rows, decay=decay, k=1)[0], X)

    expected = [expected_scores(real, decay, k=1) for decay in (0.1, 2.0)]
    np.testing.assert_allclose(jax.vmap(scores)(np.array([0.1, 2.0])), expected, atol=1e-8)


@pytest.mark.slow
def test_a_sweep_chooses_among_its_parameters(x64):
    halves = splits.stratified(Y, 2)
    folds, grid = splits.folds(Y, 2, within=halves), {"decay": [0.1, 2.0]}
    chosen = sweep.select(record(), KEY, X, Y, halves, folds, grid)
    for params, scores, train in zip(chosen.params, chosen.scores, halves.train, strict=True):
        expected = expected_scores(train, params["decay"])
        np.testing.assert_allclose(scores[~train], expected[~train], atol=1e-8)


@pytest.mark.slow
def test_a_study_reuses_its_cells_until_the_function_changes(tmp_path):
    features = pd.DataFrame(X, columns=list("abcd"))
    dataset = data.Dataset(name="x", features=features, y=Y.astype(int), positive="1", sha256="")
    trial = study.Protocol(num_splits=1, num_folds=2).trial(dataset)

    def run(power):
        method = record(lambda x, y, mask, *, rate=0.5: jnp.where(y, 1, rate**power))
        contender = study.Contender("own", method, {"rate": [0.2]})
        return study.evaluate(
            [trial], [contender], store=tmp_path, reuse=True, workers=0
        ).frame.iloc[0]

    first, again, changed = run(0), run(0), run(3)
    assert [cell["reused"] for cell in (first, again, changed)] == [False, True, False]
    assert changed["fp"] > first["fp"]


@pytest.mark.slow
def test_the_built_in_functions_and_their_names_serve_too(x64):
    rows = training_set(X, Y)
    s = hokashyap.entropy_membership(scale(X), Y)
    expected, _ = hokashyap.fit(scale(X), Y, s, solver="newton")
    for membership in ("entropy", hokashyap.entropy_membership):
        np.testing.assert_allclose(record(membership).train(KEY, rows)[0].model.v, expected.v)
    assert record() == record()


def test_a_wrong_membership_is_refused_or_fails_the_fit(x64):
    rows = training_set(X, Y)
    for wrong in (lambda x, y, real: x, lambda x, y, real: None):
        with pytest.raises(InputError, match="must return a number per row"):
            record(wrong).train(KEY, rows)
    with pytest.raises(InputError, match=r"method\(membership=function\)"):
        hokashyap.method().with_params(membership=near_the_minority)
    _, info = record(lambda x, y, real: x[:, 0]).train(KEY, rows)
    assert int(info.status) == Status.INVALID_INPUT
