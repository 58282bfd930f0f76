"""Learning the profile of a fitted model's training columns."""

from collections.abc import Iterable

import numpy as np

from ucml_jax.data._read.frames import Frame
from ucml_jax.estimators._model.fitted import FittedModel
from ucml_jax.estimators._model.profile import NEW, QUANTILES, Profile, rounded, tally

_TYPICAL = 8
# Reliance is measured on about this many rows in all, but on no fewer for a column than this.
_PROBES, _LEAST_PROBES = 2_048, 8


def learn_profile(fitted: FittedModel, table: Frame, y: np.ndarray) -> Profile:
    """Profiles the training rows, of which `y` marks the rare ones."""
    quantiles, counts, magnitudes, typical = [], [], [], []
    positive = y if fitted.positive_index is not None else np.zeros_like(y)
    for column in fitted.encoder.typed_columns(table):
        order, known = np.argsort(column.values), np.count_nonzero(~np.isnan(column.values))
        edges = np.nan_to_num(column.values[order[(QUANTILES * known).astype(int)]])
        quantiles.append(rounded(edges * (column.kind != "text")))
        values = _singletons_as_new(column.values) if column.kind == "text" else column.values
        sides = [column._replace(values=values[side]) for side in (~positive, positive)]
        own = [tally(side, quantiles[-1]) for side in sides]
        counts.append([each[0] for each in own])
        magnitudes.append([each[1] for each in own])
        middles = (2 * np.arange(_TYPICAL) + 1) * len(y) // (2 * _TYPICAL)
        typical.append(order[np.append(middles, [0, known - 1])])
    anchors = _anchors(fitted, table, typical)
    background = anchors[:_TYPICAL] if fitted.reads_codes else np.zeros_like(anchors[:1])
    by_side = np.swapaxes(counts, 0, 1), np.swapaxes(magnitudes, 0, 1)
    return Profile(np.array(quantiles), *by_side, _reliance(fitted, table, y, anchors), background)


def _singletons_as_new(codes: np.ndarray) -> np.ndarray:
    whole = np.nan_to_num(codes).astype(np.intp)
    return np.where((np.bincount(whole)[whole] == 1) & (whole > 0), NEW, codes)


def _encoded(fitted: FittedModel, table: Frame, rows: np.ndarray) -> np.ndarray:
    mask = np.zeros(len(table), bool)
    mask[rows] = True
    return fitted.encode_table(table.take(mask), [])[np.flatnonzero(mask).searchsorted(rows)]


def _anchors(fitted: FittedModel, table: Frame, rows: Iterable[np.ndarray]) -> np.ndarray:
    """Encoded rows in which each column has the values of its own `rows`."""
    distinct, places = np.unique(np.array(rows), return_inverse=True)
    x, places = _encoded(fitted, table, distinct), places.reshape(-1, _TYPICAL + 2)
    anchors = np.zeros((places.shape[1], x.shape[1]))
    for name, own in zip(fitted.encoder.kinds, places, strict=True):
        anchors[:, fitted.places[name]] = x[own][:, fitted.places[name]]
    return anchors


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
