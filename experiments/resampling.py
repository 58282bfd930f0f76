"""Ask whether samplers or losses beat a plain model with a tuned threshold.

Each treatment, which is a sampler or a loss at its defaults, is put on the linear model and on the
network. Out-of-fold scores inside each training part choose the learner's setting, the threshold
and Platt's curve. The tables and the figure give each treatment's change from the plain learner, in
ranking, in F1 and in calibration.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from absl import app

import ucml_jax
from ucml_jax import InputError, estimators, study

_WITHOUT = *study.flags.EVALUATE_FLAGS, "metrics"
_CONFIG = study.flags.define("resampling", __doc__, without=_WITHOUT)
study.flags.define_list("treatments", _CONFIG.defaults["treatments"], "Samplers and losses.")

PLAIN = "plain"
CHOSEN = "chosen on the folds"
# Each question's column for a treatment, the plain learner's column that it must beat, and a title.
QUESTIONS = (
    ("average_precision", "average_precision", "Average precision"),
    ("roc_auc", "roc_auc", "ROC AUC"),
    ("f1", "tuned_f1", "F1, own threshold"),
    ("tuned_f1", "tuned_f1", "F1, tuned threshold"),
    ("own_brier", "own_brier", "Brier, own probabilities"),
    ("brier", "brier", "Brier, after Platt scaling"),
)
# Rows and columns are padded to these times a power of three, so that few programs serve all sets.
_LEAST_ROWS = 320
_LEAST_COLUMNS = 16


class Tuned(NamedTuple):
    """A learner's best setting, with its out-of-fold scores [n] and their average precision."""

    merit: float
    setting: dict[str, Any]
    held_out: np.ndarray


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    if not set(config["methods"]) <= {"linear", "network"}:
        raise InputError("--methods takes linear and network. Name the rest in --treatments.")
    treatments = list(dict.fromkeys(config["treatments"]))
    known = [*ucml_jax.samplers.BY_NAME, *ucml_jax.losses.BY_NAME]
    if not treatments or not set(treatments) <= set(known):
        raise InputError(f"--treatments takes one or more of {', '.join(known)}.")
    learners = study.load_methods(config)
    experiment = study.Experiment(config, study.load_trials(config), learners)
    calls = [functools.partial(on_trial, t, learners, treatments) for t in experiment.trials]
    results = pd.concat(study.running.gather(calls, config["scheduler"]), ignore_index=True)
    results = experiment.save_results(results, ["learner", "treatment"])
    report_changes(results, experiment.report)
    experiment.finish(results)


def on_trial(
    trial: study.Trial, learners: Sequence[study.Contender], treatments: Sequence[str]
) -> pd.DataFrame:
    """A row for each split, learner and treatment, and for the treatment that the folds chose."""
    losses = ("cross_entropy", *(name for name in treatments if name in ucml_jax.losses.BY_NAME))
    rows = []
    for position in range(len(trial.numbers)):
        split = Split(trial, position, losses)
        for learner in learners:
            grid = learner.grid_for(trial.width, None)
            settings = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
            cells = {t: split.cell(learner.name, t, settings) for t in (PLAIN, *treatments)}
            cells[CHOSEN] = max(cells.values(), key=lambda cell: cell["merit"])
            for treatment, cell in cells.items():
                place = {"dataset": trial.dataset.name, "split": position, "learner": learner.name}
                place |= {"treatment": treatment, "method": f"{treatment}+{learner.name}"}
                rows.append(place | cell)
    study.output.print_status(f"{trial.dataset.name}: {len(trial.numbers)} splits")
    return pd.DataFrame(rows)


class Split:
    """One split's padded rows. Part 0 is the split itself, and the others are its inner folds.

    A study of compositions would compile each sampler with each learner. Here they are compiled
    apart, and both learners train on the same resampled rows.
    """

    def __init__(self, trial: study.Trial, position: int, losses: tuple[str, ...]) -> None:
        import jax  # Not at the top, so that --help is quick.

        self.losses = losses
        self.y = trial.dataset.y == 1
        self.train = [trial.splits.train[position], *trial.folds.train[position]]
        self.test = [trial.splits.test[position], *trial.folds.test[position]]
        self.x = padded(padded(trial.encoded(position).T, _LEAST_COLUMNS).T, _LEAST_ROWS)
        self.x_on_device = jax.device_put(self.x)
        key = jax.random.fold_in(jax.random.key(trial.protocol.seed), position)
        self.keys = [tuple(pair) for pair in jax.random.split(key, (len(self.train), 2))]
        self.rows = functools.cache(self._rows)

    def cell(self, learner: str, treatment: str, settings: list[dict[str, Any]]) -> dict[str, Any]:
        """Tunes a treated learner on the folds, fits it again and measures it on the test rows."""
        from scipy.special import expit

        tuned = max((self._validated(learner, treatment, s) for s in settings), key=lambda t: t[0])
        scores, status = self._scores(learner, treatment, tuned.setting, 0)
        if tuned.merit < 0:
            status = max(status, ucml_jax.Status.MISSING_CLASS)
        cell = {"merit": tuned.merit, "params": json.dumps(tuned.setting), "status": status.label}
        cell |= {"failed": status.failed, "message": status.advice if status else ""}
        y = self.y[self.test[0]]
        threshold = slope = intercept = np.nan
        if not status.failed:
            threshold = estimators.choose_threshold(self.y, tuned.held_out, "f1").value
            slope, intercept, _ = estimators.platt_scaling(self.y, tuned.held_out)
        figures = study.running.measure(y, scores, scores >= 0) | {
            "tuned_f1": study.running.measure(y, scores, scores >= threshold)["f1"],
            "own_brier": np.mean((expit(scores) - y) ** 2),
            "brier": np.mean((expit(slope * scores + intercept) - y) ** 2),
        }
        return cell | (dict.fromkeys(figures, np.nan) if status.failed else figures)

    def _validated(self, learner: str, treatment: str, setting: dict[str, Any]) -> Tuned:
        held_out = np.full(len(self.y), np.nan)
        for part in range(1, len(self.test)):
            held_out[self.test[part]], _ = self._scores(learner, treatment, setting, part)
        scored = np.isfinite(held_out)
        if len(np.unique(self.y[scored])) < 2:
            return Tuned(-1, setting, held_out)
        figures = study.running.measure(self.y[scored], held_out[scored], held_out[scored] >= 0)
        return Tuned(figures["average_precision"], setting, held_out)

    def _scores(
        self, learner: str, treatment: str, setting: dict[str, Any], part: int
    ) -> tuple[np.ndarray, ucml_jax.Status]:
        """The logits of a part's test rows, which are NaN if its fit failed."""
        is_sampler = treatment in ucml_jax.samplers.BY_NAME
        rows = self.rows(treatment if is_sampler else PLAIN, part)
        method, score = with_losses(learner, self.losses[:1] if is_sampler else self.losses)
        loss = self.losses.index(treatment) if treatment in self.losses else 0
        model, info = method.train(self.keys[part][1], rows, loss_number=loss, **setting)
        status = ucml_jax.Status(max(int(info.status), int(getattr(rows, "status", 0))))
        scores = np.asarray(score(model, self.x_on_device), float)[: len(self.y)][self.test[part]]
        return scores * (np.nan if status.failed else 1), status

    def _rows(self, sampler: str, part: int) -> ucml_jax.TrainingSet:
        if sampler != PLAIN:
            return ucml_jax.samplers.BY_NAME[sampler](self.keys[part][0], self.rows(PLAIN, part))
        index = np.flatnonzero(self.train[part])
        x, y, mask = (padded(a, _LEAST_ROWS) for a in (self.x[index], self.y[index], index >= 0))
        minority = len(x) // 5 if y.sum() <= len(x) // 5 else len(x)
        rows = ucml_jax.training_set(x, y, mask=mask)
        return dataclasses.replace(rows, bounds=ucml_jax.Bounds(minority, ratio=len(x)))


def padded(array: np.ndarray, least: int) -> np.ndarray:
    """Appends rows of zeros, up to `least` times a power of three."""
    size = next(least * 3**power for power in itertools.count() if least * 3**power >= len(array))
    return np.concatenate([array, np.zeros((size - len(array), *array.shape[1:]), array.dtype)])


@functools.cache
def with_losses(learner: str, names: tuple[str, ...]) -> tuple[ucml_jax.Method, Callable[..., Any]]:
    """A learner whose loss is a traced choice, so that all share a program; and its scorer."""
    import jax

    branches = [ucml_jax.losses.BY_NAME[name] for name in names]
    # Without a checkpoint, each branch would fill the values that all others keep for gradients.
    switch = jax.checkpoint(lambda number, *arrays: jax.lax.switch(number, branches, *arrays))

    def loss(*arrays: Any, loss_number: Any = 0.0) -> Any:
        return switch(loss_number.astype(int), *arrays)

    method = getattr(ucml_jax, learner).method(loss, scaler=None)
    return method, jax.jit(method.score)


def report_changes(results: pd.DataFrame, report: study.output.Report) -> None:
    """Adds a table for each learner, and the figure."""
    found = {name: changes(cells) for name, cells in results.groupby("learner", sort=False)}
    for learner, table in found.items():
        report.add_table(changes_table(learner, table))
    report.add_figure("resampling", changes_figure(found))


def changes(results: pd.DataFrame) -> pd.DataFrame:
    """By question and treatment: the mean, and its change from the plain learner with a test."""
    from scipy import stats

    results = results.assign(method=results["treatment"])
    parts = {}
    for metric, to_beat, title in QUESTIONS:
        control = study.analysis.mean_scores(results, to_beat)[PLAIN]
        means = study.analysis.mean_scores(results, metric).assign(control=control).dropna()
        change = means.drop(columns="control").sub(means["control"], axis=0)
        tested = means.drop(columns=PLAIN) if metric == to_beat else means
        parts[title] = change.mean().to_frame("change")
        parts[title]["mean"] = means.mean()
        parts[title]["margin"] = change.sem() * stats.t.ppf(0.975, len(means) - 1)
        parts[title]["p"] = study.analysis.wilcoxon_control(tested, "control")
        parts[title]["sets"] = len(means)
    return pd.concat(parts)


def changes_table(learner: str, found: pd.DataFrame) -> study.output.TextTable:
    """The plain learner's means, and then a row of changes for each treatment."""
    marks = np.where(found["p"] < study.analysis.SIGNIFICANCE_LEVEL, "*", "")
    text = found["change"].map("{:+z.4f}".format) + marks
    text = text.mask(found.index.get_level_values(1) == PLAIN, found["mean"].map("{:.4f}".format))
    titles = [title for *_, title in QUESTIONS]
    rows = [[name, *text[:, name]] for name in found.loc[titles[0]].index]
    sets = found["sets"].min()
    title = f"The plain {learner} model, and changes from it: means over {sets} data sets"
    notes = [
        "Both changes in F1 are from the plain model with a tuned threshold. Lower Brier wins.",
        "* p < 0.05 in Wilcoxon's test over the data sets, with Holm's adjustment in each column.",
    ]
    return study.output.TextTable(f"changes_{learner}", title, ["Treatment", *titles], rows, notes)


def changes_figure(found: dict[str, pd.DataFrame]) -> Any:
    """A panel for each question, with each treatment's mean change and its 95% interval."""
    from matplotlib.figure import Figure

    names = next(iter(found.values())).index.unique(1)
    figure = Figure((10, 2.2 + 0.45 * len(names)), layout="constrained")
    panels = figure.subplots(2, 3, sharey=True).T.ravel()
    for axes, (metric, _, title) in zip(panels, QUESTIONS, strict=True):
        axes.axvline(0, color="0.3", linewidth=0.8)
        for number, (learner, table) in enumerate(found.items()):
            own = table.loc[title]
            heights = np.arange(len(own)) + 0.3 * (number - (len(found) - 1) / 2)
            style = {"fmt": "os"[number], "markersize": 4, "linewidth": 1, "label": learner}
            axes.errorbar(own["change"], heights, xerr=own["margin"], **style)
        axes.set_title(title, size=10)
        axes.set_xlabel(f"{'Lower' if 'brier' in metric else 'Higher'} is better", size=8)
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.locator_params("x", nbins=5)
        axes.tick_params(labelsize=8)
        axes.grid(alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    heading = "Change from the plain model with a tuned threshold: mean and 95% interval"
    figure.suptitle(f"{heading} over data sets", size=11)
    return figure


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
