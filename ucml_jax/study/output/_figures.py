"""Figures. Users' text is drawn as it is, never as mathematics, and no window is opened."""

import itertools
import math
import os
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ucml_jax._base.errors import columns_of
from ucml_jax._base.files import replacing
from ucml_jax.study.analysis import SIGNIFICANCE_LEVEL, Posterior, summary
from ucml_jax.study.output._format import metric_title
from ucml_jax.study.output._table import one_line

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


@mpl.rc_context(_STYLE)
def save_figure(figure: Figure, folder: str | os.PathLike[str], name: str) -> None:
    """Writes NAME.png and NAME.pdf.

    Args:
        figure: Any matplotlib figure.
        folder: Where to write them.
        name: Their name.
    """
    for suffix, metadata in {"png": None, "pdf": {"CreationDate": None}}.items():
        with replacing(Path(folder, f"{name}.{suffix}")) as scratch, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(scratch, dpi=150, bbox_inches="tight", metadata=metadata)


@mpl.rc_context(_STYLE)
def curves(
    results: pd.DataFrame, x: str, metrics: Sequence[str], title: str, x_label: str | None = None
) -> Figure:
    """Draws each method's mean and deviation, leaving out a point with a failed cell.

    Args:
        results: A row per method, split and value of `x`.
        x: The column along the axis. Its values are spaced evenly, in the order of the results.
        metrics: A column for each panel.
        title: The figure's title.
        x_label: The axis's label; `x` by default.

    Returns:
        The figure.
    """
    metrics = columns_of(results, metrics)
    figure = Figure((4.4 * len(metrics), 3.6), layout="constrained")
    ticks, methods = results[x].unique(), list(results.groupby("method", sort=False))
    row = figure.subplots(1, len(metrics), squeeze=False)[0]
    for axes, metric in zip(row, metrics, strict=True):
        lines = []
        for (_, cells), marker in zip(methods, itertools.cycle("osD^vP*X<>p")):
            curve = summary(cells, metric, x).reindex(ticks)
            at, mean, spread = np.arange(len(curve)), curve["mean"], curve["std"].fillna(0)
            lines += axes.plot(at, mean, marker=marker, markersize=4)
            shade = {"color": lines[-1].get_color(), "alpha": 0.13, "linewidth": 0}
            axes.fill_between(at, mean - spread, mean + spread, **shade)
        _ticks(axes.xaxis, ticks)
        axes.set(xlabel=one_line(x_label or x), ylabel=metric_title(metric))
        axes.grid(alpha=0.25)
    if len(lines) > 1:
        names = [one_line(name) for name, _ in methods]
        columns = 2 * len(metrics) + 1
        figure.legend(lines, names, loc="outside lower center", ncols=columns, frameon=False)
    _title(figure, title)
    return figure


@mpl.rc_context(_STYLE)
def heat_map(results: pd.DataFrame, x: str, y: str, metric: str, title: str) -> Figure:
    """Draws a metric's mean and deviation over a grid of two parameters.

    Args:
        results: A row per split and setting.
        x: The column whose values go across.
        y: The column whose values go down.
        metric: The column to average.
        title: The figure's title.

    Returns:
        The figure.
    """
    cells, order = summary(results, metric, [y, x]), (results[y].unique(), results[x].unique())
    mean, spread = (cells[name].unstack().loc[order] for name in ("mean", "std"))
    height, width = mean.shape
    size = min(12, max(5, 2 + 0.75 * width)), min(9, 1.7 + 0.5 * height)
    figure = Figure(size, layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(mean.to_numpy(float), aspect="auto", cmap="viridis")
    figure.colorbar(image, label=metric_title(metric))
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
def images(matrices: Mapping[str, np.ndarray], title: str) -> Figure:
    """Draws matrices side by side, each on its own scale, with positive entries red.

    Args:
        matrices: Each by its caption.
        title: The figure's title.

    Returns:
        The figure.
    """
    figure = Figure((max(4, 1.9 * len(matrices)), 2.4), layout="constrained")
    row = figure.subplots(1, len(matrices), squeeze=False)[0]
    for axes, (name, matrix) in zip(row, matrices.items(), strict=True):
        limit = abs(matrix).max() or 1
        axes.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
        axes.set_title(one_line(name))
        axes.set_axis_off()
    _title(figure, title)
    return figure


@mpl.rc_context(_STYLE)
def strip_plot(results: pd.DataFrame, metrics: Sequence[str], title: str) -> Figure:
    """Draws each method's figure on every split, and their mean.

    Args:
        results: One data set's row per method and split.
        metrics: A column for each panel.
        title: The figure's title.

    Returns:
        The figure.
    """
    names, metrics = list(results["method"].unique()), columns_of(results, metrics)
    figure = Figure((1.8 + 2.6 * len(metrics), 1.3 + 0.32 * len(names)), layout="constrained")
    row = figure.subplots(1, len(metrics), squeeze=False, sharey=True)[0]
    for axes, metric in zip(row, metrics, strict=True):
        for place, (_, values) in enumerate(results.groupby("method", sort=False)[metric]):
            axes.plot(values, np.full(len(values), place), "o", color="C0", alpha=0.3, ms=4)
            axes.plot(values.mean(), place, "|", color="black", ms=13, mew=2)
            if values.hasnans:
                count, where = f"{values.count()} of {len(values)}", axes.get_yaxis_transform()
                axes.text(1, place - 0.2, count, transform=where, ha="right", size=7, color="C3")
        axes.set(xlabel=metric_title(metric), ylim=(len(names) - 0.5, -0.5))
        axes.grid(axis="x", alpha=0.25)
    row[0].set_yticks(range(len(names)), map(one_line, names))
    _title(figure, title)
    return figure


@mpl.rc_context(_STYLE)
def critical_difference(ranks: pd.Series, p_values: pd.DataFrame, title: str) -> Figure:
    """Draws mean ranks, with a bar along neighbours among which no difference is significant.

    Each method has a row of its own, so a bar touches its members alone, even where ranks tie.

    Args:
        ranks: From `analysis.mean_ranks`.
        p_values: From `analysis.wilcoxon_holm`.
        title: The figure's title.

    Returns:
        The figure.
    """
    ranks = ranks.sort_values(kind="stable")
    names, rows = list(map(one_line, ranks.index)), range(len(ranks))
    alike = p_values.loc[ranks.index, ranks.index].to_numpy() >= SIGNIFICANCE_LEVEL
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


@mpl.rc_context(_STYLE)
def simplex(tests: Mapping[str, Posterior], title: str) -> Figure:
    """Draws Bayesian signed-rank tests. A draw lies nearest the corner of its likeliest outcome.

    Args:
        tests: From `analysis.bayesian_signed_rank`, by the name of the first method. Its corners
            read better and worse, so negate the means of a metric in which lower is better.
        title: The figure's title.

    Returns:
        The figure, with a triangle for each test.
    """
    columns = min(4, len(tests))
    rows = math.ceil(len(tests) / columns)
    figure = Figure((max(4.5, 2.7 * columns), 0.8 + 2.8 * rows), layout="constrained")
    corners = np.array([[1, 0], [0.5, 0.75**0.5], [0, 0]])
    for place, (name, test) in enumerate(tests.items(), 1):
        axes = figure.add_subplot(rows, columns, place, aspect="equal", title=one_line(name))
        axes.plot(*(test.samples[:3000] @ corners).T, ".", ms=2, alpha=0.15, rasterized=True)
        axes.fill(*corners.T, fill=False, linewidth=0.8)
        for word, p, corner in zip(("better", "equivalent", "worse"), test, corners, strict=False):
            border = np.array([corners.mean(0), (corners.sum(0) - corner) / 2])
            axes.plot(*border.T, color="0.6", linewidth=0.8)
            height = corner[1] + (0.04 if corner[1] else -0.09)
            axes.text(0.1 + 0.8 * corner[0], height, f"{word} {p:.2f}", ha="center")
        axes.set(xlim=(-0.1, 1.1), ylim=(-0.15, 1))
        axes.set_axis_off()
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


def _ticks(axis: Any, labels: Any) -> None:
    step = math.ceil(len(labels) / _MAX_TICKS)
    axis.set_ticks(range(0, len(labels), step), map(one_line, labels[::step]))


def _title(figure: Figure, title: str) -> None:
    figure.suptitle(textwrap.fill(one_line(title), int(13 * figure.get_figwidth())), size=10)
