"""A table of text, as a terminal, Markdown, CSV and LaTeX each need it."""

import dataclasses
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ucml_jax._files import replacing
from ucml_jax.data import write_csv

_LATEX = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*-'`"},  # Braces stop arguments and ligatures.
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", '"': "''", "±": r"$\pm$", "×": r"$\times$"},
    **{"σ": r"$\sigma$", "²": "$^2$", "₀": "$_0$", "χ": r"$\chi$", "−": "$-$"},
}
# What pdfLaTeX can set without further packages.
_SETTABLE = re.compile(r"(?![ÐÞðþ÷])[ -~À-ÿĆćČčĚěĞğİıŁłŃńŇňŐőŒœŘřŚśŞşŠšŮůŰűŸŹ-ž]")


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells that are already formatted. `name` names the files, and `notes` go beneath."""

    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def text(self) -> str:
        """Aligned columns."""
        lines = [[one_line(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        body = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([wrapped(self.title), "", *body, *map(wrapped, self.notes)])

    def markdown(self) -> str:
        """A pipe table."""
        lines = [list(map(markdown_text, row)) for row in (self.header, *self.rows)]
        lines.insert(1, ["---"] * len(self.header))
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        title = f"**{markdown_text(self.title)}**"
        return "\n\n".join([title, body, *map(markdown_text, self.notes)])

    def latex(self) -> str:
        """A `table` float that needs booktabs and graphicx. A wide one shrinks to the line."""
        head, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        return "\n".join(
            [
                r"% Needs \usepackage{booktabs,graphicx}",
                r"\begin{table}[htbp]",
                rf"\caption{{{_latex(self.title)}}}",
                r"\smallskip\centering",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
                *(r"\toprule", head, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}}",
                r"\par\smallskip\raggedright\footnotesize",
                *(rf"{_latex(note)}\par" for note in self.notes),
                r"\end{table}",
            ]
        )

    def save(self, folder: Path) -> None:
        """Writes NAME.txt, NAME.md, NAME.tex and NAME.csv."""
        for suffix, content in {"txt": self.text, "md": self.markdown, "tex": self.latex}.items():
            write_text(content(), folder / f"{self.name}.{suffix}")
        write_csv(pd.DataFrame(self.rows, columns=self.header), folder / f"{self.name}.csv")


def write_text(text: str, path: Path) -> None:
    """Writes lines as UTF-8. A failure leaves any previous file whole."""
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def one_line(text: str) -> str:
    """Text on one line, without control characters."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def wrapped(text: str) -> str:
    """A paragraph for the terminal."""
    return textwrap.fill(one_line(text), 100, break_on_hyphens=False, break_long_words=False)


def markdown_text(text: str) -> str:
    """Text in which Markdown finds no markup."""
    return re.sub(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def _latex(text: str) -> str:
    return "".join(
        _LATEX.get(letter) or (letter if _SETTABLE.match(letter) else f"(U+{ord(letter):04X})")
        for letter in one_line(text)
    )
