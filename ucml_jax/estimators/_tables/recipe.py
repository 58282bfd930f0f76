"""The keywords with which a model's training table was read, for a later fit to repeat."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import as_text, listing, match_columns
from ucml_jax.data._read.options import as_tuple
from ucml_jax.estimators._model.fitted import FittedModel

_LISTS = ("drop", "text", "missing")
_ROLES = ("target", "positive", "groups", "time")
_TEXTS = (*_ROLES, "encoding", "separator", "sheet", "decimal", "thousands", "date_format")
_SWITCHES = ("keep_duplicates_together", "drop_missing_time", "typed_labels")
_GROUPS = {int: ["header_line"], list: _LISTS, str: _TEXTS, bool: _SWITCHES}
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
    items = (item for name in _LISTS for item in recipe.get(name, ()))
    if any(type(v) is not _TYPES[k] for k, v in recipe.items()) or {*map(type, items)} - {str}:
        raise ValueError("bad recipe")
    return recipe


def repeated(like: FittedModel, given: dict[str, Any]) -> dict[str, Any]:
    """A model's keywords under the given ones, which add to its lists and replace the rest."""
    recipe = dict(like.encoder.read_options) | (like.recipe or {"target": like._origin.target})
    if like.recipe is None and like.positive_index is not None:
        recipe["positive"] = as_text(like.classes[like.positive_index])
        recipe["typed_labels"] = like.classes.dtype.kind in "biuf"
    if like.recipe is None:
        _require_structure(like._validation.description, given)
    lists = {name: (*recipe.get(name, ()), *as_tuple(given.get(name, ()))) for name in _LISTS}
    options = recipe | given | {name: tuple(dict.fromkeys(items)) for name, items in lists.items()}
    return {name: value for name, value in options.items() if value not in ("", ())}


def _require_structure(validation: str, given: dict[str, Any]) -> None:
    has_groups = "groups" in given or given.get("keep_duplicates_together")
    for flag, is_given in ("time", "time" in given), ("groups", has_groups):
        if flag in validation and not is_given:
            raise InputError(
                f"The model was validated in {validation}, but does not record the column. "
                f"Name it with --{flag}."
            )


def present(names: Iterable[str], headers: list[str]) -> list[str]:
    """Those of the names that a table has."""
    wanted = list(names)
    return [n for n, at in zip(wanted, match_columns(wanted, headers), strict=True) if at >= 0]


def same_columns(
    like: FittedModel, features: pd.DataFrame, dropped: Iterable[str], notices: list[str]
) -> pd.DataFrame:
    """The features that the model had. A new column could be a leak, so it is left out."""
    if not like.encoder.by_name:
        return features
    known, headers = [column.name for column in like.encoder.columns], list(features.columns)
    there = present(known, [*headers, *dropped])
    if absent := [name for name in like.encoder.kinds if name not in there]:
        raise InputError(
            f"Columns that the model used are missing: {listing(absent)}. Add them, or --drop them."
        )
    places = [place for place in match_columns(known, headers) if place >= 0]
    if new := [name for place, name in enumerate(headers) if place not in places]:
        notices.append(f"Left out, since the earlier model did not have them: {listing(new)}.")
    return features.iloc[:, places]
