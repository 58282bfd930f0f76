"""Makes the site from pages that also read well in the repository, and from plain docstrings."""

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent


def on_files(files: Files, config: Any) -> None:
    """Adds the files outside docs/ that pages link to. The README is the home page."""
    for pattern in (
        "README.md",
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        "CITATION.cff",
        "examples/*.py",
    ):
        for path in ROOT.glob(pattern):
            name = path.relative_to(ROOT).as_posix().replace("README", "index")
            files.append(File.generated(config, name, abs_src_path=str(path)))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Mends the links into and out of docs/, since those files now lie side by side."""
    return re.sub(r"\]\((docs|\.\.)/", "](", markdown).replace("](README.md", "](index.md")


class ApiPages(griffe.Extension):
    """Shows what mkdocstrings would otherwise garble or leave out."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Marks doctest blocks as code, since Markdown takes them for nested quotations."""
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"(?m)^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", obj.docstring.value
            )

    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        """Shows constants and enum members even without a docstring."""
        if attr.name.isupper() and not attr.docstring:
            attr.docstring = griffe.Docstring("", parent=attr)

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """Gives a named tuple the signature that shows its fields and their defaults."""
        if "NamedTuple" in map(str, cls.bases):
            fields = [
                griffe.Parameter(name, annotation=field.annotation, default=field.value)
                for name, field in cls.members.items()
                if isinstance(field, griffe.Attribute) and "property" not in field.labels
            ]
            parameters = griffe.Parameters(griffe.Parameter("self"), *fields)
            cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))
