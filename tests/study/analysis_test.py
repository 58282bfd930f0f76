import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ucml_jax import InputError
from ucml_jax.study import analysis, output
from ucml_jax.study.analysis import corrected_t_test, holm
from ucml_jax.study.output import format_mean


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


def test_holm_rejects_what_the_step_down_procedure_does_and_skips_nan():
    p = np.random.default_rng(0).uniform(size=8) ** 3
    skipped, *adjusted = holm([np.nan, *p])
    assert np.isnan(skipped)
    for level in np.linspace(0.001, 0.99, 200):
        passes = np.cumprod(np.sort(p) <= level / np.arange(8, 0, -1)).astype(bool)
        assert set(np.sort(p)[passes]) == set(p[np.array(adjusted) <= level])


def test_ranks_find_a_planted_order_and_tie_equal_methods():
    base = np.random.default_rng(0).uniform(0.3, 0.6, 12)
    means = pd.DataFrame({"low": base, "high": 1.5 * base, "twin": base + 1e-13})
    assert analysis.mean_ranks(means).to_dict() == {"low": 2.5, "high": 1.0, "twin": 2.5}
    pairs = analysis.wilcoxon_holm(means)
    assert pairs.loc["high", "low"] == pairs.loc["low", "high"] == pytest.approx(3 * 2 / 2**12)
    assert pairs.loc["twin", "low"] == 1


def test_friedman_and_wilcoxon_follow_their_definitions():
    means = pd.DataFrame(np.random.default_rng(0).normal([0, 0.5, 1, 1], size=(9, 4)))
    ranks = stats.rankdata(means, axis=1).mean(0)
    statistic = 12 * 9 / (4 * 5) * ((ranks**2).sum() - 4 * 5**2 / 4)
    assert analysis.friedman_test(means) == pytest.approx((statistic, stats.chi2.sf(statistic, 3)))
    gaps = (means[3] - means[0]).to_numpy()
    sizes = stats.rankdata(abs(gaps))
    every = np.array(list(itertools.product([-1, 1], repeat=9))) @ sizes
    exact = np.mean(abs(every) >= abs(np.sign(gaps) @ sizes))
    assert analysis.wilcoxon_holm(means[[0, 3]]).loc[0, 3] == pytest.approx(exact)


def test_anyones_results_can_be_summarised_and_tested():
    places = pd.MultiIndex.from_product([["b", "a"], ["y", "x"], range(6)])
    results = places.to_frame(index=False, name=["dataset", "method", "split"])
    results["score"] = scores = np.random.default_rng(0).uniform(size=24)
    grid = scores.reshape(2, 2, 6)
    np.testing.assert_allclose(analysis.mean_scores(results, "score"), grid.mean(2))
    test = analysis.paired_t_tests(results, "score", "x", test_ratio=0).loc["a", "y"]
    assert test["p_holm"] == pytest.approx(stats.ttest_rel(*grid[1]).pvalue)

    results["status"] = ["timeout", *["ok"] * 23]
    means = analysis.mean_scores(results, "score")
    assert means.isna().to_numpy().tolist() == [[True, False], [False, False]]
    with pytest.raises(InputError, match="no score on 'b'"):
        analysis.mean_ranks(means)
    with pytest.raises(InputError, match="Unknown column of the results 'f1'"):
        analysis.summary(results, "f1")


def test_a_mean_says_how_many_splits_it_lacks():
    assert format_mean(pd.Series([0.25, 0.75])) == "0.500 ± 0.354"
    assert format_mean(pd.Series([0.25, 0.75, np.nan])) == "0.500 ± 0.354 (2 of 3)"
    assert format_mean(pd.Series([np.nan, np.nan])) == "undefined (0 of 2)"


@pytest.fixture
def results():
    """`low` has lower figures than `high` on four splits of three data sets."""
    places = pd.MultiIndex.from_product([[1, 2, 31], ["high", "low"], range(4)])
    frame = places.to_frame(index=False, name=["dataset", "method", "split"])
    noise = np.random.default_rng(0).normal(0, 0.01, len(frame))
    return frame.assign(brier=np.where(frame["method"] == "low", 0.1, 0.5) + noise)


def test_a_lower_brier_score_is_better(results):
    tests = analysis.paired_t_tests(results, "brier", "high", {1: 1, 2: 1, 31: 0})
    assert [row[-1] for row in output.t_test_table(tests, "brier", "high").rows] == ["better"] * 3
    ranks, _ = output.rank_tables(analysis.mean_scores(results, "brier"), "brier", "high")
    assert [ranks.rows[0][column] for column in (0, 1, 3)] == ["low", "1.00", "3 / 0 / 0"]


def test_gaps_and_lone_names_are_not_misread(results):
    means = analysis.mean_scores(results, "brier")
    assert list(analysis.family_ranks(means, {"f": "31"})) == [
        "f (1)",
        "other (2)",
        "Sources alike",
    ]
    results["depth"] = np.where(results["split"] < 2, None, 3)
    assert list(analysis.summary(results, "brier", "depth")["count"]) == [12, 12]
    assert len(output.scores_table(results, "depth", "brier", "t", "T").rows) == 2
    results.loc[0, "brier"] = np.nan
    assert analysis.mean_scores(results, "brier").isna().to_numpy().sum() == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: analysis.mean_scores(pd.concat([r, r]), "brier"), "its own dataset"),
        (lambda r: analysis.paired_t_tests(pd.concat([r, r]), "brier", "low", 1), "its own"),
        (lambda r: analysis.mean_scores(r.astype(str), "brier"), "holds text"),
        (lambda r: analysis.mean_ranks(analysis.mean_scores(r, "brier")[:0]), "no data set"),
        (lambda r: corrected_t_test([1, 2, 3], [1], 1), "a figure per split"),
        (lambda r: output.rank_tables(analysis.mean_scores(r, "brier"), "brier", "x"), "'x'"),
        (lambda r: output.strip_plot(r, "f1", "T"), "Unknown column of the results 'f1'"),
        (lambda r: output.TextTable("t", "T", ["a", "b"], [["a"]]), "needs 2 cells"),
    ],
)
def test_results_that_cannot_be_read_are_refused(results, call, message):
    with pytest.raises(InputError, match=message):
        call(results)


@pytest.mark.parametrize("unit", [100, 300, 7000])
def test_differences_that_are_equal_on_paper_tie(unit):
    first = np.array([61, 93, 89, 91, 75, 61, 68, 77, 63, 65])
    gaps = np.array([3, -2, 3, -1, 3, 1, 1, 1, 2, 2])
    means = pd.DataFrame({"a": first / unit, "b": (first + gaps) / unit})
    sizes = stats.rankdata(abs(gaps))
    every = np.array(list(itertools.product([-1, 1], repeat=10))) @ sizes
    exact = np.mean(abs(every) >= abs(np.sign(gaps) @ sizes))
    assert analysis.wilcoxon_holm(means).loc["a", "b"] == pytest.approx(exact)


def test_against_one_control_the_adjustment_counts_only_its_comparisons():
    means = pd.DataFrame(np.random.default_rng(0).uniform(0, 0.3, (8, 6)), columns=list("abcdef"))
    means["a"] += 0.6
    assert list(analysis.wilcoxon_control(means, "a")) == pytest.approx([5 * 2 / 2**8] * 5)
    assert analysis.wilcoxon_holm(means).loc["a", "b"] == pytest.approx(15 * 2 / 2**8)
    plain = [stats.wilcoxon(means[name], means["b"]).pvalue for name in "acdef"]
    assert list(analysis.wilcoxon_control(means, "b")) == pytest.approx(list(holm(plain)))
    assert output.rank_tables(means, "f1", "a")[0].rows[1][-1] == "0.039"


@pytest.mark.parametrize(("shift", "rope"), [(0.008, 0.01), (-0.004, 0.005), (0.003, 0)])
def test_the_bayesian_signed_rank_test_is_baycomps(shift, rope):
    baycomp = pytest.importorskip("baycomp")
    first, second = np.random.default_rng(0).normal(0.7, 0.015, (2, 14)) + np.array([[shift], [0]])
    theirs = baycomp.SignedRankTest(first, second, rope, nsamples=10_000, random_state=0)
    ours = analysis.bayesian_signed_rank(first, second, rope)
    expected = np.bincount(theirs.sample.argmax(1), minlength=3) / 10_000
    assert max(expected) < 0.99
    np.testing.assert_allclose(ours[:3], expected, atol=0.02)
    np.testing.assert_allclose(ours.samples.mean(0), theirs.sample.mean(0), atol=0.005)


def test_equal_methods_are_equivalent_and_a_gap_is_refused():
    assert analysis.bayesian_signed_rank([0.5, 0.7], [0.5, 0.7]).equivalent == 1
    assert analysis.bayesian_signed_rank([0.5, 0.7], [0.5, 0.7], rope=0)[:3] == (0.5, 0, 0.5)
    with pytest.raises(InputError, match="no finite score"):
        analysis.bayesian_signed_rank([0.5, np.nan], [0.5, 0.7])
