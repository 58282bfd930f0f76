"""A study's report: printed as it goes, and saved with its tables and figures."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ucml_jax._base.files import write_text
from ucml_jax._base.text import print_status as print_status
from ucml_jax.study.output._table import TextTable, markdown_paragraph, markdown_text, wrapped

_MAX_NAMED = 3


class Report:
    """Gathers tables, paragraphs and figures into `report.md`, `tables/` and `figures/`.

    Args:
        folder: Where to write.
        title: The report's heading.
        schemes: Each data set's splits in words, as in `Trial.description`. A table whose title
            does not name them gets a note that does.
    """

    def __init__(
        self, folder: str | os.PathLike[str], title: str, schemes: Mapping[str, str] | None = None
    ) -> None:
        self.folder, self._blocks = Path(folder), [f"# {markdown_text(title)}"]
        self._files: set[tuple[str, str]] = set()
        self._schemes: dict[str, list[str]] = {}
        for dataset, scheme in (schemes or {}).items():
            self._schemes.setdefault(scheme, []).append(dataset)

    def add_table(self, table: TextTable, *, shown: bool = True) -> None:
        """Saves a table in every format, prints it and adds it to the report.

        Args:
            table: The table. Its name is made safe for a file, and unlike any other's.
            shown: If false, it is only saved.
        """
        table = dataclasses.replace(table, name=self._file_name("table", table.name))
        if self._schemes and not any(scheme in table.title for scheme in self._schemes):
            table = dataclasses.replace(table, notes=[*table.notes, self._validation_note()])
        table.save(self.folder / "tables")
        if shown:
            self._blocks.append(table.markdown())
            print(table.text(), end="\n\n")

    def add_text(self, paragraph: str, *, printed: bool = True) -> None:
        """Prints a paragraph, and adds it to the report.

        Args:
            paragraph: Plain text.
            printed: If false, it only goes into the report.
        """
        self._blocks.append(markdown_paragraph(paragraph))
        if printed:
            print(wrapped(paragraph), end="\n\n")

    def add_figure(self, name: str, figure: Any) -> None:
        """Saves a figure as PNG and PDF, and adds it to the report.

        Args:
            name: The name of its files, which is made safe as a table's is.
            figure: A matplotlib figure.
        """
        from ucml_jax.study.output._figures import save_figure

        name = self._file_name("figure", name)
        save_figure(figure, self.folder / "figures", name)
        self._blocks.append(f"![{name}](figures/{name}.png)")

    def write(self) -> None:
        """Writes `report.md`."""
        write_text("\n\n".join(self._blocks), self.folder / "report.md")

    def _file_name(self, kind: str, text: str) -> str:
        name = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:80] or "data"
        while (kind, name) in self._files:
            name += "_"
        self._files.add((kind, name))
        return name

    def _validation_note(self) -> str:
        def where(names: list[str]) -> str:
            return f"{len(names)} data sets" if len(names) > _MAX_NAMED else ", ".join(names)

        each = [f"{scheme} on {where(names)}" for scheme, names in self._schemes.items()]
        return f"Validation: {'; '.join(each if len(each) > 1 else self._schemes)}."
