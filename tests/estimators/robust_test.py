"""Far cells, heavy tails, informative gaps and labels without signal."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from ucml_jax.data import Encoder
from ucml_jax.estimators import EMatMHKSClassifier


def rows(seed, count=500):
    """Only the first column tells the classes apart."""
    random = np.random.default_rng(seed)
    y = random.permutation(count) < 32 * count // 500
    return random.normal(size=(count, 3)) + np.outer(y, [3, 0, 0]), y


def precision(model, train, test):
    return average_precision_score(test[1], model.fit(*train).decision_function(test[0]))


@pytest.mark.slow
@pytest.mark.parametrize("value", [999, 999_999_999])
def test_one_far_cell_does_not_erase_its_column(classifier, value):
    (x, y), test = rows(0), rows(1, 2000)
    clean, model, row = precision(classifier(), (x, y), test), classifier(), int(y.argmin())
    x[row, 0] = value
    assert clean > 0.7
    assert precision(model, (x, y), test) > clean - 0.03
    assert any("'x0' has 1 cell far" in notice for notice in model.notices_)


@pytest.mark.slow
def test_a_column_of_many_orders_of_magnitude_is_scaled_by_rank(classifier):
    model, losses = classifier.func(), []  # At its defaults: the quick network is half trained.
    for seed in range(0, 6, 2):
        train, test = rows(seed), rows(seed + 1, 2000)
        clean = precision(model, train, test)
        for x, _ in (train, test):
            x[:, 0] = np.exp(6 * x[:, 0])
        losses.append(clean - precision(model, train, test))
    assert np.mean(losses) < 0.03
    assert any("by rank" in notice and "'x0'" in notice for notice in model.notices_)


@pytest.mark.parametrize("share", [0.05, 0.3, 0.8])
@pytest.mark.parametrize("values", [np.arange(1.0, 6), np.linspace(0, 1, 200)], ids=len)
def test_a_code_in_many_rows_leaves_the_other_values_apart(values, share):
    random = np.random.default_rng(0)
    is_code = random.random(1000) < share
    x = np.where(is_code, -999, random.choice(values, 1000))[:, None]
    plain, robust = Encoder.fit(x), Encoder.fit(x, robust=True)
    assert plain.transform(x)[~is_code].std() < 0.01
    assert robust.transform(x)[~is_code].std() > 0.1
    assert f"{is_code.sum()} cells far" in robust.notices[0]


@pytest.mark.parametrize("draw", ["normal", "random", "poisson"])
def test_ordinary_columns_are_plainly_standardised(draw):
    x = getattr(np.random.default_rng(0), draw)(size=(200, 3)).astype(float)
    expected = (x - x.mean(0)) / x.std(0)
    assert Encoder.fit(x, robust=True).transform(x) == pytest.approx(expected)


def test_the_papers_protocols_standardise_plainly():
    x, _ = rows(0)
    x[0, 0], x[1, 1] = 999, np.nan
    expected = np.nan_to_num((x - np.nanmean(x, 0)) / np.nanstd(x, 0))
    assert Encoder.fit(x).transform(x) == pytest.approx(expected, rel=0.01)


def test_a_gap_that_predicts_the_class_is_used(classifier):
    def holed(seed):
        random, y = np.random.default_rng(seed), rows(seed)[1]
        x = random.normal(size=(len(y), 3))
        x[random.random(len(y)) < np.where(y, 0.9, 0.05), 0] = np.nan
        return x, y

    model, (x, y) = classifier().fit(*holed(0)), holed(1)
    assert model.encoder_.encoded_names == ("x0", "x0 is missing", "x1", "x2")
    assert roc_auc_score(y, model.decision_function(x)) > roc_auc_score(y, np.isnan(x[:, 0])) - 0.06


def test_shuffled_labels_always_get_the_notice_and_true_ones_do_not():
    x, y = rows(0)

    def is_noticed(labels):
        return "no better than chance" in EMatMHKSClassifier().fit(x, labels).summary()

    assert all(is_noticed(np.random.default_rng(seed).permutation(y)) for seed in range(100, 120))
    assert not is_noticed(y)
