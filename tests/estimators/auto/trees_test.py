"""The parts of AutoClassifier's trees, each against an independent answer."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from ucml_jax.data._related import Relations
from ucml_jax.estimators._families import stack
from ucml_jax.estimators._families.trees import boosting
from ucml_jax.estimators._families.trees import forest as _forest
from ucml_jax.estimators._families.trees import statistics as _statistics
from ucml_jax.estimators._families.trees.combinations import Residuals, find_combinations
from ucml_jax.estimators._families.trees.members import members_at
from ucml_jax.estimators._fitting.folds import make_folds


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "params",
    [
        {"num_leaves": 31},
        {"num_leaves": 200, "min_data_in_leaf": 1, "extra_trees": True},
        {"min_data_in_leaf": 5000},  # No tree can split.
    ],
)
def test_jax_scores_trees_as_lightgbm_does(params, random):
    x = random.normal(size=(2000, 5)).astype("f4")
    x[:, 3], x[:, 4] = x[:, 3] > 0, x[:, 4].round()
    y = x[:, 0] * x[:, 1] + x[:, 3] + x[:, 4] + random.normal(size=2000) > 1
    x[random.random(2000) < 0.1 + 0.3 * y, 1:3] = np.nan
    params = params | {"objective": "binary", "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(x, y), 40)
    forest = _forest.from_booster(booster, 37)
    # Rows on each side of the thresholds, with gaps also in columns that had none.
    edges = random.choice(forest.threshold.ravel(), (3000, 5))
    new = np.vstack([x, edges, np.nextafter(edges, np.float32(9))])
    new[random.random(new.shape) < 0.05] = np.nan
    new[abs(new) < 1e-30] = 0  # LightGBM itself reads these as 0.
    scores = _forest.forest_scorer(forest)(new)
    expected = booster.predict(new, raw_score=True, num_iteration=37)
    np.testing.assert_allclose(scores, expected, atol=2e-6)
    assert np.array_equal(_forest.forest_scorer(forest)(new[7:9]), scores[7:9])
    assert _forest.is_sound(forest, 5)


def test_boosting_stops_where_lightgbm_finds_the_least_loss_and_is_silent(random, capfd):
    x, weight = random.normal(size=(1500, 3)), random.uniform(0.5, 2, 1500)
    y, test = x[:, 0] + random.normal(size=1500) > 1.5, np.arange(1500) < 500
    with boosting.thread_pool(1500) as (pool, shared):
        parts = (~test, test), (test | True, test & False)
        fits = [boosting.binned(x, y, weight, *part, shared) for part in parts]
        boosted = boosting.boost(fits, {"learning_rate": 0.03}, pool, None, lambda _: None)
    assert capfd.readouterr() == ("", "")
    params = {"objective": "binary", "verbosity": -1, "learning_rate": 0.03, "num_threads": 1}
    booster = lightgbm.train(
        params, lightgbm.Dataset(x[~test], y[~test], weight=weight[~test]), 200
    )
    raw = {n: booster.predict(x[test], raw_score=True, num_iteration=n) for n in range(10, 201, 10)}
    best = min(raw, key=lambda n: weight[test] @ (np.logaddexp(0, raw[n]) - y[test] * raw[n]))
    assert boosted.rounds == best > 10
    np.testing.assert_allclose(boosted.scores[0] + fits[0].base, raw[best], atol=1e-4)
    assert len(boosted.forest.child) == int(1.1 * best)


def by_pandas(x, y, weight, source):
    """The two statistics of each row's cell, from the `source` rows if it has five of them."""
    rows = pd.DataFrame({"all": weight * source, "positive": weight * source * y, "rows": source})
    sums = rows.groupby([x[:, 0], x[:, 2]], dropna=False).transform("sum")
    share = sums["all"] / rows["all"].sum()
    ratio = (sums["positive"] + 1) / (share * rows["positive"].sum() + 1)
    return np.column_stack([np.log(ratio), share]) * np.c_[sums["rows"] >= 5]


@pytest.mark.parametrize("structure", ["none", "groups", "time", "both"])
def test_a_rows_statistics_come_from_the_rows_that_may_train_for_it(structure, random):
    x = random.integers(6, size=(600, 3)).astype("f4")
    x[x[:, 2] == 5, 2] = np.nan
    y, weight = random.random(600) < 0.3, random.uniform(0.5, 2, 600)
    groups = random.integers(150, size=600) if structure in ("groups", "both") else None
    time = random.permutation(600) if structure in ("time", "both") else None
    folds = make_folds(5, np.arange(2), y.astype(int), Relations(groups, time), weight > 0, 0).masks
    part = np.arange(600) >= 100

    def features(labels):
        return _statistics.cross_fit(x, labels, weight, [(2, 0)], part, folds)

    statistics, found = features(y)
    expected = by_pandas(x, y, weight, part)
    np.testing.assert_allclose(_statistics.look_up(statistics, x), expected, atol=1e-6)
    expected[part] = 0
    for train, test in zip(*folds, strict=True):
        expected[part & test] = by_pandas(x, y, weight, part & train)[part & test]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    for row in range(100, 120):
        hidden = ~part | (np.arange(600) == row)
        hidden |= False if groups is None else groups == groups[row]
        hidden |= False if time is None else time >= time[row]
        assert np.array_equal(features(y ^ hidden)[1][row], found[row])
    assert not _statistics.look_up(statistics, x + 9).any()


def test_z_is_the_sum_over_pairs_of_rows(random):
    error, variance = random.normal(size=80), random.random(80)
    cell, block = random.integers(7, size=80), random.integers(5, size=80)
    pairs = (cell[:, None] == cell) & (block[:, None] != block)
    factor = pairs / (np.bincount(cell, variance)[cell] + 1)
    squares = (error**2 + variance) / 2
    expected = error @ factor @ error / np.sqrt(2 * squares @ factor**2 @ squares)
    assert Residuals(error, variance, block).z(cell) == pytest.approx(expected)


@pytest.mark.parametrize("planted", [(), (3, 9), (1, 4, 7)])
def test_the_search_finds_a_planted_combination_and_nothing_in_noise(planted, random):
    x = random.integers(8, size=(12_000, 12)).astype("f4")
    effects = random.normal(size=(8,) * len(planted))
    for axis in range(len(planted) * (len(planted) == 2)):  # Neither column says anything alone.
        effects -= effects.mean(axis, keepdims=True)
    log_odds = 1.5 * effects[tuple(x[:, planted].astype(int).T)] - 2.5
    y = random.random(12_000) < special.expit(log_odds)
    wrong_base = np.full(12_000, -1.0)
    found = find_combinations(x, y, np.ones(12_000), wrong_base, np.arange(12_000), range(12), [])
    assert found[:1] == [planted] * bool(planted)


def test_on_many_rows_the_stack_is_a_logistic_regression_without_negative_weights(random):
    scores = random.normal(size=(60_000, 4)) * [1, 5, 1, 0]
    y = random.random(60_000) < special.expit(scores @ [1.0, 0.1, -0.5, 0] - 2)
    weights, share = stack.stack(scores, y, np.ones(60_000), np.ones(4))
    first, second = LogisticRegression(C=1e6).fit(scores[:, :2], y).coef_[0]
    assert weights[1] / weights[0] == pytest.approx(second / first, rel=0.1)
    assert weights[3] == share[3] == 0
    assert 0 <= weights[2] < 0.01 * weights[0]
    assert share.sum() == pytest.approx(1)


def test_a_family_is_behind_only_on_clear_evidence(random):
    y = np.arange(3000) % 10 == 0
    strong, weak, rival = (random.normal(size=(3000, 2)) + gap * y[:, None] for gap in (2, 1, 2))

    def is_behind(own, other, rows=3000):
        return stack.is_clearly_behind(own[:rows], other[:rows], y[:rows], np.ones(rows))

    assert is_behind(weak, strong)
    assert not any([is_behind(strong, weak), is_behind(rival, strong), is_behind(weak, strong, 40)])


@pytest.mark.parametrize(("rare_rows", "rate"), [(999, 0.08), (80_000, 0.16), (900_000, 0.24)])
def test_the_learning_rate_grows_with_the_root_of_many_rare_rows(rare_rows, rate):
    params = members_at("small")["deep trees"].params(2_000_000, rare_rows, 30)
    assert params["learning_rate"] == pytest.approx(rate)
