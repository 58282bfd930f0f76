"""Loading a classification problem by name or from a file."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax._base.files import sha256_of
from ucml_jax._base.text import fold, listing, quote
from ucml_jax.data._datasets import named
from ucml_jax.data._datasets.dataset import Dataset
from ucml_jax.data._read.options import Options, as_tuple, parse_options
from ucml_jax.data._types.columns import ID_NOTICE
from ucml_jax.data._types.labelled import Labelled, split_table
from ucml_jax.data._types.roles import Roles
from ucml_jax.data._types.table import data_files


def load(
    name_or_path: str | os.PathLike[str],
    *,
    target: str | None = None,
    positive: object = None,
    drop: Iterable[str] = (),
    groups: str | None = None,
    time: str | None = None,
    keep_duplicates_together: bool = False,
    multiclass: bool = False,
    **options: Any,
) -> Dataset:
    """Loads one of `dataset_names()`, a file, or a folder of KEEL folds.

    >>> glass = load("glass5")
    >>> glass.features.shape, int(glass.y.sum())
    ((214, 9), 9)

    A name wins over a file that is called the same; write `./glass5` for the file. The tables of
    the groups `field` and `field_held_out` load by name too, unless a file or folder has that name.

    Args:
        name_or_path: The data.
        target: The label column. KEEL and ARFF files have a default.
        positive: The class to find, against all others. By default, the rarer of two.
        drop: As for `split_table`.
        groups: As for `split_table`.
        time: As for `split_table`.
        keep_duplicates_together: As for `split_table`.
        multiclass: Keep all classes if there are more than two and `positive` names none. By
            default, such data is refused.
        **options: How to read a file, as for `read_table`. Named sets need none.

    Returns:
        The features as they were read, and numbered labels.
    """
    roles = Roles(target, as_tuple(drop), groups, time, keep_duplicates_together)
    reading = parse_options(options)
    if name := named.known_name(name_or_path):
        if name in named.MULTICLASS and positive is None and not multiclass:
            raise InputError(
                f"{name} has more than two classes. Name one with --positive to find it against "
                "the rest, or choose a binary data set."
            )
        table, digest = named.read_named(name)
        reading = Options()
    else:
        path = Path(name_or_path)
        table = roles.read(path, reading)
        name, digest = _identify(path)
    rows = split_table(table, **vars(roles))
    classes = (
        tuple(rows.classes) if multiclass and positive is None and len(rows.classes) > 2 else ()
    )
    label = classes[-1] if classes else rows.positive_class(positive)
    defaults = vars(Roles()) | vars(Options())
    choices = {k: v for k, v in (vars(roles) | vars(reading)).items() if v != defaults[k]}
    choices |= {} if positive is None else {"positive": label}
    if choices:
        digest = _sha256(digest + json.dumps(choices, sort_keys=True))
    said = [_sizes_notice(rows)] if classes else _class_notices(rows, label, positive is not None)
    notices = [*rows.notices, *said]
    if rows.id_columns:
        notices.append(f"{ID_NOTICE}: {listing(rows.id_columns)}.")
    is_image = (
        table.name in named.IMAGES and table.target == "digit" and rows.features.shape[1] == 64
    )
    return Dataset(
        name=name,
        features=rows.features.reset_index(drop=True),
        y=(pd.Index(classes).get_indexer(rows.labels) if classes else rows.labels == label).astype(
            np.int64
        ),
        positive=label,
        sha256=digest,
        pattern_shape=(8, 8) if is_image else None,
        groups=rows.groups,
        time=rows.time,
        folds=rows.folds,
        notices=tuple(notices),
        classes=classes,
    )


def _identify(path: Path) -> tuple[str, str]:
    """Gives a file's or a folder's short name and hash."""
    if path.is_dir():
        digests = [sha256_of(file) for file in data_files(path)]
        return re.sub(r"(?<=.)-\d+-fold$", "", path.resolve().name), _sha256("".join(digests))
    return Path(path.name.removesuffix(".gz")).stem, sha256_of(path)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _sizes_notice(rows: Labelled) -> str:
    most, *_, fewest = (f"{quote(label)} ({size:,})" for label, size in rows.classes.items())
    return (
        f"Telling {len(rows.classes)} classes apart, from {most} down to {fewest}. "
        "--positive finds one against the rest instead."
    )


def _class_notices(rows: Labelled, label: str, was_named: bool) -> list[str]:
    others = [other for other in rows.classes if other != label]
    if len(others) > 1:
        return [f"Finding {quote(label)} against {listing(others)} together."]
    if was_named:
        return []
    if rows.classes[label] == rows.classes[others[0]]:
        return [f"The classes are equal in size. Finding {quote(label)}; --positive changes that."]
    if fold(others[0]) == "positive":
        return [f"The class called 'positive' is the larger, so {quote(label)} is the one to find."]
    return []
