import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from ucml_jax.study import Protocol, corrected_t_test
from ucml_jax.study._ablation import mean_rv
from ucml_jax.study._compare import verdict
from ucml_jax.study._ranks import rank
from ucml_jax.study._statistics import holm
from ucml_jax.study._summaries import mean_text


@pytest.mark.parametrize("ratio", [0.0, 0.25, 1.0])
def test_the_corrected_test_shrinks_scipys_paired_statistic(ratio):
    first, second = np.random.default_rng(0).normal(size=(2, 20)) + np.array([[1], [0]])
    statistic = stats.ttest_rel(first, second).statistic / np.sqrt(1 + 20 * ratio)
    test = corrected_t_test(first, second, ratio)
    assert test.p == pytest.approx(2 * stats.t.sf(abs(statistic), 19))
    assert test.margin == pytest.approx(stats.t.ppf(0.975, 19) * test.difference / statistic)


def test_equal_figures_and_missing_pairs():
    assert corrected_t_test([0.3, 0.3], [0.1 + 0.2] * 2, 1).p == 1
    assert corrected_t_test([1, 2, np.nan, 4], [0, 0, 0, np.nan], 1).pairs == 2
    assert np.isnan(corrected_t_test([1, np.nan], [0, 0], 1).p)


def test_holm_matches_statsmodels_and_skips_nan():
    p = [0.04, 0.001, 0.6, 0.039, 0.5]
    expected = multipletests(p, method="holm")[1]
    np.testing.assert_allclose(holm([np.nan, *p]), [np.nan, *expected])


def test_ranks_find_a_planted_order_and_tie_equal_methods():
    base = np.random.default_rng(0).uniform(0.3, 0.6, 12)
    ranking = rank(pd.DataFrame({"low": base, "high": 1.5 * base, "twin": base}))
    assert ranking.ranks.to_dict() == {"low": 2.5, "high": 1.0, "twin": 2.5}
    assert ranking.p < 0.001
    assert ranking.pairs.loc["high", "low"] == pytest.approx(3 * 2 / 2**12)
    assert ranking.pairs.loc["twin", "low"] == 1


def test_rv_is_the_squared_correlation_and_ignores_rotation_and_scale():
    random = np.random.default_rng(0)
    single = random.normal(size=(50, 2, 1)) + random.normal(size=(50, 1, 1))
    assert mean_rv(single) == pytest.approx(np.corrcoef(single[..., 0].T)[0, 1] ** 2)
    x, rotation = random.normal(size=(50, 3)), np.linalg.qr(random.normal(size=(3, 3)))[0]
    assert mean_rv(np.stack([x, 7 * x @ rotation], axis=1)) == pytest.approx(1)


def test_a_mean_says_how_many_splits_it_lacks():
    assert mean_text(pd.Series([0.25, 0.75])) == "0.500 ± 0.354"
    assert mean_text(pd.Series([0.25, 0.75, np.nan])) == "0.500 ± 0.354 (2 of 3)"
    assert mean_text(pd.Series([np.nan, np.nan])) == "undefined (0 of 2)"


@pytest.mark.parametrize(
    ("rival", "expected"),
    [
        ([0.9, 0.91, 0.9, 0.92], "a baseline, SVM, wins.*is significant"),
        ([0.9, 0.2, 0.9, 0.4], "a baseline, SVM, wins.*could be chance"),
        ([0.1, 0.11, 0.1, 0.12], "UCML wins"),
        ([0.5, 0.5, 0.5, 0.5], "tie"),
        ([0.9, 0.9, 0.9, np.nan], "Not counted, for failed .*: SVM"),
    ],
)
def test_the_verdict_is_plain(make_dataset, rival, expected):
    trial = Protocol(num_splits=4).trial(make_dataset())
    frame = pd.DataFrame({"method": ["ucml"] * 4 + ["svc"] * 4, "f1": [0.5] * 4 + rival})
    frame = frame.assign(dataset="blobs", split=[0, 1, 2, 3] * 2, failed=frame["f1"].isna())
    sentence = verdict(frame, trial, {"ucml": "UCML", "svc": "SVM"}, "f1")
    assert pd.Series([sentence]).str.contains(expected).all()
