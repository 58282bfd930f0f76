"""Comparing methods over several data sets, after Demšar (2006) and Benavoli et al. (2016)."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError, unknown_name
from ucml_jax._base.text import listing
from ucml_jax.study.analysis._tests import holm


class FriedmanResult(NamedTuple):
    """Friedman's χ² and its p-value."""

    statistic: float
    p: float


def mean_ranks(means: pd.DataFrame) -> pd.Series:
    """Ranks the methods on each data set, from 1 for the highest, with ties sharing their ranks.

    Args:
        means: Scores [data set, method], without gaps.

    Returns:
        Each method's mean rank, the best first.
    """
    return _ranks(means).mean().sort_values(kind="stable")


def family_ranks(means: pd.DataFrame, families: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Ranks the methods within families of data sets, which share a source and so are dependent.

    Args:
        means: Scores [data set, method], without gaps.
        families: For each family, how the names of its data sets start.

    Returns:
        Mean ranks [method, family], where a column is named like `wine (4)` and the rest are
        `other`. The last, `Sources alike`, counts each family once and each other data set once.
    """

    prefixes = {f: s if isinstance(s, str) else tuple(s) for f, s in families.items()}

    def family_of(name: str) -> str:
        return next((f for f in families if str(name).startswith(prefixes[f])), "")

    family, ranks = means.index.map(family_of), _ranks(means)
    named = [name for name in (*families, "") if name in family]
    columns = {f"{f or 'other'} ({(family == f).sum()})": ranks[family == f].mean() for f in named}
    columns["Sources alike"] = (
        ranks.groupby(family.where(family != "", means.index.map(str))).mean().mean()
    )
    return pd.DataFrame(columns).sort_values("Sources alike", kind="stable")


def friedman_test(means: pd.DataFrame) -> FriedmanResult:
    """Friedman's test of whether the methods' mean ranks differ at all (Demšar, 2006).

    Args:
        means: Scores [data set, method], without gaps.

    Returns:
        The test, which is NaN with fewer than three methods or with nothing but ties.
    """
    from scipy import stats

    ranks = _ranks(means)
    if ranks.shape[1] < 3 or (ranks.nunique(axis=1) == 1).all():
        return FriedmanResult(np.nan, np.nan)
    return FriedmanResult(*map(float, stats.friedmanchisquare(*ranks.to_numpy().T)))


def wilcoxon_holm(means: pd.DataFrame) -> pd.DataFrame:
    """Wilcoxon's signed-rank test of each pair, adjusted by `holm` (Benavoli et al., 2016).

    Args:
        means: Scores [data set, method], without gaps. A tie counts half for each side.

    Returns:
        Two-sided p-values [method, method], with 1 on the diagonal.
    """
    columns = _checked(means).to_numpy().T
    p = [_signed_rank_p(a, b) for a, b in itertools.combinations(columns, 2)]
    upper = np.zeros((len(columns), len(columns)))
    upper[np.triu_indices(len(columns), 1)] = holm(p)
    return pd.DataFrame(upper + upper.T + np.eye(len(columns)), means.columns, means.columns)


def wilcoxon_control(means: pd.DataFrame, control: str) -> pd.Series:
    """Wilcoxon's test of each method against one, where Holm's adjustment has far fewer tests.

    Args:
        means: As for `wilcoxon_holm`.
        control: A method that was chosen before the results were seen.

    Returns:
        Each other method's two-sided p-value.
    """
    if control not in means:
        raise unknown_name("control", control, map(str, means))
    means = _checked(means)
    others = means.columns.drop(control)
    p = [_signed_rank_p(means[name].to_numpy(), means[control].to_numpy()) for name in others]
    return pd.Series(holm(p), others)


def _signed_rank_p(first: np.ndarray, second: np.ndarray) -> float:
    """Differences tie if only the rounding of the means, or of their subtraction, parts them."""
    from scipy import stats

    differences = np.subtract(first, second, out=np.zeros(len(first)), where=first != second)
    sizes = np.unique(abs(differences))
    steps = sizes[np.diff(sizes, prepend=0) > 2.5e-9]
    levels = np.sign(differences) * np.searchsorted(steps, abs(differences), side="right")
    return stats.wilcoxon(levels, zero_method="zsplit").pvalue if levels.any() else 1


def _ranks(means: pd.DataFrame) -> pd.DataFrame:
    return _checked(means).rank(axis=1, ascending=False)


def _checked(means: pd.DataFrame) -> pd.DataFrame:
    if means.empty:
        raise InputError("There is no data set on which every method has a score.")
    if gaps := list(means.index[means.isna().any(axis=1)]):
        raise InputError(
            f"A method has no score on {listing(gaps)}. Leave those out with dropna()."
        )
    return means.astype(float).round(9)
