"""Comparing an ONNX file with its model, on rows that are made up from the model's columns."""

import dataclasses
import zlib
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax._base.errors import InputError
from ucml_jax.data import Encoder
from ucml_jax.data._types.columns import Column
from ucml_jax.estimators._export import cells
from ucml_jax.estimators._export.encoding import checksum_name
from ucml_jax.estimators._export.graph import labels_of
from ucml_jax.estimators._export.scores import checksummed_columns
from ucml_jax.estimators._model.fitted import FittedModel

ROWS = 1_000
# A blend scores in float32, whose rounding alone moves a probability by a few millionths.
TOLERANCE = 1e-4
# The share of rows whose cells may be gaps, codes, far values or respelled levels.
_ODD_ROWS = 0.5
# A label may differ where the log-odds are this near to a tie.
_TIE = 1e-3


def check(fitted: FittedModel, content: bytes) -> float:
    """The largest difference in probability. A file that scores otherwise is refused."""
    import onnxruntime  # It comes late to each new Python, where this module must still load.

    feed, x = _probe_rows(fitted)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    probabilities, labels = session.run(None, feed)
    codes, expected = fitted.classify(x)
    difference = float(abs(probabilities - expected).max())
    margins = np.sort(fitted.margins(fitted.log_odds(x), x))
    lead = margins[:, -1] - (margins[:, -2] if margins.shape[1] > 1 else 0)
    wrong = np.count_nonzero((labels != labels_of(fitted)[codes]) & (abs(lead) > _TIE))
    if wrong or not difference <= TOLERANCE:
        raise InputError(
            f"The ONNX graph does not score as the model does, so no file was written. On "
            f"{ROWS:,} made-up rows, probabilities differ by up to {difference:.1e}, where "
            f"{TOLERANCE:.0e} is allowed, and {wrong:,} labels differ."
        )
    return difference


def _probe_rows(fitted: FittedModel) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The graph's inputs, and the same rows as the library encodes them."""
    rng = np.random.default_rng(0)
    encoder = fitted.encoder
    odd_share = (rng.random(ROWS) < _ODD_ROWS) * rng.uniform(0, 0.4, ROWS)
    feed = {}
    table: dict[str, Any] = {column.name: np.full(ROWS, np.nan) for column in encoder.columns}
    for column in encoder.columns:
        if column.is_needed:
            usual, odd = (_texts if column.kind == "text" else _numbers)(encoder, column, rng)
            is_odd = rng.random(ROWS) < odd_share
            feed[column.name] = np.where(is_odd, rng.choice(odd, ROWS), rng.choice(usual, ROWS))
            table[column.name] = cells.as_cells(column, feed[column.name])
    typed = encoder.typed(pd.DataFrame(table), notices=[])
    values = list(typed.columns)
    for column in checksummed_columns(fitted):
        # No text is known for a rare level, so most new levels are given one's checksum and code.
        place = encoder.columns.index(column)
        checksums = cells.checksums(column)
        chosen = rng.integers(len(checksums), size=ROWS)
        is_rare = (values[place] > column.width) | (values[place] == 0) & (np.arange(ROWS) % 4 > 0)
        feed[checksum_name(column)] = np.where(is_rare, checksums[chosen], zlib.crc32(b"\0"))
        values[place] = np.where(is_rare, column.width + 1 + chosen, values[place])
    return feed, fitted.encode_table(dataclasses.replace(typed, columns=values), [])


def _texts(encoder: Encoder, column: Column, rng: np.random.Generator) -> tuple[Any, Any]:
    known = cells.spellings(encoder, column)
    respelled = [f" {text.swapcase().replace(' ', '  ')}\t" for text in known if text.isascii()]
    new = ["a new level"] * len(known)
    return np.array(column.levels, object), np.array([*known, *respelled, *new], object)


def _numbers(encoder: Encoder, column: Column, rng: np.random.Generator) -> tuple[Any, Any]:
    place = encoder.sources.index(column.name)
    usual = rng.normal(encoder.mean[place], encoder.scale[place], ROWS)
    if column.knots:
        usual = np.interp(usual, column.knots.mapped, column.knots.values)
    usual[::2] = usual[::2].round()  # Statistics are mostly kept for whole numbers.
    far = usual.mean() + usual.std() * np.array([-30, -5, 5, 30])
    unit = cells.DAY_SECONDS if column.kind == "date" else 1
    odd = np.array([np.nan, np.nan, *far, *column.sentinels])
    usual, odd = (each * unit if unit == 1 else (each * unit).round() for each in (usual, odd))
    return usual, np.append(odd, cells.gap_values(encoder, column))
