"""Saving and loading a fitted estimator. docs/model_file.md describes the format."""

import dataclasses
import math
import numbers
import os
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

import ucml_jax
from ucml_jax._base.errors import InputError, NewerFileError
from ucml_jax._base.files import sha256_of
from ucml_jax._base.text import quote
from ucml_jax._core.status import Status
from ucml_jax.data import Encoder
from ucml_jax.data._read.options import as_tuple
from ucml_jax.estimators._classifiers.base import MethodClassifier
from ucml_jax.estimators._classifiers.registry import METHODS, estimator_class
from ucml_jax.estimators._families.ensemble import Ensemble
from ucml_jax.estimators._families.trees.model import check_trees
from ucml_jax.estimators._fitting.calibration import Calibration
from ucml_jax.estimators._fitting.operating_point import check_settings
from ucml_jax.estimators._fitting.thresholds import Threshold
from ucml_jax.estimators._model import profile as _profile
from ucml_jax.estimators._model.fitted import FittedModel, Head, Origin, Validation
from ucml_jax.estimators._model.padding import padded_width
from ucml_jax.estimators._storage import archive
from ucml_jax.estimators._tables.recipe import check_recipe

T = TypeVar("T")
Arrays = dict[str, np.ndarray]

# No fit gives a larger slope, score or weight, and products of them stay finite.
_LARGEST = 1e100
_TYPES: dict[str, tuple[type, ...]] = {"bool": (np.bool,), "int": (np.int32,), "long": (np.int64,)}


def save(model: MethodClassifier, path: str | os.PathLike[str]) -> None:
    """Writes a fitted estimator to one file, without pickle. A failure leaves any old file whole.

    A UCML model holds a projection of nearly every training row, so guard it like the data.

    Args:
        model: One of this package's estimators.
        path: The file to write.
    """
    method = next((name for name in METHODS if type(model) is estimator_class(name)), None)
    if method is None:
        raise InputError(f"A {type(model).__name__} cannot be saved. Give one of our estimators.")
    fitted = model._checked()
    if fitted.classes.dtype.kind not in "biufUO":
        raise InputError(f"Labels of type {fitted.classes.dtype} cannot be saved. Use text.")
    structure = model._structure(fitted._heads[0].model)
    arrays = {
        "validation/codes": fitted._validation.codes.astype(np.uint8),
        "validation/weight": fitted._validation.weight,
    }
    if fitted._validation.amounts is not None:
        arrays["validation/amounts"] = fitted._validation.amounts
    if fitted._profile is not None:
        arrays |= {f"profile/{name}": array for name, array in fitted._profile._asdict().items()}
    for number, head in enumerate(fitted._heads):
        arrays[f"heads/{number}/scores"] = head.scores
        for name, leaf in _by_path(head.model).items():
            arrays[f"heads/{number}/model/{name}"] = leaf
    document = {
        "written_by": ucml_jax.__version__,
        "method": method,
        "params": _plain_params(fitted),
        "classes": fitted.classes.tolist(),
        "class_type": "U" if fitted.classes.dtype.kind == "U" else fitted.classes.dtype.name,
        "class_sizes": fitted.class_sizes.tolist(),
        "origin": fitted._origin._asdict(),
        "pattern_shape": fitted._pattern_shape,
        "width": fitted._width,
        **({} if structure is None else {"structure": structure}),
        "axes": _by_path(type(model)(**fitted._params)._layout(structure)),
        "validation": fitted._validation.description,
        "notices": fitted._fit_notices,
        "heads": list(map(_head_fields, fitted._heads)),
        "encoder": fitted.encoder.to_dict(),
        "profile": fitted._profile is not None,
        "recipe": fitted.recipe,
        "training_sha256": fitted.training_sha256,
        "rows_per_day": fitted._validation.rows_per_day,
    }
    archive.write(path, document, arrays)


def load(path: str | os.PathLike[str]) -> MethodClassifier:
    """Reads what `save` or `ucml fit` wrote, in this or any earlier release. It runs no code.

    Args:
        path: The model file.

    Returns:
        The fitted estimator.
    """
    archive.check_head(Path(path))
    try:
        saved, arrays = archive.read(Path(path))
        return _restore(_upgraded(saved), arrays, sha256_of(Path(path)))
    except (archive.ForeignFileError, MemoryError):
        raise
    except NewerFileError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # Each reader meets damage with errors of its own.
        first = error.__cause__ or error
        cause = f"{first} is missing" if isinstance(first, KeyError) else str(first)
        cause = " ".join(cause.split())[:120].rstrip(".")
        raise InputError(
            f"{path} is damaged or cut short ({cause}). Copy it again, or fit the model again."
        ) from error


def _by_path(tree: Any) -> dict[str, Any]:
    """A pytree's leaves, in order, under names such as `model/projections`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(keys, simple=True, separator="/"): leaf for keys, leaf in leaves}


def _plain_params(fitted: FittedModel) -> dict[str, Any]:
    """A splitter or a `RandomState` is left out: it is code, and only a refit would use it."""
    params: dict[str, Any] = fitted._params.copy()
    params.update(threshold=fitted.threshold, prevalence=fitted.prevalence, amount=fitted.amount)
    if options := params.pop("read_options"):
        params["read_options"] = {
            name: list(as_tuple(value)) if name in ("missing", "text") else value
            for name, value in options.items()
            if value is not None
        }
    return {
        name: np.asarray(value).tolist()
        for name, value in params.items()
        if name != "verbose"
        and (name not in ("cv", "random_state") or isinstance(value, numbers.Integral))
    }


def _head_fields(head: Head) -> dict[str, Any]:
    return {
        "index": head.code,
        "sign": head.sign,
        "status": head.status,
        **head.calibration._asdict(),
        "shift": head.shift,
        "threshold": head.threshold.value,
        "shortfall": head.threshold.shortfall,
    }


def _restore(saved: dict[str, Any], arrays: Arrays, sha256: str) -> MethodClassifier:
    _require_known("method", [_field(saved, "method", str)], METHODS)
    params = {k: tuple(v) if isinstance(v, list) else v for k, v in saved["params"].items()}
    estimator = estimator_class(saved["method"])
    _require_known("parameter", params, estimator().get_params())
    model: MethodClassifier = estimator(**params)
    classes, sizes = _classes(saved), np.array(_items(saved, "class_sizes", int))
    _require(sizes.shape == classes.shape and sizes.min() > 0, "class_sizes")
    daily = None if saved.get("rows_per_day") is None else _field(saved, "rows_per_day", float)
    _require(daily is None or daily > 0, "rows_per_day")
    given = {"alerts_per_day": daily, "alert_cost": model.amount}
    check_settings(model.threshold, model.prevalence, len(classes), given)

    encoder, width = Encoder.from_dict(saved["encoder"]), _field(saved, "width", int)
    _require(encoder.width <= width <= 2 * padded_width(1, encoder.width), "width")
    shape = None if saved["pattern_shape"] is None else _items(saved, "pattern_shape", int)
    _require(shape is None or (len(shape) == 2 and math.prod(shape) == encoder.width), "shape")
    model._sizes, model.pattern_shape_ = sizes, shape  # The method may depend on them.

    codes = arrays["validation/codes"]
    _require(codes.dtype == np.uint8 and set(np.unique(codes)) == set(range(len(classes))), "codes")
    weight = _array(arrays, "validation/weight", "rows", {"rows": len(codes)})
    _require(codes.ndim == 1 and ((weight > 0) & (weight <= _LARGEST)).all(), "weights")
    amounts = None
    if model.amount is not None:
        amounts = _array(arrays, "validation/amounts", "rows", {"rows": len(codes)})
        _require(encoder.kinds.get(model.amount) == "number" and amounts.min() >= 0, "amount")
    validation = Validation(codes, weight, _field(saved, "validation", str), None, amounts, daily)

    fields = _items(saved, "heads", dict)
    indices = [_field(head, "index", int) for head in fields]
    _require(indices in ([[0], [1]] if len(classes) == 2 else [list(range(len(classes)))]), "heads")
    method = model._method(1.0)
    layout = model._layout(saved.get("structure"))
    _require_known("array", saved["axes"], _by_path(layout))
    heads = tuple(_head(layout, saved, number, arrays) for number in range(len(fields)))
    for head in heads:
        record = head.model
        if isinstance(record, Ensemble):
            check_trees(record.trees, encoder)
            others = len(record.kernels.blend.weights) if record.kernels else 0
            _require(len(record.blend.weights) == others + len(record.trees.forests), "blend")
            record = record.kernels
        if record is not None:
            jax.eval_shape(method.score, record, np.zeros((1, width), np.float32))
    fitted = FittedModel(
        classes=classes,
        class_sizes=sizes,
        encoder=encoder,
        threshold=model.threshold,
        prevalence=model.prevalence,
        amount=model.amount,
        recipe=None if saved.get("recipe") is None else check_recipe(saved["recipe"]),
        training_sha256=_items({"training_sha256": [], **saved}, "training_sha256", str),
        sha256=sha256,
        _method=method,
        _heads=heads,
        _width=width,
        _pattern_shape=shape,
        _validation=validation,
        _fit_notices=_items(saved, "notices", str),
        _origin=_origin(_field(saved, "origin", dict)),
    )
    if saved.get("profile"):
        fitted = dataclasses.replace(fitted, _profile=_restore_profile(fitted, arrays))
    return model._adopt(model._described(fitted))


def _restore_profile(fitted: FittedModel, arrays: Arrays) -> _profile.Profile:
    sizes = {"columns": len(fitted.encoder.kinds), "inputs": len(fitted.sources)}
    axes = _profile.LAYOUT._asdict().items()
    profile = _profile.Profile._make(_array(arrays, f"profile/{n}", a, sizes) for n, a in axes)
    rows = profile.counts.sum(2)[: 1 if fitted.positive_index is None else 2]
    is_sound = min(profile.counts.min(), profile.reliance.min()) >= 0 and rows.min() > 0
    _require(
        is_sound and all(abs(array).max() <= np.float64(_LARGEST) for array in profile), "profile"
    )
    return profile


def _upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """A document as the latest version has it. Version 1 kept the spellings in `origin`."""
    if saved["version"] > 1:
        return saved
    origin = dict(saved["origin"])
    names = "missing", "thousands", "decimal", "date_format", "day_first"
    options = {name: value for name in names if (value := origin.pop(name, None)) is not None}
    encoder = saved["encoder"] | {"read_options": options}
    return saved | {"encoder": encoder, "origin": origin | {"headerless_width": None}}


def _origin(saved: dict[str, Any]) -> Origin:
    width = None if saved["headerless_width"] is None else _field(saved, "headerless_width", int)
    return Origin(_optional_text(saved, "target"), _items(saved, "other_labels", str), width)


def _classes(saved: dict[str, Any]) -> np.ndarray:
    kind = _field(saved, "class_type", str)
    is_text = kind in ("U", "object")
    _require(is_text or np.dtype(kind).kind in "biuf", "class_type")
    labels = _items(saved, "classes", str) if is_text else _field(saved, "classes", list)
    _require(2 <= len(labels) <= 255 and list(labels) == sorted(set(labels)), "classes")
    return np.array(labels, kind)


def _head(layout: Any, document: Any, number: int, arrays: Arrays) -> Head:
    saved, sizes, leaves = document["heads"][number], {"width": document["width"]}, []
    for name, axes in _by_path(layout).items():
        # The core may have come to prefer another order of axes than the file's.
        stored = _field(document["axes"], name, str)
        _require(sorted(stored.split()) == sorted(axes.split()), "axes")
        array = _array(arrays, f"heads/{number}/model/{name}", stored, sizes)
        # Axes of one name keep their order.
        old, new = (sorted(range(array.ndim), key=_axes(a).__getitem__) for a in (stored, axes))
        leaves.append(np.moveaxis(array, old, new))
    weights = jax.tree.unflatten(jax.tree.structure(layout), leaves)

    rows = {"rows": len(arrays["validation/codes"])}
    scores = _array(arrays, f"heads/{number}/scores", "rows", rows)
    slope, intercept = _field(saved, "slope", float), _field(saved, "intercept", float)
    sign, status = _field(saved, "sign", int), Status(saved["status"])
    _require(slope > 0 and abs(sign) == 1, "calibration")
    _require(float(np.abs(scores).max()) <= _LARGEST, "scores")
    calibration = Calibration(slope, intercept, _field(saved, "informative", bool))
    threshold = Threshold(_field(saved, "threshold", float), _optional_text(saved, "shortfall"))
    shift = _field(saved, "shift", float)
    return Head(saved["index"], sign, weights, scores, calibration, status, shift, threshold)


def _array(arrays: Arrays, name: str, axes: str, sizes: dict[str, int]) -> np.ndarray:
    """An array that fits its entry in `_layout`. A named size is fixed by its first use."""
    array, names = arrays[name], _axes(axes)
    types = _TYPES.get(axes.partition(" ")[0], (np.float32, np.float64))
    _require(array.dtype in types and array.ndim == len(names), name)
    _require(array.size > 0 or "/statistics/" in name, name)  # A table may have no categories.
    for axis, size in zip(names, array.shape, strict=True):
        _require(size == (int(axis) if axis.isdigit() else sizes.setdefault(axis, size)), name)
    _require(np.isfinite(array).all(), name)
    return array


def _axes(layout: str) -> list[str]:
    return [axis for axis in layout.split() if axis not in _TYPES]


def _field(saved: Mapping[str, Any], name: str, kind: type[T]) -> T:
    value = saved[name]
    _require(type(value) is kind and (not isinstance(value, float) or abs(value) <= _LARGEST), name)
    return value


def _items(saved: Mapping[str, Any], name: str, kind: type[T]) -> tuple[T, ...]:
    _require(all(type(item) is kind for item in _field(saved, name, list)), name)
    return tuple(saved[name])


def _optional_text(saved: Mapping[str, Any], name: str) -> str | None:
    return None if saved[name] is None else _field(saved, name, str)


def _require_known(kind: str, names: Iterable[str], known: Container[str]) -> None:
    """Refuses a part that scores depend on, and that only a later release has."""
    for name in names:
        if name not in known:
            raise NewerFileError(f"This release lacks the {kind} {quote(name)}. Upgrade ucml_jax.")


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"bad {what}")
