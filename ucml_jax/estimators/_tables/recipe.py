"""Reading a new training table as an earlier model's was read."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import as_text, listing, match_columns
from ucml_jax.data._read.options import as_tuple
from ucml_jax.estimators._model.fitted import FittedModel
from ucml_jax.estimators._model.recipe import LISTS


def repeated(like: FittedModel, given: dict[str, Any]) -> dict[str, Any]:
    """A model's keywords under the given ones, which add to its lists and replace the rest."""
    recipe = dict(like.encoder.read_options) | (like.recipe or {"target": like.origin.target})
    if like.recipe is None and like.positive_index is not None and not like.positive_is_guessed:
        recipe["positive"] = as_text(like.classes[like.positive_index])
    lists = {name: (*recipe.get(name, ()), *as_tuple(given.get(name, ()))) for name in LISTS}
    options = recipe | given | {name: tuple(dict.fromkeys(items)) for name, items in lists.items()}
    return {name: value for name, value in options.items() if value not in ("", ())}


def earlier_columns(
    like: FittedModel, options: dict[str, Any], headers: list[str]
) -> dict[str, Any]:
    """The options that name columns. One of the model's may have gone, and its text stays text."""
    keys = ("drop", "text", "number")
    earlier = [*like.encoder.kinds, *(n for key in keys for n in (like.recipe or {}).get(key, ()))]
    gone = {*earlier} - {*present(earlier, headers)}
    names = {key: [name for name in options.get(key, ()) if name not in gone] for key in keys}
    text = [
        *names["text"],
        *present((c.name for c in like.encoder.columns if c.kind == "text"), headers),
    ]
    return names | {"text": [name for name in text if not present([name], names["number"])]}


def check_roles(like: FittedModel, headers: list[str], given: dict[str, Any]) -> None:
    """Refuses to leave out a column that may have been the groups or times of a fit in Python."""
    known = [column.name for column in like.encoder.columns]
    if like.recipe is not None or len(present(known, headers)) == len(headers):
        return
    validation = like.validation.description  # All that files of versions 1 and 2 say of it.
    for flag in ("time", "groups"):
        if flag in validation and given.get(flag) is None:
            raise InputError(
                f"The model was validated in {validation}, but does not record the column. "
                f"Name it with --{flag}, or give an empty --{flag}= if there was none."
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
        text = f"Left out, since the earlier model did not have them: {listing(new)}."
        notices.append(Notice("column", text))
    return features.iloc[:, places]
