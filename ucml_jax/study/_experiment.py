"""One run of an experiment: its cells, and the folder that it reports into."""

import dataclasses
import functools
import itertools
import json
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ucml_jax import data, metrics
from ucml_jax._base.errors import InputError, check_name
from ucml_jax._base.files import check_output, write_text
from ucml_jax._base.text import print_status
from ucml_jax._core.metric_names import Metric
from ucml_jax.study import analysis, output, running
from ucml_jax.study._diagnostics import problems_table, recalls_table, search_table, timings_table
from ucml_jax.study._inputs import load_metrics
from ucml_jax.study.methods._contender import Contender, check_suitable, fingerprint_of
from ucml_jax.study.methods._registry import contenders, method_groups
from ucml_jax.study.protocol import Trial
from ucml_jax.study.running._cells import STAGES
from ucml_jax.study.running._environment import environment
from ucml_jax.study.running._results import error_metrics
from ucml_jax.study.running._store import STORE_FILE

_FILES = ("results.csv", "timings.csv", "correlations.csv", "manifest.json", "report.md")
_PLACE = ("dataset", "method", "split")
_RESULTS = (
    *("tp", "fp", "fn", "tn", "precision", "recall", "f1", "f2", "balanced_precision"),
    *("balanced_f1", "balanced_f2", "gmean", "roc_auc", "average_precision"),
)
_TIMINGS = ("seconds", "compile_seconds", "fits", "devices", "reused", "status", "message")
_MAX_RECALL_TABLES = 3


class Experiment:
    """Methods on trials, with a report. Making it checks the settings, before any long work.

    Args:
        config: From `ConfigFlags.load`.
        trials: From `load_trials`, or your own.
        methods: From `load_methods`, or your own. If any trial has several classes, a group's
            members that take only two are left out with a notice, and other such methods refused.

    Attributes:
        metrics: The metrics to report. The first decides who is best. If any trial has several
            classes, `f1` has become `macro_f1`, and so on.
        labels: Each method's name in tables, by its name in the results.
        reference: The label of the method that others are tested against.
        report: Where tables, paragraphs and figures go.
    """

    def __init__(
        self, config: Mapping[str, Any], trials: Sequence[Trial], methods: Sequence[Contender]
    ) -> None:
        self._start = time.perf_counter()
        self._multiclass = any(trial.dataset.classes for trial in trials)
        self._metrics = load_metrics(config["metrics"], self._multiclass)
        self.metrics: list[str] = list(self._metrics)
        notices: list[str] = []
        if self._multiclass:
            self._metrics |= {
                name: name for name in metrics.MULTICLASS_NAMES if name not in self._metrics
            }
            methods, notices = _without_two_class_members(methods, config["methods"])
        self.config, self.trials, self.methods = config, list(trials), list(methods)
        shown = [each.label for each in methods]
        self.labels = {c.name: c.label if shown.count(c.label) == 1 else c.name for c in methods}
        reference = config["reference"] or ("ucml" if "ucml" in self.labels else methods[0].name)
        check_name("reference", reference, self.labels)
        self.reference = self.labels[reference]
        for trial in trials:
            check_suitable(trial.dataset, methods)
            own = *trial.dataset.notices, *trial.notices
            notices += [f"note: {trial.dataset.name}: {notice}" for notice in own]
        for notice in dict.fromkeys(notices):
            print_status(notice)
        folder = _checked_folder(Path(config["output_dir"]).expanduser(), config["dataset"])
        schemes = {trial.dataset.name: trial.description for trial in trials}
        self.report = output.Report(folder, config["experiment"], schemes)
        for trial in trials:
            for notice in (n for n in trial.notices if getattr(n, "kind", "") == "validation"):
                self.report.add_text(f"{trial.dataset.name}: {notice}", printed=False)

    def evaluate(self) -> pd.DataFrame:
        """Runs `evaluate` on the store, and writes `results.csv`, `timings.csv` and the manifest.

        Returns:
            `Results.frame`, with a further column `name`; `method` holds each method's label.
        """
        config, tags = self.config, list(self.trials[0].tags)
        frame = running.evaluate(
            self.trials,
            self.methods,
            store=Path(config["store"] or self.report.folder).expanduser(),
            reuse=config.get("reuse", False),
            progress=True,
            metrics=self._metrics,
            **{name: config[name] for name in ("fresh", "workers", "timeout", "scheduler")},
        ).frame
        timings = frame[[*_PLACE, *tags, *_TIMINGS, *STAGES]].round(6)
        if count := self.trials[0].protocol.search:
            self.report.add_table(search_table(self.methods, count))
        data.write_csv(timings, self.report.folder / "timings.csv")
        return self.save_results(frame, tags)

    def evaluate_grids(self) -> list[running.GridResults]:
        """Runs `evaluate_grid` for each trial and method, and saves the results."""
        calls = [
            functools.partial(_logged_grid, trial, method, self._metrics)
            for trial, method in itertools.product(self.trials, self.methods)
        ]
        grids = running.gather(calls, self.config["scheduler"])
        frame = pd.concat([grid.frame for grid in grids], ignore_index=True)
        self.save_results(frame, [name for grid in grids for name in grid.best])
        return [dataclasses.replace(grid, frame=self._labelled(grid.frame)) for grid in grids]

    def save_results(self, frame: pd.DataFrame, columns: Iterable[str] = ()) -> pd.DataFrame:
        """Writes `results.csv`, which one seed decides, and the manifest.

        Args:
            frame: Rows such as those of `Results.frame`.
            columns: Further columns to write.

        Returns:
            The frame, with a further column `name`; `method` holds each method's label.
        """
        calibrated = [name for name in running.CALIBRATED_METRICS if name in frame]
        recalls = [f"recall_{k}" for k in range(max(len(t.dataset.classes) for t in self.trials))]
        usual = [*metrics.MULTICLASS_NAMES, *recalls] if self._multiclass else _RESULTS
        names = dict.fromkeys(
            [*_PLACE, *usual, "params", "status", *columns, *self.metrics, *calibrated]
        )
        figures = [name for name in (*metrics.NAMES, *usual, *self.metrics) if name in frame]
        table = frame.astype(dict.fromkeys(figures, float))
        table = table.round(dict.fromkeys([*figures, *calibrated], 6))
        table = table.astype({name: "Int64" for name in metrics.Counts._fields if name in figures})
        data.write_csv(table[list(names)], self.report.folder / "results.csv")
        manifest = json.dumps(self._manifest(), indent=2, default=str)
        write_text(manifest, self.report.folder / "manifest.json")
        if frame["failed"].all():
            raise InputError(f"Every cell failed. The first said: {frame['message'].iloc[0]}")
        frame = self._labelled(frame)
        frame.attrs["lower_is_better"] = error_metrics(self._metrics)
        return frame

    def report_grid(self, grid: running.GridResults, x_label: str | None = None) -> None:
        """Tabulates a grid, and draws curves over one axis or a heat map of the two longest.

        Args:
            grid: From `evaluate_grids`. Any further axes are drawn at their best values.
            x_label: The label of the curves' axis; the parameter's name by default.
        """
        trial, axes, (method, label) = grid.trial, grid.axes, grid.frame[["name", "method"]].iloc[0]
        name = f"{self.config['experiment']}_{trial.dataset.name}_{method}"
        title = f"{label} on {output.trial_title(trial)}"
        self.report.add_table(
            output.scores_table(grid.frame, [*grid.best], self.metrics, name, title)
        )
        fixed = "".join(f", {axis}={grid.best[axis]}" for axis in axes[2:])
        title = f"{label} on {trial.dataset.name}{fixed}: mean ± deviation over {trial.description}"
        if len(axes) == 1:
            figure = output.curves(grid.frame, axes[0], self.metrics, title, x_label)
            self.report.add_figure(name, figure)
        elif axes:
            figure = output.heat_map(
                grid.at_best(axes[:2]), axes[0], axes[1], self.metrics[0], title
            )
            self.report.add_figure(name, figure)

    def report_tests(self, results: pd.DataFrame, metrics: Sequence[str] = ()) -> None:
        """Tests each method against the reference on each data set, if there is more than one.

        Args:
            results: From `evaluate`.
            metrics: What to test; by default, all of the experiment's metrics.
        """
        ratios = {trial.dataset.name: trial.test_ratio for trial in self.trials}
        for metric in (metrics or self.metrics) if len(self.methods) > 1 else ():
            tests = analysis.paired_t_tests(results, metric, self.reference, ratios)
            self.report.add_table(output.t_test_table(tests, metric, self.reference))

    def report_ranks(self, results: pd.DataFrame, metric: str) -> None:
        """Ranks the methods over the data sets, with tests, and draws the tests.

        Args:
            results: From `evaluate`.
            metric: What to rank by.
        """
        means = analysis.mean_scores(results, metric)
        if min((complete := means.dropna()).shape) < 2:
            self.report.add_text(
                f"{output.metric_title(metric)} is not ranked: that takes two methods, and two "
                "data sets on which every method has results."
            )
            return
        table, pairs = output.rank_tables(means, metric, self.reference)
        self.report.add_table(table)
        self.report.add_table(pairs, shown=False)
        bars = "A bar joins methods that Wilcoxon-Holm tests cannot tell apart at the 5% level"
        signed = -complete if analysis.lower_is_better(results, metric) else complete
        ranks, p_values = analysis.mean_ranks(signed), analysis.wilcoxon_holm(complete)
        figure = output.critical_difference(ranks, p_values, f"{table.title}. {bars}")
        self.report.add_figure(table.name, figure)
        if np.isfinite(signed).all(axis=None):
            self._report_bayesian(signed[ranks.index], metric)

    def _report_bayesian(self, signed: pd.DataFrame, metric: str) -> None:
        rope = self.config.get("rope", 0.01)
        tests = {
            name: analysis.bayesian_signed_rank(signed[name], signed[self.reference], rope)
            for name in signed.columns.drop(self.reference)
        }
        title = (
            f"{output.metric_title(metric)}: Bayesian signed-rank tests against {self.reference}"
        )
        note = f"Probabilities. A difference of up to {rope:g} counts as equivalent."
        rows = [[name, *(f"{p:.3f}" for p in test[:3])] for name, test in tests.items()]
        header = ["Method", "Better", "Equivalent", "Worse"]
        self.report.add_table(output.TextTable(f"bayesian_{metric}", title, header, rows, [note]))
        self.report.add_figure(f"bayesian_{metric}", output.simplex(tests, title))

    def finish(self, results: pd.DataFrame, conclusions: Sequence[str] = ()) -> None:
        """Reports several classes' recalls, the times and any problems, and writes `report.md`.

        Args:
            results: From `evaluate` or `save_results`.
            conclusions: Paragraphs to end on.
        """
        report, problems = self.report, problems_table(results)
        if "seconds" in results:
            for trial in (trial for trial in self.trials if trial.dataset.classes):
                shown = len(self.trials) <= _MAX_RECALL_TABLES
                report.add_table(recalls_table(results, trial), shown=shown)
            report.add_table(timings_table(results))
        report.add_table(problems, shown=bool(problems.rows))  # An earlier run's must not linger.
        for conclusion in conclusions:
            report.add_text(conclusion)
        for method in (method for method in self.methods if method.note):
            report.add_text(f"{self.labels[method.name]}: {method.note}", printed=False)
        report.write()
        seconds = time.perf_counter() - self._start
        print_status(f"Took {seconds:.1f} s. See report.md and results.csv in {report.folder}")

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(name=frame["method"], method=frame["method"].replace(self.labels))

    def _manifest(self) -> dict[str, Any]:
        classes = {trial.dataset.name: trial.dataset.classes for trial in self.trials}
        return {
            "experiment": self.config["experiment"],
            "config": dict(self.config),
            "seed": self.config["seed"],
            "data": {trial.dataset.name: trial.dataset.sha256 for trial in self.trials},
            "validation": {trial.dataset.name: trial.description for trial in self.trials},
            **({"classes": classes} if self._multiclass else {}),
            **environment(),
            "methods": {method.name: fingerprint_of(method)[0] for method in self.methods},
            "seconds": round(time.perf_counter() - self._start, 3),
        }


def _without_two_class_members(
    methods: Sequence[Contender], names: Sequence[str]
) -> tuple[Sequence[Contender], list[str]]:
    """Drops the two-class methods that only a group brought in, with a notice."""
    groups = [name for name in names if name in method_groups()]
    members = {each.name for each in contenders(groups) if not each.multiclass} if groups else set()
    kept = [each for each in methods if each.name in names or each.name not in members]
    left_out = ", ".join(each.name for each in methods if each.name in members - {*names})
    if not kept or not left_out:
        return methods, []
    return kept, [f"note: Left out, since they take only two classes: {left_out}."]


def _logged_grid(trial: Trial, method: Contender, wanted: dict[str, Metric]) -> running.GridResults:
    print_status(f"{trial.dataset.name}, {method.name}: sweeping {len(trial.numbers)} splits")
    return running.evaluate_grid(trial, method, next(iter(wanted)), wanted)


def _checked_folder(folder: Path, inputs: Sequence[str]) -> Path:
    """Tables and figures are named as the run goes, so any file among them may be replaced."""
    earlier = [
        p for name in ("tables", "figures") for p in (folder / name).glob("*") if p.is_file()
    ]
    for path in [*(folder / name for name in (*_FILES, STORE_FILE)), *earlier]:
        check_output("--output_dir", path, *inputs)
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # Fails now if it cannot be written.
    return folder
