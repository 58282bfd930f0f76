"""Learning the profile of a fitted model's training columns."""

import dataclasses

import numpy as np

from ucml_jax.data._read.frames import Frame
from ucml_jax.data._types.columns import Column
from ucml_jax.data._types.robust import MIN_SHARED_ROWS, microaggregated
from ucml_jax.estimators._model.fitted import FittedModel
from ucml_jax.estimators._model.profile import GAP, NEW, QUANTILES, Profile, rounded, tally

_TYPICAL = 8
# Reliance is measured on about this many rows in all, but on no fewer for a column than this.
_PROBES = 2_048
_LEAST_PROBES = 8
# The bins for the rarer levels of one column, and of all.
_MOST_RARE_BINS = 500
_MOST_BINS = 200_000


def learn_profile(fitted: FittedModel, table: Frame, y: np.ndarray) -> Profile:
    """Profiles the training rows, of which `y` marks the rare ones."""
    typed = fitted.encoder.typed(dataclasses.replace(table, is_part=True), notices=[])
    columns = fitted.encoder.columns
    positive = y if fitted.positive_index is not None else np.zeros_like(y)
    rare_bins = max(column.rare_count for column in columns)
    bins = GAP + max(1, min(rare_bins, _MOST_RARE_BINS, _MOST_BINS // len(columns)))
    quantiles, counts, magnitudes = [], [], []
    typical = np.full((len(columns), _TYPICAL + 2), np.nan)
    for at, column in enumerate(columns):
        if not column.is_needed:
            continue
        values = np.asarray(typed.columns[at], float)
        typical[at], edges = _typical_and_quantiles(column, values)
        quantiles.append(rounded(edges))
        values = _smallest_levels_as_new(values) if column.pooled else values
        sides = [tally(column, values[side], quantiles[-1], bins) for side in (~positive, positive)]
        counts.append([_in_fives(side) for side, _ in sides])
        magnitudes.append([side * (side[0] >= MIN_SHARED_ROWS) for _, side in sides])
    rows = dataclasses.replace(
        typed, columns=list(typical), index=typed.index[:1].repeat(_TYPICAL + 2)
    )
    anchors = fitted.encode_table(rows, [])
    background = anchors[:_TYPICAL] if fitted.reads_codes else np.zeros_like(anchors[:1])
    by_side = np.swapaxes(counts, 0, 1), np.swapaxes(magnitudes, 0, 1)
    return Profile(np.array(quantiles), *by_side, _reliance(fitted, typed, y, anchors), background)


def _typical_and_quantiles(column: Column, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values at even steps with gaps in their proportion, then the extremes; and the quantiles.

    Only the extremes, which are not kept, can be single rows' values.
    """
    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return np.full(_TYPICAL + 2, np.nan), np.zeros(len(QUANTILES))
    shared = known if column.kind == "text" else microaggregated(known)
    padded = np.append(shared, np.full(len(values) - len(shared), np.nan))
    middles = (2 * np.arange(_TYPICAL) + 1) * len(padded) // (2 * _TYPICAL)
    typical = np.append(padded[middles], known[[0, -1]])
    measured = shared[~column.is_sentinel(shared).any(0)]
    if column.kind == "text" or not len(measured):
        return typical, np.zeros(len(QUANTILES))
    return typical, measured[(QUANTILES * len(measured)).astype(int)]


def _smallest_levels_as_new(codes: np.ndarray) -> np.ndarray:
    """Without any one of its rows, a level that was only just kept would be new."""
    whole = np.nan_to_num(codes).astype(np.intp)
    return np.where((np.bincount(whole)[whole] == MIN_SHARED_ROWS) & (whole > 0), NEW, codes)


def _in_fives(counts: np.ndarray) -> np.ndarray:
    """Rounds the running total, so that errors do not add up. A side with any row keeps some."""
    fives = np.diff(np.rint(counts.cumsum() / MIN_SHARED_ROWS), prepend=0)
    fives[counts.argmax()] += counts.any() and not fives.any()
    return MIN_SHARED_ROWS * fives


def _encoded(fitted: FittedModel, table: Frame, rows: np.ndarray) -> np.ndarray:
    mask = np.zeros(len(table), bool)
    mask[rows] = True
    return fitted.encode_table(table.take(mask), [])[np.flatnonzero(mask).searchsorted(rows)]


def _reliance(fitted: FittedModel, table: Frame, y: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Half of the probes are rare rows, whose scores have furthest to fall."""
    random, names = np.random.default_rng(0), list(fitted.encoder.kinds)
    size = min(64, max(_LEAST_PROBES, _PROBES // len(names)) // 2)
    rows = [random.choice(np.flatnonzero(side), size) for side in (y, ~y)]
    x = _encoded(fitted, table, np.concatenate(rows))
    before, changes = fitted.log_odds(x), []
    for batch in np.array_split(names, -(-len(names) * len(x) // _PROBES)):
        probes = np.repeat(x[None], len(batch), axis=0)
        for probe, name in zip(probes, batch.tolist(), strict=True):
            places = fitted.places[name]
            differs = (x[:, None, places] != anchors[None, :, places]).any(2)
            probe[:, places] = anchors[:, places][
                (differs + random.random(differs.shape)).argmax(1)
            ]
        after = fitted.log_odds(np.concatenate(probes)).reshape(len(batch), *before.shape)
        changes += np.sqrt(np.square(after - before).mean((1, 2))).tolist()
    return np.array(changes) / (max(changes) or 1)
