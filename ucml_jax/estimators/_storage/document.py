"""A model file's JSON document, and how those of earlier versions are brought up to date."""

from typing import Annotated, Any, Literal

import jax
import msgspec
import numpy as np
from msgspec import Meta

from ucml_jax._base.notices import Kind

Arrays = dict[str, np.ndarray]

LARGEST = 1e100
"""No fit gives a larger slope, score or weight, and products of them stay finite."""

Number = Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
Positive = Annotated[float, Meta(gt=0, le=LARGEST)]
Count = Annotated[int, Meta(gt=0)]

# What a blend's file without a `structure` holds. It describes released files, so it never changes.
_FIRST_STRUCTURE = {
    "views": ["standard", "whitened", "ranked", "learned", "screened"],
    "kernels": ["rbf", "laplacian", "exponential", "linear"],
    "settings": ["view", "kernel", "gamma", "balance", "c"],
}
_SPELLINGS = ("missing", "thousands", "decimal", "date_format", "day_first")


class SavedHead(msgspec.Struct):
    """A `Head` without its arrays."""

    index: int
    sign: Literal[-1, 1]
    status: int
    slope: Positive
    intercept: Number
    informative: bool
    shift: Number
    threshold: Number
    shortfall: str | None


class SavedOrigin(msgspec.Struct):
    """An `Origin`."""

    target: str | None
    other_labels: tuple[str, ...]
    headerless_width: int | None


class Document(msgspec.Struct, kw_only=True):
    """docs/model_file.md describes each key. One that a later release adds is passed over."""

    written_by: str = ""
    method: str
    params: dict[str, Any]
    classes: Annotated[list[str | bool | int | float], Meta(min_length=2, max_length=255)]
    class_type: str
    class_sizes: list[Count]
    entity: tuple[str, ...] = ()
    positive_is_guessed: bool = False
    origin: SavedOrigin
    pattern_shape: tuple[Count, Count] | None
    width: Count
    structure: dict[str, list[str]] | None = None
    axes: dict[str, str]
    validation: str
    confidence: Annotated[float, Meta(gt=0, lt=1)] | None = None
    notices: list[tuple[Kind, str]]
    heads: list[SavedHead]
    encoder: dict[str, Any]
    profile: bool = False
    recipe: dict[str, Any] | None = None
    training_sha256: tuple[str, ...] = ()
    rows_per_day: Positive | None = None


def by_path(tree: Any) -> dict[str, Any]:
    """A pytree's leaves, in order, under names such as `model/projections`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(keys, simple=True, separator="/"): leaf for keys, leaf in leaves}


def upgraded(saved: dict[str, Any], arrays: Arrays) -> tuple[Document, Arrays]:
    """A file of any version as the latest has it, with its document checked."""
    if saved["version"] < 2:
        saved = _to_version_2(saved)
    if saved["version"] < 3:
        saved, arrays = _to_version_3(saved, arrays)
    return msgspec.convert(saved, Document), arrays


def _to_version_2(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept the spellings in `origin`."""
    origin = dict(saved["origin"])
    options = {name: value for name in _SPELLINGS if (value := origin.pop(name, None)) is not None}
    encoder = saved["encoder"] | {"read_options": options}
    return saved | {"encoder": encoder, "origin": origin | {"headerless_width": None}}


def _to_version_3(saved: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Notices had no kinds, budget=1 meant every row, and kernel machines alone had no folder."""
    notices = [
        ("leak" if str(text).startswith("Possible leak") else "other", text)
        for text in msgspec.convert(saved["notices"], list)
    ]
    params = msgspec.convert(saved["params"], dict[str, Any])
    name, _, share = str(params.get("threshold")).lower().replace(" ", "").partition("=")
    if name == "budget" and "%" not in share and float(share) == 1:
        params["threshold"] = "budget=100%"
    saved = saved | {"notices": notices, "params": params}
    if saved["method"] != "auto":
        return saved, arrays
    if saved.get("structure") is None:
        others = ["deep_ucml", "kernel_ucml"] if params.get("effort") == "large" else []
        saved["structure"] = _FIRST_STRUCTURE | {"others": others}
    if "trees" in saved["structure"]:
        return saved, arrays
    axes = {f"kernels/{name}": own for name, own in saved["axes"].items()}
    axes |= {name: "all_members" for name in saved["axes"] if name.startswith("blend/")}
    moved = {name.replace("/model/", "/model/kernels/", 1): array for name, array in arrays.items()}
    return saved | {"axes": axes}, arrays | moved
