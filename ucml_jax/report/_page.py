"""The evaluation as one HTML page, which has no script and fetches nothing."""

import base64
import os
import string
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

import numpy as np

from ucml_jax._files import replacing
from ucml_jax._messages import percent
from ucml_jax._rules import parse_rule
from ucml_jax.estimators import choose_threshold
from ucml_jax.report._evaluation import Evaluation, count_rows, headline, metric_rows
from ucml_jax.report._plots import draw_all
from ucml_jax.report._statistics import RESAMPLES, Confusion

_MOST_COLUMNS = 30
_UNDEFINED = "<p>This needs rows of both classes.</p>"
_RULES = {
    "Best Youden's index": "balanced_accuracy",
    "Best F1": "f1",
    **{f"Recall of {share}%": f"recall={share}%" for share in (50, 80, 90, 95)},
    **{f"Top {share}% of rows": f"budget={share}%" for share in (1, 5, 10)},
}
_THRESHOLD_HEADER = (
    *("Aim", "Threshold", "Caught", "Missed", "False alarms"),
    *("Recall", "Precision", "Specificity", "Youden", "LR+", "LR−"),
)


def write_html(evaluation: Evaluation, path: str | os.PathLike[str]) -> None:
    """Writes the report as one page. A failure leaves any previous file whole.

    Args:
        evaluation: What `evaluate` gave.
        path: The file to write.
    """
    model, both = evaluation.model, 0 < evaluation.y.sum() < len(evaluation.y)
    level = "One per class" if model.pos_label_ is None else f"Probability {model.threshold_:.4g}"
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = string.Template(template).substitute(
        name=escape(evaluation.name),
        headline=escape(headline(evaluation)),
        model=escape(model.fitted_.title),
        threshold=escape(f"{level} ({parse_rule(model.fitted_.threshold)})"),
        notices="".join(f'<p class="notice">{escape(text)}</p>' for text in evaluation.notices),
        counts="".join(f"<div><b>{n:,}</b>{name}</div>" for name, n in count_rows(evaluation)),
        metrics=_table(("Metric", "Value", "95% interval"), metric_rows(evaluation)),
        resamples=f"{RESAMPLES:,}",
        plots=_plots(evaluation) if both else _UNDEFINED,
        thresholds=_table(_THRESHOLD_HEADER, _threshold_rows(evaluation)) if both else _UNDEFINED,
        importances=_importances(evaluation) if both else _UNDEFINED,
        training=escape(model.summary()),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """An HTML table, which the browser aligns; `_text.aligned` does that for a terminal."""

    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "\n".join(row(cells, "td") for cells in rows)
    return f"<table><thead>{row(header, 'th')}</thead>\n<tbody>{body}</tbody></table>"


def _plots(evaluation: Evaluation) -> str:
    return "\n".join(
        f'<figure><h3>{plot.title}</h3><img alt="{plot.title} plot" '
        f'src="data:image/svg+xml;base64,{base64.b64encode(plot.svg).decode()}">'
        f"<figcaption>{plot.caption}</figcaption></figure>"
        for plot in draw_all(evaluation)
    )


def _threshold_rows(evaluation: Evaluation) -> list[Sequence[str]]:
    y, probability, model = evaluation.y, evaluation.probability, evaluation.model
    saved = "per class" if model.pos_label_ is None else f"{model.threshold_:.4g}"
    rows = [_threshold_row("Saved threshold", saved, evaluation.counts)]
    rules = _RULES | {f"Least cost, at {evaluation.cost:g} to 1": f"cost={evaluation.cost}"}
    for aim, rule in rules.items():
        exact = choose_threshold(y, probability, rule).value
        flagged = probability >= exact
        # As few digits as give the same alerts, so that the number can be typed in as it stands.
        texts = (f"{exact:.{digits}g}" for digits in range(3, 18))
        text = next(t for t in texts if np.array_equal(probability >= float(t), flagged))
        if flagged.any():
            rows.append(_threshold_row(aim, text, Confusion.of(y, flagged)))
    return rows


def _threshold_row(aim: str, threshold: str, outcome: Confusion) -> Sequence[str]:
    rates = outcome.rates()
    return (
        aim,
        threshold,
        *(f"{number:,}" for number in outcome[:3]),
        *(percent(rates[name].value) for name in ("recall", "precision", "specificity")),
        *(
            f"{v:,.2f}".replace("inf", "∞").replace("nan", "undefined")
            for v in outcome.diagnostics()
        ),
    )


def _importances(evaluation: Evaluation) -> str:
    table = evaluation.importances()
    largest = max(table["mean"].max(), 1e-9)
    rows = "\n".join(
        f"<tr><td>{escape(str(name))}</td><td>{round(mean, 3) + 0:.3f} ± {std:.3f}</td>"
        f'<td class="bar"><div style="width: {max(mean, 0) / largest:.1%}"></div></td></tr>'
        for name, mean, std in table.head(_MOST_COLUMNS).itertuples()
    )
    hidden = len(table) - _MOST_COLUMNS
    rest = f"<p>The {hidden:,} other columns matter less.</p>" if hidden > 0 else ""
    header = "<thead><tr><th>Column</th><th>Fall</th><td></td></tr></thead>"
    return f"<table>{header}<tbody>{rows}</tbody></table>{rest}"
