"""One search for all that relates a table's rows: copies, entities and time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csgraph

from ucml_jax._base.text import count, listing
from ucml_jax.data._encode.encoder import Encoder
from ucml_jax.data._read.frames import TypedColumn, as_frame
from ucml_jax.data._related import entities, neighbours, timeline
from ucml_jax.data._related.entities import Coded
from ucml_jax.data._related.residuals import Residuals, binned, combined

# Labels are tested on a sample of this many rows of each side.
_SAMPLE = (5_000, 15_000)
_MOST_EFFECTS = 24
_MOST_CONTINUOUS = 64
_LEAST_VALUES = 25  # Of a continuous column.
_LEAST_GROUPS = 5  # Of each class.
_LEAST_RARE = 10
_LEAST_DISTINCT = 100  # With fewer distinct rows, holding some out would hold out whole effects.
_LEAST_COPIED = 0.3
# The links up to each of these lengths are tried as the ones that join an entity's rows.
_LENGTHS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.65, 0.7, 0.75, 0.8)


class Relations(NamedTuple):
    """What relates a table's rows. As `Relations()`, nothing does.

    Attributes:
        groups: A code for each row. Rows that share one belong on one side of a split.
        time: A number for each row, by which they should be validated in order.
        description: What was found, in a sentence.
        key: The columns whose values name an entity.
        time_columns: The columns that spell the time.
        days: The times as days since 1970, if they are dates.
        sources: For each row [n, 2], the two from which oversampling made it, or -1. A copy has
            its original twice.
        by_chance: Whether the groups are of rows that are equal by chance, and so independent.
    """

    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    description: str = ""
    key: tuple[str, ...] = ()
    time_columns: tuple[str, ...] = ()
    days: np.ndarray | None = None
    sources: np.ndarray | None = None
    by_chance: bool = False


def find_relations(
    table: Any,
    y: Any,
    *,
    groups: np.ndarray | None = None,
    time: np.ndarray | None = None,
    encoder: Encoder | None = None,
) -> Relations:
    """Finds equal rows, the rows of one entity, and a time on which the labels depend.

    Args:
        table: The features, as an `Encoder` takes them.
        y: Labels [n]. Of several classes, the rarest is set against the rest.
        groups: Codes [n] from 0. No entities are then sought, but equal rows still are.
        time: Numbers [n]. No other time is then sought.
        encoder: One that was fitted on the table, if there is one already.

    Returns:
        The relations, with the given groups and time among them.
    """
    frame = as_frame(table)
    encoder = encoder or Encoder.fit(frame)
    classes = pd.factorize(np.asarray(y))[0]
    rare = classes == np.bincount(classes).argmin()
    typed = [column for column in encoder.typed_columns(frame) if column.kind != "text"]
    ordered = {column.name: column.values for column in typed}
    # The encoder does not tell rare levels or IDs apart, so their cells are compared as they are.
    values = {
        column.name: ordered[column.name] if column.name in ordered else _codes(np.asarray(cells))
        for column, cells in zip(encoder.columns, frame.columns, strict=True)
        if column.kind != "empty" or column.pooled
    }
    equal, by_chance = _equal_rows([values[name] for name in encoder.kinds], rare)
    copies = np.arange(len(rare)) if by_chance else equal
    distinct = np.unique(copies, return_index=True)[1]
    start = copies if groups is None else _joined(groups, copies)
    if _fewest(start, classes) < 2 or (groups is not None and _is_lumped(start)):
        start = np.arange(len(rare)) if groups is None else groups
    repeats = (len(rare) if groups is None else groups.max() + 1) - start.max() - 1
    findings = [_repeats(copies)] * bool(repeats)
    found = Relations(start, time)
    if repeats and _is_oversampled(copies, classes):
        cell = combined(copies, classes)
        originals = np.unique(cell, return_index=True)[1]
        first = originals[cell]
        first[originals] = -1
        found = found._replace(sources=np.column_stack([first, first]))
        findings[0] += ", as oversampling of the rare class makes them"

    if min(rare[distinct].sum(), (~rare[distinct]).sum()) >= _LEAST_RARE:
        continuous = _continuous(typed, distinct)
        if (sources := neighbours.interpolated(continuous, rare[distinct])) is not None:
            sources = np.where(sources < 0, -1, distinct[sources])[copies]
            copied = -1 if found.sources is None else found.sources
            found = found._replace(sources=np.where(sources < 0, copied, sources))
            is_real = sources[distinct, 0] < 0
            continuous, distinct = continuous[is_real], distinct[is_real]
            made = count(int((sources[:, 0] >= 0).sum()), "row")
            findings.append(f"{made} interpolated between two others, as SMOTE makes them")
        lines = list(timeline.timelines(typed)) if time is None else []
        aside = {name for line in lines for name in line.names}
        sample = _sample(distinct, rare)
        columns = [
            Coded(name, _codes(cells[sample], sort=True), name in ordered)
            for name, cells in values.items()
            if name not in aside
        ]
        effects = _strongest(columns, rare[sample])
        residuals = Residuals.of(rare[sample], (binned(*column[1:]) for column in effects))
        search = _Search(values, columns, residuals, sample, classes)
        if groups is None:
            found = search.with_entities(found, findings)
            found = search.with_near_copies(found, findings, continuous, distinct, rare)
        else:
            found = found._replace(key=search.key_of(groups))
        for line in lines:
            is_spread = len(np.unique(line.values[rare])) > 2
            parts = line.values[sample], residuals, np.asarray(found.groups)[sample], effects
            if is_spread and timeline.labels_follow(*parts):
                days = line.values if line.is_dated else None
                found = found._replace(time=line.values, time_columns=line.names, days=days)
                findings.append(f"labels that change with the time in {listing(line.names)}")
                break
    is_grouped = groups is not None or np.asarray(found.groups).max() + 1 < len(rare)
    is_fine = equal.max() >= _LEAST_DISTINCT and _are_usable(equal, classes)
    if by_chance and is_fine and not (is_grouped or findings) and time is None:
        text = f"Found {_repeats(equal)}, as chance would give."
        return Relations(equal, description=text, by_chance=True)
    description = f"Found {'; and '.join(findings)}." if findings else ""
    return found._replace(groups=found.groups if is_grouped else None, description=description)


class _Search(NamedTuple):
    """All rows' values by column, and a sample of distinct rows on which the labels are tested."""

    values: dict[str, np.ndarray]
    columns: list[Coded]
    residuals: Residuals
    sample: np.ndarray
    classes: np.ndarray

    def with_entities(self, found: Relations, findings: list[str]) -> Relations:
        named = [(at,) for at, column in enumerate(self.columns) if entities.is_named_key(column)]
        for key in [*named, *entities.candidate_keys(self.columns, self.residuals)]:
            groups = np.asarray(found.groups)
            sampled = entities.cells_of([self.columns[at].codes for at in key])
            is_sure = key in named and not found.key
            if not (is_sure or entities.agrees(self.residuals, sampled, groups[self.sample])):
                continue
            names = tuple(self.columns[at].name for at in key)
            cells = entities.cells_of([_codes(self.values[name]) for name in names])
            if _are_usable(joined := _joined(groups, cells), self.classes):
                found = found._replace(groups=joined, key=found.key or names)
                number = np.count_nonzero(np.bincount(cells))
                findings.append(f"{number:,} groups of rows that share {listing(names)}")
        return found

    def with_near_copies(
        self,
        found: Relations,
        findings: list[str],
        x: np.ndarray,
        rows: np.ndarray,
        rare: np.ndarray,
    ) -> Relations:
        if found.key or (links := neighbours.clump_links(x, rare[rows])) is None:
            return found
        groups = np.asarray(found.groups)
        pairs = groups[rows[[links.rows, links.neighbours]]]
        options = (
            _components(pairs[:, links.length < most], groups.max() + 1) for most in _LENGTHS
        )
        usable = [option for option in options if _are_usable(option[groups], self.classes)]

        def strength(option: np.ndarray) -> float:
            return self.residuals.agreement(option[groups[self.sample]], groups[self.sample]).z

        strengths = list(map(strength, usable))
        strong = [o for o, z in zip(usable, strengths, strict=True) if z >= 0.9 * max(strengths)]
        best = strong[-1] if strong else None  # The coarsest, lest an entity be split.
        if best is None or not entities.agrees(
            self.residuals, best[groups[self.sample]], groups[self.sample]
        ):
            return found
        # In a smooth effect, the nearest rows outside a clump would agree nearly as well.
        error = np.zeros(groups.max() + 1)
        error[groups[self.sample]] = self.residuals.error
        products = error[pairs[0]] * error[pairs[1]]
        is_inside = best[pairs[0]] == best[pairs[1]]
        outside = np.flatnonzero(~is_inside)
        nearest = outside[np.unique(links.rows[outside], return_index=True)[1]]
        if not len(nearest) or products[nearest].mean() > products[is_inside].mean() / 2:
            return found
        findings.append(f"{best.max() + 1:,} groups of nearly equal rows")
        return found._replace(groups=best[groups])

    def key_of(self, groups: np.ndarray) -> tuple[str, ...]:
        """The first column that names the given groups, if any does."""
        given = _codes(groups[self.sample])
        same: Iterator[str] = (c.name for c in self.columns if (_codes(c.codes) == given).all())
        return tuple(same)[:1]


def _codes(cells: np.ndarray, sort: bool = False) -> np.ndarray:
    return pd.factorize(cells, sort=sort, use_na_sentinel=False)[0]


def _equal_rows(columns: Sequence[np.ndarray], rare: np.ndarray) -> tuple[np.ndarray, bool]:
    """A code that equal rows share, numbered as they first appear, and whether chance made them."""
    cell = np.zeros(len(rare), np.intp)
    codes = []
    for column in columns:
        codes.append(_codes(column))
        cell = combined(cell, codes[-1])
        if cell.max() + 1 == len(cell):
            return cell, False
    return cell, entities.repeats_by_chance(codes, cell, rare)


def _repeats(copies: np.ndarray) -> str:
    number = len(copies) - int(copies.max()) - 1
    return f"{count(number, 'row')} that repeat{'s' * (number == 1)} another"


def _is_oversampled(copies: np.ndarray, classes: np.ndarray) -> bool:
    """Whether many distinct rows of the rarest class have copies, and next to none of another."""
    _, first, sizes = np.unique(combined(copies, classes), return_index=True, return_counts=True)
    distinct = np.bincount(classes[first])
    shares = np.bincount(classes[first], sizes > 1) / distinct
    share = shares[distinct.argmin()]
    is_copied = share >= _LEAST_COPIED and distinct.min() >= _LEAST_GROUPS
    return bool(is_copied and shares.min() < share / 10)


def _components(pairs: np.ndarray, size: int) -> np.ndarray:
    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (size, size))
    return csgraph.connected_components(links, directed=False)[1].astype(np.intp)


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest groups that keep both kinds together."""
    pairs = np.array([first, second + first.max() + 1])
    return _codes(_components(pairs, pairs.max() + 1)[first])


def _fewest(groups: np.ndarray, classes: np.ndarray) -> int:
    """In how many groups the class with the fewest occurs."""
    return int(
        np.bincount(classes[np.unique(combined(groups, classes), return_index=True)[1]]).min()
    )


def _are_usable(groups: np.ndarray, classes: np.ndarray) -> bool:
    return _fewest(groups, classes) >= _LEAST_GROUPS and not _is_lumped(groups)


def _is_lumped(groups: np.ndarray) -> bool:
    return bool(np.bincount(groups).max() > 2 * entities.LARGEST_SHARE * len(groups))


def _sample(rows: np.ndarray, rare: np.ndarray) -> np.ndarray:
    shuffled = np.random.default_rng(0).permutation(rows)
    sides = shuffled[rare[shuffled]], shuffled[~rare[shuffled]]
    return np.sort(np.concatenate([side[:most] for side, most in zip(sides, _SAMPLE, strict=True)]))


def _strongest(columns: list[Coded], y: np.ndarray) -> list[Coded]:
    """The columns whose bins say most about the labels."""
    plain = Residuals.of(y, ())
    ranked = sorted(columns, key=lambda column: -plain.agreement(binned(*column[1:])).z)
    return ranked[:_MOST_EFFECTS]


def _continuous(columns: Sequence[TypedColumn], rows: np.ndarray) -> np.ndarray:
    """Some rows of the columns that have many values, standardised."""
    fine = (
        c.values[rows]
        for c in columns
        if c.kind == "number"
        and len(np.unique(c.values[rows[:: len(rows) // 2000 + 1]])) >= _LEAST_VALUES
    )
    kept = [cells for cells, _ in zip(fine, range(_MOST_CONTINUOUS), strict=False)]
    x = np.empty((len(rows), len(kept)))
    for at, cells in enumerate(kept):
        cells = cells / np.nanmax(abs(cells))
        x[:, at] = np.nan_to_num((cells - np.nanmean(cells)) / np.nanstd(cells))
    return x
