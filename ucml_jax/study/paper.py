"""The figures printed in Wu, Jing, Shan, Zuo and Yang, AAAI 2017. They are shown, never used."""

import csv
import functools
from importlib import resources

from ucml_jax import data

__all__ = ["TABLE_NUMBERS", "WHY_TWO_ROWS", "printed_ablation", "printed_scores"]

TABLE_NUMBERS = {"pc1": 3, "pageblock": 4, "glass5": 5, "yeast7": 6, "abalone19": 7}
"""The table that gives each data set's scores."""

WHY_TWO_ROWS = (
    "Precision and F-measures fall as positives get rarer, so each is given both as measured on "
    "the real test rows and at balanced prevalence, where precision is TPR / (TPR + FPR); the "
    "paper's figures are near the latter, though it does not say how it computed them."
)
"""The note beneath a table that sets our figures beside the paper's."""

# Table 8's F1, in the order of TABLE_NUMBERS.
_ABLATION = {
    "ucml_noboth": (0.74, 0.91, 0.82, 0.65, 0.67),
    "ucml_nocost": (0.76, 0.93, 0.85, 0.68, 0.70),
    "ucml_nowei": (0.75, 0.92, 0.83, 0.66, 0.69),
    "ucml": (0.78, 0.94, 0.86, 0.71, 0.71),
}


def printed_scores(dataset: data.Dataset, method: str) -> list[str] | None:
    """Looks a method up in Tables 3-7.

    Args:
        dataset: One of the paper's five. A user's file of the same name is not.
        method: Its name in the registry.

    Returns:
        Precision, recall, F1 and F2 as printed, or `None` if the paper has none.
    """
    return _tables().get((dataset.name, method)) if _is_in_paper(dataset) else None


def printed_ablation(dataset: data.Dataset, method: str) -> float | None:
    """Looks a variant of UCML up in Table 8.

    Args:
        dataset: One of the paper's five.
        method: `ucml`, `ucml_nocost`, `ucml_nowei` or `ucml_noboth`.

    Returns:
        F1, or `None` if the paper has none.
    """
    if method not in _ABLATION or not _is_in_paper(dataset):
        return None
    return _ABLATION[method][list(TABLE_NUMBERS).index(dataset.name)]


def _is_in_paper(dataset: data.Dataset) -> bool:
    return dataset.name in TABLE_NUMBERS and dataset.sha256 == _published_hash(dataset.name)


@functools.cache
def _published_hash(name: str) -> str:
    return data.load(name).sha256


@functools.cache
def _tables() -> dict[tuple[str, str], list[str]]:
    text = (resources.files("ucml_jax.study") / "paper_tables.txt").read_text(encoding="utf-8")
    return {
        (row["dataset"], row["method"]): [
            f"{row[name]} ± {row[f'{name}_sd']}" for name in ("precision", "recall", "f1", "f2")
        ]
        for row in csv.DictReader(text.splitlines())
    }
