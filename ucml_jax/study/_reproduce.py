"""Tables 3-7 of the UCML paper, with our figures beside the printed ones."""

import pandas as pd

from ucml_jax.study import _paper
from ucml_jax.study._experiment import Config, Experiment
from ucml_jax.study._protocol import Trial
from ucml_jax.study._summaries import cells_of, heading, mean_text, title_of
from ucml_jax.study._tables import Table

_MEASURED = ("precision", "recall", "f1", "f2", "gmean", "roc_auc", "average_precision")
_BALANCED = ("balanced_precision", "recall", "balanced_f1", "balanced_f2")


def reproduce(config: Config) -> None:
    """Runs the paper's protocol."""
    experiment = Experiment("reproduce", config)
    frame = experiment.evaluate()
    for trial in experiment.trials:
        experiment.show(_table(experiment, trial, frame))
    experiment.show_tests(frame)
    experiment.finish(frame)


def _table(experiment: Experiment, trial: Trial, frame: pd.DataFrame) -> Table:
    dataset, rows = trial.dataset, []
    blank = [""] * (len(_MEASURED) - len(_BALANCED))
    for method, label in experiment.labels.items():
        cells = cells_of(frame, dataset.name, method)
        rows.append([label, "measured", *(mean_text(cells[name]) for name in _MEASURED)])
        rows.append([label, "balanced", *(mean_text(cells[name]) for name in _BALANCED), *blank])
        if printed := _paper.printed_row(dataset, method):
            source = f"paper, Table {_paper.TABLE_NUMBERS[dataset.name]}"
            rows.append([label.removesuffix(" (stand-in)"), source, *printed, *blank])
    header = ["Method", "Figures", *map(title_of, _MEASURED)]
    name = experiment.stem("scores", dataset.name)
    return Table(name, heading(trial), header, rows, [_paper.WHY_TWO_ROWS])
