"""Reading Weka's ARFF files, and KEEL's dialect of them."""

import itertools
import re
from collections.abc import Iterator

from ucml_jax import _limits
from ucml_jax._errors import InputError
from ucml_jax._text import locate, quote
from ucml_jax.data._source import Row, Source, in_batches

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|([a-zA-Z]+))")
_FIELD = re.compile(rf"(?:^|,)((?:\s*\d+\s)?\s*(?:{_QUOTED})\s*(?=,|$)|[^,]*)")
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "string": "text", "date": ""}


def opening_lines(lines: Iterator[str]) -> list[str]:
    """Takes lines up to the first that is neither blank nor a comment."""
    opening = []
    for line in itertools.islice(lines, 100_000):
        opening.append(line)
        if not _is_comment(line):
            break
    return opening


def is_arff(opening: list[str]) -> bool:
    """Whether a file's opening lines begin an ARFF header."""
    return bool(opening) and opening[-1].lower().split()[:1] in (["@relation"], ["@attribute"])


def open_arff(lines: Iterator[str], name: str) -> Source:
    """Reads the header. Its ranges are ignored, since they cover test rows too."""
    content = ((at, line.strip()) for at, line in enumerate(lines, 1) if not _is_comment(line))
    declared: dict[str, str | tuple[str, ...]] = {}
    output = None
    for at, line in content:
        keyword, rest = [*line.split(maxsplit=1), ""][:2]
        if keyword.lower() == "@data":
            break
        if keyword.lower() == "@attribute":
            column, kind = _attribute(rest, f"{name}, line {at}")
            if column in declared:
                raise InputError(f"{name}, line {at}: {quote(column)} is repeated. Rename it.")
            declared[column] = kind
            _limits.check_size(name, 0, len(declared))
        elif keyword.lower() in ("@output", "@outputs"):
            output = _unquote(rest)
        elif keyword.lower() not in ("@relation", "@input", "@inputs"):
            raise InputError(
                f"{name}, line {at}: expected @attribute or @data, found {quote(line)}. Correct it."
            )
    names = list(declared)
    if not names:
        raise InputError(f"{name} declares no columns. It needs @attribute lines above @data.")
    position = locate([output or names[-1]], names)[0]
    target = names[position] if position >= 0 else None
    # A sparse row leaves out zeros, and the first level of a nominal column.
    defaults = [kind[0] if isinstance(kind, tuple) else "0" for kind in declared.values()]
    rows = (_row(at, line, defaults, name) for at, line in content)
    batches = in_batches(rows, len(names), name, "line", [])
    return Source(name, "ARFF or KEEL", names, batches, declared=declared, target=target)


def _is_comment(line: str) -> bool:
    return line.lstrip()[:1] in ("", "%")


def _attribute(text: str, where: str) -> tuple[str, str | tuple[str, ...]]:
    if match := _ATTRIBUTE.match(text):
        column, levels, kind = match.groups()
        if levels and levels.strip(", "):
            values = filter(None, map(_unquote, _fields(levels)))
            return _unquote(column), tuple(dict.fromkeys(values))
        if kind and kind.lower() in _KINDS:
            return _unquote(column), _KINDS[kind.lower()]
    raise InputError(
        f"{where}: cannot read the attribute {quote(text)}. Give a name, then {{levels}} or one "
        f"of {', '.join(_KINDS)}."
    )


def _row(at: int, line: str, defaults: list[str], name: str) -> Row:
    if not (line.startswith("{") and line.endswith("}")):
        if "'" in line or '"' in line:
            return at, [_unquote(field) for field in _fields(line)]
        return at, line.split(",")
    cells = list(defaults)
    for field in filter(None, map(str.strip, _fields(line[1:-1]))):
        index, value = [*field.split(maxsplit=1), ""][:2]
        if not (value and index.isdecimal() and len(index) < 9 and int(index) < len(cells)):
            raise InputError(
                f"{name}, line {at}: {quote(field)} is not an index and a value. Correct it."
            )
        cells[int(index)] = _unquote(value)
    return at, cells


def _fields(text: str) -> list[str]:
    return _FIELD.findall(" " + text)  # The space keeps an empty first field apart from the next.


def _unquote(field: str) -> str:
    field = field.strip()
    if re.fullmatch(_QUOTED, field):
        return re.sub(r"""\\(['"\\%])""", r"\1", field[1:-1]).strip()
    return field
