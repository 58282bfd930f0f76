"""Figures as text. A mean over fewer than all splits says so."""

import numpy as np
import pandas as pd

from ucml_jax.study.analysis import TTestResult
from ucml_jax.study.protocol import Trial

_SPELLINGS = {"gmean": "G-mean", "roc": "ROC", "auc": "AUC", "mcc": "MCC", "brier": "Brier"}
_SPELLINGS |= {"f1": "F1", "f2": "F2", "fpr": "FPR"}


def metric_title(metric: str) -> str:
    """Names a metric for a reader.

    Args:
        metric: A column of the results, such as `balanced_f1`.

    Returns:
        Text such as `Balanced F1`.
    """
    words = " ".join(_SPELLINGS.get(word, word) for word in metric.replace("=", "_").split("_"))
    return words[0].upper() + words[1:]


def trial_title(trial: Trial) -> str:
    """Captions a table of one trial's means.

    Args:
        trial: The data set and its splits.

    Returns:
        Its name, classes and splits.
    """
    dataset, tuned = trial.dataset, trial.protocol.tune_threshold
    label = "" if dataset.positive == "positive" else f" ({dataset.positive})"
    positives = f"{int(dataset.y.sum()):,} positives{label}"
    classes = f"{len(dataset.classes)} classes" if dataset.classes else positives
    return (
        f"{dataset.name}: {classes} in {len(dataset.y):,} rows; "
        f"mean ± deviation over {trial.description}"
        + (f"; thresholds tuned for {tuned}" if tuned else "")
    )


def format_mean(values: pd.Series, *, deviation: bool = True, digits: int = 3) -> str:
    """Writes a mean, with the count where some values are missing.

    Args:
        values: A figure for each split.
        deviation: Add the sample deviation.
        digits: The decimal places.

    Returns:
        Text such as `0.750 ± 0.031 (18 of 20)`.
    """
    count = values.count()
    text = f"{values.mean():.{digits}f}" if count else "undefined"
    text += f" ± {values.std():.{digits}f}" if count > 1 and deviation else ""
    return text if count == len(values) else f"{text} ({count} of {len(values)})"


def format_difference(test: TTestResult) -> str:
    """Writes a mean difference and the half-width of its interval.

    Args:
        test: From `corrected_t_test`, or a row of `paired_t_tests`.

    Returns:
        Text such as `+0.012 ± 0.030`.
    """
    text = f"{test.difference:+z.3f}" if test.pairs else "undefined"
    return f"{text} ± {test.margin:.3f}" if test.pairs > 1 else text


def format_p(p: float) -> str:
    """Writes a p-value.

    Args:
        p: The value, or NaN.

    Returns:
        Three decimal places, `< 0.001` or `undefined`.
    """
    return "undefined" if np.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def is_best(values: pd.Series, lowest: bool, digits: int = 3) -> pd.Series:
    """Which values are written as the best one is, to these decimal places. A gap is never best."""
    shown = values.astype(float).map(lambda value: float(f"{value:.{digits}f}"))
    return shown == (shown.min() if lowest else shown.max())
