"""Fitting on a file, and reading later files in the same way."""

import dataclasses
import os
import re
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import PredefinedSplit

from ucml_jax import data
from ucml_jax._base.errors import InputError
from ucml_jax._base.files import Paths, as_paths, sha256_of
from ucml_jax._base.progress import waiting
from ucml_jax._base.text import count, label_key, listing, locate, match_columns, quote
from ucml_jax.data._read.options import as_tuple, parse_options
from ucml_jax.estimators._model.fitted import FittedModel, Origin, fitted_of
from ucml_jax.estimators._model.recipe import recipe_of
from ucml_jax.estimators._tables import recipe as _recipe

Model = TypeVar("Model", bound=BaseEstimator)

_SPELLINGS = ("missing", "thousands", "decimal", "date_format")


def fit_file(
    model: Model,
    path: Paths,
    *,
    positive: object = None,
    typed_labels: bool = False,
    like: BaseEstimator | None = None,
    **options: Any,
) -> Model:
    """Fits an estimator on a labelled table, as `ucml fit` does.

    Args:
        model: The estimator.
        path: The table, or a list of tables with the same columns. If one alone brings folds, as a
            KEEL folder does, they take the place of `cv`.
        positive: The class to find, against all others. By default it is the rarer of two, and
            with more classes each is fitted against the rest.
        typed_labels: Make the classes whole numbers or booleans if all are spelled as such. By
            default they are text, as in the file.
        like: A fitted estimator, whose columns and keywords are used again. `drop`, `text` and
            `missing` add to its own, other keywords replace them, and an empty text unsets one.
            For its parameters too, give `sklearn.clone(like)` as the model.
        **options: Those of `data.read_labelled`, such as `target`, `drop`, `groups` and `time`.
            They add to the estimator's `read_options`.

    Returns:
        The estimator.
    """
    paths, old = as_paths(path), None if like is None else fitted_of(like)
    options |= {"positive": positive, "typed_labels": typed_labels or None}
    options = dict(model.read_options or {}) | {k: v for k, v in options.items() if v is not None}
    options = options if old is None else _recipe.repeated(old, options)
    recipe, dropped = recipe_of(options), as_tuple(options.get("drop") or ())
    positive, typed_labels = options.pop("positive", None), options.pop("typed_labels", False)
    if old is not None and paths:
        # A column that was dropped need not be there any more, and text stays text.
        headers = list(_head(paths[0], options).frame.columns)
        earlier = [name for key in ("drop", "text") for name in (old.recipe or {}).get(key, ())]
        earlier += old.encoder.kinds
        text = [column.name for column in old.encoder.columns if column.kind == "text"]
        gone = {*earlier} - {*_recipe.present(earlier, headers)}
        options["drop"] = [name for name in dropped if name not in gone]
        options["text"] = [name for name in (*options.get("text", ()), *text) if name not in gone]
    with waiting("Reading the table", model.verbose):
        rows = data.read_labelled(paths, **options)
    positive = model.pos_label if positive is None else positive
    labels, notices, others = rows.labels, list(rows.notices), []
    features, time = rows.features, rows.time
    if old is not None:
        features = _recipe.same_columns(old, features, dropped, notices)
    if time is not None and rows.is_dated:
        time = np.rint(time * 86_400e6).astype(np.int64).astype("datetime64[us]")
    if model.amount and _recipe.present([model.amount], list(dropped)):
        raise InputError(f"The --amount column {quote(model.amount)} must not be dropped.")
    spelled = {name: options[name] for name in _SPELLINGS if name in options}
    spelled |= {"day_first": rows.day_first} if rows.day_first else {}
    params: dict[str, Any] = {"read_options": spelled or None}
    if positive is None and len(rows.classes) > 2:
        notices.append("To find one class against all the others, name it with --positive.")
    else:
        params["pos_label"] = recipe["positive"] = label = rows.positive_class(positive)
        if len(rows.classes) > 2:
            others = [other for other in rows.classes if other != label]
            labels = np.where(labels == label, label, f"not {label}")
            notices.append(f"Finding {quote(label)} against {listing(others)} together.")
    labels = _typed(labels) if typed_labels else labels
    if rows.folds is not None and rows.groups is None and rows.time is None:
        params["cv"] = PredefinedSplit(rows.folds)
    own = {name: getattr(model, name) for name in params}
    try:
        model.set_params(**params).fit(features, labels, groups=rows.groups, time=time)
    finally:
        model.set_params(**own)  # This file's label and folds would not suit the next.
    width = len(_head(paths[0], options).frame.columns) if options.get("header_line") == 0 else None
    fitted = dataclasses.replace(
        model.fitted_,
        encoder=dataclasses.replace(model.encoder_, decimal_comma=rows.decimal == ","),
        recipe=recipe | {"target": rows.target},
        training_sha256=tuple(map(sha256_of, paths)),
        origin=Origin(rows.target, tuple(others), width),
        fit_notices=(*notices, *model.fitted_.fit_notices),
    )
    return model.set_fitted(fitted)


def read_test_file(
    model: BaseEstimator,
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    **options: Any,
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """Reads a labelled table as the model's training table was read.

    Args:
        model: A fitted estimator.
        path: The table.
        target: The column of labels; by default that of training.
        **options: Those of `data.read_table`, which replace training's. `kinds` adds to its.

    Returns:
        The features, the labels spelled as the model's classes are, and notices.
    """
    fitted = fitted_of(model)
    target = target or fitted.origin.target
    reading = reading_options(fitted, path, options, aside=[target] if target else [])
    with waiting("Reading the table", model.verbose):
        rows = data.read_labelled(path, target=target, **reading)
    codes = fitted.encode_labels(rows.labels)
    labels = np.where(codes < 0, rows.labels, fitted.classes.astype(object)[codes])
    # Advice on flags that only `ucml fit` has would mislead here.
    notices = [n for n in rows.notices if "--drop" not in n and "--keep_duplicates" not in n]
    needed = fitted.encoder.kinds if fitted.encoder.by_name else reading["kinds"]
    filled = rows.features.columns[rows.features.count() > 0]
    return rows.features, labels, notices + empty_column_notices(needed, filled)


def reading_options(
    fitted: FittedModel, path: str | os.PathLike[str], given: dict[str, Any], aside: Iterable[str]
) -> dict[str, Any]:
    """Adds training's column types, and its spellings of gaps, numbers and dates.

    A model without column names takes the table's columns in order, but for those set `aside`.
    """
    saved, asked = fitted.encoder.read_options, parse_options(given)
    options = given | {
        "missing": (*saved.get("missing", ()), *asked.missing),
        "date_format": asked.date_format or saved.get("date_format"),
        "day_first": asked.day_first or saved.get("day_first"),
    }
    # A mark that is now given the other role loses its old one.
    if not asked.thousands and saved.get("thousands") != asked.decimal:
        options["thousands"] = saved.get("thousands")
    if not asked.decimal:
        options["decimal"] = saved.get("decimal")
    if asked.header_line == 0 and fitted.origin.headerless_width:
        _check_width(fitted, path, len(_head(path, options).frame.columns))
    if fitted.encoder.by_name:
        own = fitted.encoder.kinds
        further = {k: v for k, v in (asked.kinds or {}).items() if not _recipe.present([k], [*own])}
        return options | {"kinds": own | further}
    head = _head(path, options)
    headers, columns = list(head.frame.columns), fitted.encoder.columns
    taken = locate(aside, headers)
    names = [name for position, name in enumerate(headers) if position not in taken]
    if len(names) > len(columns) and head.target in names:
        names.remove(head.target)
    # Any other number of columns is refused by the encoder.
    pairs = zip(names, columns, strict=True) if len(names) == len(columns) else ()
    return options | {
        "kinds": {name: column.reading_kind for name, column in pairs if column.is_needed}
    }


def empty_column_notices(needed: Iterable[str], filled: Iterable[str]) -> list[str]:
    """Names the columns that the model needs and that are not among those holding a value."""
    needed = list(needed)
    found = zip(needed, match_columns(needed, list(filled)), strict=True)
    empty = [name for name, position in found if position < 0]
    return [f"Used by the model, but empty in every row: {listing(empty)}."] if empty else []


def _head(path: str | os.PathLike[str], options: dict[str, Any]) -> data.Table:
    layout = ("encoding", "separator", "sheet", "header_line")
    return next(data.read_chunks(path, kinds={}, **{k: options[k] for k in layout if k in options}))


def _check_width(fitted: FittedModel, path: str | os.PathLike[str], width: int) -> None:
    """Without a header, a missing column shifts all later ones, so only the last may be absent."""
    trained = fitted.origin.headerless_width or width
    names = [f"column{place}" for place in range(width + 1, trained + 1)]
    if width != trained and (
        fitted.origin.target not in names or {*names} & {*fitted.encoder.kinds}
    ):
        raise InputError(
            f"{path} has no header and {count(width, 'column')}, but the training file had "
            f"{trained:,}, so they cannot be matched. Give the same columns in the same order, "
            "with empty cells for the label and for any that were dropped."
        )


def _typed(labels: np.ndarray) -> np.ndarray:
    codes, texts = pd.factorize(labels)
    keys = list(map(label_key, texts))
    if sorted(keys) == ["false", "true"]:
        return (np.array(keys) == "true")[codes]
    # 007 is a code, which would not come back as it was written.
    if len({*keys}) == len(keys) and all(
        re.fullmatch(r"0|-?[1-9][0-9]{0,17}", key) for key in keys
    ):
        return np.array(list(map(int, keys)))[codes]
    return labels
