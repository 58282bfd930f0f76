"""The flags of every command that reads a table. Importing this loads nothing heavy."""

import csv
from typing import Any

from absl import flags

_READING = {
    "encoding": "The text file's encoding, such as cp1252 or utf-16. By default, UTF-8.",
    "separator": "The character between cells, or tab or space. By default, found from the file.",
    "decimal": "The decimal mark, '.' or ','. By default, found from the file.",
    "thousands": "The mark between thousands, such as ',' or '.' or space. By default, none.",
    "sheet": "The name of the workbook's sheet. By default, the first that holds a table.",
    "date_format": "How dates are written, such as %d/%m/%Y, where the file leaves it in doubt.",
}
_READING_LISTS = {
    "text": "Columns to read as text although they hold numbers or dates.",
    "number": "Columns to read as numbers although they look like codes, such as 00009407.",
    "missing": "Further spellings of a missing value, such as unknown,-999.",
}
_ROLES = {
    "target": "The column of labels. KEEL and ARFF files name their own.",
    "groups": "A column, such as a patient's ID, whose rows validation keeps together. By "
    "default, such rows are found.",
    "time": "A column of dates or numbers that puts the rows in order for validation. By "
    "default, one that matters is found.",
}
_SWITCHES = {
    "keep_duplicates_together": "Keep equal rows on one side even of random halves or plain folds.",
    "drop_missing_time": "Leave out the rows whose --time cell is empty, instead of stopping.",
}


def define_reading_flags(values: flags.FlagValues) -> None:
    """Defines the flags that say how a file is read."""
    for name, summary in _READING.items():
        flags.DEFINE_string(name, None, summary, flag_values=values)
    for name, summary in _READING_LISTS.items():
        define_list(name, summary, values)
    flags.DEFINE_integer(
        "header_line",
        None,
        "The line of the column names, or 0 if there are none. By default, found from the file.",
        flag_values=values,
    )


def reading_options(values: flags.FlagValues) -> dict[str, Any]:
    """Gives the reading flags that were set, as keywords for `read_table`, `load` and the like."""
    options = {name: values[name].value for name in (*_READING, "header_line")}
    options |= {name: items(values, name) or None for name in _READING_LISTS}
    return {name: value for name, value in options.items() if value is not None}


def define_label_flags(values: flags.FlagValues) -> None:
    """Defines the flags that give columns their roles, and `--positive`."""
    for name, summary in _ROLES.items():
        flags.DEFINE_string(name, None, summary, flag_values=values)
    flags.DEFINE_string(
        "positive",
        None,
        "The label to find, against all others. By default, the rarer of two, or of two of "
        "similar size 1, true or yes.",
        flag_values=values,
    )
    define_list("drop", "Columns that are not to be used as features.", values)
    for name, summary in _SWITCHES.items():
        flags.DEFINE_bool(name, False, summary, flag_values=values)


def label_options(values: flags.FlagValues) -> dict[str, Any]:
    """Gives the keywords of `read_labelled`. `load` takes them too, with `values.positive`."""
    options = {name: values[name].value for name in (*_ROLES, "keep_duplicates_together")}
    options |= {"drop_missing_time": True} if values["drop_missing_time"].value else {}
    return options | {"drop": items(values, "drop")}


def define_list(name: str, summary: str, values: flags.FlagValues) -> None:
    """Defines a flag that takes several names, which `items` reads."""
    flags.DEFINE_multi_string(name, [], f"{summary} Divide them with commas", flag_values=values)


def items(values: flags.FlagValues, name: str) -> tuple[str, ...]:
    """Joins every use of a list flag. An item that holds a comma goes in double quotes."""
    lines = [" ".join(use.splitlines()) for use in values[name].value or ()]
    return tuple(item for row in csv.reader(lines) for item in row if item.strip())
