"""The tables that several experiments share. A mean over fewer than all splits says so."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ucml_jax.study._protocol import Trial
from ucml_jax.study._statistics import LEVEL, TTestResult, corrected_t_test, holm
from ucml_jax.study._tables import Table
from ucml_jax.study._validation import SCHEMES

Labels = Mapping[str, str]

_TITLES = {"gmean": "G-mean", "roc_auc": "ROC AUC", "mcc": "MCC", "tuned_gmean": "Tuned G-mean"}


def title_of(metric: str) -> str:
    """A metric's name in tables and figures, such as `Balanced F1`."""
    words = (
        metric.replace("_", " ").replace("f1", "F1").replace("f2", "F2").replace("brier", "Brier")
    )
    return _TITLES.get(metric, words[0].upper() + words[1:])


def mean_text(values: pd.Series, *, deviation: bool = True, digits: int = 3) -> str:
    """Mean ± sample deviation, with the count where some splits have no value."""
    count = values.count()
    text = f"{values.mean():.{digits}f}" if count else "undefined"
    text += f" ± {values.std():.{digits}f}" if count > 1 and deviation else ""
    return text if count == len(values) else f"{text} ({count} of {len(values)})"


def difference_text(test: TTestResult) -> str:
    """A mean difference ± the half-width of its interval."""
    text = f"{test.difference:+.3f}" if test.pairs else "undefined"
    return f"{text} ± {test.margin:.3f}" if test.pairs > 1 else text


def spread_over_splits(frame: pd.DataFrame, keys: list[str], metric: str) -> pd.DataFrame:
    """`mean` and `std` for ranks and figures, which cannot show a count: NaN if a cell failed."""
    groups = frame.groupby(keys, sort=False)
    spread = groups[metric].agg(["mean", "std"])
    spread.loc[groups["failed"].any()] = np.nan
    return spread


def p_text(p: float) -> str:
    """A p-value to three places."""
    return "undefined" if np.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def heading(trial: Trial) -> str:
    """Names a data set, its classes and its splits."""
    dataset, positives = trial.dataset, int(trial.dataset.y.sum())
    whole = ", with groups kept together" if dataset.groups is not None else ""
    label = "" if dataset.positive == "positive" else f" ({dataset.positive})"
    tuned = trial.protocol.tune_threshold
    return (
        f"{dataset.name}: {positives:,} positives{label} in {len(dataset.y):,} rows; "
        f"mean ± deviation over {len(trial.numbers)} {SCHEMES[trial.scheme]}{whole}"
        + (f"; thresholds tuned for {tuned}" if tuned else "")
    )


def cells_of(frame: pd.DataFrame, dataset: str, method: str) -> pd.DataFrame:
    """One method's rows on one data set, indexed by split."""
    return frame[(frame["dataset"] == dataset) & (frame["method"] == method)].set_index("split")


class Contrast(NamedTuple):
    """A method minus the reference, with the p-value after Holm's adjustment."""

    test: TTestResult
    p: float

    @property
    def verdict(self) -> str:
        """How the method stands to the reference."""
        if np.isnan(self.p):
            return "too few splits"
        if self.p >= LEVEL:
            return "no clear difference"
        return "better" if self.test.difference > 0 else "worse"


def contrasts(
    frame: pd.DataFrame, trial: Trial, reference: str, metric: str
) -> dict[str, Contrast]:
    """Tests every other method against the reference, as one family."""
    rows = frame[frame["dataset"] == trial.dataset.name]
    values = rows.pivot(index="split", columns="method", values=metric)
    tests = {
        method: corrected_t_test(values[method], values[reference], trial.test_ratio)
        for method in rows["method"].unique()
        if method != reference
    }
    adjusted = holm([test.p for test in tests.values()])
    return {name: Contrast(tests[name], p) for name, p in zip(tests, adjusted, strict=True)}


def tests_table(
    frame: pd.DataFrame,
    trials: Sequence[Trial],
    labels: Labels,
    reference: str,
    metric: str,
) -> Table:
    """Each method against the reference on each data set."""
    rows = []
    for trial in trials:
        for method, contrast in contrasts(frame, trial, reference, metric).items():
            counted = f"{contrast.test.pairs} of {len(trial.numbers)}"
            figures = difference_text(contrast.test), counted, p_text(contrast.p), contrast.verdict
            rows.append([trial.dataset.name, labels[method], *figures])
    return Table(
        f"tests_{metric}",
        f"{title_of(metric)}: each method minus {labels[reference]}, on the same splits",
        ["Data set", "Method", "Difference", "Splits", "p (Holm)", "The method is"],
        rows,
        [
            "Corrected resampled t-tests (Nadeau and Bengio), which allow for overlapping splits. "
            "The margins are unadjusted 95% intervals; the p-values are adjusted within each "
            "data set. No clear difference is not evidence of equality."
        ],
    )


def timings_table(frame: pd.DataFrame, labels: Labels) -> Table:
    """What each method cost, over the cells that gave an answer."""
    rows = []
    for method, cells in frame.groupby("method", sort=False):
        done = cells[~cells["failed"]]
        work = ((done["seconds"] - done["compile_seconds"]) * done["devices"]).sum()
        fits = done["fits"].sum()
        totals = (f"{done[name].sum():.2f}" for name in ("seconds", "compile_seconds"))
        per_fit = f"{1000 * work / fits:,.2f}" if fits else "undefined"
        counted = f"{len(done)} of {len(cells)}"
        rows.append([labels[method], counted, f"{fits:,}", *totals, f"{work:.2f}", per_fit])
    return Table(
        "times",
        "Time for tuning, fitting and scoring",
        ["Method", "Cells", "Fits", "Seconds", "Compiling", "Core-seconds", "Core-ms per fit"],
        rows,
        [
            "Seconds include compiling. Core-seconds leave it out, and count each core that shared "
            "the work. A stored cell keeps the time of the run that computed it."
        ],
    )


def problems_table(frame: pd.DataFrame, labels: Labels) -> Table:
    """Counts the cells that failed, ended with a caveat, or have undefined metrics."""
    one_class = ~frame["failed"] & frame["roc_auc"].isna()
    undefined = frame[one_class].assign(
        status="undefined", message="The test rows hold one class, so some metrics have no value."
    )
    noted = pd.concat([frame[frame["status"] != "ok"], undefined])
    rows = []
    for (method, status), cells in noted.groupby(["method", "status"], sort=False):
        counts = cells["dataset"].value_counts(sort=False)
        places = ", ".join(f"{name} ({count})" for name, count in counts.iloc[:3].items())
        places += f" and {len(counts) - 3} more" if len(counts) > 3 else ""
        used = "partly" if status == "undefined" else "no" if cells["failed"].any() else "yes"
        rows.append([labels[method], status, str(len(cells)), used, places])
    reasons = noted.drop_duplicates(["status", "message"]).groupby("status", sort=False).head(5)
    return Table(
        "problems",
        "Cells that failed, or ended with a caveat",
        ["Method", "Status", "Cells", "In the means", "Data sets"],
        rows,
        [f"{cell.status}: {cell.message[:400]}" for cell in reasons.itertuples()],
    )
