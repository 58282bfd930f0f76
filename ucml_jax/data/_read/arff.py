"""Reading Weka's ARFF files, and KEEL's dialect of them."""

import re
from collections.abc import Iterator

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import listing, locate, quote
from ucml_jax.data._read.rejects import Rejects
from ucml_jax.data._read.source import Row, Source, in_batches, is_empty, within_limits

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]++)\s*+(?:\{{(.*)\}}|([a-zA-Z]+)\s*({_QUOTED}|\S*))")
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+")
# A field follows a comma or a tab. In a sparse row it starts with an index.
_FIELD = re.compile(rf"(?:\s*+,|\s*\t)\s*+((?:\d++ ++)?(?:{_QUOTED})(?= *+(?:[,\t]|$))|[^,\t]*)")
_WEIGHT = re.compile(r"[,\s]\{\s*[\d.][\d.eE+-]*\s*\}$")
_KINDS = {"numeric": "number", "real": "number", "integer": "number", "string": "text", "date": ""}
# Java's SimpleDateFormat, in `strptime`'s terms.
_DATE_PART = re.compile(r"'([^']*)'|([a-zA-Z])\2*|%")
_DATE_CODES = {"yy": "y", "MMM": "b", "MMMM": "B", "EEEE": "A"} | dict(
    zip("yMdHhmsSaEZXz", "YmdHIMSfpazzZ", strict=True)
)


def opening_lines(lines: Iterator[str]) -> list[str]:
    """Takes lines up to the first that is neither blank nor a comment."""
    opening, size = [], 0
    for line in lines:
        opening.append(line)
        size += len(line)
        if line.lstrip()[:1] not in ("", "%") or size > limits.MAX_LINE_CHARACTERS:
            break
    return opening


def is_arff(opening: list[str]) -> bool:
    """Whether a file's opening lines begin an ARFF header."""
    return bool(opening) and opening[-1].lower().split()[:1] in (["@relation"], ["@attribute"])


def open_arff(lines: Iterator[str], name: str, rejects: Rejects | None) -> Source:
    """Reads the header. Its ranges are ignored, since they cover test rows too."""
    uncommented = ((at, [_uncommented(line)]) for at, line in enumerate(lines, 1))
    filled = (row for row in within_limits(uncommented, name) if not is_empty(row[1]))
    content = ((at, line.strip()) for at, (line,) in filled)
    source, roles = Source(name, "ARFF or KEEL", [], iter(())), {}
    for taken, (at, line) in enumerate(content):
        limits.check_size(name, 0, max(len(source.declared), taken - 3))
        keyword, rest = [*line.split(maxsplit=1), ""][:2]
        where, keyword = f"{name}, line {at}", keyword.lower()
        if keyword == "@data":
            break
        if keyword == "@attribute":
            _declare(source, rest, where)
        elif keyword in ("@input", "@inputs", "@output", "@outputs"):
            roles[keyword.strip("@s")] = where, list(filter(None, map(_unquote, _fields(rest))))
        elif keyword != "@relation":
            raise InputError(
                f"{where}: expected @attribute or @data, found {quote(line)}. Correct it."
            )
    names = source.names = list(source.declared)
    if not names:
        raise InputError(f"{name} declares no columns. It needs @attribute lines above @data.")
    _assign_roles(source, roles)
    source.batches = in_batches(
        _rows(content, source), len(names), name, "line", [], False, rejects
    )
    return source


def _uncommented(line: str) -> str:
    match = _BEFORE_COMMENT.match(line) if "%" in line else None
    return match[0] if match else line


def _declare(source: Source, text: str, where: str) -> None:
    match = _ATTRIBUTE.match(text)
    column, levels, kind, form = match.groups("") if match else ("",) * 4
    column, kind = _unquote(column), kind.lower()
    values = tuple(dict.fromkeys(filter(None, map(_unquote, _fields(levels)))))
    if not values and kind not in _KINDS:
        raise InputError(
            f"{where}: cannot read the attribute {quote(text)}. Give a name, then {{levels}} or "
            f"one of {', '.join(_KINDS)}. Quote a name or a level that holds a %."
        )
    if column in source.declared:
        raise InputError(f"{where}: {quote(column)} is repeated. Rename it.")
    source.declared[column] = values or _KINDS[kind]
    if kind == "date" and form:
        source.declared[column] = "date"
        source.date_formats[column] = _strptime_format(_unquote(form), where)


def _strptime_format(form: str, where: str) -> str:
    def translated(part: re.Match[str]) -> str:
        if not part[2]:
            return (part[1] or part[0][0]).replace("%", "%%")
        if code := _DATE_CODES.get(part[0], _DATE_CODES.get(part[2])):
            return f"%{code}"
        raise InputError(
            f"{where}: {quote(part[0])} in a date format is not supported. Declare a string."
        )

    return _DATE_PART.sub(translated, form)


def _assign_roles(source: Source, roles: dict[str, tuple[str, list[str]]]) -> None:
    """Follows KEEL's @inputs and @outputs. Without them, the last column is the class."""
    names = source.names
    outputs = locate(roles.get("output", ("", []))[1] or names[-1:], names)
    source.target = names[outputs[0]] if len(outputs) == 1 and outputs[0] >= 0 else None
    where, inputs = roles.get("input", ("", []))
    found = locate(inputs, names)
    if -1 in found:
        source.notices.append(
            f"{where}: @inputs is ignored, since {quote(inputs[found.index(-1)])} is not declared."
        )
    elif inputs:
        used = {*found, *outputs}
        source.unused = tuple(name for at, name in enumerate(names) if at not in used)
    if source.unused:
        source.notices.append(f"Not features, since @inputs omits them: {listing(source.unused)}.")


def _rows(content: Iterator[tuple[int, str]], source: Source) -> Iterator[Row]:
    # A sparse row leaves out zeros, and the first level of a nominal column.
    defaults = [kind[0] if isinstance(kind, tuple) else "0" for kind in source.declared.values()]
    weighted = False
    for at, line in content:
        if line.endswith("}") and (weight := _WEIGHT.search(line)):
            line = line[: weight.start() + 1].rstrip().removesuffix(",").rstrip()
            if not weighted:
                source.notices.append(f"Rows' weights are ignored (the first is on line {at}).")
            weighted = True
        if line.startswith("{") and line.endswith("}"):
            yield at, _sparse(line[1:-1], list(defaults), f"{source.name}, line {at}")
        elif "'" in line or '"' in line or "\t" in line:
            yield at, [_unquote(field) for field in _fields(line)]
        else:
            yield at, line.split(",")


def _sparse(text: str, cells: list[str], where: str) -> list[str]:
    for field in filter(None, map(str.strip, _fields(text.replace("\t", " ")))):
        index, value = [*field.split(maxsplit=1), ""][:2]
        if not (value and index.isdecimal() and len(index) < 9 and int(index) < len(cells)):
            raise InputError(f"{where}: {quote(field)} is not an index and a value. Correct it.")
        cells[int(index)] = _unquote(value)
    return cells


def _fields(text: str) -> list[str]:
    return _FIELD.findall("," + text)


def _unquote(field: str) -> str:
    field = field.strip()
    if re.fullmatch(_QUOTED, field):
        return re.sub(r"""\\(['"\\%])""", r"\1", field[1:-1]).strip()
    return field
