"""The figures printed in Wu, Jing, Shan, Zuo and Yang, AAAI 2017. They are shown, never used."""

import csv
import functools
from importlib import resources

from ucml_jax.data import Dataset
from ucml_jax.data._named import _PAPER_FILES

TABLE_NUMBERS = {"pc1": 3, "pageblock": 4, "glass5": 5, "yeast7": 6, "abalone19": 7}

WHY_TWO_ROWS = (
    "Precision and F-measures fall as positives get rarer, so each is given both as measured on "
    "the real test rows and at balanced prevalence, where precision is TPR / (TPR + FPR); the "
    "paper's figures are near the latter, though it does not say how it computed them."
)

# Table 8's F1, in the order of TABLE_NUMBERS.
_ABLATION = {
    "ucml_noboth": (0.74, 0.91, 0.82, 0.65, 0.67),
    "ucml_nocost": (0.76, 0.93, 0.85, 0.68, 0.70),
    "ucml_nowei": (0.75, 0.92, 0.83, 0.66, 0.69),
    "ucml": (0.78, 0.94, 0.86, 0.71, 0.71),
}


def is_in_paper(dataset: Dataset) -> bool:
    """Whether this is one of the paper's five, and not a user's file of the same name."""
    return dataset.name in _PAPER_FILES and dataset.sha256 == _PAPER_FILES[dataset.name][1]


def printed_row(dataset: Dataset, method: str) -> list[str] | None:
    """Precision, recall, F1 and F2 from Tables 3-7."""
    return _tables().get((dataset.name, method)) if is_in_paper(dataset) else None


def printed_ablation(dataset: Dataset, method: str) -> float | None:
    """F1 from Table 8."""
    if not is_in_paper(dataset) or method not in _ABLATION:
        return None
    return _ABLATION[method][list(TABLE_NUMBERS).index(dataset.name)]


@functools.cache
def _tables() -> dict[tuple[str, str], list[str]]:
    text = (resources.files("ucml_jax.study") / "paper_tables.txt").read_text(encoding="utf-8")
    return {
        (row["dataset"], row["method"]): [
            f"{row[name]} ± {row[f'{name}_sd']}" for name in ("precision", "recall", "f1", "f2")
        ]
        for row in csv.DictReader(text.splitlines())
    }
