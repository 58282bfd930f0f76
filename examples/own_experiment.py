"""Does class weighting help logistic regression? An experiment of your own, in one file.

Copy it anywhere and run it with any of the shared flags, or with its own:

    python own_experiment.py --dataset=glass4,yeast4,pc1 --num_splits=10 --strengths=0.1,10
"""

from absl import app, flags
from sklearn.linear_model import LogisticRegression

from ucml_jax import study

_SETTINGS = {
    "dataset": ["glass4", "ecoli4", "yeast7"],
    "metrics": ["average_precision", "gmean"],
    "num_splits": 5,
    "strengths": [0.1, 1, 10],
}
_CONFIG = study.flags.define("weighting", __doc__, settings=_SETTINGS, without=["methods"])
flags.DEFINE_list("strengths", _CONFIG.defaults["strengths"], "The values of C to choose from.")


@study.flags.exit_on_error()
def main(argv: list[str]) -> None:
    config = _CONFIG.load()
    grid = {"C": [float(value) for value in config["strengths"]]}
    methods = [
        study.Contender("plain", LogisticRegression(), grid),
        study.Contender("weighted", LogisticRegression(class_weight="balanced"), grid),
    ]
    experiment = study.Experiment(config, study.load_trials(config), methods)
    results = experiment.evaluate()  # A data frame with a row per data set, method and split.

    means = study.analysis.mean_scores(results, "gmean")
    means["gain"] = means["weighted"] - means["plain"]
    table = study.output.TextTable.from_frame(means, "gain", "G-mean, and the gain from weighting")
    experiment.report.add_table(table)  # Printed, and saved as text, Markdown, CSV and LaTeX.
    experiment.report_tests(results)
    experiment.report_ranks(results, experiment.metrics[0])
    experiment.finish(results)


if __name__ == "__main__":
    app.run(main, flags_parser=_CONFIG.parse)
