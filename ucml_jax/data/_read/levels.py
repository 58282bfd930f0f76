"""The distinct texts of a column, and those that mean a gap."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ucml_jax._base.text import as_text, fold
from ucml_jax.data._read.frames import plain_type

# In lower case. "None" and "-" are often real levels or labels, so they are gaps only in numbers.
MISSING_TEXT = frozenset(
    {"", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "<null>", "\\n"}
)
MISSING_NUMBER = MISSING_TEXT | {"none", "nil", "missing", "-nan", ".", "-", "--", "–", "—"}


def is_na_a_level(texts: Iterable[str]) -> bool:
    """Whether `NA`, also North America's code, stands beside gaps that are all empty cells."""
    return {text for text in texts if text.lower() in MISSING_TEXT} == {"", "NA"}


def factorize(column: pd.Series | np.ndarray | pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    """Gives each cell's index into the column's distinct texts. A gap is the empty text."""
    if isinstance(column, pa.ChunkedArray):
        column = plain_type(column)
        if isinstance(column.type, pa.BaseExtensionType):  # Arrow cannot compare such values.
            return factorize(pd.Series(column.to_pylist(), dtype=object))
        distinct = column.unique()
        codes, values = pc.index_in(column, distinct).to_numpy(), distinct.to_pylist()
        return codes, ["" if pd.isna(value) else as_text(value) for value in values]
    codes, values = pd.factorize(column)
    texts = [as_text(value) for value in values.tolist()]
    if (codes < 0).any():
        codes = np.where(codes < 0, len(texts), codes)
        texts.append("")
    return codes, texts


def tally(column: pd.Series, key: Callable[[str], str] = fold) -> tuple[np.ndarray, dict[str, int]]:
    """Gives `merge` of a column's cells."""
    return merge(*factorize(column), key)


def merge(
    codes: np.ndarray, texts: list[str], key: Callable[[str], str]
) -> tuple[np.ndarray, dict[str, int]]:
    """Merges the texts that share a key, under the commonest spelling. A gap is the empty text.

    It gives each cell's index among the merged texts, and those texts with their counts.
    """
    counts = np.bincount(codes, minlength=len(texts))
    merged = np.empty(len(texts), dtype=np.intp)
    seen: dict[str, tuple[int, str]] = {}
    for index in np.argsort(-counts, kind="stable").tolist():
        identity = key(texts[index])
        merged[index] = seen.setdefault(identity, (len(seen), identity and texts[index]))[0]
    sizes = np.bincount(merged[codes]).tolist()
    return merged[codes], {text: sizes[index] for index, text in seen.values()}
