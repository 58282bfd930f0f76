"""What a model keeps about its training columns: to notice drift, and to give reasons."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ucml_jax._base.limits import MAX_LEVELS
from ucml_jax.data._read.frames import Frame, TypedColumn

if TYPE_CHECKING:
    from ucml_jax.estimators._model.fitted import FittedModel

_QUANTILES = np.arange(1, 20) / 20
# A column's cells. Text has new levels, then each common one, and then all rare ones. Numbers have
# the values below the first quantile, those equal to it, those below the next, and so on.
NEW, GAP, CELLS = 0, MAX_LEVELS + 2, MAX_LEVELS + 3
_TYPICAL = 8
# Reliance is measured on about this many rows in all, but on no fewer for a column than this.
_PROBES, _LEAST_PROBES = 2_048, 8
_LARGEST = np.finfo(np.float32).max


class Profile(NamedTuple):
    """A summary of each column in `Encoder.kinds`. Side 1 is the positive class, and 0 the rest.

    Attributes:
        quantiles: Those of numbers and dates, and zeros for text.
        counts: The rows in each cell. A level that only one row has counts as new, which
            estimates how many of the later rows will have a new one.
        magnitudes: The count, sum and sum of squares of log₁₀|x| over the numbers other than 0.
        reliance: The root mean square change in log-odds when the column alone takes another of
            its values, over the largest such change.
        background: Encoded rows in which each column runs through its typical values. A model
            without trees has one row of zeros, which are the means.
    """

    quantiles: Any
    counts: Any
    magnitudes: Any
    reliance: Any
    background: Any


LAYOUT = Profile(
    f"columns {len(_QUANTILES)}", f"2 columns {CELLS}", "2 columns 3", "columns", "typical inputs"
)


def tally(column: TypedColumn, quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column's counts [CELLS] and magnitudes [3], which add up over chunks of rows."""
    known, counts = column.values[~np.isnan(column.values)], np.zeros(CELLS)
    counts[GAP] = len(column.values) - len(known)
    if column.kind == "text":
        counts[:GAP] = np.bincount(known.clip(max=GAP - 1).astype(np.intp), minlength=GAP)
        return counts, np.zeros(3)
    ordered = np.sort(_rounded(known))
    ends = np.column_stack([ordered.searchsorted(quantiles, side) for side in ("left", "right")])
    sizes = np.diff(np.maximum.accumulate(ends.ravel()), prepend=0, append=len(known))
    counts[: len(sizes)] = sizes
    logs = np.log10(abs(ordered[ordered != 0]), dtype=np.float64)
    return counts, np.array([len(logs), logs.sum(), np.square(logs).sum()])


def learn_profile(fitted: "FittedModel", table: Frame, y: np.ndarray) -> Profile:
    """Profiles the training rows, of which `y` marks the rare ones."""
    quantiles, counts, magnitudes, typical = [], [], [], []
    positive = y if fitted.positive_index is not None else np.zeros_like(y)
    for column in fitted.encoder.typed_columns(table):
        order, known = np.argsort(column.values), np.count_nonzero(~np.isnan(column.values))
        edges = np.nan_to_num(column.values[order[(_QUANTILES * known).astype(int)]])
        quantiles.append(_rounded(edges * (column.kind != "text")))
        values = _singletons_as_new(column.values) if column.kind == "text" else column.values
        sides = [column._replace(values=values[side]) for side in (~positive, positive)]
        own = [tally(side, quantiles[-1]) for side in sides]
        counts.append([each[0] for each in own])
        magnitudes.append([each[1] for each in own])
        middles = (2 * np.arange(_TYPICAL) + 1) * len(y) // (2 * _TYPICAL)
        typical.append(order[np.append(middles, [0, known - 1])])
    anchors = _anchors(fitted, table, typical)
    background = anchors[:_TYPICAL] if fitted._has_trees else np.zeros_like(anchors[:1])
    by_side = np.swapaxes(counts, 0, 1), np.swapaxes(magnitudes, 0, 1)
    return Profile(np.array(quantiles), *by_side, _reliance(fitted, table, y, anchors), background)


def _rounded(values: np.ndarray) -> np.ndarray:
    """In float32, so that 0.1 ties with itself whichever precision its file had."""
    return values.clip(-_LARGEST, _LARGEST).astype(np.float32)


def _singletons_as_new(codes: np.ndarray) -> np.ndarray:
    whole = np.nan_to_num(codes).astype(np.intp)
    return np.where((np.bincount(whole)[whole] == 1) & (whole > 0), NEW, codes)


def _encoded(fitted: "FittedModel", table: Frame, rows: np.ndarray) -> np.ndarray:
    mask = np.zeros(len(table), bool)
    mask[rows] = True
    return fitted._encode_table(table.take(mask), [])[np.flatnonzero(mask).searchsorted(rows)]


def _anchors(fitted: "FittedModel", table: Frame, rows: Iterable[np.ndarray]) -> np.ndarray:
    """Encoded rows in which each column has the values of its own `rows`."""
    distinct, places = np.unique(np.array(rows), return_inverse=True)
    x, places = _encoded(fitted, table, distinct), places.reshape(-1, _TYPICAL + 2)
    anchors = np.zeros((places.shape[1], x.shape[1]))
    for name, own in zip(fitted.encoder.kinds, places, strict=True):
        anchors[:, fitted._places[name]] = x[own][:, fitted._places[name]]
    return anchors


def _reliance(
    fitted: "FittedModel", table: Frame, y: np.ndarray, anchors: np.ndarray
) -> np.ndarray:
    """Half of the probes are rare rows, whose scores have furthest to fall."""
    random, names = np.random.default_rng(0), list(fitted.encoder.kinds)
    size = min(64, max(_LEAST_PROBES, _PROBES // len(names)) // 2)
    rows = [random.choice(np.flatnonzero(side), size) for side in (y, ~y)]
    x = _encoded(fitted, table, np.concatenate(rows))
    before, changes = fitted._log_odds(x), []
    for batch in np.array_split(names, -(-len(names) * len(x) // _PROBES)):
        probes = np.repeat(x[None], len(batch), axis=0)
        for probe, name in zip(probes, batch.tolist(), strict=True):
            places = fitted._places[name]
            differs = (x[:, None, places] != anchors[None, :, places]).any(2)
            probe[:, places] = anchors[:, places][
                (differs + random.random(differs.shape)).argmax(1)
            ]
        after = fitted._log_odds(np.concatenate(probes)).reshape(len(batch), *before.shape)
        changes += np.sqrt(np.square(after - before).mean((1, 2))).tolist()
    return np.array(changes) / (max(changes) or 1)
