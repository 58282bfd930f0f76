"""From a model file to a fitted model. Whatever could not be scored safely is refused."""

import dataclasses
import math
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Any

import jax
import msgspec
import numpy as np

from ucml_jax._base.errors import InputError, NewerFileError
from ucml_jax._base.files import sha256_of
from ucml_jax._base.notices import Notice
from ucml_jax._base.text import quote
from ucml_jax._core.status import Status
from ucml_jax.data import Encoder
from ucml_jax.estimators._families.padding import padded_width
from ucml_jax.estimators._fitting.operating_point import check_point
from ucml_jax.estimators._fitting.spec import FitSpec, Shape
from ucml_jax.estimators._model import profile as _profile
from ucml_jax.estimators._model.calibration import Calibration
from ucml_jax.estimators._model.fitted import FittedModel, Head, Origin, Validation
from ucml_jax.estimators._model.recipe import check_recipe
from ucml_jax.estimators._model.rules import Threshold
from ucml_jax.estimators._storage import archive
from ucml_jax.estimators._storage.document import LARGEST, Arrays, Document, by_path, upgraded

SpecOf = Callable[[str, dict[str, Any], Shape], FitSpec]

_TYPES: dict[str, tuple[type, ...]] = {"bool": (np.bool,), "int": (np.int32,), "long": (np.int64,)}


def read(path: Path, spec_of: SpecOf) -> tuple[str, FittedModel]:
    """The file's method and model. `spec_of` says what a method's parameters mean."""
    archive.check_head(path)
    try:
        saved, arrays = upgraded(*archive.read(path))
        return saved.method, _restore(saved, arrays, spec_of, sha256_of(path))
    except (archive.ForeignFileError, MemoryError):
        raise
    except NewerFileError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # Each reader meets damage with errors of its own.
        first = error if isinstance(error, msgspec.ValidationError) else error.__cause__ or error
        cause = f"{first} is missing" if isinstance(first, KeyError) else str(first)
        cause = " ".join(cause.split())[:120].rstrip(".")
        raise InputError(
            f"{path} is damaged or cut short ({cause}). Copy it again, or fit the model again."
        ) from error


def _restore(saved: Document, arrays: Arrays, spec_of: SpecOf, sha256: str) -> FittedModel:
    classes = _classes(saved)
    sizes = np.array(saved.class_sizes)
    _require(sizes.shape == classes.shape, "class_sizes")
    params = {k: tuple(v) if isinstance(v, list) else v for k, v in saved.params.items()}
    spec = spec_of(saved.method, params, Shape(sizes, saved.pattern_shape))
    check_point(spec.point, len(classes), saved.rows_per_day is not None, spec.amount)

    encoder = Encoder.from_dict(saved.encoder)
    _require(encoder.width <= saved.width <= 2 * padded_width(1, encoder.width), "width")
    _require(math.prod(saved.pattern_shape or [encoder.width]) == encoder.width, "shape")
    _require(spec.amount is None or encoder.kinds.get(spec.amount) == "number", "amount")
    indices = [head.index for head in saved.heads]
    _require(indices in ([[0], [1]] if len(classes) == 2 else [list(range(len(classes)))]), "heads")
    layout = spec.learner.layout(saved.structure)
    require_known("array", saved.axes, by_path(layout))
    fitted = FittedModel(
        classes=classes,
        class_sizes=sizes,
        encoder=encoder,
        title=spec.title,
        threshold=spec.point.threshold,
        confidence=saved.confidence,
        prevalence=spec.point.prevalence,
        amount=spec.amount,
        recipe=None if saved.recipe is None else check_recipe(saved.recipe),
        training_sha256=saved.training_sha256,
        sha256=sha256,
        kind=spec.learner,
        validation=_validation(saved, arrays, has_amounts=spec.amount is not None),
        heads=tuple(_head(layout, saved, number, arrays) for number in range(len(indices))),
        width=saved.width,
        pattern_shape=saved.pattern_shape,
        fit_notices=tuple(Notice(*notice) for notice in saved.notices),
        params=spec.params,
        origin=Origin(*msgspec.structs.astuple(saved.origin)),
        entity=saved.entity,
        positive_is_guessed=saved.positive_is_guessed,
    )
    for head in fitted.heads:
        spec.learner.check(head.model, fitted.inputs)
    profile = _restore_profile(fitted, arrays) if saved.profile else None
    return dataclasses.replace(fitted, profile=profile)


def _validation(saved: Document, arrays: Arrays, has_amounts: bool) -> Validation:
    codes = arrays["validation/codes"]
    is_whole = set(np.unique(codes)) == set(range(len(saved.classes)))
    _require(codes.dtype == np.uint8 and codes.ndim == 1 and is_whole, "codes")
    weight = _per_row(arrays, "validation/weight")
    _require((weight > 0).all(), "weights")
    amounts = _per_row(arrays, "validation/amounts") if has_amounts else None
    _require(amounts is None or amounts.min() >= 0, "amount")
    groups, periods = (
        _per_row(arrays, name, "long rows") if name in arrays else None
        for name in ("validation/groups", "validation/periods")
    )
    _require(periods is None or 0 <= periods.min() <= periods.max() <= 100, "periods")
    return Validation(
        codes, weight, saved.validation, None, amounts, saved.rows_per_day, groups, periods
    )


def _restore_profile(fitted: FittedModel, arrays: Arrays) -> _profile.Profile:
    sizes = {"columns": len(fitted.encoder.kinds), "inputs": len(fitted.sources)}
    axes = _profile.LAYOUT._asdict().items()
    profile = _profile.Profile._make(_array(arrays, f"profile/{n}", a, sizes) for n, a in axes)
    rows = profile.counts.sum(2)[: 1 if fitted.positive_index is None else 2]
    is_sound = min(profile.counts.min(), profile.reliance.min()) >= 0 and rows.min() > 0
    _require(
        is_sound and all(abs(array).max() <= np.float64(LARGEST) for array in profile), "profile"
    )
    return profile


def _classes(saved: Document) -> np.ndarray:
    is_text = saved.class_type in ("U", "object")
    _require(is_text or np.dtype(saved.class_type).kind in "biuf", "class_type")
    labels: list[Any] = saved.classes
    _require(all(isinstance(label, str) == is_text for label in labels), "classes")
    _require(labels == sorted(set(labels)), "classes")
    return np.array(labels, saved.class_type)


def _head(layout: Any, document: Document, number: int, arrays: Arrays) -> Head:
    sizes = {"width": document.width}
    leaves = []
    for name, axes in by_path(layout).items():
        # The core may have come to prefer another order of axes than the file's.
        stored = document.axes[name]
        _require(sorted(stored.split()) == sorted(axes.split()), "axes")
        array = _array(arrays, f"heads/{number}/model/{name}", stored, sizes)
        # Axes of one name keep their order.
        old, new = (sorted(range(array.ndim), key=_axes(a).__getitem__) for a in (stored, axes))
        leaves.append(np.moveaxis(array, old, new))
    saved = document.heads[number]
    known = f"heads/{number}/known_scores"
    return Head(
        code=saved.index,
        sign=saved.sign,
        model=jax.tree.unflatten(jax.tree.structure(layout), leaves),
        scores=_per_row(arrays, f"heads/{number}/scores"),
        calibration=Calibration(saved.slope, saved.intercept, saved.informative),
        status=Status(saved.status),
        shift=saved.shift,
        threshold=Threshold(saved.threshold, saved.shortfall),
        known_scores=_per_row(arrays, known) if known in arrays else None,
    )


def _per_row(arrays: Arrays, name: str, axes: str = "rows") -> np.ndarray:
    array = _array(arrays, name, axes, {"rows": len(arrays["validation/codes"])})
    _require(float(np.abs(array).max()) <= LARGEST, name)
    return array


def _array(arrays: Arrays, name: str, axes: str, sizes: dict[str, int]) -> np.ndarray:
    """An array that fits its entry in a layout. A named size is fixed by its first use."""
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


def require_known(kind: str, names: Iterable[str], known: Container[str]) -> None:
    """Refuses a part that scores depend on, and that only a later release has."""
    for name in names:
        if name not in known:
            raise NewerFileError(f"This release lacks the {kind} {quote(name)}. Upgrade ucml_jax.")


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"bad {what}")
