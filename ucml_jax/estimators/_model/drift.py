"""Noticing that new rows differ from those that a model was trained on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator

from ucml_jax._base.errors import InputError
from ucml_jax._base.notices import DRIFT, percent
from ucml_jax._base.text import quote
from ucml_jax.data._read.frames import Frame
from ucml_jax.estimators._model.fitted import FittedModel, fitted_of
from ucml_jax.estimators._model.profile import GAP, NEW, Profile, tally

# The chance that any test fires on rows that are drawn as the training rows were.
_FALSE_ALARMS = 0.01
# The least change that matters in the column that the model relies on most. In another column it
# is this over the root of its reliance. A change of scale counts as 1.
_LEAST_SIZE = {"gaps": 0.05, "new levels": 0.05, "scale": 0.1, "distribution": 0.1}
# The least ratio of typical magnitudes, and of alert rates.
_LEAST_RATIO = 1.5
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
        `gaps`, `new levels` or `distribution`; or `no profile` for a model file without one.
        `size` is a ratio for the first two, and else the share of the rows that has moved.
        `reliance` is 1 for the `column` that the model relies on most, and `notice` is a sentence.
    """
    fitted = fitted_of(model)
    if isinstance(X, Iterator) and predicted is not None:
        raise InputError("predicted goes with one table. Leave it out for chunks.")
    monitor = Monitor(fitted)
    for table in map(fitted.as_table, X if isinstance(X, Iterator) else [X]):
        if predicted is None:
            codes = fitted.classify(fitted.encode_table(table, []))[0]
        elif len(codes := fitted.encode_labels(predicted)) != len(table) or (codes < 0).any():
            raise InputError("predicted must hold one of the model's labels for each row.")
        monitor.add(table, codes)
    return pd.DataFrame(monitor.changes(), columns=list(Change._fields))


class Monitor:
    """Adds up chunks of new rows, in memory that does not grow with them."""

    def __init__(self, fitted: FittedModel) -> None:
        self._fitted, self._predicted = fitted, np.zeros(len(fitted.classes))
        if (profile := fitted.profile) is not None:
            self._counts = np.zeros_like(profile.counts[0])
            self._magnitudes = np.zeros_like(profile.magnitudes[0])

    def add(self, table: Frame, codes: np.ndarray) -> None:
        """Takes rows and their predicted classes."""
        self._predicted += np.bincount(codes, minlength=len(self._predicted))
        if (profile := self._fitted.profile) is not None:
            for at, column in enumerate(self._fitted.encoder.typed_columns(table)):
                counts, magnitudes = tally(column, profile.quantiles[at])
                self._counts[at] += counts
                self._magnitudes[at] += magnitudes

    def changes(self) -> list[Change]:
        """The alert rate first, and then the columns that the model relies on most."""
        profile = self._fitted.profile
        if profile is None:
            return [*self._alert_rates(), Change(None, "no profile", np.nan, np.nan, _NO_PROFILE)]
        columns = sorted(self._columns(profile), key=lambda change: -change.reliance)
        return [*self._alert_rates(), *columns]

    def _alert_rates(self) -> Iterator[Change]:
        fitted, rows = self._fitted, self._predicted.sum()
        validation, codes = fitted.validation, fitted.codes(fitted.held_out_margins())
        for head in fitted.heads if rows else ():
            weight = validation._replace(weight=np.ones(len(codes))).weight_at(
                head.code, fitted.prevalence
            )
            old = np.average(codes == head.code, weights=weight)
            new, size = self._predicted[head.code] / rows, weight.sum() ** 2 / (weight @ weight)
            is_far = max(old, new) > _LEAST_RATIO * min(old, new)
            if is_far and _shares_differ(old, size, new, rows, _FALSE_ALARMS / len(fitted.heads)):
                notice = (
                    f"{DRIFT}: {percent(new)} of the rows are flagged as "
                    f"{quote(fitted.classes[head.code])}, against {percent(old)} in validation."
                )
                yield Change(None, "alert rate", new / old if old else np.inf, np.nan, notice)

    def _columns(self, profile: Profile) -> Iterator[Change]:
        # At another prevalence the classes mix otherwise, and the rows count for fewer.
        prevalence, sizes = self._fitted.prevalence, profile.counts[:, 0].sum(1)
        mix = np.ones(2) if prevalence is None else np.array([1 - prevalence, prevalence]) / sizes
        mix *= (mix @ sizes) / (mix**2 @ sizes)
        counts, magnitudes = (np.tensordot(mix, a, 1) for a in (profile.counts, profile.magnitudes))
        columns = [column for column in self._fitted.encoder.columns if column.is_needed]
        chance = _FALSE_ALARMS / (3 * len(columns))
        for at, (column, reliance) in enumerate(zip(columns, profile.reliance, strict=True)):
            old, new = counts[at], self._counts[at]
            found = [_share("gaps", "is empty", old, new, GAP, chance)]
            if column.kind == "text":
                found.append(
                    _share("new levels", "has a new level", old[:GAP], new[:GAP], NEW, chance)
                )
                found.append(_levels(column.levels, old[1:GAP], new[1:GAP], chance))
            else:
                shift = _order(column.kind, profile.quantiles[at], old[:GAP], new[:GAP], chance)
                pair = magnitudes[at], self._magnitudes[at]
                scale = _scale(*pair, chance, bool(shift)) if column.kind == "number" else None
                found.append(scale or shift)
            for change, size, text in filter(None, found):
                if (1 if change == "scale" else size) * reliance**0.5 >= _LEAST_SIZE[change]:
                    notice = f"{DRIFT}: {quote(column.name)} {text}."
                    yield Change(column.name, change, float(size), float(reliance), notice)


class _Found(NamedTuple):
    change: str
    size: float
    text: str


def _shares_differ(old: float, m: float, new: float, n: float, chance: float) -> bool:
    """A z-test on the arcsine scale, where a share's variance is the same near 0 as elsewhere."""
    gap = 2 * abs(np.arcsin(min(old, 1) ** 0.5) - np.arcsin(min(new, 1) ** 0.5))
    return bool(gap > -special.ndtri(chance / 2) * np.sqrt(1 / m + 1 / n))


def _share(
    change: str, verb: str, old: np.ndarray, new: np.ndarray, cell: int, chance: float
) -> _Found | None:
    if not (old.sum() and new.sum()):
        return None
    before, now = old[cell] / old.sum(), new[cell] / new.sum()
    if not _shares_differ(before, old.sum(), now, new.sum(), chance):
        return None
    text = f"{verb} in {percent(now)} of the rows, against {percent(before)} in training"
    # The estimate of new levels is an upper one, so fewer are no sign of anything.
    return _Found(change, abs(now - before) if cell == GAP else now - before, text)


def _allowance(old: np.ndarray, new: np.ndarray, chance: float) -> float:
    """How far two samples' distribution functions lie apart by chance (Smirnov)."""
    return float(np.sqrt(np.log(2 / chance) / 2 * (1 / old.sum() + 1 / new.sum())))


def _levels(
    levels: tuple[str, ...], old: np.ndarray, new: np.ndarray, chance: float
) -> _Found | None:
    """The total variation distance, less what sampling gives it on average."""
    if not (old.sum() and new.sum()):
        return None
    before, now, pooled = old / old.sum(), new / new.sum(), (old + new) / (old + new).sum()
    bias = np.sqrt(pooled * (1 - pooled) * (1 / old.sum() + 1 / new.sum()) / (2 * np.pi)).sum()
    distance, most = abs(now - before).sum() / 2 - bias, abs(now - before).argmax()
    if distance <= _allowance(old, new, chance):
        return None
    level = quote(levels[most]) if most < len(levels) else "a rare level"
    figures = f"{percent(now[most])} of its values, against {percent(before[most])} in training"
    return _Found("distribution", distance, f"has shifted: {level} makes up {figures}")


def _order(
    kind: str, quantiles: np.ndarray, old: np.ndarray, new: np.ndarray, chance: float
) -> _Found | None:
    """The Kolmogorov-Smirnov distance at training's quantiles. Dates are meant to move on."""
    if not (old.sum() and new.sum()):
        return None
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
    if abs(step) <= (max(1, 2 * margin) if is_few else max(np.log10(_LEAST_RATIO), margin)):
        return None
    if has_shifted and deviations.max() > 2 * deviations.min() + 0.05 * abs(step):
        return None  # The shape has changed too, so it is no unit.
    decades = round(abs(step)) if abs(step - round(step)) < 0.05 else abs(step)
    factor = f"{float(f'{10**decades:.2g}'):,g} times as {'large' if step > 0 else 'small'}"
    return _Found("scale", 10**step, f"is about {factor} as in training. Check its unit")
