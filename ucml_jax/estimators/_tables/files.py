"""Fitting on a file, and reading later files in the same way."""

import dataclasses
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import PredefinedSplit

from ucml_jax import data
from ucml_jax._base.errors import InputError
from ucml_jax._base.files import Paths, as_paths, sha256_of
from ucml_jax._base.notices import Notice
from ucml_jax._base.progress import waiting
from ucml_jax._base.text import count, label_key, listing, locate, match_columns, quote
from ucml_jax.data._read.options import as_tuple, parse_options
from ucml_jax.data._read.source import Source
from ucml_jax.data._types.table import read_header
from ucml_jax.estimators._model.fitted import FittedModel, Origin, fitted_of
from ucml_jax.estimators._model.recipe import recipe_of
from ucml_jax.estimators._model.rules import UnreachableTargetError
from ucml_jax.estimators._tables import recipe as _recipe

Model = TypeVar("Model", bound=BaseEstimator)

_SPELLINGS = ("missing", "thousands", "decimal", "date_format")


def fit_file(
    model: Model,
    path: Paths,
    *,
    positive: object = None,
    like: BaseEstimator | None = None,
    **options: Any,
) -> Model:
    """Fits an estimator on a labelled table, as `ucml fit` does.

    The classes are whole numbers or booleans if all labels are spelled as such, and else text.

    Args:
        model: The estimator.
        path: The table, or a list of tables with the same columns. If one alone brings folds, as a
            KEEL folder does, they take the place of `cv`.
        positive: The class to find, against all others. By default the estimator chooses one of
            two, and with more classes each is fitted against the rest.
        like: A fitted estimator, whose columns and keywords are used again. `drop`, `text`,
            `number` and `missing` add to its own, other keywords replace them, and an empty text
            unsets one. For its parameters too, give `sklearn.clone(like)` as the model.
        **options: Those of `data.read_labelled`, such as `target`, `drop`, `groups` and `time`.
            They add to the estimator's `read_options`.

    Returns:
        The estimator.
    """
    paths = as_paths(path)
    old = None if like is None else fitted_of(like)
    given = options | {"positive": positive}
    options = dict(model.read_options or {}) | {k: v for k, v in given.items() if v is not None}
    options = options if old is None else _recipe.repeated(old, options)
    recipe = recipe_of(options)
    dropped = as_tuple(options.get("drop") or ())
    positive = options.pop("positive", model.pos_label)
    if old is not None and paths:
        options |= _recipe.earlier_columns(old, options, _head(paths[0], options).names)
    if not isinstance(model.cv, str):  # All but plain folds keep equal rows together unasked.
        options["keep_duplicates_together"] = False
    with waiting("Reading the table", model.verbose):
        rows = data.read_labelled(paths, **options)
    notices: list[str] = [notice for notice in rows.notices if notice.kind != "validation"]
    features = rows.features
    if old is not None:
        _recipe.check_roles(old, list(features), given)
        features = _recipe.same_columns(old, features, dropped, notices)
    time = rows.time
    if time is not None and rows.is_dated:
        time = np.rint(time * 86_400e6).astype(np.int64).astype("datetime64[us]")
    if model.amount and _recipe.present([model.amount], list(dropped)):
        raise InputError(f"The --amount column {quote(model.amount)} must not be dropped.")
    labels, label, others = _labels(rows, positive, notices)
    spelled = {name: options[name] for name in _SPELLINGS if name in options}
    spelled |= {"day_first": rows.day_first} if rows.day_first else {}
    params = {"read_options": spelled or None, "pos_label": None if positive is None else label}
    if rows.folds is not None and rows.groups is None and rows.time is None:
        params["cv"] = PredefinedSplit(rows.folds)

    own = {name: getattr(model, name) for name in (*params, "threshold")}
    unreachable = None
    try:
        model.set_params(**params).fit(features, labels, groups=rows.groups, time=time)
    except UnreachableTargetError as error:
        if error.model is None:
            raise
        unreachable = error  # The fit is kept, and needs its recipe too.
    finally:
        model.set_params(**own)  # This file's label and folds would not suit the next.
    fitted = fitted_of(model)
    recipe |= {"positive": label} if label and not fitted.positive_is_guessed else {}
    width = len(_head(paths[0], options).names) if options.get("header_line") == 0 else None
    fitted = dataclasses.replace(
        fitted,
        encoder=dataclasses.replace(fitted.encoder, decimal_comma=rows.decimal == ","),
        recipe=recipe | {"target": rows.target},
        training_sha256=tuple(map(sha256_of, paths)),
        origin=Origin(rows.target, others, width),
        fit_notices=(*notices, *fitted.fit_notices),
    )
    model.set_fitted(fitted).set_params(**own)
    if unreachable:
        raise unreachable
    return model


def _labels(
    rows: data.Labelled, positive: object, notices: list[str]
) -> tuple[np.ndarray, str | None, tuple[str, ...]]:
    """The labels to fit, the positive one, and those that are joined into the negative class."""
    if len(rows.classes) <= 2:
        return _typed(rows.labels), rows.positive_class(positive), ()
    if positive is None:
        text = "To find one class against all the others, name it with --positive."
        notices.append(Notice("reading", text))
        return _typed(rows.labels), None, ()
    label = rows.positive_class(positive)
    others = tuple(other for other in rows.classes if other != label)
    notices.append(Notice("reading", f"Finding {quote(label)} against {listing(others)} together."))
    return np.where(rows.labels == label, label, f"not {label}"), label, others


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
    notices: list[str] = [notice for notice in rows.notices if notice.kind == "reading"]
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
        _check_width(fitted, path, len(_head(path, options).names))
    if fitted.encoder.by_name:
        own = fitted.encoder.kinds
        further = {k: v for k, v in (asked.kinds or {}).items() if not _recipe.present([k], [*own])}
        return options | {"kinds": own | further}
    head = _head(path, options)
    headers = head.names
    columns = fitted.encoder.columns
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
    text = f"Used by the model, but empty in every row: {listing(empty)}."
    return [Notice("column", text)] if empty else []


def _head(path: str | os.PathLike[str], options: dict[str, Any]) -> Source:
    layout = ("encoding", "separator", "sheet", "header_line")
    return read_header(Path(path), parse_options({name: options.get(name) for name in layout}))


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
