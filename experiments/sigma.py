"""Score UCML at each width of its kernel, as in the paper's Figure 4.

The widths are multiples of the mean square distance between training rows. To change them, give
--grid=sigma2_scale=1,2,4.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from absl import app

from ucml_jax import InputError, study

_CONFIG = study.flags.define("sigma", __doc__, without=study.flags.EVALUATE_FLAGS)

_SIGMA = "sigma2_scale"


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    methods = study.load_methods(config)
    for method in methods:
        axes = [name for name, values in method.grid.items() if callable(values) or len(values) > 1]
        if axes != [_SIGMA]:
            raise InputError(
                f"sigma varies {_SIGMA} alone, but {method.name} varies "
                f"{', '.join(axes) or 'nothing'}. Use ucml sweep for that."
            )
    experiment = study.Experiment(config, study.load_trials(config), methods)
    grids = experiment.evaluate_grids()  # Every σ² on every split; none is chosen.
    for grid in grids:
        experiment.report_grid(grid, x_label="σ² / σ₀²")
    results = pd.concat([grid.frame for grid in grids])
    experiment.report.add_table(stability_table(results, experiment.metrics))
    experiment.finish(results)


def stability_table(results: pd.DataFrame, metrics: list[str]) -> study.output.TextTable:
    """Sets the effect of σ² beside that of the split."""
    rows = []
    for place, cells in results.groupby(["dataset", "method"], sort=False):
        for metric in metrics:
            curve = study.analysis.summary(cells, metric, [_SIGMA])
            figures = np.ptp(curve["mean"].to_numpy()), curve["std"].mean(skipna=False)
            texts = ("undefined" if np.isnan(figure) else f"{figure:.4f}" for figure in figures)
            rows.append([*place, study.output.metric_title(metric), *texts])
    header = ["Data set", "Method", "Metric", "Range over σ²", "Deviation over splits"]
    note = "The range is the highest mean minus the lowest. The deviation is averaged over σ²."
    return study.output.TextTable("stability", "How much σ² matters", header, rows, [note])


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
