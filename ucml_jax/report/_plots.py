"""The report's plots. They hold none of the user's text."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ucml_jax._core.curve import Curve
from ucml_jax.estimators._model.amounts import miss_weights
from ucml_jax.estimators._model.rules import parse_rule
from ucml_jax.report._evaluation import Evaluation
from ucml_jax.report._statistics import corners, proportion

_MODEL = {"color": "#1f5fa8", "linewidth": 1.6}
_REFERENCE = {"color": "#777777", "linestyle": "--", "linewidth": 1}
_SAVED = {"color": "#c8501e", "marker": "o", "linestyle": "", "zorder": 3, "clip_on": False}
_BINS = {"marker": "o", "markersize": 4, "elinewidth": 0.8, "clip_on": False}
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "svg.hashsalt": "ucml",
    "svg.fonttype": "none",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
}
_BIN_EDGES = np.array([0, 0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 1])
_LEAST_BIN_ROWS = 10


class Plot(NamedTuple):
    """A figure as SVG, and how to read it."""

    title: str
    caption: str
    svg: bytes


def draw_all(evaluation: Evaluation) -> list[Plot]:
    """Every plot. The rows must hold both classes."""
    from matplotlib import style  # Slow to import, and the text summary needs none of it.
    from matplotlib.figure import Figure

    plots = []
    with style.context(["default", _STYLE]):
        for title, draw in _PLOTS.items():
            figure = Figure(figsize=(4.4, 3.4))
            figure.subplots_adjust(0.17, 0.23, 0.96, 0.97)  # A layout engine draws twice more.
            caption = draw(figure.subplots(), evaluation)
            figure.legend(loc="lower center", ncols=3, columnspacing=1.2)
            buffer = io.BytesIO()
            figure.savefig(buffer, format="svg", metadata={"Date": None})
            plots.append(Plot(title, caption, buffer.getvalue()))
    return plots


def flags_by_loss(evaluation: Evaluation) -> bool:
    """Whether the model's threshold is on probability times amount."""
    fitted = evaluation.model.fitted_
    return fitted.amount is not None and not parse_rule(fitted.threshold).is_probability


def priorities(evaluation: Evaluation) -> np.ndarray:
    """The scores that the model's threshold is on."""
    return evaluation.probability * (evaluation.x[:, -1] if flags_by_loss(evaluation) else 1)


def calibration_bins(y: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Each bin's mean probability, share of positives and its interval, as [4, bins].

    A bin with few rows joins the one below it.
    """
    bins, waiting, table = np.digitize(probability, _BIN_EDGES[1:-1]), np.zeros(len(y), bool), []
    for number in np.unique(bins)[::-1]:
        waiting |= bins == number
        below = np.count_nonzero(bins < number)
        if not below or min(waiting.sum(), below) >= _LEAST_BIN_ROWS:
            share = proportion(int(y[waiting].sum()), int(waiting.sum()))
            table.append([probability[waiting].mean(), *share])
            waiting[:] = False
    return np.transpose(table[::-1])


def _precision_recall(axes: Any, evaluation: Evaluation) -> str:
    _, tp, fp = corners(evaluation.y, priorities(evaluation))
    precision, metrics = tp[1:] / (tp + fp)[1:], evaluation.metrics
    axes.step(tp / tp[-1], np.append(precision[0], precision), where="pre", label="Model", **_MODEL)
    axes.axhline(evaluation.y.mean(), label="Chance", **_REFERENCE)
    _mark(axes, metrics["recall"].value, metrics["precision"].value)
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _as_percent(axes.xaxis, axes.yaxis)
    return "How many alerts are right, as more of the positives are caught."


def _roc(axes: Any, evaluation: Evaluation) -> str:
    _, tp, fp = corners(evaluation.y, priorities(evaluation))
    axes.plot(fp / fp[-1], tp / tp[-1], label="Model", **_MODEL)
    axes.plot([0, 1], [0, 1], label="Chance", **_REFERENCE)
    _mark(axes, evaluation.counts.false_alarms / fp[-1], evaluation.counts.caught / tp[-1])
    axes.set(xlabel="False alarm rate", ylabel="Recall", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    _as_percent(axes.xaxis, axes.yaxis)
    return "Positives caught against negatives flagged. It does not change with the prevalence."


def _lift(axes: Any, evaluation: Evaluation) -> str:
    _, tp, fp = Curve.of(evaluation.y, priorities(evaluation))
    flagged, metrics = (tp + fp)[1:] / len(evaluation.y), evaluation.metrics
    axes.semilogx(flagged, tp[1:] / tp[-1] / flagged, label="Model", **_MODEL)
    axes.axhline(1, label="Chance", **_REFERENCE)
    _mark(axes, metrics["flagged"].value, metrics["precision"].value / evaluation.y.mean())
    axes.set(xlabel="Rows flagged, from the top of the list", ylabel="Lift", ylim=(0, None))
    _as_percent(axes.xaxis)
    return "How many times as many positives the top of the list holds as a random pick would."


def _cost(axes: Any, evaluation: Evaluation) -> str:
    from matplotlib.ticker import EngFormatter

    y, amounts, flagged = evaluation.y, evaluation.amounts, evaluation.flagged
    rule = parse_rule(evaluation.model.fitted_.threshold)
    if amounts is not None and rule.name == "alert_cost":
        miss, alert, unit = amounts * y, np.full(len(y), rule.number), "the amount's unit"
        caption = f"The amounts missed, plus {rule.number:g} for each alert."
    else:
        miss = evaluation.cost * y * (1 if amounts is None else miss_weights(y, amounts))
        alert, unit, which = ~y * 1.0, "false alarms", " of the mean amount" * (amounts is not None)
        caption = (
            f"The cost of all mistakes, if a miss{which} is worth {evaluation.cost:g} false alarms "
            "(--cost)."
        )
    _, step, sizes = np.unique(-priorities(evaluation), return_inverse=True, return_counts=True)
    cost = miss.sum() + np.bincount(step, alert - miss).cumsum()
    saved = miss[~flagged].sum() + alert[flagged].sum()
    trivial, which = min((miss.sum(), "none"), (alert.sum(), "all"))
    axes.semilogx(sizes.cumsum() / len(y), cost, label="Model", **_MODEL)
    axes.axhline(trivial, label=f"Flagging {which}", **_REFERENCE)
    _mark(axes, evaluation.metrics["flagged"].value or np.nan, saved)
    axes.set(xlabel="Rows flagged, from the top of the list", ylabel=f"Total cost, in {unit}")
    axes.set_ylim(0, min(1.05 * max(cost.max(), trivial), 2 * max(trivial, saved)) or 1)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    _as_percent(axes.xaxis)
    return caption


def _calibration(axes: Any, evaluation: Evaluation) -> str:
    predicted, observed, low, high = calibration_bins(evaluation.y, evaluation.probability)
    errors = np.abs([observed - low, high - observed])
    axes.errorbar(predicted, observed, errors, label="Model", **_MODEL, **_BINS)
    axes.plot([0, 1], [0, 1], label="Perfect", **_REFERENCE)
    # A square-root scale spreads out the small probabilities, and still has room for 0.
    root, ticks = (lambda p: np.sqrt(np.maximum(p, 0)), np.square), [0, 0.01, 0.05, 0.2, 0.5, 1]
    axes.set_xscale("function", functions=root)
    axes.set_yscale("function", functions=root)
    axes.set(xlabel="Predicted probability", xlim=(0, 1), xticks=ticks)
    axes.set(ylabel="Share that is positive", ylim=(0, 1), yticks=ticks)
    _as_percent(axes.xaxis, axes.yaxis)
    return "Rows in bins of like probability, with 95% intervals, on square-root scales."


def _mark(axes: Any, x: float, y: float) -> None:
    if np.isfinite([x, y]).all():
        axes.plot(x, y, label="Saved threshold", **_SAVED)


def _as_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
        axis.set_ticks([], minor=True)


_PLOTS: dict[str, Callable[[Any, Evaluation], str]] = {
    "Precision and recall": _precision_recall,
    "ROC": _roc,
    "Lift": _lift,
    "Cost": _cost,
    "Calibration": _calibration,
}
