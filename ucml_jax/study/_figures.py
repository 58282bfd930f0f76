"""Figures. Users' text is drawn as it is, never as mathematics, and no window is opened."""

import itertools
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ucml_jax._files import replacing
from ucml_jax.study._statistics import LEVEL
from ucml_jax.study._tables import one_line

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,
}
_MAX_TICKS = 12
_MAX_NAMED_PAIRS = 6
_MAX_WRITTEN_CELLS = 150


class Panel(NamedTuple):
    """One metric's curves. Each has the columns `mean` and `std`, and tick labels for an index."""

    metric: str
    curves: Mapping[str, pd.DataFrame]


@mpl.rc_context(_STYLE)
def save(figure: Figure, folder: Path, name: str) -> None:
    """Writes NAME.png and NAME.pdf."""
    for suffix, metadata in {"png": None, "pdf": {"CreationDate": None}}.items():
        with replacing(folder / f"{name}.{suffix}") as scratch, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(scratch, dpi=150, bbox_inches="tight", metadata=metadata)


@mpl.rc_context(_STYLE)
def curves(title: str, x_label: str, panels: Sequence[Panel]) -> Figure:
    """Means with a band of one deviation, over evenly spaced values."""
    figure = Figure((4.4 * len(panels), 3.6), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        lines = []
        for curve, marker in zip(panel.curves.values(), itertools.cycle("osD^vP*X<>p")):
            x, mean, spread = np.arange(len(curve)), curve["mean"], curve["std"].fillna(0)
            lines += axes.plot(x, mean, marker=marker, markersize=4)
            shade = {"color": lines[-1].get_color(), "alpha": 0.13, "linewidth": 0}
            axes.fill_between(x, mean - spread, mean + spread, **shade)
        _ticks(axes.xaxis, curve.index)
        axes.set(xlabel=one_line(x_label), ylabel=panel.metric)
        axes.grid(alpha=0.25)
    if len(lines) > 1:
        names = list(map(one_line, panels[0].curves))
        columns = 2 * len(panels) + 1
        figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False)
    _title(figure, title)
    return figure


@mpl.rc_context(_STYLE)
def heat_map(title: str, metric: str, mean: pd.DataFrame, spread: pd.DataFrame) -> Figure:
    """A grid of means with their deviations, whose index and columns are named tick labels."""
    height, width = mean.shape
    size = min(12, max(5, 2 + 0.75 * width)), min(9, 1.7 + 0.5 * height)
    figure = Figure(size, layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(mean.to_numpy(float), aspect="auto", cmap="viridis")
    figure.colorbar(image, label=metric)
    for (row, column), value in np.ndenumerate(mean) if mean.size <= _MAX_WRITTEN_CELLS else ():
        deviation = spread.iloc[row, column]
        text = "no value" if np.isnan(value) else f"{value:.3f}"
        text += "" if np.isnan(deviation) else f"\n±{deviation:.3f}"
        colour = "white" if np.asarray(image.norm(value)) < 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)
    _ticks(axes.xaxis, mean.columns)
    _ticks(axes.yaxis, mean.index)
    axes.set(xlabel=mean.columns.name, ylabel=mean.index.name)
    _title(figure, title)
    return figure


@mpl.rc_context(_STYLE)
def strips(title: str, panels: Mapping[str, Mapping[str, pd.Series]]) -> Figure:
    """For each metric, each method's figure on every split, and their mean."""
    names = list(next(iter(panels.values())))
    figure = Figure((1.8 + 2.6 * len(panels), 1.3 + 0.32 * len(names)), layout="constrained")
    row = figure.subplots(1, len(panels), squeeze=False, sharey=True)[0]
    for axes, (metric, methods) in zip(row, panels.items(), strict=True):
        for place, values in enumerate(methods.values()):
            axes.plot(values, np.full(len(values), place), "o", color="C0", alpha=0.3, ms=4)
            axes.plot(values.mean(), place, "|", color="black", ms=13, mew=2)
            if values.hasnans:
                count, where = f"{values.count()} of {len(values)}", axes.get_yaxis_transform()
                axes.text(1, place - 0.2, count, transform=where, ha="right", size=7, color="C3")
        axes.set(xlabel=metric, ylim=(len(names) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.25)
    row[0].set_yticks(range(len(names)), map(one_line, names))
    _title(figure, title)
    return figure


@mpl.rc_context(_STYLE)
def critical_difference(title: str, ranks: pd.Series, p_values: pd.DataFrame) -> Figure:
    """Mean ranks, with a bar along neighbours among which no difference is significant.

    Each method has a row of its own, so a bar touches its members alone, even where ranks tie.
    """
    ranks = ranks.sort_values(kind="stable")
    names, rows = list(map(one_line, ranks.index)), range(len(ranks))
    alike = p_values.loc[ranks.index, ranks.index].to_numpy() >= LEVEL
    bars = _alike_runs(alike)
    figure = Figure((7.5, 1.5 + 0.24 * len(ranks)), layout="constrained")
    axes, side = figure.subplots(1, 2, sharey=True, width_ratios=[20, 1 + len(bars)])
    axes.plot(ranks, rows, "o", markersize=5)
    axes.set_yticks(rows, [f"{name} ({rank:.2f})" for name, rank in zip(names, ranks, strict=True)])
    axes.set(xlabel="Mean rank (1 is best)", xlim=(0.7, len(ranks) + 0.3))
    axes.set_ylim(len(ranks) - 0.5, -0.5)
    axes.set_xticks(range(1, len(ranks) + 1, math.ceil(len(ranks) / _MAX_TICKS)))
    axes.grid(alpha=0.25)
    side.hlines(rows, -1, len(bars), color="0.9", linewidth=0.8)
    for place, run in enumerate(bars):
        side.plot([place] * len(run), run, "o-", color="black", linewidth=2.5, markersize=4.5)
    side.set_axis_off()
    unjoined = [
        f"{names[a]} and {names[b]}"
        for a, b in itertools.combinations(rows, 2)
        if alike[a, b] and not any(a in run and b in run for run in bars)
    ]
    if unjoined:
        more = len(unjoined) - _MAX_NAMED_PAIRS
        note = f"Nor can the tests tell apart {'; '.join(unjoined[:_MAX_NAMED_PAIRS])}"
        note += f"; and {more} more in the table of pairs." if more > 0 else "."
        figure.supxlabel(textwrap.fill(note, 120), size=8)
    _title(figure, title)
    return figure


def _alike_runs(alike: np.ndarray) -> list[range]:
    """The longest runs of two or more neighbours in which every pair is alike."""
    runs: list[range] = []
    for start in range(len(alike)):
        stop = start + 1
        while stop < len(alike) and alike[stop, start:stop].all():
            stop += 1
        if stop > max(start + 1, runs[-1].stop if runs else 0):
            runs.append(range(start, stop))
    return runs


def _ticks(axis: Any, labels: Sequence[str]) -> None:
    step = math.ceil(len(labels) / _MAX_TICKS)
    axis.set_ticks(range(0, len(labels), step), map(one_line, labels[::step]))


def _title(figure: Figure, title: str) -> None:
    figure.suptitle(textwrap.fill(one_line(title), int(13 * figure.get_figwidth())), size=10)
