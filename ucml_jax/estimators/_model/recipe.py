"""The keywords with which a model's training table was read, as JSON values."""

from collections.abc import Callable
from typing import Any

from ucml_jax.data._read.options import as_tuple

LISTS = ("drop", "text", "number", "missing")
_ROLES = ("target", "positive", "groups", "time")
_TEXTS = (*_ROLES, "encoding", "separator", "sheet", "decimal", "thousands", "date_format")
_SWITCHES = ("keep_duplicates_together", "drop_missing_time")
_GROUPS = {int: ["header_line"], list: LISTS, str: _TEXTS, bool: _SWITCHES}
_TYPES: dict[str, type] = {name: kind for kind, names in _GROUPS.items() for name in names}


def recipe_of(options: dict[str, Any]) -> dict[str, Any]:
    """Those of `fit_file`'s keywords that were set, as JSON values."""
    plain: dict[type, Callable[[Any], Any]] = {list: lambda names: list(as_tuple(names))}
    values = {
        name: plain.get(kind, kind)(options[name])
        for name, kind in _TYPES.items()
        if options.get(name) is not None
    }
    return {name: value for name, value in values.items() if value or name == "header_line"}


def check_recipe(saved: dict[str, Any]) -> dict[str, Any]:
    """A file's recipe, without the keywords of later releases."""
    recipe = {name: value for name, value in saved.items() if name in _TYPES}
    items = (item for name in LISTS for item in recipe.get(name, ()))
    if any(type(v) is not _TYPES[k] for k, v in recipe.items()) or {*map(type, items)} - {str}:
        raise ValueError("bad recipe")
    return recipe
