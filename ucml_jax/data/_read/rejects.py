"""Rows that cannot be read, set aside so that the others can be scored."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ucml_jax._base import limits
from ucml_jax._base.errors import BrokenFeedError

TEXT = "rejected_text"  # The column for a row that cannot be divided into the table's.
_OWN = ("rejected_line", "rejected_cause")


@dataclasses.dataclass
class Rejects:
    """The readers of one file add to this in place of raising an error."""

    rows: dict[int, dict[str, Any]] = dataclasses.field(default_factory=dict)  # By line.

    def add(self, line: int, cause: str, cells: Mapping[str, Any]) -> None:
        """Takes a row's cells as they are written."""
        self.rows[line] = {**cells, **dict(zip(_OWN, (line, cause), strict=True))}
        if len(self.rows) > limits.MAX_REJECTS:
            raise self.refusal(f"More than {limits.MAX_REJECTS:,} rows, the limit, cannot be read")

    def refusal(self, finding: str = "No row can be read") -> BrokenFeedError:
        """The error for a file that is not worth scoring."""
        line, cause = (self.rows[min(self.rows)][name] for name in _OWN)
        return BrokenFeedError(f"{finding}. The first is line {line}: {cause}.")

    def table(self) -> pd.DataFrame:
        """Each row's line, its cause and its cells, in the file's order."""
        rows = [self.rows[line] for line in sorted(self.rows)]
        names = dict.fromkeys([*_OWN, TEXT, *(name for row in rows for name in row)])
        return pd.DataFrame(rows, columns=list(names), dtype=object)
