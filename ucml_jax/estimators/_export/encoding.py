"""`Encoder.transform` as a graph. Each step takes all columns at once, as an operator is dear."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from spox.opset.ai.onnx import v21 as op
from spox.opset.ai.onnx.ml import v5 as ml

from ucml_jax.data import Encoder
from ucml_jax.data._encode.encoder import LARGEST
from ucml_jax.data._encode.expansion import expand
from ucml_jax.data._read.frames import Frame
from ucml_jax.data._types.columns import CALENDAR, Column
from ucml_jax.estimators._export import cells
from ucml_jax.estimators._export.tensor import Tensor, argument, column_stack, concatenate, padded

_CYCLE_DAYS = 146_097  # The calendar repeats after 400 years.


class Encoded(NamedTuple):
    """Standardised rows, the level codes of their text columns, and their numbers as typed."""

    x: Tensor
    codes: Tensor | None
    number: Callable[[str], Tensor]

    def with_codes(self, rows: Tensor) -> Tensor:
        """Rows followed by the level codes, as `FittedModel.encode` gives them."""
        return rows if self.codes is None else concatenate([rows, self.codes])


@dataclasses.dataclass
class _Parts:
    """Blocks of encoded columns in any order, and the places in them of each input column's."""

    blocks: list[Tensor] = dataclasses.field(default_factory=list)
    places: dict[str, list[int]] = dataclasses.field(default_factory=dict)
    width: int = 0

    def add(self, block: Tensor, owners: list[str | None]) -> None:
        """Adds a block, each of whose columns is the next of its owner's, if it has one."""
        self.blocks.append(block)
        for place, owner in enumerate(owners, self.width):
            if owner is not None:
                self.places.setdefault(owner, []).append(place)
        self.width += len(owners)


def checksum_name(column: Column) -> str:
    """The input that holds the checksums of a column's texts."""
    return f"{column.name}.crc32"


def arguments(encoder: Encoder, checksummed: Collection[Column]) -> dict[str, Tensor]:
    """The graph's inputs by name."""
    needed = [column for column in encoder.columns if column.is_needed]
    inputs = {c.name: argument(np.str_ if c.kind == "text" else np.float64) for c in needed}
    return inputs | {checksum_name(column): argument(np.int64) for column in checksummed}


def encode(
    encoder: Encoder, inputs: Mapping[str, Tensor], checksummed: Collection[Column]
) -> Encoded:
    """Encodes the `arguments`. Only in `checksummed` columns do rare levels get their codes."""
    ordered = [column for column in encoder.columns if column.kind in ("number", "date")]
    texts = [column for column in encoder.columns if column.kind == "text"]
    parts = _Parts()
    codes = None
    if ordered:
        values = _typed_numbers(encoder, ordered, inputs)
        _expand_numbers(ordered, values, parts)
    if texts:
        codes = _expand_texts(encoder, texts, inputs, checksummed, parts)
    # An empty column may take any place, since it has no scale and so becomes 0.
    order = [place for c in encoder.columns for place in parts.places.get(c.name, [0] * c.width)]
    x = concatenate(parts.blocks).take(order)
    x = (x - encoder.mean) / np.where(encoder.scale > 0, encoder.scale, np.nan)
    names = [column.name for column in ordered]
    return Encoded(
        x.filled(0).clip(-LARGEST, LARGEST), codes, lambda name: values.take([names.index(name)])
    )


def _typed_numbers(encoder: Encoder, columns: list[Column], inputs: Mapping[str, Tensor]) -> Tensor:
    """Numbers, and dates as days, with NaN for every gap."""
    values = column_stack([inputs[column.name] for column in columns])
    for markers in padded([cells.gap_values(encoder, column) for column in columns]).T:
        values = values.replaced(values.apply(op.equal, markers), np.nan)
    units = [cells.DAY_SECONDS if column.kind == "date" else 1 for column in columns]
    return values / units if max(units) > 1 else values


def _expand_numbers(columns: list[Column], values: Tensor, parts: _Parts) -> None:
    flags = []
    if any(column.marks_gaps for column in columns):
        flags.append((values.apply(op.isnan), [column.marks_gaps for column in columns]))
    for codes in padded([column.sentinels for column in columns]).T:
        is_code = abs(values - codes) <= np.fmin(1e-3, abs(codes) / 1e7) * (codes % 1 != 0)
        flags.append((is_code, ~np.isnan(codes)))
        values = values.replaced(is_code, np.nan)
    low, high = np.transpose([_range(column) for column in columns])
    bounded = values.replaced(values < low, low).replaced(values > high, high)
    parts.add(bounded, [None if column.knots else column.name for column in columns])
    if mapped := [place for place, column in enumerate(columns) if column.knots]:
        block = _interpolate(bounded.take(mapped), [columns[place].knots for place in mapped])
        parts.add(block, [columns[place].name for place in mapped])
    for flag, is_own in flags:
        owners = [c.name if own else None for c, own in zip(columns, is_own, strict=True)]
        parts.add(flag.astype(np.float64), owners)
    if dates := [place for place, column in enumerate(columns) if column.calendar]:
        owners = [columns[place].name for place in dates]
        parts.add(_calendar(values.take(dates)), owners * len(CALENDAR))


def _range(column: Column) -> np.ndarray:
    """A column's bounds, or the ends of its map if those are nearer."""
    bounds = np.array(column.bounds or (-np.inf, np.inf))
    return bounds.clip(column.knots.values[0], column.knots.values[-1]) if column.knots else bounds


def _interpolate(x: Tensor, maps: list[Any]) -> Tensor:
    """`np.interp` of each column, whose values lie within its `Knots`."""
    starts = padded([knots.values for knots in maps])
    mapped = padded([knots.mapped for knots in maps])
    slopes = padded([[*np.diff(knots.mapped) / np.diff(knots.values), 0] for knots in maps])
    piece = (x.unsqueeze(2) >= starts[:, 1:]).astype(np.int32).sum(2)
    piece += np.arange(len(maps)) * starts.shape[1]
    slope, start, value = (Tensor.of(a.ravel()).take(piece, 0) for a in (slopes, starts, mapped))
    return slope * (x - start) + value


def _calendar(days: Tensor) -> Tensor:
    """All columns' weekdays, then their months, then their hours."""
    gaps = days * 0
    hours = ((days + gaps).filled(0) * 86_400_000).apply(op.round) / 3_600_000
    hours = hours.apply(op.floor).astype(np.int64) % (24 * _CYCLE_DAYS)
    months = np.arange(_CYCLE_DAYS).astype("datetime64[D]").astype("datetime64[M]").astype(int)
    day = hours / 24
    found = (day + 3) % 7, Tensor.of(months % 12 + 1, np.uint8).take(day, 0), hours % 24
    return concatenate([part.astype(np.float64) + gaps for part in found])


def _expand_texts(
    encoder: Encoder,
    columns: list[Column],
    inputs: Mapping[str, Tensor],
    checksummed: Collection[Column],
    parts: _Parts,
) -> Tensor:
    """Adds the one-hot columns, and gives the level codes."""
    size = max(column.width for column in columns)
    one_hot = np.zeros((len(columns), size + 2, size), np.float32)
    level_codes = np.zeros((len(columns), size + 2))
    for place, column in enumerate(columns):
        typed = np.append(np.arange(column.width + 1), np.nan)
        table, _ = expand([column], Frame([typed], pd.RangeIndex(len(typed))), level_codes=True)
        one_hot[place, : len(table), : column.width] = table[:, :-1]
        level_codes[place, : len(table)] = table[:, -1]
    found = _match(encoder, columns, column_stack([inputs[column.name] for column in columns]))
    rows = found + (size + 2) * np.arange(len(columns))
    block = Tensor.of(one_hot.reshape(-1, size)).take(rows, 0).apply(op.flatten)
    owners = [c.name if place < c.width else None for c in columns for place in range(size)]
    parts.add(block.astype(np.float64), owners)
    codes = Tensor.of(level_codes.ravel()).take(rows, 0)
    if not checksummed:
        return codes
    # A checksum has 32 bits, so the column's place goes above them.
    tags = np.array([columns.index(column) << 32 for column in checksummed])
    rare = {
        int(tag + checksum): code
        for tag, column in zip(tags, checksummed, strict=True)
        for code, checksum in enumerate(cells.checksums(column), column.width + 1)
    }
    given = column_stack([inputs[checksum_name(column)] for column in checksummed])
    given = given.apply(op.bitwise_and, 2**32 - 1) + tags
    rare_codes = given.apply(
        ml.label_encoder, keys_int64s=[*rare], values_int64s=[*rare.values()], default_int64=0
    )
    spread = rare_codes.astype(np.float64) @ np.eye(len(columns))[tags >> 32]
    return codes.replaced(found < 1, spread)


def _match(encoder: Encoder, columns: list[Column], texts: Tensor) -> Tensor:
    """Each cell's code among its column's `level_patterns`, or 0.

    One regular expression gives one bit of every column's code. A prefix tells the columns apart.
    """
    patterns = [cells.level_patterns(encoder, column) for column in columns]
    prefixes = [f"{place}:" for place in range(len(columns))]
    texts = Tensor.of(prefixes).apply(op.string_concat, texts)
    bits = []
    for bit in range(max(max(own.values()) for own in patterns).bit_length()):
        chosen = [[text for text, code in own.items() if code >> bit & 1] for own in patterns]
        pairs = zip(prefixes, chosen, strict=True)
        pattern = "|".join(prefix + cells.any_of(own) for prefix, own in pairs if own)
        bits.append(texts.apply(op.regex_full_match, pattern=pattern or "none").unsqueeze(2))
    return (concatenate(bits, 2).astype(np.int64) * 2 ** np.arange(len(bits))).sum(2)
