"""The paper's table, on results whose order and significance are planted."""

import numpy as np
import pandas as pd
import pytest

from ucml_jax import InputError
from ucml_jax.study import output

NOISE = np.array([-0.01, 0.0, 0.01, 0.0])


def planted(means, metric="f1"):
    """Four splits about each mean, with noise that differs between the methods."""
    return pd.DataFrame(
        {"dataset": dataset, "method": method, "split": split, metric: mean + noise}
        for dataset, own in means.items()
        for turn, (method, mean) in enumerate(own.items())
        for split, noise in enumerate(np.roll(NOISE, turn))
    )


MEANS = {"a": {"x": 0.5, "y": 0.9, "z": 0.1}, "b": {"x": 0.6, "y": 0.6001, "z": 0.59}}


def body(table):
    lines = table.latex().replace(r" $\pm$ 0.008", "").splitlines()
    return lines[lines.index(r"\midrule") + 1 : lines.index(r"\bottomrule")]


def test_the_best_is_bold_clear_differences_are_marked_and_ranks_end_the_table():
    table = output.comparison_table(planted(MEANS), "f1", "x", 1, title="50% off", label="tab:f 1")
    assert body(table) == [
        r"a & 0.500 & \textbf{0.900 $\uparrow$} & 0.100 $\downarrow$ \\",
        r"b & \textbf{0.600} & \textbf{0.600} & 0.590 \\",
        r"\midrule",
        r"Mean rank & 2.00 & \textbf{1.00} & 3.00 \\",
    ]
    assert "\\caption{50\\% off}\n\\label{tab:f-1}" in table.latex()
    assert "| **0.900 ± 0.008 ↑** |" in table.markdown()
    assert "*" not in table.text()


def test_lower_is_better_for_a_loss():
    table = output.comparison_table(planted(MEANS, "brier"), "brier", "x", 1, deviation=False)
    assert body(table)[0] == r"a & 0.500 & 0.900 $\downarrow$ & \textbf{0.100 $\uparrow$} \\"
    assert table.rows[-1] == ["Mean rank", "2.00", "3.00", "1.00"]


def test_a_method_that_failed_or_did_not_run_wins_nothing_there():
    results = planted(MEANS | {"c": MEANS["a"], "d": {"x": 0.3, "z": 0.3}})
    results.loc[results.eval("dataset == 'c' and method == 'y' and split == 0"), "f1"] = np.nan
    table = output.comparison_table(results, "f1", "x", 1, deviation=False)
    assert body(table)[2] == r"c & \textbf{0.500} & 0.900 (3 of 4) & 0.100 $\downarrow$ \\"
    assert table.rows[3:] == [
        ["d", "0.300", "not run", "0.300"],
        ["Mean rank", "2.00", "1.00", "3.00"],
    ]
    assert table.notes[-1].endswith("no value there: c, d.")


def test_only_a_marked_method_label_is_mathematics(tmp_path):
    results = planted({"$x$": {"$x$": 0.5, "$y$": 0.4}})
    table = output.comparison_table(results, "f1", "$x$", 1, latex_labels={"$x$": r"$\chi$"})
    assert r"Data set & {$\chi$} & \$y\$ \\" in table.latex()
    assert body(table)[0].startswith(r"\$x\$ &")
    assert r"worse than {$\chi$} at" in table.latex()
    table.save(tmp_path)
    assert list(pd.read_csv(tmp_path / "comparison_f1.csv")) == ["Data set", "$x$", "$y$"]
    assert "chi" not in table.markdown() + table.text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "x"}, "need test_ratio"),
        ({"reference": "w", "test_ratio": 1}, "reference"),
        ({"latex_labels": {"w": "$w$"}}, "latex_labels"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        output.comparison_table(planted(MEANS), "f1", **options)


def test_scores_are_bold_only_among_rows_of_one_data_set():
    results = planted(MEANS)
    one = output.scores_table(results[results["dataset"] == "a"], ["method"], ["f1"], "t", "T")
    assert body(one) == [r"x & 0.500 \\", r"y & \textbf{0.900} \\", r"z & 0.100 \\"]
    both = output.scores_table(results, ["dataset", "method"], ["f1"], "t", "T")
    assert "textbf" not in both.latex()
