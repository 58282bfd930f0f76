"""What readers, estimators and reports tell a user: shares, rows and notices."""

from collections.abc import Iterable
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from ucml_jax._base.text import printable

Kind: TypeAlias = Literal[
    "reading",
    "column",
    "leak",
    "validation",
    "training",
    "threshold",
    "drift",
    "broken_feed",
    "missed_target",
    "other",
]


class Notice(str):
    """A sentence on what was found or done. It is a string, with a kind to filter by.

    Args:
        kind: `"reading"` for how a file was read, `"column"` for a column that was left out or
            changed, `"leak"`, `"validation"` for the folds and their scores, `"training"` for a
            fit's sample, limits or status, `"threshold"`, `"drift"`, `"broken_feed"` for a change
            that points to a fault in the rows' source, `"missed_target"`, or `"other"`.
        text: The sentence.

    >>> notices = [Notice("leak", "Possible leak: 'paid'."), Notice("column", "'id' is left out.")]
    >>> [notice for notice in notices if notice.kind == "leak"]
    ["Possible leak: 'paid'."]
    """

    kind: Kind

    def __new__(cls, kind: Kind, text: str) -> Self:
        notice = super().__new__(cls, text)
        notice.kind = kind
        return notice

    def __getnewargs__(self) -> tuple[Kind, str]:  # type: ignore[override]
        return self.kind, str(self)


def of_kind(kind: Kind, notices: Iterable[str]) -> list[str]:
    """Those of the notices that are of one kind."""
    return [notice for notice in notices if isinstance(notice, Notice) and notice.kind == kind]


def percent(share: float) -> str:
    """A share, with enough digits to tell a small one from 0 and a large one from 1."""
    if np.isnan(share):
        return "undefined"
    nearest = min(share, 1 - share)
    digits = 1 if nearest <= 0 else int(np.clip(np.ceil(1 - np.log10(100 * nearest)), 1, 6))
    return f"{share:.{digits}%}"


def row_name(table: Any, position: int) -> str:
    """Names a pandas row by its index label, which survives shuffling and splitting."""
    return f"{table.index.name or 'row'} {table.index[position]}"


def notes(notices: Iterable[str]) -> str:
    """Notices, one to a line."""
    return "\n".join(f"Note: {printable(notice)}" for notice in notices)


def lightgbm_remedy(error: Exception) -> str:
    """What to do when importing LightGBM raised `error`."""
    if isinstance(error, ImportError):
        return "LightGBM is not installed. Run: pip install lightgbm"
    return (
        f"LightGBM cannot load ({' '.join(str(error).split())[:120]}). It needs OpenMP: run "
        "`brew install libomp` on macOS, or `apt install libgomp1` on Debian and Ubuntu."
    )
