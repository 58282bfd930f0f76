import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, RepeatedStratifiedKFold, cross_validate

from ucml_jax import InputError
from ucml_jax._core.training_set import bounds_of
from ucml_jax.data._related import Relations
from ucml_jax.estimators import EMatMHKSClassifier, UCMLClassifier
from ucml_jax.estimators._families.padding import shared_bounds
from ucml_jax.estimators._fitting.folds import make_folds

CLASSES = np.array(["ok", "fraud"])
ALL = np.ones(300, bool)


def labels(seed, rows=300):
    return (np.random.default_rng(seed).permutation(rows) < 23).astype(int)


@pytest.mark.parametrize("seed", range(5))
def test_folds_partition_the_rows_and_share_out_each_class(seed):
    y = labels(seed)
    train, test = make_folds(5, CLASSES, y, Relations(), ALL, seed).masks
    assert (test.sum(0) == 1).all()
    assert np.array_equal(train, ~test)
    assert set(test.sum(1)) == {60}
    assert set(test[:, y == 1].sum(1)) == {4, 5}


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole_and_every_fold_has_positives(seed):
    y, groups = labels(seed), np.random.default_rng(seed + 9).integers(40, size=300)
    for train, test in zip(
        *make_folds(5, CLASSES, y, Relations(groups), ALL, seed).masks, strict=True
    ):
        assert not set(groups[train]) & set(groups[test])
        assert y[test].any()


@pytest.mark.parametrize("seed", range(5))
def test_time_order_trains_on_the_past_only(seed):
    y, random = labels(seed), np.random.default_rng(seed + 9)
    time, groups = random.integers(50, size=300), random.integers(150, size=300)
    masks = make_folds(4, CLASSES, y, Relations(groups, time), ALL, 0).masks
    assert masks.test.sum(0).max() == 1
    for train, test in zip(*masks, strict=True):
        assert time[train].max() < time[test].min()
        assert not set(groups[train]) & set(groups[test])
        assert y[test].any()


def test_a_gap_comes_before_each_period_unless_the_times_are_few():
    time = np.arange(1000.0)
    y = (time % 10 == 0).astype(int)
    for times, gap in (time, 29), (time // 200, 1):
        masks = make_folds(4, CLASSES, y, Relations(time=times), time >= 0, 0).masks
        gaps = {times[test].min() - times[train].max() for train, test in zip(*masks, strict=True)}
        assert gaps == {gap}


def test_positives_in_one_group_or_at_one_time_are_refused():
    y = labels(0)
    with pytest.raises(InputError, match="'fraud' has 1 group"):
        make_folds(5, CLASSES, y, Relations(np.where(y, 0, np.arange(300))), ALL, 0)
    with pytest.raises(InputError, match="share one time"):
        make_folds(5, CLASSES, y, Relations(time=y), ALL, 0)


def test_groups_keep_copies_from_flattering_the_validation(blobs):
    x, y = blobs(10, 60, gap=0)
    x, y, groups = np.tile(x, (3, 1)), np.tile(y, 3), np.tile(np.arange(70), 3).astype(str)

    def auc(model, **arguments):
        return roc_auc_score(y, model.fit(x, y, **arguments).fitted_.heads[0].scores)

    assert auc(UCMLClassifier(cv="rows")) > 0.9
    assert auc(UCMLClassifier()) < 0.75
    assert auc(UCMLClassifier(cv="rows"), groups=groups) < 0.75
    assert auc(UCMLClassifier(cv=GroupKFold(3)), groups=groups) < 0.75


def test_groups_reach_the_inner_folds_by_metadata_routing(blobs):
    with sklearn.config_context(enable_metadata_routing=True):
        model = EMatMHKSClassifier(cv=2).set_fit_request(groups=True)
        params = {"groups": np.arange(200) // 4}
        result = cross_validate(
            model, *blobs(), cv=GroupKFold(2), params=params, return_estimator=True
        )
    assert "folds of whole groups" in result["estimator"][0].summary()


def test_times_may_be_dates_or_iso_text_but_no_other_text(blobs):
    (x, y), order = blobs(gap=1), np.random.default_rng(9).permutation(200)
    dates = pd.Series(pd.date_range("2024-01-01", periods=200, tz="CET")[order])
    model = EMatMHKSClassifier(cv=2)
    times = order, dates, dates.dt.strftime("%Y-%m-%d")
    assert len({model.fit(x, y, time=time).threshold_ for time in times}) == 1
    with pytest.raises(InputError, match="date such as 2024-01-31"):
        model.fit(x, y, time=dates.dt.strftime("%d/%m/%Y"))


def test_a_row_that_is_tested_twice_counts_once(blobs):
    cv = RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)
    assert "on 200 rows, in 4 given folds" in EMatMHKSClassifier(cv=cv).fit(*blobs()).summary()


def test_a_far_more_imbalanced_fold_gets_bounds_of_its_own():
    rows = np.arange(20_000)
    y, masks = rows < 200, np.array([rows >= 199, rows >= 30, rows >= 0])
    odd, usual, final = shared_bounds(y, masks)
    assert odd == bounds_of(y, masks[0], bucket=True)
    assert usual == final == (256, 128)
