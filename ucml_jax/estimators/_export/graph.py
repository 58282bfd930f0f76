"""The whole graph: its inputs, each head's calibration, the threshold, and what it says of them."""

import json

import numpy as np
import onnx
import spox
from spox.opset.ai.onnx import v21 as op

import ucml_jax
from ucml_jax._base.errors import InputError
from ucml_jax._base.text import listing
from ucml_jax.data._types.columns import Column
from ucml_jax.estimators._export import cells
from ucml_jax.estimators._export.encoding import Encoded, arguments, checksum_name, encode
from ucml_jax.estimators._export.scores import checksummed_columns, head_scores
from ucml_jax.estimators._export.tensor import Tensor
from ucml_jax.estimators._model.calibration import LINEAR_RANGE
from ucml_jax.estimators._model.fitted import FittedModel

_OUTPUTS = ("probabilities", "label")
_LEVELS = (
    "Text matches a level whatever its letter case and spacing, and a number whatever its leading "
    "and trailing zeros. Other variants, such as full-width letters, match only after Unicode's "
    "NFKC normalisation and case folding. Any other text is a new level."
)
_CHECKSUM = (
    "The CRC-32 of the UTF-8 bytes of the text in {name!r}, after NFKC normalisation, case "
    "folding, and trimming and joining of spaces. A date loses the time 00:00:00, true and false "
    "are 1 and 0, and a number is spelled as Python's Decimal.normalize does: 0120 is 1.2E+2."
)


def build(fitted: FittedModel) -> onnx.ModelProto:
    """The ONNX model that scores as `fitted.classify` does."""
    checksummed = checksummed_columns(fitted)
    names = [column.name for column in fitted.encoder.columns if column.is_needed]
    if taken := {*names} & {"", *_OUTPUTS, *map(checksum_name, checksummed)}:
        raise InputError(
            f"An input of the ONNX file cannot be named {listing(sorted(taken))}. Rename that "
            "column, and fit again."
        )
    inputs = arguments(fitted.encoder, checksummed)
    encoded = encode(fitted.encoder, inputs, checksummed)
    log_odds = _log_odds(fitted, head_scores(fitted, encoded))
    outputs = _probabilities(fitted, log_odds), _labels(fitted, log_odds, encoded)
    model = spox.build(
        {name: tensor.var for name, tensor in inputs.items()},
        {name: tensor.var for name, tensor in zip(_OUTPUTS, outputs, strict=True)},
    )
    model.producer_name = "ucml_jax"
    model.producer_version = ucml_jax.__version__
    model.doc_string = fitted.title
    onnx.helper.set_model_props(model, _metadata(fitted, checksummed))
    return model


def labels_of(fitted: FittedModel) -> np.ndarray:
    """The classes in a type that every runtime has."""
    types = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}
    return fitted.classes.astype(types.get(fitted.classes.dtype.kind, str))


def _log_odds(fitted: FittedModel, scores: Tensor) -> Tensor:
    """As `Head.log_odds`, for all heads."""
    slopes = [head.sign * head.calibration.slope for head in fitted.heads]
    intercepts = [head.sign * head.calibration.intercept + head.shift for head in fitted.heads]
    log_odds = scores * slopes + intercepts
    linear = log_odds.clip(-LINEAR_RANGE, LINEAR_RANGE)
    return linear + log_odds.apply(op.sign) * (abs(log_odds - linear) + 1).apply(op.log)


def _expit(log_odds: Tensor) -> Tensor:
    """ONNX's own sigmoid may be approximated, so that small probabilities lose their order."""
    return ((log_odds * -1).apply(op.exp) + 1).apply(op.reciprocal)


def _probabilities(fitted: FittedModel, log_odds: Tensor) -> Tensor:
    if fitted.positive_index is not None:
        return _expit(log_odds * ([-1, 1] if fitted.positive_index else [1, -1]))
    each = _expit(log_odds)
    return each / each.sum(1, keepdims=True)


def _labels(fitted: FittedModel, log_odds: Tensor, encoded: Encoded) -> Tensor:
    priorities = log_odds
    if fitted.amount is not None and fitted.flags_by_loss:
        amounts = encoded.number(fitted.amount).filled(fitted.mean_amount)
        amounts = amounts.clip(1e-9 * fitted.mean_amount or 1)
        priorities = _expit(log_odds).apply(op.log) + amounts.apply(op.log)
    thresholds = [head.threshold.value for head in fitted.heads]
    labels = labels_of(fitted)
    if (index := fitted.positive_index) is None:
        codes = (priorities - thresholds).apply(op.arg_max, axis=1, keepdims=0)
    else:
        codes = (priorities >= thresholds).take(0).astype(np.int64)
        labels = labels[[1 - index, index]]
    return Tensor.of(labels).take(codes, 0)


def _metadata(fitted: FittedModel, checksummed: list[Column]) -> dict[str, str]:
    inputs = {c.name: _meaning(c) for c in fitted.encoder.columns if c.is_needed}
    inputs |= {checksum_name(c): _CHECKSUM.format(name=c.name) for c in checksummed}
    metadata = {
        "classes": json.dumps(labels_of(fitted).tolist()),
        "inputs": json.dumps(inputs),
        "levels": _LEVELS,
        "threshold": str(fitted.threshold),
    }
    return metadata | ({"model_sha256": fitted.sha256} if fitted.sha256 else {})


def _meaning(column: Column) -> str:
    if column.kind == "text":
        return "Text. A gap is the empty string."
    if column.kind == "number":
        return "A number. True is 1, a time of day or a duration is in seconds, and a gap is NaN."
    clock = "in UTC" if cells.is_zoned(column) else "on the local clock, without any time zone"
    return f"A date, as seconds since 1970-01-01 00:00 {clock}. A gap is NaN."
