"""A paper's main table: every method on every data set."""

from collections.abc import Mapping

import pandas as pd

from ucml_jax._base.errors import InputError, check_name
from ucml_jax.study import analysis
from ucml_jax.study.analysis import SIGNIFICANCE_LEVEL
from ucml_jax.study.output._format import format_mean, is_best, metric_title
from ucml_jax.study.output._table import TextTable, bold, latex_cell, markdown_text, styled


def comparison_table(
    results: pd.DataFrame,
    metric: str,
    reference: str | None = None,
    test_ratio: float | Mapping[str, float] | None = None,
    *,
    title: str | None = None,
    label: str = "",
    latex_labels: Mapping[str, str] | None = None,
    deviation: bool = True,
    digits: int = 3,
) -> TextTable:
    r"""Tabulates a metric with a row per data set, a column per method, and their mean ranks.

    The best of each row is in bold. A method with a failed split is neither bold nor marked there,
    and that data set is left out of the ranks.

    >>> results = pd.DataFrame(
    ...     {"dataset": "a_1", "method": list("xxyy"), "split": [0, 1] * 2, "f1": [0.5, 0.7, 0, 0]}
    ... )
    >>> table = comparison_table(results, "f1", latex_labels={"y": r"$\ell_1$"}, digits=1)
    >>> print(*[line for line in table.latex().splitlines() if "&" in line], sep="\n")
    Data set & x & {$\ell_1$} \\
    a\_1 & \textbf{0.6 $\pm$ 0.1} & 0.0 $\pm$ 0.0 \\

    Args:
        results: A row per `dataset`, `method` and `split`, as in `results.csv`.
        metric: The column to average. Its direction is that of `analysis.lower_is_better`.
        reference: Mark each method that is significantly better (↑) or worse (↓) than this one, by
            `analysis.paired_t_tests`.
        test_ratio: Test rows per training row, for those tests; or that by data set.
        title: The caption, as plain text.
        label: The LaTeX label; `tab:comparison_METRIC` by default.
        latex_labels: LaTeX source by method, such as mathematics, to head its column. It is written
            as it is. All other text is escaped, and the other formats keep the plain name.
        deviation: Give the sample deviation over the splits after each mean.
        digits: The decimal places. Means that are written alike share the bold.

    Returns:
        The table `comparison_METRIC`.
    """
    means = analysis.mean_scores(results, metric)
    is_loss = analysis.lower_is_better(results, metric)
    heads = {method: str(method) for method in means}
    for method, source in (latex_labels or {}).items():
        check_name("method in latex_labels", method, heads)
        heads[method] = styled(heads[method], f"{{{source}}}")
    marks, notes = {}, []
    if reference is not None and len(heads) > 1:
        marks = _marks(results, means, metric, reference, test_ratio)
        notes.append(_marks_note(heads[reference]))

    texts = results.groupby(["dataset", "method"], observed=True)[metric].agg(
        format_mean, deviation=deviation, digits=digits
    )
    rows = []
    for dataset, own in means.iterrows():
        cells = [texts.get((dataset, m), "not run") + marks.get((dataset, m), "") for m in means]
        rows.append([str(dataset), *_with_bold(cells, is_best(own, is_loss, digits))])

    complete = means.dropna()
    if is_ranked := min(complete.shape) > 1:
        ranks = analysis.mean_ranks(-complete if is_loss else complete)[means.columns]
        rows.append(
            ["Mean rank", *_with_bold([f"{r:.2f}" for r in ranks], is_best(ranks, True, 2))]
        )
        if left_out := ", ".join(map(str, means.index.difference(complete.index))):
            notes.append(f"Not ranked, since a method failed or has no value there: {left_out}.")
    if title is None:
        title = f"{metric_title(metric)}: mean{' ± deviation' * deviation} over splits"
        full = f"{title}, with the best in bold"
        title = styled(title, latex_cell(full), markdown_text(full))
    header = ["Data set", *heads.values()]
    return TextTable(f"comparison_{metric}", title, header, rows, notes, label, int(is_ranked))


def _with_bold(cells: list[str], chosen: pd.Series) -> list[str]:
    is_contest = len(cells) > 1
    return [bold(c) if best and is_contest else c for c, best in zip(cells, chosen, strict=True)]


def _marks(
    results: pd.DataFrame,
    means: pd.DataFrame,
    metric: str,
    reference: str,
    test_ratio: float | Mapping[str, float] | None,
) -> dict[tuple[str, str], str]:
    if test_ratio is None:
        raise InputError(
            "Marks against a reference need test_ratio, the test rows per training row: 1 for half "
            "splits, and 1/(k - 1) for k folds."
        )
    tests = analysis.paired_t_tests(results, metric, reference, test_ratio)
    differences = tests["difference"][tests["p_holm"] < SIGNIFICANCE_LEVEL]
    is_loss = analysis.lower_is_better(results, metric)
    return {
        (dataset, method): " ↑" if (difference < 0) == is_loss else " ↓"
        for (dataset, method), difference in differences.items()
        if means.loc[dataset, [method, reference]].notna().all()
    }


def _marks_note(reference: str) -> str:
    before = "↑ and ↓ mark a method that is significantly better or worse than "
    after = (
        f" at the {SIGNIFICANCE_LEVEL:.0%} level, by corrected resampled t-tests with Holm's "
        "adjustment within each data set."
    )
    source = "".join(map(latex_cell, (before, reference, after)))
    return styled(before + reference + after, source)
