"""A table of text, as a terminal, Markdown, CSV and LaTeX each need it."""

import dataclasses
import os
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.files import write_text
from ucml_jax._base.text import aligned
from ucml_jax.data import write_csv
from ucml_jax.study.output._latex import latex_key, latex_text


class Styled(str):
    """Text with its own form in LaTeX and in Markdown. Terminals and CSV show the plain text."""

    latex: str
    markdown: str


def styled(text: str, latex: str, markdown: str | None = None) -> Styled:
    """Gives text its markup, which is written as it is."""
    cell = Styled(text)
    cell.latex, cell.markdown = latex, markdown or markdown_text(text)
    return cell


def bold(text: str) -> Styled:
    """Text that LaTeX and Markdown set in bold."""
    return styled(text, rf"\textbf{{{latex_cell(text)}}}", f"**{markdown_text(text)}**")


@dataclasses.dataclass(frozen=True)
class TextTable:
    """A table whose cells are already text. No format reads that text as markup or a formula.

    Attributes:
        name: The name of its files.
        title: Its caption.
        header: The columns' headings.
        rows: The cells.
        notes: Sentences that go beneath it.
        label: Its LaTeX label; `tab:NAME` by default.
        summary_rows: How many rows at the end sum the others up. LaTeX draws a rule above them.
    """

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    label: str = ""
    summary_rows: int = 0

    def __post_init__(self) -> None:
        if any(len(row) != len(self.header) for row in self.rows):
            raise InputError(f"Each row of the table {self.name} needs {len(self.header)} cells.")

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        name: str,
        title: str,
        notes: Sequence[str] = (),
        *,
        digits: int = 3,
    ) -> Self:
        """Formats a data frame, such as `analysis` returns.

        Args:
            frame: Its index becomes the first columns, unless it only numbers the rows.
            name: The name of the table's files.
            title: Its caption.
            notes: Sentences to go beneath it.
            digits: The decimal places of floats.

        Returns:
            The table, in which a gap reads `undefined`.
        """

        def text(value: object) -> str:
            if value is None or value is pd.NA or value != value:
                return "undefined"
            return f"{value:.{digits}f}" if isinstance(value, float | np.floating) else str(value)

        is_numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
        flat = frame.reset_index(drop=is_numbered, allow_duplicates=True)
        header = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in flat]
        rows = [list(map(text, row)) for row in flat.itertuples(index=False)]
        return cls(name, title, header, rows, notes)

    def text(self) -> str:
        """Aligned columns."""
        lines = [[one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        body = aligned(lines, left=range(len(self.header)), rule=True)
        return "\n".join([wrapped(self.title), "", body, *map(wrapped, self.notes)])

    def markdown(self) -> str:
        """A pipe table."""
        lines = [list(map(markdown_text, row)) for row in (self.header, *self.rows)]
        lines.insert(1, ["---"] * len(self.header))
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        title = f"**{markdown_text(self.title)}**"
        return "\n\n".join([title, body, *map(markdown_paragraph, self.notes)])

    def latex(self) -> str:
        """A `table` float that needs booktabs and graphicx. A large one shrinks to the page."""
        head, *rows = (
            " & ".join(map(latex_cell, row)) + r" \\" for row in (self.header, *self.rows)
        )
        if self.summary_rows:
            rows.insert(-self.summary_rows, r"\midrule")
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs,graphicx}",
                r"\begin{table}[htbp]",
                rf"\caption{{{latex_cell(self.title)}}}",
                rf"\label{{{latex_key(self.label or f'tab:{self.name}')}}}",
                r"\smallskip\centering",
                r"\resizebox*{!}{\ifdim\totalheight>.8\textheight"
                r" .8\textheight\else\totalheight\fi}{%",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
                *(r"\toprule", head, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}}}",
                r"\par\smallskip\raggedright\footnotesize",
                *(rf"{latex_cell(note)}\par" for note in self.notes),
                r"\end{table}",
            ]
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes NAME.txt, NAME.md, NAME.tex and NAME.csv.

        Args:
            folder: Where to write them.
        """
        for suffix, content in {"txt": self.text, "md": self.markdown, "tex": self.latex}.items():
            write_text(content(), Path(folder, f"{self.name}.{suffix}"))
        write_csv(pd.DataFrame(self.rows, columns=self.header), Path(folder, f"{self.name}.csv"))


def one_line(text: object) -> str:
    """Text on one line, without control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def wrapped(text: str) -> str:
    """A paragraph for the terminal."""
    return textwrap.fill(one_line(text), 100, break_on_hyphens=False, break_long_words=False)


def markdown_text(text: str) -> str:
    """Text in which Markdown finds no markup."""
    if isinstance(text, Styled):
        return text.markdown
    return re.sub(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def markdown_paragraph(text: str) -> str:
    """`markdown_text` for a line of its own, which must not start a list or a rule either."""
    return re.sub(r"^([0-9]*)([-+=.)])", r"\1\\\2", markdown_text(text).strip())


def latex_cell(text: str) -> str:
    """Text in which LaTeX finds no command."""
    return text.latex if isinstance(text, Styled) else latex_text(one_line(text))
