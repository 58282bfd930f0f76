"""Reading a new training table as an earlier model's was read."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.text import as_text, listing, match_columns
from ucml_jax.data._read.options import as_tuple
from ucml_jax.estimators._model.fitted import FittedModel
from ucml_jax.estimators._model.recipe import LISTS


def repeated(like: FittedModel, given: dict[str, Any]) -> dict[str, Any]:
    """A model's keywords under the given ones, which add to its lists and replace the rest."""
    recipe = dict(like.encoder.read_options) | (like.recipe or {"target": like.origin.target})
    if like.recipe is None and like.positive_index is not None:
        recipe["positive"] = as_text(like.classes[like.positive_index])
        recipe["typed_labels"] = like.classes.dtype.kind in "biuf"
    if like.recipe is None:
        _require_structure(like.validation.description, given)
    lists = {name: (*recipe.get(name, ()), *as_tuple(given.get(name, ()))) for name in LISTS}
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
