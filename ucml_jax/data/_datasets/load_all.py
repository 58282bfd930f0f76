"""Loading a list of data sets, in which a group's name, a zip or a folder stands for several."""

import collections
import dataclasses
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ucml_jax._base.errors import InputError
from ucml_jax.data._datasets import named as _named
from ucml_jax.data._datasets.dataset import Dataset
from ucml_jax.data._datasets.keel_files import Found, find_datasets
from ucml_jax.data._datasets.load import load
from ucml_jax.data._types.table import data_files

Source = str | os.PathLike[str]


def load_all(sources: Source | Iterable[Source], **options: Any) -> list[Dataset]:
    """Loads several data sets, as a study's `--dataset` does.

    >>> [dataset.name for dataset in load_all(["glass5", "all"])]
    ['glass5', 'pc1', 'pageblock', 'yeast7', 'abalone19']

    Args:
        sources: Each is what `load` takes, one of `DATASET_GROUPS`, or a zip or a folder with KEEL
            data sets in it: as folds, as whole `.dat` files, or in further zips and folders. A
            folder that `load` takes is one data set, whatever else it holds.
        **options: As for `load`, and the same for all.

    Returns:
        The data sets, each once. Those that would share a name are named by their paths.
    """
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    groups: Mapping[Any, Iterable[Source]] = {
        name: members
        for name, members in _named.DATASET_GROUPS.items()
        if name in _named.RESERVED_GROUPS or not os.path.exists(name)
    }
    loaded: dict[str, Dataset] = {}
    for source in dict.fromkeys(name for each in listed for name in groups.get(each, [each])):
        loaded |= _load_collection(source, options) or {str(source): load(source, **options)}
    counts = collections.Counter(dataset.name for dataset in loaded.values())
    return [
        dataset if counts[dataset.name] == 1 else dataclasses.replace(dataset, name=place)
        for place, dataset in loaded.items()
    ]


def _load_collection(source: Source, options: dict[str, Any]) -> dict[str, Dataset]:
    """The data sets in a zip or a folder by their places, or none if it is a matter for `load`."""
    path = Path(source)
    is_zip = path.suffix.lower() == ".zip" and path.is_file()
    if _named.known_name(source) or not (is_zip or (path.is_dir() and not _is_one_table(path))):
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        found = find_datasets(path, Path(scratch))
        if is_zip and not found:
            raise InputError(f"{path} holds no KEEL .dat files. Unpack it, and give the table.")
        return {f"{each.folder}/{each.stem}": _load_found(each, options) for each in found}


def _is_one_table(folder: Path) -> bool:
    """Whether `load` takes the folder: for its Parquet files, or for the folds of one data set."""
    try:
        return bool(data_files(folder))
    except InputError:
        return False


def _load_found(found: Found, options: dict[str, Any]) -> Dataset:
    with tempfile.TemporaryDirectory() as folder:
        try:
            dataset = load(found.gathered(Path(folder)), **options)
        except InputError as error:
            message = str(error).replace(folder, found.folder)
            named = message if found.stem in message else f"{found.name}: {message}"
            raise InputError(named) from error
    return dataclasses.replace(dataset, name=found.name)
