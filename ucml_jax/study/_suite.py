"""Any methods over many data sets."""

import pandas as pd

from ucml_jax.study._experiment import Config, Experiment
from ucml_jax.study._ranks import show_ranks
from ucml_jax.study._summaries import cells_of, mean_text, title_of
from ucml_jax.study._tables import Table


def suite(config: Config) -> None:
    """Ranks the methods over the data sets."""
    experiment = Experiment("suite", config)
    frame = experiment.evaluate()
    for metric in experiment.metrics:
        table = _means_table(experiment, frame, metric)
        if metric == experiment.metrics[0]:
            experiment.show(table)
        else:
            table.save(experiment.folder / "tables")
    for metric in experiment.metrics:
        show_ranks(experiment, frame, metric)
    experiment.finish(frame)


def _means_table(experiment: Experiment, frame: pd.DataFrame, metric: str) -> Table:
    rows = []
    for name in frame["dataset"].unique():
        values = (cells_of(frame, name, method)[metric] for method in experiment.labels)
        rows.append([name, *(mean_text(each, deviation=False) for each in values)])
    title = f"{title_of(metric)}: means over splits"
    return Table(f"means_{metric}", title, ["Data set", *experiment.labels.values()], rows)
