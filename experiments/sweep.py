"""Score a method on every setting of a grid, and draw a curve or a heat map.

The grid comes from the config sweep.py. Each --grid flag replaces or adds an axis, as in
--grid=c=0.1,1,10 --grid=shape=2x4,4x2.
"""

from __future__ import annotations

import pandas as pd
from absl import app

from ucml_jax import study

_CONFIG = study.flags.define("sweep", __doc__, without=study.flags.EVALUATE_FLAGS)


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    trials = study.load_trials(config, multiclass=True)
    experiment = study.Experiment(config, trials, study.load_methods(config))
    grids = experiment.evaluate_grids()  # Every setting on every split, in one program.
    for grid in grids:
        experiment.report_grid(grid)
    experiment.report.add_table(best_table(grids, experiment.metrics))
    experiment.finish(pd.concat([grid.frame for grid in grids]))


def best_table(
    grids: list[study.running.GridResults], metrics: list[str]
) -> study.output.TextTable:
    """Each grid's best setting by the first metric."""
    output, rows = study.output, []
    for grid in grids:
        cells, setting = grid.at_best(), ", ".join(f"{n}={v}" for n, v in grid.best.items())
        setting = setting if cells[metrics[0]].notna().any() else "none could be scored"
        figures = (output.format_mean(cells[metric]) for metric in metrics)
        rows.append([*cells[["dataset", "method"]].iloc[0], setting, *figures])
    titles = list(map(output.metric_title, metrics))
    note = (
        "These figures are optimistic, since the setting was picked on the test rows. "
        "For fair ones, ucml reproduce picks it inside each training part."
    )
    header = ["Data set", "Method", "Setting", *titles]
    return output.TextTable("best", f"{titles[0]}: the best setting", header, rows, [note])


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
