"""The evaluation as one HTML page, which has no script and fetches nothing."""

import base64
import os
import string
from collections.abc import Sequence
from html import escape
from importlib import resources

import numpy as np

from ucml_jax._base.files import check_output, replacing
from ucml_jax._base.notices import percent
from ucml_jax._base.progress import waiting
from ucml_jax.estimators import choose_threshold
from ucml_jax.estimators._model.amounts import miss_weights
from ucml_jax.estimators._model.rules import describe_threshold, parse_rule
from ucml_jax.report import _rows
from ucml_jax.report._evaluation import Evaluation
from ucml_jax.report._plots import draw_all, flags_by_loss, priorities
from ucml_jax.report._provenance import provenance_rows
from ucml_jax.report._statistics import RESAMPLES, Confusion

_MOST_COLUMNS = 30
_UNDEFINED = "<p>This needs rows of both classes.</p>"
_BY_HELP = (
    '<p class="help">95% intervals are in brackets. They are not adjusted for the number of '
    "segments, so one in twenty will miss by chance.</p>"
)
_AGAINST_HELP = (
    '<p class="help">Each model has its own saved threshold. The intervals are paired: both models '
    "are scored on the same resamples. One that excludes 0 is a difference beyond chance.</p>"
)
_BY_PROBABILITY = (
    "A row is flagged when its probability is at least the threshold; "
    "<code>ucml adjust --threshold</code> saves another."
)
_BY_LOSS = (
    "A row is flagged when its probability times its amount is at least the threshold; "
    "<code>ucml adjust --threshold=alert_cost=A</code> saves another. The aims for recall, "
    "Youden's index and F1 count each positive by its amount."
)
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
        path: The file to write. Only an earlier report is replaced.
    """
    check_output("path", path, kind="report")
    model, both = evaluation.model, 0 < evaluation.y.sum() < len(evaluation.y)
    fitted, segments, other = model.fitted_, evaluation.segments, evaluation.other
    threshold = f"one per class ({parse_rule(fitted.threshold)})"
    if model.pos_label_ is not None:
        threshold = describe_threshold(fitted.threshold, float(model.threshold_), fitted.amount)
    further = ""
    if segments is not None:
        table = _table(*_rows.segment_rows(segments), kind="many")
        further += f"<h2>By {escape(str(segments.index.name))}</h2>\n{table}\n{_BY_HELP}\n"
    if other is not None:
        further += f"<h2>Against another model</h2>\n<p>{escape(other.model.fitted_.title)}</p>\n"
        further += f"{_table(*_rows.comparison_rows(evaluation), kind='many')}\n{_AGAINST_HELP}\n"
    counts = _rows.count_rows(evaluation)
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = string.Template(template).substitute(
        name=escape(evaluation.name),
        findings="".join(f"<li>{escape(text)}</li>" for text in evaluation.findings),
        headline=escape(_rows.headline(evaluation)),
        model=escape(fitted.title),
        threshold=escape(threshold),
        notices="".join(f'<p class="notice">{escape(text)}</p>' for text in evaluation.notices),
        counts="".join(f"<div><b>{n:,}</b>{name}</div>" for name, n in counts),
        metrics=_table(("Metric", "Value", "95% interval"), *_rows.metric_rows(evaluation)),
        resamples=f"{RESAMPLES:,}",
        further=further,
        plots=_plots(evaluation) if both else _UNDEFINED,
        thresholds=_table(*_threshold_rows(evaluation), kind="many saved") if both else _UNDEFINED,
        flagging=_BY_LOSS if flags_by_loss(evaluation) else _BY_PROBABILITY,
        importances=_importances(evaluation) if both else _UNDEFINED,
        training=escape(model.summary()),
        provenance=_table(("Fact", "Value"), *provenance_rows(evaluation), kind="facts"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def _table(header: Sequence[str], *rows: Sequence[str], kind: str = "") -> str:
    """An HTML table, which the browser aligns; `_text.aligned` does that for a terminal.

    Each cell carries its heading, which a narrow screen shows beside it.
    """

    def row(cells: Sequence[str]) -> str:
        pairs = zip(map(escape, header), map(escape, cells), strict=True)
        return "".join(f'<td data-label="{name}">{cell}</td>' for name, cell in pairs)

    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "\n".join(f"<tr>{row(cells)}</tr>" for cells in rows)
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table>'


def _plots(evaluation: Evaluation) -> str:
    with waiting("Drawing the plots", evaluation.model.verbose):
        plots = draw_all(evaluation)
    return "\n".join(
        f'<figure><h3>{plot.title}</h3><img alt="{plot.title} plot" '
        f'src="data:image/svg+xml;base64,{base64.b64encode(plot.svg).decode()}">'
        f"<figcaption>{plot.caption}</figcaption></figure>"
        for plot in plots
    )


def _threshold_rows(evaluation: Evaluation) -> list[Sequence[str]]:
    y, model, amounts = evaluation.y, evaluation.model, evaluation.amounts
    scores = priorities(evaluation)
    saved = "per class" if model.pos_label_ is None else f"{model.threshold_:.4g}"
    choices = [("Saved threshold", saved, evaluation.flagged)]
    rules = _RULES | {f"Least cost, at {evaluation.cost:g} to 1": f"cost={evaluation.cost}"}
    for aim, rule in rules.items():
        is_weighed = flags_by_loss(evaluation) or rule.startswith("cost")
        weight = None
        if amounts is not None and is_weighed and not parse_rule(rule).counts_rows:
            weight = miss_weights(y, amounts)
        exact = choose_threshold(y, scores, rule, sample_weight=weight, confidence=None).value
        flagged = scores >= exact
        # As few digits as give the same alerts, so that the number can be typed in as it stands.
        texts = (f"{float(f'{exact:.{digits}g}'):.{max(6, digits)}g}" for digits in range(3, 18))
        text = next(t for t in texts if np.array_equal(scores >= float(t), flagged))
        choices += [(aim, text, flagged)] * bool(flagged.any())
    rows = [_threshold_row(aim, text, Confusion.of(y, flagged)) for aim, text, flagged in choices]
    if amounts is None:
        return [_THRESHOLD_HEADER, *rows]
    shares = (
        percent(amounts[y & each].sum() / (amounts[y].sum() or np.nan)) for *_, each in choices
    )
    rows = [(*row, share) for row, share in zip(rows, shares, strict=True)]
    return [(*_THRESHOLD_HEADER, "Amount caught"), *rows]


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
