"""The distinct texts of a column, and those that mean a gap."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ucml_jax._text import as_text, fold

# In lower case. "None" and "-" are often real levels or labels, so they are gaps only in numbers.
MISSING_TEXT = frozenset(
    {"", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "<null>", "\\n"}
)
MISSING_NUMBER = MISSING_TEXT | {"none", "nil", "missing", "-nan", ".", "-", "--", "–", "—"}


def factorize(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Gives each cell's index into the column's distinct texts. A gap is the empty text."""
    codes, values = pd.factorize(column)
    texts = [as_text(value) for value in values.tolist()]
    if (codes < 0).any():
        codes = np.where(codes < 0, len(texts), codes)
        texts.append("")
    return codes, texts


def tally(column: pd.Series, key: Callable[[str], str] = fold) -> tuple[np.ndarray, dict[str, int]]:
    """Merges the texts that share a key, under the commonest spelling. A gap is the empty text.

    It gives each cell's index among the merged texts, and those texts with their counts.
    """
    codes, texts = factorize(column)
    counts = np.bincount(codes, minlength=len(texts))
    merged = np.empty(len(texts), dtype=np.intp)
    seen: dict[str, tuple[int, str]] = {}
    for index in np.argsort(-counts, kind="stable").tolist():
        identity = key(texts[index])
        merged[index] = seen.setdefault(identity, (len(seen), identity and texts[index]))[0]
    sizes = np.bincount(merged[codes]).tolist()
    return merged[codes], {text: sizes[index] for index, text in seen.values()}
