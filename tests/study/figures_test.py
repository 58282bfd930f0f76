import itertools

import numpy as np
import pandas as pd

from ucml_jax.study.analysis import bayesian_signed_rank
from ucml_jax.study.output import critical_difference, simplex


def test_a_bar_touches_only_methods_that_are_all_alike_and_other_alike_pairs_are_named():
    ranks = pd.Series({"e": 5.0, "b": 2.5, "a": 1.0, "c": 2.5, "d": 4.0})
    p = pd.DataFrame(0.001, ranks.index, ranks.index)
    for first, second in ["ab", "ad", *itertools.combinations("cde", 2)]:
        p.loc[first, second] = p.loc[second, first] = 0.5
    figure = critical_difference(ranks, p, "Ranks")
    axes, side = figure.axes
    names = np.array([label.get_text()[0] for label in axes.get_yticklabels()])
    spans = [slice(min(bar.get_ydata()), max(bar.get_ydata()) + 1) for bar in side.lines]
    assert ["".join(names[span]) for span in spans] == ["ab", "cde"]
    assert figure.get_supxlabel() == "Nor can the tests tell apart a and d."


def test_a_winners_draws_lie_by_the_corner_that_says_better():
    test = bayesian_signed_rank(np.linspace(0.7, 0.9, 10), np.full(10, 0.6))
    (axes,) = simplex({"$mine$": test}, "Tests").axes
    centre = axes.lines[0].get_xydata().mean(0)
    nearest = min(axes.texts, key=lambda text: np.hypot(*(text.get_position() - centre)))
    assert nearest.get_text() == "better 1.00"
