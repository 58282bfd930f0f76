"""What every experiment does: load its inputs, run its cells, and report into one folder."""

import contextlib
import dataclasses
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ucml_jax import data
from ucml_jax._errors import InputError, unknown_name
from ucml_jax._files import check_output
from ucml_jax.data._named import DIGITS, HELD_OUT
from ucml_jax.study import _summaries
from ucml_jax.study._contender import Contender
from ucml_jax.study._environment import environment
from ucml_jax.study._protocol import Protocol, Trial, check_metrics
from ucml_jax.study._registry import check_method_name, check_positive_is_rare, contenders
from ucml_jax.study._results import results_file, timings_file
from ucml_jax.study._runner import evaluate
from ucml_jax.study._store import FILE_NAME
from ucml_jax.study._tables import Table, markdown_text, wrapped, write_text

Config = Mapping[str, Any]

_FILES = ("results.csv", "timings.csv", "correlations.csv", "manifest.json", "report.md", FILE_NAME)
_FOLDERS = ("tables", "figures")


class Experiment:
    """One run of an experiment. Making it checks the config, before any long work starts."""

    def __init__(self, name: str, config: Config) -> None:
        self.name, self.config, self._start = name, config, time.perf_counter()
        check_metrics(config["metrics"])
        self.metrics: list[str] = list(dict.fromkeys(config["metrics"]))
        fields = [field.name for field in dataclasses.fields(Protocol)]
        self.protocol = Protocol(**{field: config[field] for field in fields if field in config})
        self.contenders = _with_grids(contenders(config["methods"]), config)
        self.labels = _labels(self.contenders)
        self.reference = _reference(config.get("reference"), list(self.labels))
        self.trials = [self.protocol.trial(dataset) for dataset in _load(config)]
        for trial in self.trials:
            check_positive_is_rare(trial, self.contenders)
            if (count := trial.folds.train.shape[1]) < self.protocol.num_folds:
                tell(f"note: {trial.dataset.name}: The rare class allows only {count} inner folds.")
        self.folder = Path(config["output_dir"]).expanduser()
        _check_outputs(self.folder, config["dataset"])
        self.folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self.folder).close()  # Fails now if it cannot be written.
        self._report: list[str] = []
        self._stems: dict[str, str] = {}

    def leave_out(self, method: str, reason: str) -> None:
        """Drops a method other than the reference, and says so."""
        self.contenders = [each for each in self.contenders if each.name != method]
        del self.labels[method]
        self.say(f"{method} is left out, {reason}")

    def evaluate(self, trials: Sequence[Trial] | None = None) -> pd.DataFrame:
        """Runs the methods, writes `results.csv` and `timings.csv`, and gives every cell's row."""
        trials, config = trials or self.trials, self.config
        frame = evaluate(
            trials,
            self.contenders,
            store=Path(config["store"] or self.folder).expanduser(),
            progress=True,
            **{name: config[name] for name in ("fresh", "workers", "timeout", "scheduler")},
        ).frame
        data.write_csv(timings_file(frame, trials[0].tags), self.folder / "timings.csv")
        self.save_results(frame, list(trials[0].tags))
        return frame

    def gather(self, calls: Iterable[Callable[[], Any]]) -> list[Any]:
        """Each call's result, computed on the cluster if there is one. Nothing is stored."""
        if self.config["scheduler"] is None:
            return [call() for call in calls]
        from ucml_jax.study._cluster import run_on_cluster

        results = {}
        answers = run_on_cluster(self.config["scheduler"], dict(enumerate(calls)), tell)
        with contextlib.closing(answers):
            for index, answer in answers:
                if isinstance(answer, Exception):
                    raise InputError(f"On the cluster: {type(answer).__name__}: {answer}")
                results[index] = answer
        return [results[index] for index in sorted(results)]

    def save_results(self, frame: pd.DataFrame, extra: Sequence[str]) -> None:
        """Writes `results.csv` and the manifest."""
        data.write_csv(results_file(frame, [*extra, *self.metrics]), self.folder / "results.csv")
        write_text(
            json.dumps(self._manifest(), indent=2, default=str), self.folder / "manifest.json"
        )
        if frame["failed"].all():
            raise InputError(f"Every cell failed. The first said: {frame['message'].iloc[0]}")

    def show(self, table: Table) -> None:
        """Prints a table, and saves it in every format."""
        table.save(self.folder / "tables")
        self._emit(table.text(), table.markdown())

    def say(self, paragraph: str) -> None:
        """Prints a paragraph, and adds it to the report."""
        self._emit(wrapped(paragraph), markdown_text(paragraph))

    def draw(self, name: str, figure: Any) -> None:
        """Saves a figure as PNG and PDF."""
        from ucml_jax.study._figures import save

        save(figure, self.folder / "figures", name)
        self._report.append(f"![{name}](figures/{name}.png)")

    def stem(self, *names: str) -> str:
        """A file name for something that users name, which no other name in this run shares."""
        text = "_".join(names)
        if text not in self._stems:
            stem = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:80] or "data"
            while stem in self._stems.values():
                stem += "_"
            self._stems[text] = stem
        return self._stems[text]

    def show_tests(self, frame: pd.DataFrame, metrics: Sequence[str] = ()) -> None:
        """Tests each method against the reference, if there is more than one."""
        for metric in (metrics or self.metrics) if len(self.labels) > 1 else ():
            self.show(
                _summaries.tests_table(frame, self.trials, self.labels, self.reference, metric)
            )

    def finish(self, frame: pd.DataFrame, conclusions: Sequence[str] = ()) -> None:
        """Reports the times, the problems and any conclusions, and writes `report.md`."""
        if "seconds" in frame:
            self.show(_summaries.timings_table(frame, self.labels))
        problems = _summaries.problems_table(frame, self.labels)
        if problems.rows:
            self.show(problems)
        else:
            problems.save(self.folder / "tables")  # An earlier run's must not linger.
        for conclusion in conclusions:
            self.say(conclusion)
        notes = [f"{self.labels[c.name]}: {c.note}" for c in self.contenders if c.note]
        self._report += map(markdown_text, notes)
        write_text("\n\n".join([f"# {self.name}", *self._report]), self.folder / "report.md")
        seconds = time.perf_counter() - self._start
        tell(f"Took {seconds:.1f} s. See report.md and results.csv in {self.folder}")

    def _emit(self, text: str, markdown: str) -> None:
        self._report.append(markdown)
        print(text, end="\n\n")

    def _manifest(self) -> dict[str, Any]:
        return {
            "experiment": self.name,
            "config": dict(self.config),
            "seed": self.protocol.seed,
            "data": {trial.dataset.name: trial.dataset.sha256 for trial in self.trials},
            **environment(),
            "methods": {contender.name: contender._settings() for contender in self.contenders},
            "seconds": round(time.perf_counter() - self._start, 3),
        }


def tell(line: str) -> None:
    """Reports progress or a notice, apart from the results."""
    print(line, file=sys.stderr, flush=True)


def _check_outputs(folder: Path, inputs: Sequence[str]) -> None:
    """Tables and figures are named as the run goes, so any file among them may be replaced."""
    earlier = [path for name in _FOLDERS for path in (folder / name).glob("*") if path.is_file()]
    for path in [*(folder / name for name in _FILES), *earlier]:
        check_output("--output_dir", path, *inputs)


def _load(config: Config) -> list[data.Dataset]:
    groups = {"all": data.PAPER_DATASETS, "digits": DIGITS, "held_out": HELD_OUT}
    names = [name for each in config["dataset"] for name in groups.get(each, [each])]
    if not names:
        raise InputError("No data set is named. Give at least one, such as --dataset=glass5.")
    loaded = {name: data.load(name, **config["reading"]) for name in dict.fromkeys(names)}
    short_names = [dataset.name for dataset in loaded.values()]
    datasets = []
    for name, dataset in loaded.items():
        clashes = short_names.count(dataset.name) > 1
        datasets.append(dataclasses.replace(dataset, name=name) if clashes else dataset)
        for notice in dataset.notices:
            tell(f"note: {datasets[-1].name}: {notice}")
    return datasets


def _with_grids(found: list[Contender], config: Config) -> list[Contender]:
    """Applies the config's `grids` by method, then the `grid` flags, which may name no method."""
    by_name = {each.name: each.with_grid(config["grids"].get(each.name, {})) for each in found}
    for name in config["grids"]:
        check_method_name("method in grids", name, by_name)
    changes: dict[str, dict[str, Any]] = {name: {} for name in by_name}
    for target, values in config["grid"].items():
        method, _, parameter = target.rpartition(".")
        if method and method not in by_name:
            raise unknown_name("method in --grid", method, by_name)
        named = [by_name[method]] if method else found
        takers = [each for each in named if parameter in each._parameters]
        if not takers:
            valid = dict.fromkeys(name for each in named for name in each._parameters)
            raise unknown_name("parameter", parameter, valid)
        for each in takers:
            changes[each.name][parameter] = values
    return [each.with_grid(changes[name]) for name, each in by_name.items()]


def _labels(found: list[Contender]) -> dict[str, str]:
    labels = [each.label for each in found]
    return {c.name: c.label if labels.count(c.label) == 1 else c.name for c in found}


def _reference(asked: str | None, names: list[str]) -> str:
    if asked is not None and asked not in names:
        raise unknown_name("reference", asked, names)
    return asked or ("ucml" if "ucml" in names else names[0])
