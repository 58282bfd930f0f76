"""Noticing that new rows differ from those that a model was trained on."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import Notice, percent
from ucml_jax._base.text import listing, quote
from ucml_jax.data._read.frames import Frame
from ucml_jax.data._types.columns import Column
from ucml_jax.data._types.robust import MIN_SHARED_ROWS
from ucml_jax.estimators._model.fitted import FittedModel, fitted_of
from ucml_jax.estimators._model.profile import GAP, NEW, Profile, tally

# The chance that any test fires on rows that are drawn as the training rows were.
_FALSE_ALARMS = 0.01
# The least change that matters in the column that the model relies on most. In another column it
# is this over the root of its reliance. A new unit or a stuck value counts as 1.
_LEAST_SIZE = {"gaps": 0.05, "new levels": 0.05, "scale": 0.1, "stuck": 0.3, "distribution": 0.1}
# The share of the rows from which gaps, new levels, lost values or unreadable rows point to a
# broken feed.
BROKEN_SHARE = 0.2
_LEAST_ALERT_RATIO = 1.5
# Seasons move prices by less than the first factor, and hardly anything by the second.
_LEAST_UNIT = 2.0
_SURE_UNIT = 8.0
# A column is stuck once its unusual values are this many times rarer.
_STUCK_RATIO = 4.0
# What rounding both sides' counts to fives adds to the variance of a bin's.
_ROUNDING_VARIANCE = 8.0
_MOST_NOTICES = 8
_FEW_NUMBERS = 5
_NO_PROFILE = (
    "This model holds no profile of its training columns, so they cannot be checked for drift. "
    "Fit it again to get one."
)


class Change(NamedTuple):
    """A row of `check_drift`'s table."""

    column: str | None
    change: str
    size: float
    reliance: float
    notice: str
    broken: bool = False


def check_drift(model: BaseEstimator, X: Any, predicted: Any = None) -> pd.DataFrame:
    """Names the columns that have moved since training, and an alert rate far from validation's.

    A change must be beyond chance at both numbers of rows, and large enough to matter: the less
    the model relies on a column, the larger.

    Args:
        model: A fitted estimator.
        X: New rows, or an iterator over their chunks, such as `pd.read_csv` gives for a
            `chunksize`. One chunk is held at a time.
        predicted: The model's labels for one table, if you have them. That saves scoring it again.

    Returns:
        A row for each finding, and none if nothing has moved. `change` is `alert rate`, `scale`,
        `stuck`, `gaps`, `new levels` or `distribution`; or `no profile` for a file without one.
        `size` is a ratio for the first two, and else the share of the rows that has moved.
        `reliance` is 1 for the `column` that the model relies on most, and `notice` is a sentence.
        `broken` marks what points to a broken feed, and not to a change in the world.
    """
    fitted = fitted_of(model)
    if isinstance(X, Iterator) and predicted is not None:
        raise InputError("predicted goes with one table. Leave it out for chunks.")
    monitor = Monitor(fitted)
    for table in map(fitted.as_table, X if isinstance(X, Iterator) else [X]):
        # An empty column is to be reported here, and not refused.
        table = fitted.encoder.typed(dataclasses.replace(table, is_part=True), notices=[])
        if predicted is None:
            codes = fitted.classify(fitted.encode_table(table, []))[0]
        elif len(codes := fitted.encode_labels(predicted)) != len(table) or (codes < 0).any():
            raise InputError("predicted must hold one of the model's labels for each row.")
        monitor.add(table, codes)
    return monitor.changes()


def drift_notices(changes: pd.DataFrame) -> list[Notice]:
    """A notice for the alert rate and each broken column, and one for all that have only moved."""
    broken = changes[changes["broken"]]
    moved = changes[changes["column"].notna() & ~changes["broken"]]
    notices = [Notice("drift", text) for text in changes["notice"][changes["column"].isna()]]
    notices += [Notice("broken_feed", text) for text in broken["notice"][:_MOST_NOTICES]]
    if others := broken["column"][_MOST_NOTICES:].unique().tolist():
        notices.append(Notice("broken_feed", f"Broken feed: also {listing(others)}."))
    if names := moved["column"].unique().tolist():
        further = f" Also moved: {listing(names[1:])}." if names[1:] else ""
        notices.append(Notice("drift", moved["notice"].iloc[0] + further))
    return notices


class Monitor:
    """Adds up chunks of new rows, in memory that does not grow with them."""

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted = fitted
        self._columns = [column for column in fitted.encoder.columns if column.is_needed]
        self._predicted = np.zeros(len(fitted.classes))
        self._effect = fitted.validation.design_effect  # Related rows count as one, on both sides.
        if (profile := fitted.profile) is not None:
            self._counts = np.zeros_like(profile.counts[0])
            self._magnitudes = np.zeros_like(profile.magnitudes[0])

    def add(self, table: Frame, codes: np.ndarray) -> None:
        """Takes rows that the model's encoder has typed, and their predicted classes."""
        self._predicted += np.bincount(codes, minlength=len(self._predicted))
        if (profile := self._fitted.profile) is not None:
            for at, typed in enumerate(self._fitted.encoder.typed_columns(table)):
                counts, magnitudes = tally(
                    self._columns[at], typed.values, profile.quantiles[at], self._counts.shape[1]
                )
                self._counts[at] += counts
                self._magnitudes[at] += magnitudes

    def changes(self) -> pd.DataFrame:
        """The alert rate, the broken columns and the others, each by the model's reliance."""
        if (profile := self._fitted.profile) is None:
            found = [Change(None, "no profile", np.nan, np.nan, _NO_PROFILE)]
        else:
            found = sorted(self._column_changes(profile), key=lambda c: (not c.broken, -c.reliance))
        table = pd.DataFrame([*self._alert_rates(), *found], columns=list(Change._fields))
        return table.astype({"broken": bool})

    def _alert_rates(self) -> Iterator[Change]:
        fitted, rows = self._fitted, self._predicted.sum()
        validation, codes = fitted.validation, fitted.codes(fitted.held_out_margins())
        for head in fitted.heads if rows else ():
            weight = validation._replace(weight=np.ones(len(codes))).weight_at(
                head.code, fitted.prevalence
            )
            old = np.average(codes == head.code, weights=weight)
            new, size = self._predicted[head.code] / rows, weight.sum() ** 2 / (weight @ weight)
            is_far = max(old, new) > _LEAST_ALERT_RATIO * min(old, new)
            chance = _FALSE_ALARMS / len(fitted.heads)
            if is_far and _shares_differ(
                old, size / self._effect, new, rows / self._effect, chance
            ):
                notice = (
                    f"Drift: {percent(new)} of the rows are flagged as "
                    f"{quote(fitted.classes[head.code])}, against {percent(old)} in validation."
                )
                yield Change(None, "alert rate", new / old if old else np.inf, np.nan, notice)

    def _column_changes(self, profile: Profile) -> Iterator[Change]:
        # At another prevalence the classes mix otherwise, and the rows count for fewer.
        prevalence, sizes = self._fitted.prevalence, profile.counts[:, 0].sum(1)
        mix = np.ones(2) if prevalence is None else np.array([1 - prevalence, prevalence]) / sizes
        mix *= (mix @ sizes) / (mix**2 @ sizes) / self._effect
        counts, magnitudes = (np.tensordot(mix, a, 1) for a in (profile.counts, profile.magnitudes))
        chance = _FALSE_ALARMS / (4 * len(self._columns))
        for at, (column, reliance) in enumerate(zip(self._columns, profile.reliance, strict=True)):
            old, new = counts[at], self._counts[at] / self._effect
            verb = "is empty" + " or a code" * bool(column.sentinels)
            found = [_share("gaps", verb, old, new, GAP, chance)]
            old, new = np.delete(old, GAP), np.delete(new, GAP)
            if column.kind != "text":
                pair = magnitudes[at], self._magnitudes[at] / self._effect
                found.append(_numbers(column, profile.quantiles[at], old, new, pair, chance))
            elif column.name not in self._fitted.entity:  # Entities are meant to come and go.
                found.append(_share("new levels", "has a new level", old, new, NEW, chance))
                found.append(_levels(column, old[1:], new[1:], chance, self._effect))
            for change, size, text in filter(None, found):
                is_whole = change in ("scale", "stuck")
                if (1 if is_whole else size) * reliance**0.5 >= _LEAST_SIZE[change]:
                    share = {"scale": 1, "distribution": 0}.get(change, size)
                    if change == "stuck":  # A flag for a holiday stops too, but tells little.
                        positives = np.delete(profile.counts[1, at], GAP)
                        others = positives.sum() - positives[new.argmax()]
                        share = max(size, others / max(1, positives.sum()))
                    broken = bool(share >= BROKEN_SHARE)
                    notice = f"{'Broken feed' if broken else 'Drift'}: {quote(column.name)} {text}."
                    yield Change(column.name, change, float(size), float(reliance), notice, broken)


class _Found(NamedTuple):
    change: str
    size: float
    text: str


def _shares_differ(old: float, m: float, new: float, n: float, chance: float) -> bool:
    """A z-test on Anscombe's arcsine scale, where a share's variance is the same near 0."""
    sizes = np.array([m, n])
    angles = 2 * np.arcsin(np.sqrt((np.array([old, new]) * sizes + 3 / 8) / (sizes + 3 / 4)))
    return bool(np.ptp(angles) > -special.ndtri(chance / 2) * np.sqrt(1 / m + 1 / n))


def _share(
    change: str, verb: str, old: np.ndarray, new: np.ndarray, place: int, chance: float
) -> _Found | None:
    if not (old.sum() and new.sum()):
        return None
    before, now = old[place] / old.sum(), new[place] / new.sum()
    if not _shares_differ(before, old.sum(), now, new.sum(), chance):
        return None
    text = f"{verb} in {percent(now)} of the rows, against {percent(before)} in training"
    # The estimate of new levels is an upper one, so fewer are no sign of anything.
    return _Found(change, abs(now - before) if place == GAP else now - before, text)


def _allowance(old: np.ndarray, new: np.ndarray, chance: float) -> float:
    """How far two samples' distribution functions lie apart by chance (Smirnov)."""
    return float(np.sqrt(np.log(2 / chance) / 2 * (1 / old.sum() + 1 / new.sum())))


def _stuck(value: str, old: np.ndarray, new: np.ndarray, chance: float) -> _Found | None:
    """Whether the rows with another than the usual value have all but gone.

    `old` and `new` count those rows, and then all. A rare flag shows here and nowhere else.
    """
    before, now = old[0] / old[1], new[0] / new[1]
    is_gone = old[0] > MIN_SHARED_ROWS and before > _STUCK_RATIO * now
    if not (is_gone and _shares_differ(before, old[1], now, new[1], chance)):
        return None
    figures = f"{percent(1 - now)} of its values, against {percent(1 - before)} in training"
    return _Found("stuck", before - now, f"is stuck at {value}, which makes up {figures}")


def _stuck_in_bin(
    value: str, old: np.ndarray, new: np.ndarray, usual: int, chance: float
) -> _Found | None:
    if 2 * old[usual] < old.sum():
        return None
    old, new = (np.array([each.sum() - each[usual], each.sum()]) for each in (old, new))
    return _stuck(value, old, new, chance)


def _levels(
    column: Column, old: np.ndarray, new: np.ndarray, chance: float, effect: float
) -> _Found | None:
    """The total variation distance, less what sampling and rounding give it on average."""
    if column.pooled:  # Its smallest levels were counted as new.
        new = np.where(old > 0, new, 0)
    if not (old.sum() and new.sum()):
        return None
    names = [*map(quote, column.levels), *["one of its rarer levels"] * len(old)]
    if stuck := _stuck_in_bin(names[old.argmax()], old, new, int(old.argmax()), chance):
        return stuck
    before, now, pooled = old / old.sum(), new / new.sum(), (old + new) / (old + new).sum()
    variance = pooled * (1 - pooled) * (1 / old.sum() + 1 / new.sum())
    variance += (old > 0) * _ROUNDING_VARIANCE / (effect * old.sum()) ** 2
    distance = abs(now - before).sum() / 2 - np.sqrt(variance / (2 * np.pi)).sum()
    if distance <= _allowance(old, new, chance):
        return None
    most = abs(now - before).argmax()
    figures = f"{percent(now[most])} of its values, against {percent(before[most])} in training"
    return _Found("distribution", distance, f"has shifted: {names[most]} makes up {figures}")


def _numbers(
    column: Column,
    quantiles: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    magnitudes: tuple[np.ndarray, np.ndarray],
    chance: float,
) -> _Found | None:
    """A new unit, a stuck value or a shift, whichever is found first."""
    if not (old.sum() and new.sum()):
        return None
    shift = _order(column.kind, quantiles, old, new, chance)
    if column.kind == "date":
        return shift
    if scale := _scale(*magnitudes, chance, bool(shift)):
        return scale
    if not magnitudes[1][0]:  # Zeros are what a feed writes for values that it lacks.
        others = np.array([min(magnitudes[0][0], old.sum()), old.sum()])
        return _stuck("0", others, np.array([0, new.sum()]), chance) or shift
    usual = int(old[1 : 2 * len(quantiles) : 2].argmax())
    return _stuck_in_bin(f"{quantiles[usual]:,.6g}", old, new, 2 * usual + 1, chance) or shift


def _order(
    kind: str, quantiles: np.ndarray, old: np.ndarray, new: np.ndarray, chance: float
) -> _Found | None:
    """The Kolmogorov-Smirnov distance at training's quantiles. Dates are meant to move on."""
    before, now = (each.cumsum()[: 2 * len(quantiles)] / each.sum() for each in (old, new))
    gaps = now - before if kind == "date" else abs(now - before)
    if gaps[at := gaps.argmax()] <= _allowance(old, new, chance):
        return None
    edge, shares = quantiles[at // 2], np.array([now[at], before[at]])
    if is_higher := now[at] < before[at]:
        shares = (1 - shares).clip(0)
    side = [["below", "at most"], ["at least", "above"]][bool(is_higher)][at % 2]
    where = f"{side} {edge:,.6g}"
    if kind == "date":
        where = f"from {np.datetime64(int(edge), 'D')} or earlier"
    figures = f"{percent(shares[0])} of its values are {where}, against {percent(shares[1])}"
    return _Found("distribution", gaps[at], f"has shifted: {figures} in training")


def _scale(old: np.ndarray, new: np.ndarray, chance: float, has_shifted: bool) -> _Found | None:
    """A new unit adds a constant to log|x|, which shows even where most values are 0."""
    sizes, sums, squares = np.transpose([old, new])
    if sizes[0] < _FEW_NUMBERS or not sizes[1]:
        return None
    means = sums / sizes
    deviations = np.sqrt((squares / sizes - means**2).clip(0))
    step, error = means[1] - means[0], deviations.max() * np.sqrt((1 / sizes).sum())
    # The logarithms have a long lower tail, for which one more standard error allows.
    margin, is_few = (1 - special.ndtri(chance / 2)) * error, sizes[1] < _FEW_NUMBERS
    # A step that is small beside the column's own spread may as well be a season.
    least = np.clip(deviations[0], np.log10(_LEAST_UNIT), np.log10(_SURE_UNIT))
    if abs(step) <= (max(1, 2 * margin) if is_few else max(least, margin)):
        return None
    if has_shifted and deviations.max() > 2 * deviations.min() + 0.05 * abs(step):
        return None  # The shape has changed too, so it is no unit.
    decades = round(abs(step)) if abs(step - round(step)) < 0.05 else abs(step)
    factor = f"{float(f'{10**decades:.2g}'):,g} times as {'large' if step > 0 else 'small'}"
    return _Found("scale", 10**step, f"is about {factor} as in training. Check its unit")
