"""Writes docs/api.md from the docstrings. Run: scripts/run scripts/api_reference.py"""

import ast
import importlib
import inspect
import itertools
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import ucml_jax
from ucml_jax._files import replacing

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
_HEAD = """# API reference

Every public name, with its signature and the opening of its docstring; `help(NAME)` gives the rest.
Any other name may change. `scripts/run scripts/api_reference.py` writes this page."""


def page() -> str:
    """The whole reference."""
    return "\n\n".join([_HEAD, *map(_section, public_modules(ucml_jax))]) + "\n"


def public_modules(module: ModuleType) -> Iterator[ModuleType]:
    """The module and those inside it that have an `__all__` and no leading underscore."""
    if hasattr(module, "__all__"):
        yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{module.__name__}.{found.name}"))


def _section(module: ModuleType) -> str:
    constants, rows = _constant_docstrings(module), []
    for name in sorted(module.__all__, key=str.lower):
        value = getattr(module, name)
        if inspect.ismodule(value):
            continue
        if callable(value):
            cells = f"`{name}{_signature(value)}`", _summary(value.__doc__)
        else:
            cells = f"`{name}`", _summary(constants.get(name)) or _contents(value)
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    table = "\n".join(["| Name | Meaning |", "|---|---|", *rows])
    return f"## `{module.__name__}`\n\n{_summary(module.__doc__)}\n\n{table}"


def _summary(docstring: str | None) -> str:
    return " ".join(inspect.cleandoc(docstring or "").partition("\n\n")[0].split())


def _contents(value: Any) -> str:
    """What a constant without a docstring holds."""
    if isinstance(value, dict | tuple):
        return f"A {type(value).__name__} of {', '.join(f'`{item}`' for item in value)}."
    return f"`{value!r}`" if isinstance(value, int | float | str) else ""


def _signature(value: Any) -> str:
    """The parameters without annotations. A default that is no plain value is shown as `...`."""
    if inspect.isclass(value) and (
        issubclass(value, BaseException) or hasattr(value, "__members__")
    ):
        return ""
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_Shown.of(parameter.default))
        for parameter in inspect.signature(value).parameters.values()
    ]
    return str(inspect.Signature(parameters))


class _Shown:
    def __repr__(self) -> str:
        return "..."

    @classmethod
    def of(cls, default: Any) -> Any:
        plain = default is None or type(default) in (bool, int, float, str, tuple)
        is_short = plain and len(repr(default)) <= 30
        return default if is_short or default is inspect.Parameter.empty else cls()


def _constant_docstrings(module: ModuleType) -> dict[str, str]:
    """The strings that follow assignments, in a module or in the files of a package."""
    source = Path(inspect.getfile(module))
    found = {}
    for path in sorted(source.parent.glob("*.py")) if hasattr(module, "__path__") else [source]:
        for pair in itertools.pairwise(ast.parse(path.read_text("utf-8")).body):
            match pair:
                case (
                    ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)),
                    ast.Expr(ast.Constant(str(text))),
                ):
                    found[name] = text
    return found


if __name__ == "__main__":
    with replacing(PAGE) as scratch:
        scratch.write_text(page(), "utf-8")
